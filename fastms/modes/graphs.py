"""Spanning forests and components of graphs given as (k, 2) arrays of node pairs."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from fastms._types import Floats, Indices
from fastms.core import compiled


def pair_keys(pairs: Indices) -> Indices:
    """One integer for each unordered pair."""
    return np.minimum(pairs[:, 0], pairs[:, 1]) << 32 | np.maximum(pairs[:, 0], pairs[:, 1])


def best_of_each(keys: Indices, scores: Floats, count: int = 1) -> Indices:
    """The rows with the `count` highest scores among those of each key."""
    return compiled.best_in_runs(keys, np.argsort(keys), scores, count)


def highest_forest(pairs: Indices, heights: Floats) -> Indices:
    """The rows of a maximum spanning forest, highest first. A height of −inf is no edge."""
    return next(_forests(pairs, heights))


def highest_forests(pairs: Indices, heights: Floats, count: int) -> Indices:
    """The rows of `count` successive forests: they hold the best `count` edges across any cut."""
    return np.sort(np.concatenate(list(islice(_forests(pairs, heights), count))))


def _forests(pairs: Indices, heights: Floats) -> Iterator[Indices]:
    """Kruskal's forest, then that of the edges that are left, and so on."""
    rows = np.lexsort((pair_keys(pairs), -heights))[: np.count_nonzero(heights > -np.inf)]
    while True:
        roots = compiled.join_pairs(pairs[rows], int(pairs.max(initial=0)) + 1)[0]
        joining = roots[:, 0] != roots[:, 1]
        yield rows[joining]
        rows = rows[~joining]


def components(pairs: Indices, n: int) -> Indices:
    """Each of n nodes' component, numbered in the order of their first nodes."""
    return compiled.join_pairs(pairs, n)[1]
