"""Clusters as basins of attraction of a kernel density estimate, merged along its cluster tree."""

from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClusterMixin
from sklearn.utils.validation import check_is_fitted

from fastms import blocks
from fastms._types import Floats, Indices
from fastms._validation import check_count, check_data
from fastms.bandwidth import auto
from fastms.blocks.dataset import Dataset
from fastms.blocks.field import BlockField
from fastms.blocks.members import Members, StoredMembers
from fastms.blocks.tree import BlockTree
from fastms.core import compiled, threads
from fastms.densities.field import KernelField
from fastms.densities.frame import Frame
from fastms.densities.groups import group_weights
from fastms.densities.kernels import kernel_named
from fastms.densities.packing import lenient
from fastms.estimators.base import Estimator, warn_unconverged
from fastms.estimators.inputs import comes_in_blocks, fit_data, map_queries
from fastms.estimators.kernel_density import KernelDensity, may_use_lattice
from fastms.modes.basins import MAX_ITER, Atlas, Basins, chart
from fastms.tree import ClusterTree
from fastms.tree.cuts import Cut, check_cut, highest_modes, without_small_clusters


class ModalClustering(ClusterMixin, Estimator):
    """Each point is labelled by the mode to which it climbs; a cut then merges modes.

    Parameters
    ----------
    bandwidth : float, (d,) array, (d, d) array, "auto", "normal" or "rate"
        As for `KernelDensity`.
    kernel : "gaussian", "epanechnikov", "biweight" or "triweight"
    exact : bool
        Climb from every point on direct float64 sums. By default at least 99.9% of the points
        reach the same mode as then, or 99.5% above three dimensions.
    level, log_level, n_clusters, prominence : optional
        A cut of the tree, as in `ClusterTree.cut`. Give at most one, or a `significance`.
    significance : float, "auto" or None
        "auto" is a calibrated threshold if the bandwidth is "auto" and no other cut is given.
        Otherwise it merges nothing.
    min_cluster_size : float, optional
        Clusters of less weight become noise.
    max_iter : int
        The most strides of a climb. A stride is a mean-shift step, or many short ones.
    n_jobs : int, optional
        The most threads to use. By default, every permitted core.
    verbose : bool
        Show a progress bar.

    Attributes
    ----------
    labels_ : (n,) array, each point's cluster after the cut, or −1 for noise
    cluster_centers_ : (k, d) array, the highest mode of each cluster
    modes_ : (m, d) array, every mode, highest first
    basins_ : (n,) array, each point's row in `modes_`
    bandwidth_, significance_ : passed back in, they give the same fit without a search
    density_ : the fitted `KernelDensity`
    tree_ : the `ClusterTree`, built when first needed
    n_iter_ : int, the strides of the longest climb
    """

    _on_demand = frozenset({"tree_", "_tree"})

    def __init__(
        self,
        bandwidth: Any = "auto",
        kernel: str = "gaussian",
        exact: bool = False,
        *,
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
        self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> "ModalClustering":
        """Find the modes and label X. A weight counts as that many copies of its row."""
        with self._fitting():
            cut = self._check_parameters()
            on_lattice = may_use_lattice(self.kernel, self.exact)
            with fit_data(self, X, sample_weight, on_lattice=on_lattice) as (data, weights):
                self._fit_checked(data, weights, cut)
        return self

    def _fit_checked(self, data: np.ndarray | Dataset, weights: Floats | None, cut: Cut) -> None:
        bandwidth, cut = self._choose_bandwidth(data, weights, cut)
        self._fit_density(bandwidth, data, weights)

        frame, field = self.density_.standardised()
        basins = self._chart(field)
        if not basins.converged:
            warn_unconverged(self.max_iter)
        self.modes_, self.basins_ = frame.points(basins.modes), basins.labels
        self.n_iter_ = basins.n_iter
        self._weights = None if weights is None else weights.copy()

        self.__dict__.pop("_tree", None)
        self.significance_ = cut.value if cut.by == "significance" else None
        self._table = self._cut_table(cut)
        self.labels_ = self._labels(self._table)
        self.cluster_centers_ = self.modes_[highest_modes(self._table)]

    def predict(self, X: ArrayLike) -> Indices:
        """The cluster to which each row climbs; −1 for noise, or for an empty compact window."""
        check_is_fitted(self)
        of_rows = partial(_predict, self.density_.standardised()[0], self._atlas, self._table)
        with threads.limit(self.n_jobs):
            if isinstance(self._members, Members) and self._members.source.is_of(X):
                return self._labels(self._table)
            if comes_in_blocks(X):
                return map_queries(self, X, of_rows, np.int64)
            return of_rows(check_data(self, X, reset=False))

    @property
    def tree_(self) -> ClusterTree:
        check_is_fitted(self, "modes_")
        return self._tree

    @cached_property
    def _tree(self) -> ClusterTree:
        frame, field = self.density_.standardised()
        modes, n_jobs = self._atlas.modes, self.n_jobs
        with threads.limit(n_jobs):
            if self._members is not None:
                return BlockTree(frame, field, modes, self._members, n_jobs)
            points = field.rows.points
            return ClusterTree(frame, field, modes, points, self.basins_, self._weights, n_jobs)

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
        self, data: np.ndarray | Dataset, weights: Floats | None, cut: Cut
    ) -> tuple[Any, Cut]:
        if not _is_auto(self.bandwidth):
            return self.bandwidth, cut
        power = kernel_named(self.kernel).power
        if isinstance(data, Dataset):
            bandwidth, threshold = blocks.choose(data, power, self.n_clusters)
        else:
            bandwidth, threshold = auto.choose(data, weights, power, self.n_clusters)
        if cut.by is None and _is_auto(self.significance):
            cut = cut._replace(by="significance", value=threshold)
        return bandwidth, cut

    def _fit_density(
        self, bandwidth: Any, data: np.ndarray | Dataset, weights: Floats | None
    ) -> None:
        self.density_ = KernelDensity(bandwidth, self.kernel, self.exact, n_jobs=self.n_jobs)
        for name in vars(self).keys() & {"n_features_in_", "feature_names_in_"}:
            setattr(self.density_, name, getattr(self, name))
        self.density_._fit_checked(data, weights)
        self.bandwidth_ = self.density_.bandwidth_

    def _chart(self, field: KernelField) -> Basins:
        self._members: Members | StoredMembers | None = None
        if isinstance(field, BlockField):
            basins, self._atlas, self._members = blocks.chart(field, self.max_iter)
        else:
            basins, self._atlas = chart(field, self.max_iter)
            self._atlas.own_labels = basins.labels
        return basins

    def _labels(self, table: Indices) -> Indices:
        if isinstance(self._members, Members):
            return self._members.labels(table)
        return compiled.relabel(table, self.basins_)

    def _cut_table(self, cut: Cut) -> Indices:
        """The cluster of each mode."""
        if cut.by is not None:
            return self._tree._cut_table(cut)
        table = np.arange(len(self.modes_))
        if not cut.min_cluster_size:
            return table
        if self._members is not None:
            return without_small_clusters(table, self._members.sizes, cut.min_cluster_size)
        sizes = group_weights(self.basins_, self._weights, len(table))
        return without_small_clusters(table, sizes, cut.min_cluster_size)

    def _pack(self, state: dict[str, Any]) -> None:
        state.pop("_tree", None)
        if "_atlas" in state:
            state["_atlas"] = self._atlas.packed()
            state["_members"] = self._members and self._members.packed()

    def _unpack(self, state: dict[str, Any]) -> None:
        if "_atlas" in state:
            field = lenient(state["density_"].standardised()[1])
            state["_atlas"] = Atlas(field, *state["_atlas"])
            state["_members"] = (members := state.get("_members")) and StoredMembers(*members)
            if not members:
                state["_atlas"].own_labels = state["basins_"]


def _predict(frame: Frame, atlas: Atlas, table: Indices, data: np.ndarray) -> Indices:
    basins = atlas.labels(frame.to_standard(data))
    return compiled.relabel(table, basins, basins)


def _is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"
