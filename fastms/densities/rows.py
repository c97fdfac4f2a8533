"""A fitted sample in standard coordinates, and the sums over it that a field asks for."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastms._types import Floats, Indices
from fastms.core import compiled
from fastms.densities import costs
from fastms.densities.lattice import Masses, spread
from fastms.densities.patches import Patches
from fastms.densities.sample import Sample, WeightedPoints, drawn_weights, fold

# The share by which what stands for rows may miss their sum. With what a tree may drop, it is
# under the 1e-4 of a log density.
STAND_IN_TOLERANCE = 7e-5
ROUGH_ERROR = 0.1  # boxes that may be further off than this do no better than their means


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
    if power is None and sample.bands:
        arguments = queries, power, order, tolerance, log_floors
        return add_sums([sum_over(band, *arguments) for band in sample.bands])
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
            # Squared distances of 1e300 overflow, in sums that nothing reads so far out.
            with np.errstate(over="ignore", invalid="ignore"):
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
    """The masses of many rows, and their digest for sums off the lattice: some rows, and boxes.

    `points` holds those rows and the means of the boxes. Unless it is `strict`, a sum that the
    boxes cannot vouch for is that of their means.
    """

    in_memory = False

    def __init__(
        self, kept: tuple, patches: tuple | None, survey: tuple, masses: tuple, strict: bool = True
    ) -> None:
        self._kept, self._patches = Sample(*kept), Patches(*patches) if patches else None
        parts = [kept, self._patches.means()] if self._patches else [kept]
        super().__init__(*map(np.concatenate, zip(*parts, strict=True)))
        self.survey, self._masses, self.strict = costs.Survey(*survey), Masses(*masses), strict
        self.n = self.survey.n

    def masses(self) -> Masses:
        return self._masses

    def sums(
        self,
        queries: Floats,
        power: int | None,
        order: int,
        tolerance: float,
        log_floors: Floats | None = None,
    ) -> Sums:
        if not self._patches or not len(queries):
            return super().sums(queries, power, order, tolerance)
        kept = []
        if len(self._kept.points):
            kept = [sum_over(self._kept, queries, power, order, tolerance)]
        rough = add_sums([*kept, sum_over(self._means, queries, power, order, tolerance)])
        boxed = self._patches.sums(queries, order, rough.nearest, rough.log_counts()[0])
        own = rough._replace(kernel=boxed.kernel, first=boxed.first, second=boxed.second)
        whole = add_sums([*kept, own])
        sums = rough._replace(kernel=whole.kernel, first=whole.first, second=whole.second)
        if self.strict and (unsure := boxed.error > STAND_IN_TOLERANCE * sums.kernel).any():
            self._refuse(queries[unsure])
        missed = boxed.error >= ROUGH_ERROR * sums.kernel
        for values, roughly in zip(sums, rough, strict=True):
            values[missed] = roughly[missed]
        return sums._replace(slope=sums.kernel)

    def packed(self) -> Any:
        kept, patches = (self._kept.points, self._kept.weights), self._patches
        survey, masses = tuple(self.survey), tuple(self._masses)
        return kept, patches and patches.packed(), survey, masses, self.strict

    def _refuse(self, queries: Floats) -> None:
        gap = np.sqrt(compiled.nearest(self._means.tree, queries)[1].min())
        raise ValueError(
            f"This model was loaded from a pickle, which keeps only a digest of its {self.n:,} "
            "rows. Their edge is too sharp and dense for that to give the log density within 1e-4 "
            f"at {len(queries):,} of the points, the nearest about {gap:.3g} bandwidths from the "
            "rows. For those, fit on the rows again with this model's bandwidth_."
        )

    @cached_property
    def _means(self) -> Sample:
        first = len(self._kept.points)
        return Sample(self.points[first:], self.all_weights()[first:])


def unpacked(stored: Any) -> Rows:
    if isinstance(stored, Rows):
        return stored
    return Rows(*stored) if len(stored) == 2 else SpreadRows(*stored)
