import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import root
from sklearn.exceptions import ConvergenceWarning

from fastms import Density, KernelDensity, MixtureDensity, gradient_lines
from tests.flow.examples import (
    FLOWS,
    LINE,
    LINE_MINIMUM,
    LINE_MODES,
    PLANE,
    PLANE_MODES,
    PLANE_SADDLE,
    PLANE_STARTS,
    SCHEMES,
    exact_line,
    nearest_mode,
    plane_sample,
    plane_starts,
    positions,
    random_mixture,
    velocity,
)

pytestmark = pytest.mark.filterwarnings("error")
every_scheme = pytest.mark.parametrize(("flow", "step"), SCHEMES)


def worst_error(density, starts, flow, reference=None, method="DOP853"):
    """Halfway between vertices, in length scales."""
    lines = gradient_lines(density, starts, flow)
    assert lines.converged.all()
    errors = []
    for row, start in enumerate(starts):
        vertices = lines.times(row)
        times = np.unique(vertices[1:] + vertices[:-1]) / 2
        if flow == "level":  # the reference cannot pass the singularity
            times = times[times < (1 - 1e-4) * vertices[-1]]
        times = times[:: 1 + len(times) // 20]
        exact = exact_line(reference or density, flow, start, times, method)
        errors.append(np.linalg.norm(positions(lines, times)[row] - exact, axis=1).max())
    return max(errors) / density.length_scale


@pytest.mark.parametrize("flow", FLOWS)
@pytest.mark.parametrize(
    ("density", "starts"),
    [
        (LINE, [[1.8], [-4], [2.2], [3.9]]),
        (PLANE, PLANE_STARTS),
        (random_mixture(0, k=3, d=8), random_mixture(0, k=3, d=8).means + 0.3),
    ],
    ids=["1-D", "2-D", "8-D"],
)
def test_flows_are_accurate_between_vertices(density, starts, flow):
    assert worst_error(density, np.array(starts), flow) < 1e-4


@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov", "biweight", "triweight"])
@pytest.mark.parametrize("bandwidth", [0.9, [[1.0, 0.4], [0.4, 0.6]]], ids=["number", "matrix"])
def test_flows_of_an_estimate_equal_those_of_the_direct_sum(kernel, bandwidth):
    X = plane_sample(100)
    kde = KernelDensity(bandwidth=bandwidth, kernel=kernel).fit(X)
    direct = KernelDensity(bandwidth=bandwidth, kernel=kernel, exact=True).fit(X)
    assert worst_error(kde, X[:2], "log_gradient", direct, "RK45") < 1e-4


@pytest.mark.parametrize("flow", FLOWS)
@pytest.mark.parametrize("d", [5, 20])
def test_flows_of_a_large_estimate_keep_to_the_direct_sum(flow, d):
    rng = np.random.default_rng(d)
    X = rng.normal(size=(2500, d)) + 2 * rng.integers(0, 3, (2500, 1))
    kde, direct = (KernelDensity(0.35 * d**0.5, exact=exact).fit(X) for exact in (False, True))
    lines, expected = (gradient_lines(density, X[:40], flow) for density in (kde, direct))
    times = np.array([expected.times(i)[len(line) // 3] for i, line in enumerate(expected)])
    for t in times, np.inf:
        assert np.linalg.norm(lines.at(t) - expected.at(t), axis=1).max() < 2e-5 * kde.length_scale


def test_features_of_very_different_scale_need_few_steps():
    scales = np.array([1, 1e5])
    stretched = MixtureDensity(PLANE.weights, PLANE.means * scales, PLANE.covariances * scales**2)
    lines = gradient_lines(stretched, PLANE_STARTS * scales, "log_gradient")
    assert lines.converged.all() and lines.n_steps.max() < 300
    assert_allclose(lines.ends / scales, PLANE_MODES[nearest_mode(lines.ends / scales)], atol=1e-6)


@pytest.mark.parametrize("flow", FLOWS)
def test_stiff_flows_are_accurate(flow):
    scales = np.array([1, 30])
    stretched = MixtureDensity(PLANE.weights, PLANE.means * scales, PLANE.covariances * scales**2)
    assert worst_error(stretched, PLANE_STARTS[:3] * scales, flow, method="LSODA") < 1e-4


@pytest.mark.parametrize(
    ("flow", "step"), [("gradient", 2), ("log_gradient", 0.2), ("level", 1e-3)]
)
def test_vertices_are_those_of_the_scheme(flow, step):
    line = gradient_lines(PLANE, [[1.8, -1]], flow, step)[0]
    line = line[:-1] if flow == "level" else line
    assert len(line) > 30
    assert_allclose(line[1:], line[:-1] + step * velocity(PLANE, flow, line[:-1]), atol=1e-12)


@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov", "triweight"])
def test_mean_shift_vertices_are_the_iterates(kernel):
    X = plane_sample(200)
    kde = KernelDensity(bandwidth=[1.0, 0.7], kernel=kernel, exact=True).fit(X)
    for line in gradient_lines(kde, X[:5]):
        assert_allclose(line[1:], (line + kde.shift(line))[:-1], atol=1e-12)


def test_projection_vertices_are_a_step_apart_in_level():
    line = gradient_lines(PLANE, [[1.8, -1]], "projection", 0.004)[0]
    gains = np.diff(PLANE.density(line))
    assert_allclose(gains[:-1], 0.004, rtol=1e-8)
    assert 0 < gains[-1] < 0.004


@every_scheme
def test_lines_run_from_their_starts_to_the_modes(flow, step):
    lines = gradient_lines(PLANE, PLANE_STARTS, flow, step)
    assert lines.converged.all()
    assert_array_equal([line[0] for line in lines], PLANE_STARTS)
    assert_allclose(lines.ends, PLANE_MODES[[0, 0, 1, 1, 0]], atol=2e-6)


@every_scheme
def test_a_start_on_a_critical_point_stays(flow, step):
    guesses = [*PLANE_MODES, PLANE_SADDLE]
    critical = [root(lambda x: PLANE.gradient([x])[0], guess, tol=1e-13).x for guess in guesses]
    lines = gradient_lines(PLANE, critical, flow, step)
    assert lines.converged.all() and not lines.n_steps.any()
    assert_array_equal(lines.at(1.0), critical)


@pytest.mark.parametrize("flow", ["mean_shift", *FLOWS])
def test_a_start_beside_a_saddle_or_minimum_leaves_it(flow):
    beside = np.array([[-2e-6], [2e-6]])
    assert_allclose(gradient_lines(LINE, LINE_MINIMUM + beside, flow).ends, LINE_MODES, atol=3e-6)
    ends = gradient_lines(PLANE, PLANE_SADDLE + beside * [1, 0], flow).ends
    assert_allclose(ends, PLANE_MODES, atol=2e-6)


@pytest.mark.parametrize("flow", ["mean_shift", *FLOWS])
def test_a_line_on_the_border_of_two_basins_ends_at_the_saddle(flow):
    twins = MixtureDensity([1, 1], [[-2, 0], [2, 0]], [1, 1])
    assert_allclose(gradient_lines(twins, [[0, 1.5]], flow).ends, 0, atol=1e-6)


def test_a_flow_does_not_pass_over_a_narrow_hill():
    spiked = MixtureDensity([1, 1e-3], [[0.0], [1.234]], [1, 1e-10])
    lines = gradient_lines(spiked, np.linspace(1.5, 4, 20)[:, None], "log_gradient")
    assert_allclose(lines.ends, 1.234, atol=1e-4)
    assert lines.n_steps.max() < 200


@pytest.mark.parametrize(
    ("flow", "step"),
    [("log_gradient", 3.0), ("log_gradient", 2.0), ("log_gradient", 1e300), ("gradient", 1e4)],
)
def test_too_large_a_step_is_named_and_not_converged(flow, step):
    normal = MixtureDensity([1], [[0.0]], [1.0])
    with pytest.warns(ConvergenceWarning, match="step="):
        lines = gradient_lines(normal, [[1.0], [-0.3]], flow, step, max_iter=200)
    assert not lines.converged.any()
    assert np.isfinite(np.vstack(list(lines))).all()


def test_a_level_step_that_throws_a_line_out_of_the_tail_is_reported():
    with pytest.warns(ConvergenceWarning, match=r"1 diverged .* step=0\.001"):
        lines = gradient_lines(LINE, [[-6.0], [-1.0]], "level", 1e-3)
    assert_array_equal(lines.converged, [False, True])


@pytest.mark.parametrize("step", [1e-3, 7e-3, 0.03])
def test_the_last_level_step_never_leaps_to_another_mode(step):
    starts = np.linspace(-1.2, 1.2, 300)[:, None]
    assert_allclose(gradient_lines(LINE, starts, "level", step).ends, 0, atol=1e-6)


def test_the_last_level_step_stays_on_a_low_flat_hill():
    starts = np.column_stack([np.linspace(2.9, 3, 200), np.zeros(200)])
    assert_allclose(
        gradient_lines(PLANE, starts, "level", 2e-5).ends - PLANE_MODES[1], 0, atol=2e-6
    )


@pytest.mark.parametrize("flow", ["level", "projection"])
def test_a_step_above_every_level_goes_to_the_mode(flow):
    assert_allclose(gradient_lines(LINE, [[1.8], [2.5]], flow, 5.0).ends, LINE_MODES, atol=1e-6)


def test_a_scheme_that_underflow_holds_still_has_not_converged():
    with pytest.warns(ConvergenceWarning, match="underflows"):
        assert not gradient_lines(LINE, [[-60.0]], "gradient", 0.1, max_iter=50).converged[0]


@every_scheme
def test_a_start_without_density_has_not_converged(flow, step):
    kde = KernelDensity(bandwidth=1.0, kernel="biweight").fit([[0.0], [0.5]])
    with pytest.warns(ConvergenceWarning, match="density is 0"):
        lines = gradient_lines(kde, [[9.0]], flow, step)
    assert not lines.converged[0]
    assert_array_equal(lines.at(3), [[9]])


@pytest.mark.parametrize("flow", ["mean_shift", *FLOWS])
def test_flows_climb_out_of_the_far_tail(flow):
    assert_allclose(gradient_lines(LINE, [[-60.0], [-1e6]], flow).ends, 0, atol=1e-6)


@pytest.mark.parametrize("flow", ["mean_shift", "log_gradient"])
def test_max_iter_ends_a_line_with_a_warning(flow):
    with pytest.warns(ConvergenceWarning, match="max_iter=3"):
        lines = gradient_lines(PLANE, PLANE_STARTS, flow, max_iter=3)
    assert not lines.converged.any() and lines.n_steps.max() == 3


@every_scheme
@pytest.mark.parametrize(("unit", "offset"), [(1e-60, 0), (1e60, 0), (1, 1.7e9)])
def test_lines_follow_a_change_of_unit_and_origin(flow, step, unit, offset):
    moved = MixtureDensity(PLANE.weights, PLANE.means * unit + offset, PLANE.covariances * unit**2)
    time_unit = unit ** {"mean_shift": 0, "gradient": 4, "log_gradient": 2}.get(flow, -2)
    lines = gradient_lines(moved, PLANE_STARTS[:1] * unit + offset, flow, step and step * time_unit)
    expected = gradient_lines(PLANE, PLANE_STARTS[:1], flow, step)
    for t in (expected.times(0)[-1] / 10, np.inf):
        assert_allclose((lines.at(t * time_unit) - offset) / unit, expected.at(t), atol=1e-5)


def test_only_the_mean_shift_takes_units_of_any_ratio():
    units = np.array([1e-100, 1e100])
    mixed = MixtureDensity(PLANE.weights, PLANE.means * units, PLANE.covariances * units**2)
    ends = gradient_lines(mixed, PLANE_STARTS * units).ends
    assert_allclose(ends / units, gradient_lines(PLANE, PLANE_STARTS).ends, atol=1e-6)
    with pytest.raises(ValueError, match="Rescale the features"):
        gradient_lines(mixed, PLANE_STARTS * units, "level")


class Counted(Density):
    n_features_in_, length_scale = 2, PLANE.length_scale

    def __init__(self):
        self.sizes = []

    def evaluate(self, points, order):
        self.sizes.append(len(points))
        return PLANE.evaluate(points, order)


def test_lines_advance_together_and_drop_out():
    density = Counted()
    lines = gradient_lines(density, plane_starts(2000), "log_gradient", max_iter=10**12)
    assert len(density.sizes) < 20 * lines.n_steps.max()
    assert sum(density.sizes) < 8 * lines.n_steps.sum()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"flow": "newton"}, "flow must be one of"),
        ({"step": 0.1}, "takes no step"),
        ({"flow": "projection"}, "needs a step"),
        ({"flow": "gradient", "step": 0}, "step must be a positive"),
        ({"flow": "level", "step": np.nan}, "step must be a positive"),
        ({"max_iter": 0}, "max_iter"),
        ({"starts": [[0.0]]}, "starts has 1 features"),
        ({"starts": [[0.0, np.nan]]}, "NaN"),
        ({"starts": [[0.0, 1e300]]}, "length scales from the density"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        gradient_lines(PLANE, **({"starts": PLANE_STARTS} | arguments))
