"""From points on one-dimensional ridges to chains of them, between ends and junctions.

Each point links to the nearest one ahead and behind along its tangent. Within a curve that is the
next point. At an end it bridges the gap that a ridge leaves before a junction. Whatever is too
short for the density to resolve is then removed. Lengths are chords, in widths of a ridge: the
standard deviation of its cross-section.
"""

from collections import defaultdict
from heapq import heappop, heappush

import numpy as np

from fastms._types import Floats, Indices
from fastms.core import compiled
from fastms.densities.vectors import dots, norms
from fastms.flow.arrays import batches
from fastms.modes.graphs import pair_keys

SPACING = 0.25  # the least between vertices
REACH = 3.0  # the longest link
CANDIDATES = 32  # neighbours: more than one curve has within that reach
LEAST_COSINE = 0.8  # between a link and the tangent
SHORTEST = 3.0  # of a chain with a free end
SMALLEST_LOOP = 10.0  # around it; a smaller ring would blur into a blob
JUNCTION = 2.5  # junctions this near are one

Graph = dict[int, list[tuple[int, float]]]  # each node's neighbours, with their distances


def link_curves(points: Floats, tangents: Floats, strengths: Floats) -> list[Indices]:
    """The rows along each curve, the longest first."""
    rows = compiled.merge_within(points, strengths, SPACING)[0]
    points, strengths = points[rows], strengths[rows]
    links = _pruned(_links(points, tangents[rows]), points)
    links = _pruned(_junctions_merged(links, points, strengths), points)
    chains = _chains(links, len(points))
    return [rows[chains[i]] for i in np.argsort(-_lengths(chains, points), kind="stable")]


def _links(points: Floats, tangents: Floats) -> Indices:
    tree, found = compiled.KDTree(points), []
    for rows in batches(np.arange(len(points)), CANDIDATES * points.shape[1]):
        near, gaps2 = compiled.neighbours(tree, points[rows], CANDIDATES)
        ahead, gaps = (
            dots(points[near] - points[rows, None], tangents[rows, None]),
            np.sqrt(gaps2),
        )
        for sign in 1, -1:
            fitting = np.where(sign * ahead > LEAST_COSINE * gaps, gaps, np.inf)
            pairs = np.c_[rows, near[np.arange(len(rows)), fitting.argmin(axis=1)]]
            found.append(pairs[fitting.min(axis=1) <= REACH])
    return _distinct(np.vstack(found))


def _distinct(links: Indices) -> Indices:
    links = links[links[:, 0] != links[:, 1]]
    return links[np.unique(pair_keys(links), return_index=True)[1]]


def _chains(links: Indices, n: int) -> list[Indices]:
    """Paths whose inner points have two links each. A closed one ends on its first point."""
    # Half-link h leaves the point tails[h], and h ^ 1 is the way back.
    tails = links.ravel()
    degrees = np.bincount(tails, minlength=n)[tails]
    order = np.argsort(tails, kind="stable")
    twins = order[degrees[order] == 2].reshape(-1, 2)
    onward = np.full(len(tails), -1)
    onward[twins ^ 1] = twins[:, ::-1]
    following, taken, chains = onward.tolist(), [False] * len(links), []
    for half in np.argsort(degrees == 2, kind="stable").tolist():
        path = []
        while half >= 0 and not taken[half >> 1]:
            path.append(half)
            taken[half >> 1], half = True, following[half]
        if path:
            chains.append(tails[[*path, path[-1] ^ 1]])
    return chains


def _steps(chain: Indices, points: Floats) -> Floats:
    return norms(points[chain[1:]] - points[chain[:-1]])


def _lengths(chains: list[Indices], points: Floats) -> Floats:
    return np.array([_steps(chain, points).sum() for chain in chains])


def _pruned(links: Indices, points: Floats) -> Indices:
    """Without small loops, and then without short spurs and fragments, until none is left."""
    n = len(points)
    while chains := _chains(links, n):
        ends, lengths = np.array([chain[[0, -1]] for chain in chains]), _lengths(chains, points)
        loose = (np.bincount(links.ravel(), minlength=n)[ends] == 1).any(axis=1)
        widest_gaps = [_steps(chain, points).max() for chain in chains]
        closing = _closing_small_loops(ends, lengths, np.argsort(widest_gaps, kind="stable"))
        if not (unwanted := closing or np.flatnonzero(loose & (lengths < SHORTEST)).tolist()):
            break
        gone = np.vstack([np.c_[chains[i][:-1], chains[i][1:]] for i in unwanted])
        links = links[~np.isin(pair_keys(links), pair_keys(gone))]
    return links


def _closing_small_loops(ends: Indices, lengths: Floats, order: Indices) -> list[int]:
    """The chains that would close one, as they are added in this order."""
    graph: Graph = defaultdict(list)
    closing = []
    for i in order[lengths[order] < SMALLEST_LOOP].tolist():
        (a, b), length = ends[i].tolist(), float(lengths[i])
        if _has_path(graph, a, b, SMALLEST_LOOP - length):
            closing.append(i)
        else:
            graph[a].append((b, length))
            graph[b].append((a, length))
    return closing


def _has_path(graph: Graph, start: int, goal: int, longest: float) -> bool:
    """Dijkstra's search, which ends at that length."""
    queue, seen = [(0.0, start)], set()
    while queue and queue[0][0] < longest:
        distance, node = heappop(queue)
        if node == goal:
            return True
        if node not in seen:
            seen.add(node)
            for other, length in graph[node]:
                heappush(queue, (distance + length, other))
    return False


def _junctions_merged(links: Indices, points: Floats, strengths: Floats) -> Indices:
    """The strongest junction takes the place of those near it. What lay between becomes a loop."""
    junctions = np.flatnonzero(np.bincount(links.ravel()) > 2)
    leaders, groups = compiled.merge_within(points[junctions], strengths[junctions], JUNCTION)
    places = np.arange(len(points))
    places[junctions] = junctions[leaders[groups]]
    return _distinct(places[links])
