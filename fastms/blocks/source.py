"""Rows that are read a block at a time, and the memory map as the simplest such source."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

import numpy as np

from fastms._types import Floats, Indices
from fastms.core import compiled

BLOCK_VALUES = 2**20

T = TypeVar("T")
# Given a function of each part and one that combines a list of results, the result for all parts.
Reduce = Callable[[Callable[[Any], T], Callable[[list[T]], T]], T]


class Block(NamedTuple):
    start: int  # the number of its first row
    X: np.ndarray  # as stored, and never empty
    weights: Floats | None


class Source(ABC):
    """Functions may run in other processes, in any order and more than once."""

    shape: tuple[int, ...]
    dtype: np.dtype
    is_on_cluster = False  # some rows exist nowhere else

    @abstractmethod
    def reduce(
        self, function: Callable[[Block], T], combine: Callable[[list[T]], T], least_rows: int = 0
    ) -> T:
        """Combine the blocks' results, in order. Blocks should have `least_rows`, if they can."""

    @abstractmethod
    def prepared(self, prepare: Callable[[Block], Any], size: int) -> Reduce | None:
        """Reductions over prepared blocks of `size` bytes in all, or None if there is no room."""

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
    def __init__(self, X: np.ndarray, weights: np.ndarray | None = None) -> None:
        self.X, self.weights = np.asarray(X), weights
        self.shape, self.dtype = X.shape, X.dtype
        self.block_rows = max(BLOCK_VALUES // X.shape[1], 1)

    def reduce(
        self, function: Callable[[Block], T], combine: Callable[[list[T]], T], least_rows: int = 0
    ) -> T:
        results = map(function, self.blocks(max(self.block_rows, least_rows)))
        so_far = combine([next(results)])
        for result in results:
            so_far = combine([so_far, result])
        return so_far

    def prepared(self, prepare: Callable[[Block], Any], size: int) -> Reduce:
        whole = prepare(next(self.blocks(len(self.X))))
        return lambda function, combine: combine([function(whole)])

    def per_row(
        self, function: Callable[[Block], np.ndarray], dtype: type, tail: tuple[int, ...] = ()
    ) -> np.ndarray:
        out = np.empty((len(self.X), *tail), dtype)
        for block in self.batches():
            out[block.start : block.start + len(block.X)] = function(block)
        return out

    def batches(self) -> Iterator[Block]:
        return self.blocks(self.block_rows)

    def blocks(self, size: int) -> Iterator[Block]:
        for start in range(0, len(self.X), size):
            rows = slice(start, start + size)
            yield block_of(
                start, self.X[rows], None if self.weights is None else self.weights[rows]
            )

    def as_labels(self, labels: np.ndarray) -> Indices:
        return labels.astype(np.int64)

    def relabel(self, table: Indices, labels: Indices) -> Indices:
        return compiled.relabel(table, labels)


def block_of(start: int, X: np.ndarray, weights: np.ndarray | None) -> Block:
    if weights is not None:
        weights = np.require(weights, np.float64, ["C", "A", "E"])
    return Block(start, X, weights)


def total(parts: list[Floats]) -> Floats:
    return sum(parts[1:], parts[0])


def concatenated(parts: list[list[T]]) -> list[T]:
    return [item for part in parts for item in part]


def joined(parts: list[T]) -> T:
    """Combine named tuples of arrays, field by field."""
    return type(parts[0])(*map(np.concatenate, zip(*parts, strict=True)))  # type: ignore[call-overload]
