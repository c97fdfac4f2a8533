"""Clusters as basins of attraction of a kernel density estimate, merged along its cluster tree."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClusterMixin
from sklearn.utils.validation import check_is_fitted

from fastms._types import Floats, Indices
from fastms._validation import check_count, check_flag
from fastms.core import threads
from fastms.data.dataset import Dataset
from fastms.densities.space import Space
from fastms.engines.kernels import Kernel
from fastms.estimators.base import Estimator, warn_unconverged
from fastms.estimators.inputs import fit_data, map_queries, space_of
from fastms.estimators.kernel_density import KernelDensity, check_kernel
from fastms.estimators.partitions import (
    BasinPartition,
    DefaultPartition,
    Partition,
    restored_partition,
)
from fastms.modes.basins import MAX_ITER
from fastms.selection import AutoBandwidth, calibration
from fastms.selection.choice import choose, recall
from fastms.selection.clusters import Clusters
from fastms.tree import ClusterTree
from fastms.tree.cuts import Cut, check_cut, highest_modes


class ModalClustering(ClusterMixin, Estimator):
    """Each point is labelled by the mode to which it climbs; a cut then merges modes.

    With the default bandwidth, a search finds the clusters, each at its own scale, and marks noise.

    Parameters
    ----------
    bandwidth : float, array-like, str or AutoBandwidth, default="auto"
        As for `KernelDensity`. "auto" finds the clusters at every scale, and in any dimension.
    kernel : {"gaussian", "epanechnikov", "biweight", "triweight"}, default="gaussian"
    exact : bool, default=False
        Climb from every point on direct float64 sums. By default at least 99.9% of the points
        reach the same mode as then, or 99.5% above three dimensions. The clusters that "auto"
        finds do not depend on it.
    metric, period
        As for `KernelDensity`.
    level, log_level, n_clusters, prominence : float, default=None
        A cut of the tree, as in `ClusterTree.cut`. Give at most one, or a `significance`.
    significance : float, "auto" or None, default="auto"
        "auto" is 3 if the bandwidth is "auto" and no other cut is given, and otherwise merges
        nothing.
    min_cluster_size : float, default=None
        Clusters of less weight become noise.
    cluster_all : bool or "auto", default="auto"
        If False, far outliers and a thin background are noise. "auto" is False for a bandwidth
        that "auto" chose, and True otherwise.
    max_iter : int, default=10_000
        The most steps of a climb. A step is one mean shift, or many short ones extrapolated.
    n_jobs : int, default=None
        The most threads to use. By default, every permitted core.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    labels_ : ndarray of shape (n,)
        Each point's cluster after the cut, or −1 for noise.
    probabilities_ : ndarray of shape (n,)
        How firmly each point belongs to its cluster: 1 in its core, and 0 for noise. It is
        computed when first needed.
    embedding_ : ndarray of shape (n, q) or None
        The coordinates in which "auto" found the clusters and `tree_`, or None if those are the
        features. It is computed when first needed.
    cluster_centers_ : ndarray of shape (k, d)
        The highest mode of each cluster.
    modes_ : ndarray of shape (m, d)
        Every mode, highest first. The rule "auto" keeps one for each cluster that it finds.
    basins_ : ndarray of shape (n,)
        Each point's row in `modes_`, or −1 if it has none.
    bandwidth_, significance_
        Passed back in, with any other cut that was given, they give the same fit without a search.
        `significance_` is None unless that was the cut.
    density_ : KernelDensity
        Where "auto" has sampled the rows, it is the estimate of that weighted sample.
    tree_ : ClusterTree
        It is built when first needed.
    n_iter_ : int
        The steps of the longest climb.

    References
    ----------
    Cheng (1995), Mean Shift, Mode Seeking, and Clustering.

    Arias-Castro and Qiao, Moving Up the Cluster Tree with the Gradient Flow.
    """

    _on_demand = frozenset({"tree_", "probabilities_", "embedding_"})
    _private = ("_partition",)

    def __init__(
        self,
        bandwidth: Any = "auto",
        kernel: str = "gaussian",
        exact: bool = False,
        *,
        metric: str = "euclidean",
        period: Any = None,
        level: float | None = None,
        log_level: float | None = None,
        n_clusters: int | None = None,
        prominence: float | None = None,
        significance: float | str | None = "auto",
        min_cluster_size: float | None = None,
        cluster_all: bool | str = "auto",
        max_iter: int = MAX_ITER,
        n_jobs: int | None = None,
        verbose: bool | int = False,
    ) -> None:
        self.bandwidth = bandwidth
        self.kernel = kernel
        self.exact = exact
        self.metric = metric
        self.period = period
        self.level = level
        self.log_level = log_level
        self.n_clusters = n_clusters
        self.prominence = prominence
        self.significance = significance
        self.min_cluster_size = min_cluster_size
        self.cluster_all = cluster_all
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(
        self,
        X: ArrayLike,
        y: object = None,
        sample_weight: ArrayLike | None = None,
        sample_scale: ArrayLike | None = None,
    ) -> Self:
        """Find the modes and label X.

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
            cut = self._check_parameters()
            kernel = check_kernel(self.kernel, self.exact)
            with fit_data(self, X, sample_weight, kernel, self.exact, sample_scale) as dataset:
                self._partition = self._find_partition(dataset, kernel, cut)
                self._cut(cut)
        return self

    def _find_partition(self, dataset: Dataset, kernel: Kernel, cut: Cut) -> Partition:
        """The default rule's clusters where they apply, and otherwise the estimate's basins."""
        searches = _is_auto(self.bandwidth)
        is_chosen = searches or isinstance(self.bandwidth, AutoBandwidth)
        with_noise = is_chosen if _is_auto(self.cluster_all) else not self.cluster_all
        space = space_of(self, dataset)
        found = (
            choose(dataset, kernel, cut, space)
            if searches
            else recall(self.bandwidth, dataset, space)
        )
        if not found:
            self._fit_density(self.bandwidth, dataset, kernel, space)
            estimate = self.density_.standardised()
            return BasinPartition.fit(estimate, dataset, self.max_iter, with_noise)
        self._fit_density(found.bandwidth, found.for_density(dataset), kernel, space)
        clusters = Clusters(*found, self.density_.standardised(), self.max_iter)
        self.bandwidth_ = self.density_.bandwidth = self.density_.bandwidth_ = clusters.bandwidth
        return DefaultPartition.fit(clusters, dataset, with_noise)

    def _cut(self, cut: Cut) -> None:
        partition = self._partition
        if not partition.converged:
            warn_unconverged(self.max_iter)
        if cut.by is None and _is_auto(self.bandwidth) and _is_auto(self.significance):
            cut = cut._replace(by="significance", value=calibration.SIGNIFICANCE)
        partition.apply(cut, self.n_jobs)
        self.significance_ = cut.value if cut.by == "significance" else None
        self.modes_, self.basins_ = partition.modes, partition.membership.basins
        self.labels_, self.n_iter_ = partition.own_labels(), partition.n_iter
        self.cluster_centers_ = self.modes_[highest_modes(partition.table)]

    def predict(self, X: ArrayLike) -> Indices:
        """The cluster of each row.

        Parameters
        ----------
        X : array-like of shape (m, d)

        Returns
        -------
        ndarray of shape (m,)
            −1 stands for noise, or for an empty compact window.
        """
        check_is_fitted(self)
        partition, source = self._partition, self._partition.membership.source
        with threads.limit(self.n_jobs):
            if source and source.is_of(X):
                return partition.own_labels()
            return map_queries(self, X, partition.predictor(), np.int64)

    def membership(self, X: ArrayLike) -> Floats:
        """How firmly each row belongs to the cluster that `predict` gives it.

        Parameters
        ----------
        X : array-like of shape (m, d)

        Returns
        -------
        ndarray of shape (m,)
            The spacing of the points in the cluster's core over that around the row, up to 1. It
            is 0 for noise.
        """
        check_is_fitted(self)
        with threads.limit(self.n_jobs):
            return map_queries(self, X, self._partition.scorer(), np.float64)

    @property
    def probabilities_(self) -> Floats:
        check_is_fitted(self, "modes_")
        with threads.limit(self.n_jobs):
            return self._partition.own_strengths

    @property
    def embedding_(self) -> Floats | None:
        check_is_fitted(self, "modes_")
        with threads.limit(self.n_jobs):
            return self._partition.embedding

    @property
    def tree_(self) -> ClusterTree:
        check_is_fitted(self, "modes_")
        return self._partition.tree(self.n_jobs)

    def _check_parameters(self) -> Cut:
        check_count("max_iter", self.max_iter, 1)
        if not _is_auto(self.cluster_all):
            check_flag("cluster_all", self.cluster_all)
        return check_cut(
            self.min_cluster_size,
            level=self.level,
            log_level=self.log_level,
            n_clusters=self.n_clusters,
            prominence=self.prominence,
            significance=None if _is_auto(self.significance) else self.significance,
        )

    def _fit_density(self, bandwidth: Any, dataset: Dataset, kernel: Kernel, space: Space) -> None:
        self.density_ = KernelDensity(bandwidth, self.kernel, self.exact, n_jobs=self.n_jobs)
        self.density_.set_params(metric=self.metric, period=self.period)
        for name in vars(self).keys() & {"n_features_in_", "feature_names_in_"}:
            setattr(self.density_, name, getattr(self, name))
        self.density_._fit_checked(dataset, kernel, space)
        self.bandwidth_ = self.density_.bandwidth_

    def _export(self) -> dict[str, Any]:
        return self._partition.exported(self.n_jobs)

    def _import(self, model: dict[str, Any]) -> None:
        self._partition = restored_partition(model, self.density_.standardised(), self.bandwidth_)


def _is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"
