"""The kernel sums over a sample, and how those of several samples add."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastms._types import Floats
from fastms.core import compiled
from fastms.data.sample import Sample
from fastms.engines.kernels import Kernel

NOTHING_NEAR = 1e307  # the `nearest` of an empty sum


class Sums(NamedTuple):
    """At each query, with k, g and h as in `core/sums/kernels.pxi`, over exp(−nearest / 2)."""

    kernel: Floats  # Σ w k
    profile: Floats  # Σ w g
    squares: Floats  # Σ w k², over exp(−nearest)
    scatter: Floats  # Σ w g r²
    nearest: Floats  # the least r² where a Gaussian sum was rescaled, otherwise 0
    first: Floats  # Σ w g (x − q)
    second: Floats  # Σ w h (x − q)(x − q)ᵀ

    def log_counts(self) -> tuple[Floats, Floats]:
        """log Σ w k and log Σ w k²."""
        with np.errstate(divide="ignore"):
            return np.log(self.kernel) - self.nearest / 2, np.log(self.squares) - self.nearest


def sum_over(
    sample: Sample,
    queries: Floats,
    kernel: Kernel,
    order: int,
    tolerance: float,
    log_floors: Floats | None = None,
) -> Sums:
    if kernel.support == np.inf and sample.bands:
        arguments = queries, kernel, order, tolerance, log_floors
        return add_sums([sum_over(band, *arguments) for band in sample.bands])
    scalars, first, second = compiled.smooth_sums(
        sample.kdtree, queries, kernel.code, order, tolerance, log_floors
    )
    return Sums._make([*scalars.T, first, second])


def no_sums(m: int, d: int, order: int) -> Sums:
    """Those over no rows."""
    moments = np.zeros((m, d * (order >= 1))), np.zeros((m, d, d * (order == 2)))
    return Sums._make([*np.zeros((4, m)), np.full(m, NOTHING_NEAR), *moments])


def add_sums(parts: Sequence[Sums]) -> Sums:
    """The sums over several sets of rows together."""
    nearest = np.array([part.nearest for part in parts]).min(axis=0)
    totals = [np.zeros(values.shape) for values in parts[0]]
    for part in parts:
        scale = np.exp((nearest - part.nearest) / 2)
        factors = scale, scale, scale**2, scale, 0 * scale, scale[:, None], scale[:, None, None]
        for total, values, factor in zip(totals, part, factors, strict=True):
            # Squared distances of 1e300 overflow, in sums that nothing reads so far out.
            with np.errstate(over="ignore", invalid="ignore"):
                total += values * factor
    return Sums(*totals)._replace(nearest=nearest)


def reciprocal(values: Floats) -> Floats:
    """1 / values, and 0 for an empty window."""
    return np.divide(1, values, out=np.zeros(len(values)), where=values > 0)
