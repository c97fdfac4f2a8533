"""Short pairs of landmarks that connect all the clusters, from which the rule chooses its links.

A link should join clusters that parted late, however far apart they lie. So these include pairs
across several splits of the clusters, and not only the shortest bridges.
"""

import numpy as np

from fastms._types import Floats, Indices
from fastms.core import compiled
from fastms.modes.graphs import best_of_each, components, pair_keys
from fastms.tree.crossings import FEW_GROUPS, guessed_heights, squared_lengths
from fastms.tree.landmarks import BasinPoints


def linking_pairs(
    nodes: BasinPoints, near: Indices, log_density: Floats, unit: float | Floats
) -> tuple[Indices, Floats]:
    """Short pairs of nodes that connect all the basins, and a guess at the log height of each."""
    pairs = _across(np.vstack([near, *_bridges(nodes, near)]), nodes.basins)
    return pairs, guessed_heights(nodes.points, pairs, log_density, unit)


def _across(pairs: Indices, groups: Indices) -> Indices:
    """The distinct pairs whose ends lie in different groups."""
    pairs = pairs[groups[pairs[:, 0]] != groups[pairs[:, 1]]]
    return pairs[np.unique(pair_keys(pairs), return_index=True)[1]]


def _bridges(nodes: BasinPoints, near: Indices) -> list[Indices]:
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
