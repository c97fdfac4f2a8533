"""The kernel density estimate in standard coordinates, where the narrowest kernel's width is 1."""

import math
from copy import copy
from functools import cached_property, partial
from typing import Any

import numpy as np

from fastms._stored import Uncached
from fastms._types import Floats, Mask
from fastms.core import tuning
from fastms.data.dataset import Dataset, Tally
from fastms.data.rows import Rows
from fastms.data.sample import Sample, as_rows
from fastms.densities.confined import ConfinedEngine
from fastms.densities.frame import Frame
from fastms.densities.frames import frame_on
from fastms.densities.space import Space
from fastms.densities.standard import StandardDensity
from fastms.densities.vectors import norms
from fastms.engines.base import Engine, Local
from fastms.engines.choice import Engines
from fastms.engines.kdtree import KDTreeEngine
from fastms.engines.kernels import Kernel
from fastms.engines.local_scale import LocalScale
from fastms.engines.subspace import Subspace


class KernelEstimate(Uncached, StandardDensity):
    """`count_unit` is the number of observations that a weight of 1 in the rows stands for."""

    has_counts = True

    def __init__(self, frame: Frame, kdtree: KDTreeEngine, count_unit: float = 1.0) -> None:
        self.frame, self.engines, self.count_unit = frame, Engines(kdtree), count_unit
        self.rows, self.sample, self.d = kdtree.rows, kdtree.sample, kdtree.d
        self.kernel, self.exact, self.log_normaliser = (
            kdtree.kernel,
            kdtree.exact,
            kdtree.log_normaliser,
        )
        self.smoothness, self.detail = self.kernel.smoothness, self.kernel.detail
        # On a sphere the engines' weights also make up for the integrals of wider kernels.
        self.is_reweighed = self.rows.widest > 1 and frame.dimension < self.d
        self.total_weight = self.rows.total_weight
        if self.is_reweighed:
            self.total_weight = self.rows.source.reduce(partial(_weigh, frame), math.fsum)
            self.frame = copy(frame)
            self.frame.log_volume += math.log(self.total_weight / self.rows.total_weight)

    @classmethod
    def fit(
        cls,
        dataset: Dataset,
        bandwidth: Any,
        kernel: Kernel,
        exact: bool,
        space: Space | None = None,
    ) -> KernelEstimate:
        """At a checked bandwidth. It copies rows that are held."""
        probe = dataset.probe.counted().points
        probe, space = probe if len(probe) else dataset.pivot[None], space or Space.plain(dataset.d)
        frame = frame_on(space, probe, bandwidth, dataset.narrowest, kernel)
        return cls.in_frame(dataset, frame, kernel, exact)

    @classmethod
    def in_frame(
        cls, dataset: Dataset, frame: Frame, kernel: Kernel, exact: bool
    ) -> KernelEstimate:
        tally = dataset.tally
        lightest, heaviest = tally.as_counts(np.array([tally.lightest, tally.heaviest]))
        unit = float(max(lightest, 1e-100 * heaviest))  # the lightest, unless sums would overflow
        narrowest = dataset.narrowest if dataset.narrowest < dataset.widest else None
        transform = partial(_standardised, frame, tally, unit, narrowest)
        rows = Rows.transformed(dataset, transform, len(frame.origin))
        rows.folds = frame.folds
        if rows.crowding > tuning.MOST_IMAGES:
            raise ValueError(
                "The kernel is so wide, for so many periods or bounds, that each row would have "
                f"about {rows.crowding:.2g} images. Use a smaller bandwidth, or fewer of those."
            )
        return cls(frame, KDTreeEngine(rows, kernel, bool(exact)), unit)

    def of(self, points: Floats, weights: Floats | None) -> KernelEstimate:
        """An estimate of other standard rows, with this kernel."""
        kdtree = KDTreeEngine(Rows.of(points, weights), self.kernel, self.exact)
        return KernelEstimate(Frame.identity(points.shape[1]), kdtree, self.count_unit)

    def evaluate(self, points: Floats, order: int, share: float | None = None) -> Local:
        of_sums = partial(self.engines.choose(len(points)).evaluate, share=share)
        return self.frame.local(of_sums, as_rows(points), order)

    def evaluate_directly(self, points: Floats, order: int, share: float | None = None) -> Local:
        of_sums = partial(self.engines.kdtree.evaluate, share=share)
        return self.frame.local(of_sums, as_rows(points), order)

    def log_heights(self, points: Floats, log_level: float) -> Floats:
        engine = self.engines.choose(len(points))
        if engine.lattice or self.kernel.support < math.inf:
            return super().log_heights(points, log_level)
        return self.engines.kdtree.above(points, log_level - 3)

    def inexact(self, points: Floats) -> Mask:
        return self.engines.choose(len(points)).inexact(self.frame.wrap(points))

    def engine(self, n_climbs: int) -> Engine:
        engine = self.engines.choose(n_climbs, climbs=True)
        return engine if self.frame.is_flat else ConfinedEngine(engine, self.frame)

    def masses(self, block: Sample) -> Floats:
        """The weights of a block of standard rows, which add up to `total_weight`."""
        return _masses(self.frame, block)

    @property
    def local_scale(self) -> LocalScale:
        return self.engines.kdtree.local_scale

    def kernel_scales(self, points: Floats) -> Floats:
        return self.engines.kdtree.kernel_scales(as_rows(points))

    def overreach(self, points: Floats, shifts: Floats, moves: Floats) -> Floats:
        """A narrow kernel may be as much nearer than the mass as it is narrower."""
        limits = 1 + norms(shifts) / (2 * self.engines.kdtree.widest)
        return norms(moves) / (self.local_scale(points) * limits)

    @cached_property
    def reduced(self) -> Reduced | None:
        found = self.engines.subspace() if self.frame.is_flat else None
        return found and Reduced(self, *found)

    def for_queries(self, n_queries: int) -> KernelEstimate:
        """The same, for a caller that will ask only so often, which may not repay a lattice."""
        repays = self.d <= 3 and self.engines.kdtree.survey.favours_lattice(n_queries)
        return self if repays else self.without_lattice()

    def without_lattice(self) -> KernelEstimate:
        """The same, for a few climbs that would not repay spreading the rows."""
        other = copy(self)
        other.engines = self.engines.without_lattice()
        return other

    def loaded(self) -> KernelEstimate | None:
        """The same in memory, if the rows are few and each step of a climb would be a round."""
        if self.rows.held or self.engine(self.rows.n).lattice or not (rows := self.rows.loaded()):
            return None
        other = copy(self)
        other.rows, other.sample = rows, rows.held
        other.engines = Engines(KDTreeEngine(rows, self.kernel, self.exact))
        return other

    def rough(self) -> KernelEstimate:
        if (engines := self.engines.rough()) is None:
            return self
        other = copy(self)
        other.engines = engines
        return other

    def log_counts(self, points: Floats) -> tuple[Floats, float]:
        logs = self.engines.choose(len(points)).log_counts(as_rows(self.frame.wrap(points)))
        return logs + math.log(self.count_unit), self.kernel.deviation(self.frame.dimension)

    def covering_points(self, known: Floats) -> Floats:
        return self.engines.kdtree.covering_points()

    def exported(self) -> dict[str, Any]:
        return {
            "kind": "estimate",
            "frame": self.frame.exported(),
            "kernel": self.kernel.name,
            "exact": self.exact,
            "count_unit": self.count_unit,
            "rows": self.engines.kdtree.exported(),
        }


