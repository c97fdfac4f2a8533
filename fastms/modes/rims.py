"""Modes of the Epanechnikov estimate, whose climbs have flat weights and end exactly.

A fixed point is a maximum unless a sample point lies on its window's rim (Huang, Fu and
Sidiropoulos, AAAI 2018). There a nudge drops that point, and the climb goes on.
"""

import numpy as np

from fastms._types import Floats, Indices
from fastms.core import compiled
from fastms.modes.flat import climb_flat
from fastms.modes.summits import Summits, nudge
from fastms.modes.terrain import TreeTerrain

RIM = 2e-11
STILL = 1e-12
NUDGE = 1e-7
SAME_END = NUDGE / 10
FAR = 1e6


def settle_flat(terrain: TreeTerrain, summits: Summits, starts: Floats) -> Indices:
    """The mode to which each start climbs, or −1 for an empty window."""
    rows = terrain.field.rows

    def climb(points: Floats, max_steps: int) -> tuple[Floats, Floats, Indices]:
        found = climb_flat(lambda at: rows.window_sums(at, 1 + RIM), points, STILL, max_steps)
        summits.n_iter = max(summits.n_iter, min(found.n_steps, summits.max_iter))
        summits.converged &= found.converged
        return found.ends, found.masses, found.end_of_each_seed()

    ends, masses, reached = climb(starts, summits.max_iter)
    if not summits.converged:
        ends, masses, further = climb(ends, 0)
        reached = further[reached]
    leaders, groups = compiled.merge_within(_gauged(ends), masses, SAME_END)
    ends, masses, reached = ends[leaders], masses[leaders], groups[reached]
    direction, failures = NUDGE * nudge(rows.d), 0
    doubtful = np.flatnonzero(masses > 0)
    while failures < 2:
        inner = rows.window_sums(ends[doubtful], 1 - RIM)[:, -1]
        doubtful = doubtful[inner < masses[doubtful] * (1 - 1e-13)]
        if not len(doubtful):
            break
        moved, moved_masses, places = climb(ends[doubtful] + direction, 0)
        left = np.abs(_gauged(moved[places]) - _gauged(ends[doubtful])).max(axis=1) > SAME_END
        changed, places = doubtful[left], places[left]
        ends[changed], masses[changed] = moved[places], moved_masses[places]
        direction, failures = -direction, 0 if left.any() else failures + 1

    leaders, groups = compiled.merge_within(_gauged(ends), masses, SAME_END)
    table, fresh = np.full(len(leaders), -1), masses[leaders] > 0
    if len(summits.points):  # from an earlier batch
        earlier = compiled.Tree(_gauged(summits.points))
        known, gaps2 = compiled.nearest(earlier, _gauged(ends[leaders]))
        table = np.where(fresh & (gaps2 <= SAME_END**2), known, -1)
        fresh &= table < 0
    table[fresh] = len(summits.points) + np.arange(np.count_nonzero(fresh))
    modes = ends[leaders[fresh]]
    summits.add(modes, terrain.step(modes, False, True, None).log_density, np.zeros(len(modes)))
    return table[groups[reached]]


def _gauged(points: Floats) -> Floats:
    """Coordinates in which rounding stays under SAME_END, even far from the origin."""
    return FAR * np.arcsinh(points / FAR)
