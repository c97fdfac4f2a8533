"""Checks on what users pass in. Every public entry refuses bad input through these."""

import math
import mmap
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn import config_context
from sklearn.base import BaseEstimator
from sklearn.utils.validation import assert_all_finite, check_array, validate_data

from fastms._numberlike import plain
from fastms._numbers import refuse_non_numbers
from fastms._types import Floats
from fastms.core import compiled, threads

MAX_RESULT_BYTES = 2**34
WIDEST_SCALE_RATIO = 1e50


def is_dask(X: Any) -> bool:
    """Whether X is a lazy Dask collection. This does not import Dask."""
    return hasattr(X, "__dask_graph__") and X.__dask_graph__() is not None


def refuse_dask(X: Any, name: str) -> None:
    """Converting a Dask collection to NumPy would silently compute all of it."""
    if is_dask(X):
        raise TypeError(
            f"{name} is a Dask collection, but is needed in memory here. Pass {name}.compute() if "
            "it fits. Only ModalClustering, KernelDensity and MeanShift take a Dask array as X, "
            "and then as sample_weight or sample_scale too."
        )


def file_map(X: Any) -> mmap.mmap | None:
    """The mapping that holds an array's values. A copy of a `np.memmap` has that type, but none."""
    while isinstance(X, np.ndarray):
        X = X.base
    return X if isinstance(X, mmap.mmap) else None


def refuse_truncated_map(X: Any, name: str) -> None:
    """Reading past the end of a mapped file would kill the interpreter."""
    while isinstance(X, np.ndarray) and not isinstance(X.base, mmap.mmap):
        X = X.base
    if isinstance(X, np.memmap) and (mapping := file_map(X)) is not None:
        if mapping.closed:
            raise ValueError(f"The memory map of {name} has been closed. Map the file again.")
        if mapping.size() < X.offset + X.nbytes:
            raise ValueError(
                f"The file behind {name} has changed: {X.filename} is shorter than when it was "
                "mapped. Map it again, and fit again."
            )


def refuse_unreadable(values: Any, name: str) -> None:
    """What no array of numbers may be, whatever its shape."""
    refuse_dask(values, name)
    refuse_truncated_map(values, name)
    if hasattr(type(values), "collect"):
        raise TypeError(f"{name} is a lazy frame, but is needed in memory. Pass {name}.collect().")
    if issparse(values):
        raise TypeError(f"Sparse input is not supported; pass {name}.toarray().")
    refuse_non_numbers(values, name)


def refuse_non_finite(values: np.ndarray, name: str) -> None:
    plain = values.dtype == np.float64 and values.flags.carray
    if not (plain and compiled.sums_are_finite(values.ravel())):
        with config_context(assume_finite=False):
            assert_all_finite(values, input_name=name)


def finite_array(values: Any, name: str, **options: Any) -> np.ndarray:
    """The checked array. `options` are those of scikit-learn's `check_array`."""
    refuse_unreadable(values, name)
    array = check_array(values, input_name=name, ensure_all_finite=False, **options)
    refuse_non_finite(array, name)
    return array


def refuse_other_shapes(X: Any) -> None:
    shape: tuple[int, ...] = getattr(X, "shape", ())
    if len(shape) > 2:
        raise ValueError(
            f"X must be (n_samples, n_features), but has shape {shape}. For the pixels of an "
            f"image, pass X.reshape(-1, {shape[-1]})."
        )


def refuse_transposed(X: Any, n_features: int | None) -> None:
    """SciPy's `gaussian_kde` takes points as columns. `n_features` is None at a fit."""
    shape: tuple[int, ...] = getattr(X, "shape", ())
    if len(shape) != 2:
        return
    n, d = shape
    if (n <= 3 and d >= 30 * n) if n_features is None else n == n_features != d:
        expected = (
            "" if n_features is None else f", but KernelDensity is expecting {n} features as input"
        )
        raise ValueError(
            f"X has {d} features{expected}. Its shape {shape} looks like SciPy's (d, n), with a "
            "point in each column. fastms takes a point in each row, so pass X.T."
        )


def check_points(X: Any, n_features: int | None = None, name: str = "X") -> Floats:
    """X as finite, C-ordered float64 rows. The result may be X itself: never write to it."""
    refuse_other_shapes(X)
    points = finite_array(X, name, dtype=np.float64, order="C")
    if n_features is not None and points.shape[1] != n_features:
        raise ValueError(
            f"{name} has {points.shape[1]} features, but fastms is expecting {n_features} features."
        )
    return points


