"""Choosing the boxes of a moment summary, so that sums stay right at any distance from the rows.

A query at distance r sees only the rows within about 1 / r of their edge.
A box of side s serves it while r·s is small,
and is out of its sight beyond that if other rows cover the box on every side. So boxes start one
bandwidth wide, and are halved until they are covered or hold few rows, which are then kept as they
are. Where that would take too much room, the halving stops and the boxes stay exposed.
"""

import itertools
import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial.chebyshev import chebvander
from scipy.sparse import csc_array

from fastms._stored import Uncached
from fastms._types import Floats, Indices, Mask
from fastms.core import compiled, tuning
from fastms.data.groups import group_weights
from fastms.data.rows import Rows, deduplicated
from fastms.data.sample import Sample
from fastms.data.source import ArraySource, Combine, Reduce, T, joined
from fastms.engines.subspace import Subspace, find_subspace
from fastms.engines.summary.boxes import TERMS

MOST_HALVINGS = 40
# A box that is so many places on covers one that is up to so many times heavier. With a gap of g
# boxes between them, the error is at most 4e-6 / g⁸ of the cover's sum, for equal weights.
COVERS = {2: 2, 3: 2**TERMS}
FLAT = 1e-11  # a thickness that no query within 1e6 bandwidths can see


class _Region(Uncached):
    """Some of the boxes that so many halvings give."""

    def __init__(self, level: int, keys: Floats) -> None:
        self.level, self.keys = level, keys

    def places(self, points: Floats) -> Indices:
        """The number of each point's box, or −1."""
        return self._index.find(_floored(points, self.level))

    @cached_property
    def _index(self) -> compiled.Bricks:
        return compiled.Bricks(self.keys)

    @property
    def centres(self) -> Floats:
        return (self.keys + 0.5) / 2**self.level


class _Counts(NamedTuple):
    keys: Floats
    weights: Floats
    marks: np.ndarray  # each distinct row sets one of 64 bits, as its hash says


class _Parts(NamedTuple):
    kept: Sample
    numbers: Indices  # of boxes, through all the levels
    moments: Floats  # not yet divided by the weights


def summarise(rows: Rows) -> dict[str, Any]:
    """The rows that stay as they are, and the arguments of `BoxLevels` for the others."""

    def reduce(function: Callable[[Sample], T], combine: Combine[T]) -> T:
        # These functions need much room, so they get short pieces, which add in long runs.
        on_block = partial(_in_pieces, function, combine)
        return rows.source.reduce(on_block, combine, tuning.SUMMARY_RUN_ROWS)

    span = _span_of(reduce, rows.probe.counted().points)
    regions = _plan(reduce, span)
    kept, numbers, moments = reduce(partial(_parts, span, regions), _add_parts)
    weights = moments[:, 0].copy()
    moments = np.divide(moments, weights[:, None], out=moments).astype(np.float32)
    levels, end = [], 0
    for region in regions:
        own = slice(end, end := end + len(region.keys))
        levels.append((0.5 / 2**region.level, region.centres, weights[own], moments[own]))
    boxes = (span.origin, span.axes.T.copy(), levels) if len(numbers) else None
    return {"points": kept.points, "weights": kept.weights, "boxes": boxes}


def _in_pieces(function: Callable[[Sample], T], combine: Combine[T], block: Sample) -> T:
    return ArraySource(block.points, block.weights).reduce(function, combine)


def _span_of(reduce: Reduce, probe: Floats) -> Subspace:
    """The line, plane or space that holds the rows. Boxes have no width across it."""
    d = probe.shape[1]
    found = len(probe) > d and find_subspace(probe, FLAT)
    if found and reduce(partial(_thickness2, found[0]), max) <= FLAT**2:
        return found[0]
    return Subspace(np.zeros(d), np.eye(d))


def _thickness2(span: Subspace, block: Sample) -> float:
    return span.project(block.counted().points)[1].max(initial=0)


def _inside(span: Subspace, points: Floats) -> Floats:
    return points if len(span.axes) == points.shape[1] else span.project(points)[0]


def _plan(reduce: Reduce, span: Subspace) -> list[_Region]:
    """The boxes of each size, widest first."""
    rank, d = span.axes.shape
    box_bytes, row_bytes = 4 * TERMS**rank + 8 * (rank + 1), 8 * (d + 1)
    finest, fine = 0, reduce(partial(_count, span, 0, None), _add_counts)
    regions: list[_Region] = []
    exposed, room = fine.keys[:0], tuning.SUMMARY_BYTES
    for level in range(MOST_HALVINGS + 1):
        if level > finest:
            # One pass counts as many levels as it can.
            around = _Region(finest, _around(exposed))
            finest += max(int(math.log2(tuning.SUMMARY_BOXES / len(around.keys)) / rank), 1)
            fine = reduce(partial(_count, span, finest, around), _add_counts)
        counts = _add_counts([fine._replace(keys=_floored(fine.keys, level - finest))])
        sizes = _distinct(counts.marks) * row_bytes
        if level:
            sizes[compiled.Bricks(exposed).find(_floored(counts.keys, -1)) < 0] = 0
            room -= np.minimum(sizes, box_bytes).sum() - box_bytes * len(exposed)
        if room < 0:
            break
        keys, weights = counts.keys[sizes > box_bytes], counts.weights[sizes > box_bytes]
        covered = _covered(keys, weights, counts)
        regions.append(_Region(level, keys[covered]))
        if not len(exposed := keys[~covered]):
            break
    regions[-1] = _Region(regions[-1].level, np.concatenate([regions[-1].keys, exposed]))
    return [region for region in regions if len(region.keys)]


