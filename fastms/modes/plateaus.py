"""Ends that share a plateau or a level ridge are one mode; a plateau that leads higher is none.

Evenly spaced data gives densities that are flat to the last digit, where climbs stall anywhere.
Two nearby ends of equal height are joined if the ridge between them keeps that height.
"""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from fastms._types import Floats, Indices
from fastms.modes.summits import Summits

LEAST_FLAT_RATE = 0.99
NEIGHBOURS = 8
REACH = 3.0  # in units of the terrain
STEPS_TO_THE_RIDGE = 8


def representatives(summits: Summits) -> Indices:
    """For each summit, the one that stands for its mode."""
    terrain, noise = summits.terrain, summits.terrain.height_noise
    flat = np.flatnonzero(summits.rates > LEAST_FLAT_RATE)
    links = flat[_level_pairs(summits, flat)] if len(flat) > 1 else np.empty((0, 2), np.int64)
    if not len(links):
        return np.arange(len(summits.points))

    # A step off the plateau's edge may lead on and up.
    members = np.unique(links)
    d = summits.points.shape[1]
    axes = terrain.unit * np.vstack([np.eye(d)[:3], -np.eye(d)[:3]])
    probes = (summits.points[members, None] + axes).reshape(-1, d)
    members = np.repeat(members, len(axes))
    rising = terrain.field.evaluate(probes, 0).log_density > summits.log_heights[members] + 2 * noise
    members, reached = members[rising], summits.settle(probes[rising])
    rise = summits.log_heights[reached] - summits.log_heights[members]
    groups = _components(links, len(summits.points))
    # Only the best way out counts, or a plateau would join the modes on either side of it.
    ways_out = np.lexsort((-rise, groups[members]))
    ways_out = ways_out[np.unique(groups[members[ways_out]], return_index=True)[1]]
    ways_out = ways_out[rise[ways_out] > 100 * noise]
    links = np.vstack([links, np.column_stack([members, reached])[ways_out]])
    return _most_central_of_highest(summits, _components(links, len(summits.points)))


def _level_pairs(summits: Summits, flat: Indices) -> Indices:
    terrain = summits.terrain
    points, heights = summits.points[flat], summits.log_heights[flat]
    slack = 30 * terrain.height_noise
    # Crowds of ends would hide the gaps between them, so a thinned set is linked as well.
    thinned = np.unique(np.floor(points / terrain.unit), axis=0, return_index=True)[1]
    pairs = np.vstack(
        [rows[_near_pairs(points[rows], terrain.unit)] for rows in (np.arange(len(flat)), thinned)]
    )
    pairs = pairs[np.abs(np.diff(heights[pairs])[:, 0]) <= slack]
    middles = points[pairs].mean(axis=1)
    for _ in range(STEPS_TO_THE_RIDGE if len(pairs) else 0):
        step = terrain.step(middles, False, True, None)
        middles = middles + step.shift
    return pairs[step.log_density >= heights[pairs].min(axis=1) - slack] if len(pairs) else pairs


def _near_pairs(points: Floats, unit: float) -> Indices:
    found = KDTree(points).query(points, NEIGHBOURS + 1, distance_upper_bound=REACH * unit)[1]
    pairs = np.column_stack([np.repeat(np.arange(len(points)), NEIGHBOURS), found[:, 1:].ravel()])
    return pairs[pairs[:, 1] < len(points)]


def _components(links: Indices, n: int) -> Indices:
    graph = coo_array((np.ones(len(links)), links.T.astype(np.int32)), shape=(n, n))
    return connected_components(graph, directed=False)[1]


def _most_central_of_highest(summits: Summits, groups: Indices) -> Indices:
    points, heights = summits.points, summits.log_heights
    tops = np.full(groups.max() + 1, -np.inf)
    np.maximum.at(tops, groups, heights)
    high = heights >= tops[groups] - 30 * summits.terrain.height_noise
    centres = np.zeros((len(tops), points.shape[1]))
    np.add.at(centres, groups[high], points[high])
    centres /= np.bincount(groups[high])[:, None]
    order = np.lexsort((((points - centres[groups]) ** 2).sum(axis=1), ~high, groups))
    return order[np.unique(groups[order], return_index=True)[1]][groups]
