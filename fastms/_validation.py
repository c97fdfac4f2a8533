"""Checks on what users pass in. Every public entry refuses bad input through these."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, validate_data

from fastms._types import Floats
from fastms.core import compiled

MAX_RESULT_BYTES = 2**34


def is_dask(X: Any) -> bool:
    """Whether X is a lazy Dask collection. This does not import Dask."""
    return hasattr(X, "__dask_graph__") and X.__dask_graph__() is not None


def refuse_dask(X: Any, name: str) -> None:
    """Converting a Dask collection to NumPy would silently compute all of it."""
    if is_dask(X):
        raise TypeError(
            f"{name} is a Dask collection, but is needed in memory here. Pass {name}.compute() if "
            "it fits. Only ModalClustering, KernelDensity and MeanShift take a Dask array as X, "
            "and then as sample_weight too."
        )


def refuse_other_shapes(X: Any) -> None:
    if issparse(X):
        raise TypeError("Sparse input is not supported; pass X.toarray().")
    if np.ma.is_masked(X):
        raise ValueError("X has masked values; drop those rows or fill them.")
    shape: tuple[int, ...] = getattr(X, "shape", ())
    if len(shape) > 2:
        raise ValueError(
            f"X must be (n_samples, n_features), but has shape {shape}. For the pixels of an "
            f"image, pass X.reshape(-1, {shape[-1]})."
        )


def check_points(X: Any, n_features: int | None = None, name: str = "X") -> Floats:
    """X as finite, C-ordered float64 rows. The result may be X itself: never write to it."""
    refuse_dask(X, name)
    refuse_other_shapes(X)
    points = check_array(X, dtype=np.float64, order="C", input_name=name)
    if n_features is not None and points.shape[1] != n_features:
        raise ValueError(
            f"{name} has {points.shape[1]} features, but fastms is expecting {n_features} features."
        )
    return points


def check_points_for(fitted: Any, X: Any, name: str = "X") -> Floats:
    """Points with the features of a density or a model; named ones must come in its order."""
    points = check_points(X, fitted.n_features_in_, name)
    if hasattr(X, "columns") and hasattr(fitted, "feature_names_in_"):
        validate_data(fitted, X, reset=False, skip_check_array=True)
    return points


def check_data(estimator: BaseEstimator, X: Any, *, reset: bool) -> np.ndarray:
    """X as finite float32 or float64 rows, its features recorded on or checked by `estimator`."""
    refuse_dask(X, "X")
    refuse_other_shapes(X)
    # The same test as scikit-learn's, but on every core.
    plain = type(X) is np.ndarray and X.dtype == np.float64 and X.flags.carray
    unsure = not (plain and compiled.sums_are_finite(X.ravel()))
    dtypes = [np.float64, np.float32]
    return validate_data(estimator, X, reset=reset, dtype=dtypes, ensure_all_finite=unsure)


def check_weights(sample_weight: Any, n_samples: int) -> Floats | None:
    """One finite, non-negative float64 a row, not all zero."""
    if sample_weight is None:
        return None
    if isinstance(sample_weight, Real):
        sample_weight = np.full(n_samples, sample_weight)
    weights = check_weight_values(sample_weight)
    check_weight_shape(weights.shape, n_samples)
    check_heaviest(weights.max())
    return weights


def check_weight_values(sample_weight: Any) -> Floats:
    refuse_dask(sample_weight, "sample_weight")
    weights = check_array(
        sample_weight, dtype=np.float64, order="C", ensure_2d=False, input_name="sample_weight"
    )
    if weights.min() < 0:
        raise ValueError("sample_weight must not be negative.")
    return weights


def check_weight_shape(shape: tuple[int, ...], n_samples: int) -> None:
    if shape != (n_samples,):
        raise ValueError(f"sample_weight has shape {shape}, expected ({n_samples},).")


def check_heaviest(weight: float) -> None:
    if weight == 0:
        raise ValueError("sample_weight must contain at least one non-zero weight.")


def check_positive(name: str, value: Any) -> float:
    """A positive, finite number."""
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < math.inf:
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


def check_size(what: str, shape: tuple[int, ...]) -> None:
    """Refuse a float64 result above the limit, before any work is done."""
    size = 8 * math.prod(shape)
    if size > MAX_RESULT_BYTES:
        raise MemoryError(
            f"{what} of shape {shape} would need {size / 2**30:,.0f} GiB; the limit for one "
            f"call is {MAX_RESULT_BYTES // 2**30} GiB. Pass fewer rows at a time."
        )
