"""What the flat mean shift asks of its data, answered by passes over the blocks."""

from collections.abc import Callable
from functools import partial

import numpy as np

from fastms._types import Floats, Indices
from fastms.core import compiled, tuning
from fastms.data.dataset import Dataset
from fastms.data.rows import Rows, deduplicated
from fastms.data.sample import Sample, as_rows
from fastms.data.source import concatenated
from fastms.densities.frame import Frame
from fastms.modes.centres import distinct_ends, exact_frame
from fastms.modes.flat import FlatClimb
from fastms.modes.seeds import bin_rows, nearest_members


class Windows:
    """Sums, climbs and `radius` are in `frame`, if one is needed. Bins never are."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset, self.rows = dataset, Rows.transformed(dataset, partial(_in_frame, None))
        self.source = self.rows.source

    def counted_sample(self) -> Sample:
        """The distinct rows with their counts or, of many in blocks, a seeded systematic sample."""
        size = min(tuning.QUANTILE_ROWS, max(tuning.QUANTILE_VALUES // self.dataset.d, 1024))
        if self.source.held or self.dataset.tally.n_positive <= size:
            rows = self.rows.gathered()
            if rows.weights is not None:
                rows = Sample(rows.points, self.dataset.tally.as_counts(rows.weights))
            return rows.distinct[0]
        starts, weights = np.array(self.source.reduce(_start_and_weight, concatenated)).T
        bounds = np.append(0, np.cumsum(weights))
        marks = (np.arange(size) + np.random.default_rng(0).random(size)) * (bounds[-1] / size)
        drawn = self.source.reduce(partial(_at_marks, starts, bounds, marks), np.concatenate)
        return Sample(drawn).distinct[0]

    def set_bandwidth(self, bandwidth: float) -> None:
        self.bandwidth = self.radius = bandwidth
        extremes = partial(self.source.reduce, _extremes_of, _extremes)
        self.frame = exact_frame(self.dataset.pivot, extremes, bandwidth)
        if self.frame is not None:
            self.radius /= self.frame.scale[0]
            self.rows = Rows.transformed(self.dataset, partial(_in_frame, self.frame))

    def framed(self, points: Floats) -> Floats:
        return points if self.frame is None else self.frame.to_standard(points)

    def sums(self, queries: Floats) -> Floats:
        return self.rows.window_sums(queries, self.radius)

    def bins(self) -> Sample:
        return self.source.reduce(partial(bin_rows, self.bandwidth), deduplicated)

    def nearest_members(self, nodes: Floats) -> Floats:
        nearest = partial(nearest_members, nodes, self.bandwidth)
        return self.source.reduce(partial(_of_counted, nearest), nearest)

    def climb(
        self, climb: Callable[[Floats], FlatClimb], seeds: Floats | None, tolerance: float
    ) -> tuple[Sample, int, bool]:
        """The distinct ends with their windows' weights, the most steps, and whether all ended.

        Without seeds every row climbs, a batch at a time.
        """
        if seeds is not None:
            found = climb(self.framed(seeds))
            return distinct_ends(found), found.n_steps, found.converged
        ends, n_steps, converged = None, 0, True
        for block in self.rows.source.batches():
            if not block.total_weight:
                continue
            found = climb(block.distinct[0].points)
            fresh = distinct_ends(found, block.distinct[1])
            ends = fresh if ends is None else _last_of_each(Sample.joined([ends, fresh]), 0)
            if not self.source.held and ends.points.size > tuning.BATCH_VALUES:
                # Climbs stop this far apart by chance, so the fullest window stands for the rest.
                fullest_last = np.argsort(ends.all_weights(), kind="stable")
                ends = _last_of_each(ends.take(fullest_last), tolerance)
            n_steps, converged = max(n_steps, found.n_steps), converged and found.converged
        assert ends
        return ends, n_steps, converged


def _in_frame(frame: Frame | None, block: Sample) -> Sample:
    points = as_rows(block.points)
    return Sample(frame.to_standard(points) if frame else points, block.weights, block.start)


def _start_and_weight(block: Sample) -> list[tuple[int, float]]:
    return [(block.start, block.total_weight)]


def _at_marks(starts: Floats, bounds: Floats, marks: Floats, block: Sample) -> Floats:
    """The rows at which the running total of all the weights passes each mark."""
    number = np.searchsorted(starts, block.start)
    first, end = np.searchsorted(marks, bounds[number : number + 2])
    own = marks[first:end] - bounds[number]
    if block.weights is not None:
        own = np.searchsorted(np.cumsum(block.weights), own, side="right")
    return block.points[np.minimum(own.astype(np.int64), block.n - 1)]


def _of_counted(function: Callable[[list[Floats]], Floats], block: Sample) -> Floats:
    return function([block.counted().points])


def _extremes(parts: list[Floats]) -> Floats:
    points = np.concatenate(parts)
    return np.array([points.min(axis=0), points.max(axis=0)]) if len(points) else points


_extremes_of = partial(_of_counted, _extremes)


def _last_of_each(ends: Sample, cell: float) -> Sample:
    """Of ends that are equal, or that share a cell, the last."""
    cells, places = compiled.group_rows(ends.points, cell)
    last: Indices = np.empty(len(cells), np.int64)
    last[places] = np.arange(len(places))
    return ends.take(last)
