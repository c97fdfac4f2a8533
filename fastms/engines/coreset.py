"""A bounded number of rows that stand for all the blocks, where their lattice does not reach.

The sums out there are mostly those of the sparse fringe, so the rows of least density are kept as
they are. The others become the means of small cells.
"""

import math
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from fastms._types import Floats
from fastms.core import tuning
from fastms.data.rows import Rows, deduplicated
from fastms.data.sample import Sample
from fastms.engines.kdtree import KDTreeEngine
from fastms.engines.kernels import GAUSSIAN
from fastms.engines.spline import SPACING, Lattice
from fastms.engines.summary import summarise
from fastms.engines.sums import Sums, sum_over

BANDS_AN_OCTAVE = 8


class Coreset(NamedTuple):
    fringe: Sample
    means: Sample


class CoresetEngine(KDTreeEngine):
    """A sum that the coreset may miss by too much takes a round, unless it is not `strict`."""

    is_approximate = True

    def __init__(self, rows: Rows, lattice: Lattice) -> None:
        super().__init__(rows, GAUSSIAN, exact=False)
        self._lattice, share = lattice, tuning.CORESET_ROWS / 2
        nodes = np.flatnonzero(lattice.masses.values)
        bands = BANDS_AN_OCTAVE * np.log2(np.maximum(lattice.values.take(nodes), 1))
        # No weight is under 1, so the mass below a level is about the most rows there can be.
        below = np.cumsum(np.bincount(bands.astype(np.int64), lattice.masses.values.take(nodes)))
        self._level: float = 2 ** (np.searchsorted(below, share) / BANDS_AN_OCTAVE)
        self.stores_rows = rows.n <= tuning.CORESET_ROWS
        if self.stores_rows:
            self._level = math.inf
        self._side = SPACING / max((share / lattice.n_occupied) ** (1 / self.d), 1)
        self._found: list[Coreset] = []  # once found, copies share it and it travels to tasks

    def _plain_sums(
        self, queries: Floats, order: int, tolerance: float, log_floors: Floats | None
    ) -> Sums:
        sums = sum_over(self._kept, queries, GAUSSIAN, order, tolerance)
        if self.strict and self._coreset.means.n:
            known = sums.log_counts()[0]
            known = known if log_floors is None else np.maximum(known, log_floors)
            log_allowed = known + math.log(tuning.APPROXIMATION_TOLERANCE)
            if len(unsure := np.flatnonzero(self._log_errors(queries) > log_allowed)):
                full = super()._plain_sums(queries[unsure], order, tolerance, None)
                for values, better in zip(sums, full, strict=True):
                    values[unsure] = better
        return sums

    def covering_points(self) -> Floats:
        return self._kept.points

    def exported(self) -> dict[str, Any]:
        return super().exported() if self.stores_rows else self._summary

    @cached_property
    def _summary(self) -> dict[str, Any]:
        lattice = {"survey": tuple(self.survey), "masses": tuple(self._lattice.masses)}
        return {"form": "summary", **summarise(self.rows), **lattice}

    @property
    def _coreset(self) -> Coreset:
        if not self._found:
            of_block = partial(_coreset_of, self._lattice, self._level, self._side)
            self._found.append(self.rows.source.reduce(of_block, partial(_add, self._side)))
        return self._found[0]

    @cached_property
    def _kept(self) -> Sample:
        return Sample.joined(list(self._coreset))

    def _log_errors(self, queries: Floats) -> Floats:
        """The logarithm of a bound on the error of each sum.

        By Hoeffding's lemma, the rows of a mean at distance r add up to between exp(−s) and
        exp(s r²) times its own term, where 8 s is the squared diagonal of a cell.
        """
        s, shrink, means = self._bound
        wide = sum_over(means, queries * shrink, GAUSSIAN, 1, tuning.STEP_TOLERANCE)
        return np.log(s * (wide.kernel + wide.scatter / shrink**2)) - wide.nearest / 2

    @cached_property
    def _bound(self) -> tuple[float, float, Sample]:
        s, means = self._side**2 * self.d / 8, self._coreset.means
        shrink = math.sqrt(1 - 2 * s)
        return s, shrink, Sample(means.points * shrink, means.weights)


def _coreset_of(lattice: Lattice, level: float, side: float, block: Sample) -> Coreset:
    dense = lattice.read(block.points, 0, np.inf)[0] > level
    means = Sample(block.points, block.all_weights() * dense).cell_means(side)
    return Coreset(block.take(np.flatnonzero(~dense)), means)


def _add(side: float, parts: list[Coreset]) -> Coreset:
    fringes, means = map(list, zip(*parts, strict=True))
    return Coreset(deduplicated(fringes), Sample.joined(means).cell_means(side))
