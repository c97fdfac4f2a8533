"""Clusters as basins of attraction of a kernel density estimate, merged along its cluster tree."""

from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClusterMixin
from sklearn.utils.validation import check_is_fitted

from fastms._types import Indices
from fastms._validation import check_count
from fastms.core import compiled, threads
from fastms.data.dataset import Dataset
from fastms.densities.space import Space
from fastms.engines.kernels import Kernel
from fastms.estimators.base import Estimator, warn_unconverged
from fastms.estimators.inputs import fit_data, map_queries, space_of
from fastms.estimators.kernel_density import KernelDensity, check_kernel
from fastms.modes.basins import MAX_ITER, BasinIndex, assign_basins
from fastms.selection import auto
from fastms.tree import ClusterTree
from fastms.tree.cuts import Cut, check_cut, highest_modes, without_small_clusters
from fastms.tree.membership import Membership


class ModalClustering(ClusterMixin, Estimator):
    """Each point is labelled by the mode to which it climbs; a cut then merges modes.

    Parameters
    ----------
    bandwidth : float, array-like or str, default="auto"
        As for `KernelDensity`.
    kernel : {"gaussian", "epanechnikov", "biweight", "triweight"}, default="gaussian"
    exact : bool, default=False
        Climb from every point on direct float64 sums. By default at least 99.9% of the points
        reach the same mode as then, or 99.5% above three dimensions.
    metric, period
        As for `KernelDensity`.
    level, log_level, n_clusters, prominence : float, default=None
        A cut of the tree, as in `ClusterTree.cut`. Give at most one, or a `significance`.
    significance : float, "auto" or None, default="auto"
        "auto" is a calibrated threshold if the bandwidth is "auto" and no other cut is given.
        Otherwise it merges nothing.
    min_cluster_size : float, default=None
        Clusters of less weight become noise.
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
    cluster_centers_ : ndarray of shape (k, d)
        The highest mode of each cluster.
    modes_ : ndarray of shape (m, d)
        Every mode, highest first.
    basins_ : ndarray of shape (n,)
        Each point's row in `modes_`.
    bandwidth_, significance_
        Passed back in, they give the same fit without a search. `significance_` is None unless
        that was the cut.
    density_ : KernelDensity
    tree_ : ClusterTree
        It is built when first needed.
    n_iter_ : int
        The steps of the longest climb.

    References
    ----------
    Cheng (1995), Mean Shift, Mode Seeking, and Clustering.

    Arias-Castro and Qiao, Moving Up the Cluster Tree with the Gradient Flow.
    """

    _on_demand = frozenset({"tree_", "_tree"})
    _private = ("_index", "_membership", "_table", "_tree")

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
                space = space_of(self, dataset)
                bandwidth, cut = self._choose_bandwidth(dataset, kernel, cut, space)
                self._fit_density(bandwidth, dataset, kernel, space)
                self._assign_basins(dataset)
                self._cut(cut)
        return self

    def _assign_basins(self, dataset: Dataset) -> None:
        estimate = self.density_.standardised()
        basins = assign_basins(estimate, self.max_iter)
        if not basins.converged:
            warn_unconverged(self.max_iter)
        self.modes_, self.basins_ = estimate.frame.points(basins.modes), basins.labels
        self.n_iter_, self._index = basins.n_iter, basins.index
        self._index.own_labels = basins.labels if estimate.sample else None
        sizes = dataset.tally.as_weights(basins.sizes * estimate.count_unit)
        self._membership = Membership(basins.labels, sizes, estimate.rows.source, basins.labeller)

    def _cut(self, cut: Cut) -> None:
        self.__dict__.pop("_tree", None)
        self.significance_ = cut.value if cut.by == "significance" else None
        self._table = self._cut_table(cut)
        self.labels_ = self._membership.labels(self._table)
        self.cluster_centers_ = self.modes_[highest_modes(self._table)]

    def predict(self, X: ArrayLike) -> Indices:
        """The cluster to which each row climbs; −1 for noise, or for an empty compact window."""
        check_is_fitted(self)
        source = self._membership.source
        with threads.limit(self.n_jobs):
            if source and source.is_of(X):
                return self._membership.labels(self._table)
            return map_queries(self, X, partial(_predict, self._index, self._table), np.int64)

    @property
    def tree_(self) -> ClusterTree:
        check_is_fitted(self, "modes_")
        return self._tree

    @cached_property
    def _tree(self) -> ClusterTree:
        estimate = self.density_.standardised()
        with threads.limit(self.n_jobs):
            return ClusterTree(estimate, self._index.modes, self._membership, self.n_jobs)

    def _check_parameters(self) -> Cut:
        check_count("max_iter", self.max_iter, 1)
        return check_cut(
            self.min_cluster_size,
            level=self.level,
            log_level=self.log_level,
            n_clusters=self.n_clusters,
            prominence=self.prominence,
            significance=None if _is_auto(self.significance) else self.significance,
        )

    def _choose_bandwidth(
        self, dataset: Dataset, kernel: Kernel, cut: Cut, space: Space
    ) -> tuple[Any, Cut]:
        if not _is_auto(self.bandwidth):
            return self.bandwidth, cut
        bandwidth, threshold = auto.choose(space.embedded(dataset), kernel, self.n_clusters)
        bandwidth = space.unembed_bandwidth(bandwidth)
        if cut.by is None and _is_auto(self.significance):
            cut = cut._replace(by="significance", value=threshold)
        return bandwidth, cut

    def _fit_density(self, bandwidth: Any, dataset: Dataset, kernel: Kernel, space: Space) -> None:
        self.density_ = KernelDensity(bandwidth, self.kernel, self.exact, n_jobs=self.n_jobs)
        self.density_.set_params(metric=self.metric, period=self.period)
        for name in vars(self).keys() & {"n_features_in_", "feature_names_in_"}:
            setattr(self.density_, name, getattr(self, name))
        self.density_._fit_checked(dataset, kernel, space)
        self.bandwidth_ = self.density_.bandwidth_

    def _cut_table(self, cut: Cut) -> Indices:
        """The cluster of each mode."""
        if cut.by is not None:
            return self._tree._cut_table(cut)
        table = np.arange(len(self.modes_))
        return without_small_clusters(table, self._membership.sizes, cut.min_cluster_size)

    def _export(self) -> dict[str, Any]:
        membership, estimate = self._membership, self.density_.standardised()
        has_rows = membership.source and membership.source.held
        landmarks = None if has_rows else tuple(membership.landmarks(estimate))
        kept = {
            "basins": membership.stored_basins,
            "sizes": membership.sizes,
            "landmarks": landmarks,
        }
        return {"index": self._index.exported(), "membership": kept, "table": self._table}

    def _import(self, model: dict[str, Any]) -> None:
        estimate, kept = self.density_.standardised(), model["membership"]
        # A moment summary refuses some far points, which a climb only passes through.
        self._index = BasinIndex(estimate.rough(), **model["index"])
        source = None if kept["landmarks"] else estimate.rows.source
        self._index.own_labels = kept["basins"] if source else None
        self._membership, self._table = Membership(source=source, **kept), model["table"]


def _predict(index: BasinIndex, table: Indices, data: np.ndarray) -> Indices:
    basins = index.labels(index.density.frame.to_standard(data))
    return compiled.relabel(table, basins, basins)


def _is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"
