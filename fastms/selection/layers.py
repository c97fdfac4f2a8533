"""A part of the landmarks at falling bandwidths, and what the sketch of each layer shows.

A part is seen in the data's units and, if its columns differ much in spread, in those of their
spreads. One that is nearly convex is also seen along its longest axis alone, which pools the
evidence of a shallow valley.
"""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy.special import digamma, gammainc, gammaln

from fastms._types import Floats, Indices
from fastms.core import compiled, threads
from fastms.modes.graphs import components
from fastms.selection import calibration as c
from fastms.selection.landmarks import Landmarks
from fastms.selection.sketch import sketch
from fastms.selection.spacing import NEIGHBOURS, Neighbourhoods

SCALE_STEP = 2**0.5
ACTIVE_RADIUS = 6.0  # in bandwidths; a row whose neighbours are farther is left out of a layer
FINEST_GRID_SCALE = 0.6  # in steps of a rounded column
FINEST_SHEET_SCALE = 0.8  # if it leaves dense sheets, between which a sketch misses the saddles
AXIS_BANDWIDTHS = 0.42, 0.3, 0.21  # in standard deviations
LEAST_ERRORS = 0.3
ALONG_AXIS = -1
NORMAL_LAYERS = 4  # finer ones have nothing to show in a part that looks normal


class Part(NamedTuple):
    rows: Indices
    units: Floats  # the factors of the columns that count as the data's own


class Shape(NamedTuple):
    bend: float  # the normal distribution's entropy less the part's: 0.3 or less if it is convex
    length: float  # the log of its longest axis over the next
    along: Floats  # each row's place on the longest axis, in standard deviations
    is_normal: bool = False  # as far as its nearest neighbours can tell


class Layer(NamedTuple):
    points: Floats  # the whole part, in this layer's units but for the bandwidth
    bandwidth: float
    rows: Indices  # that it holds
    units: Floats
    view: int  # which of the part's units, or ALONG_AXIS
    depth: int  # how many coarser layers that view has

    @property
    def is_axis(self) -> bool:
        return self.view == ALONG_AXIS


class Modes(NamedTuple):
    """Those of one layer that top their saddles at all. See `Sketch` for the fields."""

    numbers: Indices
    errors: Floats
    falls: Floats
    borders: Floats
    windows: float
    dimension: float
    layer: Layer
    basins: Indices
    sides: Indices
    parents: Indices

    def labels(self, kept: Indices) -> Indices:
        """For the whole part: 0 for the cluster of the highest mode, then one for each kept.

        Their ancestors are kept too, as the last labels.
        """
        kept, merged = np.append(0, self.numbers[kept]), np.ones(len(self.sides), bool)
        while len(missing := np.setdiff1d(self.parents[kept].clip(0), kept)):
            kept = np.append(kept, missing)
        merged[kept] = False
        groups, table = components(self.sides[merged], len(merged)), np.full(len(merged), -1)
        table[groups[kept]] = np.arange(len(kept))
        points = self.layer.points
        labels = np.full(len(points), -1)
        labels[self.layer.rows] = table[groups[self.basins]]
        if len(strays := np.flatnonzero(labels < 0)):
            placed = np.flatnonzero(labels >= 0)
            nearest = compiled.nearest(compiled.KDTree(points[placed]), points[strays])[0]
            labels[strays] = labels[placed[nearest]]
        return labels


class Seen(NamedTuple):
    """What the layers of a part have shown so far."""

    part: Part
    shape: Shape
    modes: list[Modes]
    dimensions: dict[tuple[int, int], float]  # of each layer, by its view and depth

    def dimension(self, layer: Layer) -> float:
        """Read two layers back, where thick curves look thin."""
        return self.dimensions[
            layer.view, layer.depth if layer.is_axis else max(layer.depth - 2, 0)
        ]


