"""The sums that a field asks for, added over blocks. A round reads every block once."""

import math
import pickle
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from fastms._stored import Uncached
from fastms._types import Floats, Indices
from fastms.blocks import outline
from fastms.blocks.dataset import Dataset
from fastms.blocks.digest import digest
from fastms.blocks.outline import Outline, Outliner
from fastms.blocks.source import Block, MappedSource, Reduce, T, joined, may_be_loaded, total
from fastms.blocks.weighted import Weighted, counted
from fastms.core import compiled
from fastms.densities import costs
from fastms.densities.frame import Frame
from fastms.densities.lattice import Lattice, Masses, add_masses, spread
from fastms.densities.rows import Rows, subsample_of
from fastms.densities.sample import Sample, as_rows, fold
from fastms.densities.sums import STAND_IN_TOLERANCE, Sums, add_sums, sum_over

SUBSAMPLED_VALUES = 2**23
MOST_STORED_BYTES = 2**28
LONG_RUN_ROWS = 2**23
MOST_ROUND_VALUES = 2**22  # in the sums that one block gives in one round


class Standardiser(NamedTuple):
    """From a block to the rows of a field. Without a frame, they keep their coordinates."""

    frame: Frame | None
    unit: float  # the weight that becomes 1

    def __call__(self, block: Block) -> Rows:
        points = as_rows(block.X) if self.frame is None else self.frame.to_standard(block.X)
        if block.weights is None or self.unit == 1:
            return Rows(points, block.weights)
        return Rows(points, block.weights / self.unit)


