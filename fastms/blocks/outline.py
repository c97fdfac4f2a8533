"""A bounded number of rows that stand for all of them, where the lattice does not reach.

The sums out there are mostly those of the sparse fringe, so the rows of least density are kept as
they are. The others become the means of small cells.
"""

import math
from functools import cached_property

import numpy as np

from fastms._stored import Uncached
from fastms._types import Floats
from fastms.blocks.source import joined
from fastms.blocks.weighted import Weighted, cell_means
from fastms.densities import costs
from fastms.densities.lattice import SPACING, Lattice
from fastms.densities.rows import Rows
from fastms.densities.sample import Sample
from fastms.densities.sums import sum_over

OUTLINE_ROWS = 2**18
BANDS_AN_OCTAVE = 8


class Outline(Uncached):
    """Each row of `means` stands for rows that lie within `span` of one another."""

    def __init__(self, fringe: Weighted, means: Weighted, span: float) -> None:
        self.fringe, self.means, self.span = fringe, means, span

    @cached_property
    def rows(self) -> Rows:
        return Rows(*joined([self.fringe, self.means]))

    def log_errors(self, queries: Floats) -> Floats:
        """The logarithm of a bound on the error of each Gaussian sum.

        By Hoeffding's lemma, the rows of a mean at distance r add up to between exp(−s) and
        exp(s r²) times its own term, for s = span² / 8.
        """
        if not len(self.means.points):
            return np.full(len(queries), -np.inf)
        wide = sum_over(self._shrunk_means, queries * self._shrink, None, 1, costs.STEP_TOLERANCE)
        errors = self.span**2 / 8 * (wide.kernel + wide.scatter / self._shrink**2)
        return np.log(errors) - wide.nearest / 2

    @property
    def _shrink(self) -> float:
        return math.sqrt(1 - self.span**2 / 4)

    @cached_property
    def _shrunk_means(self) -> Sample:
        return Sample(self.means.points * self._shrink, self.means.weights)


class Outliner:
    """The two halves of the reduction that gives an outline."""

    def __init__(self, lattice: Lattice) -> None:
        self.lattice, self.d, share = lattice, lattice.keys.shape[1], OUTLINE_ROWS / 2
        nodes = np.flatnonzero(lattice.masses.values)
        bands = BANDS_AN_OCTAVE * np.log2(np.maximum(lattice.values.take(nodes), 1))
        # No weight is under 1, so the mass below a level is about the most rows there can be.
        below = np.cumsum(np.bincount(bands.astype(np.int64), lattice.masses.values.take(nodes)))
        self.level = 2 ** (np.searchsorted(below, share) / BANDS_AN_OCTAVE)
        self.side = SPACING / max((share / lattice.n_occupied) ** (1 / self.d), 1)

    def of(self, rows: Rows) -> Outline:
        dense = self.lattice.read(rows.points, 0, np.inf)[0] > self.level
        weights = rows.all_weights()
        fringe = Weighted(rows.points[~dense], weights[~dense])
        return self._outline(fringe, Weighted(rows.points, weights * dense))

    def add(self, parts: list[Outline]) -> Outline:
        fringes, means = [part.fringe for part in parts], [part.means for part in parts]
        return self._outline(joined(fringes), joined(means))

    def _outline(self, fringe: Weighted, rest: Weighted) -> Outline:
        span = self.side * math.sqrt(self.d)
        return Outline(cell_means(0, fringe), cell_means(self.side, rest), span)
