"""From what a user passes as `bandwidth` to a number, a vector or a matrix.

A rule gives a Gaussian's scale. A compact kernel (1 − u²)ᵖ has that variance at a radius
√(d + 2p + 2) times as large. Above three features, "auto" counts in d only the dimensions that
the rows fill.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from fastms._numbers import refuse_non_numbers
from fastms._types import Floats
from fastms._validation import check_data, check_positive, check_weights
from fastms.bandwidth import auto
from fastms.bandwidth.moments import moments_of
from fastms.bandwidth.scale_rules import for_kernel, normal_rule, rate_rule
from fastms.core import threads
from fastms.densities.kernels import kernel_named

SCALE_RULES = {"normal": normal_rule, "rate": rate_rule}


def select_bandwidth(
    X: ArrayLike,
    method: str = "auto",
    *,
    kernel: str = "gaussian",
    sample_weight: ArrayLike | None = None,
) -> float | Floats:
    """The bandwidth that a rule gives for X, in a form that `bandwidth=` accepts.

    Parameters
    ----------
    X : (n, d) array
    method : "auto", "normal" or "rate"
        "auto" searches for the bandwidth that shows the clusters best, and gives a number, one
        number a feature or a matrix. "normal" is the matrix that is best for the gradient of a
        normal density. "rate" is (log n / n)^(1 / (d + 6)) times each feature's standard deviation.
    kernel : "gaussian", "epanechnikov", "biweight" or "triweight"
    sample_weight : (n,) array, optional
        A weight counts as that many copies of its row.

    Examples
    --------
    >>> select_bandwidth([[0.0], [1.0], [2.0], [3.0]], "rate").round(3)
    array([1.11])
    """
    data = check_data(BaseEstimator(), X, reset=True)
    weights = check_weights(sample_weight, len(data))
    return _by_rule(method, data, weights, kernel_named(kernel).power)


def resolve_bandwidth(
    bandwidth: Any, X: np.ndarray, weights: Floats | None, power: int | None
) -> float | Floats:
    """The checked value, or the named rule's on X. `power` is None for the Gaussian."""
    if isinstance(bandwidth, str):
        return _by_rule(bandwidth, X, weights, power)
    return check_bandwidth(bandwidth, X.shape[1])


def _by_rule(name: Any, X: np.ndarray, weights: Floats | None, power: int | None) -> float | Floats:
    if check_rule(name) == "auto":
        return auto.choose(X, weights, power)[0]
    return for_kernel(SCALE_RULES[name](moments_of(X, weights)), X.shape[1], power)


def check_rule(name: Any) -> str:
    rules = ["auto", *SCALE_RULES]
    if not isinstance(name, str) or name not in rules:
        names = ", ".join(map(repr, rules))
        raise ValueError(f"Unknown bandwidth rule {name!r}; the rules are {names}.")
    return name


def check_bandwidth(bandwidth: Any, d: int) -> float | Floats:
    """A positive number, d of them, or a symmetric positive definite matrix; always a copy."""
    refuse_non_numbers(bandwidth, "bandwidth")
    try:
        value = np.array(bandwidth)
    except ValueError:
        value = np.array(None)
    if value.dtype.kind not in "iuf":
        raise ValueError(
            "bandwidth must be a positive number, one number a feature, a matrix or the name of "
            f"a rule, got {bandwidth!r}."
        )
    if value.ndim == 0:
        return check_positive("bandwidth", value.item())
    if value.shape not in ((d,), (d, d)):
        raise ValueError(
            f"bandwidth has shape {value.shape}, but X has {d} features: "
            f"expected a number, ({d},) or ({d}, {d})."
        )
    value = value.astype(np.float64)
    if not np.isfinite(value).all():
        raise ValueError("bandwidth must be finite, but holds NaN or infinity.")
    if value.ndim == 2:
        return _check_matrix(value)
    if value.min() <= 0:
        raise ValueError(f"bandwidth must be positive for every feature, got {value}.")
    return value


def _check_matrix(matrix: Floats) -> Floats:
    spreads = np.sqrt(np.abs(np.diag(matrix)))
    # Loose enough for a matrix that was computed in float32.
    if (np.abs(matrix - matrix.T) > 1e-6 * np.outer(spreads, spreads)).any():
        raise ValueError("A bandwidth matrix must be symmetric.")
    matrix = (matrix + matrix.T) / 2
    try:
        with threads.serial_blas():
            np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        raise ValueError("A bandwidth matrix must be positive definite.") from None
    return matrix
