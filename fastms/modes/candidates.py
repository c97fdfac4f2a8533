"""Candidate modes: the distinct maxima at which climbs have ended so far.

Only a polished end becomes a mode. Polishing starts with a tiny nudge, so that a climb that has
stalled on a saddle leaves it. Around a mode the iteration contracts, and a climb that comes
within a share of that region ends there.
"""

import numpy as np

from fastms._types import Floats, Indices
from fastms.core import compiled
from fastms.densities.standard import StandardDensity
from fastms.engines.base import Step
from fastms.modes.ascent import POLISH, Ascent, Shortcut, ascend

# In the engine's local unit.
NUDGE = 1e-6
SAME_MODE = 1e-4
SAME_APPROACH = 0.1
POLISH_STEPS = 10_000
# A climb may stall a nudge or so short of a rim, which it must then cross.
RIM_NUDGES = 30
MOST_RIMS = 20
# A window this tight holds a strict maximum, with no saddle or plateau nearby.
TIGHT = 0.9
EQUAL_HEIGHTS = 1e-9


def nudge(d: int) -> Floats:
    """A unit vector that lies in no plane of symmetry that data is likely to have."""
    direction = np.cos(1 + 2.399963 * np.arange(d))
    return direction / np.sqrt((direction**2).sum())


def by_height(points: Floats, log_heights: Floats) -> Indices:
    """Highest first; equal heights by their coordinates, lowest first."""
    order = np.argsort(-log_heights, kind="stable")
    tied = -np.diff(log_heights[order]) <= EQUAL_HEIGHTS
    if not tied.any():
        return order
    # Rounded, so that noise in a coordinate that two modes share does not decide.
    coordinates = np.rint(points[order] * 1e5)
    return order[np.lexsort((*coordinates.T[::-1], np.cumsum(np.append(True, ~tied))))]


