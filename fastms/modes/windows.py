"""What the flat mean shift asks of its data, answered from rows in memory."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastms._types import Floats, Indices
from fastms.densities.frame import Frame
from fastms.densities.groups import group_weights
from fastms.densities.sample import Sample, as_counts, as_rows, fold
from fastms.modes.centres import exact_frame
from fastms.modes.flat import FlatClimb
from fastms.modes.seeds import Bins, bin_rows


class Windows:
    """Sums, climbs and `radius` are in `frame`, if one is needed. Bins never are."""

    def __init__(self, data: np.ndarray, weights: Floats | None) -> None:
        self.rows, self.weights = as_rows(data), weights
        self.sample, self.places = fold(self.rows, weights)
        self.n_counted = len(data) if weights is None else int(np.count_nonzero(weights))

    def counted_sample(self) -> Sample:
        """The distinct rows, with their weights as counts."""
        if self.weights is None:
            return self.sample
        return Sample(self.sample.points, group_weights(self.places, as_counts(self.weights)))

    def set_bandwidth(self, bandwidth: float) -> None:
        self.bandwidth = self.radius = bandwidth
        self.frame = exact_frame(self._extremes(), bandwidth)
        if self.frame is not None:
            self.radius /= self.frame.scale[0]
            self._move(self.frame)

    def framed(self, points: Floats) -> Floats:
        return points if self.frame is None else self.frame.to_standard(points)

    def sums(self, queries: Floats) -> Floats:
        return self.sample.window_sums(queries, self.radius)

    def bins(self) -> Bins:
        return bin_rows(self.rows, self.weights, self.bandwidth)

    def nearest_members(self, bins: Bins, chosen: Indices) -> Floats:
        return bins.nearest_members(self.rows, chosen)

    def climb_all(
        self, climb: Callable[[Floats], FlatClimb], tolerance: float
    ) -> tuple[FlatClimb, Indices | None]:
        """The climbs from every row, and the order in which the user gave their seeds."""
        return climb(self.sample.points), self.places

    def per_row(self, label: Callable[[Floats], Indices]) -> Any:
        return label(self.rows)

    def _extremes(self) -> Floats:
        """Points with the same first row and bounding box as the rows that count."""
        return self.sample.points

    def _move(self, frame: Frame) -> None:
        self.sample = Sample(frame.to_standard(self.sample.points), self.sample.weights)
