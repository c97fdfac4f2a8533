"""Gaussian sums from a moment summary: some rows as they are, and boxes of the rest."""

from typing import Any

import numpy as np

from fastms._types import Floats
from fastms.core import compiled, tuning
from fastms.data.folds import Folds
from fastms.data.rows import Rows
from fastms.data.sample import Sample
from fastms.engines.costs import Survey
from fastms.engines.kdtree import KDTreeEngine
from fastms.engines.kernels import GAUSSIAN
from fastms.engines.spline import Masses
from fastms.engines.summary.boxes import BoxLevels
from fastms.engines.sums import Sums, add_sums, sum_over

ROUGH_ERROR = 0.1  # boxes that may be further off than this do no better than their means


class SummaryEngine(KDTreeEngine):
    """If it is `strict`, it refuses a sum whose error bound is too large."""

    is_approximate = True

    def __init__(self, stored: dict[str, Any], folds: Folds | None = None) -> None:
        self._stored, self._kept = stored, Sample(stored["points"], stored["weights"])
        self._boxes = stored["boxes"] and BoxLevels(*stored["boxes"])
        both = Sample.joined([self._kept, self._boxes.means]) if self._boxes else self._kept
        super().__init__(Rows.of(both.points, both.weights), GAUSSIAN, False, self.survey.n)
        self.rows.folds = folds

    @property
    def survey(self) -> Survey:  # type: ignore[override]
        return Survey(*self._stored["survey"])

    def masses(self) -> Masses:
        return Masses(*self._stored["masses"])

    def exported(self) -> dict[str, Any]:
        return self._stored

    def _plain_sums(
        self, queries: Floats, order: int, tolerance: float, log_floors: Floats | None
    ) -> Sums:
        if not self._boxes or not len(queries):
            return super()._plain_sums(queries, order, tolerance, None)
        arguments = queries, GAUSSIAN, order, tolerance
        kept = [sum_over(self._kept, *arguments)] if self._kept.n else []
        rough = add_sums([*kept, sum_over(self._boxes.means, *arguments)])
        boxed = self._boxes.sums(queries, order, rough.nearest, rough.log_counts()[0])
        own = rough._replace(kernel=boxed.kernel, first=boxed.first, second=boxed.second)
        whole = add_sums([*kept, own])
        sums = rough._replace(kernel=whole.kernel, first=whole.first, second=whole.second)
        unsure = boxed.error > tuning.APPROXIMATION_TOLERANCE * sums.kernel
        if log_floors is not None:
            with np.errstate(divide="ignore"):
                log_errors = np.log(boxed.error / tuning.APPROXIMATION_TOLERANCE)
            unsure &= log_errors - sums.nearest / 2 > log_floors
        if self.strict and unsure.any():
            raise self._refusal(queries[unsure])
        missed = boxed.error >= ROUGH_ERROR * sums.kernel
        for values, roughly in zip(sums, rough, strict=True):
            values[missed] = roughly[missed]
        return sums._replace(profile=sums.kernel)

    def _refusal(self, queries: Floats) -> ValueError:
        gap = np.sqrt(compiled.nearest(self._boxes.means.kdtree, queries)[1].min())
        return ValueError(
            f"This model was loaded from a pickle, which keeps only a summary of its {self.n:,} "
            "rows. Their edge is too sharp and dense for that to give the log density within 1e-4 "
            f"at {len(queries):,} of the points, the nearest about {gap:.3g} bandwidths from the "
            "rows. For those, fit on the rows again with this model's bandwidth_."
        )
