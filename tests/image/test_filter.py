import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning

from fastms import _progress
from fastms.core import tuning
from fastms.image import mean_shift_filter, segment
from tests.image.direct import direct_filter, patches

pytestmark = pytest.mark.filterwarnings("error")
both = pytest.mark.parametrize("function", [mean_shift_filter, segment])

# The shape with its channels, the spatial radius, and the spacing.
CASES = [
    ((23, 37, 1), 4, 1),
    ((23, 37, 2), 2.5, 1),
    ((30, 41, 3), 10, 1),
    ((19, 18, 4), 5.3, (1.7, 0.6)),
    ((12, 20, 17), 3, 1),
    ((9, 11, 13, 1), 3, 1),
    ((7, 10, 19, 3), 4.1, (2.3, 1, 0.9)),
    ((2, 600, 3), 21.5, 1),
    ((1, 40, 1), 6, 1),
    ((40, 1, 3), 6, 1),
    ((6, 7, 3), 1000, 1),
    ((8, 30, 3), 3.2, (2.0**100, 1)),
    ((1, 1, 3), 2, 1),
]


@pytest.mark.parametrize(("shape", "spatial", "spacing"), CASES)
@pytest.mark.parametrize("masked", [False, True])
def test_exact_filter_is_the_direct_one(shape, spatial, spacing, masked):
    image, radius = patches(shape), 14 * shape[-1] ** 0.5
    mask = np.random.default_rng(1).random(shape[:-1]) < 0.8 if masked else None
    found = mean_shift_filter(image, spatial, radius, spacing=spacing, mask=mask, exact=True)
    assert_allclose(found, direct_filter(image, spatial, radius, spacing, mask), atol=1e-9)


@pytest.mark.parametrize(("shape", "spatial", "spacing"), CASES)
@pytest.mark.parametrize("dtype", [np.uint8, np.float64])
def test_default_filter_differs_only_where_rounding_decides_a_rim(shape, spatial, spacing, dtype):
    image, radius = patches(shape).astype(dtype), round(14 * shape[-1] ** 0.5)
    found = mean_shift_filter(image, spatial, radius, spacing=spacing)
    errors = np.abs(found - direct_filter(image, spatial, radius, spacing)).max(axis=-1)
    assert np.mean(errors < 1e-4 * radius) >= 0.995


@pytest.mark.parametrize("tol", [1, 0.01, 1e-12])
def test_climbs_stop_at_the_tolerance(tol):
    image = patches((25, 30, 3))
    found = mean_shift_filter(image, 4.2, 25, tol=tol, exact=True)
    assert_allclose(found, direct_filter(image, 4.2, 25, tol=tol), atol=1e-9)


def test_float32_climbs_come_to_rest_below_their_rounding():
    mean_shift_filter(patches((25, 30, 3)), 4.2, 25, tol=1e-30)


@pytest.mark.parametrize("max_iter", [1, 2])
def test_climbs_that_are_cut_short_warn_and_keep_their_values(max_iter):
    image = patches((25, 30, 3))
    with pytest.warns(ConvergenceWarning, match=f"max_iter={max_iter} ") as caught:
        found = mean_shift_filter(image, 4, 25, max_iter=max_iter, exact=True)
    assert caught[0].filename == __file__
    assert_allclose(found, direct_filter(image, 4, 25, max_iter=max_iter), atol=1e-9)


def test_both_rims_are_inside_the_window():
    image = np.full((4, 5), 1000)
    image[0, 0], image[3, 4] = 0, 7
    assert mean_shift_filter(image, 5, 7, channel_axis=None)[0, 0] == 3.5
    assert mean_shift_filter(image, 0.5, 7, channel_axis=None, spacing=0.1)[0, 0] == 3.5
    assert mean_shift_filter(image, 4.99, 7, channel_axis=None)[0, 0] == 0
    assert mean_shift_filter(image, 5, 6.99, channel_axis=None)[0, 0] == 0


