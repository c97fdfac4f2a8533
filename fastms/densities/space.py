"""The space that the rows lie on: a checked `metric`, `period` and `bounds`.

A `Space` knows nothing of a bandwidth. `embed` gives Euclidean rows in which near means near, in
the bandwidth's unit. `unembed` leads back, and `dimension` is that of the space itself.
"""

import math
import re
from typing import Any, Self

import numpy as np

from fastms._types import Floats, Mask
from fastms._validation import check_positive, is_number
from fastms.data.dataset import Dataset
from fastms.data.sample import Sample

EARTH_RADIUS = 6371.0088  # the mean radius, in km
ROUNDING = 1 + 1e-6  # π / 2 in float32 is a little more than π / 2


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


class Directions(Space):
    """The unit sphere. A row stands for its direction."""

    metric, radius = "cosine", 1.0

    def __init__(self, periods: Floats, limits: Floats) -> None:
        super().__init__(periods, limits)
        self.dimension = self.n_features - 1

    def check(self, X: np.ndarray) -> None:
        if not X.any(axis=1).all():
            raise ValueError(
                "X has a row of zeros, which has no direction under metric='cosine'. Drop it."
            )

    def embed(self, X: np.ndarray) -> Floats:
        """Points of the sphere, whose radius is in the bandwidth's unit."""
        self.check(X := np.asarray(X, np.float64))
        return unit_vectors(X)

    def unembed(self, Z: Floats) -> Floats:
        return unit_vectors(Z)

    def unembed_bandwidth(self, bandwidth: Any) -> float:
        variances = np.diag(bandwidth) if np.ndim(bandwidth) == 2 else np.square(bandwidth)
        return min(math.sqrt(np.mean(variances)), math.pi * self.radius)

    def check_bandwidth(self, bandwidth: Any) -> None:
        unit = "in radians" if self.radius == 1 else "in km"
        if np.ndim(bandwidth):
            raise ValueError(
                f"With metric={self.metric!r} the bandwidth is one number, {unit}, since a sphere "
                "has no axes."
            )
        if bandwidth > math.pi * self.radius:
            raise ValueError(
                f"With metric={self.metric!r} the bandwidth is {unit}, and {bandwidth:g} is more "
                f"than halfway round the sphere, {math.pi * self.radius:.5g}."
            )

    def moves(self, X: Floats, ends: Floats) -> Floats:
        """What to add to each row to reach an embedded point. A row keeps its length."""
        return (X * unit_vectors(X)).sum(axis=1, keepdims=True) * self.unembed(ends) - X

    def derivatives(self, X: Floats, gradient: Floats, hessian: Floats | None) -> list[Floats]:
        """By the user's coordinates, from those along the sphere of the embedded rows."""
        normals = unit_vectors(X)
        lengths = (X * normals).sum(axis=1, keepdims=True)
        if hessian is None:
            return [gradient / lengths]
        turning = normals[:, :, None] * gradient[:, None, :]
        hessian = across(normals, hessian) - turning - turning.swapaxes(1, 2)
        return [gradient / lengths, hessian / lengths[:, None] / lengths[:, None]]