def _covered(keys: Floats, weights: Floats, counts: _Counts) -> Mask:
    """Whether there is enough weight a little way on, in every direction."""
    index, padded = compiled.Bricks(counts.keys), np.append(counts.weights, 0)
    covered = np.ones(len(keys), dtype=bool)
    for direction in filter(any, itertools.product((-1, 0, 1), repeat=keys.shape[1])):
        covers = [
            ratio * padded[index.find(keys + places * np.array(direction))]
            for places, ratio in COVERS.items()
        ]
        covered &= weights <= np.max(covers, axis=0)
    return covered


def _around(keys: Floats) -> Floats:
    """These boxes, and those in which their parts may find covers."""
    for step in np.eye(keys.shape[1]):
        keys = compiled.group_rows(np.concatenate([keys + by * step for by in range(-2, 3)]))[0]
    return keys.copy()


def _distinct(marks: np.ndarray) -> Floats:
    """About how many distinct rows set these bits."""
    bits = np.unpackbits(marks.view(np.uint8)).reshape(-1, 64).sum(axis=1)
    return -64 * np.log1p(bits / -64.5)


def _floored(points: Floats, halvings: int) -> Floats:
    """The key of the box that holds each point. Adding 0 turns −0 into 0."""
    return np.floor(points * 2.0**halvings) + 0.0


def _count(span: Subspace, level: int, region: _Region | None, block: Sample) -> _Counts:
    """The boxes of `level` that lie in a coarser `region`."""
    counted = block.counted()
    points, weights = counted.points, counted.all_weights()
    points = _inside(span, points)
    if region is not None:
        wanted = np.flatnonzero(region.places(points) >= 0)
        points, weights = points.take(wanted, axis=0), weights[wanted]
    marks = np.uint64(1) << (64 * compiled.hash_rows(points)).astype(np.uint64)
    return _add_counts([_Counts(_floored(points, level), weights, marks)])


def _add_counts(parts: list[_Counts]) -> _Counts:
    counts = joined(parts)
    keys, places = compiled.group_rows(counts.keys)
    marks = np.zeros(len(keys), np.uint64)
    np.bitwise_or.at(marks, places, counts.marks)
    return _Counts(keys.copy(), group_weights(places, counts.weights), marks)


def _parts(span: Subspace, regions: list[_Region], block: Sample) -> _Parts:
    counted = block.counted()
    points, weights = counted.points, counted.all_weights()
    inside = _inside(span, points)
    numbers, within, first = np.full(len(points), -1), np.empty(inside.shape), 0
    left = np.arange(len(points))
    for region in regions:
        places = region.places(inside.take(left, axis=0))
        found, left = left[places >= 0], left[places < 0]
        scaled = inside.take(found, axis=0) * 2.0**region.level
        numbers[found] = first + places[places >= 0]
        within[found] = 2 * (scaled - np.floor(scaled)) - 1
        first += len(region.keys)
    order = np.argsort(numbers)[len(left) :]
    boxed = _moments(numbers[order], within.take(order, axis=0), weights[order])
    return _Parts(counted.take(left), *boxed)


def _moments(numbers: Indices, within: Floats, weights: Floats) -> tuple[Indices, Floats]:
    """The distinct boxes of rows that are sorted by box, and their sums of w Tᵢ Tⱼ Tₖ."""
    opens = np.diff(numbers, prepend=-1) > 0
    places = np.cumsum(opens) - 1
    moments = np.zeros((np.count_nonzero(opens), TERMS ** within.shape[1]))
    for start in range(0, len(numbers), tuning.BOX_ROWS):
        rows = slice(start, start + tuning.BOX_ROWS)
        own, products = places[rows], weights[rows, None]
        leading, *others = (chebvander(column, TERMS - 1) for column in within[rows].T)
        for values in others:
            products = (products[:, :, None] * values[:, None]).reshape(len(own), -1)
        # A sparse product forms the last outer product and adds by box, both at once.
        slots = (own - own[0])[:, None] * TERMS + np.arange(TERMS)
        by_box = csc_array((leading.ravel(), slots.ravel(), TERMS * np.arange(len(own) + 1)))
        moments[own[0] : own[-1] + 1] += (by_box @ products).reshape(-1, moments.shape[1])
    return numbers[opens], moments


def _add_parts(parts: list[_Parts]) -> _Parts:
    numbers = np.flatnonzero(np.bincount(np.concatenate([part.numbers for part in parts])))
    moments = np.zeros((len(numbers), parts[0].moments.shape[1]))
    for part in parts:
        moments[np.searchsorted(numbers, part.numbers)] += part.moments
    return _Parts(deduplicated([part.kept for part in parts]), numbers, moments)
