"""The climb on a smooth density. All points step together, and finished ones drop out."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fastms._types import Floats, Indices
from fastms.core import compiled, tuning
from fastms.data.sample import as_rows
from fastms.densities.frame import Frame
from fastms.engines.base import Climbs, Engine, Limits, Run, Step

SLOW, ARRIVED = int(compiled.Pace.SLOW), int(compiled.Pace.ARRIVED)
# In the engine's local unit: how near its limit a climb ends, and the shift at which it stalls.
APPROACH = 0.05, 1e-6
POLISH = 1e-9, 1e-12
LEAP_ERROR = 1e-3  # that a leap may have before its correction, up to three dimensions

# Given the climbs' numbers and positions, a label for each that may stop here, and −1 for the rest.
Shortcut = Callable[[Indices, Floats], Indices]


@dataclass
class Ascent:
    ends: Floats
    labels: Indices  # from the shortcut, or −1
    log_heights: Floats  # one step before the end
    rates: Floats  # at which the last steps shrank
    rate_bounds: Floats
    n_steps: int = 0
    converged: bool = True


def trust_radius(engine: Engine, careful: bool = False) -> float:
    """The longest extrapolated step. A `careful` one is short enough to follow every ripple."""
    if careful or engine.rippled:
        return 0.01 * engine.unit
    return (0.04 if engine.climbs_exactly else 0.1 if engine.d <= 3 else 0.25) * engine.unit


def ascend(
    engine: Engine,
    frame: Frame,
    starts: Floats,
    max_steps: int,
    shortcut: Shortcut | None = None,
    *,
    precise: bool = False,
    careful: bool = False,
) -> Ascent:
    """Climb until near a critical point or, if `precise`, until stationary."""
    m, d = starts.shape
    climbs = Climbs.starting(starts, SLOW if precise and d <= 3 else 0)
    tolerance, stall = (engine.unit * limit for limit in (POLISH if precise else APPROACH))
    noise = engine.height_noise if precise else 0.0
    limits = trust_radius(engine, careful), tolerance, stall, noise
    rows, labels, steps, converged = np.arange(m), np.full(m, -1), np.zeros(m, np.int64), True
    singly = np.full(m, engine.climbs_singly)
    # Above three dimensions, finding the rows costs more than the steps that corrections save.
    leap_error = 0.0 if precise or careful or engine.rippled or d > 3 else LEAP_ERROR
    while len(rows):
        if shortcut is not None:
            labels[rows] = found = shortcut(rows, climbs.points.take(rows, axis=0))
            rows = rows[(found < 0) & (climbs.paces[rows] != ARRIVED)]
        if not len(rows) or (most := int(steps[rows].max())) == max_steps:
            converged = not len(rows)
            break
        if len(alone := rows[singly[rows]]):
            run = _next_run(engine, max_steps if precise else most, max_steps - most, leap_error)
            taken = engine.climb(climbs, alone, precise, run, limits)
            steps[alone], singly[alone] = steps[alone] + taken, taken > 0
        if len(together := rows[~singly[rows]]):
            _step_together(engine, frame, climbs, together, precise, limits)
            steps[together] += 1
        # A run may have passed a shortcut, and one more look costs less than polishing its end.
        rows = rows[(climbs.paces[rows] != ARRIVED) | (singly[rows] & (shortcut is not None))]
    last = climbs.log_heights, climbs.memory[:, -1], climbs.rate_bounds
    return Ascent(climbs.points, labels, *last, int(steps.max(initial=0)), converged)


def _next_run(engine: Engine, n_taken: int, n_left: int, leap_error: float) -> Run:
    """Runs lengthen, since a climb that has found no shortcut yet may not find one soon."""
    least = max(
        np.clip(n_taken // (2 * engine.steps_a_look), *tuning.RUN_STEPS), engine.steps_a_look
    )
    # On a lattice no step searches the rows, so nothing would end the extra steps.
    extra = min(n_taken, tuning.RUN_EXTRA_STEPS) if engine.steps_a_look == 1 else 0
    return Run(int(min(least, n_left)), int(min(least + extra, n_left)), leap_error)


def _step_together(
    engine: Engine, frame: Frame, climbs: Climbs, rows: Indices, precise: bool, limits: Limits
) -> None:
    ends, memory, paces, log_heights, rate_bounds = climbs
    d, local_scale = ends.shape[1], engine.local_scale
    slow = paces[rows] == SLOW if engine.has_jacobian else np.zeros(len(rows), dtype=bool)
    if 2 * np.count_nonzero(slow) > len(rows) - 32 and slow.any():
        slow[:] = True  # one sweep costs less than two
    for curved, chosen in (False, rows[~slow]), (True, rows[slow]):
        if not len(chosen):
            continue
        points, held = ends.take(chosen, axis=0), memory.take(chosen, axis=0)
        floors, scales = None, local_scale(points)[:, None] if local_scale.varies else None
        if scales is not None:
            held[:, :d] /= scales
        if (heights := log_heights[chosen]).min() > -np.inf:
            # Where steps are short, less of the sum may be dropped.
            lengths2 = np.einsum("ij,ij->i", held[:, :d], held[:, :d]) / engine.unit**2
            floors = heights + np.log(np.clip(25 * lengths2, 1e-8, 1)) / 2
        step: Step = engine.step(points, curved, precise, floors)
        if scales is not None:  # each step is taken in its own unit
            points, step = points / scales, step._replace(shift=step.shift / scales)
        paces[chosen] = compiled.advance_climbs(points, held, as_rows(step[0]), *step[1:], *limits)
        if scales is not None:
            points *= scales
            held[:, :d] *= scales
        if engine.has_jacobian and not curved and not precise:
            # Shrinking steps may hide a slow direction, which only the Jacobian shows.
            paces[chosen[(paces[chosen] == ARRIVED) & (step.rate_bound > 1)]] = SLOW
        ends[chosen], memory[chosen] = frame.wrap(points), held
        log_heights[chosen], rate_bounds[chosen] = step.log_density, step.rate_bound
