import os
import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import eigvalsh
from scipy.stats import gaussian_kde, norm

from fastms import BlurringMeanShift, KernelDensity, ModalClustering, select_bandwidth
from tests.geometry.direct import RADIUS, from_degrees, to_degrees

RULES = ["plugin", "plugin_gradient", "adaptive", "scott", "silverman"]


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def squared_error(kde, truth, low, high):
    (x,), values = kde.grid(4000, (low, high))
    return np.trapezoid((values - truth(x)) ** 2, x)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("rule", ["scott", "silverman"])
@pytest.mark.parametrize("d", [1, 3])
def test_scipys_rules_are_scipys(rule, d, weighted):
    X, weights = normal(300, d).cumsum(axis=1), np.arange(300) % 4 if weighted else None
    expected = gaussian_kde(X.T, rule, weights).covariance
    assert_allclose(select_bandwidth(X, rule, sample_weight=weights), expected, rtol=1e-10)


@pytest.mark.parametrize(("rule", "r"), [("plugin", 0), ("plugin_gradient", 1)])
@pytest.mark.parametrize(("n", "d"), [(200_000, 1), (20_000, 2), (5000, 3), (3000, 5), (2000, 40)])
def test_normal_rows_get_nearly_the_best_bandwidth(n, d, rule, r):
    root = np.tril(np.ones((d, d))) * np.geomspace(1, 1e3, d)[:, None]
    best = (4 / ((d + 2 * r + 2) * n)) ** (2 / (d + 2 * r + 4)) * root @ root.T
    found = select_bandwidth(normal(n, d) @ root.T, rule)
    assert_allclose(np.sqrt(eigvalsh(found if d > 1 else [[found**2]], best)), 1, atol=0.2)


@pytest.mark.parametrize("seed", range(5))
def test_two_humps_of_unequal_width(seed):
    X = (normal(1000, 2, seed=seed) * [1, 0.3] + [0, 8]).reshape(-1, 1)
    kde = KernelDensity().fit(X)
    assert squared_error(kde, lambda x: (norm.pdf(x) + norm.pdf(x, 8, 0.3)) / 2, -6, 11) < 0.004


@pytest.mark.parametrize("outlier", [9999, -1e100])
@pytest.mark.parametrize("d", [1, 2])
def test_an_outlier_changes_little(d, outlier):
    X = normal(1000, d)
    found = select_bandwidth(np.vstack([X, np.full(d, outlier)]), "plugin")
    assert_allclose(found, select_bandwidth(X, "plugin"), rtol=0.05, atol=0.005)


def test_the_shape_is_that_of_the_clusters_not_of_their_layout():
    X = normal(4000, 2) + 12 * (np.arange(4000)[:, None] % 2)  # 73 times the variance along it
    least, most = np.linalg.eigvalsh(select_bandwidth(X, "plugin"))
    assert most < 1.4 * least


@pytest.mark.parametrize(("n", "step"), [(1000, 0.1), (100_000, 0.1), (100_000, 0.5)])
def test_rounded_values_do_not_show_their_grid(n, step):
    kde = KernelDensity().fit(np.round(normal(n, 1) / step) * step)
    assert squared_error(kde, norm.pdf, -5, 5) < 0.003
    assert kde.bandwidth_ < 1.3 * max(1.06 * n**-0.2, 0.6 * step)


def test_copies_and_a_heap_of_ties_do_not_collapse_the_bandwidth():
    X = normal(1000, 1)
    plain = select_bandwidth(X, "plugin")
    assert select_bandwidth(X.repeat(20, axis=0), "plugin") == pytest.approx(plain)
    assert select_bandwidth(np.vstack([X + 10, np.zeros((500, 1))]), "plugin") > plain / 2


def test_a_feature_that_is_mostly_zero_does_not_collapse_the_bandwidth():
    X = normal(2000, 2)
    X[600:, 1] = 0
    assert np.linalg.eigvalsh(select_bandwidth(X, "plugin"))[0] > 0.1**2


@pytest.mark.parametrize("rule", RULES[:3])
def test_weights_are_copies_and_units_carry_through(rule):
    X, weights = normal(400, 2) ** 3, np.arange(400) % 3
    found = np.asarray(select_bandwidth(X, rule, sample_weight=weights))
    assert_allclose(select_bandwidth(X.repeat(weights, axis=0)[::-1], rule), found, rtol=1e-6)
    units = np.array([1e-30, 1e6])
    scaled = select_bandwidth(X * units, rule, sample_weight=weights)
    assert_allclose(scaled, found * np.outer(units, units), rtol=1e-3)


@pytest.mark.parametrize("rule", [*RULES, "normal", "rate"])
def test_rules_do_not_see_a_seam(rule):
    X = normal(2000, 2)
    flat = select_bandwidth(X[:, :1], rule)
    assert_allclose(select_bandwidth(X[:, :1] % 24, rule, period=24), flat, rtol=0.05)
    on_equator = select_bandwidth(X, rule, metric="geographic")
    on_pole = to_degrees(from_degrees(X)[:, ::-1])
    assert_allclose(select_bandwidth(on_pole, rule, metric="geographic"), on_equator, rtol=0.05)
    flat = np.asarray(select_bandwidth(np.radians(X) * RADIUS, rule))
    assert_allclose(
        on_equator, np.mean(np.diag(flat) ** 0.5 if flat.ndim == 2 else flat), rtol=0.05
    )


def test_adaptive_beats_one_bandwidth_on_a_peak_with_wide_tails():
    X = normal(20_000, 1) * np.resize([1, 1, 0.1], (20_000, 1))
    plugin, adaptive = (
        squared_error(
            KernelDensity(rule).fit(X), lambda x: (2 * norm.pdf(x) + norm.pdf(x, 0, 0.1)) / 3, -6, 6
        )
        for rule in ("plugin", "adaptive")
    )
    assert adaptive < 0.8 * plugin


@pytest.mark.parametrize("kernel", ["gaussian", "biweight"])
def test_an_adaptive_bandwidth_can_be_passed_back_stored_and_multiplied(kernel):
    X = normal(500, 2) ** 3
    model = ModalClustering("adaptive", kernel).fit(X)
    found = pickle.loads(pickle.dumps(model.bandwidth_))
    assert_array_equal(ModalClustering(found, kernel).fit(X).labels_, model.labels_)
    assert_allclose(np.float64(2) * found, 4 * np.asarray(found))
    assert len(ModalClustering(found * 3, kernel).fit(X).modes_) < len(model.modes_)
    assert repr(found).startswith("AdaptiveBandwidth([[")
    with pytest.raises(ValueError, match="chosen for 2 features"):
        KernelDensity(found).fit(X[:, :1])
    with pytest.raises(ValueError, match="no adaptive"):
        BlurringMeanShift(found).fit(X)


@pytest.mark.skipif("FASTMS_DATA" not in os.environ, reason="FASTMS_DATA is not set")
@pytest.mark.parametrize("name", ["faithful", "iris3", "crabs"])
def test_the_gradient_rule_is_as_wide_as_that_of_ks(name):
    ks = np.load(Path(os.environ["FASTMS_DATA"], "ks", f"{name}.npz"))
    ratios = np.sqrt(eigvalsh(select_bandwidth(ks["X"], "plugin_gradient"), ks["H"]))
    assert_allclose(np.log(ratios).mean(), 0, atol=np.log(1.3))
