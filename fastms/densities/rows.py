"""A fitted sample in standard coordinates, as a field asks it for sums and a pickle stores it."""

from functools import cached_property
from typing import Any

import numpy as np

from fastms._types import Floats, Indices
from fastms.core import compiled
from fastms.densities import costs
from fastms.densities.digest import Digest
from fastms.densities.lattice import Masses, spread
from fastms.densities.sample import Sample, WeightedPoints, drawn_weights, fold
from fastms.densities.sums import Sums, sum_over


def subsample_of(share: float, sample: Sample) -> Sample:
    weights = drawn_weights(sample.points, share * sample.all_weights())
    return Sample(sample.points[weights > 0], weights[weights > 0])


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

    @property
    def probe(self) -> Floats:
        return self.points[costs.probe_rows(len(self.points))]

    @cached_property
    def survey(self) -> costs.Survey:
        return costs.survey(self.probe, self.n)

    @cached_property
    def grid_steps(self) -> Floats:
        """The least gap between two values of each feature, which is tiny unless it is rounded."""
        probe = self.probe
        gaps = np.diff(np.sort(probe[np.argsort(compiled.hash_rows(probe))[:256]], axis=0), axis=0)
        return gaps.min(axis=0, where=gaps > 1e-9, initial=np.inf)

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
    """The masses of many rows, and their digest for sums off the lattice.

    `points` holds the kept rows and the means of the boxes. If it is `strict`, it refuses a sum
    that the boxes cannot vouch for.
    """

    in_memory = False

    def __init__(
        self, kept: tuple, patches: tuple | None, survey: tuple, masses: tuple, strict: bool = True
    ) -> None:
        self._stored, self.strict = (kept, patches, survey, masses), strict
        self._digest = Digest(kept, patches) if patches else None
        means = [(self._digest.means.points, self._digest.means.weights)] if self._digest else []
        super().__init__(*map(np.concatenate, zip(kept, *means, strict=True)))
        self.survey, self._masses = costs.Survey(*survey), Masses(*masses)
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
        if not self._digest or not len(queries):
            return super().sums(queries, power, order, tolerance)
        sums, unsure = self._digest.sums(queries, order, tolerance)
        if self.strict and unsure.any():
            raise self._digest.refusal(queries[unsure], self.n)
        return sums

    def packed(self) -> Any:
        return *self._stored, self.strict


def unpacked(stored: Any) -> Rows:
    if isinstance(stored, Rows):
        return stored
    if len(stored) == 2:
        return Rows(*stored)
    if isinstance(stored[0], np.ndarray):  # format 1 also allows weighted points with no boxes
        return SpreadRows(stored[:2], None, *stored[2:])
    return SpreadRows(*stored)
