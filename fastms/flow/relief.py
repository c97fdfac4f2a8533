"""A density in the coordinates that the flows use.

A gradient line depends on the metric, and the papers' is the Euclidean one of the user's
coordinates x. So points move in u = (x − origin) / unit, which keeps every angle and takes out
the offset and the unit. Errors are measured in the density's standard coordinates, where its
detail has size 1 in every direction.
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
from fastms.densities.fine import evaluate_finely, inexact
from fastms.densities.frame import Frame
from fastms.densities.mixture import MixtureDensity
from fastms.densities.protocol import NOT_ASKED, Local
from fastms.densities.sample import as_rows
from fastms.flow.arrays import norms

FARTHEST = 1e50  # in length scales; products of several such lengths are still numbers
FINE_SHARE = 1e-11  # of a sum that may be dropped, where differences or roots are taken


class Relief:
    """`field` is the density in standard coordinates, and `shape` maps those to u."""

    def __init__(self, density: Any) -> None:
        self.density = as_density(density)
        self.frame, self.field = self.density.standardised()
        self.d = self.density.n_features_in_
        self.unit = float(self.frame.axis_scales.min())
        self.shape = Frame(np.zeros(self.d), self.frame.scale / self.unit)
        self._round = self.shape.scale.ndim == 1 and bool((self.shape.scale == 1).all())
        self._log_volume = self.frame.log_volume
        self._share, self._off_lattice = FINE_SHARE, False

    def within(self, share: float, off_lattice: bool = False) -> "Relief":
        """The same, but a large estimate's direct sums may miss by this share."""
        other = copy.copy(self)
        other._share, other._off_lattice = share, off_lattice
        return other

    def threads(self) -> AbstractContextManager[None]:
        """The density's own `n_jobs`, for all the work that is done on it."""
        return threads.limit(getattr(self.density, "n_jobs", None))

    def check(self, points: ArrayLike, name: str) -> Floats:
        X = check_points_for(self.density, points, name)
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
        return (points - self.frame.origin) / self.unit

    def to_user(self, points: Floats) -> Floats:
        return points * self.unit + self.frame.origin

    def standard(self, vectors: Floats) -> Floats:
        return vectors if self._round else self.shape.to_standard(vectors)

    def lengths(self, vectors: Floats) -> Floats:
        """Lengths in standard coordinates."""
        return norms(self.standard(vectors))

    def evaluate(self, points: Floats, order: int) -> Local:
        """The user's log density, with its shift and derivatives in u."""
        local = self.evaluate_standard(self.standard(points), order)
        log_density = local.log_density - self._log_volume
        if self._round or order == 0:
            return Local(log_density, *local[1:])
        return Local(
            log_density,
            self.shape.vectors(local.shift),
            self.shape.gradients(local.gradient),
            self.shape.hessians(local.hessian) if order == 2 else NOT_ASKED,
        )

    def evaluate_standard(self, standard: Floats, order: int) -> Local:
        return evaluate_finely(self.field, as_rows(standard), order, self._share, self._off_lattice)

    def inexact(self, points: Floats) -> Mask:
        return inexact(self.field, self.standard(points))

    def log_density(self, points: Floats) -> Floats:
        """At points of any shape (..., d)."""
        if not points.size:
            return np.empty(points.shape[:-1])
        return self.evaluate(points.reshape(-1, self.d), 0).log_density.reshape(points.shape[:-1])

    def leaps(self, points: Floats, shifts: Floats, moves: Floats) -> Floats:
        """Each move, as a share of the longest that cannot pass over a hill unseen.

        That is one length scale, and half the way to the nearest mass.
        """
        if isinstance(self.field, MixtureDensity):
            return self.field.leaps(self.standard(points), self.standard(moves))
        return self.lengths(moves) / (1 + self.lengths(shifts) / 2)
