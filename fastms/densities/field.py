"""A kernel estimate in standard coordinates, where the bandwidth is 1: the one door to the sums.

For the Gaussian, ∇S = Σ w g (x − q) and ∇²S = Σ w g ((x − q)(x − q)ᵀ − I). For (1 − u²)ᵖ,
∇S = 2p Σ w g (x − q) and ∇²S = 4p(p − 1) Σ w h (x − q)(x − q)ᵀ − 2p Σ w g I. The shift is always
Σ w g (x − q) / Σ w g.
"""

import math
from functools import cached_property
from typing import Any

import numpy as np

from fastms._stored import Stored
from fastms._types import Floats
from fastms.core import threads
from fastms.densities import costs
from fastms.densities.frame import Frame
from fastms.densities.kernels import Kernel, kernel_named
from fastms.densities.lattice import ROUGHEST_STEP, ROUGHEST_VALUE, Lattice
from fastms.densities.parabolas import is_crowded, parabola_sums
from fastms.densities.protocol import Density, Local
from fastms.densities.rows import Rows, unpacked
from fastms.densities.sample import as_counts, as_rows
from fastms.densities.subspace import Subspace, find_subspace
from fastms.densities.sums import Sums


class KernelField(Stored, Density):
    """`count_unit` is the number of observations that a weight of 1 in `rows` stands for."""

    def __init__(self, rows: Rows, count_unit: float, kernel: Kernel, exact: bool) -> None:
        self.rows = rows
        self.count_unit = count_unit
        self.kernel = kernel
        self.exact = exact
        self.n_features_in_ = rows.d

    @property
    def length_scale(self) -> float:
        return 1.0

    @property
    def points(self) -> Floats:
        return self.rows.points

    @property
    def total_weight(self) -> float:
        """The number of observations."""
        return self.rows.total_weight * self.count_unit

    @cached_property
    def log_normaliser(self) -> float:
        """log S − log f, for S the sum over `rows`."""
        return math.log(self.rows.total_weight) + self.kernel.log_integral(self.rows.d)

    def with_rows(self, rows: Rows) -> "KernelField":
        return KernelField(rows, self.count_unit, self.kernel, self.exact)

    def standardised(self) -> tuple[Frame, Density]:
        return Frame(np.zeros(self.rows.d), np.ones(self.rows.d)), self

    def evaluate(self, points: Floats, order: int) -> Local:
        points = as_rows(points)
        if lattice := self.lattice_unless_small(len(points)):
            return self.read(lattice, points, order, ROUGHEST_VALUE)
        return self.direct(points, order, self._tolerance(len(points)))

    def counts(self, points: Floats) -> tuple[Floats, Floats]:
        """log Σ w k and log Σ w k², for weights as counts and a kernel of height 1."""
        points, logs = as_rows(points), np.full((2, len(points)), np.nan)
        if lattice := self.lattice_unless_small(len(points)):
            logs[0] = np.log(lattice.read(points, 0, ROUGHEST_VALUE)[0])
            logs[1] = np.log(lattice.of_squares.read(points, 0, ROUGHEST_STEP)[0])
        if len(missed := np.flatnonzero(np.isnan(logs).any(axis=0))):
            tolerance = self._tolerance(len(missed))
            sums = self.rows.sums(points[missed], self.kernel.power, 0, tolerance)
            logs[:, missed] = sums.log_counts()
        logs += math.log(self.count_unit)
        return logs[0], logs[1]

    def is_small(self, n_queries: int) -> bool:
        """Whether that many queries take the direct float64 sum."""
        return self.rows.n <= costs.SMALL_ROWS and n_queries * self.rows.n <= costs.SMALL_PAIRS

    def lattice_unless_small(self, n_queries: int) -> Lattice | None:
        return None if self.is_small(n_queries) else self.lattice_for(n_queries)

    def lattice_for(self, n_queries: int) -> Lattice | None:
        """The lattice, if it is the cheaper way to answer that many queries."""
        possible = self.kernel.power is None and self.rows.d <= 3 and not self.exact
        return self._lattice if possible and self.rows.survey.favours_lattice(n_queries) else None

    @cached_property
    def reduced(self) -> "Reduced | None":
        """The same estimate in fewer dimensions, if its rows allow it and a climb would gain."""
        rows = self.rows
        wanted = rows.in_memory and rows.d > 3 and rows.n > costs.SMALL_CLIMB_ROWS
        if not wanted or self.exact or self.kernel.power:
            return None
        found = find_subspace(rows.folded[0].points)
        return Reduced(self, *found) if found else None

    def read(self, lattice: Lattice, points: Floats, order: int, roughest: float) -> Local:
        """From the lattice, and from the direct sum where the lattice does not reach."""
        totals, slopes, bends = lattice.read(points, order, roughest)
        missed = np.flatnonzero(np.isnan(totals))
        log_density = np.log(totals, out=totals)
        log_density -= self.log_normaliser
        if len(missed):
            tail = self.direct(points[missed], order, self._tolerance(len(missed)))
            log_density[missed] = tail.log_density
            if order >= 1:
                slopes[missed] = tail.gradient
            if order == 2:
                bends[missed] = tail.hessian
        return Local(*(log_density, slopes, slopes, bends)[: (1, 3, 4)[order]])

    def direct(self, points: Floats, order: int, tolerance: float) -> Local:
        """From the tree, dropping at most the share `tolerance` of each sum."""
        sums = self._sums(points, order, tolerance)
        log_density = self.log_density(sums)
        if order == 0:
            return Local(log_density)
        p = self.kernel.power
        along, across = (1, 1) if p is None else (2 * p, 4 * p * (p - 1))
        inverse = reciprocal(sums.kernel)
        gradient = sums.first * (along * inverse)[:, None]
        shift = gradient if p is None else sums.first * reciprocal(sums.slope)[:, None]
        if order == 1:
            return Local(log_density, shift, gradient)
        hessian = sums.second
        hessian *= (across * inverse)[:, None, None]
        hessian -= gradient[:, :, None] * gradient[:, None, :]
        np.einsum("kii->ki", hessian)[:] -= (along * sums.slope * inverse)[:, None]
        return Local(log_density, shift, gradient, hessian)

    def log_density(self, sums: Sums) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(sums.kernel) - sums.nearest / 2 - self.log_normaliser

    def _sums(self, points: Floats, order: int, tolerance: float) -> Sums:
        rows, power = self.rows, self.kernel.power
        may_be_flat = power == 1 and rows.d <= 3 and rows.in_memory
        if may_be_flat and tolerance > costs.EXACT_TOLERANCE and is_crowded(rows.folded[0], points):
            return parabola_sums(rows.folded[0], points, order, tolerance)
        return rows.sums(points, power, order, tolerance)

    def _tolerance(self, n_queries: int) -> float:
        exact = self.exact or n_queries * self.rows.n <= costs.SMALL_PAIRS
        return costs.EXACT_TOLERANCE if exact else costs.VALUE_TOLERANCE

    @cached_property
    def _lattice(self) -> Lattice | None:
        masses = self.rows.masses()
        return Lattice(masses) if masses and len(masses.keys) else None

    def _pack(self, state: dict[str, Any]) -> None:
        state.pop("_lattice", None)
        state.pop("reduced", None)
        state["kernel"], state["rows"] = self.kernel.name, self.rows.packed()

    def _unpack(self, state: dict[str, Any]) -> None:
        state["kernel"], state["rows"] = kernel_named(state["kernel"]), unpacked(state["rows"])


