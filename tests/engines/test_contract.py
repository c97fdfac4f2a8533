"""The accuracy of values and derivatives on each engine, against the direct float64 sum."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastms import KernelDensity
from fastms.core import tuning
from fastms.engines import costs
from fastms.engines.kernels import Polynomial
from tests import reference
from tests.samples import KINDS, LATTICE_CASES, case, mixture

# Of the log density, then of the derivatives as a share of their largest value.
LIMITS = {False: (1e-4, 1e-3), True: (1e-10, 1e-10)}
CHECKED = 42
DISTANCES = [0, 0.3, 0.9, 2, 4, 10, 40]  # of the queries from a row, in bandwidths


def queries(X, bandwidth, m):
    d = X.shape[1]
    root = np.linalg.cholesky(bandwidth) if np.ndim(bandwidth) == 2 else np.eye(d) * bandwidth
    steps = np.random.default_rng(2).normal(size=(m, d)) / np.sqrt(d)
    return X[:m] + np.resize(DISTANCES, m)[:, None] * steps @ root.T


def assert_contract(X, bandwidth, weights, kernel="gaussian", exact=False, Q=None):
    """Many queries are asked at once, so that the fast paths run, and the first are checked."""
    if Q is None:
        Q = queries(X, bandwidth, CHECKED if exact else min(len(X), 3000))
    kde = KernelDensity(bandwidth, kernel, exact).fit(X, sample_weight=weights)
    expected = reference.values(X, Q[:CHECKED], bandwidth, kernel, weights)
    of_log, of_derivatives = LIMITS[exact]
    assert_allclose(kde.score_samples(Q)[:CHECKED], expected.log_density, rtol=0, atol=of_log)
    for name in "gradient", "hessian", "shift":
        wanted = getattr(expected, name)
        limit = of_derivatives * np.abs(wanted).max()
        assert_allclose(getattr(kde, name)(Q)[:CHECKED], wanted, rtol=0, atol=limit, err_msg=name)
    return kde.standardised()


@pytest.fixture
def on_lattice(monkeypatch):
    monkeypatch.setattr(costs.Survey, "favours_lattice", lambda self, n_queries: True)


@pytest.fixture
def on_tree(monkeypatch):
    monkeypatch.setattr(costs.Survey, "favours_lattice", lambda self, n_queries: False)
    monkeypatch.setattr(tuning, "SMALL_PAIRS", 0)


@pytest.mark.parametrize(("kind", "d"), LATTICE_CASES)
def test_lattice(on_lattice, kind, d):
    assert assert_contract(*case(kind, 2500, d)).engines.choose(2500).lattice is not None


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("d", [2, 6, 20])
def test_gaussian_on_the_tree(on_tree, kind, d):
    assert_contract(*case(kind, 1000, d))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("kernel", "d"), [("epanechnikov", 3), ("biweight", 1), ("triweight", 10)])
def test_compact_kernels_on_the_tree(on_tree, kind, kernel, d):
    assert_contract(*case(kind, 1000, d, kernel), kernel)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("d", [1, 2, 3])
@pytest.mark.parametrize("kernel", ["epanechnikov", "biweight", "triweight"])
def test_compact_kernels_by_moments(on_tree, monkeypatch, kind, d, kernel):
    monkeypatch.setattr("fastms.engines.kdtree.is_crowded", lambda *arguments: True)
    assert_contract(*case(kind, 1000, d, kernel), kernel)


def test_crowded_epanechnikov_windows_take_the_flat_sums():
    X = mixture(30_000, 2)
    X[1::2] += 1e6  # too far from the origin for the terms to cancel well
    standard = assert_contract(X, 3.0, None, "epanechnikov", Q=X + 0.1)
    assert "by_squared_length" in vars(standard.sample.distinct[0])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("kernel", "d"), [("gaussian", 2), ("gaussian", 12), ("biweight", 3)])
def test_exact(kind, kernel, d):
    X, h, weights = case(kind, 3000, d, kernel)
    # Not beside the outliers, whose own coordinates are rounded by more than 1e-10 bandwidths.
    assert_contract(X, h, weights, kernel, exact=True, Q=queries(X[2:], h, CHECKED))


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("kernel", reference.POWERS)
@pytest.mark.parametrize("d", [2, 5])
def test_vector_and_matrix_bandwidths(kernel, d, exact):
    X, mix = mixture(6000, d), np.random.default_rng(3).normal(size=(d, d))
    h, units = 0.7 if kernel == "gaussian" else 2.0, np.geomspace(1e-3, 1e4, d)
    assert_contract(X * units, h * units, None, kernel, exact)
    assert_contract(X @ mix.T, h**2 * mix @ mix.T, None, kernel, exact)


@pytest.mark.parametrize("exact", [False, True])
def test_weights_may_span_a_hundred_orders(exact):
    X = mixture(6000, 2)
    assert_contract(X, 0.2, np.where(X[:, 0] > 0, 1e-70, 1e30), exact=exact)


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("d", [1, 2, 10])
def test_weights_may_span_the_range_of_floats(d, exact):
    X = mixture(6000, d)
    X[:, 0] = np.random.default_rng(0).uniform(0, 200, len(X))
    stepped, falling = np.where(X[:, 0] > 20, 1e-300, 1), np.exp(-3.5 * X[:, 0])
    for weights in stepped, falling:
        assert_contract(X, 0.7, weights, exact=exact)


@pytest.mark.parametrize("d", [1, 2, 3])
def test_lone_point_beside_a_crowd_keeps_its_derivatives(on_lattice, d):
    X = np.vstack([np.full(d, 50.13), mixture(3000, d)])
    around = X[0] + np.random.default_rng(0).normal(size=(CHECKED, d))
    assert_contract(X, 1.0, None, Q=around)


@pytest.mark.parametrize("d", [1, 2, 30])
def test_many_far_queries_keep_the_contract(d):
    random = np.random.default_rng(0)
    X, Q = 2 * random.normal(size=(2500, d)), random.normal(size=(10_000, d))
    Q *= random.uniform(10, 60, (len(Q), 1)) / np.linalg.norm(Q, axis=1, keepdims=True)
    fast, exact = (KernelDensity(1.0, exact=e).fit(X).score_samples(Q) for e in (False, True))
    assert_allclose(fast, exact, rtol=0, atol=1e-4)


def test_a_very_large_batch_reads_as_its_parts_do():
    kde, Q = KernelDensity(0.3).fit(mixture(5000, 2)), 1.2 * mixture(300_000, 2)
    for method in kde.score_samples, kde.gradient, kde.hessian:
        assert_allclose(method(Q)[::7], method(Q[::7]), rtol=1e-4)
    expected = reference.values(mixture(5000, 2), Q[::7001], 0.3).log_density
    assert_allclose(kde.score_samples(Q)[::7001], expected, rtol=0, atol=1e-4)


def test_many_large_hessians_equal_the_direct_ones():
    X = mixture(150, 160) / 10
    expected = reference.values(X, X[-3:], 1.0).hessian
    found = KernelDensity(1.0).fit(X).hessian(X)[-3:]
    assert_allclose(found, expected, rtol=0, atol=1e-10 * np.abs(expected).max())


def test_far_tails_in_ten_dimensions():
    random = np.random.default_rng(0)
    X, Q = random.normal(size=(500, 10)), random.normal(0, 1.5, (CHECKED, 10))
    assert_contract(X, 0.2, None, Q=Q)


def test_log_density_is_right_where_the_density_underflows():
    X = 30 * mixture(100, 784)
    found = KernelDensity(400.0).fit(X).score_samples(X[:2] + 1)
    assert_allclose(found, reference.values(X, X[:2] + 1, 400.0).log_density, rtol=1e-13)
    assert found.max() < -5000


@pytest.mark.parametrize("kernel", reference.POWERS)
def test_value_in_a_small_problem_does_not_depend_on_its_batch(kernel):
    X = mixture(1000, 2)
    kde = KernelDensity(1.0, kernel).fit(X)
    alone = [kde.score_samples(row[None])[0] for row in X[:20]]
    assert_allclose(kde.score_samples(X)[:20], alone, rtol=0, atol=1e-12)


def test_large_plane_takes_a_lattice_that_an_outlier_hardly_grows():
    X = mixture(50_000, 2)
    plain, stretched = (
        KernelDensity(0.3).fit(data).standardised().engine(len(X)).lattice
        for data in (X, np.vstack([X, [1e9, -1e9]]))
    )
    assert len(stretched.keys) <= len(plain.keys) + 9


def test_a_power_that_the_core_cannot_sum_is_refused():
    with pytest.raises(ValueError, match="powers 1, 2 and 3"):
        Polynomial("quadweight", 4)
