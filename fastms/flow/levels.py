"""Moving points onto a level set {f = level}: along the flow, or by the shortest way."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastms._numbers import refuse_non_numbers
from fastms._types import Floats
from fastms._warnings import warn
from fastms.engines.base import Local
from fastms.flow.arrays import take
from fastms.flow.epanechnikov import RimTracer
from fastms.flow.projection import GRAZING, LANDING, Projector, refine_landing
from fastms.flow.rescaled import Rescaled
from fastms.flow.rest import Outcome
from fastms.flow.roots import crossings
from fastms.flow.runge_kutta import along
from fastms.flow.tracer import Tracer

# Lines that draw together uphill spread downhill, and with them their errors.
TOLERANCE = 1e-8
MOST_STEPS = 10_000


def climb_to_level(
    density: Any,
    points: ArrayLike,
    level: ArrayLike | None = None,
    *,
    log_level: ArrayLike | None = None,
) -> Floats:
    """Where the gradient line through each point meets the level, uphill or downhill.

    Parameters
    ----------
    density : Density
        A fitted `KernelDensity`, a `MixtureDensity`, or a density of your own.
    points : array-like of shape (n, d)
    level, log_level : float or array-like of shape (n,), default=None
        The value of f to reach, or its logarithm. Give one of them.

    Returns
    -------
    ndarray of shape (n, d)
        Rows whose line ends short of the level are NaN, and one warning counts them.

    Examples
    --------
    >>> from fastms import MixtureDensity
    >>> normal = MixtureDensity([1], [[0.0]], [1.0])
    >>> climb_to_level(normal, [[-3.0], [0.5]], normal.density([[1.0]])[0]).round(6)
    array([[-1.],
           [ 1.]])
    """
    cause = "their gradient lines end short of it"
    return _move(_climb, density, points, level, log_level, cause)


def project_to_level(
    density: Any,
    points: ArrayLike,
    level: ArrayLike | None = None,
    *,
    log_level: ArrayLike | None = None,
) -> Floats:
    """The point of the level set that is nearest to each point, in Euclidean distance.

    For a higher level, only the point's own component of {f ≥ f(point)} counts.

    Parameters
    ----------
    density, points, level, log_level
        As for `climb_to_level`.

    Returns
    -------
    ndarray of shape (n, d)
        Rows whose component does not reach the level are NaN, and one warning counts them.

    Examples
    --------
    >>> from fastms import MixtureDensity
    >>> normal = MixtureDensity([1], [[0.0, 0.0]], [1.0])
    >>> project_to_level(normal, [[3.0, 4.0]], normal.density([[1.0, 0.0]])[0]).round(6)
    array([[0.6, 0.8]])
    """
    cause = "their components of {f ≥ f(point)} do not reach it"
    return _move(_project, density, points, level, log_level, cause)


def _move(
    method: Callable[[Rescaled, Floats, Local, Floats], Floats],
    density: Any,
    points: ArrayLike,
    level: Any,
    log_level: Any,
    cause: str,
) -> Floats:
    density = Rescaled(density)
    density.check_metric()
    X = density.check(points, "points")
    log_levels = _check_levels(level, log_level, len(X))
    moved, starts = X.copy(), density.from_user(X)
    with density.threads():
        local = density.evaluate(starts, 1)
        rows = np.flatnonzero(np.abs(log_levels - local.log_density) > LANDING)
        if len(rows):
            ends = method(density, starts[rows], take(local, rows), log_levels[rows])
            moved[rows] = density.to_user(refine_landing(density, ends, log_levels[rows]))
    if missing := np.count_nonzero(np.isnan(moved[:, 0])):
        warn(f"{missing} of {len(X)} points cannot reach the level: {cause}. Their rows are NaN.")
    return moved


def _project(density: Rescaled, starts: Floats, local: Local, log_levels: Floats) -> Floats:
    return Projector(density, starts).project(starts, local, log_levels)


def _climb(density: Rescaled, starts: Floats, local: Local, log_levels: Floats) -> Floats:
    ends, rising = np.empty_like(starts), log_levels > local.log_density
    follow = partial(_cross, RimTracer(density)) if density.kinked else partial(_follow, density)
    for sign, rows in (1.0, rising), (-1.0, ~rising):
        if rows.any():
            ends[rows] = follow(starts[rows], log_levels[rows], sign)
    return ends


def _cross(rims: RimTracer, starts: Floats, log_levels: Floats, sign: float) -> Floats:
    ends, log_density, outcomes = rims.ends(starts, log_levels, sign)
    reached = (outcomes == Outcome.AT_LEVEL) | (sign * (log_density - log_levels) >= -GRAZING)
    return np.where(reached[:, None], ends, np.nan)


def _follow(density: Rescaled, starts: Floats, log_levels: Floats, sign: float) -> Floats:
    tracer = Tracer(density, starts, MOST_STEPS, TOLERANCE, sign, log_levels)
    moves, interpolants = np.zeros_like(starts), np.zeros((len(starts), 3, density.d))
    for steps in tracer.steps():
        moves[steps.rows], interpolants[steps.rows] = steps.moves, steps.interpolants
    misses = tracer.log_density - log_levels
    ends = np.where((sign * misses >= -GRAZING)[:, None], tracer.points, np.nan)

    past = np.flatnonzero(tracer.outcomes == Outcome.AT_LEVEL)
    moves, interpolants, log_levels = moves[past], interpolants[past], log_levels[past]
    before = tracer.points[past] - moves
    shares = crossings(
        lambda rows, s: (
            density.log_density(before[rows] + along(moves[rows], interpolants[rows], s))
            - log_levels[rows]
        ),
        density.log_density(before) - log_levels,
        misses[past],
        LANDING,
    )
    ends[past] = before + along(moves, interpolants, shares)
    return ends


def _check_levels(level: Any, log_level: Any, n: int) -> Floats:
    if (level is None) == (log_level is None):
        raise ValueError("Give either level or log_level.")
    name, given = ("level", level) if log_level is None else ("log_level", log_level)
    refuse_non_numbers(given, name)
    values = np.asarray(given)
    if values.dtype.kind not in "iuf" or values.shape not in ((), (1,), (n,)):
        raise ValueError(f"{name} must be one number, or one for each of the {n} points.")
    values = np.broadcast_to(values.astype(np.float64), n)
    if not np.isfinite(values).all():
        raise ValueError(f"{name} must be finite.")
    if log_level is not None:
        return values
    if values.min() <= 0:
        raise ValueError("level must be positive. Where densities underflow, pass log_level.")
    return np.log(values)
