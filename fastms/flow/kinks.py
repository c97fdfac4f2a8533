"""Tolerances for compact kernels, one of whose derivatives jumps at the rim of every kernel.

A step across a jump errs by far more than it reports, so the tolerance must be tighter. For the
Epanechnikov kernel it is the gradient that jumps, and where the jumps are many and small, resolving
each would never end. Its kinks are valleys: uphill lines cross them, but a downhill line may be
caught and slide along one, in a zigzag as wide as the tolerance.
"""

import numpy as np

from fastms._types import Floats, Indices, Mask
from fastms.densities.field import KernelField, kernel_power
from fastms.flow.relief import Relief

# By power, measured to keep whole lines within 1e-4.
SMOOTH_TOLERANCES: dict[int | None, float] = {2: 3e-9, 3: 5e-8}
TIGHTEST, LOOSEST = 5e-9, 5e-7
FEW_KERNELS = 30  # the sum of kernels up to which the tolerance is the tightest
WATCH = 60  # attempts between two looks at a downhill line
LEAST_HEADWAY = 0.01  # in bandwidths, between two looks
WIDENING, WIDEST = 20, 1e-3


class Kinks:
    """The tolerance of each line on an Epanechnikov estimate."""

    def __init__(self, relief: Relief, field: KernelField, starts: Floats) -> None:
        self.relief = relief
        self._log_few = np.log(FEW_KERNELS) - field.log_normaliser - relief.frame.log_volume
        self._floors = np.full(len(starts), TIGHTEST)
        self._points, self._heights = starts.copy(), np.full(len(starts), np.inf)

    def tolerances(self, rows: Indices, log_density: Floats) -> Floats:
        crowded = TIGHTEST * np.exp(2 * (log_density - self._log_few).clip(max=10))
        return np.maximum(crowded.clip(max=LOOSEST), self._floors[rows])

    def caught(self, rows: Indices, points: Floats, log_density: Floats) -> Mask:
        """Widen the zigzag of downhill lines that make no headway; which have hit the bottom."""
        falls = self._heights[rows] - log_density
        short = self.relief.lengths(points - self._points[rows]) < LEAST_HEADWAY
        self._floors[rows[(short & (falls < 1)) | (falls <= 0)]] *= WIDENING
        self._points[rows], self._heights[rows] = points, log_density
        return self._floors[rows] > WIDEST


def smooth_tolerance(relief: Relief, wanted: float) -> float:
    return min(wanted, SMOOTH_TOLERANCES.get(kernel_power(relief.field), wanted))


def kinks_of(relief: Relief, starts: Floats) -> Kinks | None:
    field = relief.field
    if isinstance(field, KernelField) and field.kernel.power == 1:
        return Kinks(relief, field, starts)
    return None
