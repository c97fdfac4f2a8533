"""A bounded sample that stands for all the rows, whatever their order, offset and unit.

Order the rows along an oblique direction, and take those at equally spaced quantiles of the count.
X is never sorted: `add_slice_counts` counts the rows in thin slices across it, `collect`
keeps the few slices that hold a quantile, and `finish` sorts those. The first two work block by
block, and the result does not depend on the blocks or on where the slices lie.
"""

from typing import NamedTuple

import numpy as np

from fastms._types import Floats, Indices, Mask
from fastms.densities.costs import probe_rows
from fastms.densities.sample import as_rows, fold

BLOCK_VALUES = 2**17
MOST_SLICES = 2**22


class Summary(NamedTuple):
    """Distinct rows, in their order along the direction."""

    points: Floats
    shares: Floats  # of all the observations, for which each row stands
    repeats: Floats  # the observations that equal each row
    total: float  # all the observations
    size: float  # the observations that were taken


class Slices:
    """About equally filled slices for n rows, of which `probe` holds some."""

    def __init__(self, probe: np.ndarray, n: int) -> None:
        self.centre = np.median(as_rows(probe), axis=0)
        # No whole combination of these vanishes, so rows on a grid do not tie.
        self.direction = np.cos(np.arange(1.0, probe.shape[1] + 1))
        with np.errstate(over="ignore", invalid="ignore"):
            lengths = np.nan_to_num(np.abs(self.along(probe)))
        self.spread = np.quantile(lengths, 0.75) or lengths.max() or 1.0
        self.count = min(n, MOST_SLICES)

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
        return ((along + 1) * (self.count / 2 - 0.25)).astype(np.int64)


def summarise(X: np.ndarray, counts: Floats | None, size: int) -> Summary:
    """Every observation if there are at most `size`; otherwise `size` of them."""
    slices = Slices(X[probe_rows(len(X))[:: 1 + min(len(X), 4096) // 512]], len(X))
    step = max(BLOCK_VALUES // X.shape[1], 1024)
    blocks = [
        (X[at : at + step], None if counts is None else counts[at : at + step])
        for at in range(0, len(X), step)
    ]
    totals = np.zeros(slices.count)
    for block in blocks:
        add_slice_counts(totals, slices, *block)
    wanted = wanted_slices(totals, size)
    return finish([collect(slices, wanted, *block) for block in blocks], slices, totals, size)


def add_slice_counts(
    totals: Floats, slices: Slices, rows: np.ndarray, counts: Floats | None
) -> None:
    np.add.at(totals, slices.of(rows), 1.0 if counts is None else counts)


def wanted_slices(totals: Floats, size: int) -> Mask:
    ends = np.cumsum(totals)
    return totals > 0 if ends[-1] <= size + 0.5 else _quantiles(ends - totals, ends, size) > 0


def collect(
    slices: Slices, wanted: Mask, rows: np.ndarray, counts: Floats | None
) -> tuple[Floats, Floats]:
    """The distinct rows of a block that lie in the wanted slices, and their counts."""
    inside = np.flatnonzero(wanted[slices.of(rows)])
    weights = np.ones(len(inside)) if counts is None else counts[inside]
    return _folded(as_rows(rows.take(inside, axis=0)), weights)


def finish(
    parts: list[tuple[Floats, Floats]], slices: Slices, totals: Floats, size: int
) -> Summary:
    points, repeats = _folded(*map(np.concatenate, zip(*parts, strict=True)))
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


def _folded(rows: Floats, weights: Floats) -> tuple[Floats, Floats]:
    sample = fold(rows, weights)[0]
    assert sample.weights is not None
    return sample.points, sample.weights
