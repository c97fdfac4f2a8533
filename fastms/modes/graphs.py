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
    rows, n = _highest_first(pairs, heights), int(pairs.max(initial=0)) + 1
    while True:
        roots = compiled.join_pairs(pairs.take(rows, axis=0), n)[0]
        joining = roots[:, 0] != roots[:, 1]
        yield rows[joining]
        rows = rows[~joining]


def _highest_first(pairs: Indices, heights: Floats) -> Indices:
    """Ties go by the nodes, and then by the row. Only they take the slower, stable sort."""
    rows = np.argsort(-heights)[: np.count_nonzero(heights > -np.inf)]
    ordered, tied = heights[rows], np.zeros(len(rows) + 1, bool)
    tied[1:-1] = ordered[1:] == ordered[:-1]
    places = np.flatnonzero(tied[1:] | tied[:-1])
    ties = rows[places]
    rows[places] = ties[np.lexsort((ties, pair_keys(pairs[ties]), -heights[ties]))]
    return rows


def joining_heights(pairs: Indices, heights: Floats, queries: Indices) -> Floats:
    """For each queried pair of nodes, the lowest edge of the best path between them, or −inf."""
    rows = _highest_first(pairs, heights)
    n = int(max(pairs.max(initial=0), queries.max(initial=0))) + 1
    counts = compiled.joining_rows(pairs.take(rows, axis=0), queries, n)
    return np.concatenate([[np.inf], heights[rows], [-np.inf]])[counts]


def components(pairs: Indices, n: int) -> Indices:
    """Each of n nodes' component, numbered in the order of their first nodes."""
    return compiled.join_pairs(pairs, n)[1]
