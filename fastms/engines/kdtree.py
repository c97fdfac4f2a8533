"""Sums over k-d trees of the rows and the queries, as in Gray and Moore's dual-tree method.

Nodes that add less than a set share of a sum are dropped. At the least share this is the direct
float64 sum. It serves every kernel and dimension, and is what other engines fall back on.
"""

import math
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np

from fastms._stored import Uncached
from fastms._types import Floats, Indices, Mask
from fastms.core import compiled, tuning
from fastms.data.rows import Rows
from fastms.data.sample import Sample
from fastms.data.source import joined, total, unchanged
from fastms.engines import costs
from fastms.engines.base import Climbs, Engine, Limits, Local, Run, Step
from fastms.engines.crowded import crowded_sums, is_crowded
from fastms.engines.images import sum_over_images, window_sums_over_images
from fastms.engines.kernels import Kernel
from fastms.engines.local_scale import LocalScale
from fastms.engines.scales import EVERY_SCALE, Tier, sum_over_bands, tiers_of
from fastms.engines.spline import Masses, gather_masses, spread
from fastms.engines.sums import Sums, add_sums, reciprocal, sum_over


class KDTreeEngine(Uncached, Engine):
    is_approximate = False  # it has rough sums, for a copy that is not `strict`
    strict = True
    stores_rows = True  # or a reference to them, and not a summary

    def __init__(
        self, rows: Rows, kernel: Kernel, exact: bool, n: int = 0, tiers: list[Tier] | None = None
    ) -> None:
        """`n` is given if the rows stand for more, and `tiers` if they are known."""
        self.tiers, self.widest = tiers or tiers_of(rows), rows.widest
        self.rows, self.kernel, self.exact = rows, kernel, exact
        self.n = self.sources_a_step = n or rows.n
        self.d, self.unit, self.smoothness = rows.d, kernel.deviation(rows.d), kernel.smoothness
        self.sample = None if n else rows.held  # all the rows, if they are in memory
        self.climbs_exactly = exact or self.n <= tuning.SMALL_CLIMB_ROWS
        self.has_jacobian = self.d <= compiled.JACOBIAN_FEATURES
        self.log_normaliser = math.log(rows.total_weight) + kernel.log_integral(self.d)

    def evaluate(self, points: Floats, order: int, share: float | None = None) -> Local:
        sums = self._values(points, order, self.tolerance(len(points), share))
        log_density = self._log_density(sums)
        if order == 0:
            return Local(log_density)
        kernel, inverse = self.kernel, reciprocal(sums.kernel)
        gradient = sums.first * (kernel.a * inverse)[:, None]
        shift = gradient
        if self.tiers or not kernel.separable:
            shift = sums.first * reciprocal(sums.profile)[:, None]
        if order == 1:
            return Local(log_density, shift, gradient)
        hessian = sums.second
        hessian *= (kernel.b * inverse)[:, None, None]
        hessian -= gradient[:, :, None] * gradient[:, None, :]
        np.einsum("kii->ki", hessian)[:] -= (kernel.a * sums.profile * inverse)[:, None]
        return Local(log_density, shift, gradient, hessian)

    def step(self, points: Floats, curved: bool, precise: bool, floors: Floats | None) -> Step:
        exact = precise or self.climbs_exactly
        if floors is not None:
            floors = floors + (self.log_normaliser - 0.1)  # a long step may lose a little height
        tolerance = tuning.EXACT_TOLERANCE if exact else tuning.STEP_TOLERANCE
        sums = self.sums(points, 1 + curved, tolerance, floors)
        inverse = reciprocal(sums.profile)
        shift, jacobian = sums.first * inverse[:, None], None
        if curved:
            jacobian = sums.second
            jacobian *= (self.kernel.b / self.kernel.a * inverse)[:, None, None]
            jacobian -= np.eye(self.d)
            # A compact kernel's term needs another sum. It vanishes with the shift, at a mode.
            if self.kernel.separable:
                # With scales it needs one too. This stand-in changes only the pace along the path.
                slope = sums.first * reciprocal(sums.kernel)[:, None] if self.tiers else shift
                jacobian -= shift[:, :, None] * slope[:, None, :]
        bounds = self.kernel.rate_bounds(sums.scatter * inverse)
        return Step(self._log_density(sums), shift, bounds, jacobian)

    def log_heights(self, points: Floats) -> Floats:
        if self.exact or self.kernel.support < math.inf:
            return self.evaluate(points, 0).log_density
        lowest = math.log(1e-6 / tuning.VALUE_TOLERANCE) - self.d * math.log(self.widest)
        return self.above(points, lowest - self.log_normaliser)

    def above(self, points: Floats, log_level: float) -> Floats:
        """A Gaussian estimate's log f. Below the level, f may be off by as much as at it."""
        floors = np.full(len(points), log_level + self.log_normaliser)
        return self._log_density(self.sums(points, 0, self.tolerance(len(points), None), floors))

    @cached_property
    def climbs_singly(self) -> bool:
        """Unless windows are crowded, a step costs less than finding their rows."""
        plain = self.kernel.separable and not (self.tiers or self.climbs_exactly)
        if not (plain and self.sample and self.d <= compiled.NEIGHBOURHOOD_FEATURES):
            return False
        rows = self.distinct()
        masses = rows.window_sums(self._pilot, 5.0)[:, -1]
        return bool(np.median(masses) <= tuning.RUN_WINDOW * rows.total_weight / rows.n)

    @cached_property
    def pilot_steps(self) -> float:
        """The mean length of a few Gaussian climbs. One that is too crowded counts as long."""
        climbs, rows = Climbs.starting(self._pilot), np.arange(len(self._pilot))
        run = Run(tuning.MOST_STEPS, tuning.MOST_STEPS)
        steps = self.climb(climbs, rows, False, run, tuning.PILOT_LIMITS)
        arrived = climbs.paces == compiled.Pace.ARRIVED
        return float(np.where(arrived, steps, np.maximum(steps, 2 * tuning.STEPS_A_CLIMB)).mean())

    @cached_property
    def _pilot(self) -> Floats:
        """A few rows, whatever their order."""
        points = self.distinct().points
        draws, count = compiled.hash_rows(points), min(tuning.WINDOW_PROBES, len(points))
        rows = np.argpartition(draws, count - 1)[:count]
        return points[rows[np.argsort(draws[rows])]]

    def climb(
        self,
        climbs: Climbs,
        rows: Indices,
        precise: bool,
        run: Run,
        limits: Limits,
        radius: float = 0,
    ) -> np.ndarray:
        rough = tuning.FINE_STEP_TOLERANCE if self.d <= 3 else tuning.STEP_TOLERANCE
        dropped = tuning.EXACT_TOLERANCE if precise else rough
        sums = self.log_normaliser, dropped, tuning.MOST_COPIED_ROWS
        coarse = None if precise else self._coarse_spline()
        kdtree = self.distinct().kdtree
        return compiled.climb_in_runs(kdtree, climbs, rows, run, limits, *sums, radius, coarse)

    def _coarse_spline(self) -> tuple[Any, ...] | None:
        """That which rough steps are read from, as `climb_in_runs` takes it."""
        return None

    def log_counts(self, points: Floats) -> Floats:
        return np.array(self.sums(points, 0, self.tolerance(len(points), None)).log_counts())

    def kernel_scales(self, points: Floats) -> Floats:
        """The root of Σ w k over Σ w k s⁻², or 1 for an empty window."""
        if not self.tiers:
            return np.ones(len(points))
        sums = self.sums(points, 1, self.tolerance(len(points), None))
        steep = sums.profile if self.kernel.separable else sums.profile - sums.scatter
        return np.sqrt(sums.kernel * reciprocal(steep)).clip(1, self.widest)

    @cached_property
    def local_scale(self) -> LocalScale:
        return LocalScale.of(self.rows, self.tiers)

    def inexact(self, points: Floats) -> Mask:
        return np.ones(len(points), bool)

    def window_sums(self, queries: Floats, radius: float) -> Floats:
        def plain(points: Floats) -> Floats:
            return self.rows.ask(partial(_window_sums, points, radius), total, len(points))

        return window_sums_over_images(plain, self.rows, queries, radius)

    def subsamples(self) -> Iterator[tuple[Sample, float]]:
        for level in range(12 if self.kernel.separable and not self.tiers else 0, 0, -1):
            size = self.rows.n_distinct / tuning.SUBSAMPLE_RATIO**level
            if size >= tuning.LEAST_SUBSAMPLE:
                yield self.rows.subsample(share := size / self.rows.total_weight), share

    def sums(
        self, queries: Floats, order: int, tolerance: float, log_floors: Floats | None = None
    ) -> Sums:
        """`log_floors` are lower bounds on the logs of the sums."""
        arguments = queries, order, tolerance, log_floors
        return sum_over_images(self._plain_sums, self.rows, self.kernel, *arguments)

    def _plain_sums(
        self, queries: Floats, order: int, tolerance: float, log_floors: Floats | None
    ) -> Sums:
        """Those that take no notice of walls."""
        return self._sums_of(EVERY_SCALE, queries, order, tolerance, log_floors)

    def _sums_of(
        self, tier: Tier, queries: Floats, order: int, tolerance: float, log_floors: Floats | None
    ) -> Sums:
        over = partial(sum_over_bands, self.widest, tier) if self.tiers else sum_over

        def one_round(batch: slice) -> Sums:
            floors = None if log_floors is None else log_floors[batch]
            arguments = queries[batch], self.kernel, order, tolerance, floors
            of_block = partial(_sums, over, self.rows.total_weight, *arguments)
            return self.rows.ask(of_block, add_sums, len(arguments[0]), not self.is_approximate)

        size = max(tuning.BATCH_VALUES // (5 + self.d**order), 1)  # for what blocks send back
        if self.rows.held or len(queries) <= size:
            return one_round(slice(None))
        return joined([one_round(slice(at, at + size)) for at in range(0, len(queries), size)])

    @cached_property
    def rippled(self) -> bool:
        """Whether the rows lie on a grid that the kernel does not smooth away."""
        probe = self.rows.probe.points
        gaps = np.diff(np.sort(probe[np.argsort(compiled.hash_rows(probe))[:256]], axis=0), axis=0)
        steps = gaps.min(axis=0, where=gaps > 1e-9, initial=np.inf) / self.unit
        return bool(((steps >= self.kernel.ripple_spacing) & (steps <= 6)).any())

    @cached_property
    def survey(self) -> costs.Survey:
        survey = costs.survey(self.rows.probe.points, self.n)
        return survey._replace(neighbours=math.inf) if self.takes_rounds else survey

    @property
    def takes_rounds(self) -> bool:
        """Those cost so much more than sums in memory that any lattice that fits is cheaper."""
        return not self.rows.held and self.n > tuning.PROBE_ROWS

    def masses(self) -> Masses | None:
        """The rows spread on a lattice, or None if they need too many bricks."""
        return gather_masses(self.rows.source, partial(spread, self.survey), self.survey)

    def distinct(self) -> Sample:
        """The distinct rows of positive weight, in memory."""
        self._check_fits()
        return _in_range((self.rows.held or self.rows.gathered()).distinct[0])

    def every_row(self, purpose: str) -> Sample:
        self.check_has_rows(purpose)
        self._check_fits()
        return self.rows.source.reduce(unchanged, Sample.joined, self.n)

    def check_has_rows(self, purpose: str) -> None:
        if self.rows.held and not self.sample:
            raise ValueError(
                f"{purpose} needs the rows, but this model was loaded from a pickle that keeps "
                "only a summary of them. Fit on the rows again with this model's bandwidth_."
            )

    def _check_fits(self) -> None:
        if not self.rows.held and self.rows.n * self.d > tuning.GATHERED_VALUES:
            raise TypeError(
                "This needs the rows of the density in memory, but it was fitted on a large Dask "
                "array or memory map. Fit it on np.array(X) if that fits."
            )

    def covering_points(self) -> Floats:
        """Enough of the rows to find every mode from."""
        return (self.rows.held or self.distinct()).points

    def exported(self) -> dict[str, Any]:
        """The rows, as a pickle holds them."""
        if (dataset := self.rows.dataset) and (arrays := dataset.source.reference()):
            scan = dataset.scan._replace(tally=tuple(dataset.tally))  # type: ignore[arg-type]
            return {"form": "dask", **arrays, "scan": tuple(scan)}
        rows = self.rows.held or self.rows.gathered()
        return {
            "form": "rows",
            "points": rows.points,
            "weights": rows.weights,
            "scales": rows.scales,
        }

    def _values(self, points: Floats, order: int, tolerance: float) -> Sums:
        has_moments = self.kernel.support == 1 and self.d <= 3 and self.sample and not self.tiers
        if (
            has_moments
            and not self.rows.folds
            and tolerance > tuning.EXACT_TOLERANCE
            and is_crowded(self.distinct(), points, self.kernel)
        ):
            return crowded_sums(self.distinct(), points, self.kernel, order, tolerance)
        return self.sums(points, order, tolerance)

    def tolerance(self, n_queries: int, share: float | None) -> float:
        small = n_queries * self.n <= tuning.SMALL_PAIRS
        if self.exact or (small and (share is None or self.n <= tuning.SMALL_ROWS)):
            return tuning.EXACT_TOLERANCE
        return share or tuning.VALUE_TOLERANCE

    def _log_density(self, sums: Sums) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(sums.kernel) - sums.nearest / 2 - self.log_normaliser


def _in_range(sample: Sample) -> Sample:
    if sample.largest >= 1e150:
        raise ValueError("The bandwidth is too small: X spans more than 1e150 of them.")
    return sample


def _sums(
    over: Callable[..., Sums],
    total_weight: float,
    queries: Floats,
    kernel: Kernel,
    order: int,
    tolerance: float,
    log_floors: Floats | None,
    sample: Sample,
) -> Sums:
    """A block may drop its own share of what the whole sum may."""
    if log_floors is not None:
        log_floors = log_floors + math.log(min(sample.total_weight / total_weight, 1))
    return over(_in_range(sample), queries, kernel, order, tolerance, log_floors)


def _window_sums(queries: Floats, radius: float, sample: Sample) -> Floats:
    return _in_range(sample).window_sums(queries, radius)
