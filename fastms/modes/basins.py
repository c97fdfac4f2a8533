"""Basins of attraction: each start's mode, by whichever climb suits the density."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastms._stored import Uncached
from fastms._types import Floats, Indices, Mask
from fastms.core import compiled
from fastms.densities.field import KernelField, Reduced, reduced_field
from fastms.densities.groups import group_weights
from fastms.densities.protocol import Density
from fastms.densities.sample import as_rows, fold
from fastms.modes.cells import Cells
from fastms.modes.plateaus import representatives
from fastms.modes.rims import settle_flat
from fastms.modes.summits import Summits
from fastms.modes.terrain import LatticeTerrain, Terrain, TreeTerrain, terrain_of
from fastms.modes.waves import Waves

MAX_ITER = 10_000
EQUAL_HEIGHTS = 1e-9
FAR = 1e8


class Basins(NamedTuple):
    modes: Floats  # highest first
    log_heights: Floats
    labels: Indices  # −1 where the density is 0
    n_iter: int
    converged: bool


class Atlas(Uncached):
    """The modes of a field's own rows, and what sends later queries to them quickly.

    `stalls` are the other places on plateaus where climbs ended; `owners` are their modes.
    """

    def __init__(
        self,
        field: KernelField,
        modes: Floats,
        rates: Floats,
        stalls: Floats,
        owners: Indices,
        max_iter: int,
    ) -> None:
        self.field, self.modes, self.rates, self.max_iter = field, modes, rates, max_iter
        self.stalls, self.owners = stalls, owners
        self.cells: Cells | None = None
        self.own_labels: Indices | None = None  # of the field's rows, if those are in memory

    @classmethod
    def of(cls, field: KernelField, summits: Summits, kept: Indices, table: Indices) -> "Atlas":
        """From the results of `rank`."""
        stalled = table[:-1] >= 0
        stalled[kept] = False
        stalls = summits.points[stalled], table[:-1][stalled]
        return cls(field, summits.points[kept], summits.rates[kept], *stalls, summits.max_iter)

    def packed(self) -> tuple:
        """The arguments that follow the field."""
        return self.modes, self.rates, self.stalls, self.owners, self.max_iter

    @cached_property
    def tree(self) -> compiled.Tree:
        return compiled.Tree(np.vstack([self.modes, self.stalls]))

    @cached_property
    def horizon(self) -> float:
        """Farther out, rounding would hide which row is the nearest."""
        return FAR * (1 + np.abs(self.modes).max())

    def labels(self, points: Floats) -> Indices:
        """The mode of each point. One that equals a row of the field gets that row's."""
        if self.own_labels is None or isinstance(self._own_terrain, LatticeTerrain):
            return self._climb(points)
        hashes, order = self._own_hashes
        rows = order[np.searchsorted(hashes, compiled.hash_rows(points)).clip(max=len(order) - 1)]
        labels = self.own_labels[rows]
        if len(new := np.flatnonzero((self.field.rows.points[rows] != points).any(axis=1))):
            labels[new] = self._climb(points[new])
        return labels

    @cached_property
    def _own_terrain(self) -> Terrain:
        return terrain_of(self.field, self.field.rows.n)

    @cached_property
    def _own_hashes(self) -> tuple[Floats, Indices]:
        hashes = compiled.hash_rows(self.field.rows.points)
        order = np.argsort(hashes)
        return hashes[order], order

    def _climb(self, points: Floats) -> Indices:
        """A mode that no row reached counts as the nearest that one did."""
        if max(points.max(), -points.min()) > self.horizon:
            points = points / np.maximum(np.abs(points).max(axis=1) / self.horizon, 1)[:, None]
        if reduced := self.field.reduced:
            return self._in_subspace.labels(reduced.project(points))
        terrain = terrain_of(self.field, len(points))
        summits = Summits(terrain, self.max_iter)
        summits.add(self.modes, np.zeros(len(self.modes)), self.rates)
        if isinstance(terrain, LatticeTerrain) and (
            self.cells or terrain.lattice.favours_cells(len(points))
        ):
            if self.cells is None:
                cells = Cells(terrain, summits)
                cells.renumber(self._table(summits))
                self.cells = cells  # only now, as other threads may be labelling
            labels = np.empty(len(points), dtype=np.int64)
            self.cells.label(points, labels, summits)
        else:
            labels = _settle_repeats(terrain, summits, points)
        return labels if len(summits.points) == len(self.modes) else self._table(summits)[labels]

    @cached_property
    def _in_subspace(self) -> "Atlas":
        reduced = self.field.reduced
        assert reduced is not None
        modes, stalls = reduced.project(self.modes), reduced.project(self.stalls)
        return Atlas(reduced.field, modes, self.rates, stalls, self.owners, self.max_iter)

    def _table(self, summits: Summits) -> Indices:
        known = np.arange(len(self.modes))
        nearest = compiled.nearest(self.tree, summits.points[len(known) :])[0]
        return np.concatenate([known, np.append(known, self.owners)[nearest], [-1]])


