"""The times of the flows of ∇f and ∇f / ‖∇f‖², along a line of the flow of ∇ log f.

With τ the time of the latter, they are ∫ dτ / f and the level gained. Both follow from the rise
of log f within each step, which is smooth even where f spans many decades. It is kept as a
polynomial in the share s of the step.
"""

from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import leggauss

from fastms._types import Floats, Indices
from fastms.flow.roots import crossings

# Where the rise is read within a step: Chebyshev's points.
NODES = (1 - np.cos(np.pi * np.arange(1, 6) / 5)) / 2
QUADRATURE_POINTS = 12


def fit_rises(rises: Floats) -> Floats:
    """The coefficients of s, s², … from the rises at `NODES`."""
    powers = NODES[:, None] ** np.arange(1, len(NODES) + 1)
    return np.einsum("cn,kn->kc", np.linalg.inv(powers), rises)


def _rise(coefficients: Floats, shares: Floats) -> Floats:
    total = np.zeros(np.broadcast_shapes(shares.shape, (len(coefficients),)))
    for column in coefficients.T[::-1]:
        total += column
        total *= shares
    return total


class GradientClock(NamedTuple):
    coefficients: Floats
    flow: str = "gradient"

    def log_durations(self, log_density: Floats, log_taus: Floats) -> Floats:
        """Of each step, from the log density at its start and its log duration in τ."""
        return log_taus - log_density + np.log(_slowness(self.coefficients, np.ones(1)))

    def shares(self, steps: Indices, elapsed: Floats) -> Floats:
        """The share of each step at which the share `elapsed` of its duration is over."""
        coefficients = self.coefficients[steps]
        whole = _slowness(coefficients, np.ones(1))
        return crossings(
            lambda rows, s: _slowness(coefficients[rows], s) / whole[rows] - elapsed[rows],
            -elapsed,
            1 - elapsed,
            1e-12,
        )


_ABSCISSAE, _WEIGHTS = leggauss(QUADRATURE_POINTS)


def _slowness(coefficients: Floats, shares: Floats) -> Floats:
    """∫ exp(−rise) from 0 to each share."""
    rises = _rise(coefficients, (1 + _ABSCISSAE[:, None]) / 2 * shares)
    return shares / 2 * np.einsum("q,qk->k", _WEIGHTS, np.exp(-rises.clip(0, 700)))


class LevelClock(NamedTuple):
    coefficients: Floats
    flow: str = "level"

    def log_durations(self, log_density: Floats, log_taus: Floats) -> Floats:
        rises = self.coefficients.sum(axis=1).clip(0)
        with np.errstate(divide="ignore"):
            return log_density + rises + np.log(-np.expm1(-rises))

    def shares(self, steps: Indices, elapsed: Floats) -> Floats:
        coefficients = self.coefficients[steps]
        whole = coefficients.sum(axis=1)
        with np.errstate(divide="ignore"):
            wanted = np.logaddexp(np.log1p(-elapsed), np.log(elapsed) + whole)
        return crossings(
            lambda rows, s: _rise(coefficients[rows], s) - wanted[rows],
            -wanted,
            whole - wanted,
            1e-13,
        )


Clock = GradientClock | LevelClock
CLOCKS: dict[str, type[Clock]] = {"gradient": GradientClock, "level": LevelClock}
