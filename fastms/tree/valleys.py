"""The lowest point of a density on each of many segments.

Samples along a segment find its deepest valley. The tangents of log f on the valley's two sides
then meet near the bottom, be it round or a kink, and bound the error from below.
"""

import math
from typing import NamedTuple

import numpy as np

from fastms._types import Floats
from fastms.densities.standard import StandardDensity

MOST_STEPS = 30


class Valleys(NamedTuple):
    points: Floats  # (k, d)
    log_heights: Floats  # (k,)


def lowest_points(
    density: StandardDensity,
    starts: Floats,
    ends: Floats,
    spacing: float,
    tolerance: float,
    most: int = 24,
) -> Valleys:
    """Sample up to `most` times at `spacing`, then narrow in to within `tolerance` in log f."""
    frame = density.frame
    spans = frame.span(starts, ends)
    spacings = spacing * np.minimum(density.local_scale(starts), density.local_scale(ends))
    halvings = int(math.log2(density.local_scale.greatest))  # down to the foot of a narrow peak
    steps = np.clip(np.ceil(np.linalg.norm(spans, axis=1) / spacings), 4, most).astype(int)
    owners = np.repeat(np.arange(len(starts)), steps + 1)
    firsts = np.cumsum(steps + 1) - (steps + 1)
    times = (np.arange(len(owners)) - firsts[owners]) / steps[owners]
    samples = frame.between(starts[owners], spans[owners], times[:, None])[0]
    values = density.evaluate(samples, 0).log_density
    least = np.minimum.reduceat(values, firsts)
    at_least = np.flatnonzero(values == least[owners])
    best = times[at_least[np.searchsorted(at_least, firsts)]]

    def probe(rows: np.ndarray, time: Floats) -> Floats:
        points, paces = frame.between(starts[rows], spans[rows], time[:, None])
        local = density.evaluate(points, 1)
        return np.array([time, local.log_density, np.einsum("ij,ij->i", local.gradient, paces)])

    rows = np.flatnonzero(least > -np.inf)
    if len(rows):
        around = np.clip(best[rows] + np.array([[-1], [1]]) / steps[rows], 0, 1)
        left, right = np.split(probe(np.tile(rows, 2), around.ravel()), 2, axis=1)
        time = best[rows]
    for _ in range(MOST_STEPS + halvings):
        if not len(rows):
            break
        middle = probe(rows, time)
        lower = middle[1] < least[rows]
        best[rows[lower]], least[rows[lower]] = time[lower], middle[1, lower]
        left, right = np.where(middle[2] < 0, middle, left), np.where(middle[2] < 0, right, middle)
        time, floor = _where_tangents_meet(left, right)
        going = (least[rows] > floor + tolerance) & (
            right[0] - left[0] > max(1e-12 / 2**halvings, 1e-16)
        )
        rows, time, left, right = rows[going], time[going], left[:, going], right[:, going]
    return Valleys(frame.between(starts, spans, best[:, None])[0], least)


def _where_tangents_meet(left: Floats, right: Floats) -> tuple[Floats, Floats]:
    """The next time to try and an estimate of the least value, from (time, value, slope) rows."""
    (t0, f0, s0), (t1, f1, s1) = left, right
    width = t1 - t0
    with np.errstate(divide="ignore", invalid="ignore"):
        share = (f1 - f0 - s1 * width) / ((s0 - s1) * width)
        convex = (s0 < 0) & (s1 >= 0) & (share > 0) & (share < 1)
        steepest = np.maximum(np.abs(s0), np.abs(s1))
        floor = np.where(convex, f0 + s0 * share * width, np.minimum(f0, f1) - steepest * width)
    return t0 + width * np.where(convex, np.clip(share, 1e-3, 1 - 1e-3), 0.5), floor
