"""The weighted rows on which the default rule works, and their nearest neighbours."""

from functools import cached_property

import numpy as np

from fastms._types import Floats, Indices, Mask
from fastms.bandwidth.rounding import grid_steps
from fastms.core import compiled, tuning
from fastms.data.groups import group_weights
from fastms.data.sample import Sample
from fastms.data.source import Source
from fastms.selection import calibration, sampling, ties
from fastms.selection.coordinates import Coordinates
from fastms.selection.spacing import NEIGHBOURS, Neighbourhoods


class Landmarks:
    """`rows` are in the user's features, and `points` in the coordinates.

    At each, `observation` is the weight of one independent observation, and `thinning` says for
    about how many distinct rows it was drawn.
    """

    def __init__(
        self,
        source: Source,
        coordinates: Coordinates,
        size: int = tuning.LANDMARKS,
        first: sampling.Drawn | None = None,
    ) -> None:
        """The same rows, coordinates and size always give the same landmarks."""
        first = first or sampling.draw(source, tuning.WHOLE_ROWS)
        rows, thinning = sampling.landmarks(source, coordinates, first, size)
        self.is_sample = bool((thinning > 1).any())
        # Rows that differ only in a constant column, or across the principal axes, become one.
        points, places = compiled.group_rows(coordinates.of(rows.points), 0, rows.all_weights() > 0)
        kept = np.unique(places, return_index=True)[1][-len(points) :]
        self.points, self.thinning = points.copy(), thinning[kept]
        self.weights = group_weights(places, rows.weights)
        self.rows = Sample(rows.points[kept], self.weights)
        # Rounding shows in the features, and no longer on a circle or a sphere.
        self._coordinates, rounded = (
            coordinates,
            self.rows.points if coordinates.space.is_curved else points,
        )
        self.observation = ties.observation_weights(rounded, self.weights, self.thinning)
        self.counts = self.weights / self.observation
        self.n, self.d = points.shape

    @cached_property
    def steps(self) -> Floats:
        """To which each coordinate is rounded, or 0."""
        coordinates, rows = self._coordinates, self.rows.points
        if not coordinates.space.is_curved:
            if coordinates.axes is None or rows.shape[1] > calibration.MOST_COMPONENTS:
                return grid_steps(self.points)
            # The grid of a few features shows through their principal axes.
            steps = grid_steps(rows) / coordinates.units
            return np.abs(steps[:, None] * coordinates.axes).max(axis=0)
        if not coordinates.space.periods.any():  # directions
            return np.zeros(self.d)
        widths = coordinates.space.widths(coordinates.feature_units, rows[:1])[0]
        return np.full(self.d, (grid_steps(rows) / widths).max())

    @cached_property
    def near(self) -> Neighbourhoods:
        in_graph = int(np.clip(0.7 * np.sqrt(self.n), 2, calibration.NEIGHBOURS))
        return Neighbourhoods(self.points, in_graph if self.d > 3 else NEIGHBOURS)

    @cached_property
    def is_bar(self) -> Mask:
        """Whether a point touches its nearest on the grid, so that its copies come of rounding."""
        if not self.steps.any():
            return np.zeros(self.n, bool)
        offsets = np.abs(self.points - self.points[self.near.numbers[:, 0]])
        return (offsets <= ties.ADJACENT * self.steps).all(axis=1)

    @cached_property
    def unrounded(self) -> tuple[Indices, Neighbourhoods]:
        """The observations as they might have lain before rounding, and the landmark of each.

        On a grid, neighbours have only a few distances, and a bar hides how near its rows were.
        """
        rows = np.arange(self.n)
        if self.near.gaps.min() > ties.ADJACENT * self.steps.max():
            return rows, self.near
        most = 1 + tuning.WHOLE_ROWS // (1 + np.count_nonzero(self.is_bar))
        copies = np.where(self.is_bar, self.counts.clip(1, most), 1).astype(np.int64)
        points = ties.dithered(self.points, self.steps, copies)
        return rows.repeat(copies), Neighbourhoods(points, self.near.k)
