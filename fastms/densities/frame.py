"""The affine map z = (x − origin) L⁻ᵀ under which a bandwidth H = L Lᵀ becomes the identity."""

from functools import cached_property

import numpy as np
from scipy.linalg import solve_triangular

from fastms._types import Floats
from fastms.core import compiled, threads


def _times(
    rows: np.ndarray, factor: Floats, origin: Floats | None = None, limit: float = np.inf
) -> Floats:
    d = len(factor)
    origin = np.zeros(d) if origin is None else origin
    return compiled.affine(rows.reshape(-1, d), origin, factor, limit).reshape(rows.shape)


class Frame:
    """Standard coordinates. `scale` is L: one number a feature, or lower triangular."""

    def __init__(self, origin: Floats, scale: Floats) -> None:
        self.origin = origin
        self.scale = scale

    @cached_property
    def whitener(self) -> Floats:
        """L⁻ᵀ, in the form of `scale`."""
        if self.scale.ndim == 1:
            return 1 / self.scale
        with threads.serial_blas():
            return solve_triangular(self.scale, np.eye(len(self.scale)), lower=True).T

    @property
    def axis_scales(self) -> Floats:
        """The diagonal of L."""
        return self.scale if self.scale.ndim == 1 else np.diag(self.scale)

    @property
    def log_volume(self) -> float:
        """log det L: subtract it from a log density in z to get the log density in x."""
        return float(np.log(self.axis_scales).sum())

    def to_standard(self, points: np.ndarray) -> Floats:
        """Clipped to ±1e150, so that squared distances stay finite."""
        return _times(points, self.whitener, self.origin, 1e150)

    def points(self, standard: Floats) -> Floats:
        return self.vectors(standard) + self.origin

    def vectors(self, standard: Floats) -> Floats:
        return _times(standard, self.scale.T)

    def gradients(self, standard: Floats) -> Floats:
        return _times(standard, self.whitener.T)

    def hessians(self, standard: Floats) -> Floats:
        return self.gradients(self.gradients(standard).swapaxes(1, 2))
