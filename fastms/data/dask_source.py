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
from fastms.core import compiled, tuning
from fastms.data import dask_tasks as tasks
from fastms.data.dask_tasks import Job, unique_name
from fastms.data.sample import Sample
from fastms.data.source import (
    ArraySource,
    Combine,
    FromNotes,
    Reduce,
    Source,
    T,
    Transform,
    kdtree_bytes,
    labels_from_notes,
    too_large_to_store,
    unchanged,
)
from fastms.data.watched import Watched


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

    def __init__(self, X: da.Array, weights: Any = None, scales: Any = None) -> None:
        self.X, self.shape, self.dtype = X, X.shape, X.dtype
        self.weights = None if weights is None else _in_chunks(weights, X.chunks[0])
        self.scales = None if scales is None else _in_chunks(scales, X.chunks[0])
        self.is_on_cluster = tasks.is_on_cluster(X, self.weights, self.scales)

    def is_of(self, X: Any) -> bool:
        return isinstance(X, da.Array) and (X.name, X.chunks) == (self.X.name, self.X.chunks)

    def reduce(
        self, function: Callable[[Sample], T], combine: Combine[T], least_rows: int = 0
    ) -> T:
        of_chunk = methodcaller("reduce", function, combine, least_rows)
        return self._combine(self._blockwise(of_chunk), combine)

    def reduce_noting(
        self, function: Callable[[Sample], tuple[T, Any]], combine: Combine[T]
    ) -> tuple[T, FromNotes | None]:
        """Notes stay beside rows that the cluster holds. Other labels must outlive a cluster."""
        if not self.is_on_cluster:
            return self.reduce(partial(_result_of, function), combine), None
        parts = self._blockwise(methodcaller("noted", function, combine)).persist()
        result = self._combine(_each(itemgetter(0), parts), combine)
        return result, partial(_from_notes, parts)

    def prepared(self, prepare: Callable[[Sample], Any]) -> Reduce | None:
        return _Kept(self, prepare).reduce if kdtree_bytes(self.shape) <= tasks.room() else None

    def per_row(
        self, function: Callable[[Sample], np.ndarray], dtype: type, tail: tuple[int, ...] = ()
    ) -> da.Array:
        return self._blockwise(
            methodcaller("per_row", function, dtype, tail), np.empty((0, *tail), dtype)
        )

    def batches(self) -> Iterator[Sample]:
        n, d = self.shape
        size = max(*self.X.chunks[0], math.ceil(tuning.DASK_BATCH_SHARE * n))
        size = min(size, tuning.DASK_BATCH_VALUES // d + 1)
        for start in range(0, n, size):
            yield self._read(slice(start, start + size))

    def loaded(self) -> Sample | None:
        """Without workers, the chunks and their k-d trees would be kept in this process anyway."""
        if (
            kdtree_bytes(self.shape) > min(tuning.LOADED_BYTES, tuning.LOCAL_BYTES)
            or tasks.has_workers()
        ):
            return None
        return self._read(slice(0, self.shape[0]))

    def reference(self) -> dict[str, Any] | None:
        if 8 * math.prod(self.shape) <= tuning.MOST_STORED_BYTES:
            return None
        if self.is_on_cluster:
            raise too_large_to_store(self.shape, "the cluster")
        # A transform of a fit's rows may only give them scales.
        scales = self.scales
        if self.transform is not unchanged:
            scales = self.per_row(Sample.all_scales, np.float64)
        return {"X": self.X, "weights": self.weights, "scales": scales}

    def as_labels(self, labels: np.ndarray) -> da.Array:
        return da.from_array(labels, self.X.chunks[:1], name=unique_name("labels")).astype(np.int64)

    def relabel(self, table: Indices, labels: da.Array) -> da.Array:
        if np.array_equal(table, np.arange(len(table))):
            return labels
        return _each(partial(compiled.relabel, table), labels, np.int64)

    def _read(self, rows: slice) -> Sample:
        arrays = [None if a is None else a[rows] for a in (self.X, self.weights, self.scales)]
        with tasks.scheduler_for(self.is_on_cluster) as scheduler:
            X, weights, scales = dask.compute(*arrays, scheduler=scheduler)
        return self.transform(ArraySource(X, weights, rows.start, scales=scales).whole())

    def _blockwise(
        self, function: Callable[[Any], Any], empty: np.ndarray | None = None
    ) -> da.Array:
        """`empty` is an empty chunk's result. Without it, results are any objects, not arrays."""
        lengths = self.X.chunks[0]
        starts = np.cumsum(np.nan_to_num([0, *lengths[:-1]])).astype(np.int64)
        job = Job(partial(_on_chunk, function, self.transform, starts, empty))
        meta = np.empty(0, object) if empty is None else empty
        axes = "ikl"[: meta.ndim]
        return da.blockwise(
            *(tasks.run, axes, job.shared(), "z"),
            *(da.arange(len(lengths), chunks=1), "i", self.X, "ij"),
            *(self.weights, None if self.weights is None else "i"),
            *(self.scales, None if self.scales is None else "i"),
            token="fastms-block",
            align_arrays=False,
            adjust_chunks={"i": lengths},
            new_axes=dict(zip(axes[1:], meta.shape[1:], strict=True)),
            meta=meta,
        )

    def _combine(self, parts: da.Array, combine: Combine[T]) -> T:
        # Not `to_delayed`, which arrays lack under query planning.
        keys, layer = parts.__dask_keys__(), unique_name("parts")
        fused = parts.__dask_optimize__(parts.__dask_graph__(), keys)
        graph = HighLevelGraph.from_collections(layer, fused)
        level = [Delayed(key, graph, layer=layer) for key in compress(keys, self.X.chunks[0])]
        add = dask.delayed(Job(partial(_on_list, combine)), name=unique_name("add"))
        while len(level) > tuning.DASK_FAN_IN:
            level = [
                add(*level[at : at + tuning.DASK_FAN_IN])
                for at in range(0, len(level), tuning.DASK_FAN_IN)
            ]
        with tasks.scheduler_for(self.is_on_cluster) as scheduler:
            return add(*level).compute(scheduler=scheduler)


class _Kept:
    """Prepared blocks, held by whichever scheduler is in use."""

    def __init__(self, source: DaskSource, prepare: Callable[[Sample], Any]) -> None:
        self.source, self.prepare = source, prepare
        self.held: tuple[Any, da.Array] | None = None

    def reduce(self, function: Callable[[Any], T], combine: Combine[T]) -> T:
        with tasks.scheduler_for(self.source.is_on_cluster) as scheduler:
            client, held = tasks.client_of(scheduler), self.held
            if held is None or held[0] is not client:
                parts = self.source._blockwise(partial(_on_whole, self.prepare))
                parts = client.persist(parts) if client else parts.persist(scheduler=scheduler)
                self.held = held = client, parts
        return self.source._combine(_each(function, held[1]), combine)


def _in_chunks(weights: Any, lengths: tuple[int, ...]) -> da.Array:
    """Weights or scales, with no copy of a number or of a memory map, which Dask would make."""
    if isinstance(weights, da.Array):
        return weights.rechunk((lengths,))
    if isinstance(weights, Watched):
        pieces, ends = np.empty(len(lengths), object), np.cumsum(lengths)
        for number, (length, end) in enumerate(zip(lengths, ends, strict=True)):
            pieces[number] = Watched(weights.array[end - length : end], weights.name)
        return da.blockwise(
            *(np.concatenate, "i", da.from_array(pieces, 1, name=unique_name("weights")), "i"),
            adjust_chunks={"i": lengths},
            meta=np.empty(0, weights.dtype),
        )
    if weights.strides == (0,):
        return da.full(len(weights), weights[0], chunks=(lengths,))
    return da.from_array(weights, (lengths,), name=unique_name("weights"))


def _each(function: Callable[[Any], Any], array: da.Array, dtype: type = object) -> da.Array:
    job = Job(function).shared()
    meta: np.ndarray = np.empty(0, dtype)
    return da.blockwise(tasks.run, "i", job, "z", array, "i", token="fastms-each", meta=meta)


def _from_notes(parts: da.Array, label: Callable[[Any], Indices]) -> da.Array:
    return _each(partial(_chunk_from_notes, label), parts, np.int64)


def _chunk_from_notes(label: Callable[[Any], Indices], part: tuple | None) -> Indices:
    return np.empty(0, np.int64) if part is None else labels_from_notes(part[1], label)


def _result_of(function: Callable[[Sample], tuple[T, Any]], block: Sample) -> T:
    return function(block)[0]


def _on_chunk(
    function: Callable[[Source], Any],
    transform: Transform,
    starts: Indices,
    empty: np.ndarray | None,
    number: Indices,
    columns: list[np.ndarray],
    weights: np.ndarray | None = None,
    scales: np.ndarray | None = None,
) -> Any:
    for piece in columns:
        refuse_unreadable(piece, "X")
    if weights is not None:
        refuse_unreadable(weights, "sample_weight")
    if scales is not None:
        refuse_unreadable(scales, "sample_scale")
    X = np.asarray(columns[0] if len(columns) == 1 else np.hstack(columns))
    if not len(X):
        return empty
    chunk = ArraySource(X, weights, int(starts[number[0]]), tuning.DASK_BLOCK_VALUES, scales)
    return function(chunk.transformed(transform))


def _on_whole(function: Callable[[Sample], T], chunk: ArraySource) -> T:
    return function(chunk.whole())


def _on_list(combine: Combine[T], *parts: T) -> T:
    return combine(list(parts))
