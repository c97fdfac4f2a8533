"""The rows that sums are taken over. A round sends queries to every block, and adds the answers."""

from collections.abc import Callable
from functools import cached_property, partial
from operator import methodcaller

import numpy as np

from fastms._stored import Uncached
from fastms._types import Floats
from fastms.core import compiled, tuning
from fastms.data.dataset import Dataset, probe_rows
from fastms.data.folds import COPIED_REACH, Folds, Tiled
from fastms.data.sample import Sample
from fastms.data.source import (
    Combine,
    HeldSource,
    Reduce,
    Reducible,
    Source,
    T,
    Transform,
    total,
    unchanged,
)


class Rows(Uncached):
    """`source` gives float64 blocks. Unless they are held, it is the `transform` of `dataset`.

    If the rows have scales, the least is 1. If they have `folds`, they lie between those walls.
    """

    folds: Folds | None = None

    def __init__(
        self, source: Source, dataset: Dataset | None = None, transform: Transform = unchanged
    ) -> None:
        self._transform = transform
        self.source, self.dataset, self.held = source, dataset, source.held
        self.n, self.d = source.shape

    @classmethod
    def of(cls, points: Floats, weights: Floats | None, scales: Floats | None = None) -> Rows:
        return cls(HeldSource(points, weights, scales))

    @classmethod
    def transformed(cls, dataset: Dataset, transform: Transform, d: int = 0) -> Rows:
        source = dataset.source.transformed(transform, d)
        return cls(source) if source.held else cls(source, dataset, transform)

    @property
    def tiled(self) -> Reducible:
        """With their copies beyond any walls."""
        return Tiled(self.source, self.folds) if self.folds else self.source

    @cached_property
    def crowding(self) -> float:
        """About how many times over the walls repeat a row within reach of the space."""
        if not self.folds:
            return 1.0
        return self.folds.crowding(self.probe.points[:256], COPIED_REACH * self.widest)

    @cached_property
    def probe(self) -> Sample:
        if self.dataset:
            return self._transform(self.dataset.probe)
        assert self.held
        return self.held.take(probe_rows(self.n))

    @cached_property
    def total_weight(self) -> float:
        if self.dataset:
            tally = self.dataset.tally
            heaviest = Sample(self.dataset.pivot[None], np.array([tally.heaviest]))
            return float(tally.relative_sum * self._transform(heaviest).total_weight)
        assert self.held
        return self.held.total_weight

    @property
    def widest(self) -> float:
        """The greatest scale."""
        if self.dataset:
            return self.dataset.widest / self.dataset.narrowest
        assert self.held
        return self.held.scale_range[1]

    @property
    def has_weightless(self) -> bool:
        if self.dataset:
            return self.dataset.tally.n_positive < self.n
        assert self.held
        return self.held.weights is not None and not self.held.weights.all()

    @property
    def n_distinct(self) -> int:
        """For rows in blocks, only a bound that keeps their subsamples small."""
        if self.dataset:
            return min(self.dataset.tally.n_positive, tuning.SUBSAMPLED_VALUES // self.d)
        assert self.held
        return self.held.distinct[0].n

    def gathered(self) -> Sample:
        """The rows of positive weight, in memory."""
        return self.source.reduce(Sample.counted, Sample.joined, self.n)

    def loaded(self) -> Rows | None:
        """The same rows in memory, if they come in blocks and are few."""
        if not (block := self.source.loaded()):
            return None
        rows = Rows.of(block.points, block.weights, block.scales)
        rows.folds = self.folds
        return rows

    def subsample(self, share: float) -> Sample:
        return self.source.reduce(methodcaller("subsample", share), deduplicated)

    def window_sums(self, queries: Floats, radius: float) -> Floats:
        return self.ask(methodcaller("window_sums", queries, radius), total, len(queries))

    def ask(
        self,
        function: Callable[[Sample], T],
        combine: Combine[T],
        n_queries: int,
        often: bool = True,
    ) -> T:
        """One round. If they come `often`, the blocks' k-d trees are kept where there is room."""
        if self.held or self.n <= tuning.PROBE_ROWS or not n_queries:
            # Few rows are all in the probe, and any rows will do for no queries.
            return function(_distinct(self.held or self.probe) or Sample(self.probe.points))
        answer, add = partial(_if_any, function), partial(_of_some, combine)
        if often and self._kept:
            return self._kept(answer, add)
        return self.source.reduce(partial(_in_passing, answer, n_queries), add)

    @cached_property
    def _kept(self) -> Reduce | None:
        return self.source.prepared(_distinct)


def deduplicated(parts: list[Sample]) -> Sample:
    return Sample.joined(parts).deduplicated()


def _distinct(block: Sample) -> Sample | None:
    return block.distinct[0] if block.total_weight else None


def _in_passing(answer: Callable[[Sample | None], T], n_queries: int, block: Sample) -> T:
    """Answer from a k-d tree that is no finer than the queries repay."""
    if not block.total_weight:
        return answer(None)
    sample = block.counted()
    if sample.scales is None:
        leaf_size = max(16, block.n // n_queries)
        sample.kdtree = compiled.KDTree(sample.points, sample.weights, leaf_size)
    return answer(sample)


def _if_any(function: Callable[[Sample], T], sample: Sample | None) -> T | None:
    return None if sample is None else function(sample)


def _of_some(combine: Combine[T], parts: list[T | None]) -> T | None:
    some = [part for part in parts if part is not None]
    return combine(some) if some else None