def check_points_for(fitted: Any, X: Any, name: str = "X") -> Floats:
    """Points with the features of a density or a model; named ones must come in its order."""
    with threads.limit(getattr(fitted, "n_jobs", None)):
        points = check_points(X, fitted.n_features_in_, name)
    if hasattr(X, "columns") and hasattr(fitted, "feature_names_in_"):
        # A mixture is no estimator, so a bare one lends scikit-learn's check.
        named = BaseEstimator()
        named.feature_names_in_ = fitted.feature_names_in_
        validate_data(named, X, reset=False, skip_check_array=True)
    return points


def check_data(estimator: BaseEstimator, X: Any, *, reset: bool) -> np.ndarray:
    """X as finite float32 or float64 rows, its features recorded on or checked by `estimator`."""
    refuse_unreadable(X, "X")
    refuse_other_shapes(X)
    dtypes = [np.float64, np.float32]
    data = validate_data(estimator, X, reset=reset, dtype=dtypes, ensure_all_finite=False)
    refuse_non_finite(data, "X")
    return data


def check_weights(sample_weight: Any, n_samples: int) -> Floats | None:
    """One finite, non-negative float64 a row, not all zero."""
    if sample_weight is None:
        return None
    if isinstance(sample_weight, Real):
        sample_weight = np.full(n_samples, sample_weight)
    weights = check_weight_values(sample_weight)
    check_one_a_row("sample_weight", weights.shape, n_samples)
    check_heaviest(weights.max())
    return weights


def check_weight_values(sample_weight: Any) -> Floats:
    weights = finite_array(
        sample_weight, "sample_weight", dtype=np.float64, order="C", ensure_2d=False
    )
    if weights.min() < 0:
        raise ValueError("sample_weight must not be negative.")
    return weights


def check_scales(sample_scale: Any, n_samples: int) -> Floats | None:
    """One finite, positive float64 a row."""
    if sample_scale is None:
        return None
    if isinstance(sample_scale, Real):
        sample_scale = np.full(n_samples, sample_scale)
    scales = check_scale_values(sample_scale)
    check_one_a_row("sample_scale", scales.shape, n_samples)
    return scales


def check_scale_values(sample_scale: Any) -> Floats:
    scales = finite_array(
        sample_scale, "sample_scale", dtype=np.float64, order="C", ensure_2d=False
    )
    if scales.min() <= 0:
        raise ValueError(f"sample_scale must be positive, but holds {scales.min():g}.")
    return scales


def check_scale_range(narrowest: float, widest: float) -> None:
    if widest / WIDEST_SCALE_RATIO > narrowest:
        raise ValueError(
            f"sample_scale runs from {narrowest:g} to {widest:g}, but the greatest may be at most "
            f"{WIDEST_SCALE_RATIO:g} times the least."
        )


def check_one_a_row(name: str, shape: tuple[int, ...], n_samples: int) -> None:
    if shape != (n_samples,):
        raise ValueError(f"{name} has shape {shape}, expected ({n_samples},).")


def check_heaviest(weight: float) -> None:
    if weight == 0:
        raise ValueError("sample_weight must contain at least one non-zero weight.")


def is_number(value: Any) -> bool:
    """Python counts a truth value as a number, and NumPy a duration."""
    return isinstance(value, Real) and not isinstance(value, bool | np.timedelta64)


def check_positive(name: str, value: Any) -> float:
    """A positive, finite number."""
    if not is_number(value := plain(value)) or not 0 < float(value) < math.inf:
        raise ValueError(f"{name} must be a positive, finite number, got {value!r}.")
    return float(value)


def check_count(name: str, value: Any, least: int) -> int:
    """An integer of at least `least`."""
    if not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be an integer of at least {least}, got {value!r}.")
    return int(value)


def check_flag(name: str, value: Any) -> None:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, got {value!r}.")


def check_size(
    what: str, shape: tuple[int, ...], advice: str = "Pass fewer rows at a time."
) -> None:
    """Refuse a float64 result above the limit, before any work is done."""
    size = 8 * math.prod(shape)
    if size > MAX_RESULT_BYTES:
        raise MemoryError(
            f"{what} of shape {shape} would need {size / 2**30:,.0f} GiB; the limit for one "
            f"call is {MAX_RESULT_BYTES // 2**30} GiB. {advice}"
        )
