"""Saddles of a smooth density, all refined together.

Each step is Newton's on log f with the signs forced: downhill along the direction of greatest
curvature, uphill along the others. It stays within a trust radius, and where that curvature is
positive. In high dimensions the Hessian is measured only in a small Krylov subspace, by
differences of gradients, and the mean shift serves for the other directions.
"""

from typing import NamedTuple

import numpy as np

from fastms._types import Floats
from fastms.core import threads, tuning
from fastms.densities.standard import StandardDensity
from fastms.densities.vectors import eigen
from fastms.engines.base import Local

MOST_STEPS = 60
DIFFERENCE = 1e-3
STEP_TOLERANCE = 1e-8
# A density's gradient has rounding noise, on which steps stall. A stall this close is an arrival.
STALL_TOLERANCE = 1e-4


class Refined(NamedTuple):
    points: Floats  # (k, d)
    log_heights: Floats  # (k,), −inf where none was found
    directions: Floats  # (k, d), unit vectors along which f rises on both sides


def smooth_saddles(
    density: StandardDensity, starts: Floats, directions: Floats, unit: float
) -> Refined:
    """The saddle near each start, which lies in a valley that `directions` crosses."""
    k, d = starts.shape
    found = Refined(starts.copy(), np.full(k, -np.inf), directions.copy())
    rows, radius = np.arange(k), unit / 2 * density.local_scale(starts)
    moves, turns = np.zeros((k, d)), np.zeros((k, d))
    for _ in range(MOST_STEPS):
        if not len(rows):
            break
        trial = density.frame.advance(found.points[rows], moves)
        scales = density.local_scale(trial)
        units = unit * scales
        if d <= tuning.SADDLE_HESSIAN_FEATURES:
            local = density.evaluate(trial, 2)
            curvatures, axes = eigen(local.hessian)
            steps = _step(local, curvatures, axes, scales)
        else:
            local = density.evaluate(trial, 1)
            guesses = [found.directions[rows], turns, local.gradient, moves]
            curvatures, axes, turns = _subspace_curvature(density, trial, local, guesses, units)
            inside = np.einsum("kij,kj->ki", axes, np.einsum("kij,ki->kj", axes, local.shift))
            steps = _step(local, curvatures, axes, scales) + local.shift - inside

        in_valley = curvatures[:, -1] > 0
        found.points[rows[in_valley]] = trial[in_valley]
        found.directions[rows[in_valley]] = axes[in_valley, :, -1]
        last, length = np.linalg.norm(moves, axis=1), np.linalg.norm(steps, axis=1)
        overshot = (np.einsum("ij,ij->i", steps, moves) < 0) & (length > last / 2)
        radius = np.where(overshot | ~in_valley, last / 2, np.maximum(radius, 1.5 * last))
        stalled = (length < STALL_TOLERANCE * units) & (length > last / 2) & (last > 0)
        arrived = in_valley & ((length < STEP_TOLERANCE * units) | stalled)
        found.log_heights[rows[arrived]] = local.log_density[arrived]

        shrink = radius / np.maximum(length, np.maximum(radius, 1e-300))
        moves = np.where(in_valley[:, None], steps * shrink[:, None], moves / 2)
        going = ~arrived & (radius > STALL_TOLERANCE * np.minimum(length, units) * 10)
        rows, radius, moves, turns = rows[going], radius[going], moves[going], turns[going]
    return found


def _step(local: Local, curvatures: Floats, axes: Floats, scales: Floats) -> Floats:
    least = 1e-9 / scales[:, None] ** 2
    along = np.einsum("kij,ki->kj", axes, local.gradient) / np.maximum(np.abs(curvatures), least)
    along[:, -1] *= -1
    return np.einsum("kij,kj->ki", axes, along)


def _subspace_curvature(
    density: StandardDensity, points: Floats, local: Local, guesses: list[Floats], units: Floats
) -> tuple[Floats, Floats, Floats]:
    """The Hessian's eigenpairs within the span of the guesses, and its image of the last axis."""
    with threads.serial_blas():
        basis = np.linalg.qr(np.stack(guesses, axis=2))[0]
    spans = DIFFERENCE * units[:, None, None]
    probes = points[:, None] + spans * basis.swapaxes(1, 2)
    gradients = density.evaluate(probes.reshape(-1, points.shape[1]), 1).gradient
    # As in the Hessian, a way off the space curves down, and so is never taken for the valley's.
    gradients = gradients.reshape(probes.shape) + (density.frame.lift(probes) - probes)
    images = (gradients - local.gradient[:, None]) / spans
    small = np.einsum("kai,kib->kab", images, basis)
    curvatures, rotation = eigen((small + small.swapaxes(1, 2)) / 2)
    axes = np.einsum("kia,kab->kib", basis, rotation)
    return curvatures, axes, np.einsum("kai,ka->ki", images, rotation[:, :, -1])
