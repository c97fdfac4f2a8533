"""Subsampled mean shift, for climbs whose mode is too clear for sampling noise to matter.

A climb takes a few steps on a random subsample and tracks their standard error. It adopts a cached
place's mode only if that place is nearer, by several such errors, than any with another mode.
Otherwise the steps are thrown away. A row's own kernel counts in full, so an outlier stays put.

A full step takes a climb away from the border that put it in doubt, so it then tries again.
"""

import numpy as np

from fastms._types import Floats, Indices
from fastms.core import tuning
from fastms.data.sample import Sample, drawn_weights
from fastms.densities.frame import Frame
from fastms.densities.vectors import dots, norms
from fastms.engines.base import Engine
from fastms.engines.kernels import GAUSSIAN
from fastms.engines.sums import sum_over
from fastms.modes.ascent import Shortcut
from fastms.modes.shortcuts.trajectories import (
    FARTHEST_OTHER,
    MOST_ERRORS,
    Paths,
    Rule,
    TrajectoryCache,
)

MOST_STEPS = 5
FEW_LEFT = 10  # of the validation sample: too few to show what a larger subsample yields
ERRORS_OF_MARGIN = 5.0  # a move towards another mode closes the margin by twice its length
VALIDATED_MARGIN = 4.0  # looser, so that a subsample that only just passes is not used
LEAST_NEIGHBOURS = 6.0  # effective; with fewer, the standard error itself is unknown


class SubsampledShift:
    """Steps on `sample`, which is the density's rows drawn with `share` of their weights."""

    def __init__(
        self, sample: Sample, share: float, frame: Frame, cache: TrajectoryCache, rule: Rule
    ) -> None:
        self.frame = frame
        self.sample, self.share, self.cache, self.rule = sample, share, cache, rule
        self.usual_spread: float | None = None  # learnt from the first batch, the validation sample

    def labels(
        self,
        starts: Floats,
        own_weights: Floats,
        margin: float = ERRORS_OF_MARGIN,
        points: Floats | None = None,
    ) -> Indices:
        """The mode of each start, or −1 if it is in doubt. A start that is no row has weight 0.

        `points` are where the climbs are, if they have left their starts.
        """
        labels, errors = np.full(len(starts), -1), np.zeros(len(starts))
        rows: Indices = np.arange(len(starts))
        own = own_weights * self.share
        drawn, points = drawn_weights(starts, own), starts if points is None else points
        for _ in range(MOST_STEPS):
            points, stretch, noise = self._step(points, starts, own[rows], drawn[rows])
            error = np.hypot(stretch * errors[rows], noise)
            if self.frame.radius:  # the way out to the sphere magnifies it
                error *= self.frame.radius / np.maximum(norms(points), 1e-100)
            points, errors[rows] = self.frame.wrap(points), error
            found, gaps, other_gaps = self.cache.look(points, self.rule.reach, 1e6)
            sure = self.rule.allows(gaps, other_gaps) & (other_gaps - gaps >= margin * error)
            labels[rows[sure]] = found[sure]
            going = np.flatnonzero(~sure & (margin * error < 0.8 * FARTHEST_OTHER))
            rows, points, starts = rows[going], points[going], starts[going]
            if not len(rows):
                break
        return labels

    def suits_retries(self, engine: Engine) -> bool:
        return self.sample.n <= tuning.RETRY_SHARE * engine.sources_a_step

    def shortcut(self, first: Shortcut, starts: Floats, own_weights: Floats) -> Shortcut:
        """Where `first` fails, try again after each of a climb's first few full steps."""
        looks = np.zeros(len(starts), np.int64)

        def retry(rows: Indices, points: Floats) -> Indices:
            labels = first(rows, points)
            left = np.flatnonzero(
                (labels < 0) & (looks[rows] > 0) & (looks[rows] <= tuning.MOST_RETRIES)
            )
            looks[rows] += 1
            if len(climbs := rows[left]):
                labels[left] = self.labels(starts[climbs], own_weights[climbs], points=points[left])
            return labels

        return retry

    def _step(
        self, points: Floats, starts: Floats, own: Floats, drawn: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """The next points, the factor by which earlier errors may grow, and the step's own."""
        sums = sum_over(self.sample, points, GAUSSIAN, 1, tuning.STEP_TOLERANCE)
        back = starts - points
        back2 = dots(back, back)
        scale, kernel = np.exp(-sums.nearest / 2), np.exp(-back2 / 2)
        others = sums.kernel * scale - drawn * kernel
        squares = sums.squares * scale**2 - drawn * kernel**2
        known = others > 0.01 * drawn * kernel + 1e-100
        known &= others**2 >= LEAST_NEIGHBOURS * squares
        others = np.where(known, others, 1)
        # The rows that were drawn pull with scale · first − drawn · kernel · back.
        pull2 = scale**2 * dots(sums.first, sums.first) + (drawn * kernel) ** 2 * back2
        pull2 -= 2 * scale * drawn * kernel * dots(sums.first, back)
        spread = (sums.scatter * scale - drawn * kernel * back2) / others
        spread -= pull2 / others**2
        if self.usual_spread is None:
            self.usual_spread = float(np.quantile(spread[known], 0.3)) if known.any() else 0.0
        # The window's greatest variance. At a boundary it takes all of the unusual spread.
        stretch = np.clip(spread, 0, 1 + np.maximum(spread - self.usual_spread, 0))
        total = others + own * kernel
        moved = sums.first
        moved *= (scale / total)[:, None]
        back *= ((own - drawn) * kernel / total)[:, None]
        moved += back
        moved += points
        noise = np.where(known, np.sqrt(stretch * np.abs(squares)) / total, np.inf)
        return moved, np.maximum(stretch, 1), noise


def validated_subsamples(
    engine: Engine,
    frame: Frame,
    cache: TrajectoryCache,
    validation: Paths,
    starts: Floats,
    own_weights: Floats,
) -> list[SubsampledShift]:
    """Those that label enough of the validation sample, and rightly. The smallest comes first."""
    rule = cache.validated_rule(validation)
    chosen: list[SubsampledShift] = []
    left, errors = np.arange(len(starts)), 0
    for sample, share in engine.subsamples() if rule.saving else ():
        subsampled = SubsampledShift(sample, share, frame, cache, rule)
        few_left = bool(chosen) and len(left) <= FEW_LEFT
        if few_left:
            if not subsampled.suits_retries(engine):
                break
            subsampled.usual_spread = chosen[-1].usual_spread
        found = subsampled.labels(starts[left], own_weights[left], VALIDATED_MARGIN)
        sure = found >= 0
        fresh_errors = int(np.count_nonzero(sure & (found != validation.labels[left])))
        pays = few_left or sure.mean() >= tuning.LEAST_SUBSAMPLE_YIELD
        if pays and errors + fresh_errors <= MOST_ERRORS:
            chosen.append(subsampled)
            left, errors = left[~sure], errors + fresh_errors
    return chosen