def find_basins(field: Density, starts: Floats | None = None, max_iter: int = MAX_ITER) -> Basins:
    """Climb from `starts` on a standardised density; by default, from a kernel field's own rows."""
    if starts is None:
        assert isinstance(field, KernelField)
        return chart(field, max_iter)[0]
    if reduced := reduced_field(field):
        return _lifted(reduced, find_basins(reduced.field, reduced.project(starts), max_iter))[0]
    summits = Summits(terrain := terrain_of(field, len(starts)), max_iter)
    if isinstance(terrain, LatticeTerrain) and terrain.lattice.favours_cells(len(starts)):
        labels = np.empty(len(starts), dtype=np.int64)
        Cells(terrain, summits).label(as_rows(starts), labels, summits)
    else:
        labels = _settle_repeats(terrain, summits, as_rows(starts))
    kept, table = rank(summits, group_weights(labels, None, len(summits.points)) > 0)
    return basins_of(summits, kept, table[labels])


def chart(field: KernelField, max_iter: int) -> tuple[Basins, Atlas]:
    """The basins of the field's own rows."""
    if reduced := field.reduced:
        basins, inner = chart(reduced.field, max_iter)
        basins, order = _lifted(reduced, basins)
        stalls = reduced.lift(inner.stalls)[0], np.argsort(order)[inner.owners]
        return basins, Atlas(field, basins.modes, inner.rates[order], *stalls, max_iter)
    rows, cells = field.rows, None
    summits = Summits(terrain := terrain_of(field, rows.n), max_iter)
    if isinstance(terrain, LatticeTerrain) and terrain.lattice.favours_cells(rows.n):
        cells = Cells(terrain, summits)
        # In their final order already, the labels of all the rows need no second pass.
        cells.renumber(summits.reorder(_by_height(summits.points, summits.log_heights)))
        labels = np.empty(rows.n, dtype=np.int64)
        seen = cells.label(rows.points, labels, summits)
        if rows.weights is not None:
            seen = np.bincount(labels, rows.weights, len(seen)) > 0
        kept, table = rank(summits, seen)
        if (table[:-1] != np.arange(len(table) - 1)).any():
            labels = compiled.relabel(table, labels, labels)
        cells.renumber(table)
    else:
        sample, places = rows.folded
        found = _settle(terrain, summits, sample.points, sample.weights, own=True)
        kept, table = rank(summits, np.bincount(found, minlength=len(summits.points)) > 0)
        labels = np.append(table[found], -1)[places]
    atlas = Atlas.of(field, summits, kept, table)
    atlas.cells = cells
    if rows.weights is not None and len(unplaced := np.flatnonzero(labels < 0)):
        labels[unplaced] = atlas.labels(rows.points[unplaced])
    return basins_of(summits, kept, labels), atlas


def _lifted(reduced: Reduced, basins: Basins) -> tuple[Basins, Indices]:
    """The basins of the full field, and the order in which it takes the modes."""
    modes, log_heights = reduced.lift(basins.modes)
    order = _by_height(modes, log_heights)
    labels = compiled.relabel(np.argsort(order), basins.labels)
    return basins._replace(modes=modes[order], log_heights=log_heights[order], labels=labels), order


def _settle(
    terrain: Terrain,
    summits: Summits,
    starts: Floats,
    counts: Floats | None = None,
    own: bool = False,
) -> Indices:
    if isinstance(terrain, TreeTerrain) and terrain.field.kernel.power == 1:
        return settle_flat(terrain, summits, starts)
    return Waves(summits).settle(starts, counts, own)


def _settle_repeats(terrain: Terrain, summits: Summits, starts: Floats) -> Indices:
    distinct, places = fold(starts, None)
    return _settle(terrain, summits, distinct.points, distinct.weights)[places]


def rank(summits: Summits, seen: Mask) -> tuple[Indices, Indices]:
    """The summits that are modes, in order, and each summit's mode. The table ends with −1."""
    leaders = representatives(summits)
    kept = np.unique(leaders[: len(seen)][seen])
    kept = kept[_by_height(summits.points[kept], summits.log_heights[kept])]
    table = np.full(len(leaders), -1)
    table[kept] = np.arange(len(kept))
    return kept, np.append(table[leaders], -1)


def _by_height(points: Floats, log_heights: Floats) -> Indices:
    """Highest first; equal heights by their coordinates, lowest first."""
    order = np.argsort(-log_heights, kind="stable")
    tied = -np.diff(log_heights[order]) <= EQUAL_HEIGHTS
    if not tied.any():
        return order
    # Rounded, so that noise in a coordinate that two modes share does not decide.
    coordinates = np.rint(points[order] * 1e5)
    return order[np.lexsort((*coordinates.T[::-1], np.cumsum(np.append(True, ~tied))))]


def basins_of(summits: Summits, kept: Indices, labels: Indices) -> Basins:
    modes, log_heights = summits.points[kept], summits.log_heights[kept]
    return Basins(modes, log_heights, labels, max(summits.n_iter, 1), summits.converged)
