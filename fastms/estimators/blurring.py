"""Fukunaga and Hostetler's procedure, in which the sample itself moves."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClusterMixin

from fastms._validation import check_count, check_flag
from fastms.bandwidth.adaptive import AdaptiveBandwidth
from fastms.densities.estimate import KernelEstimate
from fastms.engines.kernels import kernel_named
from fastms.estimators.base import Estimator, warn_unconverged
from fastms.estimators.inputs import held_data
from fastms.modes.blurring import blur
from fastms.selection import resolve_bandwidth


class BlurringMeanShift(ClusterMixin, Estimator):
    """Move every point by its mean shift, round after round, until the clusters have collapsed.

    The density changes with each round, so new points cannot be labelled: there is no `predict`.

    Parameters
    ----------
    bandwidth : float, array-like or str, default="normal"
        As for `KernelDensity`.
    kernel : {"gaussian", "epanechnikov", "biweight", "triweight"}, default="gaussian"
    exact : bool, default=False
        Sum directly in float64, and merge only points within 1e-9 bandwidths rather than 1e-3.
    max_iter : int, default=300
        The most rounds.
    n_jobs : int, default=None
        The most threads to use. By default, every permitted core.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (k, d)
        Where each cluster has collapsed to, the heaviest first.
    labels_ : ndarray of shape (n,)
        It is −1 only for a row of weight 0 that a compact kernel never reaches.
    bandwidth_ : float or ndarray
    n_iter_ : int
        The number of rounds.

    References
    ----------
    Fukunaga and Hostetler (1975), The Estimation of the Gradient of a Density Function, with
    Applications in Pattern Recognition.

    Examples
    --------
    >>> BlurringMeanShift(bandwidth=1).fit([[0], [1], [2], [20], [21]]).cluster_centers_.round(6)
    array([[ 1. ],
           [20.5]])
    """

    def __init__(
        self,
        bandwidth: Any = "normal",
        kernel: str = "gaussian",
        exact: bool = False,
        *,
        max_iter: int = 300,
        n_jobs: int | None = None,
        verbose: bool | int = False,
    ) -> None:
        self.bandwidth = bandwidth
        self.kernel = kernel
        self.exact = exact
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Blur a copy of X, and label it.

        Parameters
        ----------
        X : array-like of shape (n, d)
        y : ignored
        sample_weight : array-like of shape (n,), default=None
            A weight counts as that many copies of its row.

        Returns
        -------
        self
        """
        with self._fitting():
            check_flag("exact", self.exact)
            max_iter = check_count("max_iter", self.max_iter, 1)
            kernel, dataset = kernel_named(self.kernel), held_data(self, X, sample_weight)
            self.bandwidth_ = resolve_bandwidth(self.bandwidth, dataset, kernel)
            if isinstance(self.bandwidth_, AdaptiveBandwidth):
                raise ValueError("Blurring moves the rows, so it takes no adaptive bandwidth.")
            estimate = KernelEstimate.fit(dataset, np.asarray(self.bandwidth_), kernel, self.exact)
            blurred = blur(estimate, max_iter)
            if not blurred.converged:
                warn_unconverged(max_iter)
            self.cluster_centers_ = estimate.frame.points(blurred.centres)
            self.labels_, self.n_iter_ = blurred.labels, blurred.n_iter
        return self
