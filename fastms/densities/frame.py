"""The affine map z = (x − origin) L⁻ᵀ under which a bandwidth H = L Lᵀ becomes the identity.

The geometry of the standard coordinates belongs here too: stages step and measure through it.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from fastms._types import Floats
from fastms.core import compiled, threads
from fastms.data.folds import Folds
from fastms.densities.space import Space
from fastms.densities.vectors import unit_vectors
from fastms.engines.base import NOT_ASKED, Local, Step
from fastms.engines.kernels import Kernel


def _times(
    rows: np.ndarray, factor: Floats, origin: Floats | None = None, limit: float = np.inf
) -> Floats:
    d = len(factor)
    origin = np.zeros(d) if origin is None else origin
    return compiled.affine(rows.reshape(-1, d), origin, factor, limit).reshape(rows.shape)


class Frame:
    """Standard coordinates. `scale` is L: one number a feature, or lower triangular."""

    is_flat = True  # Euclidean, with no walls
    radius = 0.0  # of a sphere
    folds: Folds | None = None

    def __init__(self, origin: Floats, scale: Floats) -> None:
        self.origin, self.scale = origin, scale

    @classmethod
    def identity(cls, d: int) -> Frame:
        return cls(np.zeros(d), np.ones(d))

    @cached_property
    def space(self) -> Space:
        return Space.plain(len(self.origin))

    def inverse(self) -> Frame:
        """Of a frame with one scale a feature."""
        inverse = Frame(-self.origin * self.whitener, self.whitener)
        inverse.whitener = self.scale
        return inverse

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

    @cached_property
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

    def evaluate(
        self, standard: Callable[[Floats, int], Local], points: Floats, order: int
    ) -> Local:
        """The density of x and its derivatives, from a function that evaluates that of z."""
        return self.from_standard(standard(self.to_standard(points), order), order)

    def from_standard(self, local: Local, order: int) -> Local:
        log_density = local.log_density - self.log_volume
        if order == 0:
            return Local(log_density)
        hessian = NOT_ASKED
        if order == 2:
            hessian = self.gradients(self.gradients(local.hessian).swapaxes(1, 2))
        return Local(
            log_density, self.vectors(local.shift), self.gradients(local.gradient), hessian
        )

    def wrap(self, standard: Floats) -> Floats:
        """Points back on the space, after a straight move. Euclidean space has no way off."""
        return standard

    def span(self, starts: Floats, ends: Floats) -> Floats:
        """The shortest moves between standard points. Their lengths are the distances."""
        return ends - starts

    def advance(self, starts: Floats, moves: Floats) -> Floats:
        return self.wrap(starts + moves)

    @property
    def dimension(self) -> int:
        """Of the space, which may have fewer dimensions than standard coordinates."""
        return len(self.origin)

    def tangential(self, standard: Floats, local: Local) -> Local:
        """`local`, where directions that leave the space have the Hessian's top eigenvalues."""
        return local

    def lift(self, standard: Floats) -> Floats:
        """As `wrap`, but a path stays continuous: it may run on past a wall."""
        return standard

    def between(self, starts: Floats, spans: Floats, shares: Floats) -> tuple[Floats, Floats]:
        """The points at these shares of the shortest ways, and their derivatives by the share."""
        return self.advance(starts, shares * spans), spans

    def embed(self, standard: Floats) -> Floats:
        """Euclidean rows for searches of neighbours, in which short distances are the space's."""
        return standard

    def local(self, of_sums: Callable[[Floats, int], Local], standard: Floats, order: int) -> Local:
        """The density on the space, from an engine's, which is valid at points of the space."""
        return of_sums(standard, order)

    def full_hessian(self, standard: Floats, local: Local) -> Floats:
        """The derivative of `local`'s gradient in every direction, off the space too."""
        return local.hessian

    def step(self, of_sums: Callable[[Floats], Step], standard: Floats) -> Step:
        """Likewise for a step."""
        return of_sums(self.wrap(standard))

    def weight_factors(self, scales: Floats) -> Floats | None:
        """What keeps the mass of kernels with these scales, if dividing by sᵈ does not."""
        return None

    def scatter(self, centres: Floats, scales: Floats, kernel: Kernel, rng: Any) -> Floats:
        """One draw from the kernel around each standard point."""
        offsets = rng.standard_normal(centres.shape)
        if kernel.support < np.inf:
            # Under (1 − r²)ᵖ, r² has a beta distribution.
            radii = np.sqrt(rng.beta(self.dimension / 2, kernel.code + 1, len(centres)))
            offsets = radii[:, None] * unit_vectors(offsets)
        return self.advance(centres, scales[:, None] * offsets)

    def exported(self) -> tuple:
        """What a pickle holds; `frames.restored_frame` reads it."""
        return self.origin, self.scale


def frame_for(probe: Floats, bandwidth: float | Floats, factor: float = 1.0) -> Frame:
    """Standard coordinates for data of which `probe` holds some rows, at `factor` bandwidths.

    The origin is a round number near the median, so that it seldom depends on the probe.
    """
    d = probe.shape[1]
    if np.ndim(bandwidth) == 2:
        with threads.serial_blas():
            scale: Floats = np.linalg.cholesky(bandwidth).astype(np.float64)
    else:
        scale = np.full(d, bandwidth)
    with np.errstate(over="ignore"):
        frame = Frame(np.zeros(d), scale * factor)
    if factor != 1 and not ((frame.axis_scales > 1e-300) & (frame.axis_scales < 1e300)).all():
        raise ValueError("The bandwidth times the least sample_scale overflows or underflows.")
    ordered = np.sort(probe[:: 1 + len(probe) // 512], axis=0)
    low, median, high = ordered[np.arange(1, 4) * len(ordered) // 4]
    step = np.ldexp(1.0, np.frexp(np.maximum(32 * frame.axis_scales, high - low))[1])
    frame.origin = np.where(np.abs(median) / 2**52 < step, median - np.fmod(median, step), median)
    return frame
