"""The flows of an Epanechnikov estimate, whose gradient jumps at the rim of every kernel.

A line can end at any of a crowd of tiny modes, so an integrator that blurs the jumps misses by the
width of the crowd. The core follows the line exactly, from rim to rim. It needs coordinates in
which the kernel is round and each axis moves on its own: the standard ones, turned to the
bandwidth's principal axes.
"""

import math
from typing import cast

import numpy as np
from scipy.linalg.lapack import dgejsv

from fastms._types import Floats, Indices
from fastms.core import compiled, threads
from fastms.data.sample import Sample
from fastms.densities.estimate import KernelEstimate
from fastms.flow.rescaled import Rescaled
from fastms.flow.rest import Outcome

TIMINGS = {
    None: compiled.Timing.UNTIMED,
    "gradient": compiled.Timing.GRADIENT_TIME,
    "log_gradient": compiled.Timing.LOG_GRADIENT_TIME,
    "level": compiled.Timing.LEVEL_TIME,
}
OUTCOMES = np.full(len(compiled.Ending), Outcome.MOVING)
OUTCOMES[compiled.Ending.AT_REST] = Outcome.AT_REST
OUTCOMES[compiled.Ending.AT_TARGET] = Outcome.AT_LEVEL
OUTCOMES[compiled.Ending.NO_HEIGHT] = Outcome.NO_DENSITY
MOST_STEPS = 10**6  # between two rims, of a line that is not kept
WIDEST_RATE_GAP = 1e6


class RimTracer:
    def __init__(self, density: Rescaled) -> None:
        estimate = cast(KernelEstimate, density.standard)  # no other density has kinks
        self.density, sample = density, estimate.engines.kdtree.distinct()
        self._log_normaliser = estimate.log_normaliser + density.frame.log_volume
        widths, self._axes = density.shape.scale, np.ones(density.d)
        if widths.ndim == 2:
            # Jacobi's method keeps the narrow widths, however wide the others are.
            with threads.serial_blas():
                widths, _, self._axes, *_ = dgejsv(widths, joba=2, jobu=3, jobr=0, jobt=0, jobp=1)
            sample = Sample(_turned(sample.points, self._axes), sample.weights)
        self._kdtree = sample.kdtree
        self._area = widths.min() * widths.max()
        self._rates = self._area / widths**2

    def ends(
        self, starts: Floats, log_levels: Floats, sign: float
    ) -> tuple[Floats, Floats, Indices]:
        """Where each line meets its level or comes to rest, the log density there, and which."""
        ends, outcomes, _, _ = self._trace(starts, log_levels, sign, None, MOST_STEPS)
        with np.errstate(divide="ignore"):
            log_density = np.log(ends[:, -1].clip(0)) - self._log_normaliser
        return starts + self._moves(ends), log_density, outcomes

    def lines(
        self, starts: Floats, flow: str, max_iter: int
    ) -> tuple[Indices, Floats, Floats, Indices]:
        """Each line's run of vertices, their moves from the starts, their times, the outcomes."""
        log_levels = np.full(len(starts), np.inf)
        _, outcomes, counts, vertices = self._trace(starts, log_levels, 1, flow, max_iter)
        log_pace = 2 * math.log(self.density.unit) + math.log(self._area / 2)
        log_unit = {
            "gradient": log_pace + self._log_normaliser,
            "log_gradient": log_pace,
            "level": -self._log_normaliser,
        }[flow]
        with np.errstate(divide="ignore", over="ignore"):
            times = np.exp(np.log(vertices[:, -1]) + log_unit)
        return np.append(0, counts.cumsum()), self._moves(vertices), times, outcomes

    def _trace(
        self, starts: Floats, log_levels: Floats, sign: float, flow: str | None, max_iter: int
    ) -> tuple[Floats, Indices, Indices, Floats]:
        with np.errstate(over="ignore"):
            targets = np.exp(log_levels + self._log_normaliser)
        turned = _turned(self.density.to_standard(starts), self._axes)
        rates = self._rates if sign > 0 else _drawn_together(self._rates)
        ends, endings, counts, vertices = compiled.trace_rims(
            self._kdtree, rates, turned, targets, sign < 0, TIMINGS[flow], min(max_iter, 2**62)
        )
        return ends, OUTCOMES[endings], counts, vertices

    def _moves(self, rows: Floats) -> Floats:
        """From the core's rows, which end in one more number."""
        return self.density.shape.vectors(_turned(rows[:, :-1], self._axes.T))


def _turned(points: Floats, axes: Floats) -> Floats:
    return compiled.affine(points, np.zeros(len(axes)), axes, np.inf)


def _drawn_together(rates: Floats) -> Floats:
    """A slide's equations lose the digits of the rates' ratio, and a wider gap changes no curve."""
    distinct, places = np.unique(rates, return_inverse=True)
    gaps = np.minimum(distinct[1:] / distinct[:-1], WIDEST_RATE_GAP)
    return np.append(1.0, gaps.cumprod())[places] / math.sqrt(gaps.prod())
