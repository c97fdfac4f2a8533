"""Landmarks: a bounded number of distinct rows that stand for all, and favour sparse places.

A hash of each row draws its lot, so neither the order of the rows nor that of the columns matters,
and most landmarks stay when a few rows change. A first sample marks the dense places. A row far
from it is the more likely to be drawn, as in Duffield, Lund and Thorup's priority sampling.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from fastms._types import Floats, Indices
from fastms.core import compiled, tuning
from fastms.data.groups import group_weights
from fastms.data.sample import Sample, as_rows
from fastms.data.source import Source, total
from fastms.selection.coordinates import Coordinates

SPARSE_POWER = 3  # of its distance, in typical ones, by which a row's chance grows


class Drawn(NamedTuple):
    rows: Sample  # distinct, in the user's features, by rising key
    keys: Floats
    complete: bool  # no row was left out


def draw(source: Source, size: int, dense: DensePlaces | None = None) -> Drawn:
    """The distinct rows with the least keys."""
    return source.reduce(partial(_of_block, size, dense), partial(_add, size))


def head(drawn: Drawn, size: int) -> Floats:
    return drawn.rows.points[:size]


class DensePlaces:
    """A few rows, less the most isolated ones, so that a rare group is far from all of them."""

    def __init__(self, rows: Floats, coordinates: Coordinates) -> None:
        points, self.coordinates = coordinates.of(rows), coordinates
        gaps2 = compiled.neighbours(compiled.KDTree(points), points, 4)[1]
        self.points = points[gaps2[:, -1] <= np.quantile(gaps2[:, -1], 0.9)]
        self.typical2 = np.quantile(gaps2[:, 1], 0.8) + 1e-300

    def boosts(self, rows: Floats) -> Floats:
        """By how many times each row is more likely to be drawn than one in a dense place."""
        kdtree = compiled.KDTree(self.points, summed=False)
        ratios2 = compiled.nearest(kdtree, self.coordinates.of(rows))[1] / self.typical2
        far = np.flatnonzero(ratios2 > 1)
        boosts = np.ones(len(rows))
        boosts[far] = ratios2[far].clip(max=1e12) ** (
            SPARSE_POWER * max(rows.shape[1], 4) ** 0.5 / 4
        )
        return boosts


def landmarks(
    source: Source, coordinates: Coordinates, first: Drawn, size: int
) -> tuple[Sample, Floats]:
    """Weighted rows in the user's features, and how many rows each was drawn from."""
    if first.complete:
        return first.rows, np.ones(first.rows.n)
    dense = DensePlaces(head(first, tuning.DENSE_PLACES), coordinates)
    rows, keys, complete = draw(source, size + 1, dense)
    if complete:
        return rows, np.ones(rows.n)
    # Heavy tails would take every place, so half as many are also drawn without favour.
    plain = first if size // 2 < first.rows.n else draw(source, size // 2 + 1)
    even, favoured = plain.keys[size // 2], keys[-1]
    others = plain.rows.take(np.flatnonzero(plain.keys < even))
    missed = plain.keys[: others.n] / dense.boosts(others.points) >= favoured
    rows = Sample.joined(
        [rows.take(np.flatnonzero(keys < favoured)), others.take(np.flatnonzero(missed))]
    )
    thinning = 1 / (favoured * dense.boosts(rows.points)).clip(even, 1)
    points = coordinates.of(rows.points)
    if points.shape[1] > 3:
        return Sample(rows.points, rows.all_weights() * thinning), thinning
    # In few dimensions it is cheap to give each landmark the weight of the rows nearest to it,
    # which takes out most of the noise of the draw.
    return Sample(rows.points, source.reduce(partial(_weigh, coordinates, points), total)), thinning


def _weigh(coordinates: Coordinates, points: Floats, block: Sample) -> Floats:
    kdtree = compiled.KDTree(points, summed=False)
    nearest = compiled.nearest(kdtree, coordinates.of(block.points))[0]
    return group_weights(nearest, block.weights, len(points))


def _of_block(size: int, dense: DensePlaces | None, block: Sample) -> Drawn:
    counted = block.counted()
    rows = Sample(as_rows(counted.points), counted.weights)
    keys = compiled.hash_magnitudes(rows.points)
    if dense and rows.n:
        keys /= dense.boosts(rows.points)
    return _least(size, rows, keys, True)


def _add(size: int, parts: list[Drawn]) -> Drawn:
    rows, keys, complete = zip(*parts, strict=True)
    return _least(size, Sample.joined(list(rows)), np.concatenate(keys), all(complete))


def _least(size: int, rows: Sample, keys: Floats, complete: bool) -> Drawn:
    """Copies of a row share its key, so they are all in or all out."""
    count = 2 * size
    while True:
        chosen: Indices = np.arange(rows.n)
        if count < rows.n:
            chosen = np.flatnonzero(keys <= np.partition(keys, count)[count])
        distinct, places = rows.take(chosen).distinct
        if distinct.n > size or len(chosen) == rows.n:
            break
        count = 4 * max(count, len(chosen))
    least = np.empty(distinct.n)
    least[places] = keys[chosen]
    order = np.argsort(least)
    if (np.diff(least[order]) == 0).any():  # rows that differ only in signs or in order
        order = np.lexsort((*distinct.points.T, least))
    return Drawn(distinct.take(order[:size]), least[order[:size]], complete and distinct.n <= size)
