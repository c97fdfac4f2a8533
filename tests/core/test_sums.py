import numpy as np
import pytest
from scipy.spatial.distance import cdist

from fastms import KernelDensity
from fastms.core import compiled, threads, tuning
from tests import reference

DIMENSIONS = [1, 2, 3, 4, 5, 6, 7, 8, 9, 17, 70]


def clumps(n, d, seed=0):
    rng = np.random.default_rng(seed)
    return (rng.normal(size=(n, d)) + rng.normal(size=(5, d))[rng.integers(0, 5, n)] * 2) / d**0.5


@pytest.mark.parametrize("d", DIMENSIONS)
@pytest.mark.parametrize("m", [1, 13, 700])
@pytest.mark.parametrize("radius", [0.3, 1.4, 50.0])
@pytest.mark.parametrize("unevenness", [0, 1])
def test_window_sums_are_the_direct_ones(d, m, radius, unevenness):
    X, weights = clumps(1500, d), np.random.default_rng(1).random(1500) ** unevenness
    Q = X[:m] + 0.01
    expected = (cdist(Q, X) <= radius) * weights @ np.c_[X, np.ones(len(X))]
    found = compiled.window_sums(compiled.KDTree(X, weights), Q, radius)
    np.testing.assert_allclose(found, expected, rtol=1e-12, atol=1e-11)


@pytest.mark.parametrize("radius", [0.4, 1.5])
@pytest.mark.parametrize("unevenness", [0, 1])
def test_crowded_windows_in_the_plane_are_the_direct_ones(radius, unevenness):
    X, weights = clumps(100_000, 2), np.random.default_rng(1).random(100_000) ** unevenness
    expected = (cdist(X[:200], X) <= radius) * weights @ np.c_[X, np.ones(len(X))]
    found = compiled.window_sums(compiled.KDTree(X, weights), X, radius)
    np.testing.assert_allclose(found[:200], expected, rtol=1e-12, atol=1e-9)


@pytest.mark.parametrize("side", [1, 300], ids=["line", "grid"])
def test_crowded_integer_points_on_the_rim_count_exactly(side):
    X = np.random.default_rng(0).integers(0, [300, side], (90_000, 2)) + 1000.0
    gaps2 = cdist(X[:200], X, "sqeuclidean")
    assert (gaps2 == 65**2).any()
    found = compiled.window_sums(compiled.KDTree(X), X, 65)
    np.testing.assert_array_equal(found[:200], (gaps2 <= 65**2) @ np.c_[X, np.ones(len(X))])