class Haversine(Directions):
    """Latitude and longitude in radians, on the unit sphere."""

    metric, radius = "haversine", 1.0
    latitude, longitude, half_turn = 0, 1, math.pi
    convention = (
        "metric='haversine' takes (latitude, longitude) in radians. Convert degrees with "
        "np.radians, or use metric='geographic', which takes (longitude, latitude) in degrees."
    )

    def __init__(self, periods: Floats, limits: Floats) -> None:
        periods, limits = np.zeros(2), np.tile([-self.half_turn, self.half_turn], (2, 1))
        periods[self.longitude] = 2 * self.half_turn
        limits[self.latitude] /= 2
        super().__init__(periods, limits)
        self.dimension, self._radians = 2, math.pi / self.half_turn

    def check(self, X: np.ndarray) -> None:
        for name, j, turns in ("latitude", self.latitude, 0.5), ("longitude", self.longitude, 2):
            limit = turns * self.half_turn
            if (
                len(X)
                and (most := max(X[:, j].max(), X[:, j].min(), key=abs)) ** 2
                > (limit * ROUNDING) ** 2
            ):
                raise ValueError(
                    f"X has the {name} {most:g}, which is beyond ±{limit:.4g}. {self.convention}"
                )

    @property
    def feature_names(self) -> list[str]:
        return ["latitude" if j == self.latitude else "longitude" for j in range(2)]

    def check_names(self, names: Any) -> None:
        if re.search("lat", names[self.longitude], re.IGNORECASE) and re.search(
            "lon|lng", names[self.latitude], re.IGNORECASE
        ):
            raise ValueError(
                f"The columns {names[0]!r} and {names[1]!r} seem to be swapped: {self.convention}"
            )

    def embed(self, X: np.ndarray) -> Floats:
        self.check(X := np.asarray(X))
        latitudes, longitudes = self._angles(X)
        Z, from_axis = np.empty((len(X), 3)), self.radius * np.cos(latitudes)
        Z[:, 0], Z[:, 1] = from_axis * np.cos(longitudes), from_axis * np.sin(longitudes)
        Z[:, 2] = self.radius * np.sin(latitudes)
        return Z

    def unembed(self, Z: Floats) -> Floats:
        X = np.empty((len(Z), 2))
        X[:, self.latitude] = np.arctan2(Z[:, 2], np.hypot(Z[:, 0], Z[:, 1]))
        X[:, self.longitude] = np.arctan2(Z[:, 1], Z[:, 0])
        return X / self._radians

    def widths(self, scales: Floats, X: Floats) -> Floats:
        widths = np.full(X.shape, scales[0] / (self.radius * self._radians))
        widths[:, self.longitude] /= np.maximum(np.cos(self._angles(X)[0]), 1e-9)
        return widths

    def moves(self, X: Floats, ends: Floats) -> Floats:
        moves, period = self.unembed(ends) - X, self.periods[self.longitude]
        moves[:, self.longitude] -= period * np.rint(moves[:, self.longitude] / period)
        return moves

    def derivatives(self, X: Floats, gradient: Floats, hessian: Floats | None) -> list[Floats]:
        (latitudes, longitudes), lat, lon = self._angles(X), self.latitude, self.longitude
        sin, cos = np.sin(latitudes), np.cos(latitudes)
        east = np.column_stack([-np.sin(longitudes), np.cos(longitudes), np.zeros(len(X))])
        north = np.column_stack([-sin * east[:, 1], sin * east[:, 0], cos])
        axes, unit = np.empty((len(X), 2, 3)), self.radius * self._radians
        axes[:, lat], axes[:, lon] = unit * north, unit * cos[:, None] * east
        slopes = np.einsum("nik,nk->ni", axes, gradient)
        if hessian is None:
            return [slopes]
        second = np.einsum("nik,njk->nij", np.einsum("nik,nkl->nil", axes, hessian), axes)
        # The coordinate lines are not all great circles.
        second[:, lon, lon] += self._radians * sin * cos * slopes[:, lat]
        twist = unit * self._radians * sin * (gradient * east).sum(axis=1)
        second[:, [0, 1], [1, 0]] -= twist[:, None]
        return [slopes, second]

    def _angles(self, X: np.ndarray) -> list[Floats]:
        columns = self.latitude, self.longitude
        return [np.multiply(X[:, j], self._radians, dtype=np.float64) for j in columns]


class Geographic(Haversine):
    """Longitude and latitude in degrees, on a sphere as large as the Earth."""

    metric, radius = "geographic", EARTH_RADIUS
    latitude, longitude, half_turn = 1, 0, 180.0
    convention = "metric='geographic' takes (longitude, latitude) in degrees, in that order."


SPACES: dict[str, type[Space]] = {
    kind.metric: kind for kind in (Space, Directions, Haversine, Geographic)
}


