"""The grids to which features are rounded, below whose steps there is nothing to see."""

import numpy as np

from fastms._types import Floats

FEW_VALUES = 5  # a feature with fewer is a category, whose gaps say nothing of a resolution
REGULAR_GAPS = 0.4  # the share of a feature's gaps that must be alike for it to be on a grid


def grid_steps(points: Floats, of_category: float = 0.0) -> Floats:
    """The step to which each column is rounded, or 0."""
    steps = np.full(points.shape[1], of_category)
    for number, column in enumerate(points.T):
        with np.errstate(over="ignore", invalid="ignore"):
            if len(gaps := np.diff(np.unique(column))) >= FEW_VALUES - 1:
                step = np.partition(gaps, len(gaps) // 4)[len(gaps) // 4]
                is_regular = np.mean(np.abs(gaps - step) < 0.01 * step) >= REGULAR_GAPS
                steps[number] = step if is_regular else 0
    return steps
