"""From points on one-dimensional ridges to chains of them, between ends and junctions.

Each point links to the nearest one ahead and behind along its tangent. Within a curve that is the
next point. At an end it bridges the gap that a ridge leaves before a junction. Whatever is too
short for the density to resolve is then removed. Lengths are chords, in widths of a ridge: the
standard deviation of its cross-section.
"""

import numpy as np

from fastms._types import Floats, Indices
from fastms.core import compiled
from fastms.densities.standard import norms
from fastms.flow.arrays import batches
from fastms.modes.graphs import best_of_each, components, pair_keys

SPACING = 0.25  # the least between vertices
REACH = 3.0  # the longest link
CANDIDATES = 32  # neighbours: more than one curve has within that reach
LEAST_COSINE = 0.8  # between a link and the tangent
SHORTEST = 3.0  # of a chain; a loop must be π times as long


def link_curves(points: Floats, tangents: Floats, strengths: Floats) -> list[Indices]:
    """The rows along each curve, the longest first."""
    rows = compiled.merge_within(points, strengths, SPACING)[0]
    points, strengths = points[rows], strengths[rows]
    links = _links(points, tangents[rows])
    while len(links):
        chains = _chains(links, len(points))
        lengths = np.array([norms(np.diff(points[chain], axis=0)).sum() for chain in chains])
        if (simpler := _simplified(links, chains, lengths, strengths)) is None:
            return [rows[chains[i]] for i in np.argsort(-lengths, kind="stable")]
        links = simpler
    return []


def _links(points: Floats, tangents: Floats) -> Indices:
    tree, found = compiled.KDTree(points), []
    for rows in batches(np.arange(len(points)), CANDIDATES * points.shape[1]):
        near, gaps2 = compiled.neighbours(tree, points[rows], CANDIDATES)
        ahead, gaps = (
            np.vecdot(points[near] - points[rows, None], tangents[rows, None]),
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


def _simplified(
    links: Indices, chains: list[Indices], lengths: Floats, strengths: Floats
) -> Indices | None:
    """The links without some of the short chains, or None if none is short."""
    n = len(strengths)
    ends = np.array([chain[[0, -1]] for chain in chains])
    closed = ends[:, 0] == ends[:, 1]
    short = lengths < np.where(closed, np.pi, 1) * SHORTEST
    loose = closed | (np.bincount(links.ravel(), minlength=n)[ends] == 1).any(axis=1)
    if not short.any():
        return None
    # Spurs go first, since a junction that loses its spur is no longer one.
    spurs = short & loose
    gone = np.flatnonzero(spurs if spurs.any() else short)
    inner = np.vstack([np.c_[chains[i][:-1], chains[i][1:]] for i in gone])
    links = links[~np.isin(pair_keys(links), pair_keys(inner))]
    if spurs.any():
        return links
    # Junctions that short chains join become one, at the strongest of their points.
    groups = components(inner, n)
    return _distinct(best_of_each(groups, strengths)[groups][links])
