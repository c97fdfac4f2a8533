"""What a pickle keeps of many rows, so that Gaussian sums stay right at any distance from them.

A query at distance r sees a skin about 1 / r deep. A box of side s serves it while r·s is small,
and is out of its sight beyond that if other rows cover the box on every side. So boxes start one
bandwidth wide, and are halved until they are covered or hold few rows, which are then kept as they
are. Where that would take too much room, the halving stops and the boxes stay exposed.
"""

import itertools
import math
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from numpy.polynomial.chebyshev import chebvander
from scipy.sparse import csc_array

from fastms._stored import Uncached
from fastms._types import Floats, Indices, Mask
from fastms.blocks.source import Reduce, joined
from fastms.blocks.weighted import Weighted, counted, folded
from fastms.core import compiled, threads
from fastms.densities.groups import group_weights
from fastms.densities.patches import TERMS, Boxes, Patches
from fastms.densities.rows import Rows

MOST_BYTES = 2**27  # beyond what the widest boxes take
MOST_COUNTED = 2**20  # boxes in one pass
MOST_HALVINGS = 40
# A box that is so many places on covers one that is up to so many times heavier. With a gap of g
# boxes between them, the error is at most 4e-6 / g⁸ of the cover's sum, for equal weights.
COVERS = {2: 2, 3: 2**TERMS}
FLAT = 1e-11  # a thickness that no query within 1e6 bandwidths can see
ROWS_AT_ONCE = 2**14


class _Span(NamedTuple):
    """The line, plane or space that holds the rows. Boxes have no width across it."""

    origin: Floats
    axes: Floats

    def inside(self, points: Floats) -> Floats:
        if self.axes.shape[0] == self.axes.shape[1]:
            return points
        return np.einsum("nd,dk->nk", points - self.origin, self.axes)

    def thickness(self, rows: Rows) -> float:
        points = counted(rows).points
        across = points - self.origin - np.einsum("nk,dk->nd", self.inside(points), self.axes)
        return np.abs(across).max(initial=0)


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
    kept: Weighted
    numbers: Indices  # of boxes, through all the levels
    moments: Floats  # not yet divided by the weights


def digest(reduce: Reduce, probe: Floats) -> tuple[Weighted, Patches | None]:
    """The rows that stay as they are, and the boxes of the others."""
    span = _span_of(reduce, probe)
    regions = _plan(reduce, span)
    kept, numbers, moments = reduce(partial(_parts, span, regions), _add_parts)
    if not len(numbers):
        return kept, None
    weights = moments[:, 0].copy()
    moments = np.divide(moments, weights[:, None], out=moments).astype(np.float32)
    boxes, end = [], 0
    for region in regions:
        own = slice(end, end := end + len(region.keys))
        boxes.append(Boxes(0.5 / 2**region.level, region.centres, weights[own], moments[own]))
    return kept, Patches(*span, boxes)


def _span_of(reduce: Reduce, probe: Floats) -> _Span:
    d = probe.shape[1]
    if len(probe) > d:
        with threads.serial_blas():
            _, sizes, axes = np.linalg.svd(probe - probe[0], full_matrices=False)
        rank = max(np.count_nonzero(sizes > FLAT * math.sqrt(len(probe))), 1)
        span = _Span(probe[0].copy(), axes[:rank].T.copy())
        if rank < d and reduce(span.thickness, max) <= FLAT:
            return span
    return _Span(np.zeros(d), np.eye(d))


def _plan(reduce: Reduce, span: _Span) -> list[_Region]:
    """The boxes of each size, widest first."""
    d, rank = span.axes.shape
    box_bytes, row_bytes = 4 * TERMS**rank + 8 * (rank + 1), 8 * (d + 1)
    finest, fine = 0, reduce(partial(_count, span, 0, None), _add_counts)
    regions: list[_Region] = []
    exposed, room = fine.keys[:0], MOST_BYTES
    for level in range(MOST_HALVINGS + 1):
        if level > finest:
            # One pass counts as many levels as it can.
            around = _Region(finest, _around(exposed))
            finest += max(int(math.log2(MOST_COUNTED / len(around.keys)) / rank), 1)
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


def _count(span: _Span, level: int, region: _Region | None, rows: Rows) -> _Counts:
    """The boxes of `level` that lie in a coarser `region`."""
    points, weights = counted(rows)
    points = span.inside(points)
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


def _parts(span: _Span, regions: list[_Region], rows: Rows) -> _Parts:
    points, weights = counted(rows)
    inside = span.inside(points)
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
    return _Parts(folded(Weighted(points[left], weights[left])), *boxed)


def _moments(numbers: Indices, within: Floats, weights: Floats) -> tuple[Indices, Floats]:
    """The distinct boxes of rows that are sorted by box, and their sums of w Tᵢ Tⱼ Tₖ."""
    opens = np.diff(numbers, prepend=-1) > 0
    places = np.cumsum(opens) - 1
    moments = np.zeros((np.count_nonzero(opens), TERMS ** within.shape[1]))
    for start in range(0, len(numbers), ROWS_AT_ONCE):
        rows = slice(start, start + ROWS_AT_ONCE)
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
    return _Parts(folded(joined([part.kept for part in parts])), numbers, moments)
