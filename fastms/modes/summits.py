"""The modes found so far, and the passage from the ends of climbs to them.

Only a polished end becomes a mode. Polishing starts with a tiny nudge, so that a climb that has
stalled on a saddle leaves it. Around a mode the iteration contracts, and a climb that comes
within a share of that region ends there.
"""

import numpy as np

from fastms._types import Floats, Indices
from fastms.core import compiled
from fastms.densities.field import KernelField
from fastms.modes.ascent import POLISH, Ascent, Shortcut, ascend
from fastms.modes.terrain import Step, Terrain

# In units of the terrain.
NUDGE = 1e-6
SAME_MODE = 1e-4
SAME_APPROACH = 0.1
POLISH_STEPS = 10_000
# A climb may stall a nudge or so short of a rim, which it must then cross.
RIM_NUDGES = 30
MOST_RIMS = 20
# A window this tight holds a strict maximum, with no saddle or plateau nearby.
TIGHT = 0.9


def nudge(d: int) -> Floats:
    """A unit vector that lies in no plane of symmetry that data is likely to have."""
    direction = np.cos(1 + 2.399963 * np.arange(d))
    return direction / np.sqrt((direction**2).sum())


class Summits:
    def __init__(self, terrain: Terrain, max_iter: int) -> None:
        self.terrain = terrain
        self.max_iter = max_iter
        self.points = np.empty((0, terrain.field.n_features_in_))
        self.log_heights = np.empty(0)
        self.rates = np.empty(0)
        self.rate_bounds = np.empty(0)
        self.n_iter = 0
        self.converged = True
        self._tree: compiled.Tree | None = None

    def settle(self, starts: Floats, shortcut: Shortcut | None = None) -> Indices:
        """The mode to which each start climbs, or −1 where the density is 0."""
        if shortcut is None and len(self.points):
            shortcut = self.capture
        climb = ascend(self.terrain, starts, self.max_iter, shortcut)
        self.n_iter = max(self.n_iter, climb.n_steps)
        self.converged &= climb.converged
        rows = np.flatnonzero((climb.labels < 0) & (climb.log_heights > -np.inf))
        if not len(rows):
            return climb.labels
        # Most ends crowd around a few modes, so one end of each crowd goes first.
        radius = self.terrain.unit * SAME_APPROACH
        leaders, _ = compiled.merge_within(climb.ends[rows], climb.log_heights[rows], radius)
        self._polish(climb, rows[leaders])
        self._polish(climb, rows[climb.labels[rows] < 0])
        return climb.labels

    def settle_carefully(self, starts: Floats) -> Indices:
        """As `settle`, for starts that weigh too much for any of them to go astray."""
        usual, self.terrain.careful = self.terrain.careful, True
        labels = self.settle(starts)
        self.terrain.careful = usual
        return labels

    def settle_hermits(self, starts: Floats, first: Step) -> Indices:
        """The modes of starts whose windows hold little but themselves, from a precise step."""
        m, bounds = len(starts), first.rate_bound
        climb = Ascent(starts + first.shift, np.full(m, -1), first.log_density, bounds, bounds)
        still = bounds**3 < (POLISH[0] * self.terrain.unit) ** 2  # the shift is at most √bound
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
        if self._tree is None:
            self._tree = compiled.Tree(self.points, summed=False)
        strict = self.terrain.exact or self.terrain.careful or self._curvature_jumps
        share = 0.1 if strict else 0.3
        nearest, gaps2 = compiled.nearest(self._tree, points, self.terrain.unit * share)
        radii = self.terrain.unit * np.maximum(share * (1 - self.rates[nearest]), SAME_MODE)
        return np.where(gaps2 <= radii**2, nearest, -1)

    @property
    def _curvature_jumps(self) -> bool:
        field = self.terrain.field
        return isinstance(field, KernelField) and field.kernel.power == 2

    def _polish(self, climb: Ascent, rows: Indices) -> None:
        """Label these ends of the climb, recording any new modes."""
        climb.labels[rows] = self.capture(rows, climb.ends[rows])
        rows = rows[climb.labels[rows] < 0]
        if not len(rows):
            return
        starts, unit = climb.ends[rows], self.terrain.unit
        push = NUDGE * unit * nudge(starts.shape[1])
        if self._curvature_jumps:
            starts = self._across_rims(starts, RIM_NUDGES * push)
        else:
            starts[climb.rate_bounds[rows] > TIGHT] += push
        shortcut = self.capture if len(self.points) else None
        polished = ascend(self.terrain, starts, POLISH_STEPS, shortcut, precise=True)
        self._record(polished, np.flatnonzero(polished.labels < 0))
        climb.labels[rows] = polished.labels

    def _across_rims(self, starts: Floats, push: Floats) -> Floats:
        """Climb until a push either way leads back: a row on the rim pulls on its own side only."""

        def end(points: Floats) -> Floats:
            return ascend(self.terrain, points, POLISH_STEPS, precise=True).ends

        ends, rows = end(starts), np.arange(len(starts))
        for _ in range(MOST_RIMS):
            before = ends[rows]
            ends[rows] = end(end(before - push) + push)
            moves = np.linalg.norm(ends[rows] - before, axis=1)
            if not len(rows := rows[moves > SAME_APPROACH * self.terrain.unit]):
                break
        return ends + push

    def _record(self, polished: Ascent, new: Indices) -> None:
        """Make modes of these stationary ends, and label them."""
        leaders, groups = compiled.merge_within(
            polished.ends[new], polished.log_heights[new], SAME_MODE * self.terrain.unit
        )
        polished.labels[new] = len(self.points) + groups
        new = new[leaders]
        rates, bounds = polished.rates[new], polished.rate_bounds[new]
        self.add(polished.ends[new], polished.log_heights[new], rates, bounds)

    def reorder(self, order: Indices) -> Indices:
        """Put the summits in this order. Return each one's new number."""
        self.points, self.log_heights = self.points[order], self.log_heights[order]
        self.rates, self.rate_bounds, self._tree = self.rates[order], self.rate_bounds[order], None
        return np.argsort(order)

    def add(
        self, points: Floats, log_heights: Floats, rates: Floats, bounds: Floats | None = None
    ) -> None:
        """`bounds` on the rates in every direction are needed unless the rates are the slowest."""
        if len(points):
            self.points = np.vstack([self.points, points])
            self.log_heights = np.append(self.log_heights, log_heights)
            self.rates = np.append(self.rates, np.minimum(rates, 1))
            self.rate_bounds = np.append(self.rate_bounds, rates if bounds is None else bounds)
            self._tree = None
