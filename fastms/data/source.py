"""Rows that are read a block at a time. An array in memory is a source of one block."""

import math
import pickle
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from copy import copy
from functools import partial
from itertools import chain
from typing import Any, Protocol, TypeVar

import numpy as np
from sklearn import get_config

from fastms._types import Floats, Indices
from fastms.core import compiled, tuning
from fastms.data.sample import Sample, as_rows
from fastms.data.watched import Watched

T = TypeVar("T")
Combine = Callable[[list[T]], T]
Transform = Callable[[Sample], Sample]
# Given a function of each part and one that combines a list of results, the result for all parts.
Reduce = Callable[[Callable[[Any], T], Combine[T]], T]
# Given a function from a block's notes to its rows' labels, all the labels.
FromNotes = Callable[[Callable[[Any], Indices]], Any]


def unchanged(block: Sample) -> Sample:
    return block


def _in_turn(first: Transform, second: Transform, block: Sample) -> Sample:
    return second(first(block))


class Reducible(Protocol):
    """Blocks that can only be reduced, as a `Source`'s are."""

    def reduce(
        self, function: Callable[[Sample], T], combine: Combine[T], least_rows: int = 0
    ) -> T: ...


class Source(ABC):
    """Blocks are never empty. Functions may run in other processes, in any order, and twice."""

    shape: tuple[int, ...]
    dtype: np.dtype
    transform: Transform = staticmethod(unchanged)  # applied to each block as it is read
    held: Sample | None = None  # all the rows, if they are kept in memory
    watched: tuple[Watched, ...] = ()  # its arrays that are mapped from files

    def transformed(self, transform: Transform, d: int = 0) -> Source:
        """The same rows, with this done to each block after any earlier transform.

        `d` is given if that changes the number of features.
        """
        other, earlier = copy(self), self.transform
        other.shape = self.shape[0], d or self.shape[1]
        other.transform = (
            transform if earlier is unchanged else partial(_in_turn, earlier, transform)
        )
        return other

    @abstractmethod
    def is_of(self, X: Any) -> bool:
        """Whether X is known to hold these very rows."""

    @abstractmethod
    def reduce(
        self, function: Callable[[Sample], T], combine: Combine[T], least_rows: int = 0
    ) -> T:
        """Combine the blocks' results, in order. That of held rows is returned as it is."""

    @abstractmethod
    def reduce_noting(
        self, function: Callable[[Sample], tuple[T, Any]], combine: Combine[T]
    ) -> tuple[T, FromNotes | None]:
        """As `reduce`, where a block also gives notes of a byte or two a row.

        They spare the pass that labels, so a source keeps them if it can at no risk.
        """

    @abstractmethod
    def prepared(self, prepare: Callable[[Sample], Any]) -> Reduce | None:
        """Reductions over prepared blocks, or None if there is no room for their k-d trees."""

    @abstractmethod
    def per_row(
        self, function: Callable[[Sample], np.ndarray], dtype: type, tail: tuple[int, ...] = ()
    ) -> Any:
        """The array of shape (n, *tail) that the blocks' results make up."""

    @abstractmethod
    def batches(self) -> Iterator[Sample]:
        """All the rows in order, in this process, a bounded number at a time."""

    @abstractmethod
    def reference(self) -> dict[str, Any] | None:
        """What a pickle holds in place of the rows, or None if it should hold the rows."""

    def loaded(self) -> Sample | None:
        """All the rows as one block, if they are not held and so few that rounds would not pay."""
        return None

    def as_labels(self, labels: np.ndarray) -> Any:
        """Whole numbers, one a row, in the form that `per_row` gives."""
        return labels.astype(np.int64)

    def relabel(self, table: Indices, labels: Any) -> Any:
        """`table[labels]` for labels in that form, with −1 left as it is."""
        return compiled.relabel(table, labels)


