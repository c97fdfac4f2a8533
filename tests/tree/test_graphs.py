"""Bridges, neighbours and spanning forests, against all pairs."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import cdist

from fastms.core import compiled
from fastms.modes.graphs import highest_forest, joining_heights


def spanning_lengths(pairs, gaps, labels):
    least = np.full((labels.max() + 1,) * 2, np.inf)
    np.minimum.at(least, tuple(labels[pairs].T), gaps[tuple(pairs.T)])
    return np.sort(minimum_spanning_tree(np.where(least < np.inf, least, 0)).data)


@pytest.mark.parametrize("k", [1, 6])
@pytest.mark.parametrize("d", [1, 3, 12])
def test_bridges_complete_the_shortest_way_to_join_all_labels(d, k):
    rng, n = np.random.default_rng(0), 1500
    X = 300 * rng.normal(size=(30, d))[rng.integers(0, 30, n)] + rng.standard_cauchy((n, d))
    gaps = cdist(X, X)
    labels, near = gaps[:, :400].argmin(axis=1), gaps.argsort()[:, :k].copy()
    pairs = np.column_stack([np.arange(n).repeat(k), near.ravel()])
    pairs = np.vstack([pairs, compiled.bridges(X, labels, near, 0, 1.0)])
    everything = np.indices((n, n)).reshape(2, -1).T
    assert_allclose(*(spanning_lengths(each, gaps, labels) for each in (pairs, everything)))


def test_few_groups_get_longer_bridges_too():
    X, labels = np.array([[0.0], [-1], [-9], [2]]), np.array([0, 0, 0, 1])
    pairs = compiled.bridges(X, labels, np.arange(4)[:, None].copy(), 2, 2.0).tolist()
    assert [0, 3] in pairs
    assert [1, 3] in pairs
    assert [2, 3] not in pairs


@pytest.mark.parametrize("d", [1, 2, 3, 5, 8, 9])
def test_tied_neighbours_come_in_the_order_of_their_rows(d):
    X = np.random.default_rng(0).integers(0, 5, (1200, d)).astype(float)
    gaps2 = cdist(X[:300], X, "sqeuclidean")
    found, found_gaps2 = compiled.neighbours(compiled.KDTree(X), X[:300], 11)
    assert_array_equal(found, gaps2.argsort(kind="stable")[:, :11])
    assert_array_equal(found_gaps2, np.sort(gaps2)[:, :11])


def test_joining_heights_are_those_of_the_best_paths():
    rng, n = np.random.default_rng(0), 40
    pairs, heights = rng.integers(0, n, (60, 2)), rng.integers(0, 20, 60).astype(float)
    heights[:10] = -np.inf
    best = np.where(np.eye(n), np.inf, -np.inf)
    np.maximum.at(best, tuple(pairs.T), heights)
    best = np.maximum(best, best.T)
    for via in range(n):
        best = np.maximum(best, np.minimum(best[:, [via]], best[via]))
    queries = np.indices((n, n)).reshape(2, -1).T
    assert_array_equal(joining_heights(pairs, heights, queries), best.ravel())


def test_a_forest_of_tied_edges_ignores_their_order():
    rng = np.random.default_rng(0)
    pairs = np.column_stack(np.triu_indices(30, 1))
    heights, order = rng.integers(0, 3, len(pairs)).astype(float), rng.permutation(len(pairs))
    shuffled = order[highest_forest(pairs[order], heights[order])]
    assert_array_equal(shuffled, highest_forest(pairs, heights))
