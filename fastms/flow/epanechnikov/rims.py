"""The flows of an Epanechnikov estimate, whose gradient jumps at the rim of every kernel.

A line can end at any of a crowd of tiny modes, so an integrator that blurs the jumps misses by the
width of the crowd. The core follows the line exactly, from rim to rim. It needs coordinates in
which the kernel is round and each axis moves on its own: the standard ones, turned to the
bandwidth's principal axes. Rows with scales are lifted along one more axis, in the unit of the
widest, which gives them all the same radius.
"""

import math
from typing import cast

import numpy as np
from scipy.linalg.lapack import dgejsv

from fastms._types import Floats, Indices
from fastms.core import compiled, threads
from fastms.data.sample import Sample, check_flat_weights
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
WIDEST_SCALE = 1e3  # the rim of a narrow kernel is placed to 1e-11 times the square of this


class RimTracer:
    def __init__(self, density: Rescaled) -> None:
        if not density.frame.is_flat:
            raise ValueError(
                "The exact flows of an Epanechnikov estimate need flat space, with no metric, "
                "period or bounds. Use flow='mean_shift', or the biweight kernel."
            )
        estimate = cast(KernelEstimate, density.standard)  # no other density has kinks
        self.density, sample = density, estimate.engines.kdtree.distinct()
        self._log_normaliser = estimate.log_normaliser + density.frame.log_volume
        widths, self._axes = density.shape.scale, np.ones(density.d)
        if widths.ndim == 2:
            # Jacobi's method keeps the narrow widths, however wide the others are.
            with threads.serial_blas():
                widths, _, self._axes, *_ = dgejsv(widths, joba=2, jobu=3, jobr=0, jobt=0, jobp=1)
            sample = Sample(_turned(sample.points, self._axes), sample.weights, 0, sample.scales)
        self._area = widths.min() * widths.max()
        self._rates, self._widest = self._area / widths**2, sample.scale_range[1]
        if self._widest > 1:
            _check_scales(self._widest, density.d)
            sample = sample.in_unit(self._widest).lifted
            self._log_normaliser += density.d * math.log(self._widest)
            self._rates = np.append(self._rates, self._rates[-1])
        self._kdtree = sample.kdtree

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
        log_pace = 2 * math.log(self.density.unit * self._widest) + math.log(self._area / 2)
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
        if self._widest > 1:
            turned = np.column_stack([turned / self._widest, np.zeros(len(turned))])
        rates = self._rates if sign > 0 else _drawn_together(self._rates)
        limits = min(max_iter, 2**62), 1 / self._widest
        ends, endings, counts, vertices = compiled.trace_rims(
            self._kdtree, rates, turned, targets, sign < 0, TIMINGS[flow], *limits
        )
        return ends, OUTCOMES[endings], counts, vertices

    def _moves(self, rows: Floats) -> Floats:
        """From the core's rows, which end in more numbers."""
        moves = _turned(rows[:, : self.density.d], self._axes.T * self._widest)
        return self.density.shape.vectors(moves)


def _check_scales(widest: float, d: int) -> None:
    check_flat_weights(widest, d)
    if widest > WIDEST_SCALE:
        raise ValueError(
            f"The flows of an Epanechnikov estimate need sample_scale to span at most a factor of "
            f"{WIDEST_SCALE:g}, but it spans {widest:.3g}. Use flow='mean_shift' or another kernel."
        )


def _turned(points: Floats, axes: Floats) -> Floats:
    return compiled.affine(points, np.zeros(len(axes)), axes, np.inf)


def _drawn_together(rates: Floats) -> Floats:
    """A slide's equations lose the digits of the rates' ratio, and a wider gap changes no curve."""
    distinct, places = np.unique(rates, return_inverse=True)
    gaps = np.minimum(distinct[1:] / distinct[:-1], WIDEST_RATE_GAP)
    return np.append(1.0, gaps.cumprod())[places] / math.sqrt(gaps.prod())
