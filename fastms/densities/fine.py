"""Kernel sums for callers that take differences or roots, and so set their own accuracy."""

import numpy as np

from fastms._types import Floats, Mask
from fastms.core import compiled
from fastms.densities import costs
from fastms.densities.field import KernelField
from fastms.densities.lattice import SPACING
from fastms.densities.protocol import Density, Local

# Up to this sixth derivative over the sum, the lattice is within 3e-7 even of a lone kernel.
ROUGHEST_FINE_VALUE = 20.0


def evaluate_finely(
    field: Density, points: Floats, order: int, share: float, off_lattice: bool
) -> Local:
    """As `field.evaluate`, but the direct sums of a large batch drop at most this share."""
    if not isinstance(field, KernelField) or field.exact:
        return field.evaluate(points, order)
    if field.is_small(len(points)):
        return field.direct(points, order, costs.EXACT_TOLERANCE)
    if not off_lattice and field.lattice_for(len(points)):
        return field.evaluate(points, order)
    return field.direct(points, order, share)


def inexact(field: Density, points: Floats) -> Mask:
    """Where a log density may be off by 1e-6: anywhere on an estimate but a smooth lattice."""
    if not isinstance(field, KernelField):
        return np.zeros(len(points), bool)
    if field.rows.n <= costs.SMALL_ROWS or not (lattice := field.lattice_for(len(points))):
        return np.ones(len(points), bool)
    limits = np.inf, *lattice.limits(ROUGHEST_FINE_VALUE)[1:]
    # A second look, a node farther on, sees the roughness where its measure passes through 0.
    probes = np.vstack([points, points + SPACING])
    sums = compiled.read_lattice(lattice.bricks, lattice.values, limits, probes, 0)[0]
    return np.isnan(sums[: len(points)] + sums[len(points) :])
