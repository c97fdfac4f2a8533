"""The highest passes that connect the modes of a standardised density.

Every edge here is a path between two modes: a climb, a short crossing, and another climb. Its
height is the crossing's lowest point, so it never overstates a pass, and the maximum spanning
forest picks the best. A round refines the best crossings to saddles and climbs from both sides
of each to learn what it joins. Where a plain crossing still beats every saddle, something was
missed, often a mode that no point climbs to; the next round looks there more closely.
"""

from typing import NamedTuple

import numpy as np

from fastms._types import Floats, Indices
from fastms.core import compiled
from fastms.densities.field import kernel_power, reduced_field
from fastms.densities.protocol import Density
from fastms.modes import find_basins
from fastms.modes.graphs import best_of_each, highest_forest, highest_forests
from fastms.modes.summits import SAME_MODE
from fastms.tree.candidates import candidate_pairs, nearest_pairs
from fastms.tree.kinks import kink_saddles
from fastms.tree.newton import Saddles, smooth_saddles
from fastms.tree.valleys import Valleys, lowest_points
from fastms.tree.witnesses import Witnesses

ROUNDS = 4
PIECES = 6
FIRST_SAMPLES, FINE_SAMPLES = 24, 200
BATCH_VALUES = 2**16
# How closely the log height of a crossing is known: a saddle lower by less is as good.
SLACK = 2e-4


class Passes(NamedTuple):
    modes: Indices  # (k, 2); numbers beyond the given modes are modes that no point climbs to
    points: Floats  # (k, d)
    log_heights: Floats  # (k,)


def detail(field: Density) -> float:
    """The size of the density's features. A compact kernel's are well below its radius."""
    return 1.0 if kernel_power(field) is None else 0.3


def highest_passes(field: Density, modes: Floats, witnesses: Witnesses) -> Passes:
    """A maximum spanning forest on the modes, highest pass first."""
    m, d = modes.shape
    if m < 2:
        return Passes(np.empty((0, 2), np.int64), np.empty((0, d)), np.empty(0))
    if reduced := reduced_field(field):
        inside = witnesses._replace(points=reduced.project(witnesses.points))
        passes = highest_passes(reduced.field, reduced.project(modes), inside)
        points, log_heights = reduced.lift(passes.points)
        order = np.argsort(-log_heights, kind="stable")
        return Passes(passes.modes[order], points[order], log_heights[order])
    search = _Search(field, modes, witnesses)
    log_density = field.evaluate(search.points, 0).log_density
    segments = candidate_pairs(Witnesses(search.points, search.basins), m, log_density, search.unit)
    for rounds_left in reversed(range(ROUNDS)):
        known = len(search.points)
        search.refine(segments)
        rough = search.rough_segments()
        if not len(rough) or not rounds_left:
            break
        segments = search.look_closer(rough, known)
    return search.forest()


