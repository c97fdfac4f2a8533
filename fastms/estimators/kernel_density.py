"""The kernel density estimate, with its derivatives."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import DensityMixin
from sklearn.utils.validation import check_is_fitted

from fastms import blocks
from fastms._stored import restored
from fastms._types import Floats
from fastms._validation import check_data, check_flag, check_size
from fastms.bandwidth import resolve_bandwidth
from fastms.blocks.dataset import Dataset
from fastms.core import threads
from fastms.densities.field import KernelField, fit_field
from fastms.densities.frame import Frame
from fastms.densities.kernels import kernel_named
from fastms.densities.protocol import Density, Local
from fastms.estimators.base import Estimator
from fastms.estimators.inputs import comes_in_blocks, fit_data, map_queries

LATTICE_BATCH = 2**17
HESSIAN_BATCH_VALUES = 2**20


class KernelDensity(Density, DensityMixin, Estimator):
    """f(x) = Σ wᵢ K_H(x − xᵢ) / Σ wᵢ, with its gradient, Hessian and mean shift.

    Parameters
    ----------
    bandwidth : float, (d,) array, (d, d) array, "normal", "rate" or "auto"
        A number is the Gaussian's standard deviation or a compact kernel's radius. A matrix is on
        the squared scale, like a covariance. A name is a rule of `select_bandwidth`.
    kernel : "gaussian", "epanechnikov", "biweight" or "triweight"
    exact : bool
        Sum directly in float64, to 1e-10. By default log densities are within 1e-4.
    n_jobs : int, optional
        The most threads to use. By default, every permitted core.
    verbose : bool
        Show a progress bar while a rule climbs.

    Attributes
    ----------
    bandwidth_ : the resolved bandwidth, in a form that `bandwidth` accepts
    """

    def __init__(
        self,
        bandwidth: Any = "normal",
        kernel: str = "gaussian",
        exact: bool = False,
        *,
        n_jobs: int | None = None,
        verbose: bool | int = False,
    ) -> None:
        self.bandwidth = bandwidth
        self.kernel = kernel
        self.exact = exact
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(
        self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> "KernelDensity":
        """Keep a copy of X, unless it comes in blocks. A weight counts as that many copies."""
        with self._fitting():
            on_lattice = may_use_lattice(self.kernel, self.exact)
            with fit_data(self, X, sample_weight, on_lattice=on_lattice) as (data, weights):
                self._fit_checked(data, weights)
        return self

    def _fit_checked(self, data: np.ndarray | Dataset, weights: Floats | None) -> None:
        power = kernel_named(self.kernel).power
        self._field: KernelField
        if isinstance(data, Dataset):
            self.bandwidth_ = bandwidth = blocks.resolve_bandwidth(self.bandwidth, data, power)
            self._frame, self._field = blocks.fit_field(data, bandwidth, self.kernel, self.exact)
        else:
            self.bandwidth_ = bandwidth = resolve_bandwidth(self.bandwidth, data, weights, power)
            self._frame, self._field = fit_field(data, weights, bandwidth, self.kernel, self.exact)

    def score(self, X: ArrayLike, y: object = None) -> float:
        """The log-likelihood of X."""
        return float(self.score_samples(X).sum())

    @property
    def length_scale(self) -> float:
        """The bandwidth in its narrowest direction."""
        return _InFrame(*self.standardised()).length_scale

    def standardised(self) -> tuple[Frame, KernelField]:
        check_is_fitted(self)
        return self._frame, self._field

    def evaluate(self, points: Floats, order: int) -> Local:
        with threads.limit(self.n_jobs):
            return _InFrame(*self.standardised()).evaluate(points, order)

    def _at(self, X: ArrayLike, order: int, read: Callable[[Local], Floats]) -> Floats:
        check_is_fitted(self)
        of_block = partial(_InFrame(*self.standardised())._at, order=order, read=read)
        with threads.limit(self.n_jobs):
            if comes_in_blocks(X):
                return map_queries(self, X, of_block, np.float64, rank=order)
            return of_block(check_data(self, X, reset=False))

    def _pack(self, state: dict[str, Any]) -> None:
        if "_frame" in state:
            state["_frame"] = self._frame.origin, self._frame.scale
            state["_field"] = self._field.__getstate__()

    def _unpack(self, state: dict[str, Any]) -> None:
        if "_frame" in state:
            state["_frame"] = Frame(*state["_frame"])
            state["_field"] = restored(KernelField, state["_field"])


def may_use_lattice(kernel: Any, exact: Any) -> bool:
    check_flag("exact", exact)
    return kernel_named(kernel).power is None and not exact


class _InFrame(Density):
    """A field in the data's coordinates. Unlike the estimator, it can travel to a task whole."""

    def __init__(self, frame: Frame, field: KernelField) -> None:
        self.frame, self.field, self.n_features_in_ = frame, field, field.n_features_in_

    @property
    def length_scale(self) -> float:
        if self.frame.scale.ndim == 1:
            return float(self.frame.scale.min())
        with threads.serial_blas():
            return float(1 / np.linalg.norm(self.frame.whitener, 2))

    def evaluate(self, points: Floats, order: int) -> Local:
        frame = self.frame
        local = self.field.evaluate(frame.to_standard(points), order)
        log_density = local.log_density
        log_density -= frame.log_volume
        if order == 0:
            return Local(log_density)
        first = Local(log_density, frame.vectors(local.shift), frame.gradients(local.gradient))
        return first if order == 1 else first._replace(hessian=frame.hessians(local.hessian))

    def _check_queries(self, X: Any) -> Floats:
        return X

    def _at(self, X: Any, order: int, read: Callable[[Local], Floats]) -> Floats:
        if len(X) <= 2 * (batch := self._batch(len(X), order)):
            return super()._at(X, order, read)
        shape = len(X), *[self.n_features_in_] * order
        check_size("Hessians" if order == 2 else "Values", shape)
        values = np.empty(shape)
        for start in range(0, len(X), batch):
            values[start : start + batch] = read(self.evaluate(X[start : start + batch], order))
        return values

    def _batch(self, n_queries: int, order: int) -> int:
        """Fewer rows at a time keep temporaries in cache, where the engine loses nothing by it."""
        d, field = self.n_features_in_, self.field
        if not field.rows.in_memory:
            return n_queries
        if order == 2 and d > 16:
            return max(HESSIAN_BATCH_VALUES // d**2, 16)
        on_lattice = n_queries > LATTICE_BATCH and field.lattice_unless_small(LATTICE_BATCH)
        return LATTICE_BATCH if on_lattice else n_queries
