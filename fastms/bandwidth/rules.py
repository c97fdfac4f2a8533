"""Bandwidths in closed form, from the covariance Σ of n points in d dimensions.

normal:    H = (4 / ((d + 4) n))^(2 / (d + 6)) Σ, best for the gradient of a normal density.
rate:      hⱼ = (log n / n)^(1 / (d + 6)) √Σⱼⱼ, the order at which gradient lines converge
           (Arias-Castro, Mason and Pelletier, JMLR 2016, Theorem 3).
scott:     H = n^(−2 / (d + 4)) Σ.
silverman: H = (4 / ((d + 2) n))^(2 / (d + 4)) Σ, best for a normal density.

The last two are SciPy's, so with weights their n and Σ are those of Kish's effective sample.
"""

import math
from functools import partial
from typing import Any

import numpy as np

from fastms._types import Floats
from fastms.bandwidth.moments import covariance, fill_constant, floor_eigenvalues, moments_of
from fastms.data.dataset import Dataset
from fastms.data.sample import Sample
from fastms.data.source import total
from fastms.densities.space import Space
from fastms.engines.kernels import Kernel

ROUNDING_ANGLE = 1e-14  # in radians; the longitudes of a pole differ by less


def spread_on(dataset: Dataset, space: Space, kish: bool = False) -> tuple[Floats, float]:
    """A positive definite Σ, and n. On a sphere, Σ is the 1 × 1 mean variance along it."""
    if space.radius:
        dataset = space.embedded(dataset)
    elif space.periods.any():
        unroll = partial(_unrolled, Space(space.periods, space.seams(dataset.probe.points)))
        scan = dataset.scan._replace(pivot=unroll(Sample(dataset.pivot[None])).points[0])
        dataset = Dataset(dataset.source.transformed(unroll), scan)
    moments = moments_of(dataset)
    matrix, n = covariance(moments), moments.n
    if kish and dataset.tally.lightest < dataset.tally.heaviest:
        shares = dataset.source.reduce(partial(_squares, dataset.tally.heaviest), total)
        count, n = n, float(dataset.tally.relative_sum**2 / shares)
        matrix *= (1 - 1 / count) / max(1 - 1 / n, 1e-12)
    elif kish:
        count, n = n, dataset.tally.n_positive
        matrix *= (1 - 1 / count) / max(1 - 1 / n, 1e-12)
    if space.radius:
        variance = np.trace(matrix) / space.dimension
        is_one_place = variance < (ROUNDING_ANGLE * space.radius) ** 2
        return fill_constant(np.array([0.0 if is_one_place else variance]))[None], n
    return space.uncoupled(floor_eigenvalues(matrix)), n


def _unrolled(cut: Space, block: Sample) -> Sample:
    return Sample(cut.within_limits(block.points.astype(np.float64)), block.weights, block.start)


def _squares(heaviest: float, block: Sample) -> Floats:
    return np.asarray(np.square(block.all_weights() / heaviest).sum())


def _times(factor: float, spread: Floats, space: Space) -> Any:
    bandwidth = factor * spread
    if np.diag(bandwidth).min() < 1e-300:
        raise ValueError(
            "The rule's bandwidth underflows: X has almost no spread for its total weight. "
            "Rescale X or sample_weight, or give the bandwidth."
        )
    return math.sqrt(bandwidth[0, 0]) if space.radius else bandwidth


def normal_rule(dataset: Dataset, space: Space) -> Any:
    (spread, n), d = spread_on(dataset, space), space.dimension
    return _times((4 / ((d + 4) * n)) ** (2 / (d + 6)), spread, space)


def rate_rule(dataset: Dataset, space: Space) -> Any:
    if space.is_plain:  # each feature's own variance, with no floor
        moments = moments_of(dataset)
        spread, n = covariance(moments), moments.n
    else:
        spread, n = spread_on(dataset, space)
    n, spreads = max(n, 2), fill_constant(np.sqrt(np.maximum(np.diag(spread), 0)))
    bandwidth = (math.log(n) / n) ** (1 / (space.dimension + 6)) * spreads
    return float(bandwidth[0]) if space.radius else bandwidth


def scott_rule(dataset: Dataset, space: Space) -> Any:
    spread, n = spread_on(dataset, space, kish=True)
    return _times(n ** (-2 / (space.dimension + 4)), spread, space)


def silverman_rule(dataset: Dataset, space: Space) -> Any:
    (spread, n), d = spread_on(dataset, space, kish=True), space.dimension
    return _times((4 / ((d + 2) * n)) ** (2 / (d + 4)), spread, space)


def for_kernel(scale: Any, d: float, kernel: Kernel) -> Any:
    """The bandwidth at which the kernel is as wide as a Gaussian of this scale."""
    squared = kernel.inverse_variance(d)
    is_matrix = isinstance(scale, np.ndarray) and scale.ndim == 2
    return scale * (squared if is_matrix else math.sqrt(squared))
