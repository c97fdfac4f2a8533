"""The default rule: a bandwidth, and the significance at which its tree is cut."""

import numpy as np

from fastms._types import Floats
from fastms.bandwidth.resolve import for_kernel
from fastms.bandwidth.scale_rules import rate_rule


def choose(
    X: np.ndarray, weights: Floats | None, kernel_name: str, power: int | None
) -> tuple[float | Floats, float]:
    return for_kernel(rate_rule(X, weights) / 2, X.shape[1], power), 3.0
