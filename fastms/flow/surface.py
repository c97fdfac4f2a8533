"""Moves onto a level set {log f = L}, and along it towards the foot of a normal."""

import numpy as np

from fastms._types import Floats
from fastms.densities.protocol import Local
from fastms.flow.roots import crossings
from fastms.flow.terrain import Terrain, batches, dots, norms

LANDING = 1e-12  # the miss in log f that is aimed for
NOISE = 5e-7  # and the miss that passes, where the density's own rounding allows no better
MOST_LANDING_STEPS = 30
MOST_SLIDES = 80
RAY_SAMPLES = 12
# Once the angle to the normal is this small, one more Newton step leaves about its square.
LAST_ANGLE = 1e-4


def land(
    terrain: Terrain, points: Floats, log_levels: Floats, local: Local | None = None
) -> Floats:
    """A point of the level near each point, by Newton steps along the shift; NaN if they fail."""
    found, misses = np.full_like(points, np.nan), np.full(len(points), np.inf)
    rows = np.arange(len(points))
    for _ in range(MOST_LANDING_STEPS):
        if not len(rows):
            break
        local = terrain.evaluate(points, 1) if local is None else local
        gaps, slopes = log_levels[rows] - local.log_density, dots(local.shift, local.gradient)
        better = np.abs(gaps) < misses[rows]
        found[rows[better]], misses[rows[better]] = points[better], np.abs(gaps[better])
        going = better & (np.abs(gaps) > LANDING) & (slopes > 1e-100)
        rows, points, shifts = rows[going], points[going], local.shift[going]
        moves = (gaps[going] / slopes[going])[:, None] * shifts
        points = points + moves / np.maximum(terrain.leaps(points, shifts, moves), 1)[:, None]
        local = None
    found[misses > NOISE] = np.nan
    return found


def first_crossings(terrain: Terrain, starts: Floats, spans: Floats, log_levels: Floats) -> Floats:
    """The share of each segment at which it is first seen to cross the level, or inf."""
    shares = np.linspace(0, 1, RAY_SAMPLES + 1)
    gaps = terrain.log_density(starts[:, None] + shares[:, None] * spans[:, None])
    gaps -= log_levels[:, None]
    after = ((gaps >= 0) != (gaps[:, :1] >= 0)).argmax(axis=1)
    hits = np.flatnonzero(after)
    before, starts, spans = after[hits] - 1, starts[hits], spans[hits] / RAY_SAMPLES

    def gap(rows: np.ndarray, s: Floats) -> Floats:
        points = starts[rows] + (before[rows] + s)[:, None] * spans[rows]
        return terrain.log_density(points) - log_levels[hits[rows]]

    found = np.full(len(gaps), np.inf)
    within = crossings(gap, gaps[hits, before], gaps[hits, before + 1], NOISE)
    found[hits] = (before + within) / RAY_SAMPLES
    return found


def slide(
    terrain: Terrain, origins: Floats, points: Floats, log_levels: Floats
) -> tuple[Floats, Floats]:
    """From points of the level, the locally nearest ones to `origins`. NaN rows stay NaN.

    Also the distance × the Hessian's norm / the gradient's, at the result: while that is well
    below 1, the level set is too flat to come nearer again.
    """
    feet, bends = points.copy(), np.full(len(points), np.inf)
    for rows in batches(np.flatnonzero(~np.isnan(points[:, 0])), terrain.d**2):
        reach = np.full(len(rows), np.inf)
        for _ in range(MOST_SLIDES):
            if not len(rows):
                break
            offsets, local = feet[rows] - origins[rows], terrain.evaluate(feet[rows], 2)
            moves, angles, bends[rows] = _newton_along_level(offsets, local)
            distances, lengths = norms(offsets), norms(moves)
            last = (angles <= LAST_ANGLE) & (lengths <= 10 * LAST_ANGLE * distances)
            excess = np.maximum(lengths / reach, terrain.leaps(feet[rows], local.shift, moves))
            moves /= np.maximum(excess, 1)[:, None]
            trials = land(terrain, feet[rows] + moves, log_levels[rows])
            nearer = norms(trials - origins[rows]) < distances * np.where(last, 1 + LAST_ANGLE, 1)
            feet[rows[nearer]] = trials[nearer]
            reach = norms(moves) * np.where(nearer, 3, 0.25)
            going = ~last & (reach > 1e-9 * np.minimum(distances, 1))
            rows, reach = rows[going], reach[going]
    return feet, bends


def _newton_along_level(offsets: Floats, local: Local) -> tuple[Floats, Floats, Floats]:
    """The tangent step on ‖offset‖² / 2 − μ log f, the offset's angle to the normal, the bend."""
    slopes = np.maximum(norms(local.gradient), 1e-100)
    normals = local.gradient / slopes[:, None]
    across = dots(offsets, normals)
    aside = offsets - across[:, None] * normals
    identity = np.eye(offsets.shape[1])
    tangent = identity - normals[:, :, None] * normals[:, None]
    curving = (across / slopes)[:, None, None] * local.hessian
    stiffness, axes = np.linalg.eigh(identity - tangent @ curving @ tangent)
    steps = np.einsum("kij,ki->kj", axes, aside) / np.maximum(np.abs(stiffness), 1e-6)
    distances = np.maximum(norms(offsets), 1e-300)
    bends = distances / slopes * norms(norms(local.hessian))
    return -np.einsum("kij,kj->ki", axes, steps), norms(aside) / distances, bends