class _Search:
    """The points whose basins are known, and the edges found so far."""

    def __init__(self, field: Density, modes: Floats, witnesses: Witnesses) -> None:
        self.field, self.unit = field, detail(field)
        self.kinked = kernel_power(field) == 1
        self.slack = 1e-8 if self.kinked else SLACK
        self.modes = modes
        self.points = np.vstack([modes, witnesses.points])
        self.basins = np.append(np.arange(len(modes)), witnesses.basins)
        none = np.empty((0, 2), np.int64)
        self.edges = Passes(none, np.empty((0, modes.shape[1])), np.empty(0))
        self.segments = none  # for each edge, the rows of `points` it crosses, or −1 at a saddle
        self.sure = np.empty(0, bool)  # for each edge, whether its segment was sampled finely

    def refine(self, segments: Indices) -> None:
        """Add the best of these crossings, and the saddles that they lead to."""
        if not len(segments):
            return
        valleys = self._valleys(segments, self.unit, self.slack / 2, FIRST_SAMPLES)
        spares = int(np.clip(2000 // len(self.modes), 2, 5))
        best = highest_forests(self.basins[segments], valleys.log_heights, spares)
        if not len(best):
            return
        segments, valleys = segments[best], Valleys(*(part[best] for part in valleys))
        self._add(Passes(self.basins[segments], *valleys), segments)

        saddles = self._saddles(segments, valleys)
        rows = best_of_each(compiled.group_rows(saddles.points, 1e-4)[1], saddles.log_heights)
        rows = rows[saddles.log_heights[rows] > -np.inf]
        if len(rows):
            points = saddles.points[rows]
            reach = np.minimum(self._nearest_modes(points)[1] / 3, self.unit / 4)
            offsets = (1e-6 if self.kinked else reach[:, None]) * saddles.directions[rows]
            ends = self._climb(np.vstack([points - offsets, points + offsets])).reshape(2, -1).T
            heights = np.where(ends.min(axis=1) >= 0, saddles.log_heights[rows], -np.inf)
            self._add(Passes(ends.clip(0), points, heights), np.full_like(ends, -1))

    def rough_segments(self) -> Indices:
        """The edges of the forest that are still plain crossings.

        A first look may have stepped over the deepest valley, so these are sampled again, finely.
        """
        while True:
            rows = self._forest_rows()
            rough = rows[self.segments[rows, 0] >= 0]
            unsure = rough[~self.sure[rough]]
            if not len(unsure):
                return rough
            valleys = self._valleys(self.segments[unsure], self.unit / 4, 1e-9, FINE_SAMPLES)
            self.edges.points[unsure], self.edges.log_heights[unsure] = valleys
            self.sure[unsure] = True

    def look_closer(self, rough: Indices, known: int) -> Indices:
        """Segments along the pieces of these edges, and out of the modes found since `known`."""
        segments = self.segments[rough]
        starts, ends = self.points[segments[:, :1]], self.points[segments[:, 1:]]
        inner = starts + np.linspace(0, 1, PIECES + 1)[:, None] * (ends - starts)
        inner = inner.reshape(-1, self.points.shape[1])
        # The ends climb again too: a shortcut may have mislabelled a point so near a boundary.
        basins = self._climb(inner)
        new_modes = np.arange(known, len(self.points))
        chain = self._add_points(inner, basins).reshape(len(rough), -1)
        pieces = np.column_stack([chain[:, :-1].ravel(), chain[:, 1:].ravel()])
        # The pieces are sampled more finely than the whole was, so they replace it.
        self.edges.log_heights[rough] = -np.inf
        fresh = np.vstack([pieces, nearest_pairs(self.points, new_modes)])
        ends = self.basins[fresh]
        return fresh[(ends[:, 0] != ends[:, 1]) & (ends.min(axis=1) >= 0)]

    def forest(self) -> Passes:
        rows = self._forest_rows()
        rows = rows[np.argsort(-self.edges.log_heights[rows], kind="stable")]
        return Passes(self.edges.modes[rows], self.edges.points[rows], self.edges.log_heights[rows])

    def _forest_rows(self) -> Indices:
        handicap = self.slack * (self.segments[:, 0] >= 0)
        return highest_forest(self.edges.modes, self.edges.log_heights - handicap)

    def _batches(self, count: int) -> list[Indices]:
        return np.array_split(np.arange(count), 1 + count * self.points.shape[1] // BATCH_VALUES)

    def _valleys(self, segments: Indices, spacing: float, tolerance: float, most: int) -> Valleys:
        starts, ends = self.points[segments.T]
        parts = [
            lowest_points(self.field, starts[rows], ends[rows], spacing, tolerance, most)
            for rows in self._batches(len(segments))
            if len(rows)
        ]
        return Valleys(*map(np.concatenate, zip(*parts, strict=True)))

    def _saddles(self, segments: Indices, valleys: Valleys) -> Saddles:
        spans = self.points[segments[:, 1]] - self.points[segments[:, 0]]
        lengths = np.maximum(np.linalg.norm(spans, axis=1), 1e-300)
        directions = spans / lengths[:, None]
        if self.kinked:
            return kink_saddles(self.field, valleys, directions, np.minimum(lengths / 2, self.unit))
        parts = [
            smooth_saddles(self.field, valleys.points[rows], directions[rows], self.unit)
            for rows in self._batches(len(segments))
        ]
        return Saddles(*map(np.concatenate, zip(*parts, strict=True)))

    def _climb(self, starts: Floats) -> Indices:
        """The mode of each start, recording new ones."""
        found = find_basins(self.field, starts)
        numbers, gaps = self._nearest_modes(found.modes)
        strange = np.flatnonzero(gaps > SAME_MODE)
        if len(strange):
            numbers[strange] = self._identify(found.modes[strange], np.unique(numbers[strange]))
        return np.append(numbers, -1)[found.labels]

    def _identify(self, summits: Floats, nearby: Indices) -> Indices:
        # The known modes nearby climb along, so that one rule decides which modes are the same.
        found = find_basins(self.field, np.vstack([self.modes[nearby], summits]))
        known, unknown = np.split(found.labels, [len(nearby)])
        numbers = np.full(len(found.modes) + 1, -1)
        numbers[known[known >= 0]] = nearby[known >= 0]
        new = np.flatnonzero(numbers[:-1] < 0)
        numbers[new] = len(self.modes) + np.arange(len(new))
        self.modes = np.vstack([self.modes, found.modes[new]])
        self._add_points(found.modes[new], numbers[new])
        return numbers[unknown]

    def _nearest_modes(self, points: Floats) -> tuple[Indices, Floats]:
        numbers, squared = compiled.nearest(compiled.Tree(self.modes), points)
        return numbers, np.sqrt(squared)

    def _add_points(self, points: Floats, basins: Indices) -> Indices:
        self.points, self.basins = np.vstack([self.points, points]), np.append(self.basins, basins)
        return np.arange(len(self.points) - len(points), len(self.points))

    def _add(self, edges: Passes, segments: Indices) -> None:
        self.edges = Passes._make(map(np.concatenate, zip(self.edges, edges, strict=True)))
        self.segments = np.vstack([self.segments, segments])
        self.sure = np.append(self.sure, np.zeros(len(segments), bool))
