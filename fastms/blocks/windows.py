"""What the flat mean shift asks of its data, answered by passes over the blocks."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fastms._types import Floats, Indices
from fastms.blocks.dataset import Dataset
from fastms.blocks.rows import BlockRows, Standardiser
from fastms.blocks.source import Block, concatenated, joined
from fastms.blocks.weighted import Weighted, counted, folded
from fastms.core import compiled
from fastms.densities.frame import Frame
from fastms.densities.rows import Rows
from fastms.densities.sample import Sample, as_rows, fold
from fastms.modes.flat import FlatClimb
from fastms.modes.seeds import Bins, bin_rows
from fastms.modes.windows import Windows

# The default bandwidth comes from at most this many rows, and this many values.
DRAWN_ROWS, DRAWN_VALUES = 2**16, 2**21
MOST_END_VALUES = 2**22


class BlockWindows(Windows):
    def __init__(self, dataset: Dataset) -> None:
        self.dataset, self.n_counted = dataset, dataset.tally.n_positive
        self.raw = self.moved = BlockRows(dataset, Standardiser(None, 1.0))

    def counted_sample(self) -> Sample:
        """Every row if they are few. Otherwise a seeded draw from each equal run of the weight."""
        dataset, source = self.dataset, self.dataset.source
        size = min(DRAWN_ROWS, max(DRAWN_VALUES // dataset.d, 1024))
        if self.n_counted <= size:
            points, weights = self.raw.reduce(counted, joined)
            return fold(points, weights / dataset.count_weight)[0]
        starts, weights = np.array(source.reduce(_start_and_weight, concatenated)).T
        bounds = np.append(0, np.cumsum(weights))
        marks = (np.arange(size) + np.random.default_rng(0).random(size)) * (bounds[-1] / size)
        drawn = source.reduce(partial(_at_marks, starts, bounds, marks), np.concatenate)
        return fold(drawn, None)[0]

    def sums(self, queries: Floats) -> Floats:
        return self.moved.window_sums(queries, self.radius)

    def bins(self) -> Bins:
        nodes, masses = self.raw.reduce(partial(_bins, self.bandwidth), _add_bins)
        return Bins(nodes, masses, members=np.empty(0, np.int64))

    def nearest_members(self, bins: Bins, chosen: Indices) -> Floats:
        grid = bins.nodes[chosen], self.bandwidth
        return self.raw.reduce(partial(_members, *grid), partial(_add_members, *grid))

    def climb_all(
        self, climb: Callable[[Floats], FlatClimb], tolerance: float
    ) -> tuple[FlatClimb, None]:
        """A batch of rows climbs at a time, and only its distinct ends are kept."""
        ends = Weighted(np.empty((0, self.dataset.d)), np.empty(0))
        n_steps, converged = 0, True
        for block in self.dataset.source.batches():
            rows = self.moved.standardise(block)
            seeds, places = fold(rows.points, rows.weights)
            if not len(seeds.points):
                continue
            found = climb(seeds.points)
            reached = found.end_of_each_seed()[places[places >= 0]]
            ends = joined([ends, Weighted(found.ends[reached], found.masses[reached])])
            ends = _last_of_each(ends, 0)
            if ends.points.size > MOST_END_VALUES:
                # Climbs stop this far apart by chance, so the fullest window stands for the rest.
                fullest_last = np.argsort(ends.weights, kind="stable")
                ends = _last_of_each(Weighted(*(part[fullest_last] for part in ends)), tolerance)
            n_steps, converged = max(n_steps, found.n_steps), converged and found.converged
        return FlatClimb(*ends, n_steps, converged, history=[]), None

    def per_row(self, label: Callable[[Floats], Indices]) -> Any:
        return self.dataset.source.per_row(partial(_labels, label), np.int64)

    def _extremes(self) -> Floats:
        return self.raw.reduce(_extremes_of, _add_extremes)

    def _move(self, frame: Frame) -> None:
        self.moved = BlockRows(self.dataset, Standardiser(frame, 1.0))


def _labels(label: Callable[[Floats], Indices], block: Block) -> Indices:
    return label(as_rows(block.X))


def _start_and_weight(block: Block) -> list[tuple[int, float]]:
    return [(block.start, len(block.X) if block.weights is None else block.weights.sum())]


def _at_marks(starts: Floats, bounds: Floats, marks: Floats, block: Block) -> Floats:
    """The rows at which the running total of all the weights passes each mark."""
    number = np.searchsorted(starts, block.start)
    first, end = np.searchsorted(marks, bounds[number : number + 2])
    own = marks[first:end] - bounds[number]
    if block.weights is not None:
        own = np.searchsorted(np.cumsum(block.weights), own, side="right")
    return as_rows(block.X[np.minimum(own.astype(np.int64), len(block.X) - 1)])


def _extremes_of(rows: Rows) -> Floats:
    return _add_extremes([rows.points if rows.weights is None else counted(rows).points])


def _add_extremes(parts: list[Floats]) -> Floats:
    points = parts[0] if len(parts) == 1 else np.concatenate(parts)
    if not len(points):
        return points
    return np.array([(column[0], column.min(), column.max()) for column in points.T]).T.copy()


def _bins(size: float, rows: Rows) -> Weighted:
    bins = bin_rows(rows.points, rows.weights, size)
    return Weighted(bins.nodes, bins.masses)


def _add_bins(parts: list[Weighted]) -> Weighted:
    return folded(joined(parts))


def _members(nodes: Floats, size: float, rows: Rows) -> Floats:
    return _add_members(nodes, size, [counted(rows).points])


def _add_members(nodes: Floats, size: float, parts: list[Floats]) -> Floats:
    """For each of these nodes that has some of the rows in its bin, the nearest of them."""
    points = np.concatenate(parts)
    members = compiled.group_rows(np.vstack([nodes, points]), size)[1][len(nodes) :]
    filled = np.unique(members[members < len(nodes)])
    if not len(filled):
        return points[:0].copy()
    return Bins(nodes, np.empty(0), members).nearest_members(points, filled)


def _last_of_each(ends: Weighted, cell: float) -> Weighted:
    """Of ends that are equal, or that share a cell, the last."""
    cells, places = compiled.group_rows(ends.points, cell)
    last = np.empty(len(cells), np.int64)
    last[places] = np.arange(len(places))
    return Weighted(ends.points[last], ends.weights[last])
