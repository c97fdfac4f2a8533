"""The figures and theorems of two papers.

Lines: Arias-Castro, Mason and Pelletier, On the Estimation of the Gradient Lines of a Density and
the Consistency of the Mean-Shift Algorithm. Tree: Arias-Castro and Qiao, Moving Up the Cluster
Tree with the Gradient Flow.
"""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from fastms import KernelDensity, MixtureDensity, climb_to_level, gradient_lines, project_to_level
from tests.flow.examples import (
    FLOWS,
    LINE,
    PLANE,
    PLANE_MODES,
    PLANE_STARTS,
    exact_line,
    nearest_mode,
    plane_sample,
    plane_starts,
    positions,
    velocity,
)

START = np.array([[1.8, -1.0]])
CURVATURES = -np.linalg.eigvalsh(PLANE.hessian(PLANE_MODES[:1])[0])
DELTA = CURVATURES.min() / CURVATURES.sum()


def distance(lines, exact, times):
    return np.linalg.norm(positions(lines, times)[0] - exact, axis=1).max()


def slope(x, y):
    return np.polyfit(np.log(x), np.log(y), 1)[0]


def components(density, level, points):
    """The number of components of {f ≥ level}, and the one that holds each point, on a grid."""
    d = points.shape[1]
    axis, spacing = np.linspace(-7, 7, 701, retstep=True)
    grid = np.stack(np.meshgrid(*[axis] * d, indexing="ij"), axis=-1)
    parts, count = ndimage.label(
        density.density(grid.reshape(-1, d)).reshape(grid.shape[:d]) >= level
    )
    return count, parts[tuple(((points + 7) / spacing).round().astype(int).T)]


@pytest.mark.parametrize(
    ("density", "start"), [(LINE, START[:, :1]), (PLANE, START)], ids=["1", "2"]
)
def test_lines_figures_the_start_climbs_to_the_farther_mode(density, start):
    assert nearest_mode(start, density.means)[0] == 1
    assert (
        nearest_mode(gradient_lines(density, start, "log_gradient", 0.1).ends, density.means) == 0
    )


def test_lines_lemma_1_holds_with_the_density_of_the_weights_below():
    X, h = plane_sample(500), 1.3
    shadow = KernelDensity(bandwidth=h, kernel="biweight", exact=True).fit(X)
    weights = KernelDensity(bandwidth=h, kernel="epanechnikov", exact=True).fit(X)
    # The paper's kernels have unit variance; a radius h gives the weights h² / (d + 4).
    pull = h**2 / 6 * shadow.gradient(X)
    assert_allclose(shadow.shift(X), pull / weights.density(X)[:, None], atol=1e-12)
    assert np.abs(shadow.shift(X) - pull / shadow.density(X)[:, None]).max() > 0.01


def test_lines_theorem_1_the_polygon_approaches_the_flow():
    times, steps = np.linspace(0, 150, 400), 2.0 ** np.arange(1, -4, -1)
    exact = exact_line(PLANE, "gradient", START[0], times)
    errors = [distance(gradient_lines(PLANE, START, "gradient", a), exact, times) for a in steps]
    assert (np.diff(errors) < 0).all() and slope(steps, errors) >= DELTA


def test_lines_theorem_2_flows_of_close_densities_are_close():
    times, sizes = np.linspace(0, 150, 200), 10.0 ** np.arange(-1, -5, -1)
    exact = exact_line(PLANE, "gradient", START[0], times)
    errors = []
    for size in sizes:
        near = MixtureDensity(
            [*(1 - size) * PLANE.weights, size],
            [*PLANE.means, [1, 0.5]],
            [*PLANE.covariances, [1, 1]],
        )
        errors.append(distance(gradient_lines(near, START, "gradient"), exact, times))
    assert (np.diff(errors) < 0).all() and slope(sizes, errors) >= min(0.5, DELTA)