class ArraySource(Source):
    """A memory map, or one chunk of a larger source, whose first row is number `first` there."""

    def __init__(
        self,
        X: np.ndarray | Watched,
        weights: np.ndarray | Watched | None = None,
        first: int = 0,
        block_values: int = 0,
        scales: np.ndarray | Watched | None = None,
    ) -> None:
        self.X, self.weights, self.first, self.scales = X, weights, first, scales
        self.watched = tuple(array for array in (X, weights, scales) if isinstance(array, Watched))
        self.shape, self.dtype = X.shape, X.dtype
        self.block_rows = max((block_values or tuning.BLOCK_VALUES) // X.shape[1], 1)

    def is_of(self, X: Any) -> bool:
        return isinstance(self.X, Watched) and self.X.array is X and self.X.is_unchanged()

    def reduce(
        self, function: Callable[[Sample], T], combine: Combine[T], least_rows: int = 0
    ) -> T:
        results = map(function, self.blocks(max(self.block_rows, least_rows)))
        so_far = combine([next(results)])
        for result in results:
            so_far = combine([so_far, result])
        return so_far

    def reduce_noting(
        self, function: Callable[[Sample], tuple[T, Any]], combine: Combine[T]
    ) -> tuple[T, FromNotes]:
        result, notes = self.noted(function, combine)
        return result, partial(labels_from_notes, notes)

    def noted(
        self, function: Callable[[Sample], tuple[T, Any]], combine: Combine[T]
    ) -> tuple[T, list[tuple[int, Any]]]:
        """The combined result, and each block's length and notes."""
        notes = []

        def noting(block: Sample) -> T:
            result, own = function(block)
            notes.append((block.n, own))
            return result

        return self.reduce(noting, combine), notes

    def prepared(self, prepare: Callable[[Sample], Any]) -> Reduce | None:
        if not fits_in_memory(self.shape, tuning.MOST_LOADED):
            return None
        whole = prepare(self.whole())
        return lambda function, combine: combine([function(whole)])

    def per_row(
        self, function: Callable[[Sample], np.ndarray], dtype: type, tail: tuple[int, ...] = ()
    ) -> np.ndarray:
        return _stacked(map(function, self.batches()), (len(self.X), *tail), dtype)

    def batches(self) -> Iterator[Sample]:
        return self.blocks(self.block_rows)

    def reference(self) -> None:
        # A low `working_memory` keeps a fit on disk, and is no reason to refuse a pickle.
        small = kdtree_bytes(self.shape) <= tuning.PICKLED_MAP_BYTES
        if not (small or fits_in_memory(self.shape, tuning.MOST_LOADED)):
            raise too_large_to_store(self.shape, "a memory map")

    def whole(self) -> Sample:
        return next(self.blocks(len(self.X)))

    def blocks(self, size: int) -> Iterator[Sample]:
        for start in range(0, len(self.X), size):
            rows = slice(start, start + size)
            weights = None if self.weights is None else as_rows(self.weights[rows])
            scales = None if self.scales is None else as_rows(self.scales[rows])
            yield self.transform(Sample(self.X[rows], weights, self.first + start, scales))


class HeldSource(ArraySource):
    """Its one block lasts, and so does what is cached on it."""

    held: Sample

    def __init__(
        self, points: np.ndarray, weights: Floats | None = None, scales: Floats | None = None
    ) -> None:
        super().__init__(points, weights, scales=scales)
        self.held = Sample(points, weights, scales=scales)

    def transformed(self, transform: Transform, d: int = 0) -> HeldSource:
        block = transform(self.held)
        return HeldSource(block.points, block.weights, block.scales)

    def reduce(
        self, function: Callable[[Sample], T], combine: Combine[T], least_rows: int = 0
    ) -> T:
        return function(self.held)

    def blocks(self, size: int) -> Iterator[Sample]:
        yield self.held


def labels_from_notes(notes: list[tuple[int, Any]], label: Callable[[Any], Indices]) -> Indices:
    lengths, parts = zip(*notes, strict=True)
    return _stacked(map(label, parts), (sum(lengths),), np.int64)


def _stacked(parts: Iterator[np.ndarray], shape: tuple[int, ...], dtype: type) -> np.ndarray:
    """The parts end to end, with one of them in memory at a time."""
    first = next(parts)
    if len(first) == shape[0]:
        return first
    out: np.ndarray = np.empty(shape, dtype)
    end = 0
    for part in chain([first], parts):
        out[end : (end := end + len(part))] = part
    return out


def kdtree_bytes(shape: tuple[int, ...]) -> int:
    """What rows of this shape take in memory, with their weights and their k-d tree."""
    return 24 * (math.prod(shape) + shape[0])


def fits_in_memory(shape: tuple[int, ...], share: float) -> bool:
    return kdtree_bytes(shape) <= share * get_config()["working_memory"] * 2**20


def too_large_to_store(shape: tuple[int, ...], holder: str) -> Exception:
    return pickle.PicklingError(
        f"This model needs all {8 * math.prod(shape) / 2**30:,.1f} GiB of its rows to predict, and "
        f"only {holder} holds them. Fit on a Dask array that reads from files, such as "
        "da.from_zarr(path) without persist(); the pickle then refers to those files."
    )


def total(parts: list[Floats]) -> Floats:
    return sum(parts[1:], parts[0])


def concatenated[T](parts: list[list[T]]) -> list[T]:
    return [item for part in parts for item in part]


def joined[T](parts: list[T]) -> T:
    """Combine named tuples of arrays, field by field."""
    tuples: list[Any] = parts
    return type(tuples[0])(*map(np.concatenate, zip(*tuples, strict=True)))
