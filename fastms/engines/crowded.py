"""Sums of a compact kernel over crowded windows, which take single rows only on the rim.

Inside its window the kernel is a polynomial, so moments give its sums. For Epanechnikov's parabola
they are Σ w, Σ w x and Σ w |x|², which flat windows add a whole node at a time. Higher powers need
moments about nearby centres, and `core/sums/crowded.pxi` takes those.
"""

import numpy as np

from fastms._types import Floats
from fastms.core import compiled, tuning
from fastms.data.sample import Sample
from fastms.engines.kernels import EPANECHNIKOV, Kernel
from fastms.engines.sums import Sums, sum_over

RADIUS = 1 + 1e-11  # as in `core/sums/kernels.pxi`, a row on the rim is inside
ROUNDING = 1e-13  # of a window's sums, with room to spare
PROBES = 64


def is_crowded(sample: Sample, queries: Floats, kernel: Kernel) -> bool:
    """Whether the windows hold enough rows to repay taking moments."""
    n = len(sample.points)
    if n < tuning.CROWDED_WINDOW or len(queries) < tuning.CROWDED_WINDOW:
        return False
    probes = queries[:: len(queries) // PROBES].copy()
    rows = sample.window_sums(probes, RADIUS)[:, -1].mean() / sample.all_weights().mean()
    least = tuning.CROWDED_WINDOW
    if kernel.smoothness and queries.shape[1] == 3:
        least = tuning.CROWDED_SMOOTH_BALL
    return bool(rows > least and rows * len(queries) > least * n)


def crowded_sums(
    sample: Sample, queries: Floats, kernel: Kernel, order: int, tolerance: float
) -> Sums:
    """Those that the density and its derivatives need: `squares` and `scatter` may be NaN."""
    if kernel.smoothness == 0:
        return _parabola_sums(sample, queries, order, tolerance)
    scalars, first, second = compiled.crowded_sums(sample.kdtree, queries, kernel.code, order)
    return Sums._make([*scalars.T, first, second])


def _parabola_sums(sample: Sample, queries: Floats, order: int, tolerance: float) -> Sums:
    """Where the terms cancel too far, the sums are the direct ones."""
    m, d = queries.shape
    flat = sample.window_sums(queries, RADIUS)
    mass, first = flat[:, -1], flat[:, :-1] - flat[:, -1:] * queries
    lengths2 = np.einsum("ij,ij->i", queries, queries)
    scatter = sample.by_squared_length.window_sums(queries, RADIUS)[:, -1]
    with np.errstate(over="ignore", invalid="ignore"):
        scatter -= 2 * np.einsum("ij,ij->i", queries, first) + mass * lengths2
        sure = ROUNDING * mass * (2 + 2 * lengths2) <= tolerance * (mass - scatter)
    second = np.zeros((m, d, d if order == 2 else 0))
    sums = Sums(mass - scatter, mass, np.full(m, np.nan), scatter, np.zeros(m), first, second)
    direct = sum_over(sample, queries[~sure], EPANECHNIKOV, max(order, 1), tolerance)
    for values, directly in zip(sums, direct, strict=True):
        values[~sure] = directly
    return sums
