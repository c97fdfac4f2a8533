"""The bounded sample that the plug-in rules read, and what its ties say.

Ties come from rounding or from copies. On a grid of rounded values every row is an observation,
and no kernel may be so narrow that it shows the grid. Elsewhere the copies of a row are one heavy
observation, and the sample counts as Kish's (Σ w)² / Σ w².
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from fastms._types import Floats, Indices
from fastms.bandwidth.rounding import FEW_VALUES, grid_steps
from fastms.core import compiled, tuning
from fastms.data.dataset import Dataset
from fastms.data.sample import Sample, as_rows
from fastms.data.source import HeldSource
from fastms.densities.space import Space

# A feature with no grid is a category too if this share of the distinct rows has one value.
HEAP = 0.05


class PilotSample(NamedTuple):
    rows: Sample  # distinct, and in the order of their first feature
    n: float  # the observations that they count as
    n_all: float  # and that all the rows do
    steps: Floats  # of each feature's grid, 0 if it has none, or infinity for a category

    def dataset(self) -> Dataset:
        return Dataset(HeldSource(self.rows.points, self.rows.weights))

    def drawn(self, count: int) -> Indices:
        """Rows at even steps of their cumulative weight."""
        shares = (np.arange(count) + 0.381966) / count
        if self.rows.weights is None:
            return (shares * self.rows.n).astype(np.int64)
        totals = self.rows.weights.cumsum()
        return np.searchsorted(totals, shares * totals[-1])


def pilot_sample(dataset: Dataset, space: Space) -> PilotSample:
    most = tuning.PLUGIN_ROWS.get(dataset.d, tuning.PLUGIN_ROWS_ABOVE)
    count = min(dataset.n, math.ceil(most * dataset.n / dataset.tally.n_positive))
    chosen = np.arange(count)
    if count < dataset.n:
        chosen = ((chosen + chosen * 0.6180339887 % 1) * (dataset.n / count)).astype(np.int64)
    some = dataset.source.reduce(partial(_chosen, chosen), Sample.joined)
    if not some.n:
        some = Sample(dataset.pivot[None], np.array([dataset.tally.heaviest]))
    counts = None if some.weights is None else dataset.tally.as_counts(some.weights)
    rows = Sample(space.within_limits(some.points), counts).distinct[0]
    rows = rows.take(np.argsort(rows.points[:, 0]))
    if not np.diff(rows.points[:, 0]).all():
        rows = rows.take(np.lexsort(rows.points.T[::-1]))
    steps = _steps(rows.points)
    weights = rows.all_weights() / rows.all_weights().max()
    if rows.weights is not None and _fills_a_grid(rows, weights, steps):
        n = min(rows.total_weight, 1e15)
    else:
        # One great heap, such as a code for a missing value, must not hide the other rows.
        weights = np.minimum(weights, weights.mean() * max(math.sqrt(rows.n) / 4, 4))
        n = weights.sum() ** 2 / np.square(weights).sum()
    rows = Sample(rows.points, None if weights.min() == weights.max() else weights)
    return PilotSample(rows, n, n * dataset.tally.n_positive / some.n, steps)


def _chosen(chosen: Indices, block: Sample) -> Sample:
    first, end = np.searchsorted(chosen, [block.start, block.start + block.n])
    some = block.take(chosen[first:end] - block.start).counted()
    return Sample(as_rows(some.points), some.weights)


def _steps(points: Floats) -> Floats:
    steps = grid_steps(points, of_category=math.inf)
    for number in np.flatnonzero(steps == 0):
        heap = np.unique(points[:, number], return_counts=True)[1].max()
        steps[number] = math.inf if heap > max(HEAP * len(points), FEW_VALUES) else 0
    return steps


def _fills_a_grid(rows: Sample, weights: Floats, steps: Floats) -> bool:
    """Whether most rows have a neighbour one step away, so that rounding explains their ties."""
    if not steps.all():
        return False
    places = as_rows(((rows.points - rows.points[rows.n // 2]) / steps).clip(-1e100, 1e100))
    if rows.n == 1 or np.isinf(steps).all():
        return True
    every = slice(None, None, 1 + rows.n // 512)
    gaps2 = compiled.neighbours(compiled.KDTree(places, summed=False), places[every].copy(), 2)[1]
    return bool(np.average(gaps2[:, 1] < 2.5, weights=weights[every] + 1e-300) > 0.5)
