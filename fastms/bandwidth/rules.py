"""Bandwidths in closed form, from the covariance Σ of n points in d dimensions.

normal: H = (4 / ((d + 4) n))^(2 / (d + 6)) Σ, best for the gradient of a normal density.
rate:   hⱼ = (log n / n)^(1 / (d + 6)) √Σⱼⱼ, the order at which gradient lines converge
        (Arias-Castro, Mason and Pelletier, JMLR 2016, Theorem 3).
"""

import math

import numpy as np

from fastms._types import Floats
from fastms.bandwidth.moments import Moments, covariance, fill_constant, floor_eigenvalues
from fastms.engines.kernels import Kernel


def normal_rule(moments: Moments) -> Floats:
    matrix, n = covariance(moments), moments.n
    d = len(matrix)
    bandwidth = (4 / ((d + 4) * n)) ** (2 / (d + 6)) * floor_eigenvalues(matrix)
    if np.diag(bandwidth).min() < 1e-300:
        raise ValueError(
            "The normal rule's bandwidth underflows: X has almost no spread for its total weight. "
            "Rescale X or sample_weight, or give the bandwidth."
        )
    return bandwidth


def rate_rule(moments: Moments) -> Floats:
    matrix, n = covariance(moments), moments.n
    n = max(n, 2)
    spreads = fill_constant(np.sqrt(np.maximum(np.diag(matrix), 0)))
    return (math.log(n) / n) ** (1 / (len(matrix) + 6)) * spreads


RULES = {"normal": normal_rule, "rate": rate_rule}


def for_kernel(scale: float | Floats, d: float, kernel: Kernel) -> float | Floats:
    """The bandwidth at which the kernel is as wide as a Gaussian of this scale."""
    squared = kernel.inverse_variance(d)
    return scale * (squared if np.ndim(scale) == 2 else math.sqrt(squared))
