"""The coarse lattice of `rough.py`, cut down to what compiled runs of steps read.

Climbs stay near the rows, and a step that the lattice cannot give is summed over the rows instead.
So the lattice has a thin margin, and leaves out the far tails.
"""

from typing import Any

from fastms.data.sample import Sample
from fastms.engines import costs
from fastms.engines.kdtree import KDTreeEngine
from fastms.engines.rough import DEVIATION, RoughLatticeEngine
from fastms.engines.spline import ROUGHEST_STEP, Lattice, spread

MARGIN_CELLS = 2  # a little over one bandwidth


class CoarseLattice(Lattice):
    """Each brick is smoothed from the next ones alone, which reach nine bandwidths."""

    def limits(self, roughest: float) -> tuple[float, float, float]:
        high, _, roughest = super().limits(roughest)
        return high, 1e-11 * self.peak, roughest


class CoarseRunEngine(RoughLatticeEngine):
    climbs_singly = True

    @classmethod
    def of(cls, kdtree: KDTreeEngine, survey: costs.Survey) -> CoarseRunEngine | None:
        """None if the rows need too many bricks."""
        rows = kdtree.distinct()
        masses = spread(survey, Sample(DEVIATION * rows.points, rows.weights))
        if not masses or not len(masses.keys):
            return None
        lattice = CoarseLattice(masses, None, DEVIATION, MARGIN_CELLS, reach=1)
        del lattice.masses, lattice.occupied  # steps read only the values
        return cls(kdtree, lattice)

    def _coarse_spline(self) -> tuple[Any, ...]:
        coarse = self.coarse
        return coarse.bricks, coarse.values, coarse.limits(ROUGHEST_STEP), DEVIATION
