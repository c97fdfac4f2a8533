"""Basins on the lattice: climb from the corners of the occupied cells, not from every point.

A cell whose corners share a mode gives its points that mode. Corners climb in bands of falling
height, so that most of them soon enter a cell that an earlier band has labelled. Points of the
other cells climb until they enter one.
"""

import numpy as np

from fastms import _progress
from fastms._types import Floats, Indices, Mask
from fastms.core import compiled
from fastms.densities.lattice import CELLS, ROUGHEST_STEP, SIDE, SPACING
from fastms.modes.summits import Summits
from fastms.modes.terrain import LatticeTerrain

FIRST_BAND = 256
BANDS = 12
# A stencil's fourth node lies on its cell's low corner.
CORNER_NODE = 3
SAME_END = 1e-3


class Cells:
    """Labels are rows of `summits`, until `renumber` changes them."""

    def __init__(self, terrain: LatticeTerrain, summits: Summits) -> None:
        self.trust, self.lattice = terrain.trust, terrain.lattice
        self.corners = np.full(self.lattice.values.size, -1, dtype=np.int32)
        bands = self._bands()
        self.nodes = np.concatenate(bands)
        _progress.expect(len(self.nodes))
        # Until the ends are polished, a label names the bin in which a climb ended.
        bins, ends = self.lattice.keys[:0], []
        for band in bands:
            points = self._positions(band)
            labels = self._climb(points, summits)
            loose = np.flatnonzero(labels < 0)
            if len(loose):
                stopped, known = points[loose], len(bins)
                bins, places = compiled.group_rows(np.vstack([bins, np.rint(stopped / SAME_END)]))
                labels[loose] = places = places[known:]
                ends.append(np.empty((len(bins) - known, points.shape[1])))
                ends[-1][places[places >= known] - known] = stopped[places >= known]
            self.corners[band] = labels
            _progress.finish(len(labels))
        self.renumber(summits.settle(np.concatenate(ends)))

    def renumber(self, table: Indices) -> None:
        self.corners[self.nodes] = compiled.relabel(table, self.corners[self.nodes].astype(int))

    def label(self, points: Floats, labels: Indices, summits: Summits) -> Mask:
        """Write the points' labels. Return which summits got a point."""
        seen, missed = compiled.look_up_cells(
            self.lattice.bricks, self.corners, len(summits.points), points, labels
        )
        starts, places = compiled.group_rows(points.take(missed, axis=0))
        found = self._climb(starts, summits)
        loose = np.flatnonzero(found < 0)
        found[loose] = summits.settle(starts[loose])
        labels[missed] = found[places]
        seen = np.pad(seen, (0, len(summits.points) - len(seen)))
        seen[found] = True
        return seen

    def _climb(self, points: Floats, summits: Summits) -> Indices:
        lattice = self.lattice
        labels, steps = compiled.climb_lattice(
            lattice.bricks,
            lattice.values,
            lattice.limits(ROUGHEST_STEP),
            self.corners,
            points,
            self.trust,
            summits.max_iter,
        )
        summits.n_iter = max(summits.n_iter, int(steps.max(initial=0)))
        summits.converged &= not (steps[labels < 0] == summits.max_iter).any()
        return labels

    def _bands(self) -> list[Indices]:
        """The corners of the occupied cells: bands by falling height, each in memory order."""
        lattice, d = self.lattice, self.lattice.keys.shape[1]
        strides = SIDE ** np.arange(d)[::-1]
        wanted = lattice.occupied.flatten()
        for stride in strides:
            wanted[stride:] |= wanted[:-stride].copy()
        nodes = np.flatnonzero(wanted)
        heights = lattice.values.reshape(-1)[nodes + CORNER_NODE * strides.sum()]
        edges, widest = [FIRST_BAND], max(len(nodes) // BANDS, 4 * FIRST_BAND)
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
