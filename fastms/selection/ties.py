"""How many observations a repeated or weighted row is worth, as evidence of a mode.

Rounding puts a column on a grid, below whose step there is nothing to see. Its ties are evidence,
as the bars of a histogram are. So is a value that stands out among rows that are otherwise
distinct, such as a code for missing data. Copies and uneven weights throughout add none.
"""

import numpy as np

from fastms._types import Floats, Indices
from fastms.bandwidth.rounding import FEW_VALUES, grid_steps
from fastms.core import compiled

FEW_ROWS = 20  # so few distinct rows are taken as they stand
PROBES = 500
ADJACENT = 1.9  # in steps


def dithered(points: Floats, steps: Floats, copies: Indices) -> Floats:
    """Copies of each point, spread so that their density is linear between the nodes of the grid.

    Rows and columns draw their offsets in an order, and with signs, that their own values fix.
    """
    points = points.repeat(copies, axis=0)
    nodes = np.rint(2 * points / np.where(steps > 0, steps, np.inf)).clip(-1e15, 1e15)
    signs = np.where((nodes**3).sum(axis=0) < 0, -1, 1)
    columns = np.argsort(np.square(nodes).sum(axis=0))
    rows = np.lexsort((np.square(points).sum(axis=1), *(nodes * signs).T[columns]))
    offsets = np.empty(points.shape)
    offsets[np.ix_(rows, columns)] = np.random.default_rng(0).triangular(-1, 0, 1, points.shape)
    return points + offsets * signs * steps


def observation_weights(points: Floats, counts: Floats, thinning: Floats) -> Floats:
    """For each landmark, the weight of one independent observation."""
    repeats = counts / thinning
    if len(points) <= FEW_ROWS:
        return np.minimum(counts, 1)
    if (counts == counts[0]).all() and counts[0] <= 1:
        return counts
    if (
        (thinning == 1).all()
        and (counts == np.rint(counts)).all()
        and _fills_a_grid(points, counts)
    ):
        least = counts.min()
        return np.full(len(counts), least if (counts % least == 0).all() else 1.0)
    median, high, highest = np.quantile(repeats, [0.5, 0.9, 0.98], method="lower")
    return np.minimum(counts, thinning * high * (highest / median) ** 2)


def _fills_a_grid(points: Floats, counts: Floats) -> bool:
    """Whether a typical repeated row has a neighbour on the grid."""
    places = np.empty(points.shape)
    for number, (column, step) in enumerate(zip(points.T, grid_steps(points), strict=True)):
        levels, ranks = np.unique(column, return_inverse=True)
        if not step and len(levels) >= FEW_VALUES:
            return False
        places[:, number] = (column - levels[0]) / step if step else ranks
    repeated = places[counts > 1]
    probes = repeated[:: 1 + len(repeated) // PROBES].copy()
    return bool(np.median(compiled.enclosing_radii(compiled.KDTree(places), probes, 2)) < ADJACENT)
