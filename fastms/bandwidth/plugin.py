"""Plug-in bandwidths for a density (order r = 0) and for its gradient (r = 1), in any dimension.

For a normal density with the covariance Σ, the best bandwidth is

    H = (4 / ((d + 2r + 2) n))^(2 / (d + 2r + 4)) Σ.

It depends on the density only through the roughness ∫ |∇ʳ Δf|². So the rule looks for the Σ of the
normal density that is as rough as the data, in every direction, and solves for it as Sheather and
Jones (1991) do. Each round fits a pilot estimate at the bandwidth that would measure that normal's
roughness with no bias. The integral is the mean of |∇ʳ Δf|² / f over draws from the pilot, so a
round costs one batch of Hessians, and the geometry comes with the estimate.
"""

import math
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import brentq

from fastms._types import Floats, Indices
from fastms.bandwidth.moments import floor_eigenvalues
from fastms.bandwidth.pilot import PilotSample, pilot_sample
from fastms.bandwidth.rules import spread_on
from fastms.core import threads, tuning
from fastms.data.dataset import Dataset
from fastms.data.rows import Rows
from fastms.data.sample import as_rows
from fastms.data.source import HeldSource
from fastms.densities.estimate import KernelEstimate
from fastms.densities.space import Space
from fastms.engines.kdtree import KDTreeEngine
from fastms.engines.kernels import GAUSSIAN

MOST_ROUNDS, TOLERANCE = 24, 0.01
FIRST_SHRINK = 0.1  # of Σ. From the normal's own pilot, fine detail would never come into view
PRIOR = 1.5  # over √n, the share by which a round moves the shape back to the covariance's
MOST_SHAPED_DIMENSIONS = 12  # above it a pilot is too noisy to correct the shape of Σ
MOST_MIRRORED = 2  # features. With more, the pilot leaves the bounds out, as images cost too much
HESSIAN_COST = 3  # in values
OUTLIER = 6.0  # robust standard deviations
DIFFERENCE = 0.2  # in pilot bandwidths, for a third derivative
# The least deviation of a kernel, in steps of a grid; and its greatest, in widths of the space.
FINEST, WIDEST = 0.6, 0.125
FINEST_ANGLE = 1e-10  # in radians, for rows that are one place on a sphere


def plugin_rule(dataset: Dataset, space: Space, order: int = 0) -> Any:
    return plugin_bandwidth(pilot_sample(dataset, space), space, order)


@threads.serial_blas()
def plugin_bandwidth(sample: PilotSample, space: Space, order: int) -> Any:
    """A matrix; or a number, for one feature or a sphere."""
    d, dataset = space.dimension, sample.dataset()
    reference, walled = _robust_spread(sample, space), space
    if len(space.bounded) > MOST_MIRRORED:
        space = Space(
            space.periods, np.where(space.periods[:, None], space.limits, [-np.inf, np.inf])
        )
    pilot_factor = _pilot_factor(sample.n, d, order)
    factor = (4 / ((d + 2 * order + 2) * sample.n_all)) ** (2 / (d + 2 * order + 4))
    steps = np.zeros(1) if space.radius else sample.steps
    least = np.where(np.isinf(steps), factor * np.diag(reference), (FINEST * steps) ** 2)
    least = np.maximum(least, (FINEST_ANGLE * space.radius) ** 2)
    most = (WIDEST * (2 * math.pi * space.radius or np.ptp(space.limits, axis=1))) ** 2

    reference = _clipped(reference, 0, most / pilot_factor, walled)
    spread = reference * (FIRST_SHRINK if d <= 3 else 1)
    count = tuning.PLUGIN_QUERIES // (1 if d <= 3 else 2 if d <= 32 else 8)
    centres, n_queries = sample.drawn(count), HESSIAN_COST * (1 + 2 * order) * count
    noise = np.random.default_rng(0).standard_normal((2, count, d + bool(space.radius)))
    for _ in range(MOST_ROUNDS):
        pilot = _clipped(pilot_factor * spread, least, most, space)
        estimate = KernelEstimate.fit(dataset, _as_bandwidth(pilot), GAUSSIAN, False, space)
        root = np.linalg.cholesky(pilot)
        own = _equivalent_normal(estimate.for_queries(n_queries), centres, noise, order)
        # Few rows say little of the shape, which would drift with their noise from round to round.
        prior = _shape_power(_whitened(reference, root), min(PRIOR / sample.n**0.5, 0.5) / 2, 1e-9)
        equivalent = root @ prior @ own @ prior @ root.T
        earlier, spread = spread, _clipped(equivalent, least / pilot_factor, most / factor, space)
        change = np.abs(_whitened(spread - earlier, root)).max() * pilot_factor
        if change < 2 * TOLERANCE or (np.diag(spread) < 1e-24 * np.diag(reference)).any():
            break
    return _as_bandwidth(_clipped(factor * spread, least, most, walled))


def _whitened(matrix: Floats, root: Floats) -> Floats:
    return solve_triangular(root, solve_triangular(root, matrix, lower=True).T, lower=True)


def _as_bandwidth(matrix: Floats) -> Any:
    return math.sqrt(matrix[0, 0]) if len(matrix) == 1 else (matrix + matrix.T) / 2


