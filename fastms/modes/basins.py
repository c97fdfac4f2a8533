"""Basins of attraction: the modes to which some starts climb, and each start's mode."""

from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from fastms._stored import Uncached
from fastms._types import Floats, Indices
from fastms.core import compiled
from fastms.data.groups import group_weights
from fastms.data.sample import Sample, as_rows
from fastms.data.source import HeldSource, Source, total
from fastms.densities.estimate import KernelEstimate
from fastms.densities.standard import StandardDensity
from fastms.modes.assignment import Assignment, Labeller, looked_up
from fastms.modes.candidates import Candidates, by_height
from fastms.modes.cells import Cells
from fastms.modes.climbs import climb_rows, kept_labels
from fastms.modes.plateaus import representatives

MAX_ITER = 10_000
FAR = 1e8


class BasinIndex(Uncached):
    """The modes of a density, and what sends later queries to them quickly.

    `stalls` are the other places on plateaus where climbs ended, and `owners` are their modes.
    """

    def __init__(
        self,
        density: StandardDensity,
        modes: Floats,
        rates: Floats,
        stalls: Floats,
        owners: Indices,
        max_iter: int,
    ) -> None:
        self.density, self.modes, self.rates, self.max_iter = density, modes, rates, max_iter
        self.stalls, self.owners = stalls, owners
        self.cells: Cells | None = None
        self.own_labels: Indices | None = None  # of the density's rows, if those are in memory

    def exported(self) -> dict[str, Any]:
        """The arguments that follow the density."""
        return {
            name: vars(self)[name] for name in ("modes", "rates", "stalls", "owners", "max_iter")
        }

    def labels(self, points: Floats) -> Indices:
        """The mode of each point. One that equals a row of the density gets that row's."""
        own = self.density.sample
        if self.own_labels is None or own is None or self.density.engine(own.n).lattice:
            return self._climb(points)
        hashes, order = self._own_hashes
        rows = order[np.searchsorted(hashes, compiled.hash_rows(points)).clip(max=len(order) - 1)]
        labels = self.own_labels[rows]
        if len(new := np.flatnonzero((own.points[rows] != points).any(axis=1))):
            labels[new] = self._climb(points[new])
        return labels

    @cached_property
    def _own_hashes(self) -> tuple[Floats, Indices]:
        assert self.density.sample
        hashes = compiled.hash_rows(self.density.sample.points)
        order = np.argsort(hashes)
        return hashes[order], order

    @cached_property
    def _horizon(self) -> float:
        """Farther out, rounding would hide which row is the nearest."""
        return FAR * (self.density.local_scale.greatest + np.abs(self.modes).max())

    def _climb(self, points: Floats) -> Indices:
        if Sample(points).largest > self._horizon:
            points = points / np.maximum(np.abs(points).max(axis=1) / self._horizon, 1)[:, None]
        if reduced := self.density.reduced:
            return self._in_subspace.labels(reduced.project(points))
        candidates = Candidates(self.density, len(points), self.max_iter)
        candidates.add(self.modes, np.zeros(len(self.modes)), self.rates)
        assignment, cells = _assign(HeldSource(points), candidates, False, self.cells)
        labels = assignment.labels(self._table(candidates))[0]
        self.cells = self.cells or cells  # only now, as other threads may be labelling
        return labels

    @cached_property
    def _in_subspace(self) -> BasinIndex:
        reduced = self.density.reduced
        modes, stalls = reduced.project(self.modes), reduced.project(self.stalls)
        return BasinIndex(reduced.density, modes, self.rates, stalls, self.owners, self.max_iter)

    @cached_property
    def _kdtree(self) -> compiled.KDTree:
        return compiled.KDTree(self.density.frame.embed(np.vstack([self.modes, self.stalls])))

    def _table(self, candidates: Candidates) -> Indices:
        """A mode that no row reached counts as the nearest that one did."""
        known = np.arange(len(self.modes))
        if len(candidates.points) == len(known):
            return known
        fresh = self.density.frame.embed(candidates.points[len(known) :])
        nearest = compiled.nearest(self._kdtree, fresh)[0]
        return np.append(known, np.append(known, self.owners)[nearest])


class Basins(NamedTuple):
    modes: Floats  # highest first
    log_heights: Floats
    sizes: Floats  # the weight of each basin
    labels: Any  # −1 where the density is 0; lazy for a Dask array
    labeller: Labeller
    n_iter: int
    converged: bool
    index: BasinIndex  # type: ignore[assignment]


