"""One step of u' = ±∇ log f for many lines at once, each with its own duration.

Dormand and Prince's explicit pair serves until its stability limits the step, as it does where
features differ in scale. The Rosenbrock pair RODAS has no such limit, but needs Hessians. Both
take six evaluations, and both give the curve within the step in the form of `along`.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastms._types import Floats, Mask
from fastms.densities.vectors import dots, eigen
from fastms.engines.base import Local
from fastms.flow.rescaled import Rescaled

EXPLICIT_STAGES = (
    (1 / 5,),
    (3 / 40, 9 / 40),
    (44 / 45, -56 / 15, 32 / 9),
    (19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729),
    (9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656),
    (35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84),
)
EXPLICIT_ERROR = (71 / 57600, 0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40)
EXPLICIT_INTERPOLANT = (
    -12715105075 / 11282082432,
    0,
    87487479700 / 32700410799,
    -10690763975 / 1880347072,
    701980252875 / 199316789632,
    -1453857185 / 822651844,
    69997945 / 29380423,
)
# Duration × curvature beyond which the explicit pair is near its limit of 3.3.
NEARLY_UNSTABLE = 2.0

GAMMA = 0.25
_LAST = (1.221224509226641, 6.019134481288629, 12.53708332932087, -0.687886036105895)
IMPLICIT_STAGES = (
    (1.544,),
    (0.9466785280815826, 0.2557011698983284),
    (3.314825187068521, 2.896124015972201, 0.9986419139977817),
    _LAST,
    (*_LAST, 1),
)
IMPLICIT_COUPLINGS = (
    (-5.6688,),
    (-2.430093356833875, -0.2063599157091915),
    (-0.1073529058151375, -9.594562251023355, -20.47028614809616),
    (7.496443313967647, -10.24680431464352, -33.99990352819905, 11.7089089320616),
    (
        8.083246795921522,
        -7.981132988064893,
        -31.52159432874371,
        16.31930543123136,
        -6.058818238834054,
    ),
)
IMPLICIT_INTERPOLANTS = (
    (
        10.12623508344586,
        -7.487995877610167,
        -34.80091861555747,
        -7.992771707568823,
        1.025137723295662,
    ),
    (
        -0.6762803392801253,
        6.087714651680015,
        16.43084320892478,
        24.76722511418386,
        -6.594389125716872,
    ),
)


class Attempt(NamedTuple):
    durations: Floats  # (k,), at most those asked for
    moves: Floats  # (k, d)
    interpolants: Floats  # (k, 3, d)
    local: Local  # at the ends
    errors: Floats  # (k,), in length scales; infinite if a stage met f = 0
    strained: Mask  # (k,), where stability rather than accuracy limits the step


def along(moves: Floats, interpolants: Floats, shares: Floats) -> Floats:
    """The way from a step's start to the point at a share of its duration."""
    s = shares[:, None]
    return s * (
        moves
        + (1 - s) * (interpolants[:, 0] + s * (interpolants[:, 1] + (1 - s) * interpolants[:, 2]))
    )


def _blend(weights: Sequence[float], stages: Floats) -> Floats:
    return np.einsum("s,skd->kd", weights, stages[: len(weights)])


def explicit_step(
    density: Rescaled, points: Floats, local: Local, durations: Floats, sign: float
) -> Attempt:
    h = (sign * durations).repeat(density.d).reshape(points.shape)
    stages = np.empty((7, *points.shape))
    stages[0] = h * local.gradient
    inside, moves = np.ones(len(points), bool), stages[0]
    for number, weights in enumerate(EXPLICIT_STAGES, 1):
        previous, moves = moves, _blend(weights, stages)
        local = density.evaluate(points + moves, 1)
        np.multiply(h, local.gradient, out=stages[number])
        inside &= local.log_density > -np.inf
    errors = np.where(inside, density.lengths(_blend(EXPLICIT_ERROR, stages)), np.inf)
    # The last two stages fall at the same time, so their difference probes the curvature.
    probe = moves - previous
    strained = dots(stages[5] - stages[6], probe) > NEARLY_UNSTABLE * dots(probe, probe)
    first = stages[0] - moves
    interpolants = np.stack(
        [first, moves - stages[6] - first, _blend(EXPLICIT_INTERPOLANT, stages)], axis=1
    )
    return Attempt(durations, moves, interpolants, local, errors, strained)


def implicit_step(
    density: Rescaled, points: Floats, local: Local, durations: Floats, sign: float
) -> Attempt:
    curvatures, axes = eigen(sign * local.hessian)
    # A longer step would damp the way out of a saddle, and so hold the line there.
    durations = durations / np.maximum(durations * curvatures[:, -1], 1)
    h = durations[:, None]
    inverses = np.einsum("kij,klj->kil", axes / (1 / (GAMMA * h) - curvatures)[:, None], axes)
    stages = np.empty((6, *points.shape))
    stages[0] = np.einsum("kij,kj->ki", inverses, sign * local.gradient)
    inside = np.ones(len(points), bool)
    for number, weights in enumerate(IMPLICIT_STAGES, 1):
        moves = _blend(weights, stages)
        local = density.evaluate(points + moves, 1)
        pull = sign * local.gradient + _blend(IMPLICIT_COUPLINGS[number - 1], stages) / h
        stages[number] = np.einsum("kij,kj->ki", inverses, pull)
        inside &= local.log_density > -np.inf
    moves += stages[5]
    local = density.evaluate(points + moves, 2)
    errors = np.where(inside & (local.log_density > -np.inf), density.lengths(stages[5]), np.inf)
    terms = [_blend(weights, stages) for weights in IMPLICIT_INTERPOLANTS]
    interpolants = np.stack([*terms, np.zeros_like(moves)], axis=1)
    return Attempt(durations, moves, interpolants, local, errors, np.zeros_like(inside))
