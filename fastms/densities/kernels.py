"""The kernels: exp(−u²/2), and (1 − u²)₊ᵖ for p = 1, 2, 3.

A kernel is that of the density, Cheng's shadow. The mean-shift weights are its derivative.
"""

import math
from typing import Any, NamedTuple


class Kernel(NamedTuple):
    name: str
    power: int | None  # None for the Gaussian

    def log_integral(self, d: int) -> float:
        if self.power is None:
            return d / 2 * math.log(2 * math.pi)
        p = self.power
        return d / 2 * math.log(math.pi) + math.lgamma(p + 1) - math.lgamma(d / 2 + p + 1)

    def deviation(self, d: int) -> float:
        """The standard deviation of each coordinate, at a bandwidth of 1."""
        return 1.0 if self.power is None else (d + 2 * self.power + 2) ** -0.5


POWERS = {"gaussian": None, "epanechnikov": 1, "biweight": 2, "triweight": 3}


def kernel_named(name: Any) -> Kernel:
    if not isinstance(name, str) or name not in POWERS:
        raise ValueError(f"kernel must be one of {', '.join(map(repr, POWERS))}, got {name!r}.")
    return Kernel(name, POWERS[name])
