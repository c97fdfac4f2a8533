import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.metrics import adjusted_rand_score

from fastms.image import mean_shift_filter, segment
from tests.image.direct import components, direct_segments, face_pairs, patches

pytestmark = pytest.mark.filterwarnings("error")
SHAPES = [(40, 45, 1), (30, 35, 3), (11, 10, 12, 2), (1, 80, 3), (80, 1, 3), (12, 1, 25, 1)]


def holes(shape):
    return np.random.default_rng(1).random(shape[:-1]) < 0.75


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("min_size", [0, 5, 100])
@pytest.mark.parametrize("masked", [False, True])
def test_segments_are_the_direct_ones(shape, min_size, masked):
    image, mask = patches(shape), holes(shape) if masked else np.ones(shape[:-1], bool)
    filtered = mean_shift_filter(image, 3.3, 13, mask=mask, exact=True)
    found = segment(image, 3.3, 13, min_size=min_size, mask=mask, exact=True)
    assert_array_equal(found, direct_segments(filtered, 13, min_size, mask))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("radius", [1, 15])
def test_segments_are_connected_large_enough_and_numbered_in_order(shape, radius):
    labels = segment(patches(shape), 3, radius, min_size=12).ravel()
    pairs = face_pairs(np.ones(shape[:-1], bool))
    within = pairs[labels[pairs[:, 0]] == labels[pairs[:, 1]]]
    assert_array_equal(labels, components(within, len(labels)) + 1)
    assert np.bincount(labels)[1:].min() >= 12


def test_noisy_blocks_are_found():
    rows, columns = np.indices((72, 72)) // 9
    labels = segment(patches((72, 72, 3)), 5, 20)
    assert adjusted_rand_score((8 * rows + columns).ravel(), labels.ravel()) > 0.95


def test_small_region_joins_its_most_similar_neighbour():
    image = np.repeat([0, 60, 100], [10, 2, 10])[None].repeat(5, axis=0)
    labels = segment(image, 2, 5, min_size=11, channel_axis=None)
    assert_array_equal(labels[0], np.repeat([1, 2], [10, 12]))
    assert segment(image, 2, 5, min_size=10, channel_axis=None).max() == 3


def test_gentle_ramp_is_one_segment():
    assert segment(np.indices((40, 200))[1], 4, 20, channel_axis=None).max() == 1


def test_mask_parts_segments_and_spares_small_islands():
    mask = np.ones((6, 9), bool)
    mask[:, 1] = False
    labels = segment(np.where(mask, 1, np.nan), 3, 1, mask=mask, channel_axis=None)
    assert_array_equal(labels, np.tile([1, 0] + [2] * 7, (6, 1)))


def test_empty_mask_has_no_segment():
    assert not segment(np.full((4, 4, 3), np.nan), 2, 1, mask=np.zeros((4, 4), bool)).any()


@pytest.mark.parametrize("scale", [2.0**-1000, 2.0**1000])
def test_units_do_not_matter(scale):
    image = patches((30, 30, 3))
    assert_array_equal(segment(image * scale, 3, 20 * scale), segment(image, 3, 20))


@pytest.mark.parametrize("min_size", [-1, 2.5, None])
def test_bad_min_size_is_refused(min_size):
    with pytest.raises(ValueError, match="min_size must be"):
        segment(np.zeros((4, 4, 3)), 2, 1, min_size=min_size)
