"""Steps on a part of the sample, for climbs whose mode is too clear for its noise to matter.

A climb takes a few steps on a random subsample and tracks their standard error. It adopts a
trail's mode only if that trail is nearer than any rival by several such errors. Otherwise the
steps are thrown away. A row's own kernel is always counted in full, so an outlier stays put.
"""

import numpy as np

from fastms._types import Floats, Indices
from fastms.core import compiled
from fastms.densities import costs
from fastms.densities.rows import sum_over
from fastms.densities.sample import Sample
from fastms.modes.trails import FARTHEST_RIVAL, Rule, Trails

MOST_STEPS = 5
ERRORS_OF_MARGIN = 3.0
GROWTH = 2.0  # of an error, in a step near a boundary
LEAST_NEIGHBOURS = 3.0  # effective; with fewer, the standard error itself is unknown


class Subsample:
    """Each row is drawn with a chance in proportion to its weight, and stands for `unit` of it."""

    def __init__(self, sample: Sample, draws: Floats, size: float) -> None:
        weights = np.ones(len(draws)) if sample.weights is None else sample.weights
        self.row_weights = weights * (size / weights.sum())
        self.drawn_weights = np.where(draws < self.row_weights, np.maximum(self.row_weights, 1), 0)
        drawn = np.flatnonzero(self.drawn_weights)
        self.sample = Sample(sample.points[drawn], self.drawn_weights[drawn])

    def look_ahead(
        self, starts: Floats, own_rows: Indices | None, trails: Trails, rule: Rule
    ) -> Indices:
        """The mode of each start, or −1 if it is in doubt. `own_rows` finds them in the sample."""
        m = len(starts)
        own, drawn = np.zeros((2, m))
        if own_rows is not None:
            own, drawn = self.row_weights[own_rows], self.drawn_weights[own_rows]
        labels, rows, points, errors = np.full(m, -1), np.arange(m), starts, np.zeros(m)
        for _ in range(MOST_STEPS):
            points, step_errors = self._step(points, starts, own, drawn)
            errors = np.hypot(GROWTH * errors, step_errors)
            found, gaps, rivals = trails.look(points, rule.reach, 1e6)
            sure = rule.allows(gaps, rivals) & (rivals - gaps >= ERRORS_OF_MARGIN * errors)
            labels[rows[sure]] = found[sure]
            going = np.flatnonzero(~sure & (GROWTH * ERRORS_OF_MARGIN * errors < FARTHEST_RIVAL))
            if not len(going):
                break
            rows, points, starts, own, drawn, errors = (
                part.take(going, axis=0) for part in (rows, points, starts, own, drawn, errors)
            )
        return labels

    def _step(
        self, points: Floats, starts: Floats, own: Floats, drawn: Floats
    ) -> tuple[Floats, Floats]:
        """The next points, and their standard errors."""
        sums = sum_over(self.sample, points, None, 1, costs.STEP_TOLERANCE)
        back = starts - points
        back2 = np.einsum("ij,ij->i", back, back)
        scale, kernel = np.exp(-sums.nearest / 2), np.exp(-back2 / 2)
        others = sums.kernel * scale - drawn * kernel
        variance = sums.squares * scale**2 - drawn * kernel**2
        scatter = sums.scatter * scale - drawn * kernel * back2
        known = (others > 0.01 * drawn * kernel + 1e-100) & (others**2 >= LEAST_NEIGHBOURS * variance)
        others = np.where(known, others, 1)
        total = others + own * kernel
        back *= ((own - drawn) * kernel / total)[:, None]
        back += sums.first * (scale / total)[:, None]
        back += points
        return back, np.where(known, np.sqrt(np.abs(scatter / others * variance)) / total, np.inf)


def subsample_sizes(n: int) -> list[float]:
    """Smallest first, each an eighth of the next."""
    return [n / 8**level for level in range(8, 0, -1) if n / 8**level >= 500]


def draws_for(sample: Sample) -> Floats:
    # The first waves take the rows of least hash, which must not all be drawn.
    return 1 - compiled.hash_rows(sample.points)
