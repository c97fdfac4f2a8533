"""From what a user passes as `bandwidth` to a number, a vector or a matrix.

A rule gives a Gaussian's scale. A compact kernel (1 − u²)ᵖ has that variance at a radius
√(d + 2p + 2) times as large.
"""

import math
from typing import Any

import numpy as np

from fastms._types import Floats
from fastms._validation import check_positive
from fastms.bandwidth.scale_rules import normal_rule, rate_rule

RULES = {"normal": normal_rule, "rate": rate_rule}


def resolve_bandwidth(
    bandwidth: Any, X: np.ndarray, weights: Floats | None, power: int | None
) -> float | Floats:
    """The checked value, or the named rule's on X. `power` is None for the Gaussian."""
    d = X.shape[1]
    if not isinstance(bandwidth, str):
        return check_bandwidth(bandwidth, d)
    if bandwidth not in RULES:
        names = ", ".join(map(repr, RULES))
        raise ValueError(f"Unknown bandwidth rule {bandwidth!r}; the rules are {names}.")
    return for_kernel(RULES[bandwidth](X, weights), d, power)


def for_kernel(scale: float | Floats, d: int, power: int | None) -> float | Floats:
    """The bandwidth at which the kernel is as wide as a Gaussian of this scale."""
    if power is None:
        return scale
    squared = d + 2 * power + 2
    return scale * (squared if np.ndim(scale) == 2 else math.sqrt(squared))


def check_bandwidth(bandwidth: Any, d: int) -> float | Floats:
    """A positive number, d of them, or a symmetric positive definite matrix; always a copy."""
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
        np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        raise ValueError("A bandwidth matrix must be positive definite.") from None
    return matrix
