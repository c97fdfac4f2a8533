"""From what a user passes to checked rows in memory, or to a source of blocks."""

import math
from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from fastms import _validation
from fastms._types import Floats
from fastms.blocks import source as sources
from fastms.blocks.dataset import Dataset, checked_rows
from fastms.blocks.source import Block, MappedSource, Source, may_be_loaded


def comes_in_blocks(X: Any) -> bool:
    """Whether X is a Dask collection, or a memory map of more than one block.

    A writable map may change under the model, so it is copied if it can be.
    """
    if isinstance(X, np.memmap):
        return X.size > sources.BLOCK_VALUES and not (X.flags.writeable and may_be_loaded(X.shape))
    return _validation.is_dask(X)


def check_fit_data(
    estimator: BaseEstimator, X: Any, sample_weight: Any, *, on_lattice: bool
) -> tuple[np.ndarray | Dataset, Floats | None]:
    """Checked rows and weights, or a dataset that holds both.

    Unless the estimator can work `on_lattice`, it is far faster on a memory map that is loaded.
    """
    loaded = isinstance(X, np.memmap) and not (on_lattice and X.shape[-1] <= 3)
    if not comes_in_blocks(X) or (loaded and may_be_loaded(X.shape)):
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


def _on_checked(estimator_name: str, function: Callable[[np.ndarray], Any], block: Block) -> Any:
    return function(checked_rows(estimator_name, block.X))
