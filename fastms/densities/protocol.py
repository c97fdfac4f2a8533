"""The public form of a density. It works on logarithms, so that tails do not underflow."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from operator import attrgetter

import numpy as np
from numpy.typing import ArrayLike

from fastms._types import Floats
from fastms._validation import check_points_for, check_size
from fastms.densities.frame import Frame
from fastms.densities.standard import StandardDensity
from fastms.engines.base import Local


class Density(ABC):
    """A density f in d dimensions.

    A subclass gives `n_features_in_`, `length_scale` and `evaluate`. The other methods follow from
    those, and each takes an array X of shape (n, d).
    """

    n_features_in_: int

    @property
    @abstractmethod
    def length_scale(self) -> float:
        """The shortest distance over which the density changes markedly."""

    @abstractmethod
    def evaluate(self, points: Floats, order: int) -> Local:
        """The log density and its derivatives.

        Parameters
        ----------
        points : ndarray of shape (n, d)
            Finite float64 values.
        order : {0, 1, 2}
            The highest derivative that is needed.

        Returns
        -------
        Local
        """

    def standardised(self) -> StandardDensity:
        """The same density in coordinates where its length scale is 1. This is for internal use."""
        d = self.n_features_in_
        return StandardDensity(Frame(np.zeros(d), np.full(d, self.length_scale)), self)

    def score_samples(self, X: ArrayLike) -> Floats:
        """log f at each row of X.

        Parameters
        ----------
        X : array-like of shape (n, d)

        Returns
        -------
        ndarray of shape (n,)
        """
        return self._at(X, 0, attrgetter("log_density"))

    def density(self, X: ArrayLike) -> Floats:
        """f at each row of X.

        Parameters
        ----------
        X : array-like of shape (n, d)

        Returns
        -------
        ndarray of shape (n,)
        """
        return self._at(X, 0, _density)

    def gradient(self, X: ArrayLike) -> Floats:
        """∇f at each row of X.

        Parameters
        ----------
        X : array-like of shape (n, d)

        Returns
        -------
        ndarray of shape (n, d)
        """
        return self._at(X, 1, _gradient)

    def hessian(self, X: ArrayLike) -> Floats:
        """∇²f at each row of X.

        Parameters
        ----------
        X : array-like of shape (n, d)

        Returns
        -------
        ndarray of shape (n, d, d)
        """
        return self._at(X, 2, _hessian)

    def shift(self, X: ArrayLike) -> Floats:
        """The mean-shift step from each row of X.

        Parameters
        ----------
        X : array-like of shape (n, d)

        Returns
        -------
        ndarray of shape (n, d)
        """
        return self._at(X, 1, attrgetter("shift"))

    def _at(self, X: ArrayLike, order: int, read: Callable[[Local], Floats]) -> Floats:
        return values_at(self.evaluate, order, read, check_points_for(self, X))


def values_at(
    evaluate: Callable[[Floats, int], Local], order: int, read: Callable[[Local], Floats], X: Floats
) -> Floats:
    if order == 2:
        check_size("Hessians", (*X.shape, X.shape[1]))
    return read(evaluate(X, order))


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
