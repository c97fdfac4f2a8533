"""Basins without a lattice: every distinct row climbs, a bounded batch at a time.

A round of sums over blocks is dear. So for those a first batch, drawn from all the rows, validates
the shortcuts, and each block labels what it can on subsamples. Only the rows in doubt climb.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from fastms import _progress
from fastms._types import Floats, Indices
from fastms.core import compiled
from fastms.data.groups import group_weights
from fastms.data.sample import Sample
from fastms.data.source import Source
from fastms.modes.assignment import Assignment, Labeller, looked_up
from fastms.modes.candidates import Candidates
from fastms.modes.fixed_points import climb_to_fixed_points
from fastms.modes.shortcuts import Batches


def climb_rows(source: Source, candidates: Candidates, own: bool) -> Assignment:
    """`own` says that these are the density's rows, with their weights there."""
    batches, flat = Batches(candidates, own), candidates.engine.smoothness == 0
    reached, sizes = np.full(source.shape[0], -1, np.int32), np.zeros(0)
    if not (source.held or flat or candidates.engine.climbs_exactly):
        size = batches.least_first_batch
        batches.label(source.reduce(Sample.counted, partial(_first, size)))
        if subsamples := batches.take_subsamples():
            reached, sizes = source.reduce(partial(_on_subsamples, subsamples), _add_guesses)
            _progress.expect(n_sure := int(np.count_nonzero(reached >= 0)))
            _progress.finish(n_sure)
    for rows, batch in _in_doubt(source, reached):
        starts, places = batch.distinct
        found = climb_to_fixed_points(candidates, starts.points) if flat else batches.label(starts)
        reached[rows] = compiled.relabel(found, places)
        sizes = _add_sizes([sizes, group_weights(found, starts.weights)])
    return Assignment(sizes, partial(kept_labels, source, reached))


def kept_labels(source: Source, reached: np.ndarray, table: Indices) -> tuple[Any, Labeller]:
    """Climbs cost too much to repeat, so their labels are kept, in a byte or two a row."""
    labels = np.append(table, -1).astype(np.min_scalar_type(-1 - len(table))).take(reached)
    return source.as_labels(labels), partial(looked_up, labels)


def _first(size: int, parts: list[Sample]) -> Sample:
    """The distinct rows that would climb first."""
    rows = Sample.joined(parts).distinct[0]
    return rows.take(np.argsort(compiled.hash_rows(rows.points) / rows.all_weights())[:size])


def _on_subsamples(subsamples: list[Any], block: Sample) -> tuple[np.ndarray, Floats]:
    rows, places = block.distinct
    weights, labels = rows.all_weights(), np.full(rows.n + 1, -1, np.int32)
    for subsample in subsamples:
        left = np.flatnonzero(labels[:-1] < 0)
        labels[left] = subsample.labels(rows.points[left], weights[left])
    return labels[places], group_weights(labels[:-1], weights)


def _add_guesses(parts: list[tuple[np.ndarray, Floats]]) -> tuple[np.ndarray, Floats]:
    labels, sizes = zip(*parts, strict=True)
    return np.concatenate(labels), _add_sizes(list(sizes))


def _add_sizes(parts: list[Floats]) -> Floats:
    sizes = np.zeros(max(map(len, parts)))
    for part in parts:
        sizes[: len(part)] += part
    return sizes


def _in_doubt(source: Source, reached: np.ndarray) -> Iterator[tuple[Any, Sample]]:
    """The rows that count and have no label, in batches about as long as the source's."""
    if source.held:
        yield slice(None), source.held
        return
    numbers, parts = [], []
    for block in source.batches():
        left = np.flatnonzero((reached[block.start :][: block.n] < 0) & (block.all_weights() > 0))
        numbers.append(block.start + left)
        parts.append(block.take(left))
        count = sum(map(len, numbers))
        if count and (2 * count >= block.n or block.start + block.n == len(reached)):
            yield np.concatenate(numbers), Sample.joined(parts)
            numbers, parts = [], []
