"""Steps on a part of the sample, for climbs whose mode is too clear for its noise to matter.

A climb takes a few steps on a random subsample and tracks their standard error. It adopts a
trail's mode only if that trail is nearer than any rival by several such errors. Otherwise the
steps are thrown away. A row's own kernel is always counted in full, so an outlier stays put.
"""

import numpy as np

from fastms._types import Floats, Indices
from fastms.densities import costs
from fastms.densities.rows import Rows, sum_over
from fastms.densities.sample import Sample, drawn_weights
from fastms.modes.trails import FARTHEST_RIVAL, MOST_ERRORS, Paths, Rule, Trails

SIZE_RATIO = 8
LEAST_SIZE = 500
LEAST_YIELD = 0.25
MOST_STEPS = 5
ERRORS_OF_MARGIN = 3.0
GROWTH = 2.0  # of an error, in a step near a boundary
LEAST_NEIGHBOURS = 3.0  # effective; with fewer, the standard error itself is unknown


class Lookahead:
    """Steps on `sample`, which is the field's rows drawn with `share` of their weights."""

    def __init__(self, sample: Sample, share: float, trails: Trails, rule: Rule) -> None:
        self.sample, self.share, self.trails, self.rule = sample, share, trails, rule

    def labels(self, starts: Floats, own_weights: Floats) -> Indices:
        """The mode of each start, or −1 if it is in doubt. A start that is no row has weight 0."""
        m, trails, rule = len(starts), self.trails, self.rule
        own = own_weights * self.share
        drawn = drawn_weights(starts, own)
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
        known = others > 0.01 * drawn * kernel + 1e-100
        known &= others**2 >= LEAST_NEIGHBOURS * variance
        others = np.where(known, others, 1)
        total = others + own * kernel
        back *= ((own - drawn) * kernel / total)[:, None]
        back += sums.first * (scale / total)[:, None]
        back += points
        return back, np.where(known, np.sqrt(np.abs(scatter / others * variance)) / total, np.inf)


def audited_lookaheads(
    rows: Rows, trails: Trails, audit: Paths, starts: Floats, own_weights: Floats
) -> list[Lookahead]:
    """Those that label enough of the audit, and rightly. The smallest subsample comes first."""
    rule = trails.audited_rule(audit)
    chosen, left, errors = [], np.arange(len(starts)), 0
    for level in range(8, 0, -1):
        size = rows.n_distinct / SIZE_RATIO**level
        if size < LEAST_SIZE or not rule.saving or not len(left):
            continue
        share = size / rows.total_weight
        lookahead = Lookahead(rows.subsample(share), share, trails, rule)
        found = lookahead.labels(starts[left], own_weights[left])
        sure = found >= 0
        fresh_errors = int(np.count_nonzero(sure & (found != audit.labels[left])))
        if errors + fresh_errors <= MOST_ERRORS and sure.mean() >= LEAST_YIELD:
            chosen.append(lookahead)
            left, errors = left[~sure], errors + fresh_errors
    return chosen
