"""Moves onto a level set {log f = L}, and along it towards the foot of a normal."""

import numpy as np

from fastms._types import Floats, Indices
from fastms.core import threads, tuning
from fastms.densities.vectors import dots, norms
from fastms.engines.base import Local
from fastms.flow.arrays import batches
from fastms.flow.curvature import Hessians, spectra
from fastms.flow.epanechnikov import along_creases
from fastms.flow.rescaled import Rescaled
from fastms.flow.roots import crossings

LANDING = 1e-10  # the miss in log f that is aimed for
NOISE = 5e-7  # and the miss that passes, where the density's own rounding allows no better
MOST_LANDING_STEPS = 30
MOST_SLIDES = 80
RAY_SAMPLES = 12
# Once the angle to the normal is this small, one more Newton step leaves about its square.
LAST_ANGLE = 1e-4


def land(
    density: Rescaled,
    points: Floats,
    log_levels: Floats,
    local: Local | None = None,
    aim: float = LANDING,
) -> Floats:
    """A point of the level near each point, by Newton steps along the shift; NaN if they fail."""
    found, misses = np.full_like(points, np.nan), np.full(len(points), np.inf)
    rows = np.arange(len(points))
    for _ in range(MOST_LANDING_STEPS):
        if not len(rows):
            break
        local = density.evaluate(points, 1) if local is None else local
        gaps, slopes = log_levels[rows] - local.log_density, dots(local.shift, local.gradient)
        better = np.abs(gaps) < misses[rows]
        found[rows[better]], misses[rows[better]] = points[better], np.abs(gaps[better])
        going = better & (np.abs(gaps) > aim) & (slopes > 1e-100)
        rows, points, shifts = rows[going], points[going], local.shift[going]
        moves = (gaps[going] / slopes[going])[:, None] * shifts
        points = points + moves / np.maximum(density.overreach(points, shifts, moves), 1)[:, None]
        local = None
    found[misses > NOISE] = np.nan
    return found


def refine_landing(density: Rescaled, points: Floats, log_levels: Floats) -> Floats:
    """From points on the level of the engine that served their batch, to that of the direct sum."""
    rows, points = np.flatnonzero(~np.isnan(points[:, 0])), points.copy()
    rows = rows[density.inexact(points[rows])]
    direct = density.within(NOISE / 10, off_lattice=True)
    landed = land(direct, points[rows], log_levels[rows], aim=NOISE)
    points[rows] = np.where(np.isnan(landed), points[rows], landed)
    return points


def cast(density: Rescaled, starts: Floats, spans: Floats, log_levels: Floats) -> Floats:
    """The point of the level nearest to its start that each segment reveals, or NaN.

    That is its first crossing, or a patch of the level that it only comes close to on the way.
    """
    samples = starts[:, None] + np.linspace(0, 1, RAY_SAMPLES + 1)[:, None] * spans[:, None]
    gaps = density.log_density(samples) - log_levels[:, None]
    crossed = np.logical_or.accumulate((gaps >= 0) != (gaps[:, :1] >= 0), axis=1)
    hits = np.flatnonzero(crossed[:, -1])
    before = crossed[hits].argmax(axis=1) - 1
    near, steps = samples[hits, before], spans[hits] / RAY_SAMPLES

    def gap(rows: Indices, s: Floats) -> Floats:
        return density.log_density(near[rows] + s[:, None] * steps[rows]) - log_levels[hits[rows]]

    found = np.full_like(samples, np.nan)
    shares = crossings(gap, gaps[hits, before], gaps[hits, before + 1], NOISE)
    found[hits, 0] = near + shares[:, None] * steps
    sizes = np.abs(gaps)
    closest = (sizes[:, 1:-1] < np.minimum(sizes[:, :-2], sizes[:, 2:])) & ~crossed[:, 2:]
    rows, columns = np.nonzero(closest)
    found[rows, columns + 1] = land(density, samples[rows, columns + 1], log_levels[rows])
    return nearest(starts, found)


def nearest(points: Floats, candidates: Floats) -> Floats:
    """Of the (n, k, d) candidates, some of them NaN, the nearest to each point."""
    return candidates[np.arange(len(points)), distances(points, candidates).argmin(axis=1)]


