"""Each row's basin, and the labels and witnesses that follow from it, block by block."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from fastms._types import Floats, Indices
from fastms.blocks.field import BlockField
from fastms.blocks.rows import Standardiser
from fastms.blocks.source import Block, joined
from fastms.core import compiled
from fastms.densities.field import KernelField
from fastms.densities.rows import Rows
from fastms.tree.passes import detail
from fastms.tree.witnesses import Witnesses, choose_witnesses, thinned

# From the number of a block's first row, and its standard rows, to their basins.
Labeller = Callable[[int, Rows], Indices]


class Members:
    """`basins` is lazy for a Dask array. `sizes` has the weight of each basin."""

    def __init__(
        self, field: BlockField, labeller: Labeller, sizes: Floats, basins: Any = None
    ) -> None:
        self.field, self.sizes = field, sizes
        self.source = field.rows.dataset.source
        self._on_block = partial(_on_block, field.rows.standardise, labeller)
        self.basins = self._per_row(_basins) if basins is None else basins

    @cached_property
    def witnesses(self) -> Witnesses:
        cell = detail(self.field) / 2
        of_block = partial(self._on_block, partial(_witnesses, cell))
        return self.source.reduce(of_block, partial(_add_witnesses, cell))

    def labels(self, table: Indices) -> Any:
        return self.source.relabel(table, self.basins)

    def labels_above(self, table: Indices, log_level: float) -> Any:
        """−1 for the rows at which the field is lower."""
        return self._per_row(partial(_labels_above, self.field, table, log_level))

    def packed(self) -> tuple[Any, ...]:
        """The arguments of `StoredMembers`."""
        in_memory = self.basins if isinstance(self.basins, np.ndarray) else None
        return tuple(self.witnesses), self.sizes, in_memory

    def _per_row(self, function: Callable[[Rows, Indices], Indices]) -> Any:
        return self.source.per_row(partial(self._on_block, function), np.int64)


class StoredMembers(NamedTuple):
    """What a pickle keeps: enough for the tree, but neither the rows nor lazy labels."""

    witnesses: tuple
    sizes: Floats
    basins: Any

    def packed(self) -> tuple[Any, ...]:
        return tuple(self)


def _on_block(
    standardise: Standardiser,
    labeller: Labeller,
    function: Callable[[Rows, Indices], Any],
    block: Block,
) -> Any:
    rows = standardise(block)
    return function(rows, labeller(block.start, rows))


def _basins(_rows: Rows, basins: Indices) -> Indices:
    return basins


def _labels_above(
    field: KernelField, table: Indices, log_level: float, rows: Rows, basins: Indices
) -> Indices:
    low = field.evaluate(rows.points, 0).log_density < log_level
    return np.where(low, -1, compiled.relabel(table, basins))


def _witnesses(cell: float, rows: Rows, basins: Indices) -> Witnesses:
    return choose_witnesses(rows.points, basins, rows.weights, cell)


def _add_witnesses(cell: float, parts: list[Witnesses]) -> Witnesses:
    return thinned(joined(parts), cell)
