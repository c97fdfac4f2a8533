"""Ties make every value a mode at a small bandwidth. They come from rounding, or from copying.

Rounding puts a feature on a grid, below whose step there is nothing to see. Its ties are evidence,
as the bars of a histogram are. Ties among rows that lie apart are copies, which add no evidence.
Data with only a few distinct rows is taken as it stands.
"""

import numpy as np

from fastms._types import Floats
from fastms.core import compiled
from fastms.selection.summary import Summary

FEW_ROWS = 20
FEW_LEVELS = 4
PROBES = 500
ADJACENT = 1.9  # in steps


def grid_steps(points: Floats) -> Floats:
    """The step to which each feature is rounded, or 0."""
    steps = np.zeros(points.shape[1])
    for feature, column in enumerate(points.T):
        gaps = np.diff(np.unique(column))
        if len(gaps) >= FEW_LEVELS:
            low, median = np.quantile(gaps, [0.25, 0.5], method="lower")
            steps[feature] = median if median < 1.01 * low else 0
    return steps


def copies(summary: Summary, steps: Floats) -> float:
    """How often an observation is typically repeated, other than by rounding."""
    repeats, shares = summary.repeats, summary.shares
    if len(repeats) <= FEW_ROWS or repeats.max() <= 1:
        return 1.0
    if _fills_a_grid(summary, steps):
        least = repeats.min()
        return max(float(least), 1.0) if (repeats % least == 0).all() else 1.0
    # A few very common rows, such as a photograph's black, are clusters and not copies. Of the
    # rest, the heaviest make the highest chance modes, so they count twice over.
    rows = repeats <= np.quantile(repeats, 0.998, method="lower")
    return max(float(np.average(repeats[rows], weights=(shares * repeats)[rows])), 1.0)


def _fills_a_grid(summary: Summary, steps: Floats) -> bool:
    """Whether a typical repeated row has a neighbour on the grid."""
    places = np.empty(summary.points.shape)
    for feature, (column, step) in enumerate(zip(summary.points.T, steps, strict=True)):
        levels, ranks = np.unique(column, return_inverse=True)
        if not step and len(levels) > FEW_LEVELS:
            return False
        places[:, feature] = (column - levels[0]) / step if step else ranks
    repeated = places[summary.repeats > 1]
    probes = repeated[:: 1 + len(repeated) // PROBES].copy()
    return bool(np.median(compiled.enclosing_radii(compiled.KDTree(places), probes, 2)) < ADJACENT)
