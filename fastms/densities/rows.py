"""A fitted sample in standard coordinates, and the sums over it that a field asks for."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastms._types import Floats, Indices
from fastms.core import compiled
from fastms.densities import costs
from fastms.densities.lattice import Masses, add_masses, spread
from fastms.densities.sample import Sample, fold


class Sums(NamedTuple):
    """At each query, with k, g and h as in `core/smooth.pxi`, over exp(−nearest / 2)."""

    kernel: Floats  # Σ w k
    slope: Floats  # Σ w g
    squares: Floats  # Σ w k², over exp(−nearest)
    scatter: Floats  # Σ w g r²
    nearest: Floats  # the least r² for the Gaussian, otherwise 0
    first: Floats  # Σ w g (x − q)
    second: Floats  # Σ w h (x − q)(x − q)ᵀ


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
    return Sums(*scalars.T, first, second)  # type: ignore[call-arg]


class Rows:
    """`points` gives standard float64 rows when indexed. The lightest weight is 1."""

    def __init__(self, points: Any, weights: Floats | None) -> None:
        self.points = points
        self.weights = weights
        self.n, self.d = points.shape

    @cached_property
    def total_weight(self) -> float:
        return float(self.n if self.weights is None else self.weights.sum())

    @cached_property
    def folded(self) -> tuple[Sample, Indices]:
        """The distinct rows of positive weight, and each row's place among them."""
        sample, places = fold(self.points[:], self.weights)
        if max(sample.points.max(), -sample.points.min()) >= 1e150:
            raise ValueError("The bandwidth is too small: X spans more than 1e150 of them.")
        return sample, places

    @cached_property
    def survey(self) -> costs.Survey:
        return costs.survey(self.points[costs.probe_rows(self.n)], self.n)

    def blocks(self) -> Iterator[slice]:
        size = self.n if isinstance(self.points, np.ndarray) else costs.BLOCK_ROWS
        return (slice(start, start + size) for start in range(0, self.n, size))

    def masses(self) -> Masses | None:
        """The rows spread on the lattice, or None if they need too many bricks."""
        total = None
        for block in self.blocks():
            weights = None if self.weights is None else self.weights[block]
            part = spread(self.points[block], weights, self.survey)
            if part is None:
                return None
            total = part if total is None else add_masses([total, part])
        return total

    def sums(
        self,
        queries: Floats,
        power: int | None,
        order: int,
        tolerance: float,
        log_floors: Floats | None = None,
    ) -> Sums:
        return sum_over(self.folded[0], queries, power, order, tolerance, log_floors)

    def window_sums(self, queries: Floats, radius: float) -> Floats:
        return self.folded[0].window_sums(queries, radius)
