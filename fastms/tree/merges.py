"""From passes to the hierarchy, by the elder rule.

As the level falls past a pass, two components of the upper level set join. The lower of their
two highest modes ends there, and the higher is its parent. Modes come highest first, so a
parent's row is always before its child's.
"""

from typing import NamedTuple

import numpy as np

from fastms._types import Floats, Indices
from fastms.modes.graphs import components
from fastms.tree.passes import Passes


class Merges(NamedTuple):
    """How each of m modes ends, in standard coordinates. A root has −1, NaN and −inf."""

    parents: Indices  # (m,)
    sides: Indices  # (m, 2), the two basins that meet at the saddle; a root's own, twice
    saddles: Floats  # (m, d)
    log_saddle_heights: Floats  # (m,)


def merge_by_height(passes: Passes, log_heights: Floats) -> Merges:
    """`passes` is a forest, highest pass first."""
    m = len(log_heights)
    n_nodes = max(m, passes.modes.max(initial=0) + 1)
    elders, parents, ending = list(range(n_nodes)), np.full(n_nodes, -1), np.full(n_nodes, -1)
    for row, (a, b) in enumerate(passes.modes.tolist()):
        elder, younger = sorted([find_root(elders, a), find_root(elders, b)])
        elders[younger] = parents[younger] = elder
        ending[younger] = row

    # A mode that no point climbs to has no row; it counts as part of the basin that it joins.
    absorbed = ending[m:]
    owners = components(passes.modes[absorbed[absorbed >= 0]], n_nodes)
    children = np.flatnonzero(ending[:m] >= 0)
    rows = ending[children]
    merges = Merges(
        parents[:m],
        np.repeat(np.arange(m), 2).reshape(m, 2),
        np.full((m, passes.points.shape[1]), np.nan),
        np.full(m, -np.inf),
    )
    merges.sides[children] = owners[passes.modes[rows]]
    merges.saddles[children] = passes.points[rows]
    merges.log_saddle_heights[children] = np.minimum(
        passes.log_heights[rows], log_heights[children]
    )
    return merges


def find_root(links: list[int], node: int) -> int:
    """The root of a union-find, halving the path on the way."""
    while links[node] != node:
        links[node] = links[links[node]]
        node = links[node]
    return node


def linkage(merges: Merges, log_top: float) -> Floats:
    """SciPy's linkage matrix on the modes. Roots join last, at distance 1."""
    m = len(merges.parents)
    distances = -np.expm1(merges.log_saddle_heights - log_top) + 0.0
    links, nodes, counts = list(range(m)), list(range(m)), [1] * m
    parents = merges.parents.clip(0).tolist()
    matrix = np.empty((m - 1, 4))
    for row, mode in enumerate(
        (1 + np.argsort(-merges.log_saddle_heights[1:], kind="stable")).tolist()
    ):
        elder = find_root(links, parents[mode])
        links[mode] = elder
        counts[elder] += counts[mode]
        matrix[row] = *sorted([nodes[elder], nodes[mode]]), distances[mode], counts[elder]
        nodes[elder] = m + row
    return matrix
