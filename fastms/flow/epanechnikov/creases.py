"""The nearest point of a lower level of an Epanechnikov estimate, which mostly lies on a crease.

The estimate is the greatest of the quadratics that sum its kernels, uncut, over some set of rows.
So it is under the level where all of them are. Each evaluation reveals one, and each round takes
the nearest point that is under the tangent planes of those that still matter.
"""

import numpy as np

from fastms._types import Floats, Mask
from fastms.core import threads
from fastms.densities.vectors import dots, norms
from fastms.flow.rescaled import Rescaled

MOST_ROUNDS = 60
MOST_QUADRATICS = 12
LEAST_MOVE = 1e-7  # as a share of the distance; a shorter one is the last
LEAST_EXCESS = 1e-11  # how far f / level must top the known quadratics to reveal another


def along_creases(density: Rescaled, origins: Floats, feet: Floats, log_levels: Floats) -> Floats:
    """From points of the level, the locally nearest ones to `origins`, as far as rounds allow."""
    (n, d), k = origins.shape, min(density.d + 1, MOST_QUADRATICS)
    found, offsets, rows = feet.copy(), feet - origins, np.arange(n)
    # f / level − 1 = a + b · e − c ‖e‖², for the offset e and its standard length.
    a, b, c = np.zeros((n, k)), np.zeros((n, k, d)), np.zeros((n, k))
    multipliers = np.zeros((n, k))
    for _ in range(MOST_ROUNDS):
        local = density.evaluate(origins[rows] + offsets, 1)
        duals = density.shape.gradients(density.to_standard(offsets))
        squares = dots(duals, offsets)
        heights = np.exp((local.log_density - log_levels[rows]).clip(max=100))
        known, values = multipliers > 0, a + dots(b, offsets[:, None]) - c * squares[:, None]
        shifts2 = density.lengths(local.shift) ** 2
        fresh = (heights - 1 > np.where(known, values, -1).max(axis=1) + LEAST_EXCESS) & (
            shifts2 > 0
        )

        at = np.flatnonzero(fresh), multipliers[fresh].argmin(axis=1)
        c[at] = heights[fresh] * dots(local.gradient, local.shift)[fresh] / (2 * shifts2[fresh])
        b[at] = heights[fresh, None] * local.gradient[fresh] + 2 * c[at][:, None] * duals[fresh]
        a[at] = heights[fresh] - 1 - dots(b[at], offsets[fresh]) + c[at] * squares[fresh]
        known[at], multipliers[at] = True, 0

        normals = b - 2 * c[:, :, None] * duals[:, None]
        multipliers = _least_multipliers(normals, a + c * squares[:, None], known, multipliers)
        before, offsets = offsets, -np.einsum("kj,kji->ki", multipliers, normals)
        found[rows] = origins[rows] + offsets
        going = fresh | (norms(offsets - before) > LEAST_MOVE * norms(offsets))
        rows, offsets, multipliers = rows[going], offsets[going], multipliers[going]
        a, b, c = a[going], b[going], c[going]
        if not len(rows):
            break
    return found


def _least_multipliers(normals: Floats, excesses: Floats, known: Mask, start: Floats) -> Floats:
    """The λ ≥ 0 of the shortest e = −Σ λ normal with excess + normal · e ≤ 0, by active sets."""
    grams, identity = np.einsum("kil,kjl->kij", normals, normals), np.eye(normals.shape[1])
    grams += 1e-13 * grams * identity + 1e-300 * identity
    multipliers, rows = start.copy(), np.arange(len(start))
    while len(rows):
        active = known[rows]
        system = np.where(active[:, :, None] & active[:, None], grams[rows], identity)
        with threads.serial_blas():
            wanted = np.linalg.solve(system, (active * excesses[rows])[:, :, None])[:, :, 0]
        now, negative = multipliers[rows], wanted < 0
        shares = np.divide(now, now - wanted, out=np.ones_like(now), where=negative)
        multipliers[rows] = (now + shares.min(axis=1, keepdims=True) * (wanted - now)).clip(0)
        blocked = negative.any(axis=1)
        rows, first = rows[blocked], np.where(negative, shares, 2)[blocked].argmin(axis=1)
        known[rows, first], multipliers[rows, first] = False, 0
    return multipliers
