"""Spheres as spaces: rows that stand for directions, or for places on the globe."""

import math
import re
from typing import Any

import numpy as np

from fastms._types import Floats
from fastms.densities.space import Space
from fastms.densities.vectors import across, unit_vectors

EARTH_RADIUS = 6371.0088  # the mean radius, in km
ROUNDING = 1 + 1e-6  # π / 2 in float32 is a little more than π / 2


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
