"""What a fitted `ModalClustering` asks of its clusters, whether they are basins or the default's."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fastms._types import Floats, Indices
from fastms.core import compiled, threads
from fastms.data.dataset import Dataset
from fastms.data.sample import Sample
from fastms.densities.estimate import KernelEstimate
from fastms.densities.frame import Frame
from fastms.modes.basins import BasinIndex, assign_basins
from fastms.selection import AdaptiveBandwidth
from fastms.selection.clusters import Clusters
from fastms.selection.coordinates import Coordinates
from fastms.selection.search import anchors_for, redraw
from fastms.selection.strength import Anchors
from fastms.tree import ClusterTree
from fastms.tree.cuts import Cut, without_small_clusters
from fastms.tree.membership import Membership

OfRows = Callable[[np.ndarray], Any]


class Partition(ABC):
    """A `table` gives each mode's cluster. The functions that it returns can travel to tasks."""

    modes: Floats
    n_iter: int
    converged: bool
    embedding: Any = None

    def __init__(self, membership: Membership) -> None:
        self.membership = membership
        self._tree: ClusterTree | None = None
        self._strengths: Any = None

    def tree(self, n_jobs: int | None) -> ClusterTree:
        with threads.limit(n_jobs):
            self._tree = self._tree or self._grow(n_jobs)
        return self._tree

    def table(self, cut: Cut, n_jobs: int | None) -> Indices:
        if cut.by is not None and not self._keeps_all(cut):
            return self.tree(n_jobs)._cut_table(cut)
        sizes = self.membership.sizes
        return without_small_clusters(np.arange(len(sizes)), sizes, cut.min_cluster_size)

    def own_labels(self, table: Indices, with_noise: bool) -> Any:
        return self.membership.labels(table)

    def own_strengths(self, table: Indices, with_noise: bool) -> Any:
        if self._strengths is None:
            if self.membership.source is None:
                raise ValueError(
                    "probabilities_ needs the rows, and this model was stored without them. Pass "
                    "them to membership."
                )
            of_block = partial(_strengths, *self._anchors(table, standard=True))
            in_clusters = self.own_labels(table, with_noise) >= 0
            self._strengths = self.membership.source.per_row(of_block, np.float64) * in_clusters
        return self._strengths

    def scorer(self, table: Indices, with_noise: bool) -> OfRows:
        return partial(
            _score, self.predictor(table, with_noise), *self._anchors(table, standard=False)
        )

    def _keeps_all(self, cut: Cut) -> bool:
        return False

    @abstractmethod
    def predictor(self, table: Indices, with_noise: bool) -> OfRows: ...

    @abstractmethod
    def exported(self, n_jobs: int | None) -> dict[str, Any]: ...

    @abstractmethod
    def _grow(self, n_jobs: int | None) -> ClusterTree: ...

    @abstractmethod
    def _anchors(self, table: Indices, standard: bool) -> tuple[Anchors, OfRows]:
        """And the map to their coordinates, from `standard` ones or from the user's."""


class BasinPartition(Partition):
    def __init__(self, estimate: KernelEstimate, index: BasinIndex, membership: Membership) -> None:
        super().__init__(membership)
        self._estimate, self._index = estimate, index
        index.own_labels = membership.basins if membership.source and estimate.sample else None
        self._own_anchors: Anchors | None = None

    @classmethod
    def fit(cls, estimate: KernelEstimate, dataset: Dataset, max_iter: int) -> BasinPartition:
        basins = assign_basins(estimate, max_iter)
        sizes = dataset.tally.as_weights(basins.sizes * estimate.count_unit)
        fitted = cls(
            estimate,
            basins.index,
            Membership(basins.labels, sizes, estimate.rows.source, basins.labeller),
        )
        fitted.modes, fitted.n_iter, fitted.converged = (
            estimate.frame.points(basins.modes),
            basins.n_iter,
            basins.converged,
        )
        return fitted

    def own_labels(self, table: Indices, with_noise: bool) -> Any:
        labels, source = self.membership.labels(table), self.membership.source
        if not with_noise or source is None:
            return labels
        explained = source.per_row(partial(_is_explained, self._anchors(table, True)[0]), np.bool_)
        return (labels + 1) * explained - 1

    def predictor(self, table: Indices, with_noise: bool) -> OfRows:
        return partial(
            _climb, self._index, table, self._anchors(table, True)[0] if with_noise else None
        )

    def exported(self, n_jobs: int | None) -> dict[str, Any]:
        membership, anchors = self.membership, self._own_anchors
        has_rows = membership.source and membership.source.held
        landmarks = None if has_rows else tuple(membership.landmarks(self._estimate))
        kept = {
            "basins": membership.stored_basins,
            "sizes": membership.sizes,
            "landmarks": landmarks,
        }
        return {
            "index": self._index.exported(),
            "membership": kept,
            "anchors": anchors and anchors.exported(),
        }

    def _grow(self, n_jobs: int | None) -> ClusterTree:
        return ClusterTree(self._estimate, self._index.modes, self.membership, n_jobs)

    def _anchors(self, table: Indices, standard: bool) -> tuple[Anchors, OfRows]:
        estimate = self._estimate
        if self._own_anchors is None:
            source = estimate.rows.source.transformed(partial(_as_counts, estimate.count_unit))
            marks = redraw(source, Coordinates(np.zeros(estimate.d), np.ones(estimate.d), None))
            # What a cut has dropped is a group of its own here.
            labels = compiled.relabel(table, self._index.labels(marks.points))
            self._own_anchors = anchors_for(marks, np.unique(labels, return_inverse=True)[1])
        return self._own_anchors, np.asarray if standard else estimate.frame.to_standard


