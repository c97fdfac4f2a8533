"""The sample-point estimate's values, on every engine, against the direct sums."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from scipy.special import logsumexp

from fastms import KernelDensity
from fastms.core import compiled, tuning
from fastms.engines.scaled_lattice import ScaledLatticeEngine
from tests import reference
from tests.samples import SCALES, with_scales


def queries(X, scales, h, n):
    """Rows, and points up to eight of a row's own widths from it."""
    rng = np.random.default_rng(1)
    reach = rng.choice([0, 0.3, 1, 3, 8], n) * scales[:n] * h / X.shape[1] ** 0.5
    return X[:n] + reach[:, None] * rng.normal(size=(n, X.shape[1]))


def assert_within_contract(kde, Q, expected, scales):
    """Derivatives are compared in each query's own unit, or only the narrowest would count."""
    m, (value, derivative) = len(scales), (1e-10, 1e-10) if kde.exact else (1e-4, 1e-3)
    assert_allclose(kde.score_samples(Q)[:m], expected.log_density, rtol=0, atol=value)
    d = Q.shape[1]
    for name, power in ("gradient", d + 1), ("hessian", d + 2), ("shift", -1):
        found = getattr(kde, name)(Q)[:m].T * scales**power
        wanted = getattr(expected, name).T * scales**power
        assert_allclose(found, wanted, rtol=0, atol=derivative * np.abs(wanted).max())


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("kind", SCALES)
@pytest.mark.parametrize("d", [1, 3, 5, 12])
@pytest.mark.parametrize("kernel", reference.POWERS)
def test_kdtree_keeps_the_contract(kernel, d, kind, exact):
    X, scales = with_scales(kind, 5000, d)
    h = 0.2 * d**0.5 * (1 if kernel == "gaussian" else 4)
    weights = np.arange(len(X)) % 4 * 0.7 if d % 2 else None
    Q = queries(X, scales, h, 100 if exact else 4000)
    kde = KernelDensity(h, kernel, exact).fit(X, sample_weight=weights, sample_scale=scales)
    expected = reference.values(X, Q[:100], h, kernel, weights, scales)
    assert_within_contract(kde, Q, expected, scales[:100])


@pytest.mark.parametrize("kind", SCALES)
@pytest.mark.parametrize(("d", "h"), [(1, 0.2), (2, 0.3), (3, 1.5)])
def test_lattice_keeps_the_contract(d, h, kind, monkeypatch):
    monkeypatch.setattr(tuning, "TREE_QUERY", 1e9)
    X, scales = with_scales(kind, 10_000, d)
    kde = KernelDensity(h).fit(X, sample_scale=scales)
    assert isinstance(kde.standardised().engines.choose(len(X)), ScaledLatticeEngine)
    Q = queries(X, scales, h, 2000)
    assert_within_contract(kde, Q, reference.values(X, Q[:150], h, scales=scales), scales[:150])


@pytest.mark.parametrize("scale", np.geomspace(1, 15.9, 23))
def test_lattice_is_right_in_the_tail_of_a_heavy_point_of_any_scale(scale):
    """Light rows carry the lattice far out, where only the heavy kernel counts."""
    rng = np.random.default_rng(0)
    X = np.vstack([[0.1, 0.2], rng.uniform(-7 * scale, 7 * scale, (20_000, 2))])
    scales, weights = np.append(scale, np.ones(20_000)), np.append(1e14, np.ones(20_000))
    scales[-1] = 2
    kde = KernelDensity(1.0).fit(X, sample_weight=weights, sample_scale=scales)
    engine = ScaledLatticeEngine.if_cheaper(kde.standardised().engines.kdtree, 10**9, False)
    direct = kde.standardised().engines.kdtree
    Q = kde.standardised().frame.to_standard(X[:3000])
    expected = direct.evaluate(Q, 0, 1e-12).log_density
    assert_allclose(engine.evaluate(Q, 0).log_density, expected, rtol=0, atol=1e-4)


def test_heights_that_underflow_keep_their_logarithms():
    X, scales = with_scales("far apart", 300, 150)
    terms = -cdist(X, X, "sqeuclidean") / (2 * scales**2) - 150 * np.log(scales)
    expected = logsumexp(terms, axis=1) - np.log(300) - 75 * np.log(2 * np.pi)
    found = KernelDensity(1.0).fit(X, sample_scale=scales).score_samples(X)
    assert_allclose(found, expected, rtol=0, atol=1e-9)


def test_scales_multiply_a_bandwidth_matrix():
    X, scales = with_scales("tenfold", 400, 2)
    H = np.array([[0.2, 0.1], [0.1, 0.3]])
    kde = KernelDensity(H, exact=True).fit(X, sample_scale=scales)
    assert_within_contract(kde, X[:30], reference.values(X, X[:30], H, scales=scales), scales[:30])
    assert_array_equal(kde.bandwidth_, H)


@pytest.mark.parametrize("kernel", reference.POWERS)
def test_counts_carry_the_heights_of_the_kernels(kernel):
    X, scales = with_scales("tenfold", 500, 2)
    scales /= scales.min()
    estimate = KernelDensity(1.0, kernel).fit(X, sample_scale=scales).standardised()
    r2, power = cdist(X[:80], X, "sqeuclidean") / scales**2, reference.POWERS[kernel]
    terms = (np.clip(1 - r2, 0, 1) ** power if power else np.exp(-r2 / 2)) / scales**2
    Z = estimate.frame.to_standard(X[:80])
    assert_allclose(np.exp(estimate.log_counts(Z)[0]), [terms.sum(1), (terms**2).sum(1)])
    assert_allclose(estimate.kernel_scales(Z) ** 2, terms.sum(1) / (terms / scales**2).sum(1))


def test_a_fit_builds_no_tree_and_no_lattice(monkeypatch):
    for name in "KDTree", "spread":
        monkeypatch.setattr(compiled, name, None)
    for kind in SCALES:
        X, scales = with_scales(kind, 30_000, 2)
        KernelDensity(0.3).fit(X, sample_scale=scales)
