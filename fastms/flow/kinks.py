"""Tolerances for an Epanechnikov estimate, whose gradient jumps at the rim of every kernel.

A step across a jump errs by far more than it reports, so where the jumps are few and large the
tolerance is tight. Where they are many and small, resolving each would never end. Every kink is a
valley: uphill lines cross it, but a downhill line may be caught and slide along it, in a zigzag
as wide as the tolerance.
"""

import numpy as np

from fastms._types import Floats, Indices, Mask
from fastms.densities.field import KernelField
from fastms.flow.terrain import Terrain

TIGHTEST, LOOSEST = 5e-9, 5e-7
FEW_KERNELS = 30  # the sum of kernels up to which the tolerance is the tightest
WATCH = 60  # attempts between two looks at a downhill line
LEAST_HEADWAY = 0.01  # in bandwidths, between two looks
WIDENING, WIDEST = 20, 1e-3


class Kinks:
    def __init__(self, terrain: Terrain, field: KernelField, starts: Floats) -> None:
        self.terrain = terrain
        self._log_few = np.log(FEW_KERNELS) - field.log_normaliser - terrain.frame.log_volume
        self._floors = np.full(len(starts), TIGHTEST)
        self._points, self._heights = starts.copy(), np.full(len(starts), np.inf)

    def tolerances(self, rows: Indices, log_density: Floats) -> Floats:
        crowded = TIGHTEST * np.exp(2 * (log_density - self._log_few).clip(max=10))
        return np.maximum(crowded.clip(max=LOOSEST), self._floors[rows])

    def caught(self, rows: Indices, points: Floats, log_density: Floats) -> Mask:
        """Widen the zigzag of downhill lines that make no headway; which have hit the bottom."""
        falls = self._heights[rows] - log_density
        short = self.terrain.lengths(points - self._points[rows]) < LEAST_HEADWAY
        self._floors[rows[(short & (falls < 1)) | (falls <= 0)]] *= WIDENING
        self._points[rows], self._heights[rows] = points, log_density
        return self._floors[rows] > WIDEST


def kinks_of(terrain: Terrain, starts: Floats) -> Kinks | None:
    field = terrain.field
    if isinstance(field, KernelField) and field.kernel.power == 1:
        return Kinks(terrain, field, starts)
    return None
