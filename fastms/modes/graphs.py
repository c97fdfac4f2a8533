"""Spanning forests and components of graphs given as (k, 2) arrays of node pairs."""

import numpy as np

from fastms._types import Floats, Indices
from fastms.core import compiled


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
    rows = np.lexsort((pair_keys(pairs), -heights))[: np.count_nonzero(heights > -np.inf)]
    roots = compiled.join_pairs(pairs[rows], pairs.max(initial=0) + 1)[0]
    return rows[roots[:, 0] != roots[:, 1]]


def highest_forests(pairs: Indices, heights: Floats, count: int) -> Indices:
    """The rows of `count` successive forests: they hold the best `count` edges across any cut."""
    left = heights.copy()
    for _ in range(count):
        left[highest_forest(pairs, left)] = -np.inf
    return np.flatnonzero(left != heights)


def components(pairs: Indices, n: int) -> Indices:
    """Each of n nodes' component, numbered in the order of their first nodes."""
    return compiled.join_pairs(pairs, n)[1]
