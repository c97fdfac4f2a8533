"""Rows that are read a block at a time, and the memory map as the simplest such source."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import Any, NamedTuple, TypeVar

import numpy as np
from sklearn import get_config

from fastms._types import Floats, Indices
from fastms.blocks.mapped import Watched
from fastms.core import compiled
from fastms.densities.sample import as_rows

BLOCK_VALUES = 2**20
# What the rows of a memory map and their tree may take, in scikit-learn's `working_memory`.
EASILY_LOADED, MOST_LOADED = 0.5, 4

T = TypeVar("T")
# Given a function of each part and one that combines a list of results, the result for all parts.
Reduce = Callable[[Callable[[Any], T], Callable[[list[T]], T]], T]
# Given a function from a block's notes to its rows' labels, all the labels.
FromNotes = Callable[[Callable[[Any], Indices]], Any]


class Block(NamedTuple):
    start: int  # the number of its first row
    X: np.ndarray  # as stored, and never empty
    weights: Floats | None


class Source(ABC):
    """Functions may run in other processes, in any order and more than once."""

    shape: tuple[int, ...]
    dtype: np.dtype
    is_on_cluster = False  # some rows exist nowhere else
    watched: tuple[Watched, ...] = ()  # its arrays that are mapped from files

    @abstractmethod
    def is_of(self, X: Any) -> bool:
        """Whether X is known to hold these very rows."""

    @abstractmethod
    def reduce(
        self, function: Callable[[Block], T], combine: Callable[[list[T]], T], least_rows: int = 0
    ) -> T:
        """Combine the blocks' results, in order. Blocks should have `least_rows`, if they can."""

    @abstractmethod
    def reduce_noting(
        self, function: Callable[[Block], tuple[T, Any]], combine: Callable[[list[T]], T]
    ) -> tuple[T, FromNotes | None]:
        """As `reduce`, where a block also gives notes of a byte or two a row.

        They spare the pass that labels, so a source keeps them if it can at no risk.
        """

    @abstractmethod
    def prepared(self, prepare: Callable[[Block], Any]) -> Reduce | None:
        """Reductions over prepared blocks, or None if there is no room for their trees."""

    @abstractmethod
    def per_row(
        self, function: Callable[[Block], np.ndarray], dtype: type, tail: tuple[int, ...] = ()
    ) -> Any:
        """The array of shape (n, *tail) that the blocks' results make up."""

    @abstractmethod
    def batches(self) -> Iterator[Block]:
        """All the rows in order, in this process, a bounded number at a time."""

    @abstractmethod
    def as_labels(self, labels: np.ndarray) -> Any:
        """Whole numbers, one a row, in the form that `per_row` gives."""

    @abstractmethod
    def relabel(self, table: Indices, labels: Any) -> Any:
        """`table[labels]` for labels in that form, with −1 left as it is."""


class MappedSource(Source):
    """A memory map, or one chunk of a larger source, whose first row is number `first` there."""

    def __init__(
        self,
        X: np.ndarray | Watched,
        weights: np.ndarray | Watched | None = None,
        first: int = 0,
        block_values: int = 0,
    ) -> None:
        self.X, self.weights, self.first = X, weights, first
        self.watched = tuple(array for array in (X, weights) if isinstance(array, Watched))
        self.shape, self.dtype = X.shape, X.dtype
        self.block_rows = max((block_values or BLOCK_VALUES) // X.shape[1], 1)

    def is_of(self, X: Any) -> bool:
        return isinstance(self.X, Watched) and self.X.array is X and self.X.is_unchanged()

    def reduce(
        self, function: Callable[[Block], T], combine: Callable[[list[T]], T], least_rows: int = 0
    ) -> T:
        results = map(function, self.blocks(max(self.block_rows, least_rows)))
        so_far = combine([next(results)])
        for result in results:
            so_far = combine([so_far, result])
        return so_far

    def reduce_noting(
        self, function: Callable[[Block], tuple[T, Any]], combine: Callable[[list[T]], T]
    ) -> tuple[T, FromNotes]:
        result, notes = self.noted(function, combine)
        return result, partial(labels_from_notes, notes)

    def noted(
        self, function: Callable[[Block], tuple[T, Any]], combine: Callable[[list[T]], T]
    ) -> tuple[T, list[tuple[int, Any]]]:
        """The combined result, and each block's length and notes."""
        notes = []

        def noting(block: Block) -> T:
            result, own = function(block)
            notes.append((len(block.X), own))
            return result

        return self.reduce(noting, combine), notes

    def prepared(self, prepare: Callable[[Block], Any]) -> Reduce | None:
        if not may_be_loaded(self.shape):
            return None
        whole = prepare(self.whole())
        return lambda function, combine: combine([function(whole)])

    def per_row(
        self, function: Callable[[Block], np.ndarray], dtype: type, tail: tuple[int, ...] = ()
    ) -> np.ndarray:
        return _stacked(map(function, self.batches()), (len(self.X), *tail), dtype)

    def batches(self) -> Iterator[Block]:
        return self.blocks(self.block_rows)

    def whole(self) -> Block:
        return next(self.blocks(len(self.X)))

    def blocks(self, size: int) -> Iterator[Block]:
        for start in range(0, len(self.X), size):
            rows = slice(start, start + size)
            weights = None if self.weights is None else as_rows(self.weights[rows])
            yield Block(self.first + start, self.X[rows], weights)

    def as_labels(self, labels: np.ndarray) -> Indices:
        return labels.astype(np.int64)

    def relabel(self, table: Indices, labels: Indices) -> Indices:
        return compiled.relabel(table, labels)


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


def tree_bytes(shape: tuple[int, ...]) -> int:
    """What rows of this shape take in memory, with their weights and their tree."""
    return 24 * (math.prod(shape) + shape[0])


def may_be_loaded(shape: tuple[int, ...]) -> bool:
    return tree_bytes(shape) <= MOST_LOADED * get_config()["working_memory"] * 2**20


def fits_with_ease(shape: tuple[int, ...]) -> bool:
    return tree_bytes(shape) <= EASILY_LOADED * get_config()["working_memory"] * 2**20


def total(parts: list[Floats]) -> Floats:
    return sum(parts[1:], parts[0])


def concatenated(parts: list[list[T]]) -> list[T]:
    return [item for part in parts for item in part]


def joined(parts: list[T]) -> T:
    """Combine named tuples of arrays, field by field."""
    tuples: list[Any] = parts
    return type(tuples[0])(*map(np.concatenate, zip(*tuples, strict=True)))
