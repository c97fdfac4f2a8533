"""Ties make every value a mode at a small bandwidth. They come from rounding, or from copying.

Rounding puts a feature on a grid, below whose step there is nothing to see. Copying repeats even
the most isolated rows, and adds no evidence. Data with only a few values is taken as it stands.
"""

import numpy as np

from fastms._types import Floats
from fastms.bandwidth.summary import Summary
from fastms.core import compiled

FEW_ROWS = 20
FEW_LEVELS = 4
PROBES = 500


def grid_steps(points: Floats) -> Floats:
    """The step to which each feature is rounded, or 0."""
    steps = np.zeros(points.shape[1])
    for feature, column in enumerate(points.T):
        gaps = np.diff(np.unique(column))
        if FEW_LEVELS <= len(gaps):
            low, median = np.quantile(gaps, [0.25, 0.5], method="lower")
            steps[feature] = median if median < 1.01 * low else 0
    return steps


def copies(summary: Summary, points: Floats) -> float:
    """How often an observation is repeated in the most isolated tenth of the rows."""
    n = len(points)
    if n <= FEW_ROWS or summary.repeats.max() <= 1:
        return 1.0
    rows = np.arange(0, n, 1 + n // PROBES)
    # Its own row weighs 1, so this is the distance to a row's third neighbour.
    room = compiled.enclosing_radii(compiled.Tree(points), points[rows], 4)
    rows = rows[room >= np.quantile(room, 0.9) * (1 - 1e-6)]
    return max(1.0, float(np.average(summary.repeats[rows], weights=summary.shares[rows])))