class BlockRows(Uncached, Rows):
    """Rows that are never in one place, so they have no `points`."""

    in_memory = False

    def __init__(self, dataset: Dataset, standardise: Standardiser) -> None:
        self.dataset, self.standardise = dataset, standardise
        self.n, self.d = dataset.shape
        self.lattice: Lattice | None = None
        self._outliner: Outliner | None = None
        self._outline: Outline | None = None

    def set_lattice(self, lattice: Lattice | None) -> None:
        self.lattice = lattice
        if lattice and self.n > outline.OUTLINE_ROWS:
            self._outliner = Outliner(lattice)

    @cached_property
    def total_weight(self) -> float:
        tally = self.dataset.tally
        return float(tally.relative_sum * (tally.heaviest / self.standardise.unit))

    @property
    def probe(self) -> Floats:
        return self._probe.points

    @cached_property
    def survey(self) -> costs.Survey:
        """Rounds cost so much more than sums in memory that any lattice that fits is cheaper."""
        survey = costs.survey(self._probe.points, self.n)
        return survey if self.n <= costs.PROBE_ROWS else survey._replace(neighbours=math.inf)

    def reduce(
        self, function: Callable[[Rows], T], combine: Callable[[list[T]], T], least_rows: int = 0
    ) -> T:
        on_block = partial(_standardised, self.standardise, function)
        return self.dataset.source.reduce(on_block, combine, least_rows)

    def masses(self) -> Masses | None:
        if self.lattice:
            return self.lattice.masses
        survey = self.survey
        # Adding a block's lattice to the rest must cost less than spreading the block.
        least_rows = int(survey.bricks * survey.brick_nodes)
        return self.reduce(partial(_spread, survey), partial(_add_masses, survey), least_rows)

    def sums(
        self,
        queries: Floats,
        power: int | None,
        order: int,
        tolerance: float,
        log_floors: Floats | None = None,
    ) -> Sums:
        if not self._outliner:
            return self._full_sums(queries, power, order, tolerance, log_floors)
        # Queries that leave the lattice seldom need more than the outline.
        outlined = self._outlined()
        sums = outlined.rows.sums(queries, power, order, tolerance)
        log_allowed = np.log(STAND_IN_TOLERANCE * sums.kernel) - sums.nearest / 2
        if len(unsure := np.flatnonzero(outlined.log_errors(queries) > log_allowed)):
            full = self._full_sums(queries[unsure], power, order, tolerance, None)
            for values, better in zip(sums, full, strict=True):
                values[unsure] = better
        return sums

    def window_sums(self, queries: Floats, radius: float) -> Floats:
        return self._round(partial(_window_sums, queries, radius), total, len(queries))

    @property
    def n_distinct(self) -> int:
        """It only sets the sizes of subsamples, which must stay bounded."""
        return min(self.dataset.tally.n_positive, SUBSAMPLED_VALUES // self.d)

    def subsample(self, share: float) -> Sample:
        return fold(*self.reduce(partial(_drawn, share), joined))[0]

    @cached_property
    def stand_ins(self) -> Rows:
        """A bounded number of rows for sums off the lattice: all of them, or their outline."""
        return self._outlined().rows if self._outliner else Rows(*self.reduce(counted, joined))

    def packed(self) -> Any:
        if self.lattice and self._outliner:
            return *self._digest, tuple(self.survey), tuple(self.lattice.masses)
        source, size = self.dataset.source, 8 * self.n * self.d
        mapped = isinstance(source, MappedSource)
        if may_be_loaded(source.shape) if mapped else size <= MOST_STORED_BYTES:
            return tuple(self.reduce(counted, joined, self.n))
        if mapped or source.is_on_cluster:
            holder = "a memory map" if mapped else "the cluster"
            raise pickle.PicklingError(
                f"This model needs all {size / 2**30:,.1f} GiB of its rows to predict, and only "
                f"{holder} holds them. Fit on a Dask array that reads from files, such as "
                "da.from_zarr(path) without persist(); the pickle then refers to those files."
            )
        return self

    @cached_property
    def _digest(self) -> tuple[tuple, tuple | None]:
        kept, patches = digest(self._reduce_pieces, counted(self._probe).points)
        return tuple(kept), patches.packed() if patches else None

    def _reduce_pieces(self, function: Callable[[Rows], T], combine: Callable[[list[T]], T]) -> T:
        """For a function that needs much room: short pieces, whose results add in long runs."""
        on_piece = partial(_standardised, self.standardise, function)
        on_block = partial(_in_pieces, on_piece, combine)
        return self.dataset.source.reduce(on_block, combine, LONG_RUN_ROWS)

    def _outlined(self) -> Outline:
        """No cached property: once found, it travels to the tasks."""
        assert self._outliner
        self._outline = self._outline or self.reduce(self._outliner.of, self._outliner.add)
        return self._outline

    def _full_sums(
        self,
        queries: Floats,
        power: int | None,
        order: int,
        tolerance: float,
        log_floors: Floats | None,
    ) -> Sums:
        size = max(MOST_ROUND_VALUES // (5 + self.d**order), 1)
        parts = []
        for start in range(0, max(len(queries), 1), size):
            batch = slice(start, start + size)
            floors = None if log_floors is None else log_floors[batch] - math.log(self.total_weight)
            asked = partial(_sums, queries[batch], power, order, tolerance, floors)
            parts.append(self._round(asked, add_sums, len(queries[batch])))
        return joined(parts)

    def _round(self, function: Callable[..., T], combine: Callable[[list[T]], T], m: int) -> T:
        """Send m queries to every block, and add the answers."""
        if self.n <= costs.PROBE_ROWS or m == 0:
            return function(self._probe_sample)
        answer, add = partial(_if_any, function), partial(_of_some, combine)
        if self._kept is not None:
            return self._kept(answer, add)
        return self.reduce(partial(_in_passing, answer, m), add)

    @cached_property
    def _kept(self) -> Reduce | None:
        """Each block's tree, if rounds are the engine and there is room."""
        if self.lattice:
            return None
        prepare = partial(_standardised, self.standardise, _folded)
        return self.dataset.source.prepared(prepare)

    @cached_property
    def _probe(self) -> Rows:
        return self.standardise(Block(0, self.dataset.probe, self.dataset.probe_weights))

    @cached_property
    def _probe_sample(self) -> Sample:
        """For few rows, this is all of them. For no queries, any rows will do."""
        return _folded(self._probe) or Sample(self._probe.points, None)


class OutlinedRows(Rows):
    """The same rows, summed through their outline: one pass at most, however often it is asked."""

    in_memory = False

    def __init__(self, rows: BlockRows) -> None:
        self.rows, self.n, self.d = rows, rows.n, rows.d
        self.survey, self.total_weight = rows.survey, rows.total_weight
        self.grid_steps = rows.grid_steps

    @cached_property
    def folded(self) -> tuple[Sample, Indices]:
        return self.rows.stand_ins.folded

    def packed(self) -> Any:
        return self.rows.packed()


def _standardised(standardise: Standardiser, function: Callable[[Rows], T], block: Block) -> T:
    return function(standardise(block))


def _in_pieces(function: Callable[[Block], T], combine: Callable[[list[T]], T], block: Block) -> T:
    return MappedSource(block.X, block.weights, block.start).reduce(function, combine)


def _drawn(share: float, rows: Rows) -> Weighted:
    sample = subsample_of(share, fold(rows.points, rows.weights)[0])
    return Weighted(sample.points, sample.all_weights())


def _folded(rows: Rows) -> Sample | None:
    return rows.folded[0] if rows.total_weight else None


def _in_passing(answer: Callable[[Sample | None], T], m: int, rows: Rows) -> T:
    """Answer m queries from a tree that is no finer than they repay."""
    if not rows.total_weight:
        return answer(None)
    sample = Sample(rows.points, None) if rows.weights is None else Sample(*counted(rows))
    sample.tree = compiled.Tree(sample.points, sample.weights, max(16, rows.n // m))
    return answer(sample)


def _if_any(function: Callable[[Sample], T], sample: Sample | None) -> T | None:
    return None if sample is None else function(sample)


def _of_some(combine: Callable[[list[T]], T], parts: list[T | None]) -> T | None:
    some = [part for part in parts if part is not None]
    return combine(some) if some else None


def _sums(
    queries: Floats,
    power: int | None,
    order: int,
    tolerance: float,
    unit_floors: Floats | None,
    sample: Sample,
) -> Sums:
    """A block may drop its own share of what the whole sum may."""
    weight = len(sample.points) if sample.weights is None else sample.weights.sum()
    floors = None if unit_floors is None else unit_floors + math.log(weight)
    return sum_over(sample, queries, power, order, tolerance, floors)


def _window_sums(queries: Floats, radius: float, sample: Sample) -> Floats:
    return sample.window_sums(queries, radius)


def _spread(survey: costs.Survey, rows: Rows) -> Masses | None:
    return spread(rows.points, rows.weights, survey)


def _add_masses(survey: costs.Survey, parts: list[Masses | None]) -> Masses | None:
    some = [part for part in parts if part is not None]
    masses = add_masses(some) if len(some) == len(parts) else None
    return masses if masses and len(masses.keys) <= 3 * survey.most_bricks else None
