"""What a climb asks of a standardised density: the shift, and if it can be had, its Jacobian."""

from typing import NamedTuple

import numpy as np

from fastms._types import Floats
from fastms.core import compiled
from fastms.densities import costs
from fastms.densities.field import KernelField, reciprocal
from fastms.densities.lattice import ROUGHEST_STEP, Lattice
from fastms.densities.protocol import Density
from fastms.densities.sample import as_rows


class Step(NamedTuple):
    log_density: Floats
    shift: Floats
    rate_bound: Floats  # on how much the iteration can stretch any direction here
    jacobian: Floats | None = None


class Terrain:
    """Any density. Lengths are set by `unit`, the size of its features."""

    unit = 1.0
    exact = True
    has_jacobian = False
    height_noise = 1e-11
    careful = False  # leaps are short enough to follow every ripple

    def __init__(self, field: Density) -> None:
        self.field = field

    @property
    def trust(self) -> float:
        """The longest leap."""
        if self.careful:
            return 0.01 * self.unit
        if self.exact:
            return 0.04 * self.unit
        return (0.1 if self.field.n_features_in_ <= 3 else 0.25) * self.unit

    def step(self, points: Floats, curved: bool, precise: bool, floors: Floats | None) -> Step:
        """`floors` are lower bounds on the log density. `precise` is for polishing."""
        local = self.field.evaluate(points, 1)
        return Step(local.log_density, as_rows(local.shift), np.full(len(points), np.inf))


class TreeTerrain(Terrain):
    field: KernelField

    def __init__(self, field: KernelField) -> None:
        super().__init__(field)
        self.unit = field.kernel.deviation(field.rows.d)
        self.exact = field.exact or field.rows.n <= costs.SMALL_CLIMB_ROWS
        self.careful = _is_rippled(field)
        self.has_jacobian = field.rows.d <= compiled.LEAP_FEATURES

    def step(self, points: Floats, curved: bool, precise: bool, floors: Floats | None) -> Step:
        field, power = self.field, self.field.kernel.power
        tolerance = costs.EXACT_TOLERANCE if precise or self.exact else costs.STEP_TOLERANCE
        if floors is not None:
            floors = floors + (field.log_normaliser - 0.1)  # a leap may lose a little height
        sums = field.rows.sums(points, power, 1 + curved, tolerance, floors)
        inverse = reciprocal(sums.slope)
        shift = sums.first * inverse[:, None]
        # The Gaussian iteration's Jacobian is the window's covariance, which this bounds.
        bound = sums.scatter * inverse
        if power is not None:
            bound = np.where(bound < 1e-12, 0, np.inf)
        jacobian = None
        if curved:
            jacobian = sums.second
            jacobian *= (inverse if power is None else 2 * (power - 1) * inverse)[:, None, None]
            jacobian -= np.eye(points.shape[1])
            if power is None:
                jacobian -= shift[:, :, None] * shift[:, None, :]
        return Step(field.log_density(sums), shift, bound, jacobian)


class LatticeTerrain(Terrain):
    field: KernelField
    exact = False
    has_jacobian = True
    height_noise = 1e-6

    def __init__(self, field: KernelField, lattice: Lattice) -> None:
        super().__init__(field)
        self.lattice, self.careful = lattice, _is_rippled(field)

    def step(self, points: Floats, curved: bool, precise: bool, floors: Floats | None) -> Step:
        local = self.field.read(self.lattice, points, 1 + curved, ROUGHEST_STEP)
        unbounded = np.full(len(points), np.inf)
        return Step(local.log_density, local.shift, unbounded, local.hessian if curved else None)


def _is_rippled(field: KernelField) -> bool:
    """Whether the rows lie on a grid that the kernel does not smooth away.

    Climbs then pass many saddles closely, where a long leap would choose the wrong side.
    """
    finest = 1.0 if field.kernel.power is None else 0.25
    steps = field.rows.grid_steps / field.kernel.deviation(field.rows.d)
    return bool(((steps >= finest) & (steps <= 6)).any())


def terrain_of(field: Density, n_climbs: int) -> Terrain:
    if not isinstance(field, KernelField):
        return Terrain(field)
    if field.rows.n > costs.SMALL_CLIMB_ROWS or n_climbs * field.rows.n > costs.SMALL_PAIRS:
        lattice = field.lattice_for(costs.SWEEPS_A_CLIMB * max(n_climbs, field.rows.n))
        if lattice is not None:
            return LatticeTerrain(field, lattice)
    return TreeTerrain(field)
