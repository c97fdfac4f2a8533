"""The kernel density estimate, with its derivatives."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import DensityMixin
from sklearn.utils.validation import check_is_fitted

from fastms._types import Floats
from fastms._validation import check_data, check_flag, check_weights
from fastms.bandwidth import resolve_bandwidth
from fastms.core import threads
from fastms.densities.field import KernelField, fit_field
from fastms.densities.frame import Frame
from fastms.densities.kernels import kernel_named
from fastms.densities.protocol import Density, Local
from fastms.estimators.base import Estimator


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
        """Keep a copy of X. A weight counts as that many copies of its row."""
        with self._fitting():
            data = check_data(self, X, reset=True)
            self._fit_checked(data, check_weights(sample_weight, len(data)))
        return self

    def _fit_checked(self, data: np.ndarray, weights: Floats | None) -> None:
        check_flag("exact", self.exact)
        power = kernel_named(self.kernel).power
        self.bandwidth_ = resolve_bandwidth(self.bandwidth, data, weights, power)
        self._frame, self._field = fit_field(
            data, weights, self.bandwidth_, self.kernel, self.exact
        )

    def score(self, X: ArrayLike, y: object = None) -> float:
        """The log-likelihood of X."""
        return float(self.score_samples(X).sum())

    @property
    def length_scale(self) -> float:
        """The bandwidth in its narrowest direction."""
        scale = self.standardised()[0].scale
        return float(scale.min() if scale.ndim == 1 else np.linalg.svd(scale, compute_uv=False)[-1])

    def standardised(self) -> tuple[Frame, KernelField]:
        check_is_fitted(self)
        return self._frame, self._field

    def evaluate(self, points: Floats, order: int) -> Local:
        frame, field = self.standardised()
        with threads.limit(self.n_jobs):
            local = field.evaluate(frame.to_standard(points), order)
            log_density = local.log_density
            log_density -= frame.log_volume
            if order == 0:
                return Local(log_density)
            first = Local(log_density, frame.vectors(local.shift), frame.gradients(local.gradient))
            return first if order == 1 else first._replace(hessian=frame.hessians(local.hessian))

    def _check_queries(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        return check_data(self, X, reset=False)

    def _pack(self, state: dict[str, Any]) -> None:
        if "_frame" in state:
            state["_frame"] = self._frame.origin, self._frame.scale
            state["_field"] = self._field.__getstate__()

    def _unpack(self, state: dict[str, Any]) -> None:
        if "_frame" in state:
            state["_frame"], stored = Frame(*state["_frame"]), state["_field"]
            state["_field"] = KernelField.__new__(KernelField)
            state["_field"].__setstate__(stored)
