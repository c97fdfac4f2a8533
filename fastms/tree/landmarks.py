"""The few points that the search for saddles starts from: one for each grid cell and basin.

Each row has a draw that depends on its values alone, and the least draw of a cell stands for it.
Beyond a budget, cells are drawn likewise. So memory is bounded, sparse regions keep their points,
the order of the rows does not matter, and the landmarks of landmarks are those of all their rows.
"""

from typing import NamedTuple

import numpy as np

from fastms._types import Floats, Indices
from fastms.core import compiled, tuning
from fastms.data.sample import Sample
from fastms.engines.local_scale import LocalScale


class BasinPoints(NamedTuple):
    points: Floats  # (k, d), standard coordinates
    basins: Indices  # (k,), the mode to which each climbs


def choose_landmarks(
    rows: Sample, basins: Indices, cell: float, local_scale: LocalScale
) -> BasinPoints:
    """Rows of weight 0 or in no basin take no part."""
    points, weights, (n, d) = rows.points, rows.weights, rows.points.shape
    step = max(2 * tuning.CACHE_VALUES // d, 256)
    kept = BasinPoints(np.empty((0, d)), np.empty(0, np.int64))
    for start in range(0, n, step):
        block = slice(start, start + step)
        fresh = BasinPoints(points[block], basins[block])
        wanted = fresh.basins >= 0
        if weights is not None:
            wanted &= weights[block] > 0
        if not wanted.all():
            fresh = BasinPoints(fresh.points[wanted], fresh.basins[wanted])
        both = np.vstack([kept.points, fresh.points]), np.append(kept.basins, fresh.basins)
        kept = thinned(BasinPoints(*both), cell, local_scale)
    return kept


def thinned(landmarks: BasinPoints, cell: float, local_scale: LocalScale) -> BasinPoints:
    points, basins = landmarks
    d = points.shape[1]
    cells, places = cells_of(points, basins, cell, local_scale)
    draws, least = compiled.hash_rows(points), np.ones(len(cells))
    np.minimum.at(least, places, draws)
    drawn, rows = np.flatnonzero(draws == least[places]), np.empty(len(cells), np.int64)
    rows[places[drawn]] = drawn
    # Above three dimensions neighbours are dear, and the modes themselves say more.
    budget = 2**17 if d <= 3 else max(2**15 // d, 512)
    rows = rows[np.argsort(compiled.hash_rows(cells))[:budget]]
    return BasinPoints(points[rows], basins[rows])


def cells_of(
    points: Floats, tags: Indices, cell: float, local_scale: LocalScale
) -> tuple[Floats, Indices]:
    """The distinct pairs of a grid cell and a tag, and each point's place among them."""
    tagged = np.empty((len(points), points.shape[1] + 1))
    tagged[:, :-1] = points
    np.multiply(tags, cell, out=tagged[:, -1])
    if local_scale.varies:
        scales = local_scale(points)[:, None]
        tagged[:, :-1] /= scales
        tagged = np.hstack([tagged, cell * np.log2(scales)])
    return compiled.group_rows(tagged, cell)
