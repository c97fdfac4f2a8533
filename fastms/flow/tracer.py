"""Adaptive integration of the flow of ∇ log f, up or down.

The flows of ∇f and of ∇f / ‖∇f‖² run along the same curves, so this one serves for all three. It
alone is regular both at the modes and in the tails, where f underflows.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastms._types import Floats, Indices
from fastms.densities.vectors import dots
from fastms.engines.base import Local
from fastms.flow.arrays import batches, take
from fastms.flow.rescaled import FINE_SHARE, Rescaled
from fastms.flow.rest import ROUNDING, Outcome, Rest
from fastms.flow.runge_kutta import explicit_step, implicit_step

TOLERANCE = 1e-6  # the error of one step, in length scales
# A higher derivative of a compact kernel jumps at its rim, and a step across the jump errs by more
# than it reports. By smoothness, measured to keep whole lines within 1e-4.
COMPACT_TOLERANCES: dict[float, float] = {1: 3e-9, 2: 5e-8}
ARRIVAL = 1e-5  # from this near its critical point, a line goes straight there
FAR_TOLERANCE = 1e-3  # the tolerance grows by this share for each length scale from the data
# After this many steps limited by stability, plus one a feature, a line takes the implicit pair.
PATIENCE = 12


class Steps(NamedTuple):
    """One step of some of the lines."""

    rows: Indices
    ends: Floats
    log_density: Floats  # at the ends
    durations: Floats
    moves: Floats
    interpolants: Floats


class Tracer:
    """Lines from `starts`. Each stops at a critical point, or once past its log level."""

    def __init__(
        self,
        density: Rescaled,
        starts: Floats,
        max_iter: int,
        tolerance: float = TOLERANCE,
        sign: float = 1.0,
        log_levels: Floats | None = None,
    ) -> None:
        n = len(starts)
        self.density, self.max_iter, self.sign = density, max_iter, sign
        self.tolerance = min(tolerance, COMPACT_TOLERANCES.get(density.standard.smoothness, 1))
        self.log_levels = np.full(n, sign * np.inf) if log_levels is None else log_levels
        self.points = starts.copy()
        self._first = local = density.evaluate(starts, 1)
        self.log_density = local.log_density.copy()
        self._rest = Rest(density.within(FINE_SHARE), n, ARRIVAL, sign)
        self._attempts, self._strain = np.zeros(n, np.int64), np.zeros(n, np.int64)
        # The mean shift is a step of about the time that the flow needs to turn.
        gains, speeds = dots(local.shift, local.gradient), dots(local.gradient, local.gradient)
        usable = (gains > 0) & (speeds > 0)
        self._durations = 0.1 * np.divide(gains, speeds, out=np.ones(n), where=usable)
        self.outcomes = np.where(self.log_density > -np.inf, Outcome.MOVING, Outcome.NO_DENSITY)
        rows = self._moving()
        resting = self._rest.check(rows, starts[rows], local.shift[rows])[0]
        self.outcomes[rows[resting]] = Outcome.AT_REST

    def steps(self) -> Iterator[Steps]:
        """Run to the end, which `points`, `log_density` and `outcomes` then describe."""
        rows = self._moving()
        yield from self._advance(rows, take(self._first, rows), stiff=False)
        for part in batches(self._moving(), self.density.d**2):
            yield from self._advance(part, self.density.evaluate(self.points[part], 2), stiff=True)

    def run(self) -> Tracer:
        for _ in self.steps():
            pass
        return self

    def _moving(self) -> Indices:
        return np.flatnonzero((self.outcomes == Outcome.MOVING) & (self._attempts < self.max_iter))

    def _advance(self, rows: Indices, local: Local, stiff: bool) -> Iterator[Steps]:
        density, points = self.density, self.points[rows]
        method, order = (implicit_step, 4) if stiff else (explicit_step, 5)
        while len(rows):
            attempt = method(density, points, local, self._durations[rows], self.sign)
            errors = attempt.errors / self._allowed_errors(points, local)
            reach_shares = density.overreach(points, local.shift, attempt.moves)
            excess = np.nan_to_num(np.maximum(errors ** (1 / order), reach_shares), nan=np.inf)
            self._durations[rows] = attempt.durations * 0.9 / excess.clip(0.2, 5)
            self._attempts[rows] += 1

            good, bad = np.flatnonzero(excess <= 1), np.flatnonzero(excess > 1)
            ends = points + attempt.moves
            for old, new in zip((points, *local), (ends, *attempt.local), strict=True):
                if new.size:
                    new[bad] = old[bad]
            points, local = ends, attempt.local
            self._strain[rows[good]] += attempt.strained[good]
            parts = points, local.log_density, *attempt[:3]
            steps = Steps(rows[good], *(part.take(good, axis=0) for part in parts))
            yield steps
            arrivals = self._check_ends(steps, take(local, good))

            going = (self.outcomes[rows] == Outcome.MOVING) & (self._attempts[rows] < self.max_iter)
            if not stiff:
                going &= self._strain[rows] < PATIENCE + density.d
            if not going.all():
                kept, left = np.flatnonzero(going), np.flatnonzero(~going)
                self.points[rows[left]] = points[left]
                self.log_density[rows[left]] = local.log_density[left]
                rows, points, local = rows[kept], points.take(kept, axis=0), take(local, kept)
            if arrivals is not None:
                self.points[arrivals.rows] = arrivals.ends
                self.log_density[arrivals.rows] = arrivals.log_density
                yield arrivals

    def _allowed_errors(self, points: Floats, local: Local) -> Floats:
        allowed = self.tolerance * (
            self.density.scales(points) + FAR_TOLERANCE * self.density.lengths(local.shift)
        )
        return allowed + ROUNDING * self.density.lengths(points)

    def _check_ends(self, steps: Steps, local: Local) -> Steps | None:
        """Note which lines have ended. Those at rest take a last step, to the critical point."""
        past = self.sign * (steps.log_density - self.log_levels[steps.rows]) >= 0
        resting, moves = self._rest.check(steps.rows, steps.ends, local.shift)
        self.outcomes[steps.rows[resting]] = Outcome.AT_REST
        self.outcomes[steps.rows[past]] = Outcome.AT_LEVEL
        moves, last = moves[~past[resting]], np.flatnonzero(resting & ~past)
        if not len(last):
            return None
        rows, interpolants = steps.rows[last], np.zeros((len(last), 3, self.density.d))
        tops = steps.log_density[last] + dots(local.gradient[last], moves) / 2
        return Steps(
            rows, steps.ends[last] + moves, tops, self._durations[rows], moves, interpolants
        )
