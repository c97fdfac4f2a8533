"""The search up to three dimensions: split at the clearest scale, then search each part again.

Every part gets its own layers: its rows at falling bandwidths, in the data's units and, if its
columns differ much in spread, in those of their spreads. Gaps are split first, so that a long thin
cluster is alone by the time that its chance dips are judged.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import digamma, gammaln

from fastms._types import Floats, Indices
from fastms.core import compiled, threads
from fastms.modes.graphs import components, highest_forest
from fastms.selection import calibration as c
from fastms.selection import chance
from fastms.selection.partition import Partition, Request
from fastms.selection.sketch import Sketch, sketch
from fastms.selection.spacing import Neighbourhoods
from fastms.tree.crossings import crossings
from fastms.tree.landmarks import Landmarks

SCALE_STEP = 2**0.5
NEIGHBOURS = 6
ACTIVE_RADIUS = 6.0  # in bandwidths; a row whose neighbours are farther is left out of a layer
FINEST_GRID_SCALE = 0.6  # in steps of a rounded column
LEAST_ERRORS = 0.3
LEAST_FORCED_SHARE = 0.1  # of a part, on the smaller side of a split that `n_clusters` asks for


class Layer(NamedTuple):
    part: int
    rows: Indices  # its places in the part
    points: Floats  # the whole part, in this layer's units but for the bandwidth
    bandwidth: float
    coarser: int  # how many layers back to read the dimension, where thick curves look thin


class Split(NamedTuple):
    margin: float  # its evidence, less what is needed
    labels: Indices
    margins: Floats  # for each label


class ScaleSpace:
    """`units` are those of the points' columns, and `steps` their rounding, in the data's units."""

    def __init__(
        self, points: Floats, weights: Floats, observation: Floats, units: Floats, steps: Floats
    ) -> None:
        self.points, self.weights, self.counts = points, weights, weights / observation
        self.units, self.steps = units / units.max(), steps / units.max()
        self.plain = bool((weights == weights[0]).all() and (self.counts == 1).all())
        self.variances = weights * observation
        self.near = Neighbourhoods(points, NEIGHBOURS)
        self.k = int(np.clip(np.log2(len(points)) - 3, 2, NEIGHBOURS))
        self.radii = self.near.radii(self.k, self.counts)
        self.error_scale = (
            c.EVEN_SPACING**-0.6 if self.plain and self.near.are_evenly_spaced else 1.0
        )

    def first_evidence(self) -> float:
        """What the first split has beyond the threshold."""
        return self._splits([np.arange(len(self.points))], c.FIRST_EVIDENCE)[0].margin

    def search(self, request: Request) -> Partition:
        n = len(self.points)
        labels, parts, finished = np.zeros(n, np.int64), [np.arange(n)], []
        # After each round: every row's part, and the margin of the split that made that part.
        history: list[tuple[Indices, Floats]] = []
        while parts:
            needed = (c.LATER_EVIDENCE if history else c.FIRST_EVIDENCE) + request.extra_evidence
            finished += zip(parts, self._splits(parts, needed), strict=True)
            chosen = [each for each in finished if each[1].margin > 0]
            if not chosen and labels.max() + 1 < request.least_clusters:
                finished = [(rows, self._forced(rows, split)) for rows, split in finished]
                chosen = sorted(
                    (each for each in finished if each[1].labels.any()),
                    key=lambda each: -each[1].margin,
                )
                chosen = chosen[: (request.least_clusters - labels.max()) // 2]
            finished = (
                [each for each in finished if not any(each is other for other in chosen)]
                if len(chosen) < 64
                else [each for each in finished if each[1].margin <= 0]
            )
            parts, margins = [], np.zeros(n)
            for rows, split in chosen:
                labels[rows] = np.where(split.labels > 0, labels.max() + split.labels, labels[rows])
                margins[rows] = split.margins[split.labels] + request.extra_evidence
                order = np.argsort(split.labels, kind="stable")
                parts += np.split(rows[order], np.cumsum(np.bincount(split.labels))[:-1])
            history.append((labels.copy(), margins))
        return self._linked(labels, history)

    def _splits(self, parts: list[Indices], needed: float) -> list[Split]:
        """The best split of each part, though its margin may be negative."""
        layers = [
            layer for number, rows in enumerate(parts) for layer in self._layers(number, rows)
        ]
        splits = [Split(-np.inf, np.zeros(len(rows), np.int64), np.zeros(1)) for rows in parts]
        if not layers:
            return splits
        sizes = [len(layer.rows) for layer in layers]
        rows = np.concatenate([parts[layer.part][layer.rows] for layer in layers])
        points = np.concatenate([layer.points[layer.rows] / layer.bandwidth for layer in layers])
        weights, variances = (
            (None, None) if self.plain else (self.weights[rows], self.variances[rows])
        )
        found = sketch(points, np.repeat(np.arange(len(layers)), sizes), weights, variances)

        own = np.repeat(np.arange(len(layers)), np.diff(found.firsts))
        dimensions = found.dimensions[np.arange(len(layers)) - [layer.coarser for layer in layers]]
        errors = found.errors * self.error_scale
        surprise = chance.surprises(errors, found.borders, found.windows[own], dimensions[own])
        options: dict[int, list[tuple[int, bool, chance.Verdict]]] = {}
        for number in np.unique(own[errors > 2 * LEAST_ERRORS]).tolist():
            for only_gaps, verdict in self._verdicts(found, surprise, number):
                options.setdefault(layers[number].part, []).append((number, only_gaps, verdict))

        basins = np.split(found.basins, np.cumsum(sizes)[:-1])
        for part, verdicts in options.items():
            least = needed + self._shape_cost(parts[part])
            number, _, verdict = max(verdicts, key=lambda each: _preference(*each[1:], least))
            labels = _labels(found, number, verdict.modes, basins[number], layers[number])
            margin = verdict.evidence - least
            margins = np.append(
                np.inf,
                np.maximum(verdict.margins, 1e-6)
                if margin > 0
                else np.minimum(verdict.margins, margin),
            )
            splits[part] = Split(margin, labels, margins)
        return splits

    def _verdicts(
        self, found: Sketch, surprise: Floats, layer: int
    ) -> Iterator[tuple[bool, chance.Verdict]]:
        first, end = found.firsts[layer : layer + 2]
        modes = first + np.flatnonzero(found.errors[first:end] > LEAST_ERRORS)
        least = -np.log(max(found.windows[layer] / c.WINDOWS_A_MODE, 1))
        for only_gaps, some in (False, modes), (True, modes[found.falls[modes] >= c.GAP_FALL]):
            if len(some):
                verdict = chance.judge(surprise[some], least)
                yield only_gaps, verdict._replace(modes=some[verdict.modes])

    def _layers(self, part: int, rows: Indices) -> Iterator[Layer]:
        counts = self.counts[rows]
        if len(rows) < 2 or counts.sum() < 2 * self.k + 2:
            return
        own = self.points[rows] - np.median(self.points[rows], axis=0)
        for stretch in self._stretches(own):
            points, radii = own * stretch, self.radii[rows]
            if np.ptp(stretch):
                radii = Neighbourhoods(points, self.k).radii(self.k, counts)
            order = np.argsort(radii)
            enough = np.clip(counts.sum() / 100, self.k + 1, 30)
            finest = radii[order[np.searchsorted(np.cumsum(counts[order]), enough)]] / 1.1
            finest = max(finest, FINEST_GRID_SCALE * (self.steps / self.units * stretch).max())
            widest = 0.6 * np.median(np.sqrt(np.einsum("ij,ij->i", points, points)))
            bandwidth, number = max(widest, radii[order[-min(self.k + 1, len(rows))]] / 2), 0
            before = 0
            while bandwidth > finest:
                active = np.flatnonzero(radii < ACTIVE_RADIUS * bandwidth)
                yield Layer(part, active, points, bandwidth, min(number, 2))
                # Between the scales of a far outlier and of the rest, there is nothing to see.
                is_empty = len(active) == before and bandwidth > 30 * widest
                bandwidth, number, before = (
                    bandwidth / (16 if is_empty else SCALE_STEP),
                    number + 1,
                    len(active),
                )

    def _stretches(self, points: Floats) -> Iterator[Floats]:
        """The factors of the columns in each view of a part: as they come, and standardised."""
        spreads = np.diff(np.quantile(points, [0.05, 0.95], axis=0), axis=0)[0]
        varying = spreads > 0
        as_given = (spreads * self.units)[varying]
        if len(as_given) < 2:
            yield np.ones(len(spreads))
            return
        yield self.units
        if as_given.max() > c.UNEQUAL_SPREADS * as_given.min():
            is_so_already = spreads[varying].max() < 1.5 * spreads[varying].min()
            yield (
                np.ones(len(spreads))
                if is_so_already
                else np.where(varying, spreads.max(), 1) / np.where(varying, spreads, 1)
            )

    @threads.serial_blas()
    def _shape_cost(self, rows: Indices) -> float:
        """Smoothing makes valleys of bends and necks, and a long shape gives chance more room."""
        points, d = self.points[rows], self.points.shape[1]
        variances = np.linalg.eigvalsh(np.atleast_2d(np.cov(points.T)))
        variances = variances[variances > 1e-12 * variances[-1]]
        if (d := len(variances)) < 2:
            return c.LONG_COST
        # The normal distribution's entropy, less Kozachenko and Leonenko's estimate of the part's.
        log_ball = d / 2 * np.log(np.pi) - gammaln(d / 2 + 1)
        entropy = (
            d * np.log(self.radii[rows]).mean() + log_ball + np.log(len(rows)) - digamma(self.k)
        )
        excess = np.log(2 * np.pi * np.e * variances).sum() / 2 - entropy
        length = np.log(variances[-1] / variances[0]) / 2
        return float(
            c.BENT_COST * np.clip((excess - 0.28) / 0.4, 0, 1)
            + c.LONG_COST * np.clip(length - 1, 0, 1)
        )

    @threads.serial_blas()
    def _forced(self, rows: Indices, split: Split) -> Split:
        """The best split, if it parts more than strays. Otherwise halves along the longest axis."""
        sizes = np.sort(np.bincount(split.labels, self.weights[rows]))
        if len(rows) < 2 or sizes[:-1].sum() > LEAST_FORCED_SHARE * sizes.sum():
            return split
        points = self.points[rows] - self.points[rows].mean(axis=0)
        along = points @ np.linalg.eigh(points.T @ points)[1][:, -1]
        labels = (along > np.median(along) * (len(rows) > 3)).astype(np.int64)
        margin = (
            -100 / np.log(2 + np.einsum("ij,ij->", points, points) / np.median(self.radii) ** 2)
            - 20
        )
        return Split(margin, labels, np.array([np.inf, margin]))

    def _linked(self, labels: Indices, history: list[tuple[Indices, Floats]]) -> Partition:
        """A link between neighbouring clusters has the margin of the split that parted them."""
        if not labels.any():
            return Partition(labels, np.empty((0, 2), np.int64), np.empty(0))
        near = np.column_stack(
            [np.arange(len(labels)).repeat(self.near.k), self.near.numbers.ravel()]
        )
        pairs, guesses = crossings(
            Landmarks(self.points, labels), near, -np.log(self.radii), np.median(self.radii)
        )
        margins = np.full(len(pairs), np.nan)
        for parts, own in history:
            parted = np.isnan(margins) & (parts[pairs[:, 0]] != parts[pairs[:, 1]])
            margins[parted] = own[pairs[parted]].min(axis=1)
        order = np.lexsort((-guesses, margins))
        kept = order[highest_forest(labels[pairs[order]], -np.arange(len(order), dtype=np.float64))]
        return Partition(labels, pairs[kept], chance.significances(margins[kept]))


def _preference(only_gaps: bool, verdict: chance.Verdict, least: float) -> tuple[int, float]:
    if verdict.evidence <= least:
        return 0, verdict.evidence
    if only_gaps:
        return 2 if verdict.evidence > least + c.LATER_EVIDENCE else 0, verdict.clarity - 1e9
    return 1, verdict.clarity


def _labels(found: Sketch, number: int, kept: Indices, basins: Indices, layer: Layer) -> Indices:
    """0 for the cluster of the highest mode, then one for each kept mode."""
    first, end = found.firsts[number : number + 2]
    kept, merged = np.append(first, kept) - first, np.ones(end - first, bool)
    merged[kept] = False
    groups = components(found.sides[first:end][merged] - first, end - first)
    table = np.full(end - first, -1)
    table[groups[kept]] = np.arange(len(kept))
    labels = np.full(len(layer.points), -1)
    labels[layer.rows] = table[groups[basins - first]]
    if len(strays := np.flatnonzero(labels < 0)):
        placed = np.flatnonzero(labels >= 0)
        nearest = compiled.nearest(compiled.KDTree(layer.points[placed]), layer.points[strays])[0]
        labels[strays] = labels[placed[nearest]]
    return labels
