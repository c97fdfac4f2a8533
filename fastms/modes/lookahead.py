"""Steps on a part of the sample, for climbs whose mode is too clear for its noise to matter.

A climb takes a few steps on a random subsample and tracks their standard error. It adopts a
trail's mode only if that trail is nearer than any rival by several such errors. Otherwise the
steps are thrown away. A row's own kernel is always counted in full, so an outlier stays put.
"""

import numpy as np

from fastms._types import Floats, Indices
from fastms.densities import costs
from fastms.densities.rows import Rows
from fastms.densities.sample import Sample, drawn_weights
from fastms.densities.sums import sum_over
from fastms.modes.trails import FARTHEST_RIVAL, MOST_ERRORS, Paths, Rule, Trails

SIZE_RATIO = 4
LEAST_SIZE = 500
LEAST_YIELD = 0.25
MOST_STEPS = 5
ERRORS_OF_MARGIN = 5.0  # a move towards a rival closes the margin by twice its length
AUDITED_MARGIN = 4.0  # looser, so that a subsample that only just passes is not used
LEAST_NEIGHBOURS = 6.0  # effective; with fewer, the standard error itself is unknown


class Lookahead:
    """Steps on `sample`, which is the field's rows drawn with `share` of their weights."""

    def __init__(self, sample: Sample, share: float, trails: Trails, rule: Rule) -> None:
        self.sample, self.share, self.trails, self.rule = sample, share, trails, rule
        self.usual_spread: float | None = None  # learnt from the first batch, which is the audit

    def labels(
        self, starts: Floats, own_weights: Floats, margin: float = ERRORS_OF_MARGIN
    ) -> Indices:
        """The mode of each start, or −1 if it is in doubt. A start that is no row has weight 0."""
        labels, errors = np.full(len(starts), -1), np.zeros(len(starts))
        rows: Indices = np.arange(len(starts))
        own = own_weights * self.share
        drawn, points = drawn_weights(starts, own), starts
        for _ in range(MOST_STEPS):
            points, stretch, noise = self._step(points, starts, own[rows], drawn[rows])
            errors[rows] = error = np.hypot(stretch * errors[rows], noise)
            found, gaps, rivals = self.trails.look(points, self.rule.reach, 1e6)
            sure = self.rule.allows(gaps, rivals) & (rivals - gaps >= margin * error)
            labels[rows[sure]] = found[sure]
            going = np.flatnonzero(~sure & (margin * error < 0.8 * FARTHEST_RIVAL))
            rows, points, starts = rows[going], points[going], starts[going]
            if not len(rows):
                break
        return labels

    def _step(
        self, points: Floats, starts: Floats, own: Floats, drawn: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """The next points, the factor by which earlier errors may grow, and the step's own."""
        sums = sum_over(self.sample, points, None, 1, costs.STEP_TOLERANCE)
        back = starts - points
        back2 = _dots(back, back)
        scale, kernel = np.exp(-sums.nearest / 2), np.exp(-back2 / 2)
        others = sums.kernel * scale - drawn * kernel
        squares = sums.squares * scale**2 - drawn * kernel**2
        known = others > 0.01 * drawn * kernel + 1e-100
        known &= others**2 >= LEAST_NEIGHBOURS * squares
        others = np.where(known, others, 1)
        # The rows that were drawn pull with scale · first − drawn · kernel · back.
        pull2 = scale**2 * _dots(sums.first, sums.first) + (drawn * kernel) ** 2 * back2
        pull2 -= 2 * scale * drawn * kernel * _dots(sums.first, back)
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


def _dots(a: Floats, b: Floats) -> Floats:
    return np.einsum("ij,ij->i", a, b)


def audited_lookaheads(
    rows: Rows, trails: Trails, audit: Paths, starts: Floats, own_weights: Floats
) -> list[Lookahead]:
    """Those that label enough of the audit, and rightly. The smallest subsample comes first."""
    rule = trails.audited_rule(audit)
    chosen, left, errors = [], np.arange(len(starts)), 0
    for level in range(12, 0, -1):
        size = rows.n_distinct / SIZE_RATIO**level
        if size < LEAST_SIZE or not rule.saving or not len(left):
            continue
        share = size / rows.total_weight
        lookahead = Lookahead(rows.subsample(share), share, trails, rule)
        found = lookahead.labels(starts[left], own_weights[left], AUDITED_MARGIN)
        sure = found >= 0
        fresh_errors = int(np.count_nonzero(sure & (found != audit.labels[left])))
        if errors + fresh_errors <= MOST_ERRORS and sure.mean() >= LEAST_YIELD:
            chosen.append(lookahead)
            left, errors = left[~sure], errors + fresh_errors
    return chosen