def test_climb_stops_where_its_window_is_empty():
    image = np.full((7, 7, 2), 1000.0)
    # The centre is alone near its neighbours' mean in position, and far from it in value.
    image[3, 3], image[[0, 6, 3, 3], [3, 3, 0, 6]] = 0, (9, 0)
    found = mean_shift_filter(image, 3, 9, exact=True)
    assert_allclose(found, direct_filter(image, 3, 9))


def test_climbs_in_a_cycle_end():
    """Of 300 seeds, two have such a climb."""
    image = patches((20, 20, 3), seed=233)
    found = mean_shift_filter(image, 2, 12, tol=1e-6, exact=True)
    assert_allclose(found, direct_filter(image, 2, 12, tol=1e-6), atol=1e-9)


@pytest.mark.parametrize("spatial", [0.9, 1e-200])
def test_radius_under_one_pixel_changes_nothing(spatial):
    image = patches((9, 9, 3)).round()
    assert_array_equal(mean_shift_filter(image, spatial, 20), image)


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", ">i2", "u2", "i8", "u8", "f2", "f4", "g"])
def test_any_type_gives_the_result_of_its_float64_copy(dtype):
    image = (patches((20, 20, 3)) // 2 - 30).clip(0).astype(dtype)
    found = mean_shift_filter(image, 3, 10)
    assert found.dtype == (np.float32 if dtype == "f4" else np.float64)
    assert_array_equal(found, mean_shift_filter(image.astype(float), 3, 10))


@pytest.mark.parametrize(("scale", "offset"), [(1e-300, 0), (1e300, 0), (-1, 0), (1, 1e9)])
def test_units_and_offsets_do_not_matter(scale, offset):
    image = patches((20, 20, 3))
    found = mean_shift_filter(image * scale + offset, 3.3, 25 * abs(scale))
    assert_allclose((found - offset) / scale, direct_filter(image, 3.3, 25), atol=1e-3)


def test_far_values_stay_apart():
    image = patches((20, 20, 1)).astype(np.float32)
    image[5:9] = np.finfo(np.float32).min
    assert_allclose(mean_shift_filter(image, 3.3, 14), direct_filter(image, 3.3, 14), rtol=1e-6)


@pytest.mark.parametrize("shape", [(12, 15, 3), (5, 6, 7, 2)])
@pytest.mark.parametrize("axis", [0, 1, -2])
def test_channels_may_lie_on_any_axis(shape, axis):
    image = patches(shape)
    moved = np.moveaxis(image, -1, axis).copy()
    found = mean_shift_filter(moved, 3, 25, channel_axis=axis)
    assert_array_equal(np.moveaxis(found, axis, -1), mean_shift_filter(image, 3, 25))
    assert_array_equal(segment(moved, 3, 25, channel_axis=axis), segment(image, 3, 25))


@both
@pytest.mark.parametrize("shape", [(12, 15), (5, 6, 7)])
def test_grey_is_one_channel(function, shape):
    image = patches((*shape, 1))
    found = function(image[..., 0], 3, 14, channel_axis=None)
    assert found.shape == shape
    assert_array_equal(found, function(image, 3, 14).reshape(shape))


@both
def test_read_only_views_are_read_as_they_are(function):
    view = np.asfortranarray(patches((30, 30, 3)))[::-2, 3::2]
    mask = (view[..., 0] > 80).astype(int)
    view.flags.writeable = False
    expected = function(view.copy(), 3, 25, mask=mask.astype(bool).copy())
    assert_array_equal(function(view, 3, 25, mask=mask), expected)


@pytest.mark.parametrize("hidden", [np.nan, np.inf, -1e308])
def test_pixels_outside_the_mask_keep_any_value(hidden):
    image, mask = patches((20, 20, 3)), np.tri(20, dtype=bool)
    expected = mean_shift_filter(image, 3, 25, mask=mask)
    image[~mask] = expected[~mask] = hidden
    assert_array_equal(mean_shift_filter(image, 3, 25, mask=mask), expected)


@both
def test_threads_and_bands_change_no_bit(function, monkeypatch):
    image = patches((90, 700, 3))
    expected = function(image, 5, 25, n_jobs=1)
    monkeypatch.setattr(tuning, "BAND_PIXELS", 5000)
    assert_array_equal(function(image, 5, 25, n_jobs=2), expected)


def test_overlapping_blocks_give_the_bits_of_the_whole():
    da = pytest.importorskip("dask.array")
    image = patches((90, 100, 3))
    blocks = da.from_array(image, (45, 37, 3)).map_overlap(
        mean_shift_filter, (20, 20, 0), "none", dtype=float, spatial_radius=3, range_radius=25
    )
    assert_array_equal(blocks.compute(), mean_shift_filter(image, 3, 25))


@pytest.mark.parametrize(("function", "most"), [(mean_shift_filter, 1.7), (segment, 5)])
def test_memory_is_a_small_multiple_of_the_image(function, most):
    image = patches((400, 400, 3))
    tracemalloc.start()
    function(image, 3, 12)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < most * image.nbytes


@both
def test_progress_counts_every_pixel(function, capsys):
    function(patches((20, 30, 3)), 3, 25, verbose=True)
    assert "600/600" in capsys.readouterr().err


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_interrupt_ends_a_row_of_huge_windows(monkeypatch, n_jobs):
    ticks = []

    def tick():
        ticks.append(None)
        if len(ticks) == 3:
            raise KeyboardInterrupt

    monkeypatch.setattr(_progress, "tick", tick)
    with pytest.raises(KeyboardInterrupt):
        mean_shift_filter(patches((1000, 1000, 3)), 1000, 25, n_jobs=n_jobs)


IMAGE = np.zeros((4, 5, 3))


@both
@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"image": IMAGE[..., 0]}, "pass channel_axis=None"),
        ({"image": IMAGE[None], "channel_axis": None}, "give their axis"),
        ({"image": IMAGE[None, None]}, "two or three spatial axes"),
        ({"image": IMAGE[:0]}, "empty"),
        ({"image": IMAGE + 0j}, "real numbers"),
        ({"image": IMAGE.astype(str)}, "real numbers"),
        ({"image": IMAGE.astype("m8[s]")}, "real numbers"),
        ({"image": np.ma.masked_equal(IMAGE, 0)}, "masked values"),
        ({"image": IMAGE + np.array([0, np.nan, 0])}, "NaN or infinity"),
        ({"image": IMAGE - np.inf, "mask": np.eye(4, 5)}, "where mask is true"),
        ({"image": IMAGE + 1e200}, "times range_radius"),
        ({"channel_axis": 3}, "not an axis"),
        ({"channel_axis": True}, "integer or None"),
        ({"mask": IMAGE > 0}, r"without its channels, \(4, 5\)"),
        ({"spacing": (1, 1, 1)}, "each of the 2 spatial axes"),
        ({"spacing": (1, 0)}, "spacing must be a positive"),
        ({"spatial_radius": 0}, "spatial_radius must be"),
        ({"spatial_radius": (2, 3)}, "spatial_radius must be"),
        ({"spatial_radius": 1e12}, "spatial_radius is over"),
        ({"range_radius": np.nan}, "range_radius must be"),
        ({"range_radius": np.inf}, "range_radius must be"),
        ({"tol": -1}, "tol must be"),
        ({"max_iter": 0}, "max_iter must be"),
        ({"exact": "yes"}, "exact must be"),
        ({"n_jobs": 0}, "n_jobs must be"),
    ],
)
def test_bad_input_is_refused_with_its_cause(function, changes, message):
    with pytest.raises(ValueError, match=message):
        function(**{"image": IMAGE, "spatial_radius": 2, "range_radius": 1} | changes)


def test_dask_image_is_refused_with_the_way_out():
    with pytest.raises(TypeError, match="map_overlap"):
        mean_shift_filter(pytest.importorskip("dask.array").from_array(IMAGE), 2, 1)
