import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import brentq
from sklearn.exceptions import ConvergenceWarning

from fastms import KernelDensity, climb_to_level, gradient_lines
from tests.flow.examples import FLOWS, plane_sample
from tests.flow.rim_reference import ends_down, lengths, line_up

pytestmark = pytest.mark.filterwarnings("error")
MATRIX = [[1.0, 0.4], [0.4, 0.6]]


def normal(n, d):
    return np.random.default_rng(d).normal(size=(n, d))


def estimate(X, bandwidth, weights=None, **options):
    return KernelDensity(bandwidth, "epanechnikov", **options).fit(X, sample_weight=weights)


@pytest.mark.parametrize(
    ("X", "bandwidth", "spread"),
    [
        (plane_sample(100), 0.9, 0),
        (plane_sample(3000), 0.9, 0),
        (plane_sample(1500), MATRIX, 1),
        (plane_sample(400) * [1, 1e3], [0.8, 800], 0),
        (np.rint(3 * plane_sample(1000)), 3.0, 0),
        (normal(1000, 1), 0.5, 0),
        (normal(1000, 3), 1.2, 3),
        (normal(1000, 5), np.linspace(1.6, 2.2, 5), 1),
        (normal(300, 20), 6.0, 0),
    ],
    ids=["few", "thousands", "matrix", "unequal units", "ties", "1-D", "3-D", "5-D", "20-D"],
)
def test_flows_keep_the_place_and_time_of_the_exact_line(X, bandwidth, spread):
    weights = np.random.default_rng(0).lognormal(0, spread, len(X))
    kde, starts = estimate(X, bandwidth, weights), X[:2] + np.linspace(0.1, 0.2, X.shape[1])
    for start in starts:
        points, times = line_up(X, weights, bandwidth, start)
        some = np.linspace(0, len(points) - 1, 60).astype(int)
        for flow in FLOWS:
            lines = gradient_lines(kde, np.tile(start, (len(some), 1)), flow)
            assert lines.converged.all()
            assert lengths(lines.at(times[flow][some]) - points[some], bandwidth).max() < 1e-4
            assert lengths(lines.ends - points[-1], bandwidth).max() < 1e-7


@pytest.mark.parametrize(("d", "bandwidth"), [(2, 1.0), (2, MATRIX), (5, np.linspace(1.8, 2.6, 5))])
def test_descents_slide_along_rims_as_tiny_steps_do(d, bandwidth):
    rng = np.random.default_rng(d)
    X, weights = rng.normal(size=(25, d)), rng.uniform(1, 3, 25)
    starts = X[6:16] + rng.normal(size=(10, d)) / 10
    sums = (1 - lengths(X - starts[:, None], bandwidth) ** 2).clip(0) @ weights
    expected = ends_down(X, weights, bandwidth, starts, sums / 3, 4e-5, 1.5)
    arrived = ~np.isnan(expected[:, 0])
    kde, starts = estimate(X, bandwidth, weights), starts[arrived]
    found = climb_to_level(kde, starts, kde.density(starts) / 3)
    assert len(found) > 5
    assert lengths(found - expected[arrived], bandwidth).max() < 2e-4


@pytest.mark.parametrize("unit", [1e4, 1e12])
def test_a_descent_slides_down_the_valley_between_two_kernels(unit):
    kde = estimate(np.array([[-0.6, 0], [0.6, 0]]), [1, unit])
    end = np.array([[0.1, np.sqrt(1 - 0.7**2) * unit]])  # on the rim of the first
    assert_allclose(climb_to_level(kde, [[0.45, 0.6 * unit]], kde.density(end)), end, rtol=1e-6)


@pytest.mark.parametrize("bandwidth", [0.9, MATRIX])
def test_up_and_back_returns_the_start(bandwidth):
    X = plane_sample(3000)
    kde = estimate(X, bandwidth)
    level = np.median(kde.density(X))
    starts = X[kde.density(X) < level / 2][:50] + 0.01
    above = climb_to_level(kde, starts, level / 2)
    assert_allclose(climb_to_level(kde, above, kde.density(starts)), starts, atol=1e-4)