def check_space(
    d: int, metric: Any = "euclidean", period: Any = None, bounds: Any = None, names: Any = None
) -> Space:
    """The space of rows with d features, which may have `names`."""
    if not isinstance(metric, str) or metric not in SPACES:
        raise ValueError(f"metric must be one of {', '.join(map(repr, SPACES))}, got {metric!r}.")
    plain = Space.plain(d)
    periods, limits = plain.periods, plain.limits
    if d == 1 and is_number(period):
        period = [period]
    if d == 1 and _is_pair(bounds):
        bounds = [bounds]
    for j, entry in _entries("bounds", bounds, d, "a pair (low, high)"):
        limits[j] = _check_pair(entry, j)
    for j, entry in _entries("period", period, d, "a length"):
        if np.isfinite(limits[j]).any():
            raise ValueError(f"Feature {j} has both a period and bounds, but a circle has no ends.")
        periods[j] = limits[j, 1] = check_positive(f"The period of feature {j}", entry)
        limits[j, 0] = 0
    if metric != "euclidean" and np.isfinite(limits).any():
        raise ValueError(
            f"period and bounds need metric='euclidean'. With metric={metric!r} the rows lie on a "
            "sphere, which already wraps and has no edge."
        )
    space = SPACES[metric](periods, limits)
    if isinstance(space, Haversine):
        if d != 2:
            raise ValueError(f"X has {d} features, but {space.convention}")
        if names is not None:
            space.check_names(names)
    if not space.dimension:
        raise ValueError("metric='cosine' needs at least 2 features, but X has 1 feature(s).")
    return space


def restored_space(metric: str, periods: Floats, limits: Floats) -> Space:
    return SPACES[metric](periods, limits)


def _is_listed(values: Any) -> bool:
    return isinstance(values, list | tuple) or np.ndim(values) > 0


def _is_pair(value: Any) -> bool:
    return _is_listed(value) and len(value) == 2 and all(v is None or is_number(v) for v in value)


def _entries(name: str, values: Any, d: int, each: str) -> list[tuple[int, Any]]:
    if values is not None and not (_is_listed(values) and len(values) == d):
        raise ValueError(
            f"{name} needs one entry for each of the {d} features, {each} or None; got {values!r}."
        )
    return [] if values is None else [(j, v) for j, v in enumerate(values) if v is not None]


def _check_pair(entry: Any, j: int) -> tuple[float, float]:
    if _is_pair(entry):
        low, high = entry
        low, high = -math.inf if low is None else low, math.inf if high is None else high
        if low < high:
            return low, high
    raise ValueError(
        f"The bounds of feature {j} must be a pair (low, high) with low < high, either of which "
        f"may be None; got {entry!r}."
    )


def on_circles(points: Floats, periods: Floats) -> Floats:
    if not len(turning := np.flatnonzero(periods)):
        return points
    radii = periods[turning] / (2 * np.pi)
    angles = points[:, turning] / radii
    embedded = np.hstack([points, radii * np.sin(angles)])
    embedded[:, turning] = radii * np.cos(angles)
    return embedded


def unit_vectors(points: Floats) -> Floats:
    """The origin, which has no direction, gets that of the first axis."""
    with np.errstate(over="ignore"):
        lengths2 = np.einsum("...i,...i->...", points, points)
    if (extreme := (lengths2 < 1e-280) | (lengths2 > 1e280)).any():
        points, odd = points.copy(), points[extreme]
        odd[~odd.any(axis=1), 0] = 1
        points[extreme] = odd / np.abs(odd).max(axis=1, keepdims=True)
        return unit_vectors(points)
    return points / np.sqrt(lengths2)[..., None]


def across(normals: Floats, matrices: Floats) -> Floats:
    """P M P for each symmetric M, where P projects at right angles to its unit normal."""
    images = np.einsum("nij,nj->ni", matrices, normals)
    images -= normals * np.einsum("ni,ni->n", images, normals)[:, None] / 2
    outer = normals[:, :, None] * images[:, None, :]
    return matrices - outer - outer.swapaxes(1, 2)
