"""The directions in which to look for a nearer point of a level set.

Up to two dimensions, even fans of rays leave no wide gap. Above that no number of rays does, so
they are aimed first: each turns on the sphere around its point, towards where f is nearer to
passing the level, and the best of those that remain apart are cast.
"""

import numpy as np

from fastms._types import Floats, Indices, Mask
from fastms.densities.vectors import dots, norms
from fastms.flow.projection.surface import RAY_SAMPLES
from fastms.flow.rescaled import Rescaled

N_RAYS, N_FANS = 96, 4
FAN_REACH = 3.0  # in length scales
# Each round of aiming: its turns, and how many rays stay after it.
ROUNDS = ((2, 64), (3, 32), (4, 12))
FIRST_TURN = 0.4  # the tangent of its angle
SAME_RAY = 0.99  # the cosine
AIMING_SHARE = 1e-4  # of a sum that may be dropped


def fanned(lengths: Floats, d: int) -> Floats:
    """Rays of about these lengths, (n, k, d), some of them NaN."""
    angles = 2 * np.pi * (np.arange(N_RAYS) + 0.3) / N_RAYS
    rays = np.column_stack([np.cos(angles), np.sin(angles)])
    if d == 1:
        rays = np.repeat([[1.0], [-1.0]], N_FANS, axis=0)
    # Longer rays spread farther apart, so more fans join in, each with its own sample points.
    fans = np.arange(len(rays)) % N_FANS
    spans = lengths[:, None, None] * (rays * (1 + fans / N_FANS / RAY_SAMPLES)[:, None])
    spans[fans * FAN_REACH > lengths[:, None]] = np.nan
    return spans


def aimed(density: Rescaled, points: Floats, radii: Floats, sign: float) -> Floats:
    """Unit vectors, (n, k, d) and some NaN, to tops of sign × f on the spheres of these radii."""
    density, (n, d) = density.within(AIMING_SHARE), points.shape

    def look(rays: Floats, live: Mask) -> tuple[Floats, Floats]:
        rows = np.nonzero(live)[0]
        local = density.evaluate(points[rows] + radii[rows, None] * rays, 1)
        slopes = sign * (local.gradient - dots(local.gradient, rays)[:, None] * rays)
        return sign * local.log_density, slopes / np.maximum(norms(slopes), 1e-300)[:, None]

    seeds = np.random.default_rng(0).normal(size=(N_RAYS // 2, d))
    seeds /= norms(seeds)[:, None]
    rays = np.tile(np.vstack([seeds, -seeds]), (n, 1, 1))
    live, turns = np.ones((n, N_RAYS), bool), np.full((n, N_RAYS), FIRST_TURN)
    heights, slopes = np.empty(live.shape), np.empty_like(rays)
    heights[live], slopes[live] = look(rays[live], live)
    for n_turns, n_kept in ROUNDS:
        for _ in range(n_turns):
            trials = rays[live] + turns[live][:, None] * slopes[live]
            trials /= norms(trials)[:, None]
            reached, ahead = look(trials, live)
            gains, better = reached > heights[live], live.copy()
            better[live] = gains
            for part, new in (rays, trials), (heights, reached), (slopes, ahead):
                part[better] = new[gains]
            turns *= np.where(better, 0.8, 0.35)
        kept, live = _best_apart(rays, heights, live, n_kept)
        rays, heights, slopes, turns = (part[kept] for part in (rays, heights, slopes, turns))
    rays[~live] = np.nan
    return rays


def _best_apart(
    rays: Floats, heights: Floats, live: Mask, count: int
) -> tuple[tuple[Indices, Indices], Mask]:
    """The index of up to `count` rays of each point, highest first, and which of them are such."""
    rows, scores = np.arange(len(rays)), np.where(live, heights, -np.inf)
    columns, found = np.empty((len(rays), count), np.int64), np.empty((len(rays), count), bool)
    for k in range(count):
        columns[:, k] = best = scores.argmax(axis=1)
        found[:, k] = scores[rows, best] > -np.inf
        scores[dots(rays, rays[rows, best][:, None]) > SAME_RAY] = -np.inf
    return (rows[:, None], columns), found
