"""What the modes, the tree and the flows need of a density. All of it is on logarithms."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastms._types import Floats
from fastms._validation import check_points_for, check_size
from fastms.densities.frame import Frame

NOT_ASKED: Floats = np.empty(0)


class Local(NamedTuple):
    """A density around each of n points. Where f is 0, the log is −inf and the rest is 0."""

    log_density: Floats  # (n,)
    shift: Floats = NOT_ASKED  # (n, d), from order 1: a step that never lowers f
    gradient: Floats = NOT_ASKED  # (n, d), from order 1: ∇ log f
    hessian: Floats = NOT_ASKED  # (n, d, d), from order 2: ∇² log f


class Density(ABC):
    """A density on ℝᵈ. Give `n_features_in_`, `length_scale` and `evaluate`; the rest follows."""

    n_features_in_: int

    @property
    @abstractmethod
    def length_scale(self) -> float:
        """The shortest distance over which the density changes markedly."""

    @abstractmethod
    def evaluate(self, points: Floats, order: int) -> Local:
        """The log density and its derivatives up to `order`, at checked (n, d) float64 points."""

    def standardised(self) -> tuple[Frame, "Density"]:
        """A frame, and the density of its coordinates, in which the length scale is 1."""
        d = self.n_features_in_
        frame = Frame(np.zeros(d), np.full(d, self.length_scale))
        return frame, Rescaled(self, frame)

    def score_samples(self, X: ArrayLike) -> Floats:
        """log f at each row of X."""
        return self._at(X, 0, attrgetter("log_density"))

    def density(self, X: ArrayLike) -> Floats:
        """f at each row of X."""
        return self._at(X, 0, _density)

    def gradient(self, X: ArrayLike) -> Floats:
        """∇f at each row of X, shape (n, d)."""
        return self._at(X, 1, _gradient)

    def hessian(self, X: ArrayLike) -> Floats:
        """∇²f at each row of X, shape (n, d, d)."""
        return self._at(X, 2, _hessian)

    def shift(self, X: ArrayLike) -> Floats:
        """The mean-shift step from each row of X, shape (n, d)."""
        return self._at(X, 1, attrgetter("shift"))

    def _at(self, X: ArrayLike, order: int, read: Callable[[Local], Floats]) -> Floats:
        points = self._check_queries(X)
        if order == 2:
            check_size("Hessians", (*points.shape, points.shape[1]))
        return read(self.evaluate(points, order))

    def _check_queries(self, X: ArrayLike) -> Floats:
        return check_points_for(self, X)


def _density(local: Local) -> Floats:
    return np.exp(local.log_density)


def _gradient(local: Local) -> Floats:
    return _times_density(local, local.gradient)


def _hessian(local: Local) -> Floats:
    with np.errstate(over="ignore", invalid="ignore"):
        relative = local.hessian + local.gradient[:, :, None] * local.gradient[:, None, :]
    return _times_density(local, relative)


def _times_density(local: Local, relative: Floats) -> Floats:
    """Where f underflows the product is 0, even if a derivative of log f has overflowed."""
    density = np.exp(local.log_density)
    if not density.all():
        relative[density == 0] = 0
    return np.einsum("i...,i->i...", relative, density)


class Rescaled(Density):
    """Any density, measured in units of its length scale."""

    length_scale = 1.0

    def __init__(self, original: Density, frame: Frame) -> None:
        self.original = original
        self.frame = frame
        self.n_features_in_ = original.n_features_in_

    def evaluate(self, points: Floats, order: int) -> Local:
        local = self.original.evaluate(self.frame.points(points), order)
        unit = self.frame.scale[0]
        return Local(
            local.log_density + self.frame.log_volume,
            local.shift / unit,
            local.gradient * unit,
            local.hessian * unit * unit,
        )
