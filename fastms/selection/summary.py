"""A bounded sample that stands for all the rows, whatever their order, offset and unit.

Order the rows along an oblique direction, and take those at equally spaced quantiles of the count.
X is never sorted: one pass counts the rows in thin slices across it, and a second collects the few
slices that hold a quantile. The result does not depend on the blocks or on where the slices lie.
"""

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from fastms._types import Floats, Indices, Mask
from fastms.core import tuning
from fastms.data.dataset import Dataset
from fastms.data.rows import deduplicated
from fastms.data.sample import Sample, as_rows
from fastms.data.source import ArraySource, total

SLICES = 2**20
# The rows that are collected must not grow with n, so many rows get their slices cut again.
MOST_COLLECTED = 2**20
FINER = 32


class Summary(NamedTuple):
    """Distinct rows, in their order along the direction."""

    points: Floats
    shares: Floats  # of all the observations, for which each row stands
    repeats: Floats  # the observations that equal each row
    total: float  # all the observations
    size: float  # the observations that were taken


class Slices:
    """About equally filled slices for n rows. Chosen ones can be cut into FINER, `depth` times."""

    def __init__(self, probe: Floats, n: int, depth: int = 0) -> None:
        self.centre = np.median(as_rows(probe), axis=0)
        # No whole combination of these vanishes, so rows on a grid do not tie.
        self.direction = np.cos(np.arange(1.0, probe.shape[1] + 1))
        with np.errstate(over="ignore", invalid="ignore"):
            lengths = np.nan_to_num(np.abs(self.along(probe)))
        self.spread = np.quantile(lengths, 0.75) or lengths.max() or 1.0
        self.count, self.depth = min(n, SLICES), depth
        self.n_finest = self.count * FINER**depth
        self.firsts: list[Indices] = []  # for each cut, the new number of each slice's first part

    def cut(self, chosen: Mask) -> None:
        self.firsts.append(np.append(0, np.cumsum(np.where(chosen, FINER, 1))))
        self.count = int(self.firsts[-1][-1])

    def along(self, rows: np.ndarray) -> Floats:
        # Feature by feature, so that equal rows get equal values wherever they stand.
        along = np.zeros(len(rows))
        for column, centre, factor in zip(rows.T, self.centre, self.direction, strict=True):
            along += np.subtract(column, centre, dtype=np.float64) * factor
        return along

    def of(self, rows: np.ndarray) -> Indices:
        with np.errstate(over="ignore", invalid="ignore"):
            along = self.along(rows)
        if not np.abs(along).max(initial=0) / 1e145 <= self.spread:
            raise ValueError(
                "X spans more than 1e150 bandwidths. Drop the rows that mark missing data with "
                "a huge value."
            )
        along /= np.abs(along) + self.spread
        finest = ((along + 1) * (self.n_finest / 2 - 0.25)).astype(np.int64)
        numbers = finest // FINER**self.depth if self.depth else finest
        for level, firsts in enumerate(self.firsts, 1):
            part = finest // FINER ** (self.depth - level) % FINER
            numbers = np.minimum(firsts[numbers] + part, firsts[numbers + 1] - 1)
        return numbers


def summarise(dataset: Dataset, size: int) -> Summary:
    """Every observation if there are at most `size`; otherwise `size` of them."""
    source, probe = dataset.as_counts(), dataset.probe.points
    depth = max(math.ceil(math.log(dataset.n * size / SLICES / MOST_COLLECTED, FINER)), 0)
    slices = Slices(probe[:: 1 + len(probe) // 512], dataset.n, depth)
    while True:
        totals = source.reduce(partial(_slice_counts, slices), total, SLICES)
        wanted = wanted_slices(totals, size)
        if len(slices.firsts) == depth:
            break
        slices.cut(wanted)
    return finish(
        source.reduce(partial(_collect, slices, wanted), deduplicated), slices, totals, size
    )


def _pieces(block: Sample) -> Iterator[Sample]:
    values = max(tuning.CACHE_VALUES, 1024 * block.points.shape[1])
    return ArraySource(block.points, block.weights, block_values=values).batches()


def _slice_counts(slices: Slices, block: Sample) -> Floats:
    totals = np.zeros(slices.count)
    for piece in _pieces(block):
        np.add.at(totals, slices.of(piece.points), 1.0 if piece.weights is None else piece.weights)
    return totals


def wanted_slices(totals: Floats, size: int) -> Mask:
    ends = np.cumsum(totals)
    return totals > 0 if ends[-1] <= size + 0.5 else _quantiles(ends - totals, ends, size) > 0


def _collect(slices: Slices, wanted: Mask, block: Sample) -> Sample:
    """The distinct rows of a block that lie in the wanted slices, and their counts."""
    inside = [
        piece.take(np.flatnonzero(wanted[slices.of(piece.points)])) for piece in _pieces(block)
    ]
    return deduplicated([Sample(as_rows(part.points), part.weights) for part in inside])


def finish(collected: Sample, slices: Slices, totals: Floats, size: int) -> Summary:
    points, repeats = collected.points, collected.all_weights()
    order = np.argsort(slices.along(points))
    points, repeats, total = points.take(order, axis=0), repeats[order], float(totals.sum())
    if total <= size + 0.5:
        return Summary(points, repeats / total, repeats, total, total)
    skipped = np.cumsum(np.where(wanted_slices(totals, size), 0, totals))
    ends = np.cumsum(repeats) + skipped[slices.of(points)]
    picks = _quantiles(ends - repeats, ends, size, total)
    taken = np.flatnonzero(picks)
    return Summary(points[taken], picks[taken] / picks.sum(), repeats[taken], total, size)


def _quantiles(starts: Floats, ends: Floats, size: int, total: float | None = None) -> Floats:
    """How many of `size` equally spaced quantiles lie in each range of the cumulative count."""
    step = (total or ends[-1]) / size
    return np.floor(ends / step + 0.5) - np.floor(starts / step + 0.5)
