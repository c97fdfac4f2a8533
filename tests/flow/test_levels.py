import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from skimage.measure import find_contours

from fastms import KernelDensity, MixtureDensity, climb_to_level, gradient_lines, project_to_level
from tests.flow.examples import (
    LINE,
    PLANE,
    PLANE_MODES,
    PLANE_STARTS,
    exact_line,
    plane_sample,
    plane_starts,
    random_mixture,
)

pytestmark = pytest.mark.filterwarnings("error")
both = pytest.mark.parametrize("move", [climb_to_level, project_to_level])


@both
@pytest.mark.parametrize("level", [1e-30, 0.01, 0.06])
def test_points_land_on_the_level_from_above_and_below(move, level):
    assert_allclose(PLANE.density(move(PLANE, plane_starts(50), level)), level, rtol=1e-9)


@both
@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov", "biweight", "triweight"])
@pytest.mark.parametrize("d", [1, 2, 5])
def test_points_land_on_the_level_of_an_estimate(move, kernel, d):
    X = np.random.default_rng(d).normal(size=(400, d))
    kde = KernelDensity(bandwidth=np.linspace(2, 2.5, d), kernel=kernel).fit(X)
    level = np.median(kde.density(X))
    assert_allclose(kde.density(move(kde, X[:20], level)), level, rtol=1e-6)


@both
@pytest.mark.parametrize("d", [1, 2, 3])
def test_points_land_on_the_direct_sum_where_the_lattice_is_rough(move, d):
    rng = np.random.default_rng(d)
    X, points = rng.integers(0, 2, (5000, 1)) * np.full(d, 20.1), rng.normal(size=(200, d))
    kde, direct = (KernelDensity(1.0, exact=exact).fit(X) for exact in (False, True))
    levels = direct.score_samples(X[:1]) - rng.uniform(2, 12, len(points))
    assert_allclose(direct.score_samples(move(kde, points, log_level=levels)), levels, 0, 1e-6)


def test_a_batch_that_takes_the_lattice_lands_as_a_small_one_does():
    rng = np.random.default_rng(0)
    X, points = rng.normal(size=(2000, 1)) / 100, rng.normal(size=(10_000, 1))
    kde, direct = (KernelDensity(1.0, exact=exact).fit(X) for exact in (False, True))
    levels = -rng.uniform(8, 12, len(points))
    moved = climb_to_level(kde, points, log_level=levels)
    assert_allclose(direct.score_samples(moved), levels, 0, 1e-6)


def test_climbing_follows_the_level_flow():
    gain = 0.06 - PLANE.density(PLANE_STARTS)
    expected = [
        exact_line(PLANE, "level", x, [t])[0] for x, t in zip(PLANE_STARTS, gain, strict=True)
    ]
    assert_allclose(climb_to_level(PLANE, PLANE_STARTS, 0.06), expected, atol=1e-6)


def test_up_and_back_returns_the_start():
    above = climb_to_level(PLANE, PLANE_STARTS, 0.06)
    assert_allclose(
        climb_to_level(PLANE, above, PLANE.density(PLANE_STARTS)), PLANE_STARTS, atol=1e-5
    )


@both
def test_a_point_on_the_level_is_returned_as_it_is(move):
    assert_array_equal(move(PLANE, PLANE_STARTS, PLANE.density(PLANE_STARTS)), PLANE_STARTS)


@both
def test_a_level_above_the_hill_gives_nan_and_one_warning(move):
    with pytest.warns(UserWarning, match="2 of 3 points") as caught:
        moved = move(LINE, [[-0.5], [1.0], [2.5]], 0.3)
    assert len(caught) == 1
    assert_array_equal(np.isnan(moved[:, 0]), [True, True, False])


@both
def test_the_height_of_a_mode_is_met_at_the_mode(move):
    top = gradient_lines(PLANE, [[0.0, 0.0]], "level").ends
    assert_allclose(move(PLANE, [[-1.0, 1.0]], PLANE.density(top)), top, atol=1e-4)


def test_a_descent_into_a_valley_falls_short():
    with pytest.warns(UserWarning, match="1 of 2 points"):
        moved = climb_to_level(LINE, [[1.0], [-1.0]], 0.01)
    assert_array_equal(np.isnan(moved[:, 0]), [True, False])


def test_a_descent_into_a_kink_falls_short():
    kde = KernelDensity(bandwidth=1.0, kernel="epanechnikov").fit([[0.0], [1.3]])
    with pytest.warns(UserWarning, match="1 of 2 points"):
        moved = climb_to_level(kde, [[0.1], [-0.1]], 0.01)
    assert_array_equal(np.isnan(moved[:, 0]), [True, False])


def test_projection_crosses_a_saddle_only_from_below_it():
    with pytest.warns(UserWarning, match="1 of 2 points"):
        moved = project_to_level(PLANE, [[4.0, 0.0], [2.8, 0.0]], 0.1)
    assert moved[0, 0] < 2 and PLANE.density(moved[:1]) == pytest.approx(0.1)
    assert np.isnan(moved[1]).all()


