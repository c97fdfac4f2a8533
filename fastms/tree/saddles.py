"""The highest saddles that connect the modes of a standardised density.

Every edge here is a path between two modes: a climb, a short crossing, and another climb. Its
height is the crossing's lowest point, so it never overstates a saddle, and the maximum spanning
forest picks the best. A round refines the best crossings to saddles and climbs from both sides
of each to learn what it joins. Where a plain crossing still beats every saddle, something was
missed, often a mode that no point climbs to; the next round looks there more closely.

Segments are refined together, each step being one batch of sums. Those of a Gaussian estimate go
singly through compiled code where they can, and stop once they cannot beat the forest so far.
"""

from typing import NamedTuple

import numpy as np

from fastms._types import Floats, Indices
from fastms.core import compiled, tuning
from fastms.data.source import joined
from fastms.densities.standard import StandardDensity
from fastms.densities.vectors import norms
from fastms.modes import find_basins
from fastms.modes.candidates import SAME_MODE
from fastms.modes.graphs import (
    best_of_each,
    highest_forest,
    highest_forests,
    joining_heights,
    pair_keys,
)
from fastms.tree.crossings import candidate_pairs, nearest_rows, neighbour_pairs
from fastms.tree.gaussian import VALLEY_TOLERANCE, Crossed, GaussianSearch
from fastms.tree.kinks import kink_saddles
from fastms.tree.landmarks import BasinPoints
from fastms.tree.newton import Refined, smooth_saddles
from fastms.tree.valleys import Valleys, lowest_points

ROUNDS = 4
PIECES = 6
FIRST_SAMPLES, FINE_SAMPLES = 24, 200
# How closely the log height of a crossing is known: a saddle lower by less is as good.
SLACK = 2e-4
GUESS_GAIN = 2.0  # among many modes: how far above a guess or a valley a log saddle height may lie
# In the density's detail. A landmark this near its mode adds nothing, and a climb has arrived.
BESIDE_MODE, AT_MODE = 0.25, 0.02


class Saddles(NamedTuple):
    modes: Indices  # (k, 2); numbers beyond the given modes are modes that no point climbs to
    points: Floats  # (k, d)
    log_heights: Floats  # (k,)


def highest_saddles(
    density: StandardDensity, modes: Floats, log_heights: Floats, landmarks: BasinPoints
) -> Saddles:
    """A maximum spanning forest on the modes, highest saddle first."""
    if (rough := density.rough()) is density:
        return _search(density, modes, log_heights, landmarks)
    # The search uses unchecked sums, which are cheap. One checked sum then corrects each height.
    found = _search(rough, modes, log_heights, landmarks)
    right, roughly = (each.evaluate(found.points, 0).log_density for each in (density, rough))
    return _highest_first(found._replace(log_heights=found.log_heights + (right - roughly)))


def _highest_first(saddles: Saddles) -> Saddles:
    order = np.argsort(-saddles.log_heights, kind="stable")
    return Saddles._make(part[order] for part in saddles)


def _search(
    density: StandardDensity, modes: Floats, log_heights: Floats, landmarks: BasinPoints
) -> Saddles:
    m, d = modes.shape
    if m < 2:
        return Saddles(np.empty((0, 2), np.int64), np.empty((0, d)), np.empty(0))
    if reduced := density.reduced:
        inside = landmarks._replace(points=reduced.project(landmarks.points))
        modes = reduced.project(modes)
        log_heights = reduced.density.evaluate(modes, 0).log_density
        saddles = _search(reduced.density, modes, log_heights, inside)
        return _highest_first(Saddles(saddles.modes, *reduced.lift(saddles.points)))
    search = _Search(density, modes, landmarks)
    nodes = BasinPoints(search.points, search.basins)
    segments, guesses = candidate_pairs(nodes, log_heights, density)
    for rounds_left in reversed(range(ROUNDS)):
        known = len(search.points)
        search.refine(segments, guesses)
        unrefined = search.unrefined_edges()
        if not len(unrefined) or not rounds_left:
            break
        segments, guesses = search.subdivide(unrefined, known), None
    return search.forest()