def distances(points: Floats, candidates: Floats) -> Floats:
    """From each point to its candidates; infinite for NaN."""
    lengths = norms(candidates - points[:, None])
    return np.where(np.isnan(lengths), np.inf, lengths)


def slide(
    density: Rescaled, origins: Floats, points: Floats, log_levels: Floats
) -> tuple[Floats, Floats]:
    """From points of the level, the locally nearest ones to `origins`. NaN rows stay NaN.

    Also the distance × the Hessian's norm / the gradient's, at the result: while that is well
    below 1, the level set is too flat to come nearer again.
    """
    feet, curvatures = points.copy(), np.full(len(points), np.inf)
    for rows in batches(
        np.flatnonzero(~np.isnan(points[:, 0])), tuning.FLOW_HESSIAN_FEATURES * density.d
    ):
        reach, batch = np.full(len(rows), np.inf), rows
        for _ in range(MOST_SLIDES):
            if not len(rows):
                break
            hessians = Hessians(density.evaluate, density.lengths, feet[rows])
            offsets, local = feet[rows] - origins[rows], hessians.local
            moves, angles, curvatures[rows] = _newton_along_level(offsets, hessians)
            ranges, lengths = norms(offsets), norms(moves)
            last = (angles <= LAST_ANGLE) & (lengths <= 10 * LAST_ANGLE * ranges)
            excess = np.maximum(lengths / reach, density.overreach(feet[rows], local.shift, moves))
            moves /= np.maximum(excess, 1)[:, None]
            trials = land(density, feet[rows] + moves, log_levels[rows])
            nearer = norms(trials - origins[rows]) < ranges * np.where(last, 1 + LAST_ANGLE, 1)
            feet[rows[nearer]] = trials[nearer]
            reach = norms(moves) * np.where(nearer, 3, 0.25)
            going = ~last & (reach > 1e-9 * np.minimum(ranges, 1))
            rows, reach = rows[going], reach[going]
        if density.kinked:
            feet[batch] = _past_creases(density, origins[batch], feet[batch], log_levels[batch])
    return feet, curvatures


def _past_creases(density: Rescaled, origins: Floats, feet: Floats, log_levels: Floats) -> Floats:
    """Seen from above, a crease points at the origin, and Newton's steps stall on it."""
    rows = np.flatnonzero(density.log_density(origins) > log_levels)
    if len(rows):
        found = along_creases(density, origins[rows], feet[rows], log_levels[rows])
        candidates = np.stack([feet[rows], land(density, found, log_levels[rows])], axis=1)
        feet[rows] = nearest(origins[rows], candidates)
    return feet


def _newton_along_level(offsets: Floats, hessians: Hessians) -> tuple[Floats, Floats, Floats]:
    """The tangent step on ‖offset‖² / 2 − μ log f, the offset's angle, and the curvature."""
    slopes = np.maximum(norms(hessians.local.gradient), 1e-100)
    normals = hessians.local.gradient / slopes[:, None]
    across, ranges = dots(offsets, normals), np.maximum(norms(offsets), 1e-300)
    multipliers, identity = across / slopes, np.eye(offsets.shape[1])

    def tangent(rows: Indices, vectors: Floats) -> Floats:
        return vectors - dots(vectors, normals[rows])[:, None] * normals[rows]

    def times(rows: Indices, vectors: Floats) -> Floats:
        curving = tangent(rows, hessians.times(rows, tangent(rows, vectors)))
        return vectors - multipliers[rows, None] * curving

    def matrices(rows: Indices) -> Floats:
        plane = identity - normals[rows, :, None] * normals[rows, None]
        with threads.serial_blas():
            curving = plane @ hessians.matrices(rows) @ plane
        return identity - multipliers[rows, None, None] * curving

    every = np.arange(len(offsets))
    aside, moves = tangent(every, offsets), np.empty_like(offsets)
    curvatures = ranges / slopes * norms(hessians.times(every, normals))
    for rows, stiffness, axes in spectra(times, matrices, aside):
        steps = np.einsum("kij,ki->kj", axes, aside[rows]) / np.maximum(np.abs(stiffness), 1e-6)
        moves[rows] = -np.einsum("kij,kj->ki", axes, steps)
        curvatures[rows] = np.hypot(curvatures[rows], np.abs(stiffness - 1).max(axis=1))
    return moves, norms(aside) / ranges, curvatures
