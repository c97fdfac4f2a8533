"""`gradient_lines`: every scheme and flow of the two papers, on any density."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from fastms._types import Floats, Indices, Mask
from fastms._validation import check_count, check_positive
from fastms._warnings import warn
from fastms.flow.clocks import CLOCKS, NODES, Clock, fit_rises
from fastms.flow.epanechnikov import RimTracer
from fastms.flow.lines import GradientLines
from fastms.flow.ragged import RaggedLayout
from fastms.flow.rescaled import Rescaled
from fastms.flow.rest import Outcome
from fastms.flow.runge_kutta import along
from fastms.flow.schemes import Walker
from fastms.flow.tracer import TOLERANCE, Tracer

FLOWS = ("mean_shift", "gradient", "log_gradient", "level", "projection")
# The flow of ∇f spends its time in the tail, where a small slip makes it much earlier or later.
GRADIENT_TOLERANCE = 1e-8
# The share of a sum that may be dropped. Near a mode, a line moves as the level's square root.
SHARES = {"gradient": 1e-8, "log_gradient": 1e-5, "level": 1e-9}


def gradient_lines(
    density: Any,
    starts: ArrayLike,
    flow: str = "mean_shift",
    step: float | None = None,
    max_iter: int = 10_000,
) -> GradientLines:
    """The line of ascent from each start to its mode.

    Parameters
    ----------
    density : Density
        A fitted `KernelDensity`, a `MixtureDensity`, or a density of your own.
    starts : array-like of shape (n, d)
    flow : {"mean_shift", "gradient", "log_gradient", "level", "projection"}, default="mean_shift"
        "mean_shift" gives the mean-shift iterates, and takes no step. The next three follow the
        fields ∇f, ∇f / f and ∇f / ‖∇f‖². "projection" projects again and again onto the level that
        is `step` higher.
    step : float, default=None
        The a of x + a · field(x). Without one, the field's flow is integrated adaptively, to 1e-4
        of the density's length scale.
    max_iter : int, default=10_000
        The most steps of one line. A flow on an Epanechnikov estimate counts them from the last
        kernel's rim that it crossed.

    Returns
    -------
    GradientLines

    References
    ----------
    Arias-Castro, Mason and Pelletier (2016), On the Estimation of the Gradient Lines of a Density
    and the Consistency of the Mean-Shift Algorithm.

    Examples
    --------
    >>> from fastms import MixtureDensity
    >>> mixture = MixtureDensity([0.7, 0.3], [[0.0], [3.0]], [1.0, 0.3**2])
    >>> lines = gradient_lines(mixture, [[1.8], [2.5]], flow="log_gradient")
    >>> abs(lines.ends).round(4)
    array([[0.    ],
           [2.9979]])
    """
    step = _check_scheme(flow, step)
    max_iter = check_count("max_iter", max_iter, 1)
    density = Rescaled(density)
    X = density.check(starts, "starts")
    if flow != "mean_shift":
        density.check_metric()
    with density.threads():
        if step is not None or flow == "mean_shift":
            lines, outcomes = _iterate(density, X, flow, step, max_iter)
        elif density.kinked:
            lines, outcomes = _cross_rims(density, X, flow, max_iter)
        else:
            lines, outcomes = _integrate(density, X, flow, max_iter)
    if not lines.converged.all():
        warn(_explain(outcomes, flow, step, max_iter), ConvergenceWarning)
    return lines


def _check_scheme(flow: Any, step: Any) -> float | None:
    if not isinstance(flow, str) or flow not in FLOWS:
        raise ValueError(f"flow must be one of {', '.join(map(repr, FLOWS))}, got {flow!r}.")
    if flow == "mean_shift" and step is not None:
        raise ValueError(
            "flow='mean_shift' takes no step, as the bandwidth sets it. For a step of your own, "
            "use flow='log_gradient'."
        )
    if flow == "projection" and step is None:
        raise ValueError(
            "flow='projection' needs a step, the gap between levels. Its limit for small steps "
            "is flow='level'."
        )
    return None if step is None else check_positive("step", step)


def _iterate(
    density: Rescaled, X: Floats, flow: str, step: float | None, max_iter: int
) -> tuple[GradientLines, Indices]:
    walker = Walker(density, density.from_user(X), flow, step)
    starts, rounds = walker.points.copy(), list(walker.steps(max_iter))
    layout = RaggedLayout(len(X), [rows for rows, _ in rounds])
    points = layout.arrange(starts, [ends for _, ends in rounds])
    numbers = np.arange(len(points)) - layout.bounds[:-1].repeat(np.diff(layout.bounds))
    converged = walker.outcomes == Outcome.AT_REST
    times = numbers * (step or 1.0)
    return _lines(density, X, layout.bounds, points, times, converged), walker.outcomes


def _lines(
    density: Rescaled,
    X: Floats,
    bounds: Indices,
    points: Floats,
    times: Floats,
    converged: Mask,
    interpolants: Floats | None = None,
    clock: Clock | None = None,
) -> GradientLines:
    """Off flat space the user's coordinates jump, so lines keep the standard ones."""
    if not density.frame.is_flat:
        bends = None if interpolants is None else density.to_standard(interpolants)
        vertices = density.to_standard(points)
        return GradientLines(bounds, vertices, times, converged, bends, clock, density.frame)
    vertices = density.to_user(points)
    vertices[bounds[:-1]] = X
    if interpolants is not None:
        interpolants *= density.unit
    return GradientLines(bounds, vertices, times, converged, interpolants, clock)


