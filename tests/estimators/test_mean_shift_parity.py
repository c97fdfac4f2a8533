"""The drop-in gives scikit-learn's answers."""

import inspect

import numpy as np
import pytest
import sklearn.cluster
from numpy.testing import assert_allclose, assert_array_equal

import fastms
from tests.estimators.parity import assert_matches_sklearn, blobs


@pytest.mark.parametrize("name", ["MeanShift", "mean_shift", "estimate_bandwidth", "get_bin_seeds"])
def test_takes_every_parameter_with_its_default(name):
    ours, theirs = (
        [
            (parameter.name, parameter.kind, parameter.default)
            for parameter in inspect.signature(getattr(module, name)).parameters.values()
        ]
        for module in (fastms, sklearn.cluster)
    )
    assert ours[: len(theirs)] == theirs


@pytest.mark.parametrize("d", [1, 2, 3, 4, 5, 9, 17, 70, 1500])
def test_any_dimension(d):
    assert_matches_sklearn(blobs(90, d, seed=d), bandwidth=1.35 * d**0.5)


@pytest.mark.parametrize(
    "bandwidth", [0.01, 0.4, np.float64(1.2), np.float32(1.5), 2, 1e3], ids=repr
)
def test_any_bandwidth(bandwidth):
    assert_matches_sklearn(blobs(100, 2), bandwidth=bandwidth)


@pytest.mark.parametrize("d", [1, 2, 6, 20])
def test_estimated_bandwidth(d):
    assert_matches_sklearn(blobs(70, d))


@pytest.mark.parametrize("n", [1, 2, 3])
def test_very_few_rows(n):
    assert_matches_sklearn(blobs(n, 2), bandwidth=3)


@pytest.mark.parametrize("max_iter", [0, 1, 3])
def test_early_max_iter(max_iter):
    assert_matches_sklearn(blobs(150, 2), bandwidth=1.2, max_iter=max_iter)


def test_orphans():
    X = blobs(100, 2)
    assert_matches_sklearn(X, bandwidth=1.2, cluster_all=False)
    assert -1 in fastms.MeanShift(bandwidth=1.2, cluster_all=False).fit_predict(X)


@pytest.mark.parametrize(("d", "bandwidth"), [(1, 0.5), (2, 0.8), (3, 1.2), (5, 2), (12, 4)])
def test_given_seeds_on_a_deep_tree(d, bandwidth):
    X = blobs(20_000, d)
    seeds = np.vstack([X[:12] + 0.1, X[:2] + 0.1, np.full(d, 1e3)])
    assert_matches_sklearn(X, bandwidth=bandwidth, seeds=seeds)


def test_seeds_override_bin_seeding():
    X = blobs(200, 2)
    assert_matches_sklearn(X, bandwidth=1.0, seeds=X[:3].tolist(), bin_seeding=True)


@pytest.mark.parametrize("min_bin_freq", [1, 2, 10])
@pytest.mark.parametrize("d", [1, 2, 3])
def test_bin_seeding(d, min_bin_freq):
    X = blobs(500, d)
    assert_matches_sklearn(X, bandwidth=1.5, bin_seeding=True, min_bin_freq=min_bin_freq)


def test_failed_binning_warns_and_seeds_every_point():
    X = 10 * np.arange(12.0).reshape(-1, 2) + 0.3
    with pytest.warns(UserWarning, match="Binning data failed"):
        model = fastms.MeanShift(bandwidth=1, bin_seeding=True).fit(X)
    assert_array_equal(model.cluster_centers_, X[::-1])


@pytest.mark.parametrize("bin_seeding", [False, True])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("d", "side", "bandwidth"), [(1, 40, 2), (2, 12, 1), (2, 30, 5), (3, 7, 2)]
)
def test_integers_on_the_rim(d, side, bandwidth, seed, bin_seeding):
    X = np.random.default_rng(seed).integers(0, side, (120, d))
    assert_matches_sklearn(X, bandwidth=bandwidth, bin_seeding=bin_seeding, cluster_all=False)


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"bandwidth": 1.2},
        {"bandwidth": 1.5, "bin_seeding": True, "min_bin_freq": 4},
        {"bandwidth": 1.2, "cluster_all": False, "max_iter": 2},
    ],
    ids=str,
)
def test_weights_equal_repeated_rows(parameters):
    weights = np.random.default_rng(0).integers(0, 4, 70)
    assert_matches_sklearn(blobs(70, 2), weights, **parameters)


def test_function_returns_centres_and_labels():
    X = blobs(300, 2)
    parameters = {"bandwidth": 1.5, "bin_seeding": True, "min_bin_freq": 3, "cluster_all": False}
    centres, labels = fastms.mean_shift(X, **parameters)
    their_centres, their_labels = sklearn.cluster.mean_shift(X, **parameters)
    assert_allclose(centres, their_centres, rtol=0, atol=1e-9)
    assert_array_equal(labels, their_labels, strict=True)


@pytest.mark.parametrize("d", [1, 2, 20])
def test_predict_gives_the_nearest_centre_however_far(d):
    X, queries = blobs(60, d), 5 * blobs(500, d, seed=1)
    ours, theirs = (
        module.MeanShift(bandwidth=0.5, cluster_all=False).fit(X)
        for module in (fastms, sklearn.cluster)
    )
    assert_array_equal(ours.predict(queries), theirs.predict(queries))


@pytest.mark.parametrize("quantile", [0, 0.002, 0.05, 0.3, 1])
@pytest.mark.parametrize("d", [1, 2, 5, 14])
def test_estimate_bandwidth(d, quantile):
    for X in (blobs(600, d), blobs(300, d).round()):
        expected = sklearn.cluster.estimate_bandwidth(X, quantile=quantile)
        # scikit-learn's brute-force search puts a point about 1e-8 from itself.
        tolerance = pytest.approx(expected, rel=1e-12, abs=1e-7 * (quantile < 0.05))
        assert fastms.estimate_bandwidth(X, quantile=quantile) == tolerance


@pytest.mark.parametrize("n_samples", [1, 50, 1000])
def test_estimate_bandwidth_draws_the_same_rows(n_samples):
    ours, theirs = (
        module.estimate_bandwidth(blobs(300, 3), n_samples=n_samples, random_state=7)
        for module in (fastms, sklearn.cluster)
    )
    assert ours == pytest.approx(theirs, rel=1e-12)


@pytest.mark.parametrize("min_bin_freq", [1, 3])
@pytest.mark.parametrize("d", [1, 2, 6])
def test_get_bin_seeds(d, min_bin_freq):
    X = blobs(1000, d).round()  # with bins of 2, odd values test the rounding of halves
    expected = sklearn.cluster.get_bin_seeds(X, 2.0, min_bin_freq)
    assert_array_equal(fastms.get_bin_seeds(X, 2.0, min_bin_freq), expected)
