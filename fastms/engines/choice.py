"""The one place where an engine is chosen."""

from copy import copy
from functools import cached_property

from fastms._types import Floats
from fastms.core import tuning
from fastms.engines.base import Engine
from fastms.engines.coreset import CoresetEngine
from fastms.engines.costs import Survey
from fastms.engines.kdtree import KDTreeEngine
from fastms.engines.kernels import Kernel
from fastms.engines.lattice import LatticeEngine
from fastms.engines.rough import RoughLatticeEngine, coarse_survey
from fastms.engines.scaled_lattice import ScaledLatticeEngine
from fastms.engines.spline import Lattice
from fastms.engines.subspace import Subspace, find_subspace


def may_use_lattice(kernel: Kernel, exact: bool, d: int) -> bool:
    return kernel.separable and not exact and d <= 3


class Engines:
    """Those of one kernel estimate. The lattice is built when first chosen."""

    def __init__(self, kdtree: KDTreeEngine) -> None:
        self.kdtree = kdtree
        self._lattice: LatticeEngine | None = None
        self._scaled: dict[bool, ScaledLatticeEngine | None] = {}  # for climbs, or for values
        self._may_spread = may_use_lattice(kdtree.kernel, kdtree.exact, kdtree.d)
        # Rows in blocks are spread at once, so that the lattice travels to the tasks.
        lattice = None if kdtree.rows.held else self.choose(kdtree.n, climbs=True).lattice
        if lattice and not kdtree.tiers:
            self.kdtree = CoresetEngine(kdtree.rows, lattice)
            self._lattice = LatticeEngine(lattice, self.kdtree)

    def choose(self, n_queries: int, climbs: bool = False) -> Engine:
        """The cheapest engine for that many evaluations, or for that many `climbs`."""
        kdtree, n = self.kdtree, self.kdtree.n
        n_queries = int(n_queries * kdtree.rows.crowding)  # a k-d tree is asked at each image too
        few_rows = tuning.SMALL_CLIMB_ROWS if climbs else tuning.SMALL_ROWS
        if not self._may_spread or (n <= few_rows and n_queries * n <= tuning.SMALL_PAIRS):
            return kdtree
        n_climbs = max(n_queries, n)
        if climbs:
            n_queries = int(n_climbs * self._steps_a_climb(n_climbs))
        if kdtree.tiers:
            return self._with_scales(n_queries, climbs) or kdtree
        sweeps = 0 if climbs else tuning.LEAST_SWEEPS
        favoured = kdtree.survey.favours_lattice(max(n_queries, sweeps * n))
        may_be_rough = climbs and (not favoured or kdtree.survey.is_thin_for(n_climbs))
        if may_be_rough and (rough := self._with_rough_steps(n_queries)):
            return rough
        if not favoured:
            return kdtree
        if self._lattice is None:
            if (masses := kdtree.masses()) and len(masses.keys):
                self._lattice = LatticeEngine(Lattice(masses, kdtree.rows.folds), kdtree)
            else:
                self._may_spread = False
        return self._lattice or kdtree

    def _with_rough_steps(self, n_steps: int) -> RoughLatticeEngine | None:
        if self.kdtree.d != 3 or not self.kdtree.sample or self.kdtree.rows.folds:
            return None
        return self._rough_steps if self._coarse_survey.favours_lattice(n_steps) else None

    @cached_property
    def _coarse_survey(self) -> Survey:
        return coarse_survey(self.kdtree)

    @cached_property
    def _rough_steps(self) -> RoughLatticeEngine | None:
        return RoughLatticeEngine.of(self.kdtree, self._coarse_survey)

    def _steps_a_climb(self, n_climbs: int) -> float:
        """Climbs on sheets are twenty times as long as in tight blobs, so a pilot decides ties."""
        if self.kdtree.tiers or not self.kdtree.sample:
            return tuning.STEPS_A_CLIMB
        favours = self.kdtree.survey.favours_lattice
        if favours(int(tuning.FEWEST_STEPS * n_climbs)) == favours(tuning.MOST_STEPS * n_climbs):
            return tuning.STEPS_A_CLIMB
        steps = self.kdtree.pilot_steps
        aided = min(tuning.SHARE_A_STEP * steps, tuning.MOST_SHARE)
        return max(steps * min(tuning.UNAIDED_CLIMBS / n_climbs + aided, 1), tuning.FEWEST_STEPS)

    def _with_scales(self, n_queries: int, climbs: bool) -> ScaledLatticeEngine | None:
        """Decided once for each use. Rows in blocks are spread once, for both."""
        kdtree = self.kdtree
        climbs &= bool(kdtree.rows.held)
        if climbs not in self._scaled:
            self._scaled[climbs] = ScaledLatticeEngine.if_cheaper(kdtree, n_queries, climbs)
        return self._scaled[climbs]

    def subspace(self) -> tuple[Subspace, Floats] | None:
        """One in which climbs would be cheaper, and the distinct rows' coordinates in it."""
        kdtree = self.kdtree
        wanted = kdtree.sample and kdtree.d > 3 and not (kdtree.climbs_exactly or kdtree.tiers)
        return (
            find_subspace(kdtree.distinct().points) if wanted and kdtree.kernel.separable else None
        )

    def without_lattice(self) -> Engines:
        other = copy(self)
        other._may_spread = False
        return other

    def rough(self) -> Engines | None:
        """The same engines, where sums off the lattice are never checked against the rows."""
        if not self.kdtree.is_approximate:
            return None
        other = copy(self)
        other.kdtree = copy(self.kdtree)
        other.kdtree.strict = False
        other._lattice = self._lattice and LatticeEngine(self._lattice.lattice, other.kdtree)
        return other
