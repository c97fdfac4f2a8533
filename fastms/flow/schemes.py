"""The papers' schemes with a fixed step a, vertex by vertex.

Every vertex is the scheme's own, but for the last of a level scheme: where no level lies a whole
step higher, that vertex is the mode. An ascent that lowers f has too large a step, and stops.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np

from fastms._types import Floats, Indices, Mask
from fastms.core import tuning
from fastms.densities.vectors import dots, norms
from fastms.engines.base import Local
from fastms.flow.arrays import batches, take
from fastms.flow.curvature import Hessians
from fastms.flow.epanechnikov import RimTracer
from fastms.flow.projection import Projector
from fastms.flow.rescaled import FARTHEST, Rescaled
from fastms.flow.rest import Outcome, Rest
from fastms.flow.tracer import Tracer

ARRIVAL = 1e-6  # in length scales
FALL = 1e-4  # of log f below a line's best; more than any density's own error
SURPRISE = 0.25  # how far a level step's gain and final slope may be from those planned
FINISHING_STEPS = 10_000


class Walker:
    """Lines from `starts` under one scheme. `step` is None for the mean shift."""

    def __init__(self, density: Rescaled, starts: Floats, flow: str, step: float | None) -> None:
        self.density, self.flow = density, flow
        self.log_step = 0.0 if step is None else math.log(step)
        self.points = starts.copy()
        self.outcomes = np.full(len(starts), Outcome.MOVING)
        self._projector = Projector(density, starts)

    def steps(self, max_iter: int) -> Iterator[tuple[Indices, Floats]]:
        """Run to the end, giving each round's lines and their new vertices."""
        schemes: dict[str, Callable[[Indices, Local], tuple[Floats, Local]]] = {
            "level": self._level_step,
            "projection": self._projection_step,
        }
        scheme = schemes.get(self.flow, self._ascent_step)
        rows = np.arange(len(self.points))
        local = self.density.evaluate(self.points, 1)
        self.outcomes[local.log_density == -np.inf] = Outcome.NO_DENSITY
        self._best = local.log_density.copy()
        rest = Rest(self.density, len(rows), ARRIVAL)
        for steps_left in range(max_iter, -1, -1):
            rows, local = self._moving(rows, local)
            resting = rest.check(rows, self.points[rows], local.shift)[0]
            self.outcomes[rows[resting]] = Outcome.AT_REST
            rows, local = self._moving(rows, local)
            if not len(rows) or not steps_left:
                break
            ends, local = scheme(rows, local)
            moved = ~np.isnan(ends[:, 0])
            self.points[rows[moved]] = ends[moved]
            yield rows[moved], ends[moved]
        yield from self._finish_at_modes()

    def _moving(self, rows: Indices, local: Local) -> tuple[Indices, Local]:
        going = self.outcomes[rows] == Outcome.MOVING
        return (rows, local) if going.all() else (rows[going], take(local, going.nonzero()[0]))

    # Each scheme gives the next vertices, NaN where there is none, and the density there.

    def _ascent_step(self, rows: Indices, local: Local) -> tuple[Floats, Local]:
        moves = local.shift
        if self.flow != "mean_shift":
            log_factors = np.full(len(rows), self.log_step - 2 * math.log(self.density.unit))
            if self.flow == "gradient":
                log_factors += local.log_density
            moves = self._scaled(local.gradient, log_factors)
        ends, reached = self._visit(rows, self.points[rows] + moves)
        fallen = np.isnan(ends[:, 0])
        if self.flow != "mean_shift":
            fallen |= reached.log_density < self._best[rows] - FALL
            self._best[rows] = np.maximum(self._best[rows], reached.log_density)
        self.outcomes[rows[fallen]] = Outcome.OVERSHOT
        return ends, reached

    def _level_step(self, rows: Indices, local: Local) -> tuple[Floats, Local]:
        points, log_gains = self.points[rows], self.log_step - local.log_density
        with np.errstate(divide="ignore"):
            log_factors = log_gains - np.log(dots(local.gradient, local.gradient))
        moves = self._scaled(local.gradient, log_factors)
        wild = ~(self.density.overreach(points, local.shift, np.nan_to_num(moves, nan=0)) <= 1)
        moves[wild] = np.nan
        ends, reached = self._visit(rows, points + moves)
        stopped = np.isnan(ends[:, 0]) | (reached.log_density == -np.inf)
        # A step that does not go as planned crosses a ridge, which the next mends, or the mode.
        with np.errstate(all="ignore"):
            rises, gains = reached.log_density - local.log_density, np.exp(log_gains)
            outcome = np.array([np.expm1(rises), np.exp(rises) * dots(reached.gradient, moves)])
            planned = (np.abs(outcome / gains - 1) < SURPRISE).all(axis=0)
        surprised = np.flatnonzero(~planned & ~stopped)
        for part in batches(surprised, tuning.FLOW_HESSIAN_FEATURES * self.density.d):
            stopped[part] = self._below_mode(points[part], np.logaddexp(0, log_gains[part]))
        ends[stopped] = np.nan
        self.outcomes[rows[stopped]] = Outcome.AT_MODE
        return ends, reached

    def _projection_step(self, rows: Indices, local: Local) -> tuple[Floats, Local]:
        log_levels = np.logaddexp(local.log_density, self.log_step)
        ends = self._projector.project(self.points[rows], local, log_levels)
        self.outcomes[rows[np.isnan(ends[:, 0])]] = Outcome.AT_MODE
        return self._visit(rows, ends)

    def _scaled(self, gradients: Floats, log_factors: Floats) -> Floats:
        with np.errstate(over="ignore", invalid="ignore"):
            moves = gradients * np.exp(log_factors)[:, None]
            moves[~(self.density.lengths(moves) < FARTHEST)] = np.nan
        return moves

    def _visit(self, rows: Indices, ends: Floats) -> tuple[Floats, Local]:
        ends = self.density.frame.lift(ends)  # a sphere's coordinates are the standard ones
        return ends, self.density.evaluate(np.where(np.isnan(ends), self.points[rows], ends), 1)

    def _below_mode(self, points: Floats, limits: Floats) -> Mask:
        """Where log f is concave, and its quadratic has a top less than `limits` higher."""
        hessians = Hessians(self.density.evaluate_standard, norms, self.density.to_standard(points))
        below = np.empty(len(points), bool)
        for rows, curvatures, axes in hessians.spectra():
            slopes = np.einsum("kij,ki->kj", axes, hessians.local.gradient[rows])
            rises = dots(slopes, slopes / np.maximum(-curvatures, 1e-100)) / 2
            below[rows] = (curvatures[:, -1] < 0) & (rises <= limits[rows])
        return below

    def _finish_at_modes(self) -> Iterator[tuple[Indices, Floats]]:
        rows = np.flatnonzero(self.outcomes == Outcome.AT_MODE)
        if not len(rows):
            return
        starts = self.points[rows]
        if self.density.kinked:
            no_levels = np.full(len(rows), np.inf)
            ends, tops, outcomes = RimTracer(self.density).ends(starts, no_levels, 1)
        else:
            tracer = Tracer(self.density, starts, FINISHING_STEPS).run()
            ends, tops, outcomes = tracer.points, tracer.log_density, tracer.outcomes
        if self.flow == "level":
            # A step that failed far below the mode was too large for the slope that it was on.
            lows = self.density.log_density(starts)
            near = (tops <= np.logaddexp(lows, self.log_step + math.log(4))) | (tops < lows + 0.1)
            outcomes = np.where(near, outcomes, Outcome.OVERSHOT)
        self.outcomes[rows] = outcomes
        arrived = outcomes == Outcome.AT_REST
        yield rows[arrived], ends[arrived]
