"""Gaussian sums over rows with scales: each tier from its lattice, or else from its k-d trees."""

import math
from functools import cached_property, partial

import numpy as np

from fastms._types import Floats
from fastms.core import tuning
from fastms.data.sample import Sample
from fastms.engines import costs
from fastms.engines.base import Step
from fastms.engines.images import sum_over_images
from fastms.engines.kdtree import KDTreeEngine
from fastms.engines.kernels import GAUSSIAN
from fastms.engines.local_scale import LocalScale
from fastms.engines.scaled_spline import FOR_CLIMBS, FOR_VALUES, Field, ScaledLattice, grades_of
from fastms.engines.scales import Tier, in_standard_unit
from fastms.engines.spline import ROUGHEST_VALUE, Masses, gather_masses, spread
from fastms.engines.sums import Sums, add_sums, no_sums


class ScaledLatticeEngine(KDTreeEngine):
    """A lattice for climbs alone is rougher, by up to 1e-4, and several times cheaper."""

    height_noise = 3e-6

    def __init__(self, kdtree: KDTreeEngine, lattices: list[ScaledLattice | None]) -> None:
        super().__init__(kdtree.rows, GAUSSIAN, exact=False, tiers=kdtree.tiers)
        self._kdtree, self._lattices, self.climbs_exactly = kdtree, lattices, False
        if len(lattices) == 1:
            self.lattice, self.sources_a_step = lattices[0], 0

    @classmethod
    def if_cheaper(
        cls, kdtree: KDTreeEngine, n_queries: int, climbs: bool
    ) -> ScaledLatticeEngine | None:
        fields = FOR_CLIMBS if climbs else FOR_VALUES
        lattices = [_lattice(kdtree, tier, fields, n_queries) for tier in kdtree.tiers]
        return cls(kdtree, lattices) if any(lattices) else None

    @cached_property
    def local_scale(self) -> LocalScale:
        return self._kdtree.local_scale

    def step(self, points: Floats, curved: bool, precise: bool, floors: Floats | None) -> Step:
        step = super().step(points, curved, precise, None)
        return step._replace(rate_bound=np.full(len(points), np.inf))

    def log_counts(self, points: Floats) -> Floats:
        return self._kdtree.log_counts(points)

    def sums(
        self, queries: Floats, order: int, tolerance: float, log_floors: Floats | None = None
    ) -> Sums:
        """All but `squares` and `scatter`."""
        m, d = queries.shape
        parts = [
            _read(lattice, tier.unit, queries, order) if lattice else no_sums(m, d, order)
            for tier, lattice in zip(self.tiers, self._lattices, strict=True)
        ]
        misses = [np.flatnonzero(part.kernel == 0) for part in parts]
        tolerance = min(tolerance, tuning.VALUE_TOLERANCE)
        for tier, part, missed in zip(self.tiers, parts, misses, strict=True):
            if len(missed):
                with np.errstate(divide="ignore"):
                    known = [np.log(p.kernel[missed]) - p.nearest[missed] / 2 for p in parts]
                known += [] if log_floors is None else [log_floors[missed]]
                arguments = queries[missed], order, tolerance, np.max(known, axis=0)
                plain = partial(self._sums_of, tier)
                found = sum_over_images(plain, self.rows, GAUSSIAN, *arguments)
                for values, tail in zip(part, found, strict=True):
                    values[missed] = tail
        return add_sums(parts) if len(parts) > 1 else parts[0]


def _read(lattice: ScaledLattice, unit: float, queries: Floats, order: int) -> Sums:
    """The sums are 0 where the lattice does not reach."""
    (m, d), points = queries.shape, queries / unit if unit != 1 else queries
    sums, first, second = lattice.read(points, order, ROUGHEST_VALUE)
    profile = lattice.read_profile(points) if order else np.zeros(m)
    missed = np.flatnonzero(np.isnan(sums) | ~(profile >= 0))
    for values in sums, profile, first, second:
        values[missed] = 0
    if order == 2:
        second += first[:, :, None] * first[:, None, :]
        second *= sums[:, None, None]
        np.einsum("kii->ki", second)[:] += profile[:, None]
    first *= sums[:, None]
    found = Sums(sums, profile, np.zeros(m), np.zeros(m), np.zeros(m), first, second)
    return found if unit == 1 else in_standard_unit(found, unit, d)


def _lattice(
    kdtree: KDTreeEngine, tier: Tier, fields: tuple[Field, ...], n_queries: int
) -> ScaledLattice | None:
    """The tier's, if it costs less than its k-d trees would."""
    rows, probe = kdtree.rows, tier.of(kdtree.rows.probe)
    if probe.n < 2:
        return None
    survey = costs.survey(probe.points, math.ceil(rows.n * probe.n / rows.probe.n))
    scales, d = probe.all_scales(), rows.d
    neighbours = np.minimum(survey.neighbours * scales**d, survey.n).mean()
    survey = survey._replace(neighbours=math.inf if kdtree.takes_rounds else neighbours)
    counts = np.bincount(grades_of(probe))
    octaves = [octave for field in fields for _, _, octave, _ in field.filters(counts)]
    # The bricks of an octave, as a share of the finest. Each axis has about one to spare.
    shares = (0.5 ** np.array(octaves) + survey.bricks ** (-1 / d)) ** d
    n_queries = max(n_queries, tuning.LEAST_SWEEPS * survey.n)
    if not survey.favours_lattice(n_queries, len(shares), shares.sum()):
        return None
    masses = gather_masses(rows.tiled, partial(_marks, tier, survey), survey)
    if not masses or not len(masses.keys):
        return None
    return ScaledLattice(rows.tiled, tier, survey, masses, fields)


def _marks(tier: Tier, survey: costs.Survey, block: Sample) -> Masses | None:
    rows = tier.of(block)
    return spread(
        survey, rows if rows.n else Sample(block.points[:1], np.zeros(1)), marks_only=True
    )