class _Search:
    """The points whose basins are known, and the edges found so far."""

    def __init__(self, density: StandardDensity, modes: Floats, landmarks: BasinPoints) -> None:
        self.density, self.unit = density, density.detail
        self.kinked = density.smoothness == 0
        self.slack = 1e-8 if self.kinked else SLACK
        self.gaussian = GaussianSearch.of(density, len(modes))
        self.modes = modes
        self._kdtree: compiled.KDTree | None = None  # of the modes
        gaps = norms(density.frame.span(modes[landmarks.basins], landmarks.points))
        units = self.unit * density.local_scale(landmarks.points)
        apart = np.flatnonzero(gaps > BESIDE_MODE * units)
        apart = apart[np.argsort(landmarks.basins[apart], kind="stable")]  # neighbours together
        self.points = np.vstack([modes, landmarks.points[apart]])
        self.basins = np.append(np.arange(len(modes)), landmarks.basins[apart])
        none = np.empty((0, 2), np.int64)
        self.edges = Saddles(none, np.empty((0, modes.shape[1])), np.empty(0))
        self.segments = none  # for each edge, the rows of `points` it crosses, or −1 at a saddle
        self.sure = np.empty(0, bool)  # for each edge, whether its segment was sampled finely

    def refine(self, segments: Indices, guesses: Floats | None) -> None:
        """Add the best of these crossings, and the saddles that they lead to."""
        if self.gaussian and len(segments):
            segments = self._refine_singly(self.gaussian, segments, guesses)
        if len(segments):
            self._refine_together(segments)

    def _refine_singly(
        self, gaussian: GaussianSearch, segments: Indices, guesses: Floats | None
    ) -> Indices:
        """One forest of segments, then those that may beat it. Return those with too many rows."""
        pairs, gain, spares = self.basins[segments], GUESS_GAIN, np.arange(len(segments))
        if guesses is None:
            guesses, gain = gaussian.valleys(self.points[segments]).log_heights, np.inf
            spares = highest_forests(pairs, guesses, self._n_forests())
        crowded, first = np.isnan(guesses), highest_forest(pairs, guesses)
        for rows in first, np.setdiff1d(spares, first, assume_unique=True):
            if not len(rows):
                break
            levels = joining_heights(self.edges.modes, self._least_heights(), pairs[rows])
            hopeful = guesses[rows] + gain > levels
            rows, levels = rows[hopeful], levels[hopeful]
            for batch in self._batches(len(rows), tuning.BATCH_VALUES // 8):
                chosen = rows[batch]
                ends, modes = self.points[segments[chosen]], self.modes[pairs[chosen]]
                crossed = gaussian.cross(ends, modes, levels[batch], gain)
                crowded[chosen] = np.isnan(crossed.valleys.log_heights)
                self._add_crossed(segments[chosen], crossed)
        return segments[crowded]

    def _least_heights(self) -> Floats:
        """Of the edges, as a first look at a crossing may overstate it."""
        return self.edges.log_heights - VALLEY_TOLERANCE * (self.segments[:, 0] >= 0)

    def _add_crossed(self, segments: Indices, crossed: Crossed) -> None:
        pairs, valleys = self.basins[segments], crossed.valleys
        rows = np.flatnonzero(crossed.log_heights > -np.inf)
        sides = crossed.sides[rows].reshape(-1, self.density.d), crossed.reached[rows].ravel()
        ends = self._arrivals(pairs[rows].repeat(2, axis=0), *sides).reshape(-1, 2)
        heights = np.where((ends >= 0).all(axis=1), crossed.log_heights[rows], -np.inf)
        self._add(Saddles(ends.clip(0), crossed.saddles[rows], heights), np.full_like(ends, -1))
        # A crossing that led to a saddle between its own two basins is of no more use.
        useful = valleys.log_heights > -np.inf
        useful[rows] &= (pair_keys(ends) != pair_keys(pairs[rows])) | (
            heights < valleys.log_heights[rows] - VALLEY_TOLERANCE
        )
        self._add(Saddles(pairs[useful], *(part[useful] for part in valleys)), segments[useful])

    def _arrivals(self, pairs: Indices, ends: Floats, reached: Indices) -> Indices:
        """The modes of climbs that reached one of their pair, or else stopped at these ends."""
        numbers = np.where(reached == 0, pairs[:, 0], pairs[:, 1])
        if len(rows := np.flatnonzero(reached < 0)):
            numbers[rows], gaps = self._nearest_modes(ends[rows])
            if len(rows := rows[gaps > AT_MODE * self.unit]):
                numbers[rows] = self._climb(ends[rows])
        return numbers

    def _n_forests(self) -> int:
        return int(np.clip(2000 // len(self.modes), 2, 5))

    def _refine_together(self, segments: Indices) -> None:
        valleys = self._valleys(segments, self.unit, self.slack / 2, FIRST_SAMPLES)
        best = highest_forests(self.basins[segments], valleys.log_heights, self._n_forests())
        if not len(best):
            return
        segments, valleys = segments[best], Valleys(*(part[best] for part in valleys))
        self._add(Saddles(self.basins[segments], *valleys), segments)

        saddles = self._saddles(segments, valleys)
        rows = best_of_each(compiled.group_rows(saddles.points, 1e-4)[1], saddles.log_heights)
        rows = rows[saddles.log_heights[rows] > -np.inf]
        if len(rows):
            points = saddles.points[rows]
            scales = self.density.local_scale(points)
            reach = np.minimum(self._nearest_modes(points)[1] / 3, self.unit / 4 * scales)
            offsets = (1e-6 * scales if self.kinked else reach)[:, None] * saddles.directions[rows]
            sides = self.density.frame.wrap(np.vstack([points - offsets, points + offsets]))
            ends = self._climb(sides).reshape(2, -1).T
            heights = np.where(ends.min(axis=1) >= 0, saddles.log_heights[rows], -np.inf)
            self._add(Saddles(ends.clip(0), points, heights), np.full_like(ends, -1))

    def unrefined_edges(self) -> Indices:
        """The edges of the forest that are still plain crossings.

        A first look may have stepped over the deepest valley, so these are sampled again, finely.
        """
        while True:
            rows = self._forest_rows()
            unrefined = rows[self.segments[rows, 0] >= 0]
            unsure = unrefined[~self.sure[unrefined]]
            if not len(unsure):
                return unrefined
            self.sure[unsure] = True
            if self.gaussian:
                valleys = self.gaussian.valleys(self.points[self.segments[unsure]], finely=True)
                self.edges.points[unsure], self.edges.log_heights[unsure] = valleys
                unsure = unsure[np.isnan(valleys.log_heights)]
            if len(unsure):
                valleys = self._valleys(self.segments[unsure], self.unit / 4, 1e-9, FINE_SAMPLES)
                self.edges.points[unsure], self.edges.log_heights[unsure] = valleys

    def subdivide(self, unrefined: Indices, known: int) -> Indices:
        """Segments along the pieces of these edges, and out of the modes found since `known`."""
        frame, segments = self.density.frame, self.segments[unrefined]
        starts, ends = self.points[segments[:, :1]], self.points[segments[:, 1:]]
        shares = np.linspace(0, 1, PIECES + 1)[:, None]
        inner = frame.between(starts, frame.span(starts, ends), shares)[0]
        inner = inner.reshape(-1, self.density.d)
        # The ends climb again too: a shortcut may have mislabelled a point so near a boundary.
        if self.gaussian:
            pairs = self.basins[segments].repeat(PIECES + 1, axis=0)
            basins = self._arrivals(pairs, *self.gaussian.climb(inner, self.modes[pairs]))
        else:
            basins = self._climb(inner)
        new_modes = np.arange(known, len(self.points))
        chain = self._add_points(inner, basins).reshape(len(unrefined), -1)
        pieces = np.column_stack([chain[:, :-1].ravel(), chain[:, 1:].ravel()])
        # The pieces are sampled more finely than the whole was, so they replace it.
        self.edges.log_heights[unrefined] = -np.inf
        if len(new_modes):
            near = nearest_rows(frame.embed(self.points), new_modes)
            pieces = np.vstack([pieces, neighbour_pairs(new_modes, near, self.basins)])
        ends = self.basins[pieces]
        return pieces[(ends[:, 0] != ends[:, 1]) & (ends.min(axis=1) >= 0)]

    def forest(self) -> Saddles:
        rows = self._forest_rows()
        return _highest_first(Saddles._make(part[rows] for part in self.edges))

    def _forest_rows(self) -> Indices:
        handicap = self.slack * (self.segments[:, 0] >= 0)
        return highest_forest(self.edges.modes, self.edges.log_heights - handicap)

    def _batches(self, count: int, values: int = tuning.SADDLE_VALUES) -> list[Indices]:
        return np.array_split(np.arange(count), 1 + count * self.density.d // values)

    def _valleys(self, segments: Indices, spacing: float, tolerance: float, most: int) -> Valleys:
        starts, ends = self.points[segments.T]
        parts = [
            lowest_points(self.density, starts[rows], ends[rows], spacing, tolerance, most)
            for rows in self._batches(len(segments))
            if len(rows)
        ]
        return joined(parts)

    def _saddles(self, segments: Indices, valleys: Valleys) -> Refined:
        spans = self.density.frame.span(*self.points[segments.T])
        lengths = np.maximum(np.linalg.norm(spans, axis=1), 1e-300)
        directions = spans / lengths[:, None]
        if self.kinked:
            units = self.unit * self.density.local_scale(valleys.points)
            return kink_saddles(self.density, valleys, directions, np.minimum(lengths / 2, units))
        parts = [
            smooth_saddles(self.density, valleys.points[rows], directions[rows], self.unit)
            for rows in self._batches(len(segments))
        ]
        return joined(parts)

    def _climb(self, starts: Floats) -> Indices:
        """The mode of each start, recording new ones."""
        found = find_basins(self.density, starts)
        numbers, gaps = self._nearest_modes(found.modes)
        strange = np.flatnonzero(gaps > SAME_MODE * self.density.local_scale(found.modes))
        if len(strange):
            numbers[strange] = self._identify(found.modes[strange], np.unique(numbers[strange]))
        return np.append(numbers, -1)[found.labels]

    def _identify(self, fresh: Floats, nearby: Indices) -> Indices:
        # The known modes nearby climb along, so that one rule decides which modes are the same.
        found = find_basins(self.density, np.vstack([self.modes[nearby], fresh]))
        known, unknown = np.split(found.labels, [len(nearby)])
        numbers = np.full(len(found.modes) + 1, -1)
        numbers[known[known >= 0]] = nearby[known >= 0]
        new = np.flatnonzero(numbers[:-1] < 0)
        numbers[new] = len(self.modes) + np.arange(len(new))
        self.modes, self._kdtree = np.vstack([self.modes, found.modes[new]]), None
        self._add_points(found.modes[new], numbers[new])
        return numbers[unknown]

    def _nearest_modes(self, points: Floats) -> tuple[Indices, Floats]:
        embed = self.density.frame.embed
        self._kdtree = self._kdtree or compiled.KDTree(embed(self.modes), summed=False)
        numbers, squared = compiled.nearest(self._kdtree, embed(points))
        return numbers, np.sqrt(squared)

    def _add_points(self, points: Floats, basins: Indices) -> Indices:
        self.points, self.basins = np.vstack([self.points, points]), np.append(self.basins, basins)
        return np.arange(len(self.points) - len(points), len(self.points))

    def _add(self, edges: Saddles, segments: Indices) -> None:
        self.edges = joined([self.edges, edges])
        self.segments = np.vstack([self.segments, segments])
        self.sure = np.append(self.sure, np.zeros(len(segments), bool))
