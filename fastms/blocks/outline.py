"""A bounded number of rows that stand for all of them, where the lattice does not reach.

The sums out there are mostly those of the sparse fringe, so the rows of least density are kept as
they are. The others become the means of small cells.
"""

from typing import NamedTuple

import numpy as np

from fastms._types import Floats
from fastms.blocks.source import joined
from fastms.core import compiled
from fastms.densities.lattice import SPACING, Lattice
from fastms.densities.rows import Rows

OUTLINE_ROWS = 2**18


class Weighted(NamedTuple):
    points: Floats
    weights: Floats


class Outliner:
    """The two halves of a reduction, which gives the fringe and the means."""

    def __init__(self, lattice: Lattice) -> None:
        self.lattice, share = lattice, OUTLINE_ROWS / 2
        masses = lattice.masses.values.ravel()
        heights = lattice.values.ravel()[np.flatnonzero(masses)]
        order = np.argsort(heights)
        # No weight is under 1, so the mass below a level is about the most rows there can be.
        passed = np.searchsorted(np.cumsum(masses[masses != 0][order]), share)
        self.level = heights[order[passed]] if passed < len(order) else np.inf
        parts = (share / lattice.n_occupied) ** (1 / lattice.keys.shape[1])
        self.side = SPACING / max(parts, 1)

    def of(self, rows: Rows) -> tuple[Weighted, Weighted]:
        dense, weights = (
            self.lattice.read(rows.points, 0, np.inf)[0] > self.level,
            rows.all_weights(),
        )
        fringe = Weighted(rows.points[~dense], weights[~dense])
        return cell_means(0, fringe), cell_means(self.side, Weighted(rows.points, weights * dense))

    def add(self, parts: list[tuple[Weighted, Weighted]]) -> tuple[Weighted, Weighted]:
        fringes, means = map(list, zip(*parts, strict=True))
        return cell_means(0, joined(fringes)), cell_means(self.side, joined(means))


def cell_means(side: float, rows: Weighted) -> Weighted:
    """The mean and the weight of the rows in each cell of a grid; with side 0, of equal rows."""
    places = compiled.group_rows(rows.points, side, rows.weights > 0)[1] + 1
    weights = np.bincount(places, rows.weights)[1:].astype(np.float64)
    sums = [np.bincount(places, rows.weights * column)[1:] for column in rows.points.T]
    return Weighted(np.column_stack(sums) / weights[:, None], weights)
