"""The affine map z = (x − origin) L⁻ᵀ under which a bandwidth H = L Lᵀ becomes the identity."""

from functools import cached_property

import numpy as np
from scipy.linalg import solve_triangular

from fastms._types import Floats


def _times(rows: Floats, factor: Floats) -> Floats:
    # einsum keeps to the calling thread, where a BLAS product would not.
    return rows * factor if factor.ndim == 1 else np.einsum("...i,ij->...j", rows, factor)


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
        return solve_triangular(self.scale, np.eye(len(self.scale)), lower=True).T

    @property
    def axis_scales(self) -> Floats:
        """The diagonal of L."""
        return self.scale if self.scale.ndim == 1 else np.diag(self.scale)

    @property
    def log_volume(self) -> float:
        """log det L: subtract it from a log density in z to get the log density in x."""
        return float(np.log(self.axis_scales).sum())

    def to_standard(self, points: Floats) -> Floats:
        return _times(points - self.origin, self.whitener)

    def points(self, standard: Floats) -> Floats:
        return self.vectors(standard) + self.origin

    def vectors(self, standard: Floats) -> Floats:
        return _times(standard, self.scale.T)

    def gradients(self, standard: Floats) -> Floats:
        return _times(standard, self.whitener.T)

    def hessians(self, standard: Floats) -> Floats:
        return self.gradients(self.gradients(standard).swapaxes(1, 2))
