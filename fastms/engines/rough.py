"""The k-d tree, with the rough steps of its climbs read from a coarse lattice.

A step may miss by more than a value, so a wider spacing serves it. In three dimensions that takes
as little as a fifth of the bricks, and fits where the fine lattice does not. Values, and the
precise steps that place a mode, still come from the tree. Climbs stay near the rows, so the
lattice has a thin margin and leaves out the far tails.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastms._types import Floats
from fastms.core import tuning
from fastms.data.sample import Sample
from fastms.engines import costs
from fastms.engines.base import Step
from fastms.engines.kdtree import KDTreeEngine
from fastms.engines.spline import ROUGHEST_STEP, Lattice, spread

# Of the kernel, in the lattice's coordinates. Shifts then miss by under 1e-4 of it, as the tree's
# do. At 0.5 they would miss by 2e-3.
DEVIATION = 0.6
MARGIN_CELLS = 2  # a little over one bandwidth


class CoarseLattice(Lattice):
    """Each brick is smoothed from the next ones alone, which reach nine bandwidths."""

    def limits(self, roughest: float) -> tuple[float, float, float]:
        high, _, roughest = super().limits(roughest)
        return high, 1e-11 * self.peak, roughest


def coarse_survey(kdtree: KDTreeEngine) -> costs.Survey:
    """The bricks of the coarse lattice, and the neighbours that it would save a step."""
    survey = costs.survey(DEVIATION * kdtree.rows.probe.points, kdtree.n)
    return survey._replace(neighbours=kdtree.survey.neighbours - tuning.ROUGH_STEP_ROWS)


class RoughLatticeEngine(KDTreeEngine):
    climbs_singly, steps_a_look = True, tuning.LATTICE_STEPS_A_LOOK

    def __init__(self, kdtree: KDTreeEngine, coarse: Lattice) -> None:
        super().__init__(kdtree.rows, kdtree.kernel, kdtree.exact)
        self.coarse = coarse

    @classmethod
    def of(cls, kdtree: KDTreeEngine, survey: costs.Survey) -> RoughLatticeEngine | None:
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

    def step(self, points: Floats, curved: bool, precise: bool, floors: Floats | None) -> Step:
        if precise:
            return super().step(points, curved, precise, floors)
        sums, shift, jacobian = self.coarse.read(DEVIATION * points, 1 + curved, ROUGHEST_STEP)
        step = Step(
            np.log(sums) - self.log_normaliser,
            DEVIATION * shift,
            np.full(len(points), np.inf),
            DEVIATION**2 * jacobian if curved else None,
        )
        if len(missed := np.flatnonzero(np.isnan(sums))):
            tails = super().step(points[missed], curved, precise, None)
            for values, tail in zip(step, tails, strict=True):
                if values is not None:
                    values[missed] = tail
        return step

    def subsamples(self) -> Iterator[tuple[Sample, float]]:
        """None: a step on the lattice costs less."""
        return iter(())
