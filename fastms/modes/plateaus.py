"""Ends that share a plateau or a level ridge are one mode; a plateau that leads higher is none.

Evenly spaced data gives densities that are flat to the last digit, where climbs stall anywhere.
Two nearby ends of equal height are joined if the ridge between them keeps that height.
"""

import numpy as np

from fastms._types import Floats, Indices
from fastms.core import compiled
from fastms.densities.field import reciprocal
from fastms.densities.groups import group_means
from fastms.modes.graphs import best_of_each, components
from fastms.modes.summits import Summits
from fastms.modes.terrain import Terrain

LEAST_FLAT_RATE = 0.99
NEIGHBOURS = 8
STEPS_TO_THE_RIDGE = 16
STEPS_PAST_THE_EDGE = 4
# Not a half: the middle of two ripples of evenly spaced data may be the top of a third.
SECTION = 0.381966
# In units of the terrain.
REACH = 6.0
MOST_BEND = 0.2  # of a ridge, away from its chord


def representatives(summits: Summits) -> Indices:
    """For each summit, the one that stands for its mode."""
    links, known = _level_pairs(summits), len(summits.points)
    if not len(links):
        return np.arange(known)
    ways_out = _ways_out(summits, links)
    if len(summits.points) > known:  # a way out may end on a higher plateau
        links = _level_pairs(summits)
    groups = components(np.vstack([links, ways_out]), len(summits.points))
    return _most_central_of_highest(summits, groups)


def _maybe_flat(summits: Summits) -> Indices:
    """The summits that may have a flat direction, and whose height another such one has."""
    # Without the Jacobian, a rate is only that of the direction in which the climb arrived.
    rates = summits.rates if summits.terrain.has_jacobian else summits.rate_bounds
    flat = np.flatnonzero(rates > LEAST_FLAT_RATE)
    flat = flat[np.argsort(summits.log_heights[flat])]
    tied = np.diff(summits.log_heights[flat]) <= _slack(summits.terrain)
    return np.union1d(flat[:-1][tied], flat[1:][tied])


def _slack(terrain: Terrain) -> float:
    return 30 * terrain.height_noise


def _level_pairs(summits: Summits) -> Indices:
    if not len(flat := _maybe_flat(summits)):
        return np.empty((0, 2), np.int64)
    terrain, points, heights = summits.terrain, summits.points, summits.log_heights
    # Crowds of ends would hide the gaps between them, so a thinned set is linked as well.
    leaders, crowds = compiled.merge_within(points[flat], heights[flat], terrain.unit)
    thinned = flat[leaders]
    near = [rows[_near_pairs(points[rows], terrain.unit)] for rows in (flat, thinned)]
    pairs = np.vstack([*near, np.column_stack([flat, thinned[crowds]])[flat != thinned[crowds]]])
    pairs = pairs[np.abs(np.diff(heights[pairs])[:, 0]) <= _slack(terrain)]
    chords = points[pairs[:, 1]] - points[pairs[:, 0]]
    between = points[pairs[:, 0]] + SECTION * chords
    ridge, ridge_heights = _ridge(terrain, between.copy(), _directions(chords))
    # A chord across the valley between two ridges would slide back up to the first.
    close = np.linalg.norm(ridge - between, axis=1) <= MOST_BEND * terrain.unit
    return pairs[close & (np.abs(ridge_heights - heights[pairs].mean(axis=1)) <= _slack(terrain))]


def _ways_out(summits: Summits, links: Indices) -> Indices:
    """Links from plateaus to the higher summits that a step past their edge leads to."""
    terrain, groups = summits.terrain, components(links, len(summits.points))
    members = links.ravel()
    onward = _directions(summits.points[members] - summits.points[links[:, ::-1].ravel()])
    # One walk from each cell in each rough direction is enough.
    rough = np.column_stack([summits.points[members] / terrain.unit, onward + 0.5, groups[members]])
    walks = compiled.group_rows(np.floor(rough))[1]
    chosen = np.empty(walks.max() + 1, dtype=np.int64)
    chosen[walks] = np.arange(len(walks))
    members, onward = members[chosen], onward[chosen]
    probes, risen = summits.points[members], np.zeros(len(members), dtype=bool)
    rows = np.arange(len(members))
    for _ in range(STEPS_PAST_THE_EDGE):
        ahead = probes[rows] + terrain.unit * onward[rows]
        probes[rows], heights = _ridge(terrain, ahead, onward[rows])
        gain = heights - summits.log_heights[members[rows]]
        risen[rows] = gain > 2 * terrain.height_noise
        rows = rows[np.abs(gain) <= 2 * terrain.height_noise]
    members, reached = members[risen], summits.settle(probes[risen])
    rise = summits.log_heights[reached] - summits.log_heights[members]
    # Only the best way out counts, or a plateau would join the modes on either side of it.
    best = best_of_each(groups[members], rise)
    return np.column_stack([members, reached])[best[rise[best] > 3 * _slack(terrain)]]


def _ridge(terrain: Terrain, points: Floats, along: Floats) -> tuple[Floats, Floats]:
    """Move each point up, at right angles to its direction. Return the points and log heights."""
    heights, rows = np.empty(len(points)), np.arange(len(points))
    for _ in range(STEPS_TO_THE_RIDGE):
        if not len(rows):
            break
        step = terrain.step(points[rows], False, True, None)
        across = step.shift - along[rows] * (step.shift * along[rows]).sum(axis=1, keepdims=True)
        heights[rows] = step.log_density
        points[rows] += across
        rows = rows[(across**2).sum(axis=1) > 0.01 * terrain.height_noise * terrain.unit**2]
    return points, heights


def _directions(chords: Floats) -> Floats:
    return chords * reciprocal(np.linalg.norm(chords, axis=1))[:, None]


def _near_pairs(points: Floats, unit: float) -> Indices:
    found, gaps2 = compiled.neighbours(compiled.Tree(points, summed=False), points, NEIGHBOURS + 1)
    rows, ranks = np.nonzero(gaps2[:, 1:] < (REACH * unit) ** 2)
    return np.column_stack([rows, found[rows, ranks + 1]])


def _most_central_of_highest(summits: Summits, groups: Indices) -> Indices:
    points, heights = summits.points, summits.log_heights
    tops = np.full(groups.max() + 1, -np.inf)
    np.maximum.at(tops, groups, heights)
    high = heights >= tops[groups] - _slack(summits.terrain)
    centres = group_means(groups[high], points[high], None)[0]
    offsets = ((points - centres[groups]) ** 2).sum(axis=1)
    return best_of_each(groups, np.where(high, -offsets, -np.inf))[groups]