class Candidates:
    def __init__(self, density: StandardDensity, n_climbs: int, max_iter: int) -> None:
        self.engine, self.frame, self.max_iter = density.engine(n_climbs), density.frame, max_iter
        self.local_scale = self.engine.local_scale
        self.points, self.scales = np.empty((0, density.d)), np.empty(0)
        self.log_heights = np.empty(0)
        self.rates = np.empty(0)
        self.rate_bounds = np.empty(0)
        self.n_iter = 0
        self.converged = True
        self._kdtree: compiled.KDTree | None = None
        self._careful = False
        self._curvature_jumps = self.engine.smoothness == 1

    def climb(self, starts: Floats, shortcut: Shortcut | None = None) -> Indices:
        """The mode to which each start climbs, or −1 where the density is 0."""
        if shortcut is None and len(self.points):
            shortcut = self.capture
        climb = self._ascend(starts, self.max_iter, shortcut, precise=False)
        self.note(climb.n_steps, climb.converged)
        rows = np.flatnonzero((climb.labels < 0) & (climb.log_heights > -np.inf))
        if not len(rows):
            return climb.labels
        # Most ends crowd around a few modes, so one end of each crowd goes first.
        radius = self.engine.unit * SAME_APPROACH
        leaders, _ = self.local_scale.merge_within(
            climb.ends[rows], climb.log_heights[rows], radius
        )
        self._polish(climb, rows[leaders])
        self._polish(climb, rows[climb.labels[rows] < 0])
        return climb.labels

    def climb_carefully(self, starts: Floats) -> Indices:
        """As `climb`, for starts that weigh too much for any of them to go astray."""
        self._careful = True
        labels = self.climb(starts)
        self._careful = False
        return labels

    def climb_isolated(self, starts: Floats, first: Step) -> Indices:
        """The modes of starts whose windows hold little but themselves, from a precise step."""
        m, bounds = len(starts), first.rate_bound
        ends = self.frame.advance(starts, first.shift)
        climb = Ascent(ends, np.full(m, -1), first.log_density, bounds, bounds)
        still = bounds**3 < (POLISH[0] * self.engine.unit) ** 2  # the shift is at most √bound
        still &= not self._curvature_jumps  # the bound does not see a row on the rim
        self._polish(climb, np.flatnonzero(~still))
        rows = np.flatnonzero(still)
        climb.labels[rows] = self.capture(rows, climb.ends[rows])
        self._record(climb, rows[climb.labels[rows] < 0])
        return climb.labels

    def capture(self, _rows: Indices, points: Floats) -> Indices:
        """The mode that each point is sure to reach, or −1."""
        if not len(self.points):
            return np.full(len(points), -1)
        if self._kdtree is None:
            self._kdtree = compiled.KDTree(self.frame.embed(self.points), summed=False)
        strict = self.engine.climbs_exactly or self._careful or self.engine.rippled
        strict |= self._curvature_jumps
        share = 0.1 if strict else 0.3
        within = self.engine.unit * share * self.local_scale.greatest
        nearest, gaps2 = compiled.nearest(self._kdtree, self.frame.embed(points), within)
        radii = self.engine.unit * np.maximum(share * (1 - self.rates[nearest]), SAME_MODE)
        if self.local_scale.varies:
            radii *= self.scales[nearest]
        return np.where(gaps2 <= radii**2, nearest, -1)

    def note(self, n_iter: int, converged: bool) -> None:
        self.n_iter, self.converged = max(self.n_iter, n_iter), self.converged and converged

    def _ascend(
        self, starts: Floats, most: int, shortcut: Shortcut | None, precise: bool
    ) -> Ascent:
        return ascend(
            self.engine, self.frame, starts, most, shortcut, precise=precise, careful=self._careful
        )

    def _polish(self, climb: Ascent, rows: Indices) -> None:
        """Label these ends of the climb, recording any new modes."""
        climb.labels[rows] = self.capture(rows, climb.ends[rows])
        rows = rows[climb.labels[rows] < 0]
        if not len(rows):
            return
        starts = climb.ends[rows]
        units = self.engine.unit * self.local_scale(starts)
        push = NUDGE * units[:, None] * nudge(starts.shape[1])
        if self._curvature_jumps:
            starts = self._across_rims(starts, RIM_NUDGES * push, units)
        else:
            loose = climb.rate_bounds[rows] > TIGHT
            starts[loose] += push[loose]
        shortcut = self.capture if len(self.points) else None
        polished = self._ascend(starts, POLISH_STEPS, shortcut, precise=True)
        # A run of steps may end on a known mode before the shortcut sees it.
        ended = np.flatnonzero(polished.labels < 0)
        polished.labels[ended] = self.capture(ended, polished.ends[ended])
        self._record(polished, np.flatnonzero(polished.labels < 0))
        climb.labels[rows] = polished.labels

    def _across_rims(self, starts: Floats, push: Floats, units: Floats) -> Floats:
        """Climb until a push either way leads back: a row on the rim pulls on its own side only."""

        def end(points: Floats) -> Floats:
            return self._ascend(points, POLISH_STEPS, None, precise=True).ends

        ends, rows = end(starts), np.arange(len(starts))
        for _ in range(MOST_RIMS):
            before = ends[rows]
            ends[rows] = end(end(before - push[rows]) + push[rows])
            moves = np.linalg.norm(self.frame.span(before, ends[rows]), axis=1)
            if not len(rows := rows[moves > SAME_APPROACH * units[rows]]):
                break
        return ends + push

    def _record(self, polished: Ascent, new: Indices) -> None:
        """Make modes of these stationary ends, and label them."""
        ends = polished.ends[new]
        leaders, groups = self.local_scale.merge_within(
            self.frame.embed(ends), polished.log_heights[new], SAME_MODE * self.engine.unit, ends
        )
        polished.labels[new] = len(self.points) + groups
        new = new[leaders]
        rates, bounds = polished.rates[new], polished.rate_bounds[new]
        self.add(polished.ends[new], polished.log_heights[new], rates, bounds)

    def sort(self) -> Indices:
        """Put the highest first. Return each one's new number."""
        order = by_height(self.points, self.log_heights)
        self.points, self.log_heights = self.points[order], self.log_heights[order]
        self.rates, self.rate_bounds = self.rates[order], self.rate_bounds[order]
        self.scales, self._kdtree = self.scales[order], None
        return np.argsort(order)

    def add(
        self, points: Floats, log_heights: Floats, rates: Floats, bounds: Floats | None = None
    ) -> None:
        """`bounds` hold for the rate in every direction. By default, `rates` are such bounds."""
        if len(points):
            self.points = np.vstack([self.points, points])
            self.scales = np.append(self.scales, self.local_scale(points))
            self.log_heights = np.append(self.log_heights, log_heights)
            self.rates = np.append(self.rates, np.minimum(rates, 1))
            self.rate_bounds = np.append(self.rate_bounds, rates if bounds is None else bounds)
            self._kdtree = None
