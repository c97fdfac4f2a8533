"""Gaussian sums from what a pickle keeps of many rows: some as they are, and boxes of the rest.

`blocks/digest.py` chooses them.
"""

import numpy as np

from fastms._types import Floats, Mask
from fastms.core import compiled
from fastms.densities.patches import Patches
from fastms.densities.sample import Sample
from fastms.densities.sums import STAND_IN_TOLERANCE, Sums, add_sums, sum_over

ROUGH_ERROR = 0.1  # boxes that may be further off than this do no better than their means


class Digest:
    def __init__(self, kept: tuple, patches: tuple) -> None:
        self.kept, self._patches = Sample(*kept), Patches(*patches)
        self.means = Sample(*self._patches.means())

    def sums(self, queries: Floats, order: int, tolerance: float) -> tuple[Sums, Mask]:
        """And which of them the boxes cannot vouch for."""
        kept = []
        if len(self.kept.points):
            kept = [sum_over(self.kept, queries, None, order, tolerance)]
        rough = add_sums([*kept, sum_over(self.means, queries, None, order, tolerance)])
        boxed = self._patches.sums(queries, order, rough.nearest, rough.log_counts()[0])
        own = rough._replace(kernel=boxed.kernel, first=boxed.first, second=boxed.second)
        whole = add_sums([*kept, own])
        sums = rough._replace(kernel=whole.kernel, first=whole.first, second=whole.second)
        unsure = boxed.error > STAND_IN_TOLERANCE * sums.kernel
        missed = boxed.error >= ROUGH_ERROR * sums.kernel
        for values, roughly in zip(sums, rough, strict=True):
            values[missed] = roughly[missed]
        return sums._replace(slope=sums.kernel), unsure

    def refusal(self, queries: Floats, n_rows: int) -> ValueError:
        gap = np.sqrt(compiled.nearest(self.means.tree, queries)[1].min())
        return ValueError(
            f"This model was loaded from a pickle, which keeps only a digest of its {n_rows:,} "
            "rows. Their edge is too sharp and dense for that to give the log density within 1e-4 "
            f"at {len(queries):,} of the points, the nearest about {gap:.3g} bandwidths from the "
            "rows. For those, fit on the rows again with this model's bandwidth_."
        )