def find_basins(density: StandardDensity, starts: Floats, max_iter: int = MAX_ITER) -> Basins:
    if reduced := density.reduced:
        return _lifted(density, find_basins(reduced.density, reduced.project(starts), max_iter))
    return _basins(density, HeldSource(as_rows(density.frame.wrap(starts))), max_iter, own=False)


def assign_basins(estimate: KernelEstimate, max_iter: int = MAX_ITER) -> Basins:
    """The basins of an estimate's own rows. A row of weight 0 is labelled as a query is."""
    if reduced := estimate.reduced:
        return _lifted(estimate, assign_basins(reduced.density, max_iter))
    source = estimate.rows.source
    if loaded := estimate.loaded():
        basins = assign_basins(loaded, max_iter)
        labels, labeller = kept_labels(source, basins.labels, np.arange(len(basins.modes)))
        return basins._replace(labels=labels, labeller=labeller)
    basins = _basins(estimate, source, max_iter, own=True)
    labels, labeller = basins.labels, basins.labeller
    if estimate.rows.has_weightless:
        labels, labeller = None, partial(_with_weightless, labeller, basins.index)
    if labels is None:
        labels = source.per_row(labeller, np.int64)
    if estimate.is_reweighed:
        of_block = partial(_sizes, estimate, labeller, len(basins.modes))
        basins = basins._replace(sizes=source.reduce(of_block, total))
    return basins._replace(labels=labels, labeller=labeller)


def _sizes(estimate: KernelEstimate, labeller: Labeller, n_modes: int, block: Sample) -> Floats:
    return group_weights(labeller(block), estimate.masses(block), n_modes)


def _assign(
    source: Source, candidates: Candidates, own: bool, cells: Cells | None = None
) -> tuple[Assignment, Cells | None]:
    """The one choice between labelled cells and a climb from every row."""
    lattice = candidates.engine.lattice
    if not lattice or not (cells or not source.held or lattice.favours_cells(source.shape[0])):
        return climb_rows(source, candidates, own), None
    cells = cells or Cells(lattice, candidates)
    return cells.assign(source, candidates), cells


def _basins(density: StandardDensity, source: Source, max_iter: int, own: bool) -> Basins:
    candidates = Candidates(density, source.shape[0], max_iter)
    assignment, cells = _assign(source, candidates, own)
    # The candidates that are modes, in order, and each candidate's mode.
    leaders = representatives(candidates)
    kept = np.unique(leaders[np.flatnonzero(assignment.sizes)])
    kept = kept[by_height(candidates.points[kept], candidates.log_heights[kept])]
    table = np.full(len(leaders), -1)
    table[kept] = np.arange(len(kept))
    table = table[leaders]

    stalled = table >= 0
    stalled[kept] = False
    modes, stalls = candidates.points[kept], candidates.points[stalled]
    index = BasinIndex(density, modes, candidates.rates[kept], stalls, table[stalled], max_iter)
    index.cells = cells
    sizes = group_weights(table[: len(assignment.sizes)], assignment.sizes, len(kept))
    progress = max(candidates.n_iter, 1), candidates.converged
    return Basins(
        modes, candidates.log_heights[kept], sizes, *assignment.labels(table), *progress, index
    )


def _lifted(density: StandardDensity, inner: Basins) -> Basins:
    """The basins in the full space, given those in the density's subspace."""
    modes, log_heights = density.reduced.lift(inner.modes)
    order = by_height(modes, log_heights)
    table, known = np.argsort(order), inner.index
    stalls = density.reduced.lift(known.stalls)[0], table[known.owners]
    index = BasinIndex(density, modes[order], known.rates[order], *stalls, known.max_iter)
    labels = compiled.relabel(table, inner.labels)
    ordered = index.modes, log_heights[order], inner.sizes[order]
    return Basins(
        *ordered, labels, partial(looked_up, labels), inner.n_iter, inner.converged, index
    )


def _with_weightless(labeller: Labeller, index: BasinIndex, block: Sample) -> Indices:
    labels = labeller(block)
    if len(unplaced := np.flatnonzero(labels < 0)):
        labels[unplaced] = index.labels(block.points[unplaced])
    return labels
