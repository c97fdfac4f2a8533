import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastms import KernelDensity, select_bandwidth
from fastms.core import tuning

every_rule = pytest.mark.parametrize("method", ["normal", "rate", "auto"])
shapes = pytest.mark.parametrize(("n", "d"), [(50, 1), (400, 2), (400, 6), (50_000, 2)])


def sample(n, d):
    rng = np.random.default_rng(0)
    return rng.normal(size=(n, d)) + 5 * rng.normal(size=(3, d))[rng.integers(0, 3, n)]


def test_normal_is_the_scaled_covariance():
    X = sample(200, 3)
    assert_allclose(select_bandwidth(X, "normal"), (4 / (7 * 200)) ** (2 / 9) * np.cov(X.T))


def test_rate_is_the_scaled_deviation():
    X = sample(200, 3)
    assert_allclose(select_bandwidth(X, "rate"), (np.log(200) / 200) ** (1 / 9) * X.std(0, ddof=1))


@every_rule
def test_a_compact_kernel_gets_the_same_variance(method):
    X = sample(200, 2)
    gaussian, biweight = (select_bandwidth(X, method, kernel=k) for k in ("gaussian", "biweight"))
    assert_allclose(biweight, gaussian * (8 if np.ndim(gaussian) == 2 else 8**0.5))


@every_rule
@shapes
@pytest.mark.parametrize(("unit", "offset"), [(1000, 0), (1e-30, 0), (1, 1e5)])
def test_rules_follow_units_and_shifts(method, n, d, unit, offset):
    if method == "auto":  # of more rows it draws a sample, which depends on their values
        n = min(n, tuning.WHOLE_ROWS)
    plain = select_bandwidth(X := sample(n, d), method)
    expected = plain * (unit**2 if np.ndim(plain) == 2 else unit)
    assert_allclose(select_bandwidth(X * unit + offset, method), expected, rtol=1e-6)


@every_rule
@shapes
def test_rules_ignore_row_order(method, n, d):
    X = sample(n, d)
    assert_allclose(select_bandwidth(X[np.argsort(X[:, 0])], method), select_bandwidth(X, method))


@every_rule
@shapes
def test_weights_are_copies(method, n, d):
    X, counts = sample(n, d), np.random.default_rng(1).integers(0, 4, n)
    weighted = select_bandwidth(X, method, sample_weight=counts)
    assert_allclose(weighted, select_bandwidth(X.repeat(counts, axis=0), method))


@every_rule
@pytest.mark.parametrize(
    "X",
    [np.ones((5, 3)), sample(3, 9), sample(50, 1) * [1, 0, 2], [[1.0, 2.0]]],
    ids=["equal rows", "fewer rows than features", "constant and collinear", "one row"],
)
def test_degenerate_data_gets_a_usable_bandwidth(method, X):
    assert np.isfinite(KernelDensity(select_bandwidth(X, method)).fit(X).score_samples(X)).all()


@every_rule
def test_float32_gives_what_its_float64_copy_gives(method):
    X = (sample(300, 2) + 1e4).astype(np.float32)
    assert_array_equal(select_bandwidth(X, method), select_bandwidth(X.astype(float), method))


def test_an_unknown_rule_lists_the_known():
    with pytest.raises(ValueError, match="'sheather'; the rules are 'auto', 'plugin'"):
        select_bandwidth([[0.0]], "sheather")


@pytest.mark.parametrize(
    ("bandwidth", "message"),
    [
        (0, "positive"),
        (None, "must be a positive number"),
        ([1, 2, 3], "has shape"),
        ([1, -1], "positive for every feature"),
        ([1, np.nan], "finite"),
        ([[1, 0.5], [0, 1]], "symmetric"),
        ([[1, 2], [2, 1]], "positive definite"),
    ],
)
def test_bad_bandwidths_name_their_cause(bandwidth, message):
    with pytest.raises(ValueError, match=message):
        KernelDensity(bandwidth).fit(sample(10, 2))


def test_a_rule_that_underflows_says_so():
    X, weights = np.random.default_rng(0).normal(size=(200, 2)), np.r_[1e300, np.ones(199)]
    with pytest.raises(ValueError, match="bandwidth underflows"):
        select_bandwidth(X, "normal", sample_weight=weights)
