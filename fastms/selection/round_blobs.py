"""Where clusters are round normal blobs, their likelihood tells them apart better than a dip does.

Each cut gives a mixture: a normal blob with each cluster's weight, mean and spread. If the best of
these explains the sample about as well as any kernel estimate, the blobs are believed. Rings and
bars fail that test, since a kernel estimate follows them and a few blobs cannot.
"""

import numpy as np

from fastms._types import Floats, Indices
from fastms.data.groups import group_means
from fastms.data.sample import Sample
from fastms.engines.kernels import GAUSSIAN
from fastms.engines.sums import sum_over
from fastms.selection.ladder import Rung
from fastms.selection.vote import Ballot, cuts_by_significance

MOST_ROWS = 4096
MOST_QUERIES = 1000
LEAST_SIGNIFICANCE = 0.7
LEAST_TYPICAL_SIGNIFICANCE = 1.5
LEAST_COUNT = 5  # under the kernel, and in an average cluster
MOST_CLUSTERS = 200
# In nats a point: how far the blobs may trail the kernel estimate, and must lead the vote's.
SLACK, LEAD = 0.025, 0.01
STRAY_SHARE = 0.003  # both models leave this much to a broad background, for outliers


def as_round_blobs(winner: Ballot, rungs: list[Rung], shares: Floats) -> Ballot:
    """The cut in the winner's view whose blobs are believed; failing that, the winner."""
    rungs = [rung for rung in rungs if rung.view is winner.rung.view]
    judge = _Judge(winner.rung, shares)
    ballots = [winner] + [
        ballot
        for rung in rungs
        if rung.typical_count > LEAST_COUNT
        for ballot in cuts_by_significance(rung, LEAST_SIGNIFICANCE)
        if winner.splits < ballot.splits < min(rung.n / LEAST_COUNT, MOST_CLUSTERS)
        and rung.significances[ballot.splits // 2] > LEAST_TYPICAL_SIGNIFICANCE
    ]
    if len(ballots) == 1:
        return winner
    # Akaike's penalty compares with a left-out likelihood; twice that chooses among the cuts.
    penalties = np.array([ballot.splits + 1 for ballot in ballots]) * judge.cost_of_a_blob
    fits = np.array([judge.of_blobs(b.table, b.rung.sketch.basins) for b in ballots]) - penalties
    scores = fits - penalties
    best = np.argmax(scores > scores.max() - 1e-9)
    if scores[best] < scores[0] + LEAD or fits[best] < judge.of_kernels(rungs) - SLACK:
        return winner
    return ballots[best]


class _Judge:
    """Mean log-likelihoods on a part of the sample, but for the factor (2π)^(−d/2)."""

    def __init__(self, rung: Rung, shares: Floats) -> None:
        self.rows = slice(None, None, 1 + len(shares) // MOST_ROWS)
        self.points = rung.view.points[self.rows].copy()
        self.shares = shares[self.rows] / shares[self.rows].sum()
        self.n, self.d = min(len(self.points), rung.n), self.points.shape[1]
        self.cost_of_a_blob = (self.d + 2) / self.n
        self.asked = slice(None, None, 1 + len(self.points) // MOST_QUERIES)
        self.queries = self.points[self.asked].copy()
        broad = 2 * np.mean(rung.view.spreads**2)
        # A view is centred on the median.
        squares = np.square(self.queries).sum(axis=1)
        self.background = np.log(STRAY_SHARE) - squares / (2 * broad) - self.d / 2 * np.log(broad)
        self.background = np.maximum(self.background, np.median(self.background) - 10)

    def of_blobs(self, table: Indices, basins: Indices) -> float:
        labels = np.unique(table[basins[self.rows]], return_inverse=True)[1]
        means, weights = group_means(labels, self.points, self.shares)
        squares = np.square(self.points - means[labels]).sum(axis=1) / self.d
        scatter = np.bincount(labels, self.shares * squares)
        # A tiny cluster borrows its spread from the others.
        variances = (scatter + 3 * scatter.sum() / self.n) / (weights + 2 / self.n) + 1e-200
        logs = sum(np.square(x - m[:, None]) for x, m in zip(self.queries.T, means.T, strict=True))
        logs = logs / (-2 * variances[:, None])
        logs += (np.log(weights) - self.d / 2 * np.log(variances))[:, None]
        top = logs.max(axis=0)
        return self._mean(top + np.log(np.exp(logs - top).sum(axis=0)))

    def of_kernels(self, rungs: list[Rung]) -> float:
        """At the best bandwidth, with each query's own row left out."""
        best, own = -np.inf, self.shares[self.asked]
        for rung in reversed(rungs):
            sample = Sample(self.points / rung.width, self.shares / self.shares.min())
            sums = sum_over(sample, self.queries / rung.width, GAUSSIAN, 0, 1e-4)
            others = np.maximum(sums.kernel * self.shares.min() - own, 1e-300) / (1 - own)
            fit = self._mean(np.log(others) - self.d * np.log(rung.width))
            if fit < best - SLACK:
                break
            best = max(best, fit)
        return best

    def _mean(self, logs: Floats) -> float:
        return float(np.average(np.logaddexp(logs, self.background), None, self.shares[self.asked]))
