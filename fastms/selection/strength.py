"""How firmly a point belongs to its cluster, and which points are noise.

A point's *spacing* is about the distance to its sixth neighbour. It is compared with the spacings
of its own cluster, so a sparse cluster is not noise. Along the tail of a cluster, however heavy,
the number of points falls steadily with the log spacing. A background makes that fall level off.
"""

from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

from fastms._stored import Uncached
from fastms._types import Floats, Indices
from fastms.core import compiled
from fastms.data.groups import group_means
from fastms.selection import calibration as c
from fastms.selection.landmarks import Landmarks
from fastms.selection.ties import ADJACENT

CORE_QUANTILE, LEAST_CORE = 0.15, 8
MOST_DIMENSIONS = 6  # beyond it, spacings vary more with a point's noise than with the density
# In log density: the bins of its histogram, their smoothing, and the reaches of a bend in it.
BIN, SMOOTHING, REACHES = 0.1, 0.25, (0.8, 1.4, 2.4)
DEEPEST_TAIL = 30.0


class Limits(NamedTuple):
    """For each cluster, as logs: the spacing of its core, and that beyond which lies noise."""

    cores: Floats
    cutoffs: Floats
    background: float  # the log spacing at which one begins, or inf


class Anchors(Uncached):
    """Labelled points. A query takes the label of the nearest, and its spacing or the distance."""

    def __init__(
        self,
        points: Floats,
        labels: Indices,
        spacings: Floats,
        rates: Floats,
        cores: Floats,
        cutoffs: Floats,
    ) -> None:
        """`rates` turn a distance from each point into a spacing among all the rows."""
        self.points, self.labels, self.spacings, self.rates = points, labels, spacings, rates
        self.cores, self.cutoffs = cores, cutoffs

    def exported(self) -> dict[str, np.ndarray]:
        return self.__getstate__()

    def assign(self, queries: Floats, with_noise: bool) -> Indices:
        nearest, gaps2 = compiled.nearest(self._kdtree, queries)
        labels = self.labels.take(nearest)
        if with_noise:
            labels[gaps2 > self._reaches2.take(nearest)] = -1
        return labels

    def closeness(self, queries: Floats) -> Floats:
        """The spacing of the cluster's core over that of each query."""
        nearest, gaps2 = compiled.nearest(self._kdtree, queries)
        spacings = np.maximum(self.spacings[nearest], np.sqrt(gaps2) * self.rates[nearest])
        return np.exp(self.cores[self.labels[nearest]] - np.log(spacings.clip(1e-300))).clip(1e-300)

    @cached_property
    def _kdtree(self) -> compiled.KDTree:
        return compiled.KDTree(self.points, summed=False)

    @cached_property
    def _reaches2(self) -> Floats:
        cutoffs = np.exp(self.cutoffs[self.labels].clip(max=300))
        return np.where(self.spacings > cutoffs, -1, (cutoffs / self.rates) ** 2)


def anchors_for(marks: Landmarks, labels: Indices) -> tuple[Anchors, float]:
    """The landmarks themselves, and the `background` of their `Limits`."""
    if marks.n == 1:
        ones = np.ones(1)
        return Anchors(marks.points, labels, ones, ones, np.zeros(1), np.inf * ones), np.inf
    rows, near = marks.unrounded
    copies, rates = np.bincount(rows), np.ones(len(rows))
    if marks.is_sample:
        observation = marks.observation[rows]
        rates = (observation.min() / near.means(observation)) ** (1 / near.dimension)
    spacings = near.radii(near.rank, (marks.counts / copies)[rows], marks.is_bar[rows]) * rates
    weights = (marks.weights / copies)[rows]
    # A category is not spread, and leaves some rows crowded together and others apart.
    least = 0.0 if marks.steps.all() else ADJACENT * marks.steps.max()
    cores, cutoffs, background = limits(labels[rows], spacings, weights, near.dimension, least)
    if len(rows) > marks.n:
        spacings = np.exp(np.bincount(rows, np.log(spacings)) / copies)
    rates = rates[np.cumsum(copies) - copies]
    if step := marks.steps.max():  # the next node of the grid is no outlier
        rates = np.minimum(rates, np.exp(cutoffs[labels]) / (ADJACENT * step))
    return Anchors(marks.points, labels, spacings, rates, cores, cutoffs), background


