"""The compiled search for Gaussian saddles, against direct sums and against the batched search."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import cdist, pdist, squareform
from scipy.special import logsumexp, softmax

from fastms import ModalClustering
from fastms.core import compiled, tuning
from tests import reference


def rows(d, n=400, seed=0):
    """Spaced so that modes hold a few rows each."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(size=(n, d))
    return X * 2.8 / np.median(np.sort(cdist(X[:50], X))[:, 3]), rng.uniform(1, 4, n)


def log_sums(X, weights, Q):
    return logsumexp(np.log(weights) - cdist(Q, X, "sqeuclidean") / 2, axis=1)


def search(X, weights, ends, modes=None, level=-np.inf, tolerance=0.05, most_rows=10**4):
    kdtree, levels = compiled.KDTree(X, weights), np.full(len(ends), level)
    settings = np.inf, tolerance, 1e-14, 0.04, most_rows
    return compiled.cross_segments(kdtree, ends, modes, levels, *settings)


@pytest.mark.parametrize("tolerance", [0.05, 1e-9])
@pytest.mark.parametrize("d", [1, 2, 3, 4, 5, 9, 32])
def test_valleys_are_the_lowest_points_of_long_segments(d, tolerance):
    X, weights = rows(d, 60)
    ends = X[:40].reshape(20, 2, d)
    points, logs, _ = search(X, weights, ends, tolerance=tolerance)
    slack = 3e-3 if tolerance > 1e-3 else 1e-10
    assert_allclose(logs[:, 0], log_sums(X, weights, points[:, 0]), rtol=0, atol=slack)
    for (start, end), found in zip(ends, logs[:, 0], strict=True):
        assert found <= log_sums(X, weights, np.linspace(start, end, 4000)).min() + tolerance


@pytest.mark.parametrize("d", [1, 2, 3, 4, 5, 9, 32])
def test_saddles_are_stationary_and_their_sides_climb_as_plain_mean_shift_does(d):
    X, weights = rows(d)
    X *= 1 + d / 64
    peaks = reference.climb(X, X, 1.0, weights=weights)
    apart = cdist(peaks[:80], peaks) > 0.01
    pairs = np.column_stack([range(80), np.where(apart, cdist(X[:80], X), np.inf).argmin(axis=1)])
    points, logs, reached = search(X, weights, X[pairs], peaks[pairs])
    found = np.flatnonzero(logs[:, 1] > -np.inf)
    assert len(found) >= 50
    assert_allclose(logs[found, 1], log_sums(X, weights, points[found, 1]), rtol=0, atol=1e-10)
    for row in found:
        gaps = X - points[row, 1]
        shares = softmax(np.log(weights) - (gaps**2).sum(axis=1) / 2)
        variances, axes = np.linalg.eigh((gaps.T * shares) @ gaps)
        assert np.abs(shares @ gaps).max() < 1e-7
        assert (variances > 1).sum() == 1
        starts = points[row, 1] + np.outer([-0.01, 0.01], axes[:, -1])
        expected = reference.climb(X, starts, 1.0, weights=weights)
        ours = np.where(reached[row, :, None] < 0, points[row, 2:], peaks[pairs[row]][reached[row]])
        ours = reference.climb(X, ours, 1.0, weights=weights)
        assert cdist(expected, ours).min(axis=1).max() < 1e-3


def test_a_saddle_below_its_level_is_dropped_and_a_crowded_segment_is_marked():
    X, weights = np.array([[0.0, 0], [6, 0]]), np.ones(2)
    height = np.log(2) - 4.5
    for level, expected in (height - 1e-6, height), (height + 1e-6, -np.inf):
        assert_allclose(search(X, weights, X[None], X[None], level)[1], [[height, expected]])
    assert_array_equal(search(X, weights, X[None], X[None], most_rows=1)[1], [[np.nan, -np.inf]])


def test_mismatched_arguments_are_refused():
    X, weights = rows(2, 10)
    with pytest.raises(ValueError, match="do not match"):
        search(X, weights, np.zeros((1, 2, 3)))
    with pytest.raises(ValueError, match="do not match"):
        compiled.climb_sides(compiled.KDTree(X), X, np.zeros((9, 2, 2)), 1e-14, 0.1, 10)
    with pytest.raises(ValueError, match="no local sums"):
        search(np.zeros((1, 33)), None, np.zeros((1, 2, 33)))


@pytest.mark.parametrize("copied_rows", [0, 40], ids=["batched", "partly batched"])
@pytest.mark.parametrize("d", [2, 5, 20])
def test_both_searches_give_one_tree(d, copied_rows, monkeypatch):
    X, weights = rows(d, 300)
    X *= 1 + d / 40
    tree = ModalClustering(1.0).fit(X, sample_weight=weights).tree_
    monkeypatch.setattr(tuning, "MOST_COPIED_VALUES", d * max(copied_rows, 1))
    other = ModalClustering(1.0).fit(X, sample_weight=weights).tree_
    assert len(tree.modes) > 40
    assert_allclose(tree.log_saddle_heights, other.log_saddle_heights, rtol=0, atol=2e-4)


@pytest.mark.parametrize("bandwidth", [1e-3, 1e-6, 1e-9, 1e-12])
@pytest.mark.parametrize(("n", "d"), [(400, 2), (1500, 3), (1500, 20)])
def test_lone_points_merge_along_their_spanning_tree(n, d, bandwidth):
    X = np.random.default_rng(0).uniform(0, 100, (n, d))
    tree = ModalClustering(bandwidth).fit(X).tree_
    lengths = np.sort(minimum_spanning_tree(squareform(pdist(X))).data) / bandwidth
    falls = np.sort(tree.log_heights[0] - tree.log_saddle_heights[1:])
    assert_allclose(falls, lengths**2 / 8 - np.log(2), rtol=1e-9)


def test_thousands_of_saddles_keep_the_contract_on_any_number_of_threads():
    X = rows(3, 9000)[0]
    tree, other = (ModalClustering(1.0, n_jobs=n_jobs).fit(X).tree_ for n_jobs in (1, 2))
    assert len(tree.modes) > 1500
    assert_array_equal(tree.saddles, other.saddles)
    assert_array_equal(tree.parents, other.parents)
    direct = log_sums(X, np.ones(len(X)), tree.saddles[1::3]) - np.log(len(X) * (2 * np.pi) ** 1.5)
    assert_allclose(tree.log_saddle_heights[1::3], direct, rtol=0, atol=2e-5)
