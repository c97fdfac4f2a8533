"""From saddles to the hierarchy, by the elder rule.

As the level falls past a saddle, two components of the upper level set join. The lower of their
two highest modes ends there, and the higher is its parent. Modes come highest first, so a
parent's row is always before its child's.
"""

from typing import NamedTuple

import numpy as np

from fastms._types import Floats, Indices
from fastms.core import compiled
from fastms.modes.graphs import components
from fastms.tree.saddles import Saddles


class Merges(NamedTuple):
    """How each of m modes ends, in standard coordinates. A root has −1, NaN and −inf."""

    parents: Indices  # (m,)
    sides: Indices  # (m, 2), the two basins that meet at the saddle; a root's own, twice
    saddles: Floats  # (m, d)
    log_saddle_heights: Floats  # (m,)


def merge_by_height(saddles: Saddles, log_heights: Floats) -> Merges:
    """`saddles` is a forest, highest saddle first."""
    m = len(log_heights)
    n_nodes = max(m, int(saddles.modes.max(initial=0)) + 1)
    elders, youngers = compiled.join_pairs(saddles.modes, n_nodes)[0].T
    parents, ending = np.full((2, n_nodes), -1)
    parents[youngers], ending[youngers] = elders, np.arange(len(youngers))

    # A mode that no point climbs to has no row; it counts as part of the basin that it joins.
    absorbed = ending[m:]
    owners = components(saddles.modes[absorbed[absorbed >= 0]], n_nodes)
    children = np.flatnonzero(ending[:m] >= 0)
    rows = ending[children]
    merges = Merges(
        parents[:m],
        np.repeat(np.arange(m), 2).reshape(m, 2),
        np.full((m, saddles.points.shape[1]), np.nan),
        np.full(m, -np.inf),
    )
    merges.sides[children] = owners[saddles.modes[rows]]
    merges.saddles[children] = saddles.points[rows]
    merges.log_saddle_heights[children] = np.minimum(
        saddles.log_heights[rows], log_heights[children]
    )
    return merges


def linkage(merges: Merges, log_top: float) -> Floats:
    """SciPy's linkage matrix on the modes. Roots join last, at distance 1."""
    m = len(merges.parents)
    distances = -np.expm1(merges.log_saddle_heights - log_top) + 0.0
    modes = 1 + np.argsort(-merges.log_saddle_heights[1:], kind="stable")
    roots = compiled.join_pairs(np.column_stack([merges.parents[modes].clip(0), modes]), m)[0]
    nodes, counts, joined = list(range(m)), [1] * m, []
    for row, (elder, mode) in enumerate(roots.tolist()):
        counts[elder] += counts[mode]
        joined.append((nodes[elder], nodes[mode], counts[elder]))
        nodes[elder] = m + row
    table = np.reshape(joined, (-1, 3))
    return np.column_stack([np.sort(table[:, :2]), distances[modes], table[:, 2]])
