"""The kernel density estimate, with its derivatives."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import DensityMixin
from sklearn.utils.validation import check_is_fitted

from fastms._types import Floats
from fastms._validation import check_count, check_flag, check_size, refuse_transposed
from fastms.core import threads, tuning
from fastms.data.dataset import Dataset
from fastms.densities.draws import draw
from fastms.densities.estimate import KernelEstimate
from fastms.densities.grid import grid_axes, grid_values
from fastms.densities.held_out import held_out_log_densities
from fastms.densities.protocol import Density, values_at
from fastms.densities.space import Space
from fastms.densities.stored import restored_estimate
from fastms.engines.base import Local
from fastms.engines.kernels import Kernel, kernel_named
from fastms.estimators.base import Estimator
from fastms.estimators.inputs import fit_data, map_queries, space_of
from fastms.selection import resolve_bandwidth
from fastms.selection.resolve import fit_estimate


class KernelDensity(Density, DensityMixin, Estimator):
    """f(x) = Σ wᵢ K_H(x − xᵢ) / Σ wᵢ, with its gradient, Hessian and mean shift.

    Parameters
    ----------
    bandwidth : float, array-like of shape (d,) or (d, d), or str, default="plugin"
        A number is the Gaussian's standard deviation or a compact kernel's radius. A matrix is on
        the squared scale, like a covariance. A name is a rule of `select_bandwidth`, whose
        result is accepted too.
    kernel : {"gaussian", "epanechnikov", "biweight", "triweight"}, default="gaussian"
    exact : bool, default=False
        Sum directly in float64, to 1e-10. By default log densities are within 1e-4.
    metric : {"euclidean", "cosine", "haversine", "geographic"}, default="euclidean"
        "cosine" takes rows as directions, and a bandwidth in radians. "haversine" takes latitude,
        longitude and the bandwidth in radians. "geographic" takes longitude and latitude in
        degrees and the bandwidth in km, and gives densities per km².
    period : sequence, default=None
        For each feature, the length after which it repeats, or None.
    bounds : sequence, default=None
        For each feature, a pair (low, high) or None. Either end may be None. The kernels are
        mirrored there, and the density is 0 outside.
    n_jobs : int, default=None
        The most threads to use. By default, every permitted core.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    bandwidth_ : float, ndarray, AdaptiveBandwidth or AutoBandwidth
        The resolved bandwidth, in a form that `bandwidth` accepts.

    References
    ----------
    Gray and Moore (2003), Nonparametric Density Estimation: Toward Computational Tractability.

    Comaniciu, Ramesh and Meer (2001), The Variable Bandwidth Mean Shift and Data-Driven Scale
    Selection.
    """

    _private = ("_estimate",)

    def __init__(
        self,
        bandwidth: Any = "plugin",
        kernel: str = "gaussian",
        exact: bool = False,
        *,
        metric: str = "euclidean",
        period: Any = None,
        bounds: Any = None,
        n_jobs: int | None = None,
        verbose: bool | int = False,
    ) -> None:
        self.bandwidth = bandwidth
        self.kernel = kernel
        self.exact = exact
        self.metric = metric
        self.period = period
        self.bounds = bounds
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(
        self,
        X: ArrayLike,
        y: object = None,
        sample_weight: ArrayLike | None = None,
        sample_scale: ArrayLike | None = None,
    ) -> Self:
        """Keep a copy of X, unless it comes in blocks.

        Parameters
        ----------
        X : array-like of shape (n, d)
        y : ignored
        sample_weight : array-like of shape (n,), default=None
            A weight counts as that many copies of its row.
        sample_scale : array-like of shape (n,), default=None
            Each row's kernel is this many times as wide as the bandwidth, and weighs the same.

        Returns
        -------
        self
        """
        with self._fitting():
            kernel = check_kernel(self.kernel, self.exact)
            if isinstance(self.bandwidth, str):
                refuse_transposed(X, None)
            with fit_data(self, X, sample_weight, kernel, self.exact, sample_scale) as dataset:
                self._fit_checked(dataset, kernel, space_of(self, dataset))
        return self

    def _fit_checked(self, dataset: Dataset, kernel: Kernel, space: Space) -> None:
        self.bandwidth_ = resolve_bandwidth(self.bandwidth, dataset, kernel, space)
        self._estimate = fit_estimate(dataset, self.bandwidth_, kernel, self.exact, space)

    def sample(self, n_samples: int = 1, random_state: Any = None) -> Floats:
        """Random points from the estimate.

        Parameters
        ----------
        n_samples : int, default=1
        random_state : int, Generator or RandomState, default=None

        Returns
        -------
        ndarray of shape (n_samples, d)
        """
        estimate, count = self.standardised(), check_count("n_samples", n_samples, 1)
        check_size("A sample", (count, estimate.d), "Draw fewer at a time.")
        with threads.limit(self.n_jobs):
            return draw(estimate, count, np.random.default_rng(random_state))

    def leave_one_out(self) -> Floats:
        """Each row's log density under the estimate of all the other rows.

        A row is left out with its whole weight. The bandwidth stays as it is.

        Returns
        -------
        ndarray of shape (n,)
        """
        with threads.limit(self.n_jobs):
            return held_out_log_densities(self.standardised())

    def grid(self, shape: Any = 256, extent: Any = None) -> tuple[list[Floats], Floats]:
        """The density on a regular grid. Unless `exact`, it may also be off by 1e-6 of its peak.

        Parameters
        ----------
        shape : int or sequence of int, default=256
            The number of nodes along each feature.
        extent : array-like of shape (d, 2), default=None
            The first and last node along each feature. By default they cover the rows and their
            kernels.

        Returns
        -------
        axes : list of ndarray
            The nodes along each feature.
        values : ndarray
            `values[i, j]` is f at `(axes[0][i], axes[1][j])`.
        """
        estimate = self.standardised()
        with threads.limit(self.n_jobs):
            axes = grid_axes(estimate, shape, extent)
            return axes, grid_values(estimate, axes)

    def score(self, X: ArrayLike, y: object = None) -> float:
        """The log-likelihood of X.

        Parameters
        ----------
        X : array-like of shape (n, d)
        y : ignored

        Returns
        -------
        float
        """
        return float(self.score_samples(X).sum())

    @property
    def length_scale(self) -> float:
        """The bandwidth in its narrowest direction, times the least `sample_scale`."""
        frame = self.standardised().frame
        if frame.scale.ndim == 1:
            return float(frame.scale.min())
        with threads.serial_blas():
            return float(1 / np.linalg.norm(frame.whitener, 2))

    def standardised(self) -> KernelEstimate:
        check_is_fitted(self)
        return self._estimate

    def evaluate(self, points: Floats, order: int) -> Local:
        estimate = self.standardised()
        with threads.limit(self.n_jobs):
            return estimate.frame.evaluate(estimate.evaluate, points, order)

    def _at(self, X: ArrayLike, order: int, read: Callable[[Local], Floats]) -> Floats:
        of_block = partial(_values, self.standardised(), order, read)
        refuse_transposed(X, self.n_features_in_)
        with threads.limit(self.n_jobs):
            return map_queries(self, X, of_block, np.float64, rank=order)

    def _export(self) -> dict[str, Any]:
        return self._estimate.exported()

    def _import(self, model: dict[str, Any]) -> None:
        self._estimate = restored_estimate(model)


def check_kernel(name: Any, exact: Any) -> Kernel:
    check_flag("exact", exact)
    return kernel_named(name)


def _values(
    estimate: KernelEstimate, order: int, read: Callable[[Local], Floats], X: Floats
) -> Floats:
    of_batch = partial(values_at, partial(estimate.frame.evaluate, estimate.evaluate), order, read)
    if len(X) <= 2 * (batch := _batch(estimate, len(X), order)):
        return of_batch(X)
    shape = len(X), *[X.shape[1]] * order
    check_size("Hessians" if order == 2 else "Values", shape)
    values = np.empty(shape)
    for start in range(0, len(X), batch):
        values[start : start + batch] = of_batch(X[start : start + batch])
    return values


def _batch(estimate: KernelEstimate, n_queries: int, order: int) -> int:
    """Fewer rows at a time keep temporaries in cache, where the engine loses nothing by it."""
    size = tuning.LATTICE_QUERIES
    if not estimate.sample:
        return n_queries
    if order == 2 and estimate.d > 16:
        return max(tuning.HESSIAN_VALUES // estimate.d**2, 16)
    return size if n_queries > size and estimate.engines.choose(size).lattice else n_queries
