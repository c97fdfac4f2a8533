"""Rows held in memory, with repeats folded into weights, and the tree that sums over them."""

import math
from functools import cached_property

import numpy as np

from fastms._stored import Uncached
from fastms._types import Floats, Indices
from fastms.core import compiled
from fastms.densities.groups import group_weights

BAND_OCTAVES = 200  # the core keeps kernel values down to 2^−500 of the largest


def as_rows(X: np.ndarray) -> Floats:
    """X in the layout that the core takes; X itself if it has that layout."""
    return np.require(X, np.float64, ["C", "A", "E"])


def as_counts(weights: Floats) -> Floats:
    """Weights as a rule sees them: whole ones as they are, others scaled to average 1."""
    if (weights == np.rint(weights)).all():
        return weights
    relative = weights / weights.max()
    return relative * (np.count_nonzero(weights) / relative.sum())


def safe_unit(length: float, points: Floats) -> float:
    """A power of two to divide by, without rounding, so that squares of `length` stay in range."""
    if 1e-6 < length < 1e6:
        return 1.0
    largest = max(points.max(), -points.min())
    return math.ldexp(1.0, math.frexp(max(length or largest, largest * 1e-100))[1] - 1)


class WeightedPoints:
    """`weights` is None if each is 1."""

    def __init__(self, points: Floats, weights: Floats | None) -> None:
        self.points = points
        self.weights = weights

    def all_weights(self) -> Floats:
        return np.ones(len(self.points)) if self.weights is None else self.weights


class Sample(WeightedPoints, Uncached):
    """Distinct points of positive weight."""

    @cached_property
    def tree(self) -> compiled.Tree:
        return compiled.Tree(self.points, self.weights)

    @cached_property
    def bands(self) -> list["Sample"]:
        """Parts of like weight, if weights span too far for one Gaussian sum; otherwise none."""
        if self.weights is None or self.weights.max() / 2.0**BAND_OCTAVES < self.weights.min():
            return []
        octaves = np.frexp(self.weights)[1]
        bands = (octaves - octaves.min()) // BAND_OCTAVES
        return [Sample(self.points[bands == b], self.weights[bands == b]) for b in np.unique(bands)]

    @cached_property
    def by_squared_length(self) -> "Sample":
        """With the weights w |x|²."""
        lengths2 = np.einsum("ij,ij->i", self.points, self.points)
        with np.errstate(over="ignore"):
            return Sample(self.points, self.all_weights() * lengths2)

    def window_sums(self, queries: Floats, radius: float) -> Floats:
        """Rows (Σ w x, Σ w) over the points within `radius` of each query."""
        return compiled.window_sums(self.tree, queries, radius)


def drawn_weights(points: Floats, expected: Floats) -> Floats:
    """Weights of 0 or at least 1, with these expectations. The points' hashes draw the lots."""
    # Climbs begin with the rows of least hash, which must not all be drawn.
    return np.where(1 - compiled.hash_rows(points) < expected, np.maximum(expected, 1), 0)


def fold(rows: Floats, weights: Floats | None) -> tuple[Sample, Indices]:
    """The sample of these rows, and each row's place in it: −1 for a weight of 0."""
    points, places = compiled.group_rows(rows, 0, None if weights is None else weights > 0)
    plain = weights is None and len(points) == len(rows)
    return Sample(points, None if plain else group_weights(places, weights)), places
