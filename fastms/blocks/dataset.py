"""Checked blocks. One pass checks them and notes what a fit needs."""

from functools import partial
from typing import NamedTuple

import numpy as np

from fastms import _validation
from fastms._types import Floats, Indices
from fastms.blocks.source import Block, Source
from fastms.densities import costs


class Tally(NamedTuple):
    """What some weights add up to. Their sum is taken over the heaviest, so it cannot overflow."""

    n_positive: int
    lightest: float  # of the positive ones
    heaviest: float
    relative_sum: float
    whole: bool


class _Findings(NamedTuple):
    probe: Floats
    probe_weights: Floats
    pivot: Floats  # the first of the heaviest rows
    tally: Tally


class Dataset:
    """Checked rows and weights. `probe` holds the rows that a fit in memory would look at."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.n, self.d = self.shape = source.shape
        self.dtype = np.float32 if source.dtype == np.float32 else np.float64
        look = partial(_look, costs.probe_rows(self.n))
        self.probe, self.probe_weights, self.pivot, self.tally = source.reduce(look, _add_findings)
        _validation.check_heaviest(self.tally.heaviest)

    @property
    def count_weight(self) -> float:
        """The weight of one observation: 1 if weights are whole, otherwise their mean."""
        tally = self.tally
        return 1.0 if tally.whole else tally.heaviest * (tally.relative_sum / tally.n_positive)


def checked_rows(X: np.ndarray) -> np.ndarray:
    return _validation.finite_array(X, "X", dtype=[np.float64, np.float32])


def _look(probe_rows: Indices, block: Block) -> _Findings:
    X = checked_rows(block.X)
    first, end = np.searchsorted(probe_rows, [block.start, block.start + len(X)])
    rows = probe_rows[first:end] - block.start
    probe = X[rows].astype(np.float64)
    if block.weights is None:
        tally = Tally(len(X), 1.0, 1.0, len(X), True)
        return _Findings(probe, np.ones(len(rows)), X[0].astype(np.float64), tally)
    weights = _validation.check_weight_values(block.weights)
    top, positive = weights.argmax(), weights > 0
    tally = Tally(
        int(np.count_nonzero(positive)),
        float(weights.min(where=positive, initial=np.inf)),
        float(weights[top]),
        float((weights / (weights[top] or 1)).sum()),
        bool((weights == np.rint(weights)).all()),
    )
    return _Findings(probe, weights[rows], X[top].astype(np.float64), tally)


def _add_findings(parts: list[_Findings]) -> _Findings:
    probes, probe_weights, pivots, tallies = zip(*parts, strict=True)
    n_positive, lightest, heaviest, sums, whole = map(np.array, zip(*tallies, strict=True))
    top = heaviest.argmax()
    relative_sum = (sums * (heaviest / (heaviest[top] or 1))).sum()
    tally = Tally(int(n_positive.sum()), lightest.min(), heaviest[top], relative_sum, all(whole))
    return _Findings(np.concatenate(probes), np.concatenate(probe_weights), pivots[top], tally)
