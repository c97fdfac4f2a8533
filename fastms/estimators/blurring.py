"""Fukunaga and Hostetler's procedure, in which the sample itself moves."""

from typing import Any

from numpy.typing import ArrayLike
from sklearn.base import ClusterMixin

from fastms._validation import check_count, check_data, check_flag, check_weights
from fastms.bandwidth import resolve_bandwidth
from fastms.densities.field import fit_field
from fastms.densities.kernels import kernel_named
from fastms.estimators.base import Estimator, warn_unconverged
from fastms.modes.blurring import blur


class BlurringMeanShift(ClusterMixin, Estimator):
    """Move every point by its mean shift, round after round, until the clusters have collapsed.

    The density changes with each round, so new points cannot be labelled: there is no `predict`.

    Parameters
    ----------
    bandwidth, kernel : as for `KernelDensity`
    exact : bool
        Sum directly in float64, and fold only points within 1e-9 bandwidths rather than 1e-3.
    max_iter : int
        The most rounds.
    n_jobs : int, optional
        The most threads to use. By default, every permitted core.
    verbose : bool
        Show a progress bar.

    Attributes
    ----------
    cluster_centers_ : (k, d) array, where each cluster has collapsed to, the heaviest first
    labels_ : (n,) array; −1 only for a row of weight 0 that a compact kernel never reaches
    bandwidth_ : the resolved bandwidth
    n_iter_ : int, the rounds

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

    def fit(
        self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> "BlurringMeanShift":
        """Blur a copy of X, and label it. A weight counts as that many copies of its row."""
        with self._fitting():
            check_flag("exact", self.exact)
            max_iter = check_count("max_iter", self.max_iter, 1)
            power = kernel_named(self.kernel).power
            data = check_data(self, X, reset=True)
            weights = check_weights(sample_weight, len(data))
            self.bandwidth_ = resolve_bandwidth(self.bandwidth, data, weights, power)
            frame, field = fit_field(data, weights, self.bandwidth_, self.kernel, self.exact)
            blurred = blur(field, max_iter)
            if not blurred.converged:
                warn_unconverged(max_iter)
            self.cluster_centers_ = frame.points(blurred.centres)
            self.labels_, self.n_iter_ = blurred.labels, blurred.n_iter
        return self