def test_a_line_meets_two_rims_at_once_and_keeps_to_its_axis():
    X = np.array([[0, 0], [0.5, 0.6], [0.5, -0.6]])
    line = gradient_lines(estimate(X, 1.0), [[-0.9, 0]], "log_gradient")[0]
    assert_allclose(line[:, 1], 0, atol=1e-12)
    assert_allclose(line[-1, 0], 1 / 3)


@pytest.mark.parametrize("weight", [1e3, 1e9, 1e12, 1e20])
def test_a_descent_from_a_heavy_row_keeps_the_light_ones(weight):
    kde = estimate(np.array([[0.0], [0.5]]), 1.0, [weight, 1])
    assert_allclose(climb_to_level(kde, [[0.1]], kde.density([[1.25]])), 1.25)


@pytest.mark.parametrize("weight", [1e3, 1e15, 1e30, 1e60])
def test_a_climb_stops_on_the_rim_of_a_heavy_row(weight):
    kde = estimate(np.array([[0.0], [0.5]]), 1.0, [weight, 1])
    level = 10 * kde.density([[1.0]])
    expected = brentq(lambda x: weight * (1 - x**2) + 1 - (x - 0.5) ** 2 - 7.5, 0, 1)
    assert_allclose(climb_to_level(kde, [[1.4]], level), expected, atol=1e-8)


def test_a_start_on_a_mode_stays_and_one_without_density_is_reported():
    with pytest.warns(ConvergenceWarning, match="1 start where the density is 0"):
        lines = gradient_lines(estimate(np.array([[0.0], [0.5]]), 1.0), [[0.25], [9]], "level")
    assert_array_equal(lines.converged, [True, False])
    assert_array_equal(lines.at(1), [[0.25], [9]])
    assert not lines.n_steps.any()


def test_max_iter_counts_from_the_last_rim():
    with pytest.warns(ConvergenceWarning, match="max_iter=3"):
        lines = gradient_lines(estimate(np.zeros((1, 1)), 1.0), [[0.9]], "level", max_iter=3)
    assert lines.n_steps[0] <= 3
    X = plane_sample(5000) * [1, 1e3]
    lines = gradient_lines(estimate(X, [0.8, 800]), X[:5], "log_gradient", max_iter=2000)
    assert lines.converged.all() and lines.n_steps.max() > 2000


@pytest.mark.parametrize("flow", FLOWS)
@pytest.mark.parametrize(("unit", "offset"), [(1e-60, 0), (1e60, 0), (1, 1e6)])
def test_lines_follow_a_change_of_unit_and_origin(flow, unit, offset):
    X, time_unit = plane_sample(200), unit ** {"gradient": 4, "log_gradient": 2, "level": -2}[flow]
    expected = gradient_lines(estimate(X, MATRIX), X[:5], flow)
    moved = X * unit + offset
    lines = gradient_lines(estimate(moved, np.multiply(MATRIX, unit**2)), moved[:5], flow)
    t = expected.times(0)[len(expected[0]) // 2]
    assert_allclose((lines.at(t * time_unit) - offset) / unit, expected.at(t), atol=1e-4)


def test_lines_do_not_depend_on_the_threads():
    X = plane_sample(2000)
    one, two = (gradient_lines(estimate(X, 0.9, n_jobs=k), X[:50], "level") for k in (1, 2))
    assert_array_equal(np.vstack(list(one)), np.vstack(list(two)))


def test_an_estimate_of_a_dask_array_gives_the_same_lines():
    array, X = pytest.importorskip("dask.array"), plane_sample(6000)
    blocked = gradient_lines(estimate(array.from_array(X, (2500, 2)), 0.9), X[:5], "level")
    assert_allclose(blocked.ends, gradient_lines(estimate(X, 0.9), X[:5], "level").ends, atol=1e-8)


@pytest.mark.parametrize("start", np.arange(1, 9) / 10)
def test_a_row_on_the_rim_of_the_start_counts_as_inside(start):
    kde = estimate(np.array([[start], [start + 0.3]]), 0.3)
    assert_allclose(gradient_lines(kde, [[start]], "gradient").ends, start + 0.15)
