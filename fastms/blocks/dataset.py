"""From what a user passes to checked blocks. One pass checks them and notes what a fit needs."""

import math
from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array

from fastms import _validation
from fastms._types import Floats, Indices
from fastms.blocks import source as sources
from fastms.blocks.source import Block, MappedSource, Source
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

    def __init__(self, source: Source, estimator_name: str) -> None:
        self.source = source
        self.n, self.d = self.shape = source.shape
        self.dtype = np.float32 if source.dtype == np.float32 else np.float64
        look = partial(_look, estimator_name, costs.probe_rows(self.n))
        self.probe, self.probe_weights, self.pivot, self.tally = source.reduce(look, _add_findings)
        _validation.check_heaviest(self.tally.heaviest)

    @property
    def count_weight(self) -> float:
        """The weight of one observation: 1 if weights are whole, otherwise their mean."""
        tally = self.tally
        return 1.0 if tally.whole else tally.heaviest * (tally.relative_sum / tally.n_positive)


def comes_in_blocks(X: Any) -> bool:
    """Whether X is a Dask collection, or a read-only memory map of more than one block."""
    if isinstance(X, np.memmap):
        return not X.flags.writeable and X.size > sources.BLOCK_VALUES
    return _validation.is_dask(X)


def check_fit_data(
    estimator: BaseEstimator, X: Any, sample_weight: Any, *, on_lattice: bool
) -> tuple[np.ndarray | Dataset, Floats | None]:
    """Checked rows and weights, or a dataset that holds both.

    A memory map stays on disk only if the estimator can work `on_lattice`.
    """
    loaded = isinstance(X, np.memmap) and not (on_lattice and X.shape[-1] <= 3)
    if loaded or not comes_in_blocks(X):
        data = _validation.check_data(estimator, X, reset=True)
        return data, _validation.check_weights(sample_weight, len(data))
    source = _open(estimator, X, sample_weight, reset=True)
    return Dataset(source, type(estimator).__name__), None


def map_queries(
    estimator: BaseEstimator,
    X: Any,
    function: Callable[[np.ndarray], np.ndarray],
    dtype: type,
    rank: int = 0,
) -> Any:
    """`function` of each checked block of queries; a row's result has `rank` axes of features."""
    source = _open(estimator, X, None, reset=False)
    checked = partial(_on_checked, type(estimator).__name__, function)
    return source.per_row(checked, dtype, source.shape[1:] * rank)


def _open(estimator: BaseEstimator, X: Any, sample_weight: Any, *, reset: bool) -> Source:
    _validation.refuse_other_shapes(X)
    if isinstance(X, np.memmap):
        _check_shape(estimator, X, reset)
        _validation.refuse_dask(sample_weight, "sample_weight")
        return MappedSource(X, _lazy_weights(sample_weight, len(X)))
    from fastms.distributed import DaskSource, with_known_chunks

    X = with_known_chunks(X, "X", rows_too=reset)
    _check_shape(estimator, X, reset)
    if _validation.is_dask(sample_weight):
        sample_weight = with_known_chunks(sample_weight, "sample_weight", rows_too=True)
    return DaskSource(X, _lazy_weights(sample_weight, X.shape[0]))


def _check_shape(estimator: BaseEstimator, X: Any, reset: bool) -> None:
    """The usual checks of shape and type, made on a stand-in of at most one row."""
    rows = [1 if math.isnan(n) else min(n, 1) for n in X.shape[:1]]
    _validation.check_data(estimator, np.zeros((*rows, *X.shape[1:]), X.dtype), reset=reset)


def _lazy_weights(sample_weight: Any, n: int) -> Any:
    """An array of the right shape. Its values are checked with each block."""
    if sample_weight is None:
        return None
    if isinstance(sample_weight, Real):
        return np.broadcast_to(float(sample_weight), n)
    weights = sample_weight if _validation.is_dask(sample_weight) else np.asarray(sample_weight)
    _validation.check_weight_shape(weights.shape, n)
    if weights.dtype.kind == "c":
        _validation.check_weight_values(np.zeros(1, weights.dtype))
    return weights


def _checked(estimator_name: str, X: np.ndarray) -> np.ndarray:
    return check_array(X, dtype=[np.float64, np.float32], input_name="X", estimator=estimator_name)


def _on_checked(estimator_name: str, function: Callable[[np.ndarray], Any], block: Block) -> Any:
    return function(_checked(estimator_name, block.X))


def _look(estimator_name: str, probe_rows: Indices, block: Block) -> _Findings:
    X = _checked(estimator_name, block.X)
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
