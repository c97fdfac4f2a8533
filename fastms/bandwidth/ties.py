"""Ties make every value a mode at a small bandwidth. They come from rounding, or from copying.

Rounding puts a feature on a grid, below whose step there is nothing to see. Copying adds no
evidence; on a grid it shows in that even the most isolated rows are repeated. Data with only a
few distinct rows is taken as it stands.
"""

import numpy as np

from fastms._types import Floats
from fastms.bandwidth.summary import Summary
from fastms.core import compiled

FEW_ROWS = 20
FEW_LEVELS = 4
PROBES = 2000


def grid_steps(points: Floats) -> Floats:
    """The step to which each feature is rounded, or 0."""
    steps = np.zeros(points.shape[1])
    for feature, column in enumerate(points.T):
        gaps = np.diff(np.unique(column))
        if len(gaps) >= FEW_LEVELS:
            low, median = np.quantile(gaps, [0.25, 0.5], method="lower")
            steps[feature] = median if median < 1.01 * low else 0
    return steps


def copies(summary: Summary, points: Floats, steps: Floats) -> float:
    """How often an observation is typically repeated, other than by rounding."""
    n, repeats, shares = len(points), summary.repeats, summary.shares
    if n <= FEW_ROWS or repeats.max() <= 1:
        return 1.0
    unrounded = summary.points.T[steps == 0]
    if any(len(np.unique(column)) > FEW_LEVELS for column in unrounded):
        # A few very common rows, such as a photograph's black, are clusters and not copies.
        rows = np.flatnonzero(repeats <= np.quantile(repeats, 0.998, method="lower"))
    else:
        rows = np.arange(0, n, 1 + n // PROBES)
        # Its own row weighs 1, so this is the distance to a row's third neighbour.
        room = compiled.enclosing_radii(compiled.Tree(points), points[rows], 4)
        rows = rows[room >= np.quantile(room, 0.9) * (1 - 1e-6)]
        if np.quantile(repeats[rows], 0.25) <= 1:
            return 1.0
    # The heaviest rows make the highest chance modes, so they count twice over.
    return max(1.0, float(np.average(repeats[rows], weights=shares[rows] * repeats[rows])))
