"""Gaussian sums read from a lattice, and from the k-d tree where the lattice does not reach."""

from functools import cached_property

import numpy as np

from fastms._stored import Uncached
from fastms._types import Floats, Mask
from fastms.core import compiled, tuning
from fastms.engines.base import Engine, Local, Step
from fastms.engines.kdtree import KDTreeEngine
from fastms.engines.spline import CELLS, ROUGHEST_STEP, ROUGHEST_VALUE, SPACING, Lattice

# Up to this sixth derivative over the sum, the lattice is within 3e-7 even of a lone kernel.
ROUGHEST_FINE_VALUE = 20.0


class LatticeEngine(Uncached, Engine):
    climbs_exactly, has_jacobian, height_noise = False, True, 1e-6
    lattice: Lattice

    def __init__(self, lattice: Lattice, fallback: KDTreeEngine) -> None:
        self.lattice, self.fallback = lattice, fallback
        self.d, self.log_normaliser = fallback.d, fallback.log_normaliser

    @property
    def rippled(self) -> bool:
        return self.fallback.rippled

    def evaluate(self, points: Floats, order: int, share: float | None = None) -> Local:
        return self._read(points, order, ROUGHEST_VALUE)

    def step(self, points: Floats, curved: bool, precise: bool, floors: Floats | None) -> Step:
        local = self._read(points, 1 + curved, ROUGHEST_STEP)
        unbounded = np.full(len(points), np.inf)
        return Step(local.log_density, local.shift, unbounded, local.hessian if curved else None)

    def log_heights(self, points: Floats) -> Floats:
        sums = self._wide.read_unchecked(points)
        with np.errstate(divide="ignore"):
            return np.log(np.fmax(sums, 0, out=sums), out=sums) - self.log_normaliser

    @cached_property
    def _wide(self) -> Lattice:
        return Lattice(self.lattice.masses, self.lattice.folds, margin=CELLS)

    def log_counts(self, points: Floats) -> Floats:
        sums = self.lattice.read(points, 0, ROUGHEST_VALUE)[0]
        logs = np.log([sums, self.lattice.of_squares.read(points, 0, ROUGHEST_STEP)[0]])
        if len(missed := np.flatnonzero(np.isnan(logs).any(axis=0))):
            logs[:, missed] = self.fallback.log_counts(points[missed])
        return logs

    def inexact(self, points: Floats) -> Mask:
        if self.fallback.n <= tuning.SMALL_ROWS:
            return self.fallback.inexact(points)
        lattice = self.lattice
        limits = np.inf, *lattice.limits(ROUGHEST_FINE_VALUE)[1:]
        # A second look, a node farther on, sees the roughness where its measure passes through 0.
        probes = np.vstack([points, points + SPACING])
        sums = compiled.read_lattice(lattice.bricks, lattice.values, limits, probes, 0)[0]
        return np.isnan(sums[: len(points)] + sums[len(points) :])

    def _read(self, points: Floats, order: int, roughest: float) -> Local:
        sums, gradient, hessian = self.lattice.read(points, order, roughest)
        missed = np.flatnonzero(np.isnan(sums))
        log_density = np.log(sums, out=sums)
        log_density -= self.log_normaliser
        local = Local(*(log_density, gradient, gradient, hessian)[: (1, 3, 4)[order]])
        if len(missed):
            for values, tail in zip(
                local, self.fallback.evaluate(points[missed], order), strict=True
            ):
                if tail.size:
                    values[missed] = tail
        return local
