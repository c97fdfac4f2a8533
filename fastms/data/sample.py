"""Weighted points in memory: a block of rows, or the distinct points that a k-d tree holds."""

import math
from functools import cached_property

import numpy as np

from fastms._stored import Uncached
from fastms._types import Floats, Indices
from fastms.core import compiled
from fastms.data.groups import group_means, group_weights

BAND_OCTAVES = 200  # the core keeps kernel values down to 2^−500 of the largest
HEIGHT_OCTAVES = 64  # that the heights s⁻ᵈ of the kernels in one k-d tree may span
LEAST_LOG_WEIGHT = -650  # in a flat window, which is not rescaled


class Sample(Uncached):
    """In a source, `start` is the number of the first row.

    `scales` says how many bandwidths wide each row's kernel is. It and `weights` are None if each
    is 1.
    """

    def __init__(
        self,
        points: np.ndarray,
        weights: Floats | None = None,
        start: int = 0,
        scales: Floats | None = None,
    ) -> None:
        self.points, self.weights, self.start, self.n = points, weights, start, len(points)
        self.scales = scales

    @classmethod
    def joined(cls, parts: list[Sample]) -> Sample:
        points = np.concatenate([part.points for part in parts])
        weights, scales = np.concatenate([part.all_weights() for part in parts]), None
        if any(part.scales is not None for part in parts):
            scales = np.concatenate([part.all_scales() for part in parts])
        return cls(points, weights, scales=scales)

    def all_weights(self) -> Floats:
        return np.ones(self.n) if self.weights is None else self.weights

    def all_scales(self) -> Floats:
        return np.ones(self.n) if self.scales is None else self.scales

    def with_scales(self, scales: Floats | None) -> Sample:
        return Sample(self.points, self.weights, self.start, scales)

    def in_unit(self, unit: float) -> Sample:
        """With the points and the scales divided by `unit`."""
        if unit == 1:
            return self
        return Sample(self.points / unit, self.weights, self.start, self.all_scales() / unit)

    @cached_property
    def scale_range(self) -> tuple[float, float]:
        """The least and the greatest scale of a row of positive weight."""
        if self.scales is None:
            return 1.0, 1.0
        scales = self.scales if self.weights is None else self.scales[self.weights > 0]
        return float(scales.min(initial=np.inf)), float(scales.max(initial=0))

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
        weights, scales = (None if a is None else a[rows] for a in (self.weights, self.scales))
        return Sample(points, weights, scales=scales)

    def counted(self) -> Sample:
        """The rows of positive weight."""
        if self.weights is None or self.weights.all():
            return self
        return self.take(np.flatnonzero(self.weights))

    @cached_property
    def distinct(self) -> tuple[Sample, Indices]:
        """The distinct rows of positive weight, and each row's place among them, or −1.

        Rows that differ in scale alone are distinct.
        """
        weights, scales = self.weights, self.scales
        keys = self.points if scales is None else np.column_stack([self.points, scales])
        points, places = compiled.group_rows(keys, 0, None if weights is None else weights > 0)
        if scales is not None:
            points, scales = points[:, :-1].copy(), points[:, -1].copy()
        plain = weights is None and len(points) == self.n
        return Sample(points, None if plain else group_weights(places, weights), 0, scales), places

    def deduplicated(self) -> Sample:
        """The distinct rows, in no more memory than they need."""
        distinct = self.distinct[0]
        return Sample(distinct.points.copy(), distinct.weights, scales=distinct.scales)

    def cell_means(self, side: float) -> Sample:
        """The mean and the weight of the rows in each cell of a grid."""
        places = compiled.group_rows(self.points, side, self.all_weights() > 0)[1]
        return Sample(*group_means(places, self.points, self.weights))

    def subsample(self, share: float) -> Sample:
        """Some of the rows, whose sums estimate this share of the full ones."""
        distinct = self.distinct[0]
        weights = drawn_weights(distinct.points, share * distinct.all_weights())
        return Sample(distinct.points, weights, scales=distinct.scales).counted()

    @cached_property
    def kdtree(self) -> compiled.KDTree:
        """If there are scales, it is only for one of the bands of `by_scale`."""
        if self.scales is None:
            return compiled.KDTree(self.points, self.weights)
        shapes = np.column_stack([self.scales**-2, self.scales ** -self.points.shape[1]])
        return compiled.KDTree(self.points, self.all_weights() * shapes[:, 1], shapes=shapes)

    @cached_property
    def by_scale(self) -> list[tuple[float, Sample]]:
        """Bands of like scale, each within an octave: its widest scale, and it in that unit."""
        scales, d = self.all_scales(), self.points.shape[1]
        mantissas, octaves = np.frexp(scales)
        parts = math.ceil(d / HEIGHT_OCTAVES)
        numbers = parts * octaves + (parts * np.log2(2 * mantissas)).astype(int).clip(max=parts - 1)
        bands = []
        for number in np.flatnonzero(np.bincount(numbers)):
            band = self.take(np.flatnonzero(numbers == number))
            least, unit = band.scale_range
            band = band.in_unit(unit)
            bands.append((unit, band if least < unit else band.with_scales(None)))
        return bands

    @cached_property
    def lifted(self) -> Sample:
        """Rows with scales up to 1, as rows with one more feature and no scales.

        A row that is lifted by √(1 − s²) has a window of radius s on the original space. Its
        Epanechnikov kernel there, with the weight w s⁻⁽ᵈ⁺²⁾, is the one of scale s.
        """
        scales, d = self.all_scales(), self.points.shape[1]
        points = np.column_stack([self.points, np.sqrt(1 - scales**2)])
        return Sample(points, self.all_weights() * scales ** -(d + 2))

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
        """Rows (Σ w x, Σ w) over the points within `radius` of each query.

        With scales, the radius is in each point's own, and the weights carry s⁻⁽ᵈ⁺²⁾.
        """
        if self.scales is None:
            return compiled.window_sums(self.kdtree, queries, radius)
        m, d = queries.shape
        check_flat_weights(self.scale_range[1], d)
        sums = np.zeros((m, d + 1))
        for unit, band in self.by_scale:
            own = band.lifted.window_sums(np.column_stack([queries / unit, np.zeros(m)]), radius)
            sums[:, :d] += own[:, :d] * unit ** -(d + 1)
            sums[:, d] += own[:, -1] * unit ** -(d + 2)
        return sums


def check_flat_weights(ratio: float, d: int) -> None:
    if -(d + 2) * math.log(ratio) < LEAST_LOG_WEIGHT:
        raise ValueError(
            f"sample_scale spans too much for the Epanechnikov kernel in {d} dimensions: at most a "
            f"factor of {math.exp(-LEAST_LOG_WEIGHT / (d + 2)):.3g}. Use another kernel."
        )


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
