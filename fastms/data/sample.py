"""Weighted points in memory: a block of rows, or the distinct points that a k-d tree holds."""

import math
from functools import cached_property

import numpy as np

from fastms._stored import Uncached
from fastms._types import Floats, Indices
from fastms.core import compiled
from fastms.data.groups import group_means, group_weights

BAND_OCTAVES = 200  # the core keeps kernel values down to 2^−500 of the largest


class Sample(Uncached):
    """`weights` is None if each is 1. In a source, `start` is the number of the first row."""

    def __init__(self, points: np.ndarray, weights: Floats | None = None, start: int = 0) -> None:
        self.points, self.weights, self.start, self.n = points, weights, start, len(points)

    @classmethod
    def joined(cls, parts: list[Sample]) -> Sample:
        points = np.concatenate([part.points for part in parts])
        return cls(points, np.concatenate([part.all_weights() for part in parts]))

    def all_weights(self) -> Floats:
        return np.ones(self.n) if self.weights is None else self.weights

    @cached_property
    def total_weight(self) -> float:
        return float(self.n if self.weights is None else self.weights.sum())

    @cached_property
    def largest(self) -> float:
        """The greatest absolute coordinate."""
        return max(self.points.max(), -self.points.min())

    def take(self, rows: Indices) -> Sample:
        # `take` is several times faster, but would first copy points that are not contiguous.
        points = self.points.take(rows, 0) if self.points.flags.carray else self.points[rows]
        return Sample(points, None if self.weights is None else self.weights[rows])

    def counted(self) -> Sample:
        """The rows of positive weight."""
        if self.weights is None or self.weights.all():
            return self
        return self.take(np.flatnonzero(self.weights))

    @cached_property
    def distinct(self) -> tuple[Sample, Indices]:
        """The distinct rows of positive weight, and each row's place among them, or −1."""
        weights = self.weights
        points, places = compiled.group_rows(
            self.points, 0, None if weights is None else weights > 0
        )
        plain = weights is None and len(points) == self.n
        return Sample(points, None if plain else group_weights(places, weights)), places

    def deduplicated(self) -> Sample:
        """The distinct rows, in no more memory than they need."""
        return Sample(self.distinct[0].points.copy(), self.distinct[0].weights)

    def cell_means(self, side: float) -> Sample:
        """The mean and the weight of the rows in each cell of a grid."""
        places = compiled.group_rows(self.points, side, self.all_weights() > 0)[1]
        return Sample(*group_means(places, self.points, self.weights))

    def subsample(self, share: float) -> Sample:
        """Some of the rows, whose sums estimate this share of the full ones."""
        distinct = self.distinct[0]
        weights = drawn_weights(distinct.points, share * distinct.all_weights())
        return Sample(distinct.points, weights).counted()

    @cached_property
    def kdtree(self) -> compiled.KDTree:
        return compiled.KDTree(self.points, self.weights)

    @cached_property
    def bands(self) -> list[Sample]:
        """Parts of like weight, if weights span too far for one Gaussian sum; otherwise none."""
        if self.weights is None or self.weights.max() / 2.0**BAND_OCTAVES < self.weights.min():
            return []
        octaves = np.frexp(self.weights)[1]
        bands = (octaves - octaves.min()) // BAND_OCTAVES
        return [self.take(np.flatnonzero(bands == band)) for band in np.unique(bands)]

    @cached_property
    def by_squared_length(self) -> Sample:
        """With the weights w |x|²."""
        lengths2 = np.einsum("ij,ij->i", self.points, self.points)
        with np.errstate(over="ignore"):
            return Sample(self.points, self.all_weights() * lengths2)

    def window_sums(self, queries: Floats, radius: float) -> Floats:
        """Rows (Σ w x, Σ w) over the points within `radius` of each query."""
        return compiled.window_sums(self.kdtree, queries, radius)


def as_rows(X: np.ndarray) -> Floats:
    """X in the layout that the core takes; X itself if it has that layout."""
    return np.require(X, np.float64, ["C", "A", "E"])


def safe_unit(length: float, points: Floats) -> float:
    """A power of two to divide by, without rounding, so that squares of `length` stay in range."""
    if 1e-6 < length < 1e6:
        return 1.0
    largest = max(points.max(), -points.min())
    return math.ldexp(1.0, math.frexp(max(length or largest, largest * 1e-100))[1] - 1)


def drawn_weights(points: Floats, expected: Floats) -> Floats:
    """Weights of 0 or at least 1, with these expectations. The points' hashes draw the lots."""
    # Climbs begin with the rows of least hash, which must not all be drawn.
    return np.where(1 - compiled.hash_rows(points) < expected, np.maximum(expected, 1), 0)