def test_lines_theorem_3_estimated_lines_approach_the_true_one():
    times, sizes = np.linspace(0, 15, 100), np.array([10**3, 10**4, 10**5, 10**6])
    exact = exact_line(PLANE, "log_gradient", START[0], times)
    errors = []
    for n in sizes:
        estimates = [
            KernelDensity(bandwidth="rate").fit(plane_sample(n, seed)) for seed in range(3)
        ]
        lines = [gradient_lines(kde, START, "log_gradient", 0.02) for kde in estimates]
        errors.append(np.mean([distance(line, exact, times) for line in lines]))
    assert (np.diff(errors) < 0).all() and slope(np.log(sizes) / sizes, errors) >= 2 * DELTA / 8


@pytest.mark.parametrize(
    ("density", "levels"),
    [(LINE, [0.0347, 0.035, 0.279, 0.28]), (PLANE, [0.0649, 0.0651, 0.0653, 0.0654])],
    ids=["1", "2"],
)
def test_tree_figures_level_sets_split_at_the_saddle(density, levels):
    assert [components(density, level, density.means)[0] for level in levels] == [1, 2, 2, 1]


@pytest.mark.parametrize("flow", ["mean_shift", *FLOWS])
def test_tree_section_4_1_no_line_leaves_its_branch(flow):
    kde = KernelDensity(bandwidth=0.3).fit(plane_sample(150))
    lines = gradient_lines(kde, plane_starts(60), flow)
    curves = [lines.curve(row) for row in range(len(lines))]
    points, owners = np.vstack(curves), np.repeat(range(60), [len(curve) for curve in curves])
    for level in [0.035, 0.05, 0.065]:
        count, parts = components(kde, level, points)
        inside = kde.density(points) > 1.1 * level
        assert count > 1 and parts[inside].all()
        assert all(len(set(parts[inside & (owners == row)])) <= 1 for row in range(60))


def test_tree_theorem_4_2_projection_keeps_the_order_around_a_level_set():
    angles = np.linspace(-3, 3, 100)
    ring = climb_to_level(PLANE, np.column_stack([np.cos(angles), np.sin(angles)]), 0.08)
    moved = project_to_level(PLANE, ring, 0.085)
    assert (np.diff(np.arctan2(moved[:, 1], moved[:, 0])) > 0).all()


def test_tree_proposition_4_5_the_velocity_of_the_projection():
    gains, heights = 10.0 ** np.arange(-4, -8, -1), PLANE.density(PLANE_STARTS)
    limit = velocity(PLANE, "level", PLANE_STARTS)
    errors = [
        np.abs(
            (project_to_level(PLANE, PLANE_STARTS, heights + gain) - PLANE_STARTS) / gain - limit
        )
        for gain in gains
    ]
    assert slope(gains, np.max(errors, axis=(1, 2))) == pytest.approx(1, abs=0.05)


def test_tree_theorem_4_6_the_time_of_the_level_flow_is_the_level_gained():
    lines, heights = gradient_lines(PLANE, PLANE_STARTS, "level"), PLANE.density(PLANE_STARTS)
    for level in np.linspace(heights.max(), 0.065, 12):
        assert_allclose(PLANE.density(lines.at(level - heights)), level, rtol=1e-6)


@pytest.mark.parametrize(
    ("flow", "step"),
    [("gradient", 0.5), ("log_gradient", 0.05), ("level", 2e-5), ("projection", 2e-4)],
)
def test_small_steps_give_the_partition_of_the_flow(flow, step):
    starts = plane_starts(80)
    sides = [
        nearest_mode(gradient_lines(PLANE, starts + np.array([nudge, 0]), "log_gradient").ends)
        for nudge in (-0.15, 0.15)
    ]
    clear = sides[0] == sides[1]
    assert clear.sum() > 70
    assert_array_equal(
        nearest_mode(gradient_lines(PLANE, starts[clear], flow, step).ends), sides[0][clear]
    )