def _clipped(matrix: Floats, least: Any, most: Any, space: Space) -> Floats:
    matrix = matrix.copy() if len(matrix) == 1 else space.uncoupled(floor_eigenvalues(matrix))
    np.fill_diagonal(matrix, np.minimum(np.maximum(np.diag(matrix), least), most))
    if np.diag(matrix).min() < 1e-300:
        raise ValueError("The plug-in bandwidth underflows. Rescale X, or give the bandwidth.")
    return matrix


def _robust_spread(sample: PilotSample, space: Space) -> Floats:
    """The covariance without far outliers."""
    rows = sample.rows.take(np.arange(0, sample.rows.n, 1 + sample.rows.n // tuning.PROBE_ROWS))
    if not space.radius:
        quartiles = np.sort(sample.rows.points[sample.drawn(256)], axis=0)[[64, 128, 192]]
        reach = OUTLIER / 1.349 * (quartiles[2] - quartiles[0])
        reach[(reach == 0) | (space.periods > 0)] = np.inf
        near = np.flatnonzero((np.abs(rows.points - quartiles[1]) <= reach).all(axis=1))
        rows = rows.take(near) if 2 * len(near) > rows.n else rows
    weights = None if rows.weights is None else rows.weights / rows.weights.sum() * math.pi
    return spread_on(Dataset(HeldSource(rows.points, weights)), space)[0]


def _pilot_factor(n: float, d: int, order: int) -> float:
    """The g² at which, for a normal density, the rows' own kernels make up for the smoothing."""
    power, n = d / 2 + order + 2, max(n, 2)

    def log_ratio(log_g2: float) -> float:
        smoothed = math.log1p(-1 / n) - power * math.log1p(math.exp(log_g2))
        return np.logaddexp(smoothed, -math.log(n) - power * log_g2)

    return math.exp(brentq(log_ratio, -60, 5))


def _equivalent_normal(
    estimate: KernelEstimate, centres: Indices, noise: Floats, order: int
) -> Floats:
    """Its covariance, in the pilot's standard coordinates. The draws are around these rows."""
    assert estimate.sample
    frame, d, rows = estimate.frame, estimate.frame.dimension, estimate.sample.points
    log_roughness, pulls = _roughness(estimate, rows[centres], noise, order)
    log_normal = float(np.log(d / 2 + np.arange(order + 2)).sum()) - d / 2 * math.log(4 * math.pi)
    if d > 3:
        # A few draws then decide the means. One kernel, measured by the same draws, errs alike.
        alone = KernelEstimate(frame, KDTreeEngine(Rows.of(rows[:1], None), GAUSSIAN, False))
        log_normal, errors = _roughness(alone, rows[:1], noise, order)
        pulls = (undo := _shape_power(errors, -0.5)) @ pulls @ undo
    variance = math.exp(2 * (log_normal - log_roughness) / (d + 2 * order + 4))
    if len(pulls) == 1:
        return variance * np.eye(1 if frame.radius else d)
    # The best shape is the one under which ∫ Δf ∇²f is a multiple of the identity.
    return variance * _shape_power(frame.space.uncoupled(pulls), -0.5)


def _shape_power(matrix: Floats, power: float, least: float = 0.01) -> Floats:
    """Of a symmetric matrix, scaled to a determinant of 1. Noise may have made it indefinite."""
    values, axes = np.linalg.eigh(matrix)
    logs = np.log(values.clip(least * abs(values[-1]) + 1e-300))
    return (axes * np.exp(power * (logs - logs.mean()))) @ axes.T


def _roughness(
    estimate: KernelEstimate, centres: Floats, noise: Floats, order: int
) -> tuple[float, Floats]:
    """Its logarithm; and a multiple of ∫ ∇ʳΔf · ∇ʳ∇²f, the matrix whose trace it is."""
    frame, d = estimate.frame, estimate.frame.dimension
    points = frame.advance(centres, noise[0])
    log_density, curvatures = _curvatures(estimate, points)
    if order:
        # Along a random direction, a derivative's mean square is that of the whole gradient.
        step = DIFFERENCE / math.sqrt(d)
        sides = [_curvatures(estimate, frame.advance(points, s * noise[1])) for s in (step, -step)]
        ahead, behind = (c * np.exp(f - log_density)[:, None, None] for f, c in sides)
        curvatures = (ahead - behind) / (2 * step)
    factors = np.exp(log_density - (top := log_density.max())) * np.einsum("kii->k", curvatures)
    pulls = np.einsum("k,kij->ij", factors, curvatures) / len(points)
    # From the engines' density to that of the standard coordinates on the space.
    top += np.log(frame.axis_scales[:d]).sum() - frame.log_volume
    return top + math.log(np.trace(pulls) + 1e-300), pulls


def _curvatures(estimate: KernelEstimate, points: Floats) -> tuple[Floats, Floats]:
    """log f, and ∇²f / f. Where the shape is not sought, that is Δf / f as a 1 × 1 matrix."""
    frame, d = estimate.frame, estimate.frame.dimension
    if d > MOST_SHAPED_DIMENSIONS:
        sums = estimate.engines.kdtree.sums(as_rows(points), 1, tuning.VALUE_TOLERANCE)
        log_density = sums.log_counts()[0] - estimate.log_normaliser
        return log_density, (sums.scatter / sums.kernel - d)[:, None, None]
    local = estimate.engine(len(points)).evaluate(as_rows(points), 2)
    curvatures = local.hessian + local.gradient[:, :, None] * local.gradient[:, None, :]
    if frame.radius:  # without the −1 across the sphere
        curvatures = np.einsum("kii->k", curvatures)[:, None, None] + 1
    return local.log_density, curvatures
