"""The rows, weights and scales of a fit. One pass checks them, and notes what later stages need."""

from functools import partial
from typing import NamedTuple

import numpy as np

from fastms import _validation
from fastms._types import Floats, Indices
from fastms.core import tuning
from fastms.data.groups import without_rounding
from fastms.data.sample import Sample
from fastms.data.source import Source

PROBE_PLACES = np.arange(tuning.PROBE_ROWS) + np.arange(tuning.PROBE_ROWS) * 0.6180339887 % 1


class Tally(NamedTuple):
    """What some weights add up to. Their sum is taken over the heaviest, so it cannot overflow."""

    n_positive: int
    lightest: float  # of the positive ones
    heaviest: float
    relative_sum: float
    whole: bool

    def as_counts(self, weights: Floats) -> Floats:
        """Weights as observations: whole ones as they are, others scaled to average 1."""
        if self.whole:
            return weights
        return weights / self.heaviest * (self.n_positive / self.relative_sum)

    def as_weights(self, counts: Floats) -> Floats:
        if self.whole:
            return np.rint(counts)
        return without_rounding(counts * (self.relative_sum / self.n_positive) * self.heaviest)


class Scan(NamedTuple):
    probe: Floats  # up to PROBE_ROWS rows, spread over all of them
    probe_weights: Floats
    pivot: Floats  # the first of the heaviest rows
    tally: Tally
    probe_scales: Floats | None = None
    scale_range: tuple[float, float] = (1.0, 1.0)  # of the rows of positive weight


class Dataset:
    """Held rows are checked already."""

    def __init__(self, source: Source, scan: Scan | None = None) -> None:
        self.source = source
        self.n, self.d = source.shape
        of_block = partial(_scan, probe_rows(self.n), source.held is None)
        self.scan = scan or source.reduce(of_block, _add_scans)
        self.probe = Sample(*self.scan[:2], scales=self.scan.probe_scales)
        self.pivot, self.tally = self.scan.pivot, self.scan.tally
        self.narrowest, self.widest = self.scan.scale_range
        _validation.check_heaviest(self.tally.heaviest)
        _validation.check_scale_range(self.narrowest, self.widest)

    def as_counts(self) -> Source:
        """For the bandwidth rules, which take no notice of scales."""
        return self.source.transformed(partial(_as_counts, self.tally))


def probe_rows(n: int) -> Indices:
    """Up to PROBE_ROWS rows, spread over all of them with no period."""
    if n <= tuning.PROBE_ROWS:
        return np.arange(n)
    return (PROBE_PLACES * (n / tuning.PROBE_ROWS)).astype(np.int64)


def checked_rows(X: np.ndarray) -> np.ndarray:
    return _validation.finite_array(X, "X", dtype=[np.float64, np.float32])


def _as_counts(tally: Tally, block: Sample) -> Sample:
    counts = None if block.weights is None else tally.as_counts(block.weights)
    return Sample(block.points, counts, block.start)


def _scan(probed: Indices, check: bool, block: Sample) -> Scan:
    X, weights = checked_rows(block.points) if check else block.points, block.weights
    first, end = np.searchsorted(probed, [block.start, block.start + block.n])
    rows = probed[first:end] - block.start
    probe = Sample(X).take(rows).points.astype(np.float64, copy=False)
    if check and weights is not None:
        _validation.check_weight_values(weights)
    if check and block.scales is not None:
        _validation.check_scale_values(block.scales)
    scales = None if block.scales is None else block.scales[rows], block.scale_range
    if weights is None:
        tally = Tally(block.n, 1.0, 1.0, block.n, True)
        return Scan(probe, np.ones(len(rows)), X[0].astype(np.float64), tally, *scales)
    top, positive = weights.argmax(), weights > 0
    tally = Tally(
        int(np.count_nonzero(positive)),
        float(weights.min(where=positive, initial=np.inf)),
        float(weights[top]),
        float((weights / (weights[top] or 1)).sum()),
        bool((weights == np.rint(weights)).all()),
    )
    return Scan(probe, weights[rows], X[top].astype(np.float64), tally, *scales)


def _add_scans(parts: list[Scan]) -> Scan:
    probes, probe_weights, pivots, tallies, scales, ranges = zip(*parts, strict=True)
    n_positive, lightest, heaviest, sums, whole = map(np.array, zip(*tallies, strict=True))
    top = heaviest.argmax()
    relative_sum = (sums * (heaviest / (heaviest[top] or 1))).sum()
    tally = Tally(int(n_positive.sum()), lightest.min(), heaviest[top], relative_sum, all(whole))
    probe = np.concatenate(probes), np.concatenate(probe_weights)
    probe_scales = None if scales[0] is None else np.concatenate(scales)
    scale_range = min(least for least, _ in ranges), max(most for _, most in ranges)
    return Scan(*probe, pivots[top], tally, probe_scales, scale_range)
