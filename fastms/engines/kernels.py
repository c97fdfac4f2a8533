"""The kernels k(r): exp(−r²/2), and (1 − r²)₊ᵖ for p = 1, 2, 3.

A kernel is that of the density, the shadow in Cheng's terms. With S = Σ w k, and the factors g and
h of `core/sums/kernels.pxi`, at a query q:

    shift = Σ w g (x − q) / Σ w g
    ∇S = a Σ w g (x − q)
    ∇²S = b Σ w h (x − q)(x − q)ᵀ − a Σ w g I
"""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from fastms._types import Floats


class Kernel(ABC):
    """It has no default that a new kernel could inherit by mistake."""

    name: str
    code: int  # by which the core knows it
    support: float
    smoothness: float  # how many continuous derivatives it has
    separable: bool  # it factors along any axes, which only the Gaussian does
    detail: float  # the size of an estimate's smallest features
    ripple_spacing: float  # in deviations, the finest grid of rows that leaves ripples
    a: int
    b: int

    @abstractmethod
    def log_integral(self, d: int) -> float: ...

    @abstractmethod
    def log_values(self, squares: Floats) -> Floats:
        """log k at these squared distances."""

    @abstractmethod
    def inverse_variance(self, d: float) -> float:
        """Of each coordinate, at a bandwidth of 1."""

    @abstractmethod
    def rate_bounds(self, mean_squares: Floats) -> Floats:
        """On the stretch of a step, given the mean squared distance in its window."""

    def deviation(self, d: int) -> float:
        return self.inverse_variance(d) ** -0.5


class Gaussian(Kernel):
    name, code, support, smoothness = "gaussian", 0, math.inf, math.inf
    separable, detail, ripple_spacing = True, 1.0, 1.0
    a, b = 1, 1

    def log_integral(self, d: int) -> float:
        return d / 2 * math.log(2 * math.pi)

    def log_values(self, squares: Floats) -> Floats:
        return -squares / 2

    def inverse_variance(self, d: float) -> float:
        return 1.0

    def rate_bounds(self, mean_squares: Floats) -> Floats:
        """A step's Jacobian is the window's covariance, which this bounds."""
        return mean_squares


class Polynomial(Kernel):
    support, separable, detail, ripple_spacing = 1.0, False, 0.3, 0.25

    def __init__(self, name: str, power: int) -> None:
        if power not in (1, 2, 3):
            raise ValueError(f"The core sums the powers 1, 2 and 3 of 1 − r², not {power}.")
        self.name, self.code, self.smoothness = name, power, power - 1
        self.a, self.b = 2 * power, 4 * power * (power - 1)

    def log_integral(self, d: int) -> float:
        p = self.code
        return d / 2 * math.log(math.pi) + math.lgamma(p + 1) - math.lgamma(d / 2 + p + 1)

    def log_values(self, squares: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            return self.code * np.log1p(-np.minimum(squares, 1))

    def inverse_variance(self, d: float) -> float:
        return d + 2 * self.code + 2

    def rate_bounds(self, mean_squares: Floats) -> Floats:
        return np.where(mean_squares < 1e-12, 0, np.inf)


GAUSSIAN = Gaussian()
EPANECHNIKOV = Polynomial("epanechnikov", 1)
KERNELS = {
    kernel.name: kernel
    for kernel in (GAUSSIAN, EPANECHNIKOV, Polynomial("biweight", 2), Polynomial("triweight", 3))
}


def kernel_named(name: Any) -> Kernel:
    if not isinstance(name, str) or name not in KERNELS:
        raise ValueError(f"kernel must be one of {', '.join(map(repr, KERNELS))}, got {name!r}.")
    return KERNELS[name]