class Reduced:
    """A Gaussian field whose rows lie in a subspace, as `field` in that subspace's coordinates."""

    def __init__(self, full: KernelField, subspace: Subspace, distinct_inside: Floats) -> None:
        self._subspace = subspace
        # A twin of `full`, which holds this object: a cycle would keep the rows in memory.
        self._full = full.with_rows(full.rows)
        places = full.rows.folded[1]
        inside = distinct_inside[places]
        inside[places < 0] = self.project(full.points[places < 0])
        self.field = full.with_rows(Rows(inside, full.rows.weights))

    def project(self, points: Floats) -> Floats:
        """Points that climb as these do. From far across it, the rows' small offsets matter."""
        inside, gaps2 = self._subspace.project(points)
        if len(far := np.flatnonzero(gaps2 > 1)):
            stepped = points[far] + self._full.evaluate(points[far], 1).shift
            inside[far] = self._subspace.project(stepped)[0]
        return inside

    def lift(self, inside: Floats) -> tuple[Floats, Floats]:
        """The highest point of the full field across each of these, and its log density."""
        points = self._subspace.lift(inside)
        points += self._subspace.across(self._full.direct(points, 1, costs.EXACT_TOLERANCE).shift)
        return points, self._full.direct(points, 0, costs.EXACT_TOLERANCE).log_density


def reduced_field(field: Density) -> Reduced | None:
    return field.reduced if isinstance(field, KernelField) else None


def kernel_power(field: Density) -> int | None:
    """p for a kernel estimate with the kernel (1 − u²)ᵖ, otherwise None."""
    return field.kernel.power if isinstance(field, KernelField) else None


def reciprocal(values: Floats) -> Floats:
    """1 / values, and 0 for an empty window."""
    return np.divide(1, values, out=np.zeros(len(values)), where=values > 0)


def frame_for(probe: np.ndarray, bandwidth: float | Floats) -> Frame:
    """Standard coordinates for data of which `probe` holds some rows.

    The origin is a round number near the median, so that it seldom depends on the probe.
    """
    d = probe.shape[1]
    if np.ndim(bandwidth) == 2:
        with threads.serial_blas():
            scale: Floats = np.linalg.cholesky(bandwidth).astype(np.float64)
    else:
        scale = np.full(d, bandwidth)
    frame = Frame(np.zeros(d), scale)
    ordered = np.sort(probe[:: 1 + len(probe) // 512].astype(np.float64), axis=0)
    low, median, high = ordered[np.arange(1, 4) * len(ordered) // 4]
    step = np.ldexp(1.0, np.frexp(np.maximum(32 * frame.axis_scales, high - low))[1])
    frame.origin = np.where(np.abs(median) / 2**52 < step, median - np.fmod(median, step), median)
    return frame


def weight_unit(lightest: float, heaviest: float) -> float:
    """What to divide weights by: the lightest positive one, unless sums could then overflow."""
    return max(lightest, 1e-100 * heaviest)


def fit_field(
    X: np.ndarray, weights: Floats | None, bandwidth: float | Floats, kernel_name: str, exact: bool
) -> tuple[Frame, KernelField]:
    """The estimate of checked rows and weights, at a checked bandwidth. It copies what it needs."""
    counted = np.arange(0) if weights is None else np.flatnonzero(weights)
    chosen = counted[costs.probe_rows(len(counted))] if len(counted) else costs.probe_rows(len(X))
    frame = frame_for(X[chosen], bandwidth)
    unit = 1.0
    if weights is not None:
        counts = as_counts(weights)
        unit = weight_unit(counts[counted].min(), counts.max())
        weights = counts / unit
    rows = Rows(frame.to_standard(X), weights)
    return frame, KernelField(rows, float(unit), kernel_named(kernel_name), bool(exact))