def test_projection_from_outside_the_support_may_go_to_any_hill():
    kde = KernelDensity(bandwidth=1.0, kernel="biweight").fit([[0.0], [0.0], [5.0]])
    low, high = kde.density([[5.5], [0.1]])
    assert_allclose(project_to_level(kde, [[9.0], [9.0]], [low, high]), [[5.5], [0.1]])


def test_projection_from_a_mode_takes_the_steepest_side():
    oval = MixtureDensity([1], [[0, 0]], [[4, 1]])
    moved = project_to_level(oval, [[0, 0], [0.5, 0]], oval.density([[0, 1]])[0])
    # From (c, 0), the ellipse x² / 4 + y² = 1 is nearest at x = 4c / 3.
    assert_allclose(np.abs(moved), [[0, 1], [2 / 3, np.sqrt(8 / 9)]], atol=1e-7)


@pytest.mark.parametrize("d", [2, 8, 24])
@pytest.mark.parametrize("share", [0.01, 0.7])
def test_projection_is_normal_to_the_level(d, share):
    mixture = random_mixture(1, k=3, d=d)
    points = mixture.means.repeat(8, axis=0) + np.random.default_rng(0).normal(size=(24, d)) / 3
    moved = project_to_level(mixture, points, share * mixture.density(mixture.means).min())
    normals, moves = mixture.gradient(moved), moved - points
    cosines = (normals * moves).sum(1) / np.linalg.norm(normals, axis=1)
    assert_allclose(np.abs(cosines), np.linalg.norm(moves, axis=1), rtol=1e-10)


@pytest.mark.parametrize(
    "density",
    [PLANE, random_mixture(0), random_mixture(1), KernelDensity(bandwidth=0.35)],
    ids=["paper", "mixture 0", "mixture 1", "estimate"],
)
def test_projection_is_the_nearest_point_of_a_traced_contour(density):
    if isinstance(density, KernelDensity):
        density.fit(plane_sample(80))
    axis, spacing = np.linspace(-9, 9, 601, retstep=True)
    grid = np.stack(np.meshgrid(axis, axis, indexing="ij"), axis=-1)
    heights = density.density(grid.reshape(-1, 2)).reshape(grid.shape[:2])
    cells = np.random.default_rng(0).integers(200, 400, (30, 2))
    points = grid[tuple(cells.T)]
    for level in heights.max() * np.array([0.02, 0.3, 0.8]):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".* cannot reach")
            found = np.linalg.norm(project_to_level(density, points, level) - points, axis=1)
        contour = np.vstack(find_contours(heights, level))
        for cell, distance in zip(map(tuple, cells), found, strict=True):
            allowed = contour
            if level > heights[cell]:
                parts = ndimage.label(heights >= heights[cell], np.ones((3, 3)))[0]
                touched = parts[tuple(contour.round().astype(int).T)]
                allowed = contour[np.isin(touched, [0, parts[cell]])]
            nearest = spacing * np.linalg.norm(allowed - cell, axis=1)
            assert_allclose(distance, nearest.min() if len(allowed) else np.nan, atol=spacing / 2)


@both
@pytest.mark.parametrize(("unit", "offset"), [(1e-100, 0), (1e100, 0), (1, 1.7e9)])
def test_moves_follow_a_change_of_unit_and_origin(move, unit, offset):
    moved = MixtureDensity(PLANE.weights, PLANE.means * unit + offset, PLANE.covariances * unit**2)
    found = move(moved, PLANE_STARTS * unit + offset, 0.03 / unit**2)
    assert_allclose((found - offset) / unit, move(PLANE, PLANE_STARTS, 0.03), atol=1e-5)


@both
@pytest.mark.parametrize("distance", [40, 1e4, 1e20])
def test_points_land_from_the_far_tail(move, distance):
    kde = KernelDensity(bandwidth=0.5).fit(plane_sample(200))
    assert_allclose(kde.density(move(kde, [[-distance, distance]], 1e-3)), 1e-3, rtol=1e-9)


@both
def test_log_level_serves_where_the_density_underflows(move):
    d = 60
    wide = MixtureDensity([1], np.zeros((1, d)), [1e16])
    on_level = np.full((1, d), 1e8)
    assert wide.density(on_level) == 0
    assert_allclose(move(wide, 2 * on_level, log_level=wide.score_samples(on_level)), on_level)


@both
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "either level or log_level"),
        ({"level": 0.1, "log_level": -2}, "either level or log_level"),
        ({"level": 0}, "must be positive"),
        ({"level": np.nan}, "must be finite"),
        ({"level": [0.1, 0.2, 0.3]}, "one for each of the 2 points"),
        ({"level": "high"}, "level holds text"),
    ],
)
def test_bad_levels_are_named(move, arguments, message):
    with pytest.raises(ValueError, match=message):
        move(PLANE, PLANE_MODES, **arguments)
