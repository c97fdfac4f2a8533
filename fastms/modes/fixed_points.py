"""Modes of the Epanechnikov estimate, whose climbs have flat weights and end exactly.

A fixed point is a maximum unless a sample point lies on its window's rim (Huang, Fu and
Sidiropoulos, AAAI 2018). There a nudge drops that point, and the climb goes on.
"""

import numpy as np

from fastms._types import Floats, Indices
from fastms.core import compiled
from fastms.engines.local_scale import LocalScale
from fastms.modes.candidates import Candidates, nudge
from fastms.modes.flat import climb_flat

RIM = 2e-11
STILL = 1e-12
NUDGE = 1e-7
SAME_END = NUDGE / 10
FAR = 1e6


def climb_to_fixed_points(candidates: Candidates, starts: Floats) -> Indices:
    """The mode to which each start climbs, or −1 for an empty window."""
    engine, local_scale = candidates.engine, candidates.local_scale

    def climb(points: Floats, max_steps: int) -> tuple[Floats, Floats, Indices]:
        found = climb_flat(lambda at: engine.window_sums(at, 1 + RIM), points, STILL, max_steps)
        candidates.note(min(found.n_steps, candidates.max_iter), found.converged)
        return found.ends, found.masses, found.end_of_each_seed()

    def merge(ends: Floats, masses: Floats) -> tuple[Indices, Indices]:
        return local_scale.merge_within(_compressed(ends, local_scale), masses, SAME_END, ends)

    ends, masses, reached = climb(starts, candidates.max_iter)
    if not candidates.converged:
        ends, masses, further = climb(ends, 0)
        reached = further[reached]
    leaders, groups = merge(ends, masses)
    ends, masses, reached = ends[leaders], masses[leaders], groups[reached]
    direction, failures = NUDGE * nudge(engine.d), 0
    doubtful = np.flatnonzero(masses > 0)
    while failures < 2:
        inner = engine.window_sums(ends[doubtful], 1 - RIM)[:, -1]
        doubtful = doubtful[inner < masses[doubtful] * (1 - 1e-13)]
        if not len(doubtful):
            break
        scales = local_scale(ends[doubtful])
        moved, moved_masses, places = climb(ends[doubtful] + scales[:, None] * direction, 0)
        moves = _compressed(moved[places], local_scale) - _compressed(ends[doubtful], local_scale)
        left = np.abs(moves).max(axis=1) > SAME_END * scales
        changed, places = doubtful[left], places[left]
        ends[changed], masses[changed] = moved[places], moved_masses[places]
        direction, failures = -direction, 0 if left.any() else failures + 1

    leaders, groups = merge(ends, masses)
    table, fresh = np.full(len(leaders), -1), masses[leaders] > 0
    if len(candidates.points):  # from an earlier batch
        earlier = compiled.KDTree(_compressed(candidates.points, local_scale))
        known, gaps2 = compiled.nearest(earlier, _compressed(ends[leaders], local_scale))
        table = np.where(fresh & (gaps2 <= (SAME_END * candidates.scales[known]) ** 2), known, -1)
        fresh &= table < 0
    table[fresh] = len(candidates.points) + np.arange(np.count_nonzero(fresh))
    modes = ends[leaders[fresh]]
    candidates.add(modes, engine.step(modes, False, True, None).log_density, np.zeros(len(modes)))
    return table[groups[reached]]


def _compressed(points: Floats, local_scale: LocalScale) -> Floats:
    """Coordinates in which rounding stays under SAME_END, even far from the origin."""
    far = FAR * local_scale(points)[:, None]
    return far * np.arcsinh(points / far)
