"""When a line has ended, and how.

A short step proves nothing: steps are short on every flat slope and beside every saddle. A line
rests when Newton's step, the distance to the critical point, is short. Along an axis that repels
it must be next to nothing, or the line would yet leave.
"""

from enum import IntEnum

import numpy as np

from fastms._types import Floats, Indices, Mask
from fastms.core import tuning
from fastms.densities.vectors import norms
from fastms.flow.arrays import batches
from fastms.flow.curvature import Hessians
from fastms.flow.rescaled import Rescaled

ON_THE_POINT = 1e-8  # in length scales
ROUNDING = 1e-14  # of a standard gradient, for each length scale from the origin


class Outcome(IntEnum):
    MOVING = 0
    AT_REST = 1
    AT_LEVEL = 2
    NO_DENSITY = 3  # f is 0 at the start
    OVERSHOT = 4  # a fixed step was too large
    AT_MODE = 5  # no level lies a whole step higher


class Rest:
    """Tests n lines, reading a Hessian only once a line's shift has become short."""

    def __init__(self, density: Rescaled, n: int, tolerance: float, sign: float = 1.0) -> None:
        self.density, self.tolerance, self.sign = density, tolerance, sign
        self._gates = np.full(n, np.inf)

    def check(self, rows: Indices, points: Floats, shifts: Floats) -> tuple[Mask, Floats]:
        """Which of these lines rest, and the move from each of those to its critical point."""
        lengths = self.density.lengths(shifts)
        tolerances = self.tolerance * self.density.scales(points)
        short = lengths <= tolerances + ROUNDING * self.density.lengths(points)
        due = np.flatnonzero(short & (lengths <= self._gates[rows]))
        self._gates[rows[~short]] = np.inf
        self._gates[rows[due]] = lengths[due] / 2
        resting, moves = np.zeros(len(rows), bool), np.zeros_like(points)
        for part in batches(due, tuning.FLOW_HESSIAN_FEATURES * self.density.d):
            resting[part], moves[part] = self._newton(self.density.to_standard(points[part]))
        return resting, moves[resting]

    def _newton(self, standard: Floats) -> tuple[Mask, Floats]:
        hessians = Hessians(self.density.evaluate_standard, norms, standard)
        resting, moves = np.empty(len(standard), bool), np.empty_like(standard)
        scales = self.density.standard.local_scale(standard)
        noise = ROUNDING * (scales + norms(standard)) / scales**2
        for rows, curvatures, axes in hessians.spectra():
            slopes = np.einsum("kij,ki->kj", axes, hessians.local.gradient[rows])
            limits = np.where(self.sign * curvatures < 0, self.tolerance, ON_THE_POINT)
            limits *= scales[rows, None]
            near = np.abs(slopes) < limits * np.abs(curvatures)
            level = np.abs(slopes) <= noise[rows, None]
            along = -np.divide(slopes, curvatures, out=np.zeros_like(slopes), where=near)
            resting[rows] = (near | level).all(axis=1)
            moves[rows] = np.einsum("kij,kj->ki", axes, along)
        return resting, self.density.shape.vectors(moves)