class DefaultPartition(Partition):
    """A pickle holds its tree, which has all else that `Clusters` knew."""

    _clusters: Clusters

    def __init__(self, bandwidth: AdaptiveBandwidth, frame: Frame, membership: Membership) -> None:
        super().__init__(membership)
        self._bandwidth, self._frame = bandwidth, frame

    @classmethod
    def fit(cls, clusters: Clusters, dataset: Dataset, with_noise: bool) -> DefaultPartition:
        membership, embedding = clusters.assign(dataset, with_noise)
        fitted = cls(clusters.bandwidth, clusters.estimate.frame, membership)
        fitted._clusters, fitted.modes, fitted.embedding = clusters, clusters.modes, embedding
        fitted.n_iter, fitted.converged = clusters.n_iter, clusters.converged
        return fitted

    def predictor(self, table: Indices, with_noise: bool) -> OfRows:
        return partial(_look_up, self._bandwidth, table, with_noise)

    def exported(self, n_jobs: int | None) -> dict[str, Any]:
        return {"tree": self.tree(n_jobs)}

    def _keeps_all(self, cut: Cut) -> bool:
        return cut.by == "significance" and bool((self._bandwidth._links[2] >= cut.value).all())

    def _grow(self, n_jobs: int | None) -> ClusterTree:
        return self._clusters.tree(self.membership, n_jobs)

    def _anchors(self, table: Indices, standard: bool) -> tuple[Anchors, OfRows]:
        anchors, coordinates = self._bandwidth._anchors, self._bandwidth._coordinates
        if not standard:
            return anchors, coordinates.of
        is_embedded = len(coordinates.origin) > 3
        return anchors, self._frame.points if is_embedded else partial(
            _in_turn, self._frame.points, coordinates.of
        )


def restored_partition(
    model: dict[str, Any], estimate: KernelEstimate, bandwidth: Any
) -> Partition:
    if (tree := model.get("tree")) is not None:
        default = DefaultPartition(bandwidth, tree._density.frame, tree._membership)
        default._tree = tree
        return default
    kept, anchors = model["membership"], model.get("anchors")
    membership = Membership(source=None if kept["landmarks"] else estimate.rows.source, **kept)
    # A moment summary refuses some far points, which a climb only passes through.
    basins = BasinPartition(estimate, BasinIndex(estimate.rough(), **model["index"]), membership)
    basins._own_anchors = Anchors(**anchors) if anchors else None
    return basins


def _climb(index: BasinIndex, table: Indices, anchors: Anchors | None, data: np.ndarray) -> Indices:
    points = index.density.frame.to_standard(data)
    labels = compiled.relabel(table, basins := index.labels(points), basins)
    return (
        labels if anchors is None else np.where(_is_explained(anchors, Sample(points)), labels, -1)
    )


def _look_up(
    bandwidth: AdaptiveBandwidth, table: Indices, with_noise: bool, data: np.ndarray
) -> Indices:
    return compiled.relabel(table, bandwidth._labels(data, with_noise))


def _is_explained(anchors: Anchors, block: Sample) -> np.ndarray:
    return anchors.assign(block.points, with_noise=True) >= 0


def _strengths(anchors: Anchors, move: OfRows, block: Sample) -> Floats:
    return anchors.closeness(move(block.points)).clip(max=1)


def _score(predict: OfRows, anchors: Anchors, move: OfRows, data: np.ndarray) -> Floats:
    return _strengths(anchors, move, Sample(data)) * (predict(data) >= 0)


def _as_counts(unit: float, block: Sample) -> Sample:
    return Sample(
        block.points, None if block.weights is None else block.weights * unit, block.start
    )


def _in_turn(first: OfRows, second: OfRows, rows: np.ndarray) -> Any:
    return second(first(rows))
