"""Standard coordinates on a sphere: points at the distance R = radius / bandwidth from the origin.

A kernel is read at the chord. For the Gaussian, exp(−|z − zᵢ|² / 2) = exp(R² (cos θ − 1)) is von
Mises and Fisher's kernel, so the engines sum it as they are. Three things differ from flat space.
The mean of a window is moved out to the sphere, derivatives are taken along it, and the kernel has
another integral. Off the sphere, the density is that of the direction.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from scipy.special import logsumexp, roots_legendre, xlogy

from fastms._types import Floats
from fastms.core import tuning
from fastms.densities.directions import Directions
from fastms.densities.frame import Frame
from fastms.densities.vectors import across, dots, norms, unit_vectors
from fastms.engines.base import Local, Step
from fastms.engines.kernels import Kernel

TAIL = 9.0  # deviations past its typical distance, beyond which a Gaussian has no mass to count
SAMPLED_SHELLS = 1024
LARGEST_RADIUS = 1e12  # beyond it, rounding would move points by a visible part of a bandwidth


class SphereFrame(Frame):
    space: Directions
    is_flat = False

    def __init__(self, space: Directions, bandwidth: float, kernel: Kernel) -> None:
        d = space.dimension + 1
        super().__init__(np.zeros(d), np.full(d, bandwidth))
        self.space, self.kernel, self.radius = space, kernel, space.radius / bandwidth
        if self.radius > LARGEST_RADIUS:
            raise ValueError(
                f"The bandwidth is too small: under {1 / LARGEST_RADIUS:g} of the sphere's radius."
            )
        self._log_integral = float(self._log_integrals(np.ones(1))[0])
        self.log_volume = self._log_integral + space.dimension * math.log(bandwidth)
        self.log_volume -= kernel.log_integral(d)  # by which the engines have divided

    @property
    def dimension(self) -> int:
        return self.space.dimension

    def to_standard(self, points: np.ndarray) -> Floats:
        return np.divide(self.space.embed(points), self.scale[0], order="C")

    def points(self, standard: Floats) -> Floats:
        return self.space.unembed(standard)

    def evaluate(
        self, standard: Callable[[Floats, int], Local], points: Floats, order: int
    ) -> Local:
        local = standard(places := self.to_standard(points), order)
        if order == 0:
            return Local(local.log_density - self.log_volume)
        X, h = np.asarray(points, np.float64), self.scale[0]
        moves = self.space.moves(X, places + local.shift) * local.shift.any(axis=1, keepdims=True)
        hessian = local.hessian / h**2 if order == 2 else None
        derivatives = self.space.derivatives(X, local.gradient / h, hessian)
        return Local(local.log_density - self.log_volume, moves, *derivatives)

    def wrap(self, standard: Floats) -> Floats:
        return self.radius * unit_vectors(standard)

    def lift(self, standard: Floats) -> Floats:
        return self.wrap(standard)

    def between(self, starts: Floats, spans: Floats, shares: Floats) -> tuple[Floats, Floats]:
        """Along the great circle, at an even pace. Any one joins two opposite points."""
        normals = starts / self.radius
        rises = dots(spans, normals)[..., None]
        aside = spans - rises * normals
        angles = np.arctan2(norms(aside)[..., None], self.radius + rises)
        aside += 1e-13 * self.radius * (angles > 3) * np.cos(1 + np.arange(starts.shape[-1]) ** 2)
        aside = unit_vectors(aside - dots(aside, normals)[..., None] * normals)
        cos, sin = np.cos(shares * angles), np.sin(shares * angles)
        pace = self.radius * angles * (cos * aside - sin * normals)
        return self.wrap(cos * normals + sin * aside), pace

    def local(self, of_sums: Callable[[Floats, int], Local], standard: Floats, order: int) -> Local:
        """Across the sphere the Hessian gets the eigenvalue −1, so that Newton's steps exist."""
        normals = unit_vectors(standard)
        local = of_sums(self.radius * normals, order)
        if order == 0:
            return local
        outward = dots(local.gradient, normals)[:, None]
        gradient = (local.gradient - outward * normals) / dots(standard, normals)[:, None]
        hessian = local.hessian
        if order == 2:
            np.einsum("kii->ki", hessian)[:] -= outward / self.radius
            hessian = across(normals, hessian) - normals[:, :, None] * normals[:, None, :]
        shift = self._to_sphere(normals, local.shift)[0]
        return Local(local.log_density, shift, self.radius * gradient, hessian)

    def tangential(self, standard: Floats, local: Local) -> Local:
        normals = unit_vectors(standard)
        lift = 2 + 2 * np.sqrt(np.einsum("kij,kij->k", local.hessian, local.hessian))
        outward = lift[:, None, None] * normals[:, :, None] * normals[:, None, :]
        return local._replace(hessian=local.hessian + outward)

    def full_hessian(self, standard: Floats, local: Local) -> Floats:
        normals = unit_vectors(standard)
        lengths = dots(standard, normals)[:, None, None]
        along = local.hessian + normals[:, :, None] * normals[:, None, :]
        turning = normals[:, :, None] * local.gradient[:, None, :]
        return (self.radius**2 / lengths * along - turning - turning.swapaxes(1, 2)) / lengths

    def step(self, of_sums: Callable[[Floats], Step], standard: Floats) -> Step:
        normals = unit_vectors(standard)
        step = of_sums(self.radius * normals)
        (shift, gains), jacobian = self._to_sphere(normals, step.shift), step.jacobian
        if jacobian is not None:
            identity = np.eye(standard.shape[1])
            jacobian = gains[:, None, None] * across(normals, jacobian + identity) - identity
        return Step(step.log_density, shift, gains * step.rate_bound, jacobian)

    def _to_sphere(self, normals: Floats, shifts: Floats) -> tuple[Floats, Floats]:
        """Chords to the directions of the means, with no cancellation; and R over their lengths."""
        rises = dots(shifts, normals)
        aside = shifts - rises[:, None] * normals
        height, width = self.radius + rises, norms(aside)
        gains = self.radius / np.maximum(np.hypot(height, width), 1e-100)
        drops = 2 * self.radius * np.sin(np.arctan2(width, height) / 2) ** 2
        return gains[:, None] * aside - drops[:, None] * normals, gains

    def weight_factors(self, scales: Floats) -> Floats:
        """The engines divide a kernel by sᵈ, but its integral on the sphere grows more slowly."""
        distinct, places = np.unique(scales, return_inverse=True)
        logs = len(self.scale) * np.log(distinct) + self._log_integral
        logs -= self._log_integrals(distinct)
        if logs.max(initial=0) > 400:
            raise ValueError("sample_scale spans too much for a sphere of this many dimensions.")
        return np.exp(logs)[places]

    def scatter(self, centres: Floats, scales: Floats, kernel: Kernel, rng: Any) -> Floats:
        """The angle comes from a table of its distribution, and the direction is uniform."""
        distinct, places = np.unique(scales, return_inverse=True)
        angles, draws = np.empty(len(centres)), rng.random(len(centres))
        edges = np.linspace(0, 1, SAMPLED_SHELLS + 1)
        size = tuning.CACHE_VALUES // SAMPLED_SHELLS
        for start in range(0, len(distinct), size):
            logs, widest = self._shells(distinct[start : start + size], edges[1:] - edges[1] / 2)
            totals = np.exp(logs - logs.max(axis=1, keepdims=True)).cumsum(axis=1)
            # Table k runs from k to k + 1, so that one interpolation inverts them all.
            totals = totals / totals[:, -1:] + np.arange(len(logs))[:, None]
            rows = np.flatnonzero((places >= start) & (places < start + size))
            tables = places[rows] - start
            shells = np.interp(tables + draws[rows], np.append(0, totals), range(totals.size + 1))
            angles[rows] = widest[tables] * (shells / SAMPLED_SHELLS - tables)
        normals, aside = unit_vectors(centres), rng.standard_normal(centres.shape)
        aside = unit_vectors(aside - dots(aside, normals)[:, None] * normals)
        return self.wrap(np.cos(angles)[:, None] * normals + np.sin(angles)[:, None] * aside)

    def _shells(self, scales: Floats, shares: Floats) -> tuple[Floats, Floats]:
        """log k sinᵐ⁻¹θ at shares of the widest angle that each kernel reaches, and that angle."""
        reach = min(self.kernel.support, math.sqrt(self.dimension) + TAIL)
        widest = 2 * np.arcsin(np.minimum(reach * scales / (2 * self.radius), 1))
        angles = widest[:, None] * shares
        chords = 2 * self.radius * np.sin(angles / 2) / scales[:, None]
        return self.kernel.log_values(chords**2) + xlogy(self.dimension - 1, np.sin(angles)), widest

    def _log_integrals(self, scales: Floats) -> Floats:
        """Of the kernel over the standard sphere, for each scale."""
        m, logs = self.dimension, np.empty(len(scales))
        nodes, weights = _quadrature(32 + 16 * math.isqrt(m))
        size = tuning.CACHE_VALUES // len(nodes) + 1
        for start in range(0, len(scales), size):
            shells, widest = self._shells(scales[start : start + size], (nodes + 1) / 2)
            logs[start : start + size] = logsumexp(shells, 1, weights) + np.log(widest / 2)
        log_shell = math.log(2) + m / 2 * math.log(math.pi) - math.lgamma(m / 2)
        return logs + log_shell + m * math.log(self.radius)

    def exported(self) -> tuple:
        return self.origin, self.scale, self.space.exported(), self.kernel.name


_quadrature = cache(roots_legendre)
