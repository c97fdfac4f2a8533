"""How firmly a point belongs to its cluster, and which points are noise.

A point's *spacing* is about the distance to its sixth neighbour. It is compared with the spacings
of its own cluster, so a sparse cluster is not noise. In the tail of a cluster ever fewer points
have ever wider spacings. A background shows as a second mode among them.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastms._stored import Uncached
from fastms._types import Floats, Indices
from fastms.core import compiled
from fastms.selection import calibration as c
from fastms.selection.valleys import deepest_valley

CORE_QUANTILE = 0.15
LOG_DENSITY_BANDWIDTH = 0.35


class Limits(NamedTuple):
    """For each cluster, as logs: the spacing of its core, and that beyond which lies noise."""

    cores: Floats
    cutoffs: Floats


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
    labels: Indices, spacings: Floats, weights: Floats, variances: Floats, dimension: float
) -> Limits:
    logs = np.log(spacings.clip(1e-300))
    cores = group_quantiles(labels, logs, weights, CORE_QUANTILE)
    # Each point counts once here, or a heavy one would make noise of the rest of its cluster.
    usual = group_quantiles(
        labels, logs, np.minimum(weights, np.quantile(weights, 0.9)), c.OUTLIER_QUANTILE
    )
    least_ratio = np.log(c.BACKGROUND_SPACING)
    cutoffs = np.maximum(usual, cores) + max(np.log(c.OUTLIER_RATIO) / dimension, least_ratio)
    rises = logs - cores[labels]
    errors, bottom, mode = background(rises, weights, variances, dimension)
    if errors > c.BACKGROUND_ERRORS and mode > least_ratio:
        level = np.median(logs[rises > bottom]) - (np.median(rises[rises > bottom]) - bottom)
        cutoffs = np.minimum(cutoffs, np.maximum(level, cores + least_ratio))
    return Limits(cores, cutoffs)


def background(
    rises: Floats, weights: Floats, variances: Floats, dimension: float
) -> tuple[float, float, float]:
    """The valley between the clusters and a second mode of the log spacings over their cores'."""
    low, high = 0.3 / dimension, min(float(rises.max()), 12.0)
    if high <= low:
        return 0.0, 0.0, 0.0
    return deepest_valley(
        rises, weights, variances, low, high, LOG_DENSITY_BANDWIDTH / min(dimension, 8)
    )
