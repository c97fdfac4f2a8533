"""Points with their weights, as blocks send them back to be joined."""

from typing import NamedTuple

import numpy as np

from fastms._types import Floats
from fastms.core import compiled
from fastms.densities.groups import group_means
from fastms.densities.rows import Rows
from fastms.densities.sample import fold


class Weighted(NamedTuple):
    points: Floats
    weights: Floats


def counted(rows: Rows) -> Weighted:
    """The rows of positive weight."""
    if rows.weights is None:
        return Weighted(rows.points, np.ones(rows.n))
    return Weighted(rows.points[rows.weights > 0], rows.weights[rows.weights > 0])


def folded(rows: Weighted) -> Weighted:
    """The distinct rows of positive weight, in no more memory than they need."""
    sample = fold(*rows)[0]
    return Weighted(sample.points.copy(), sample.all_weights())


def cell_means(side: float, rows: Weighted) -> Weighted:
    """The mean and the weight of the rows in each cell of a grid; with side 0, of equal rows."""
    places = compiled.group_rows(rows.points, side, rows.weights > 0)[1]
    return Weighted(*group_means(places, *rows))
