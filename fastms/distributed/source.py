"""One task reads each row chunk and works through its blocks. The results add in a tree."""

import math
from collections.abc import Callable, Iterator
from copy import copy
from functools import partial
from itertools import compress
from operator import itemgetter, methodcaller
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph

from fastms._types import Indices
from fastms._validation import refuse_unreadable
from fastms.blocks.mapped import Watched
from fastms.blocks.source import (
    Block,
    FromNotes,
    MappedSource,
    Reduce,
    Source,
    T,
    labels_from_notes,
    tree_bytes,
)
from fastms.core import compiled
from fastms.distributed import tasks
from fastms.distributed.tasks import Job, unique_name

FAN_IN = 4
# Workers give freed memory back at once, so small blocks would spend their time on page faults.
BLOCK_VALUES = 2**23
# A batch costs many rounds, so it is as long as a chunk or a share of the rows, up to a bound.
BATCH_SHARE = 1 / 4
MOST_BATCH_VALUES = 2**19


def with_known_chunks(X: Any, name: str, *, rows_too: bool) -> da.Array:
    """X with the sizes of its column chunks known and, if asked, those of its row chunks."""
    if not isinstance(X, da.Array):
        raise TypeError(
            f"{name} must be a dask.array, not a {type(X).__name__}. For a Dask DataFrame or "
            f"Series pass {name}.to_dask_array(), and for xarray pass {name}.data."
        )
    if not any(map(math.isnan, X.shape[0 if rows_too else 1 :])):
        return X
    return copy(X).compute_chunk_sizes()  # which works in place


