"""The space that the rows lie on. This one is flat, and those of `directions.py` are spheres.

A `Space` knows nothing of a bandwidth. `embed` gives Euclidean rows in which near means near, in
the bandwidth's unit. `unembed` leads back, and `dimension` is that of the space itself.
"""

from typing import Any, Self

import numpy as np

from fastms._types import Floats, Mask
from fastms.data.dataset import Dataset
from fastms.data.sample import Sample


class Space:
    """Flat space, in which a feature may have a period or bounds.

    `periods` is 0 for a feature with none. `limits` has a row (low, high) for each feature: its
    bounds, or the one period in which results are given.
    """

    metric = "euclidean"
    radius = 0.0  # of a sphere, in the bandwidth's unit

    def __init__(self, periods: Floats, limits: Floats) -> None:
        self.periods, self.limits = periods, limits
        self.n_features = self.dimension = len(periods)
        self.walled = np.isfinite(limits).any(axis=1)
        self.bounded = np.flatnonzero(self.walled & (periods == 0)).tolist()
        self.is_plain = self.metric == "euclidean" and not self.walled.any()
        self.is_curved = bool(self.radius or periods.any())  # so `embed` moves its rows

    @classmethod
    def plain(cls, d: int) -> Self:
        return cls(np.zeros(d), np.tile([-np.inf, np.inf], (d, 1)))

    @property
    def feature_names(self) -> list[str]:
        return [f"feature {j}" for j in range(self.n_features)]

    def check(self, X: np.ndarray) -> None:
        """Refuse rows that are no points of the space."""
        for j in self.bounded:
            (low, high), least, most = self.limits[j], X[:, j].min(), X[:, j].max()
            if self.outside_of(j, np.array([least, most])).any():
                raise ValueError(
                    f"Feature {j} holds {least if least < low else most}, which is outside its "
                    f"bounds ({low:g}, {high:g}). Drop those rows, or widen the bounds."
                )

    def outside(self, X: np.ndarray) -> Mask:
        """Which rows are beyond the bounds."""
        beyond = np.zeros(len(X), bool)
        for j in self.bounded:
            beyond |= self.outside_of(j, X[:, j])
        return beyond

    def outside_of(self, j: int, values: np.ndarray) -> Mask:
        """A value in float32 may lie past its bound by its own rounding."""
        low, high = self.limits[j].astype(np.float32 if values.dtype == np.float32 else np.float64)
        return (values < low) | (values > high)

    def embed(self, X: np.ndarray) -> Floats:
        """Each periodic feature becomes a circle of that circumference. The sines come last."""
        self.check(X := np.asarray(X))
        return on_circles(np.asarray(X, np.float64), self.periods)

    def unembed(self, Z: Floats) -> Floats:
        """The user's coordinates of the point of the space that is nearest to each row."""
        X, turning = Z[:, : self.n_features].copy(), self.periods > 0
        angles = np.arctan2(Z[:, self.n_features :], X[:, turning])
        X[:, turning] = angles * (self.periods[turning] / (2 * np.pi))
        return self.within_limits(X)

    def within_limits(self, X: Floats) -> Floats:
        """In place: periodic features in their one period, and no rounding past a bound."""
        for j in np.flatnonzero(self.walled):
            (low, high), column = self.limits[j], X[..., j]
            if self.periods[j]:
                column -= self.periods[j] * np.floor((column - low) / self.periods[j])
                column[column >= high] = low
            column.clip(low, high, out=column)
        return X

    def embedded(self, dataset: Dataset) -> Dataset:
        """The same rows, weights and scales, with `embed` done to each block as it is read."""
        if self.is_plain:
            return dataset
        d = self.embed(dataset.pivot[None]).shape[1]
        scan = dataset.scan._replace(
            probe=self.embed(dataset.probe.points), pivot=self.embed(dataset.pivot[None])[0]
        )
        return Dataset(dataset.source.transformed(self._embed_block, d), scan)

    def _embed_block(self, block: Sample) -> Sample:
        return Sample(self.embed(block.points), block.weights, block.start, block.scales)

    def unembed_bandwidth(self, bandwidth: Any) -> Any:
        """A bandwidth for the space, from a rule's. Only on a sphere do rules embed the rows."""
        return bandwidth

    def uncoupled(self, matrix: Floats) -> Floats:
        """With no correlation between a feature that has a period or bounds and any other."""
        kept = np.outer(~self.walled, ~self.walled) | np.eye(self.n_features, dtype=bool)
        return np.where(kept, matrix, 0)

    def check_bandwidth(self, bandwidth: Any) -> None:
        if np.ndim(bandwidth) == 2 and (self.uncoupled(bandwidth) != bandwidth).any():
            raise ValueError(
                "A bandwidth matrix must not correlate a feature that has a period or bounds with "
                "another. Set those entries to 0, or give one number a feature."
            )

    def seams(self, probe: Floats) -> Floats:
        """The limits, with each period cut where these rows are sparse, and at no round number."""
        seams, bins = self.limits.copy(), np.arange(64)
        closeness = np.exp(8 * np.cos((bins[:, None] - bins) * (2 * np.pi / len(bins))))
        for j in np.flatnonzero(period := self.periods):
            places = (probe[:, j] / period[j] % 1 * len(bins)).astype(int) % len(bins)
            crowds = (closeness * np.bincount(places, minlength=len(bins))).sum(axis=1)
            low = (crowds.argmin() + 0.381966) / len(bins) * period[j]
            low += period[j] * np.floor((np.median(probe[:, j]) - low) / period[j])
            seams[j] = low, low + period[j]
        return seams

    def widths(self, scales: Floats, X: Floats) -> Floats:
        """How far each feature changes, near each row, over a kernel of these standard scales."""
        return np.broadcast_to(scales, X.shape)

    def for_rows(self, dataset: Dataset) -> Space:
        """After a pass that checks them. A period is centred on 0 if the probe goes below 0."""
        if self.radius or self.bounded:
            dataset.source.reduce(self._check_block, len)
        if self.radius or self.is_plain:
            return self
        negative = dataset.probe.points.min(axis=0) < 0
        return Space(self.periods, self.limits - (negative * self.periods / 2)[:, None])

    def _check_block(self, block: Sample) -> int:
        self.check(block.points)
        return 0

    def exported(self) -> tuple[str, Floats, Floats]:
        return self.metric, self.periods, self.limits


def on_circles(points: Floats, periods: Floats) -> Floats:
    if not len(turning := np.flatnonzero(periods)):
        return points
    radii = periods[turning] / (2 * np.pi)
    angles = points[:, turning] / radii
    embedded = np.hstack([points, radii * np.sin(angles)])
    embedded[:, turning] = radii * np.cos(angles)
    return embedded
