"""Basins on the lattice: climb from the corners of the occupied cells, not from every point.

A cell whose corners share a mode gives its points that mode. Corners climb in bands of falling
height, so that most of them soon enter a cell that an earlier band has labelled. Points of the
other cells climb until they enter one.

The labelled cells travel to the blocks. A few climbs end outside all of them. One counting pass
weighs the basins and collects those loose ends, whose modes are then found here and looked up.
"""

from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from fastms import _progress
from fastms._stored import Uncached
from fastms._types import Floats, Indices
from fastms.core import compiled, tuning
from fastms.data.groups import group_weights
from fastms.data.sample import Sample
from fastms.data.source import Source, total
from fastms.engines.spline import CELLS, CORNER_NODE, ROUGHEST_STEP, SIDE, SPACING, Lattice
from fastms.modes.ascent import trust_radius
from fastms.modes.assignment import Assignment, Labeller
from fastms.modes.candidates import Candidates

SAME_END = 1e-3


class Counts(NamedTuple):
    sizes: Floats  # of the known candidates' basins
    ends: Sample  # the loose ones
    n_iter: int
    converged: bool


class Notes(NamedTuple):
    """Where the rows of a block went."""

    labels: np.ndarray  # −1 for a loose end
    loose: Indices  # the rows that have one
    places: Indices  # of those among the ends
    ends: Floats