class Layers:
    """`units` are those of the landmarks' columns. Without them, no column is ever stretched."""

    def __init__(self, marks: Landmarks, units: Floats | None) -> None:
        self.points, self.weights, self.counts = marks.points, marks.weights, marks.counts
        self.steps, self.near, self.is_rigid = marks.steps, marks.near, units is None
        self.units = np.ones(marks.d) if units is None else units / units.max()
        self.variances = marks.weights * marks.observation
        self.is_plain = bool(not np.ptp(self.weights) and (self.counts == 1).all())
        self.k = int(np.clip(np.log2(marks.n) - 3, 2, NEIGHBOURS))
        self.radii = self.near.radii(self.k, self.counts)
        self.local_weights = self.near.means(marks.observation)

    def unseen(self, part: Part) -> Seen:
        return Seen(part, self._shape(part.rows), [], {})

    def deepen(self, parts: list[Seen], most_cells: float) -> None:
        """One sketch adds the new layers of every part, down to those with about `most_cells`."""
        layers = [
            (seen, layer)
            for seen in parts
            for layer in self._layers(seen.part, seen.shape, most_cells)
            if (layer.view, layer.depth) not in seen.dimensions
        ]
        if not layers:
            return
        sizes = [len(layer.rows) for _, layer in layers]
        rows = np.concatenate([seen.part.rows[layer.rows] for seen, layer in layers])
        points = np.concatenate([each.points[each.rows] / each.bandwidth for _, each in layers])
        weights = (None, None) if self.is_plain else (self.weights[rows], self.variances[rows])
        found = sketch(points, np.repeat(np.arange(len(layers)), sizes), *weights)
        for (seen, layer), dimension in zip(layers, found.dimensions, strict=True):
            seen.dimensions[layer.view, layer.depth] = dimension
        starts = np.append(0, np.cumsum(sizes))
        telling = np.maximum.reduceat(found.errors, found.firsts[:-1]) > 2 * LEAST_ERRORS
        for number in np.flatnonzero(telling).tolist():
            (seen, layer), (first, end) = layers[number], found.firsts[number : number + 2]
            own = np.flatnonzero(found.errors[first:end] > LEAST_ERRORS)
            of_modes = (each[first + own] for each in (found.errors, found.falls, found.borders))
            extents = found.windows[number], seen.dimension(layer)
            basins = found.basins[starts[number] : starts[number + 1]] - first
            merges = found.sides[first:end] - first, found.parents[first:end] - first
            seen.modes.append(Modes._make([own, *of_modes, *extents, layer, basins, *merges]))

    @threads.serial_blas()
    def _shape(self, rows: Indices) -> Shape:
        shares = self.local_weights[rows] / self.local_weights[rows].sum()
        points = self.points[rows] - shares @ self.points[rows]
        variances, axes = np.linalg.eigh(points.T * shares @ points)
        along = points @ axes[:, -1] / np.sqrt(variances[-1] or 1)
        filled = variances > 1e-12 * variances[-1]
        if (d := filled.sum()) < 2:
            return Shape(0.0, np.inf, along)
        radii = self.radii[rows]
        # To its neighbours, a thin sheet is as thick as they are far.
        variances = variances[filled].clip((0.35 * np.exp(shares @ np.log(radii))) ** 2)
        # How many rows a normal distribution's peak would put within each radius.
        expected = (
            np.log(radii) * d
            - np.log(shares)
            - np.log(2 * variances).sum() / 2
            - gammaln(d / 2 + 1)
        )
        bend = digamma(self.k) + d / 2 - shares @ expected  # after Kozachenko and Leonenko
        offsets = np.sqrt(np.square(points @ axes[:, filled]) @ (1 / variances))
        expected -= (offsets - radii / np.sqrt(variances[0]) / 2).clip(0) ** 2 / 2
        clumps = len(rows) * gammainc(self.k, np.exp(expected.min()))  # that chance makes as tight
        is_normal = bool(len(rows) > 200 and bend < c.NORMAL_BEND and clumps > 0.05)
        return Shape(
            float(bend), float(np.log(variances[-1] / variances[-2]) / 2), along, is_normal
        )

    def _layers(self, part: Part, shape: Shape, most_cells: float) -> Iterator[Layer]:
        rows, counts = part.rows, self.counts[part.rows]
        if len(rows) < 2 or counts.sum() < 2 * self.k + 2:
            return
        own = self.points[rows] - np.median(self.points[rows], axis=0)
        n_layers = NORMAL_LAYERS if shape.is_normal else None
        for view, stretch in enumerate(self._stretches(own, part.units)):
            points, radii = own * stretch, self.radii[rows]
            if np.ptp(stretch):
                radii = Neighbourhoods(points, self.k).radii(self.k, counts)
            for layer in islice(self._falling(points, radii, counts, stretch, view), n_layers):
                if self._has_more_cells(radii[layer.rows] / layer.bandwidth, most_cells):
                    break
                yield layer
        if shape.bend < c.CONVEX_BEND and shape.length < np.inf and not self.steps.any():
            points = np.zeros(own.shape)
            points[:, 0] = shape.along
            for depth, bandwidth in enumerate(AXIS_BANDWIDTHS):
                yield Layer(points, bandwidth, np.arange(len(rows)), part.units, ALONG_AXIS, depth)

    def _has_more_cells(self, radii: Floats, most: float) -> bool:
        return len(radii) > most and bool((radii.clip(max=1) ** self.near.dimension).sum() > most)

    def _falling(
        self, points: Floats, radii: Floats, counts: Floats, stretch: Floats, view: int
    ) -> Iterator[Layer]:
        """From the scale of the part, or of its sparsest few rows, to that of its densest."""
        order = np.argsort(radii)
        below = np.cumsum(counts[order])
        ranks = np.clip(below[-1] / 100, self.k + 1, 30), below[-1] - self.k
        densest, sparsest = radii[order[np.searchsorted(below, ranks)]]
        own = 0.6 * np.median(np.sqrt(np.einsum("ij,ij->i", points, points)))
        bandwidth, number, n_before = max(own, sparsest / 2), 0, 0
        steps = self.steps * stretch
        in_sheets = len(steps) == 3 and np.median(steps) < 0.9 * steps.max()
        finest = (FINEST_SHEET_SCALE if in_sheets else FINEST_GRID_SCALE) * steps.max()
        while bandwidth > max(densest / 1.1, finest):
            rows = np.flatnonzero(radii < ACTIVE_RADIUS * bandwidth)
            yield Layer(points, bandwidth, rows, stretch, view, number)
            # Between the scales of far outliers and of the rest, there is nothing to see.
            bandwidth /= 16 if len(rows) == n_before and bandwidth > 30 * own else SCALE_STEP
            number, n_before = number + 1, len(rows)

    def _stretches(self, points: Floats, units: Floats) -> Iterator[Floats]:
        """The factors of the columns in each view."""
        ordered, trim = np.sort(points, axis=0), len(points) // 20
        spreads, unstretched = ordered[-1 - trim] - ordered[trim], np.ones(points.shape[1])
        if (varying := spreads > 0).sum() < 2 or self.is_rigid:
            yield unstretched
            return
        yield units
        if _ratio((spreads * units)[varying]) > c.UNEQUAL_SPREADS:
            own = spreads.max() / np.where(varying, spreads, spreads.max())
            yield unstretched if own.max() < 1.5 else own


def _ratio(spreads: Floats) -> float:
    return spreads.max() / spreads.min()
