"""The few points that the search for saddles starts from: one for each grid cell and basin.

Cells are named by a hash, and beyond the budget those with the least hashes stay. So memory is
bounded, sparse regions keep their points, and the order of the rows does not matter.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastms._types import Floats, Indices
from fastms.densities.frame import Frame

BLOCK_VALUES = 2**17
TIE_BITS = np.uint64(16)


class Witnesses(NamedTuple):
    points: Floats  # (k, d), standard coordinates
    basins: Indices  # (k,), the mode to which each climbs


def _scramble(keys: NDArray[np.uint64]) -> NDArray[np.uint64]:
    keys = (keys ^ (keys >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return keys ^ (keys >> np.uint64(29))


def cell_keys(points: Floats, size: float, tags: Indices | None = None) -> NDArray[np.uint64]:
    """A hash of each point's tag and cell."""
    keys = np.zeros(len(points), np.uint64) if tags is None else _scramble(tags.astype(np.uint64))
    # Adding 0 turns −0 into 0. The cell's bits are hashed, so no coordinate is too large.
    for column in np.floor(points.T / size) + 0.0:
        keys = _scramble(keys + column.view(np.uint64))
    return keys


def witness_budget(d: int) -> int:
    """Above three dimensions neighbours are dear, and the modes themselves say more."""
    return 2**17 if d <= 3 else max(2**15 // d, 512)


def choose_witnesses(X: np.ndarray, basins: Indices, frame: Frame, cell: float) -> Witnesses:
    """One pass over the rows of X and their basins, block by block."""
    n, d = X.shape
    budget, step = witness_budget(d), max(BLOCK_VALUES // d, 256)
    keys, rows = np.empty(0, np.uint64), np.empty(0, np.int64)
    for start in range(0, n, step):
        labels = np.asarray(basins[start : start + step])
        points = frame.to_standard(np.asarray(X[start : start + step], dtype=np.float64))
        # The low bits choose among the points of a cell by position, not by row.
        ties = cell_keys(points, cell / 1024) >> (np.uint64(64) - TIE_BITS)
        fresh = cell_keys(points, cell, labels) << TIE_BITS | ties
        climbed = np.flatnonzero(labels >= 0)
        keys, rows = np.append(keys, fresh[climbed]), np.append(rows, start + climbed)
        order = np.argsort(keys)
        first = np.ones(len(order), bool)
        first[1:] = np.diff(keys[order] >> TIE_BITS) != 0
        kept = order[first][:budget]
        keys, rows = keys[kept], rows[kept]
    points = frame.to_standard(np.asarray(X[rows], dtype=np.float64))
    return Witnesses(points, np.asarray(basins[rows], dtype=np.int64))
