"""Segments that cross from one basin into another, found without looking at all pairs.

Near neighbours give the saddles of low dimensions. Neighbouring modes give those of high ones,
where every point lies far below the saddles. Borůvka's rounds bridge the gaps that are left.
"""

import numpy as np

from fastms._types import Floats, Indices
from fastms.core import compiled
from fastms.densities.standard import StandardDensity
from fastms.densities.vectors import norms
from fastms.modes.graphs import highest_forests, pair_keys
from fastms.tree.landmarks import BasinPoints

NEIGHBOURS, NEIGHBOURING_MODES = 10, 3
# Between this many groups of basins, bridges up to this many times the shortest are tried too.
# A compact kernel's saddles depend less on the length.
FEW_GROUPS, BRIDGE_STRETCH, COMPACT_STRETCH = 64, 2.0, 100.0
SEGMENTS_A_PAIR = 4  # of basins
APART = 1.0  # the least distance between their middles, in the density's detail
MANY_MODES, GUESSED_FORESTS = 1000, 3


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
    # Among many modes, one that has found a few others needs no search of its own.
    lacking = np.flatnonzero(((near[:m] < m).sum(axis=1) <= NEIGHBOURING_MODES) | (m <= MANY_MODES))
    of_modes = neighbour_pairs(lacking, nearest_rows(points[:m], lacking), basins)
    stretch = BRIDGE_STRETCH if density.smoothness == np.inf else COMPACT_STRETCH
    bridges = compiled.bridges(points, basins, near, FEW_GROUPS, stretch)
    of_nodes = neighbour_pairs(np.arange(len(near)), near, basins)
    pairs = _distinct(np.vstack([of_nodes, of_modes, bridges]))

    log_density = np.append(log_heights, np.zeros(len(points) - m))
    if len(used := m + np.flatnonzero(np.bincount(pairs.ravel())[m:])):
        log_density[used] = density.evaluate(standard[used], 0).log_density
    units = density.detail * density.local_scale(standard)
    guesses = guessed_heights(points, pairs, log_density, units)
    kept = pairs[:, 1] < m
    if len(others := np.flatnonzero(~kept)):
        kept[others[_best_apart(nodes, pairs[others], guesses[others], density)]] = True
    pairs, guesses = pairs[kept], guesses[kept]
    if m <= MANY_MODES:
        return pairs, None
    best = highest_forests(basins[pairs], guesses, GUESSED_FORESTS)
    return pairs[best], guesses[best]


def _best_apart(
    nodes: BasinPoints, pairs: Indices, guesses: Floats, density: StandardDensity
) -> Indices:
    """One boundary may have several saddles, so a pair of basins keeps segments that lie apart."""
    frame, borders = density.frame, pair_keys(nodes.basins[pairs])
    starts, ends = (nodes.points.take(column, axis=0) for column in pairs.T)
    middles = frame.advance(starts, frame.span(starts, ends) / 2)
    least_gaps = APART * density.detail * density.local_scale(middles)
    rows, kept = np.argsort(borders), []
    for _ in range(SEGMENTS_A_PAIR):
        keys = borders[rows]
        kept.append(rows[compiled.best_in_runs(keys, np.arange(len(rows)), guesses[rows], 1)])
        best = kept[-1][np.cumsum(np.diff(keys, prepend=-1) != 0) - 1]
        gaps = norms(frame.span(middles.take(rows, axis=0), middles.take(best, axis=0)))
        rows = rows[gaps > least_gaps[rows]]
    return np.concatenate(kept)


def guessed_heights(
    points: Floats, pairs: Indices, log_density: Floats, unit: float | Floats
) -> Floats:
    """The log density at the lower end, less its dip midway between two lone kernels."""
    (first, second), units = pairs.T, np.broadcast_to(unit, len(points))
    dips = squared_lengths(points, pairs) / (2 * (units[first] + units[second]) ** 2)
    return np.minimum(log_density[first], log_density[second]) - dips


def squared_lengths(points: Floats, pairs: Indices) -> Floats:
    spans = points.take(pairs[:, 0], axis=0) - points.take(pairs[:, 1], axis=0)
    return np.einsum("ij,ij->i", spans, spans)


def _distinct(pairs: Indices) -> Indices:
    """Each unordered pair once, with its lesser row first."""
    keys = np.sort(pair_keys(pairs))
    keys = keys[np.diff(keys, prepend=-1) != 0]
    return np.column_stack([keys >> 32, keys & 0xFFFFFFFF])
