"""Walls that repeat or mirror the space, and the images that they make of points.

Along an axis from `low` to `high`, tile j is the space moved by j widths, and flipped if j is odd
and the walls mirror. A sum on the folded space is the plain sum over the rows of every tile.
Equally, it is the sum of the plain sums at every image of the query.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import count, islice
from typing import NamedTuple

import numpy as np

from fastms._types import Floats, Indices
from fastms.core import compiled, tuning
from fastms.data.sample import Sample
from fastms.data.source import Combine, Source, T, joined

# In scales. A lattice trusts no sum under 1e-21 of its peak, and a kernel falls lower within this.
COPIED_REACH = 10.5


class Images(NamedTuple):
    """Image i is `signs[i] * points[rows[i]] + offsets[i]`."""

    rows: Indices
    signs: Floats
    offsets: Floats

    def take(self, which: Indices | slice) -> Images:
        return Images(self.rows[which], self.signs[which], self.offsets[which])

    def of(self, points: Floats) -> Floats:
        return self.signs * points[self.rows] + self.offsets


class Folds:
    """`walls` has a row (low, high, whether they mirror) for each axis. An open end is infinite."""

    def __init__(self, walls: Floats) -> None:
        self.walls = walls
        self.axes = np.flatnonzero(np.isfinite(walls[:, :2]).any(axis=1)).tolist()
        self.periods = np.where(walls[:, 2], 0, walls[:, 1] - walls[:, 0])

    def fold(self, points: Floats, signs: Floats | None = None) -> Floats:
        """Move C-ordered points between the walls, in place. `signs` get −1 for a flip."""
        compiled.fold(points.reshape(-1, len(self.walls)), self.walls, signs)
        return points

    def images(self, points: Floats, reaches2: Floats, spare2: float = np.inf) -> Images:
        """Those that lie within each point's reach of the space, but for the points themselves.

        Along an axis, an image is left out if for every row another is nearer by `spare2`, in
        squared distance.
        """
        near = np.zeros(len(points), bool)
        for axis in self.axes:
            gaps = np.minimum(*np.abs(points[:, axis] - self.walls[axis, :2, None]))
            near |= gaps**2 <= reaches2
        rows = np.flatnonzero(near)
        shape = len(rows), points.shape[1]
        found, left2 = Images(rows, np.ones(shape), np.zeros(shape)), reaches2[rows]
        for axis in self.axes:
            low, high, mirrors = self.walls[axis]
            farthest2 = ((high - low) / (1 if mirrors else 2)) ** 2 + spare2
            column, parts, lefts = points[found.rows, axis], [found], [left2]
            for side in -1, 1:
                for sign, offset in self.tiles(axis, side):
                    moved = sign * column + offset
                    gaps2 = np.maximum(low - moved, moved - high) ** 2
                    if not len(kept := np.flatnonzero(gaps2 <= np.minimum(left2, farthest2))):
                        break
                    parts.append(part := found.take(kept))
                    part.signs[:, axis], part.offsets[:, axis] = sign, offset
                    lefts.append(left2[kept] - gaps2[kept])
            found = joined(parts)
            left2 = np.concatenate(lefts)
        return found.take(slice(len(rows), None))

    def crowding(self, points: Floats, reach: float) -> float:
        """A bound on the mean number of images within reach, each point itself included."""
        counts = np.ones(len(points))
        for axis in self.axes:
            low, high = self.walls[axis, :2]
            beyond = np.maximum(reach - np.abs(points[:, axis] - [[low], [high]]), 0)
            counts *= 1 + np.maximum(np.ceil(beyond / (high - low)), beyond > 0).sum(axis=0)
        return float(counts.mean())

    def tiles_within(self, axis: int, reach: float) -> list[tuple[int, float]]:
        """Those along an axis that come within reach of the space."""
        low, high = self.walls[axis, :2]
        most = 1 + int(reach / (high - low))
        return [tile for side in (-1, 1) for tile in islice(self.tiles(axis, side), most)]

    def tiles(self, axis: int, side: int) -> Iterator[tuple[int, float]]:
        """The sign and the offset of each tile on one side, outwards."""
        low, high, mirrors = self.walls[axis]
        if (width := high - low) == np.inf:
            if np.isfinite(wall := low if side < 0 else high):
                yield -1, 2 * wall
            return
        for j in count(side, side):
            yield (-1, 2 * low + (j + 1) * width) if mirrors and j % 2 else (1, j * width)


class Tiled:
    """A source's rows, and their copies beyond the walls."""

    def __init__(self, source: Source, folds: Folds) -> None:
        self.source, self.folds = source, folds

    def reduce(
        self, function: Callable[[Sample], T], combine: Combine[T], least_rows: int = 0
    ) -> T:
        of_block = partial(_with_copies, self.folds, function, combine)
        return self.source.reduce(of_block, combine, least_rows)


def _with_copies(
    folds: Folds, function: Callable[[Sample], T], combine: Combine[T], block: Sample
) -> T:
    so_far, reach = function(block), COPIED_REACH * max(block.scale_range[1], 1)
    crowding = folds.crowding(block.points[:: 1 + block.n // 256], reach)
    size = int(tuning.BLOCK_VALUES / crowding) + 1
    reaches2 = (COPIED_REACH * block.all_scales()) ** 2
    if block.weights is not None:
        reaches2[block.weights == 0] = -1
    for start in range(0, block.n, size):
        points = block.points[start : start + size]
        images = folds.images(points, reaches2[start : start + size])
        if len(images.rows):
            copies = block.take(start + images.rows)
            copies.points = images.of(points)
            so_far = combine([so_far, function(copies)])
    return so_far
