"""Segments that cross from one basin into another, found without looking at all pairs.

Near neighbours give the saddles of low dimensions. Neighbouring modes give those of high ones,
where every point lies far below the saddles. Borůvka's rounds bridge the gaps that are left.
"""

import numpy as np

from fastms._types import Floats, Indices
from fastms.core import compiled
from fastms.densities.standard import StandardDensity
from fastms.modes.graphs import best_of_each, highest_forests, pair_keys
from fastms.tree.landmarks import BasinPoints, cells_of

NEIGHBOURS, NEIGHBOURING_MODES = 10, 6
# Between this many groups of basins, bridges up to this many times the shortest are tried too.
FEW_GROUPS, BRIDGE_STRETCH = 64, 2.0
SEGMENTS_A_PAIR = 4
MANY_MODES = 1000


def nearest_rows(points: Floats, queries: Indices | slice = slice(None)) -> Indices:
    """Each queried row, and its nearest others."""
    kdtree = compiled.KDTree(points, summed=False)
    return compiled.neighbours(kdtree, points[queries], NEIGHBOURS + 1)[0]


def neighbour_pairs(rows: Indices, near: Indices, basins: Indices) -> Indices:
    """Each of the rows with those `near` it that lie in another basin."""
    across = basins[near] != basins[rows, None]
    return np.column_stack([rows.repeat(across.sum(axis=1)), near[across]])


def candidate_pairs(
    nodes: BasinPoints, log_heights: Floats, density: StandardDensity
) -> tuple[Indices, Floats | None]:
    """Pairs of rows of `nodes`, whose first rows are the modes with these heights.

    Where modes abound they lie close, so a guess ranks the pairs well. Then it comes too.
    """
    (standard, basins), m = nodes, len(log_heights)
    points = density.frame.embed(standard)
    near = nearest_rows(points)
    lacking = np.flatnonzero((near[:m] < m).sum(axis=1) <= min(NEIGHBOURING_MODES, m - 1))
    of_modes = neighbour_pairs(lacking, nearest_rows(points[:m], lacking), basins)
    pairs = _distinct(np.vstack([_crossing_pairs(BasinPoints(points, basins), near), of_modes]))

    log_density = np.append(log_heights, np.zeros(len(points) - m))
    if len(used := m + np.flatnonzero(np.bincount(pairs.ravel())[m:])):
        log_density[used] = density.evaluate(standard[used], 0).log_density
    guesses = _guess(points, pairs, log_density, density.detail * density.local_scale(standard))
    kept = pairs[:, 1] < m
    others = np.flatnonzero(~kept)
    kept[others[_best_apart(nodes, pairs[others], guesses[others], density)]] = True
    pairs, guesses = pairs[kept], guesses[kept]
    if m <= MANY_MODES:
        return pairs, None
    best = highest_forests(basins[pairs], guesses, 3)
    return pairs[best], guesses[best]


def crossings(
    nodes: BasinPoints, near: Indices, log_density: Floats, unit: float | Floats
) -> tuple[Indices, Floats]:
    """Short pairs of nodes that connect all the basins, and a guess at the log height of each.

    `near` holds each node's nearest neighbours, nearest first.
    """
    pairs = _distinct(_crossing_pairs(nodes, near))
    return pairs, _guess(nodes.points, pairs, log_density, unit)


def _crossing_pairs(nodes: BasinPoints, near: Indices) -> Indices:
    bridges = compiled.bridges(*nodes, np.ascontiguousarray(near), FEW_GROUPS, BRIDGE_STRETCH)
    return np.vstack([neighbour_pairs(np.arange(len(near)), near, nodes.basins), bridges])


def _best_apart(
    nodes: BasinPoints, pairs: Indices, guesses: Floats, density: StandardDensity
) -> Indices:
    """One boundary may have several saddles, so a pair of basins keeps segments that lie apart."""
    if not len(pairs):
        return np.empty(0, np.int64)
    borders = np.unique(pair_keys(nodes.basins[pairs]), return_inverse=True)[1]
    starts, ends = nodes.points[pairs.T]
    middles = density.frame.advance(starts, density.frame.span(starts, ends) / 2)
    cells = cells_of(middles, borders, 2 * density.detail, density.local_scale)[1]
    apart = best_of_each(cells, guesses)
    return apart[best_of_each(borders[apart], guesses[apart], SEGMENTS_A_PAIR)]


def _guess(points: Floats, pairs: Indices, log_density: Floats, unit: float | Floats) -> Floats:
    """The log density at the lower end, less its dip midway between two lone kernels."""
    (first, second), units = pairs.T, np.broadcast_to(unit, len(points))
    spans = points.take(first, axis=0) - points.take(second, axis=0)
    dips = np.einsum("ij,ij->i", spans, spans) / (2 * (units[first] + units[second]) ** 2)
    return np.minimum(log_density[first], log_density[second]) - dips


def _distinct(pairs: Indices) -> Indices:
    """Each unordered pair once, with its lesser row first."""
    keys = np.sort(pair_keys(pairs))
    keys = keys[np.diff(keys, prepend=-1) != 0]
    return np.column_stack([keys >> 32, keys & 0xFFFFFFFF])
