"""Mean shift with a flat window: each point moves to the mean of the sample within a radius.

Climbs that reach the same point have the same future, so they go on as one. Nothing else is
skipped, and the ends are those of the plain iteration, which `ascent` would extrapolate.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fastms import _progress
from fastms._types import Floats, Indices
from fastms.core import compiled, tuning


@dataclass(frozen=True)
class FlatClimb:
    ends: Floats
    masses: Floats  # the weight in each end's last window; 0 where that was empty
    n_steps: int
    converged: bool
    # For each step, every climb's row in the next step, and the rows that ended.
    history: list[tuple[Indices, Indices]]

    def end_of_each_seed(self) -> Indices:
        found = np.empty(0, dtype=np.int64)
        stop = len(self.ends)
        for places, ended in reversed(self.history):
            found = found[places] if len(found) else np.empty_like(places)
            found[ended] = np.arange(stop - len(ended), stop)
            stop -= len(ended)
        return found


def climb_flat(
    window_sums: Callable[[Floats], Floats], seeds: Floats, tolerance: float, max_steps: int
) -> FlatClimb:
    """Step every seed until it moves by at most `tolerance`, or has taken `max_steps`."""
    points, converged = seeds, True
    ends, masses = [], []
    history: list[tuple[Indices, Indices]] = []
    patience = 0  # steps until it is worth looking for climbs that have met
    _progress.expect(len(seeds))
    while len(points):
        sums = window_sums(points)
        means, moving = compiled.window_means(points, sums, tolerance)
        if len(history) + 1 == max_steps:
            converged = not moving.any()
            moving[:] = False
        ended = np.flatnonzero(~moving)
        ends.append(means.take(ended, axis=0))
        masses.append(sums[ended, -1])
        if patience and len(means) > tuning.MANY_FLAT_CLIMBS:
            going = np.flatnonzero(moving)
            points = means.take(going, axis=0) if len(ended) else means
            places, patience = np.zeros(len(means), np.int64), patience - 1
            places[going] = np.arange(len(going))
        else:
            points, places = compiled.group_rows(means, 0, moving)
            met = 1 - len(points) / max(len(means) - len(ended), 1)
            patience = 3 if met < 0.002 else int(met < 0.03)
        history.append((places, ended))
        _progress.finish(len(means) - len(points))
    return FlatClimb(np.concatenate(ends), np.concatenate(masses), len(history), converged, history)