class Cells:
    """A label at each corner: the number of a candidate, and after `assign` that of its mode."""

    def __init__(self, lattice: Lattice, candidates: Candidates) -> None:
        self.lattice, self.trust = lattice, trust_radius(candidates.engine)
        self.max_iter, first = candidates.max_iter, not len(candidates.points)
        frame = candidates.frame
        self.confines = frame.radius, frame.folds.walls if frame.folds else None
        self.corners = np.full(self.lattice.values.size, -1, dtype=np.int32)
        bands = self._bands()
        self.nodes = np.concatenate(bands)
        _progress.expect(len(self.nodes))
        # Until the ends are polished, a label names the bin in which a climb ended.
        bins, ends = self.lattice.keys[:0], []
        for band in bands:
            points = self._positions(band)
            labels, n_iter, converged = self._climb(points)
            candidates.note(n_iter, converged)
            loose = np.flatnonzero(labels < 0)
            if len(loose):
                stopped, known = points[loose], len(bins)
                bins, places = compiled.group_rows(np.vstack([bins, np.rint(stopped / SAME_END)]))
                labels[loose] = places = places[known:]
                ends.append(np.empty((len(bins) - known, points.shape[1])))
                ends[-1][places[places >= known] - known] = stopped[places >= known]
            self.corners[band] = labels
            _progress.finish(len(labels))
        table = candidates.climb(np.concatenate(ends))
        # Sorting the candidates now usually spares renumbering every row's label later.
        self._renumber(compiled.relabel(candidates.sort(), table) if first else table)
        self.n_labels = len(candidates.points)

    def assign(self, source: Source, candidates: Candidates) -> Assignment:
        of_block = partial(self._count, compact=not source.held)
        counts, from_notes = source.reduce_noting(of_block, _add_counts)
        candidates.note(counts.n_iter, counts.converged)
        found, n_labels = candidates.climb(counts.ends.points), self.n_labels
        sizes = group_weights(found, counts.ends.weights, len(candidates.points))
        sizes[:n_labels] += counts.sizes

        def labels(table: Indices) -> tuple[Any, Labeller]:
            ends = LooseEnds(counts.ends.points, compiled.relabel(table, found))
            moved = None if (table[:n_labels] == np.arange(n_labels)).all() else table
            if moved is not None:
                self._renumber(table)
                self.n_labels = int(table.max()) + 1
            labeller = partial(self._label, ends)
            return from_notes and from_notes(partial(ends.labels, moved)), labeller

        return Assignment(sizes, labels)

    def _renumber(self, table: Indices) -> None:
        self.corners[self.nodes] = compiled.relabel(table, self.corners[self.nodes].astype(int))

    def _count(self, block: Sample, compact: bool) -> tuple[Counts, Notes]:
        bricks, n_labels = self.lattice.bricks, self.n_labels
        labels, counted, missed = compiled.look_up_cells(
            bricks, self.corners, n_labels, block.points
        )
        starts, places = compiled.group_rows(block.points.take(missed, axis=0))
        found, n_iter, converged = self._climb(starts)
        labels[missed] = reached = found[places]
        if block.weights is None:
            sizes = counted + group_weights(reached, None, n_labels)
        else:
            sizes = group_weights(labels, block.weights, n_labels)
        loose, ends = missed[reached < 0], starts[found < 0]
        places = (np.cumsum(found < 0) - 1)[places[reached < 0]]
        weights = group_weights(places, block.take(loose).weights)
        if compact:
            labels = labels.astype(np.min_scalar_type(-1 - n_labels))
        counts = Counts(sizes, Sample(ends, weights).counted(), n_iter, converged)
        return counts, Notes(labels, loose, places, ends)

    def _label(self, ends: LooseEnds, block: Sample) -> Indices:
        return ends.labels(None, self._count(Sample(block.points), compact=False)[1])

    def _climb(self, points: Floats) -> tuple[Indices, int, bool]:
        """Move the points. Return their labels, the most steps, and whether all of them ended."""
        lattice = self.lattice
        arguments = lattice.bricks, lattice.values, lattice.limits(ROUGHEST_STEP), self.corners
        labels, steps = compiled.climb_lattice(
            *arguments, points, self.trust, self.max_iter, lattice.profile, *self.confines
        )
        return labels, int(steps.max(initial=0)), not (steps[labels < 0] == self.max_iter).any()

    def _bands(self) -> list[Indices]:
        """The corners of the occupied cells: bands by falling height, each in memory order."""
        lattice, d = self.lattice, self.lattice.keys.shape[1]
        strides = SIDE ** np.arange(d)[::-1]
        wanted = lattice.occupied.flatten()
        for stride in strides:
            wanted[stride:] |= wanted[:-stride].copy()
        nodes = np.flatnonzero(wanted)
        heights = lattice.values.reshape(-1)[nodes + CORNER_NODE * strides.sum()]
        edges, widest = [tuning.FIRST_BAND], max(len(nodes) // tuning.BANDS, 4 * tuning.FIRST_BAND)
        while edges[-1] < len(nodes):
            edges.append(edges[-1] + min(edges[-1], widest))
        return [np.sort(band) for band in np.split(nodes[np.argsort(-heights)], edges[:-1])]

    def _positions(self, nodes: Indices) -> Floats:
        d = self.lattice.keys.shape[1]
        points = np.empty((len(nodes), d))
        rest = nodes.astype(np.uint32)
        for axis in reversed(range(d)):
            points[:, axis] = rest - SIDE * (rest := rest // SIDE)
        points += CELLS * self.lattice.keys.take(rest, axis=0)
        points *= SPACING
        return points


class LooseEnds(Uncached):
    """The ends that the counting pass collected, and their modes."""

    def __init__(self, points: Floats, modes: Indices) -> None:
        self.points, self.modes = points, modes

    def labels(self, table: Indices | None, notes: Notes) -> Indices:
        """`table` renumbers the notes' labels. An end that was not collected gets −1."""
        labels = notes.labels.astype(np.int64, copy=False)
        if table is not None:
            labels = compiled.relabel(table, labels, labels)
        if len(notes.ends) and len(self.points):
            nearest, gaps2 = compiled.nearest(self._kdtree, notes.ends)
            found = np.where(gaps2 <= notes.ends.shape[1] * SAME_END**2, self.modes[nearest], -1)
            labels[notes.loose] = found[notes.places]
        return labels

    @cached_property
    def _kdtree(self) -> compiled.KDTree:
        return compiled.KDTree(self.points)


def _add_counts(parts: list[Counts]) -> Counts:
    sizes, ends, n_iters, converged = map(list, zip(*parts, strict=True))
    return Counts(
        total(sizes), Sample.joined(ends).cell_means(SAME_END), max(n_iters), all(converged)
    )
