"""Segments that cross from one basin into another, found without looking at all pairs.

Near neighbours give the saddles of low dimensions. Neighbouring modes give those of high ones,
where every point lies far below the saddles. Borůvka's rounds bridge the gaps that are left.
"""

import numpy as np

from fastms._types import Floats, Indices
from fastms.core import compiled
from fastms.densities.standard import StandardDensity
from fastms.modes.graphs import best_of_each, components, highest_forests, pair_keys
from fastms.tree.landmarks import Landmarks, cells_of

NEIGHBOURS = 10
FEW_GROUPS = 64
SEGMENTS_A_PAIR = 4
MANY_MODES = 1000


def nearest_pairs(points: Floats, queries: Indices, count: int = NEIGHBOURS) -> Indices:
    """Each queried row with itself and with each of its `count` nearest rows."""
    kdtree = compiled.KDTree(points, summed=False)
    found = compiled.neighbours(kdtree, points[queries], count + 1)[0]
    return np.column_stack([np.repeat(queries, found.shape[1]), found.ravel()])


def candidate_pairs(
    nodes: Landmarks, n_modes: int, log_density: Floats, density: StandardDensity
) -> Indices:
    """Pairs of rows of `nodes`, whose first rows are the modes."""
    unit, local_scale, frame = density.detail, density.local_scale, density.frame
    standard, basins = nodes
    points = frame.embed(standard)
    near = nearest_pairs(points, np.arange(len(points)))
    units = unit * local_scale(standard)
    pairs, score = crossings(Landmarks(points, basins), near, log_density, units)
    # One boundary may have several saddles, so a pair of basins keeps segments that lie apart.
    borders = np.unique(pair_keys(basins[pairs]), return_inverse=True)[1]
    starts, ends = standard[pairs.T]
    middles = frame.advance(starts, frame.span(starts, ends) / 2)
    apart = best_of_each(cells_of(middles, borders, 2 * unit, local_scale)[1], score)
    best = apart[best_of_each(borders[apart], score[apart], SEGMENTS_A_PAIR)]
    of_modes = nearest_pairs(points[:n_modes], np.arange(n_modes))
    pairs = _across(np.vstack([pairs[best], of_modes]), basins)
    if n_modes <= MANY_MODES:
        return pairs
    # Where modes abound they lie close, so the guess is good enough to drop most segments unseen.
    return pairs[highest_forests(basins[pairs], _guess(points, pairs, log_density, units), 3)]


def crossings(
    nodes: Landmarks, near: Indices, log_density: Floats, unit: float | Floats
) -> tuple[Indices, Floats]:
    """Short pairs of nodes that connect all the basins, and a guess at the log height of each."""
    pairs = _across(np.vstack([near, *_bridges(nodes, near)]), nodes.basins)
    return pairs, _guess(nodes.points, pairs, log_density, unit)


def _guess(points: Floats, pairs: Indices, log_density: Floats, unit: float | Floats) -> Floats:
    """The log density at the lower end, less its dip midway between two lone kernels."""
    widths = np.broadcast_to(unit, len(points))[pairs].mean(axis=1)
    return log_density[pairs].min(axis=1) - squared_lengths(points, pairs) / (8 * widths**2)


def _across(pairs: Indices, groups: Indices) -> Indices:
    """The distinct pairs whose ends lie in different groups."""
    pairs = pairs[groups[pairs[:, 0]] != groups[pairs[:, 1]]]
    return pairs[np.unique(pair_keys(pairs), return_index=True)[1]]


def squared_lengths(points: Floats, pairs: Indices) -> Floats:
    spans = points[pairs[:, 0]] - points[pairs[:, 1]]
    return np.einsum("ij,ij->i", spans, spans)


def _bridges(nodes: Landmarks, near: Indices) -> list[Indices]:
    """Join each group of basins to its nearest until one is left; return every pair tried."""
    points, groups = nodes
    tried = []
    while (n_groups := int(groups.max()) + 1) > 1:
        near = near[groups[near[:, 0]] != groups[near[:, 1]]]
        pairs = near
        if n_groups <= FEW_GROUPS or 2 * len(np.unique(groups[near[:, 0]])) < n_groups:
            pairs = _nearest_outsiders(points, groups)
            tried.append(pairs)
        shortest = best_of_each(groups[pairs[:, 0]], -squared_lengths(points, pairs))
        groups = components(groups[pairs[shortest]], n_groups)[groups]
    return tried


def _nearest_outsiders(points: Floats, groups: Indices) -> Indices:
    """Pairs that include the closest one out of each group: two groups differ in some bit."""
    pairs = []
    for bit in range(int(groups.max()).bit_length()):
        side = (groups >> bit & 1).astype(bool)
        for rows, others in [(side, ~side), (~side, side)]:
            rows, others = np.flatnonzero(rows), np.flatnonzero(others)
            kdtree = compiled.KDTree(points[others], summed=False)
            found, distances = compiled.nearest(kdtree, points[rows])
            # Of the many rows that face one outsider, only the closest is near the boundary.
            keys = pair_keys(np.column_stack([groups[rows], found + len(points)]))
            closest = best_of_each(keys, -distances)
            pairs.append(np.column_stack([rows[closest], others[found[closest]]]))
    return np.vstack(pairs)
