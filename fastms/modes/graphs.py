"""Spanning forests and components of graphs given as (k, 2) arrays of node pairs."""

import numpy as np
from scipy.sparse import csr_matrix
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree

from fastms._types import Floats, Indices


def pair_keys(pairs: Indices) -> Indices:
    """One integer for each unordered pair."""
    return np.minimum(pairs[:, 0], pairs[:, 1]) << 32 | np.maximum(pairs[:, 0], pairs[:, 1])


def best_of_each(keys: np.ndarray, scores: Floats, count: int = 1) -> Indices:
    """The rows with the `count` highest scores among those of each key."""
    order = np.lexsort((-scores, keys))
    kept = np.ones(len(order), bool)
    kept[count:] = keys[order[count:]] != keys[order[:-count]]
    return order[kept]


def highest_forest(pairs: Indices, heights: Floats) -> Indices:
    """The rows of a maximum spanning forest, highest first. A height of −inf is no edge."""
    rows = best_of_each(pair_keys(pairs), heights)
    rows = rows[(pairs[rows, 0] != pairs[rows, 1]) & (heights[rows] > -np.inf)]
    if not len(rows):
        return rows
    rows = rows[np.argsort(-heights[rows], kind="stable")]
    # Ranks stand in for heights: they are distinct and positive, and name their rows.
    ranks, n = np.arange(1.0, len(rows) + 1), pairs.max() + 1
    forest = minimum_spanning_tree(csr_matrix((ranks, tuple(pairs[rows].T)), shape=(n, n)))
    return rows[np.sort(forest.data).astype(np.int64) - 1]


def highest_forests(pairs: Indices, heights: Floats, count: int) -> Indices:
    """The rows of `count` successive forests: they hold the best `count` edges across any cut."""
    left = heights.copy()
    for _ in range(count):
        left[highest_forest(pairs, left)] = -np.inf
    return np.flatnonzero(left != heights)


def components(pairs: Indices, n: int) -> Indices:
    """Each of n nodes' component, numbered in the order of their first nodes."""
    graph = csr_matrix((np.ones(len(pairs), bool), tuple(pairs.T)), shape=(n, n))
    labels = connected_components(graph, directed=False)[1]
    firsts = np.unique(labels, return_index=True)[1]
    return np.argsort(np.argsort(firsts))[labels]
