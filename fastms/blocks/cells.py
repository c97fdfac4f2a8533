"""Basins on the lattice, for rows in blocks. The labelled cells travel to the blocks.

A few climbs end without entering a labelled cell. One pass, the census, collects those ends and
weighs the basins. The ends are settled here, and later passes look them up. Where the source keeps
the census's notes, the labels need no further pass.
"""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from fastms._stored import Uncached
from fastms._types import Floats, Indices
from fastms.blocks.rows import BlockRows, Standardiser
from fastms.blocks.source import Block, FromNotes, joined, total
from fastms.blocks.weighted import Weighted, cell_means, counted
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


class Notes(NamedTuple):
    """Where some rows climbed. A place is that of a known summit or, after those, of an end."""

    places: np.ndarray
    ends: Floats


def take_census(
    rows: BlockRows, cells: Cells, summits: Summits
) -> tuple[Floats, Floats, Indices, FromNotes | None]:
    """The weight of each summit's basin; the loose ends, and the summit of each; any notes."""
    of_block = partial(_census, rows.standardise, cells, summits.points, summits.max_iter)
    census, from_notes = rows.dataset.source.reduce_noting(of_block, _add_censuses)
    summits.n_iter = max(summits.n_iter, census.n_iter)
    summits.converged &= census.converged
    found = summits.settle(census.ends.points)
    sizes = group_weights(found, census.ends.weights, len(summits.points))
    sizes[: len(census.sizes)] += census.sizes
    return sizes, census.ends.points, found, from_notes


class LooseEnds(Uncached):
    """The ends that the census collected, and their labels."""

    def __init__(self, points: Floats, labels: Indices) -> None:
        self.points, self.labels = points, labels

    def labels_of(self, summit_labels: Indices, notes: Notes) -> Indices:
        """An end that the census did not see gets −1."""
        found = np.full(len(notes.ends), -1)
        if len(notes.ends) and len(self.points):
            nearest, gaps2 = compiled.nearest(self._tree, notes.ends)
            found = np.where(gaps2 <= notes.ends.shape[1] * SAME_END**2, self.labels[nearest], -1)
        labels = notes.places.astype(np.int64)
        return compiled.relabel(np.append(summit_labels, found), labels, labels)

    @cached_property
    def _tree(self) -> compiled.Tree:
        return compiled.Tree(self.points)


@dataclass
class CellLabeller:
    """Labels the rows that the census counted, without any sum. Other rows may get −1."""

    cells: Cells
    modes: Floats
    max_iter: int
    ends: LooseEnds

    def __call__(self, _start: int, rows: Rows) -> Indices:
        places, recorder = _climbed(self.cells, self.modes, self.max_iter, rows.points)
        if not len(recorder.ends):
            return places
        return self.ends.labels_of(np.arange(len(self.modes)), Notes(places, recorder.ends))


class _Recorder(Summits):
    """Stands in for the summits where there are no sums: each loose end counts as a new one."""

    def __init__(self, points: Floats, max_iter: int) -> None:
        self.points, self.ends, self.max_iter = points, points[:0], max_iter
        self.n_iter, self.converged = 0, True

    def settle(self, starts: Floats, shortcut: Shortcut | None = None) -> Indices:
        known = len(self.points)
        self.points, self.ends = np.vstack([self.points, starts]), np.vstack([self.ends, starts])
        return np.arange(known, len(self.points))


def _climbed(
    cells: Cells, summits: Floats, max_iter: int, points: Floats
) -> tuple[Indices, _Recorder]:
    places, recorder = np.empty(len(points), np.int64), _Recorder(summits, max_iter)
    cells.label(points, places, recorder)
    return places, recorder


def _census(
    standardise: Standardiser, cells: Cells, summits: Floats, max_iter: int, block: Block
) -> tuple[Census, Notes]:
    """The notes leave out the rows of weight 0."""
    rows = standardise(block)
    points, weights = rows.points, rows.weights
    if weights is not None and not weights.all():
        points, weights = counted(rows)
    places, recorder = _climbed(cells, summits, max_iter, points)
    sizes = np.bincount(places, weights, len(recorder.points)).astype(np.float64)
    ends = cell_means(SAME_END, Weighted(recorder.ends, sizes[len(summits) :]))
    notes = Notes(places.astype(np.min_scalar_type(len(sizes))), recorder.ends)
    return Census(sizes[: len(summits)], ends, recorder.n_iter, recorder.converged), notes


def _add_censuses(parts: list[Census]) -> Census:
    sizes, ends, n_iters, converged = map(list, zip(*parts, strict=True))
    return Census(total(sizes), cell_means(SAME_END, joined(ends)), max(n_iters), all(converged))
