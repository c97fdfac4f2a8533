"""A density in the coordinates that the flows use.

A gradient line depends on the metric, and the papers' is the Euclidean one of the user's
coordinates x. So points move in u = (x − origin) / unit, which keeps every angle and takes out
the offset and the unit. Errors are measured in the density's standard coordinates, where its
detail has size 1 in every direction. On a sphere, x is the point in space, and a path through a
period runs on past the wall.
"""

import copy
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastms._types import Floats, Mask
from fastms._validation import check_points_for
from fastms.core import threads
from fastms.densities.adapter import as_density
from fastms.densities.frame import Frame
from fastms.densities.space import on_circles
from fastms.densities.vectors import norms
from fastms.engines.base import Local

FARTHEST = 1e50  # in length scales; products of several such lengths are still numbers
FINE_SHARE = 1e-11  # of a sum that may be dropped, where differences or roots are taken


class Rescaled:
    """`standard` is the density in standard coordinates, and `shape` maps those to u."""

    def __init__(self, density: Any) -> None:
        self.original = as_density(density)
        self.standard = self.original.standardised()
        self.frame, self.d = self.standard.frame, self.standard.d
        self.kinked = self.standard.smoothness == 0
        self.unit = float(self.frame.axis_scales.min())
        self.shape = Frame(np.zeros(self.d), self.frame.scale / self.unit)
        self._round = self.shape.scale.ndim == 1 and bool((self.shape.scale == 1).all())
        self.shape.log_volume = self.frame.log_volume  # so that heights stay the user's
        self._share, self._off_lattice = FINE_SHARE, False

    def within(self, share: float, off_lattice: bool = False) -> Rescaled:
        """The same, but a large estimate's direct sums may miss by this share."""
        other = copy.copy(self)
        other._share, other._off_lattice = share, off_lattice
        return other

    def threads(self) -> AbstractContextManager[None]:
        """The density's own `n_jobs`, for all the work that is done on it."""
        return threads.limit(getattr(self.original, "n_jobs", None))

    def check(self, points: ArrayLike, name: str) -> Floats:
        X = check_points_for(self.original, points, name)
        self.frame.space.check(X)
        if np.abs(self.frame.to_standard(X)).max() > FARTHEST:
            raise ValueError(f"{name} has a row over {FARTHEST:g} length scales from the density.")
        return X

    def check_metric(self) -> None:
        """Refuse units so unequal that Euclidean slopes leave the range of float64."""
        if self.frame.axis_scales.max() / FARTHEST > self.unit:
            raise ValueError(
                f"The density's scales differ between features by over {FARTHEST:g} times, and "
                "gradients and distances depend on the units. Rescale the features."
            )

    def from_user(self, points: Floats) -> Floats:
        if not self.frame.is_flat:
            return self.shape.vectors(self.frame.to_standard(points))
        return (points - self.frame.origin) / self.unit

    def to_user(self, points: Floats) -> Floats:
        if not self.frame.is_flat:
            return self.frame.points(self.to_standard(points))
        return points * self.unit + self.frame.origin

    def nearest_images(self, points: Floats, others: Floats) -> Floats:
        """The other points, moved by whole periods to lie nearest to these."""
        if not self.frame.folds:
            return others
        spans = self.frame.span(self.to_standard(points), self.to_standard(others))
        return points + self.shape.vectors(spans)

    def embed(self, points: Floats) -> Floats:
        """For searches of neighbours."""
        folds = self.frame.folds
        return on_circles(points, folds.periods * self.shape.axis_scales) if folds else points

    def to_standard(self, vectors: Floats) -> Floats:
        return vectors if self._round else self.shape.to_standard(vectors)

    def lengths(self, vectors: Floats) -> Floats:
        """Lengths in standard coordinates."""
        return norms(self.to_standard(vectors))

    def scales(self, points: Floats) -> Floats:
        """How many standard lengths the length scale is near each point."""
        local_scale = self.standard.local_scale
        return local_scale(
            self.frame.wrap(self.to_standard(points)) if local_scale.varies else points
        )

    def evaluate(self, points: Floats, order: int) -> Local:
        """The user's log density, with its shift and derivatives in u."""
        if not self._round:
            return self.shape.evaluate(self.evaluate_standard, points, order)
        local = self.evaluate_standard(points, order)
        if order == 2:
            local = local._replace(hessian=self.frame.full_hessian(points, local))
        return local._replace(log_density=local.log_density - self.shape.log_volume)

    def evaluate_standard(self, points: Floats, order: int) -> Local:
        evaluate = self.standard.evaluate_directly if self._off_lattice else self.standard.evaluate
        return evaluate(np.ascontiguousarray(points), order, self._share)

    def inexact(self, points: Floats) -> Mask:
        return self.standard.inexact(self.to_standard(points))

    def log_density(self, points: Floats) -> Floats:
        """At points of any shape (..., d)."""
        if not points.size:
            return np.empty(points.shape[:-1])
        return self.evaluate(points.reshape(-1, self.d), 0).log_density.reshape(points.shape[:-1])

    def overreach(self, points: Floats, shifts: Floats, moves: Floats) -> Floats:
        """Each move over the longest that cannot skip a hill."""
        return self.standard.overreach(
            self.frame.wrap(self.to_standard(points)),
            self.to_standard(shifts),
            self.to_standard(moves),
        )