def _cross_rims(
    density: Rescaled, X: Floats, flow: str, max_iter: int
) -> tuple[GradientLines, Indices]:
    bounds, moves, times, outcomes = RimTracer(density).lines(density.from_user(X), flow, max_iter)
    vertices = X.repeat(np.diff(bounds), axis=0) + density.unit * moves
    return GradientLines(bounds, vertices, times, outcomes == Outcome.AT_REST), outcomes


def _integrate(
    density: Rescaled, X: Floats, flow: str, max_iter: int
) -> tuple[GradientLines, Indices]:
    n, d = len(X), density.d
    tolerance = GRADIENT_TOLERANCE if flow == "gradient" else TOLERANCE
    tracer = Tracer(density.within(SHARES[flow]), density.from_user(X), max_iter, tolerance)
    starts, first_heights = tracer.points.copy(), tracer.log_density.copy()
    rounds = list(tracer.steps())
    layout = RaggedLayout(n, [steps.rows for steps in rounds])
    points = layout.arrange(starts, [steps.ends for steps in rounds])
    interpolants = layout.arrange(np.zeros((n, 3, d)), [steps.interpolants for steps in rounds])
    log_durations = layout.arrange(np.full(n, -np.inf), [np.log(s.durations) for s in rounds])
    log_durations += 2 * math.log(density.unit)

    clock: Clock | None = None
    if flow != "log_gradient":
        heights = layout.arrange(first_heights, [steps.log_density for steps in rounds])
        later = np.delete(np.arange(len(points)), layout.bounds[:-1])
        coefficients = np.zeros((len(points), len(NODES)))
        coefficients[later] = _rises(density, points, interpolants, heights, later)
        clock = CLOCKS[flow](coefficients)
        log_durations[later] = CLOCKS[flow](coefficients[later]).log_durations(
            heights[later - 1], log_durations[later]
        )
    with np.errstate(over="ignore"):
        times = layout.accumulate(np.exp(log_durations))

    converged = tracer.outcomes == Outcome.AT_REST
    lines = _lines(density, X, layout.bounds, points, times, converged, interpolants, clock)
    return lines, tracer.outcomes


def _rises(
    density: Rescaled, points: Floats, interpolants: Floats, heights: Floats, steps: Indices
) -> Floats:
    """The rise of log f within the steps into these vertices, as a clock keeps it."""
    starts, interpolants = points[steps - 1], interpolants[steps]
    moves = points[steps] - starts
    inner = [
        density.log_density(starts + along(moves, interpolants, np.array([s]))) for s in NODES[:-1]
    ]
    return fit_rises(np.column_stack([*inner, heights[steps]]) - heights[steps - 1, None])


def _explain(outcomes: Indices, flow: str, step: float | None, max_iter: int) -> str:
    advice = "Raise max_iter."
    if step is not None:
        advice = f"step={step:g} may be so small that they creep, or so large that they oscillate."
    if flow == "gradient" and step is not None:
        advice += " Where f is tiny or underflows, so does ∇f: use flow='log_gradient'."
    causes = {
        Outcome.NO_DENSITY: "start where the density is 0 or underflows, and have no way up.",
        Outcome.OVERSHOT: f"diverged or oscillated, as step={step} is too large for them.",
        Outcome.MOVING: f"had not arrived after max_iter={max_iter} steps. {advice}",
    }
    counts = {outcome: np.count_nonzero(outcomes == outcome) for outcome in causes}
    return f"{sum(counts.values())} of {len(outcomes)} lines did not converge. " + " ".join(
        f"{count} {causes[outcome]}" for outcome, count in counts.items() if count
    )