@pytest.mark.parametrize("d", [3, 9, 70])
@pytest.mark.parametrize("width", [0.1, 1, 6, 40])
@pytest.mark.parametrize("stray", [0, 7, 15], ids=["near", "low", "underflowing"])
def test_float32_gaussian_sums_hold_for_wide_groups_and_far_queries(d, width, stray):
    X, weights = clumps(3000, d) * width, np.random.default_rng(1).uniform(1, 3, 3000)
    Q = X[:500].copy()
    Q[7::50, 0] = X[:, 0].max() + stray
    scalars, first, _ = compiled.smooth_sums(compiled.KDTree(X, weights), Q, 0, 1, 2e-5)
    total, _, squares, scatter, nearest = scalars.T
    gaps2 = cdist(Q, X, "sqeuclidean")
    kernel = np.exp((nearest[:, None] - gaps2) / 2)
    np.testing.assert_allclose(total, kernel @ weights, rtol=5e-5)
    np.testing.assert_allclose(squares, kernel**2 @ weights, rtol=1e-4)
    shares = kernel * weights / (kernel @ weights)[:, None]
    np.testing.assert_allclose(first / total[:, None], shares @ X - Q, rtol=1e-4, atol=2e-4)
    np.testing.assert_allclose(scatter / total, (shares * gaps2).sum(axis=1), rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("d", [2, 8])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_query_that_is_not_finite_leaves_the_sums_of_the_others(d, bad):
    X, Q = clumps(500, d), clumps(40, d)
    Q[0, 0] = bad
    expected = ((1 - cdist(Q[1:], X, "sqeuclidean")).clip(0) ** 2).sum(axis=1)
    found = compiled.smooth_sums(compiled.KDTree(X), Q, 2, 1, 0)[0][1:, 0]
    np.testing.assert_allclose(found, expected, rtol=1e-10)


@pytest.mark.parametrize("d", [4, 7, 12, 70])
def test_queries_far_apart_for_their_reach_get_the_direct_sums(d):
    X = np.repeat(clumps(10_000, d) * 400 * d**0.5, 3, axis=0) + clumps(30_000, d, 1) / 3
    tree, Q = compiled.KDTree(X), X[::97] + 0.01
    gaps2 = cdist(Q, X, "sqeuclidean")
    expected = (gaps2 <= 1) @ np.c_[X, np.ones(len(X))]
    np.testing.assert_allclose(compiled.window_sums(tree, Q, 1), expected, rtol=1e-12, atol=1e-11)
    np.testing.assert_array_equal(compiled.nearest(tree, Q)[0], gaps2.argmin(axis=1))
    np.testing.assert_array_equal(compiled.neighbours(tree, Q, 2)[0], gaps2.argsort()[:, :2])
    for power, kernel in (0, np.exp(-gaps2 / 2)), (2, (1 - gaps2).clip(0) ** 2):
        scalars = compiled.smooth_sums(tree, Q, power, 1, 1e-14)[0]
        found = scalars[:, 0] * np.exp(-scalars[:, 4] / 2)
        np.testing.assert_allclose(found, kernel.sum(axis=1), rtol=1e-10)


@pytest.mark.parametrize("d", [1, 2, 3, 6, 8, 20])
def test_integer_points_on_the_rim_count_exactly(d):
    X = np.random.default_rng(0).integers(0, 12 if d < 4 else 3, (2000, d)) + 1000.0
    radius = 5.0 if d != 6 and d != 8 else 2.0
    gaps2 = cdist(X, X, "sqeuclidean")
    assert (gaps2 == radius**2).any()
    found = compiled.window_sums(compiled.KDTree(X), X, radius)
    np.testing.assert_array_equal(found, (gaps2 <= radius**2) @ np.c_[X, np.ones(len(X))])


@pytest.mark.parametrize("d", [1, 2, 3])
@pytest.mark.parametrize("power", [2, 3])
@pytest.mark.parametrize("offset", [0, 1e9])
def test_crowded_sums_are_the_direct_ones(d, power, offset):
    X = clumps(20_000, d) + offset
    X[::2] = np.rint(X[::2] * 4) / 4  # with repeats, and rows on each other's rims
    weights = np.exp(np.random.default_rng(1).normal(0, 5, len(X)))
    tree = compiled.KDTree(X, weights)
    with threads.limit(1):
        scalars, first, second = compiled.crowded_sums(tree, X, power, 2)
    np.testing.assert_array_equal(compiled.crowded_sums(tree, X, power, 0)[0], scalars)
    for row in range(0, len(X), 199):
        gaps = X - X[row]
        rest = 1 - (gaps**2).sum(axis=1)
        h = weights * (rest >= 0) * rest ** (power - 2)
        np.testing.assert_allclose(scalars[row, :2], [h @ rest**2, h @ rest], rtol=1e-9)
        np.testing.assert_allclose(first[row], h * rest @ gaps, atol=1e-9 * h.sum())
        np.testing.assert_allclose(second[row], h * gaps.T @ gaps, atol=1e-9 * h.sum())


@pytest.mark.parametrize("d", DIMENSIONS)
@pytest.mark.parametrize("kernel", reference.POWERS)
@pytest.mark.parametrize("m", [3, 600], ids=["alone", "panels"])
@pytest.mark.parametrize(("tolerance", "error"), [(1e-14, 1e-10), (2e-5, 1e-4)])
def test_smooth_sums_are_the_direct_ones(monkeypatch, d, kernel, m, tolerance, error):
    monkeypatch.setattr(tuning, "SMALL_PAIRS", 0)
    X, weights = clumps(900, d), np.random.default_rng(1).uniform(1, 3, 900)
    standard = KernelDensity(1.0, kernel).fit(X, sample_weight=weights).standardised()
    frame = standard.frame
    Q = X[:m] * 1.02
    local = standard.evaluate_directly(frame.to_standard(Q), 2, tolerance)
    expected = reference.values(X, Q[:20], 1.0, kernel, weights)
    density = np.exp(local.log_density)[:20, None]
    hessian = (local.hessian + local.gradient[:, :, None] * local.gradient[:, None])[:20]
    np.testing.assert_allclose(local.log_density[:20], expected.log_density, rtol=0, atol=error)
    for found, wanted in [
        (local.shift[:20], expected.shift),
        (density * local.gradient[:20], expected.gradient),
        (density[:, :, None] * hessian, expected.hessian),
    ]:
        np.testing.assert_allclose(found, wanted, rtol=0, atol=error * np.abs(wanted).max())


@pytest.mark.parametrize("d", [1, 2, 3])
def test_the_lattice_reads_the_direct_sum_wherever_it_answers(d):
    X = clumps(20_000, d)
    standard = KernelDensity(0.3).fit(X).standardised()
    frame = standard.frame
    Q = frame.to_standard(np.vstack([X[:500], X[:1001] * 1.7]))
    totals, gradients, hessians = standard.engine(10**9).lattice.read(Q, 2, 2500.0)
    answered = ~np.isnan(totals)
    assert answered[:500].all()
    assert not answered.all()
    expected = standard.evaluate_directly(Q[answered], 2, 1e-14)
    log_density = np.log(totals[answered]) - standard.log_normaliser
    np.testing.assert_allclose(log_density, expected.log_density, rtol=0, atol=2e-5)
    np.testing.assert_allclose(gradients[answered], expected.gradient, rtol=0, atol=3e-4)
    np.testing.assert_allclose(hessians[answered], expected.hessian, rtol=0, atol=5e-3)


@pytest.mark.parametrize("d", [2, 5, 12])
def test_the_thread_count_changes_no_bit(d):
    X = clumps(6000, d)

    def results(n_jobs):
        with threads.limit(n_jobs):
            tree = compiled.KDTree(X)
            return [
                compiled.window_sums(tree, X, 0.7),
                compiled.enclosing_radii(tree, X[:500], 100),
                *compiled.smooth_sums(tree, X[:2000], 0, 1, 1e-4),
            ]

    for one, all_cores in zip(results(1), results(-1), strict=True):
        np.testing.assert_array_equal(one, all_cores)
