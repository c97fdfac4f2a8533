"""A fitted sample in standard coordinates, and the sums over it that a field asks for."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastms._types import Floats, Indices
from fastms.core import compiled
from fastms.densities import costs
from fastms.densities.lattice import Masses, spread
from fastms.densities.sample import Sample, WeightedPoints, drawn_weights, fold


class Sums(NamedTuple):
    """At each query, with k, g and h as in `core/smooth.pxi`, over exp(−nearest / 2)."""

    kernel: Floats  # Σ w k
    slope: Floats  # Σ w g
    squares: Floats  # Σ w k², over exp(−nearest)
    scatter: Floats  # Σ w g r²
    nearest: Floats  # the least r² where a Gaussian sum was rescaled, otherwise 0
    first: Floats  # Σ w g (x − q)
    second: Floats  # Σ w h (x − q)(x − q)ᵀ

    def log_counts(self) -> tuple[Floats, Floats]:
        """log Σ w k and log Σ w k²."""
        with np.errstate(divide="ignore"):
            return np.log(self.kernel) - self.nearest / 2, np.log(self.squares) - self.nearest


def sum_over(
    sample: Sample,
    queries: Floats,
    power: int | None,
    order: int,
    tolerance: float,
    log_floors: Floats | None = None,
) -> Sums:
    scalars, first, second = compiled.smooth_sums(
        sample.tree, queries, power or 0, order, tolerance, log_floors
    )
    return Sums._make([*scalars.T, first, second])


def subsample_of(share: float, sample: Sample) -> Sample:
    weights = drawn_weights(sample.points, share * sample.all_weights())
    return Sample(sample.points[weights > 0], weights[weights > 0])


def add_sums(parts: Sequence[Sums]) -> Sums:
    """The sums over several sets of rows together."""
    nearest = np.min([part.nearest for part in parts], axis=0)
    totals = [np.zeros(values.shape) for values in parts[0]]
    for part in parts:
        scale = np.exp((nearest - part.nearest) / 2)
        factors = scale, scale, scale**2, scale, 0, scale[:, None], scale[:, None, None]
        for total, values, factor in zip(totals, part, factors, strict=True):
            total += values * factor
    return Sums(*totals)._replace(nearest=nearest)


class Rows(WeightedPoints):
    """Standard rows in memory. The lightest positive weight is 1."""

    in_memory = True  # `points` holds all n rows

    def __init__(self, points: Floats, weights: Floats | None) -> None:
        super().__init__(points, weights)
        self.n, self.d = points.shape

    @cached_property
    def total_weight(self) -> float:
        return float(self.n if self.weights is None else self.weights.sum())

    @cached_property
    def folded(self) -> tuple[Sample, Indices]:
        """The distinct rows of positive weight, and each row's place among them."""
        sample, places = fold(self.points, self.weights)
        if max(sample.points.max(), -sample.points.min()) >= 1e150:
            raise ValueError("The bandwidth is too small: X spans more than 1e150 of them.")
        return sample, places

    @cached_property
    def survey(self) -> costs.Survey:
        return costs.survey(self.points[costs.probe_rows(self.n)], self.n)

    def masses(self) -> Masses | None:
        """The rows spread on the lattice, or None if they need too many bricks."""
        return spread(self.points, self.weights, self.survey)

    def sums(
        self,
        queries: Floats,
        power: int | None,
        order: int,
        tolerance: float,
        log_floors: Floats | None = None,
    ) -> Sums:
        return sum_over(self.folded[0], queries, power, order, tolerance, log_floors)

    @property
    def n_distinct(self) -> int:
        return len(self.folded[0].points)

    def subsample(self, share: float) -> Sample:
        """Some of the rows, whose sums estimate this share of the full ones."""
        return subsample_of(share, self.folded[0])

    def window_sums(self, queries: Floats, radius: float) -> Floats:
        return self.folded[0].window_sums(queries, radius)

    def packed(self) -> Any:
        """What a pickle holds; see `unpacked`."""
        return self.points, self.weights


class SpreadRows(Rows):
    """The masses of many rows, and a few weighted points that stand for them off the lattice."""

    in_memory = False

    def __init__(self, points: Floats, weights: Floats, survey: tuple, masses: tuple) -> None:
        super().__init__(points, weights)
        self.survey, self._masses = costs.Survey(*survey), Masses(*masses)
        self.n = self.survey.n

    def masses(self) -> Masses:
        return self._masses

    def packed(self) -> Any:
        return self.points, self.weights, tuple(self.survey), tuple(self._masses)


def unpacked(stored: Any) -> Rows:
    if isinstance(stored, Rows):
        return stored
    return Rows(*stored) if len(stored) == 2 else SpreadRows(*stored)
