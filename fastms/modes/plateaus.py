"""Ends that share a plateau or a level ridge are one mode; a plateau that leads higher is none.

Evenly spaced data gives densities that are flat to the last digit, where climbs stall anywhere.
Two nearby ends of equal height are joined if the ridge between them keeps that height.
"""

import numpy as np

from fastms._types import Floats, Indices
from fastms.core import compiled
from fastms.data.groups import group_means
from fastms.densities.vectors import norms
from fastms.engines.base import Engine
from fastms.engines.sums import reciprocal
from fastms.modes.candidates import Candidates
from fastms.modes.graphs import best_of_each, components

LEAST_FLAT_RATE = 0.99
NEIGHBOURS = 8
STEPS_TO_THE_RIDGE = 16
STEPS_PAST_THE_EDGE = 4
# Not a half: the middle of two ripples of evenly spaced data may be the top of a third.
SECTION = 0.381966
# In the engine's local unit.
REACH = 6.0
MOST_DEVIATION = 0.2  # of a ridge, away from its chord


def representatives(candidates: Candidates) -> Indices:
    """For each candidate, the one that stands for its mode."""
    links, known = _level_pairs(candidates), len(candidates.points)
    if not len(links):
        return np.arange(known)
    ways_out = _ways_out(candidates, links)
    if len(candidates.points) > known:  # a way out may end on a higher plateau
        links = _level_pairs(candidates)
    groups = components(np.vstack([links, ways_out]), len(candidates.points))
    return _most_central_of_highest(candidates, groups)


def plateau_leaders(candidates: Candidates) -> Indices:
    """For each candidate, the first on its plateau. More ends may yet join plateaus together."""
    known = len(candidates.points)
    if not len(links := _level_pairs(candidates)):
        return np.arange(known)
    groups = components(links, known)
    return np.unique(groups, return_index=True)[1][groups]


def _maybe_flat(candidates: Candidates) -> Indices:
    """The candidates that may have a flat direction, and whose height another such one has."""
    # Without the Jacobian, a rate is only that of the direction in which the climb arrived.
    rates = candidates.rates if candidates.engine.has_jacobian else candidates.rate_bounds
    flat = np.flatnonzero(rates > LEAST_FLAT_RATE)
    flat = flat[np.argsort(candidates.log_heights[flat])]
    tied = np.diff(candidates.log_heights[flat]) <= _slack(candidates.engine)
    return np.union1d(flat[:-1][tied], flat[1:][tied])


def _slack(engine: Engine) -> float:
    return 30 * engine.height_noise


def _level_pairs(candidates: Candidates) -> Indices:
    if not len(flat := _maybe_flat(candidates)):
        return np.empty((0, 2), np.int64)
    engine, points, heights = candidates.engine, candidates.points, candidates.log_heights
    frame = candidates.frame
    # Crowds of ends would hide the gaps between them, so a thinned set is linked as well.
    leaders, crowds = candidates.local_scale.merge_within(points[flat], heights[flat], engine.unit)
    thinned, units = flat[leaders], engine.unit * candidates.scales
    near = [rows[_near_pairs(frame.embed(points[rows]), units[rows])] for rows in (flat, thinned)]
    pairs = np.vstack([*near, np.column_stack([flat, thinned[crowds]])[flat != thinned[crowds]]])
    pairs = pairs[np.abs(np.diff(heights[pairs])[:, 0]) <= _slack(engine)]
    chords = frame.span(points[pairs[:, 0]], points[pairs[:, 1]])
    between = frame.advance(points[pairs[:, 0]], SECTION * chords)
    ridge, ridge_heights = _ridge(candidates, between.copy(), _directions(chords))
    # A chord across the valley between two ridges would slide back up to the first.
    close = norms(frame.span(between, ridge)) <= MOST_DEVIATION * units[pairs].min(axis=1)
    return pairs[close & (np.abs(ridge_heights - heights[pairs].mean(axis=1)) <= _slack(engine))]


def _ways_out(candidates: Candidates, links: Indices) -> Indices:
    """Links from plateaus to the higher candidates that a step past their edge leads to."""
    engine, groups = candidates.engine, components(links, len(candidates.points))
    members = links.ravel()
    onward = _directions(
        -candidates.frame.span(*candidates.points[[members, links[:, ::-1].ravel()]])
    )
    units = engine.unit * candidates.scales[:, None]
    # One walk from each cell in each rough direction is enough.
    rough = np.column_stack(
        [candidates.points[members] / units[members], onward + 0.5, groups[members]]
    )
    walks = compiled.group_rows(np.floor(rough))[1]
    chosen = np.empty(walks.max() + 1, dtype=np.int64)
    chosen[walks] = np.arange(len(walks))
    members, onward = members[chosen], onward[chosen]
    probes, risen = candidates.points[members], np.zeros(len(members), dtype=bool)
    rows = np.arange(len(members))
    for _ in range(STEPS_PAST_THE_EDGE):
        ahead = candidates.frame.advance(probes[rows], units[members[rows]] * onward[rows])
        probes[rows], heights = _ridge(candidates, ahead, onward[rows])
        gain = heights - candidates.log_heights[members[rows]]
        risen[rows] = gain > 2 * engine.height_noise
        rows = rows[np.abs(gain) <= 2 * engine.height_noise]
    members, reached = members[risen], candidates.climb(probes[risen])
    rise = candidates.log_heights[reached] - candidates.log_heights[members]
    # Only the best way out counts, or a plateau would join the modes on either side of it.
    best = best_of_each(groups[members], rise)
    return np.column_stack([members, reached])[best[rise[best] > 3 * _slack(engine)]]


def _ridge(candidates: Candidates, points: Floats, along: Floats) -> tuple[Floats, Floats]:
    """Move each point up, at right angles to its direction. Return the points and log heights."""
    engine, heights, rows = candidates.engine, np.empty(len(points)), np.arange(len(points))
    units = engine.unit * candidates.local_scale(points)
    for _ in range(STEPS_TO_THE_RIDGE):
        if not len(rows):
            break
        step = engine.step(points[rows], False, True, None)
        across = step.shift - along[rows] * (step.shift * along[rows]).sum(axis=1, keepdims=True)
        heights[rows] = step.log_density
        points[rows] = candidates.frame.advance(points[rows], across)
        rows = rows[(across**2).sum(axis=1) > 0.01 * engine.height_noise * units[rows] ** 2]
    return points, heights


def _directions(chords: Floats) -> Floats:
    return chords * reciprocal(np.linalg.norm(chords, axis=1))[:, None]


def _near_pairs(points: Floats, units: Floats) -> Indices:
    found, gaps2 = compiled.neighbours(
        compiled.KDTree(points, summed=False), points, NEIGHBOURS + 1
    )
    rows, ranks = np.nonzero(gaps2[:, 1:] < (REACH * units[:, None]) ** 2)
    return np.column_stack([rows, found[rows, ranks + 1]])


def _most_central_of_highest(candidates: Candidates, groups: Indices) -> Indices:
    points, heights = candidates.points, candidates.log_heights
    tops = np.full(groups.max() + 1, -np.inf)
    np.maximum.at(tops, groups, heights)
    high = heights >= tops[groups] - _slack(candidates.engine)
    centres = group_means(groups[high], points[high], None)[0]
    offsets = ((points - centres[groups]) ** 2).sum(axis=1)
    return best_of_each(groups, np.where(high, -offsets, -np.inf))[groups]
