"""Basins on the lattice, for rows in blocks. The labelled cells travel to the blocks.

A few climbs end without entering a labelled cell. One pass, the census, collects those ends and
weighs the basins. The ends are settled here, and later passes look them up.
"""

from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from fastms._stored import Uncached
from fastms._types import Floats, Indices
from fastms.blocks.outline import Weighted, cell_means
from fastms.blocks.rows import BlockRows
from fastms.blocks.source import joined, total
from fastms.core import compiled
from fastms.densities.groups import group_weights
from fastms.densities.rows import Rows
from fastms.modes.ascent import Shortcut
from fastms.modes.cells import SAME_END, Cells
from fastms.modes.summits import Summits


class Census(NamedTuple):
    sizes: Floats  # of the known summits' basins
    ends: Weighted  # of the other climbs
    n_iter: int
    converged: bool


def take_census(rows: BlockRows, cells: Cells, summits: Summits) -> tuple[Floats, Floats, Indices]:
    """The weight of each summit's basin; then the loose ends, and the summit of each."""
    census = rows.reduce(partial(_census, cells, summits.points, summits.max_iter), _add_censuses)
    summits.n_iter = max(summits.n_iter, census.n_iter)
    summits.converged &= census.converged
    found = summits.settle(census.ends.points)
    sizes = group_weights(found, census.ends.weights, len(summits.points))
    sizes[: len(census.sizes)] += census.sizes
    return sizes, census.ends.points, found


class CellLabeller(Uncached):
    """Labels the rows that the census counted, without any sum. Other rows may get −1."""

    def __init__(
        self, cells: Cells, modes: Floats, max_iter: int, ends: Floats, labels: Indices
    ) -> None:
        self.cells, self.modes, self.max_iter = cells, modes, max_iter
        self.ends, self.end_labels = ends, labels

    def __call__(self, _start: int, rows: Rows) -> Indices:
        labels, notes = np.empty(rows.n, np.int64), _Notes(self.modes, self.max_iter)
        self.cells.label(rows.points, labels, notes)
        if not len(notes.ends):
            return labels
        found = np.full(len(notes.ends), -1)
        if len(self.ends):
            nearest, gaps2 = compiled.nearest(self._tree, notes.ends)
            found = np.where(gaps2 <= rows.d * SAME_END**2, self.end_labels[nearest], -1)
        return compiled.relabel(np.append(np.arange(len(self.modes)), found), labels, labels)

    @cached_property
    def _tree(self) -> compiled.Tree:
        return compiled.Tree(self.ends)


class _Notes(Summits):
    """Stands in for the summits where there are no sums: each loose end counts as a new one."""

    def __init__(self, points: Floats, max_iter: int) -> None:
        self.points, self.ends, self.max_iter = points, points[:0], max_iter
        self.n_iter, self.converged = 0, True

    def settle(self, starts: Floats, shortcut: Shortcut | None = None) -> Indices:
        known = len(self.points)
        self.points, self.ends = np.vstack([self.points, starts]), np.vstack([self.ends, starts])
        return np.arange(known, len(self.points))


def _census(cells: Cells, summits: Floats, max_iter: int, rows: Rows) -> Census:
    points, weights = rows.points, rows.weights
    if weights is not None and not weights.all():
        points, weights = points[weights > 0], weights[weights > 0]
    labels, notes = np.empty(len(points), np.int64), _Notes(summits, max_iter)
    cells.label(points, labels, notes)
    sizes = np.bincount(labels, weights, len(notes.points)).astype(np.float64)
    ends = cell_means(SAME_END, Weighted(notes.ends, sizes[len(summits) :]))
    return Census(sizes[: len(summits)], ends, notes.n_iter, notes.converged)


def _add_censuses(parts: list[Census]) -> Census:
    sizes, ends, n_iters, converged = map(list, zip(*parts, strict=True))
    return Census(total(sizes), cell_means(SAME_END, joined(ends)), max(n_iters), all(converged))