def anchors_at_means(marks: Landmarks, labels: Indices, pieces: Indices) -> Anchors:
    """The means of the landmarks' `pieces`, which are fewer and less noisy than the landmarks."""
    places = compiled.group_rows(np.column_stack([pieces, labels]).astype(np.float64))[1]
    means = group_means(places, marks.points, marks.weights)[0]
    own = np.empty(len(means), np.int64)
    own[places] = labels
    gaps = np.sqrt(compiled.nearest(compiled.KDTree(means), marks.points)[1])
    cores, cutoffs, _ = limits(labels, gaps, marks.weights, marks.near.dimension)
    return Anchors(means, own, np.zeros(len(own)), np.ones(len(own)), cores, cutoffs)


def group_quantiles(labels: Indices, values: Floats, weights: Floats, share: float) -> Floats:
    order = np.lexsort((values, labels))
    totals = np.bincount(labels, weights)
    marks = np.cumsum(totals) - (1 - share) * totals
    ends = np.cumsum(np.bincount(labels))
    places = np.searchsorted(np.cumsum(weights[order]), marks).clip(
        np.append(0, ends[:-1]), ends - 1
    )
    return values[order[places]]


def limits(
    labels: Indices, spacings: Floats, weights: Floats, dimension: float, least: float = 0.0
) -> Limits:
    """No spacing under the `least` makes noise."""
    logs = np.log(spacings.clip(1e-300))
    cores = group_quantiles(labels, logs, weights, CORE_QUANTILE)
    # Each point counts once here, or a heavy one would make noise of the rest of its cluster.
    usual = group_quantiles(
        labels, logs, np.minimum(weights, np.quantile(weights, 0.9)), c.OUTLIER_QUANTILE
    )
    least_ratio = np.log(c.BACKGROUND_SPACING)
    cutoffs = np.maximum(usual, cores) + max(np.log(c.OUTLIER_RATIO) / dimension, least_ratio)
    rises = logs - cores[labels]
    filled = min(dimension, MOST_DIMENSIONS)
    bend = _levelling(rises * filled, weights, needs_valley=dimension > 3) / filled
    level = np.inf
    if (beyond := rises > bend).any() and np.median(spacings[beyond]) >= least:
        level = np.median(logs[beyond]) - (np.median(rises[beyond]) - bend)
        # The background around a small cluster may far outnumber it, and is no part of its core.
        is_dense = np.bincount(labels, logs < level - least_ratio) >= LEAST_CORE
        inner = weights * ((logs < level) | ~is_dense[labels])
        cores = group_quantiles(labels, logs, inner, CORE_QUANTILE)
        cutoffs = np.minimum(cutoffs, np.maximum(level, cores + least_ratio))
    return Limits(cores, cutoffs.clip(np.log(least + 1e-300)), level)


def _levelling(falls: Floats, weights: Floats, needs_valley: bool) -> float:
    """How far below the cores the log density's histogram is most surely convex, or inf."""
    n_bins = int(DEEPEST_TAIL / BIN)
    bins = (falls / BIN + 11).clip(0, n_bins).astype(np.int64)

    def smoothed(masses: Floats) -> Floats:
        histogram = np.bincount(bins, masses, n_bins + 1)[1:-1]
        return gaussian_filter1d(histogram, SMOOTHING / BIN, mode="constant")

    # Half an observation in every window keeps the logs of empty ones finite.
    window, unit = 2 * np.sqrt(np.pi) * SMOOTHING / BIN, weights.min()
    sums = window * smoothed(weights) + unit / 2
    logs, noise = np.log(sums), (window * smoothed(weights**2) + unit**2 / 2) / sums**2
    best, place = c.BACKGROUND_ERRORS, np.inf
    for left, right in product(np.rint(np.array(REACHES) / BIN).astype(int), repeat=2):
        at, share = np.arange(10 + left, n_bins - 1 - right), left / (left + right)
        chord = (1 - share) * logs[at - left] + share * logs[at + right]
        depths = (np.minimum(logs[at - left], logs[at + right]) if needs_valley else chord) - logs[
            at
        ]
        spread = (1 - share) ** 2 * noise[at - left] + share**2 * noise[at + right]
        errors = depths / np.sqrt(spread + noise[at] * np.exp(-depths.clip(0) / 2))
        errors[(depths < c.BACKGROUND_DEPTH) | (noise[at + right] > 1 / 5)] = 0
        errors[logs[at + right] - logs[at] < c.BACKGROUND_SLOPE * right * BIN] = 0
        if errors.max() > best:
            best, place = errors.max(), (at[errors.argmax()] - 9.5) * BIN
    return place
