"""Checks on a bandwidth that the user gives."""

from typing import Any

import numpy as np

from fastms._numbers import refuse_non_numbers
from fastms._types import Floats
from fastms._validation import check_positive
from fastms.core import threads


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