class DaskSource(Source):
    """Only `per_row` works on row chunks of unknown size."""

    def __init__(self, X: da.Array, weights: Any = None) -> None:
        self.X, self.shape, self.dtype = X, X.shape, X.dtype
        self.weights = None if weights is None else _in_chunks(weights, X.chunks[0])
        self.is_on_cluster = tasks.is_on_cluster(X, self.weights)

    def is_of(self, X: Any) -> bool:
        return isinstance(X, da.Array) and (X.name, X.chunks) == (self.X.name, self.X.chunks)

    def reduce(
        self, function: Callable[[Block], T], combine: Callable[[list[T]], T], least_rows: int = 0
    ) -> T:
        of_chunk = methodcaller("reduce", function, combine, least_rows)
        return self._combine(self._blockwise(of_chunk), combine)

    def reduce_noting(
        self, function: Callable[[Block], tuple[T, Any]], combine: Callable[[list[T]], T]
    ) -> tuple[T, FromNotes | None]:
        """Notes stay beside rows that the cluster holds. Other labels must outlive a cluster."""
        if not self.is_on_cluster:
            return self.reduce(partial(_result_of, function), combine), None
        parts = self._blockwise(methodcaller("noted", function, combine)).persist()
        result = self._combine(_each(itemgetter(0), parts), combine)
        return result, partial(_from_notes, parts)

    def prepared(self, prepare: Callable[[Block], Any]) -> Reduce | None:
        return _Kept(self, prepare).reduce if tree_bytes(self.shape) <= tasks.room() else None

    def per_row(
        self, function: Callable[[Block], np.ndarray], dtype: type, tail: tuple[int, ...] = ()
    ) -> da.Array:
        return self._blockwise(
            methodcaller("per_row", function, dtype, tail), np.empty((0, *tail), dtype)
        )

    def batches(self) -> Iterator[Block]:
        n, d = self.shape
        size = max(*self.X.chunks[0], math.ceil(BATCH_SHARE * n))
        size = min(size, MOST_BATCH_VALUES // d + 1)
        for start in range(0, n, size):
            rows = slice(start, start + size)
            weights = None if self.weights is None else self.weights[rows]
            X, weights = dask.compute(self.X[rows], weights)
            yield MappedSource(X, weights, start).whole()

    def as_labels(self, labels: np.ndarray) -> da.Array:
        return da.from_array(labels, self.X.chunks[:1], name=unique_name("labels")).astype(np.int64)

    def relabel(self, table: Indices, labels: da.Array) -> da.Array:
        if np.array_equal(table, np.arange(len(table))):
            return labels
        return _each(partial(_relabel, table), labels, np.int64)

    def _blockwise(
        self, function: Callable[[MappedSource], Any], empty: np.ndarray | None = None
    ) -> da.Array:
        """`empty` is an empty chunk's result. Without it, results are any objects, not arrays."""
        lengths = self.X.chunks[0]
        starts = np.cumsum(np.nan_to_num([0, *lengths[:-1]])).astype(np.int64)
        job = Job(partial(_on_chunk, function, starts, empty))
        meta = np.empty(0, object) if empty is None else empty
        axes = "ikl"[: meta.ndim]
        return da.blockwise(
            *(tasks.run, axes, job.shared(), "z"),
            *(da.arange(len(lengths), chunks=1), "i", self.X, "ij"),
            *(() if self.weights is None else (self.weights, "i")),
            token="fastms-block",
            align_arrays=False,
            adjust_chunks={"i": lengths},
            new_axes=dict(zip(axes[1:], meta.shape[1:], strict=True)),
            meta=meta,
        )

    def _combine(self, parts: da.Array, combine: Callable[[list[T]], T]) -> T:
        # Not `to_delayed`, which arrays lack under query planning.
        keys, layer = parts.__dask_keys__(), unique_name("parts")
        fused = parts.__dask_optimize__(parts.__dask_graph__(), keys)
        graph = HighLevelGraph.from_collections(layer, fused)
        level = [Delayed(key, graph, layer=layer) for key in compress(keys, self.X.chunks[0])]
        add = dask.delayed(Job(partial(_on_list, combine)), name=unique_name("add"))
        while len(level) > FAN_IN:
            level = [add(*level[at : at + FAN_IN]) for at in range(0, len(level), FAN_IN)]
        with tasks.scheduler_for(self.is_on_cluster) as scheduler:
            return add(*level).compute(scheduler=scheduler)


class _Kept:
    """Prepared blocks, held by whichever scheduler is in use."""

    def __init__(self, source: DaskSource, prepare: Callable[[Block], Any]) -> None:
        self.source, self.prepare = source, prepare
        self.held: tuple[Any, da.Array] | None = None

    def reduce(self, function: Callable[[Any], T], combine: Callable[[list[T]], T]) -> T:
        with tasks.scheduler_for(self.source.is_on_cluster) as scheduler:
            client, held = tasks.client_of(scheduler), self.held
            if held is None or held[0] is not client:
                parts = self.source._blockwise(partial(_on_whole, self.prepare))
                parts = client.persist(parts) if client else parts.persist(scheduler=scheduler)
                self.held = held = client, parts
        return self.source._combine(_each(function, held[1]), combine)


def _in_chunks(weights: Any, lengths: tuple[int, ...]) -> da.Array:
    """With no copy of a number or of a memory map, both of which Dask would make."""
    if isinstance(weights, da.Array):
        return weights.rechunk((lengths,))
    if isinstance(weights, Watched):
        pieces, ends = np.empty(len(lengths), object), np.cumsum(lengths)
        for number, (length, end) in enumerate(zip(lengths, ends, strict=True)):
            pieces[number] = Watched(weights.array[end - length : end], weights.name)
        return da.blockwise(
            *(_read_piece, "i", da.from_array(pieces, 1, name=unique_name("weights")), "i"),
            adjust_chunks={"i": lengths},
            meta=np.empty(0, weights.dtype),
        )
    if weights.strides == (0,):
        return da.full(len(weights), weights[0], chunks=(lengths,))
    return da.from_array(weights, (lengths,), name=unique_name("weights"))


def _read_piece(piece: np.ndarray) -> np.ndarray:
    return piece[0][:]


def _each(function: Callable[[Any], Any], array: da.Array, dtype: type = object) -> da.Array:
    job = Job(function).shared()
    meta: np.ndarray = np.empty(0, dtype)
    return da.blockwise(tasks.run, "i", job, "z", array, "i", token="fastms-each", meta=meta)


def _from_notes(parts: da.Array, label: Callable[[Any], Indices]) -> da.Array:
    return _each(partial(_chunk_from_notes, label), parts, np.int64)


def _chunk_from_notes(label: Callable[[Any], Indices], part: tuple | None) -> Indices:
    return np.empty(0, np.int64) if part is None else labels_from_notes(part[1], label)


def _result_of(function: Callable[[Block], tuple[T, Any]], block: Block) -> T:
    return function(block)[0]


def _on_chunk(
    function: Callable[[MappedSource], Any],
    starts: Indices,
    empty: np.ndarray | None,
    number: Indices,
    columns: list[np.ndarray],
    weights: np.ndarray | None = None,
) -> Any:
    for piece in columns:
        refuse_unreadable(piece, "X")
    if weights is not None:
        refuse_unreadable(weights, "sample_weight")
    X = np.asarray(columns[0] if len(columns) == 1 else np.hstack(columns))
    if not len(X):
        return empty
    return function(MappedSource(X, weights, int(starts[number[0]]), BLOCK_VALUES))


def _on_whole(function: Callable[[Block], T], chunk: MappedSource) -> T:
    return function(chunk.whole())


def _on_list(combine: Callable[[list[T]], T], *parts: T) -> T:
    return combine(list(parts))


def _relabel(table: Indices, labels: Indices) -> Indices:
    return compiled.relabel(table, labels)