class Reduced:
    """A Gaussian estimate whose rows lie in a subspace, as `density` in its coordinates."""

    def __init__(self, full: KernelEstimate, subspace: Subspace, distinct_inside: Floats) -> None:
        assert full.sample
        # Not `full` itself, which holds this object: a cycle would keep the rows in memory.
        self._full, self._subspace = full.engines.kdtree, subspace
        places = full.sample.distinct[1]
        inside = distinct_inside[places]
        inside[places < 0] = self.project(full.sample.points[places < 0])
        self.density = full.of(inside, full.sample.weights)

    def project(self, points: Floats) -> Floats:
        """Points that climb as these do. From far across it, the rows' small offsets matter."""
        inside, gaps2 = self._subspace.project(points)
        if len(far := np.flatnonzero(gaps2 > 1)):
            stepped = points[far] + self._full.evaluate(points[far], 1).shift
            inside[far] = self._subspace.project(stepped)[0]
        return inside

    def lift(self, inside: Floats) -> tuple[Floats, Floats]:
        """The highest point of the full estimate across each of these, and its log density."""
        points = self._subspace.lift(inside)
        points += self._subspace.across(
            self._full.evaluate(points, 1, tuning.EXACT_TOLERANCE).shift
        )
        return points, self._full.evaluate(points, 0, tuning.EXACT_TOLERANCE).log_density


def _standardised(
    frame: Frame, tally: Tally, unit: float, narrowest: float | None, block: Sample
) -> Sample:
    """`narrowest` is None if the scales are all the same, so that the frame says it all."""
    weights = None if block.weights is None else tally.as_counts(block.weights) / unit
    with np.errstate(over="ignore"):  # only a row of weight 0 can be so wide
        scales = None if narrowest is None or block.scales is None else block.scales / narrowest
    standard = Sample(frame.to_standard(block.points), weights, block.start, scales)
    if (factors := _weight_factors(frame, standard)) is not None:
        standard.weights = standard.all_weights() * factors
    return standard


def _weight_factors(frame: Frame, block: Sample) -> Floats | None:
    if block.scales is None:
        return None
    return frame.weight_factors(np.where(block.all_weights() > 0, block.scales, 1))


def _masses(frame: Frame, block: Sample) -> Floats:
    factors = _weight_factors(frame, block)
    return block.all_weights() if factors is None else block.all_weights() / factors


def _weigh(frame: Frame, block: Sample) -> float:
    return float(_masses(frame, block).sum())
