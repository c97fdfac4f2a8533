"""Subspace-constrained mean shift, in the user's metric (`flow/rescaled.py`).

Let V be the axes of ∇² log f with the least eigenvalues λ, one for each direction across the
ridge. A point is on the ridge if Vᵀ ∇ log f = 0 and every λ is negative. The plain step is the mean
shift, projected on V. As in `modes/ascent.py`, short steps are lengthened within a trust radius,
which keeps to the plain path and becomes Newton's step at the ridge.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from fastms._types import Floats, Indices
from fastms.densities.vectors import dots, eigen, norms
from fastms.engines.base import Local
from fastms.flow.rescaled import Rescaled

TRUST, TOLERANCE = 0.1, 1e-5  # in the size of the density's detail
SHARE = 1e-8  # of a sum that may be dropped
MOST_TURNS = 20  # a climb that turns back more often is astride a jump in V
FLAT = 1e-9  # a curvature that may be rounding


class Outcome(IntEnum):
    MOVING = 0
    ON_RIDGE = 1
    NO_RIDGE = 2


class Ends(NamedTuple):
    points: Floats
    outcomes: Indices
    log_heights: Floats  # of the user's density
    curvatures: Floats  # the least of −λ
    normals: Floats  # its axis
    tangents: Floats  # the axis after V


def climb_to_ridge(density: Rescaled, starts: Floats, dimension: int, max_steps: int) -> Ends:
    """From standard points to standard points. All step together, and finished ones drop out."""
    frame, detail, (n, d) = density.frame, density.standard.detail, starts.shape
    across = frame.dimension - dimension
    ends = Ends(starts.copy(), np.zeros(n, np.int64), *np.zeros((2, n)), *np.zeros((2, n, d)))
    rows, points, last = np.arange(n), starts, np.zeros(starts.shape)
    gains, turns = np.ones(n), np.zeros(n)
    for _ in range(max_steps):
        local = frame.tangential(points, density.standard.evaluate(points, 2, SHARE))
        local = density.shape.from_standard(local, 2)
        values, axes = eigen(local.hessian)
        moves = _moves(local, -values[:, :across], axes[..., :across], TRUST * detail)
        turns += dots(moves, last) < 0
        gains, last = _damped(gains, moves, last), moves
        moves = density.to_standard(moves)
        arrived = norms(moves) <= TOLERANCE * detail + 4e-16 * norms(points)
        points = frame.advance(points, gains[:, None] * moves)

        ends.points[rows], ends.log_heights[rows] = points, local.log_density
        ends.curvatures[rows] = curvatures = -values[:, across - 1]
        ends.normals[rows] = axes[..., across - 1]
        if dimension:
            ends.tangents[rows] = axes[..., across]
        done = arrived | (turns > MOST_TURNS)
        on_ridge = (arrived & (curvatures > FLAT))[done]
        ends.outcomes[rows[done]] = np.where(on_ridge, Outcome.ON_RIDGE, Outcome.NO_RIDGE)
        if not len(going := np.flatnonzero(~done)):
            break
        rows, gains, turns = rows[going], gains[going], turns[going]
        points, last = points.take(going, axis=0), last.take(going, axis=0)
    return ends


def _moves(local: Local, curvatures: Floats, axes: Floats, trust: float) -> Floats:
    """The plain step, or one as long as `trust` if that is longer, but never beyond Newton's."""
    slopes = np.einsum("nij,ni->nj", axes, local.gradient)
    # A mixture's shift is not along its gradient, so only its size can be used.
    rise = dots(local.shift, local.gradient)
    plain = np.divide(
        dots(local.gradient, local.gradient), rise, np.ones(len(rise)), where=rise > 0
    )
    least = np.maximum(np.minimum(plain, norms(slopes) / trust), FLAT)
    return np.einsum("nij,nj->ni", axes, slopes / np.maximum(curvatures, least[:, None]))


def _damped(gains: Floats, moves: Floats, last: Floats) -> Floats:
    """Steps leave out the turning of V, and so can overshoot. The secant then shortens them."""
    lengths2 = dots(last, last)
    ratios = np.divide(dots(moves, last), lengths2, np.zeros(len(last)), where=lengths2 > 0)
    return np.minimum(gains / (1 - np.clip(ratios, -1, 0.2)), 1)
