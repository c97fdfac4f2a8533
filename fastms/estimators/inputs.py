"""From what a user passes to a source of blocks."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from fastms import _validation
from fastms.core import tuning
from fastms.data.dataset import Dataset, checked_rows
from fastms.data.sample import Sample
from fastms.data.source import ArraySource, HeldSource, Source, fits_in_memory
from fastms.data.watched import Watched
from fastms.densities.space import Space
from fastms.densities.spaces import check_space
from fastms.engines.choice import may_use_lattice
from fastms.engines.kernels import Kernel


def _comes_in_blocks(X: Any) -> bool:
    """Whether X is a Dask collection or a memory map."""
    return _is_map(X) or _validation.is_dask(X)


@contextmanager
def fit_data(
    estimator: BaseEstimator,
    X: Any,
    sample_weight: Any,
    kernel: Kernel,
    exact: bool,
    sample_scale: Any = None,
) -> Iterator[Dataset]:
    """The checked rows, weights and scales, for the length of a fit."""
    if not _comes_in_blocks(X) or (_is_map(X) and _is_better_loaded(X, kernel, exact)):
        yield held_data(estimator, X, sample_weight, sample_scale)
        return
    source = _open(estimator, X, sample_weight, sample_scale, reset=True)
    for array in source.watched:
        array.verifies = False
    yield Dataset(source)
    for array in source.watched:
        array.verifies = True


def held_data(
    estimator: BaseEstimator, X: Any, sample_weight: Any, sample_scale: Any = None
) -> Dataset:
    data = _validation.check_data(estimator, X, reset=True)
    weights = _validation.check_weights(sample_weight, len(data))
    return Dataset(HeldSource(data, weights, _validation.check_scales(sample_scale, len(data))))


def space_of(estimator: Any, dataset: Dataset) -> Space:
    """From the estimator's `metric`, `period` and any `bounds`, once the rows have passed it."""
    bounds, names = (getattr(estimator, name, None) for name in ("bounds", "feature_names_in_"))
    return check_space(dataset.d, estimator.metric, estimator.period, bounds, names).for_rows(
        dataset
    )


def _is_map(X: Any) -> bool:
    return isinstance(X, np.memmap) and _validation.file_map(X) is not None


def _is_better_loaded(X: np.memmap, kernel: Kernel, exact: bool) -> bool:
    """A model of rows in memory can do more, and off the lattice it is far faster."""
    if "joblib_memmapping_folder" in str(X.filename):  # an array, as joblib hands it to a worker
        return True
    streams_well = may_use_lattice(kernel, exact, X.shape[-1]) and not X.flags.writeable
    return fits_in_memory(X.shape, tuning.EASILY_LOADED if streams_well else tuning.MOST_LOADED)


def map_queries(
    estimator: BaseEstimator,
    X: Any,
    function: Callable[[np.ndarray], np.ndarray],
    dtype: type,
    rank: int = 0,
) -> Any:
    """`function` of each checked block of queries; a row's result has `rank` axes of features."""
    if not _comes_in_blocks(X):
        return function(_validation.check_data(estimator, X, reset=False))
    source = _open(estimator, X, None, None, reset=False)
    checked = partial(_on_checked, function)
    return source.per_row(checked, dtype, source.shape[1:] * rank)


def _open(
    estimator: BaseEstimator, X: Any, sample_weight: Any, sample_scale: Any, *, reset: bool
) -> Source:
    _validation.refuse_other_shapes(X)
    if isinstance(X, np.memmap):
        _check_shape(estimator, X, reset)
        _validation.refuse_truncated_map(X, "X")
        _validation.refuse_dask(sample_weight, "sample_weight")
        _validation.refuse_dask(sample_scale, "sample_scale")
        weights, scales = _lazy_columns(sample_weight, sample_scale, len(X))
        return ArraySource(Watched(X, "X") if reset else np.asarray(X), weights, scales=scales)
    from fastms.data.dask_source import DaskSource, with_known_chunks

    X = with_known_chunks(X, "X", rows_too=reset)
    _check_shape(estimator, X, reset)
    if _validation.is_dask(sample_weight):
        sample_weight = with_known_chunks(sample_weight, "sample_weight", rows_too=True)
    if _validation.is_dask(sample_scale):
        sample_scale = with_known_chunks(sample_scale, "sample_scale", rows_too=True)
    return DaskSource(X, *_lazy_columns(sample_weight, sample_scale, X.shape[0]))


def _check_shape(estimator: BaseEstimator, X: Any, reset: bool) -> None:
    """The usual checks of shape and type, made on a stand-in of at most one row."""
    rows = [1 if math.isnan(n) else min(n, 1) for n in X.shape[:1]]
    _validation.check_data(estimator, np.zeros((*rows, *X.shape[1:]), X.dtype), reset=reset)


def _lazy_columns(sample_weight: Any, sample_scale: Any, n: int) -> tuple[Any, Any]:
    return (
        _lazy_column("sample_weight", sample_weight, n, _validation.check_weight_values),
        _lazy_column("sample_scale", sample_scale, n, _validation.check_scale_values),
    )


def _lazy_column(name: str, values: Any, n: int, check: Callable[[Any], np.ndarray]) -> Any:
    """An array of the right shape, with no copy of a number or a map. Blocks check its values."""
    if values is None:
        return None
    if isinstance(values, Real):
        return np.broadcast_to(check([values]), n)
    if not _comes_in_blocks(values):
        values = np.array(check(values))
    _validation.check_one_a_row(name, values.shape, n)
    check(np.ones(1, values.dtype))
    return Watched(values, name) if _is_map(values) else values


def _on_checked(function: Callable[[np.ndarray], Any], block: Sample) -> Any:
    return function(checked_rows(block.points))
