"""Every row climbs, on sums that are added over the blocks.

A sample of all the rows climbs first, and audits the shortcuts. Each block then labels what it
can by looking ahead on subsamples. The rows still in doubt climb here, a bounded batch at a time.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastms import _progress
from fastms._types import Floats, Indices
from fastms.blocks.rows import BlockRows
from fastms.blocks.source import joined
from fastms.blocks.weighted import Weighted, counted, folded
from fastms.core import compiled
from fastms.densities.groups import group_weights
from fastms.densities.rows import Rows
from fastms.densities.sample import fold
from fastms.modes.lookahead import Lookahead
from fastms.modes.rims import settle_flat
from fastms.modes.summits import Summits
from fastms.modes.terrain import TreeTerrain
from fastms.modes.waves import Waves, survey_size


class _Doubtful(NamedTuple):
    numbers: Indices
    points: Floats
    weights: Floats


def settle_rows(
    rows: BlockRows, terrain: TreeTerrain, summits: Summits
) -> tuple[Floats, NDArray[np.int32]]:
    """The weight of each summit's basin, and each row's summit: −1 for a weight of 0."""
    waves, flat = Waves(summits), terrain.field.kernel.power == 1
    if not flat and not terrain.exact:
        size = survey_size(rows.d)
        first = rows.reduce(partial(_first_of, size), partial(_add_first, size))
        waves.settle(first.points, first.weights, own=True)
    labels, sizes = np.full(rows.n, -1, np.int32), np.zeros(0)
    if waves.lookaheads:
        labels, sizes = rows.reduce(partial(_look_ahead, waves.lookaheads), _add_guesses)
        _progress.expect(n_sure := int(np.count_nonzero(labels >= 0)))
        _progress.finish(n_sure)
        waves.lookaheads = []
    for batch in _in_doubt(rows, labels):
        sample, places = fold(batch.points, batch.weights)
        if flat:
            found = settle_flat(terrain, summits, sample.points)
        else:
            found = waves.settle(sample.points, sample.weights, own=True)
        labels[batch.numbers] = found[places]
        sizes = _add_sizes([sizes, np.bincount(found, sample.weights)])
    return sizes, labels


def _first_of(size: int, rows: Rows) -> Weighted:
    return _add_first(size, [counted(rows)])


def _add_first(size: int, parts: list[Weighted]) -> Weighted:
    """The distinct rows that would come first in the waves."""
    points, weights = folded(joined(parts))
    first = np.argsort(compiled.hash_rows(points) / weights)[:size]
    return Weighted(points[first], weights[first])


def _look_ahead(lookaheads: list[Lookahead], rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    sample, places = fold(rows.points, rows.weights)
    weights, labels = sample.all_weights(), np.full(len(sample.points) + 1, -1, np.int32)
    for lookahead in lookaheads:
        left = np.flatnonzero(labels[:-1] < 0)
        labels[left] = lookahead.labels(sample.points[left], weights[left])
    return labels[places], group_weights(labels[:-1], weights)


def _add_guesses(parts: list[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, Floats]:
    labels, sizes = zip(*parts, strict=True)
    return np.concatenate(labels), _add_sizes(list(sizes))


def _add_sizes(parts: list[np.ndarray]) -> Floats:
    sizes = np.zeros(max(map(len, parts)))
    for part in parts:
        sizes[: len(part)] += part
    return sizes


def _in_doubt(rows: BlockRows, labels: NDArray[np.int32]) -> Iterator[_Doubtful]:
    """The rows that count and have no label, in batches about as long as the source's."""
    held: list[_Doubtful] = []
    for block in rows.dataset.source.batches():
        batch = rows.standardise(block)
        weights = batch.all_weights()
        left = np.flatnonzero((labels[block.start :][: batch.n] < 0) & (weights > 0))
        held.append(_Doubtful(block.start + left, batch.points[left], weights[left]))
        count = sum(len(part.numbers) for part in held)
        if count and (2 * count >= batch.n or block.start + batch.n == rows.n):
            yield joined(held)
            held = []
