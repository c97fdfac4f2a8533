"""What a fitted `ModalClustering` asks of its clusters, be they basins or the default rule's."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from fastms._types import Floats, Indices
from fastms.core import compiled, threads
from fastms.data.dataset import Dataset
from fastms.data.groups import group_weights
from fastms.data.sample import Sample
from fastms.data.source import Source
from fastms.densities.estimate import KernelEstimate
from fastms.densities.frame import Frame
from fastms.densities.space import Space
from fastms.modes.basins import BasinIndex, assign_basins
from fastms.selection import AutoBandwidth
from fastms.selection.clusters import Clusters
from fastms.selection.coordinates import Coordinates
from fastms.selection.landmarks import Landmarks
from fastms.selection.strength import Anchors, anchors_for
from fastms.tree import ClusterTree
from fastms.tree.cuts import Cut, highest_modes, without_clusters, without_small_clusters
from fastms.tree.membership import Membership

OfRows = Callable[[np.ndarray], Any]

FEWEST_EXPLAINING = 3  # observations; a smaller cluster may be a stray from another


class Partition(ABC):
    """`table` gives each mode's cluster. The functions that it returns can travel to tasks."""

    modes: Floats
    n_iter: int
    converged: bool
    cut: Cut
    table: Indices

    def __init__(self, membership: Membership, frame: Frame, with_noise: bool) -> None:
        """`frame` leads to the coordinates of the membership's rows."""
        self.membership, self.frame, self.with_noise = membership, frame, with_noise
        self._tree: ClusterTree | None = None

    def apply(self, cut: Cut, n_jobs: int | None) -> None:
        self.cut, sizes = cut, self.membership.sizes
        if cut.by is None or self._keeps_all(cut):
            self.table = without_small_clusters(self._uncut(), sizes, cut.min_cluster_size)
        else:
            self._tree = self._grow(n_jobs)
            self.table = self._tree._cut_table(cut)

    def tree(self, n_jobs: int | None) -> ClusterTree:
        with threads.limit(n_jobs):
            self._tree = self._tree or self._grow(n_jobs)
        self._tree._model_cut = self.cut, self.table
        return self._tree

    def own_rows(self, rows: Indices) -> Floats:
        """Some rows of a fit in memory, as far as the model's coordinates keep them."""
        assert self.membership.source and self.membership.source.held
        return self.frame.points(self.membership.source.held.points[rows])

    def own_labels(self) -> Any:
        return self.membership.labels(self.table)

    @cached_property
    def own_strengths(self) -> Any:
        source = self._rows_for("probabilities_")
        of_block = partial(_strengths, self._anchors, self._to_anchors(standard=True))
        return source.per_row(of_block, np.float64) * (self.own_labels() >= 0)

    @property
    def embedding(self) -> Any:
        return None

    def scorer(self) -> OfRows:
        return partial(_score, self.predictor(), self._anchors, self._to_anchors(standard=False))

    def exported(self, n_jobs: int | None) -> dict[str, Any]:
        return {"cut": tuple(self.cut), "table": self.table, "with_noise": self.with_noise}

    def _rows_for(self, name: str) -> Source:
        if self.membership.source is None:
            raise AttributeError(f"{name} needs the rows, and this model was stored without them.")
        return self.membership.source

    def _uncut(self) -> Indices:
        return np.arange(len(self.modes))

    def _keeps_all(self, cut: Cut) -> bool:
        """Whether that is known without the tree."""
        return False

    @abstractmethod
    def predictor(self) -> OfRows: ...

    @abstractmethod
    def _grow(self, n_jobs: int | None) -> ClusterTree: ...

    @property
    @abstractmethod
    def _anchors(self) -> Anchors: ...

    @abstractmethod
    def _to_anchors(self, standard: bool) -> OfRows:
        """The map to the anchors' coordinates, from `standard` ones or from the user's."""


class BasinPartition(Partition):
    _counts: Floats  # the observations in each basin

    def __init__(
        self, estimate: KernelEstimate, index: BasinIndex, membership: Membership, with_noise: bool
    ) -> None:
        super().__init__(membership, estimate.frame, with_noise)
        self._estimate, self._index = estimate, index
        index.own_labels = membership.basins if membership.source and estimate.sample else None
        self._known_anchors: Anchors | None = None

    @classmethod
    def fit(
        cls, estimate: KernelEstimate, dataset: Dataset, max_iter: int, with_noise: bool
    ) -> Self:
        basins = assign_basins(estimate, max_iter)
        counts = basins.sizes * estimate.count_unit
        sizes = dataset.tally.as_weights(counts)
        membership = Membership(basins.labels, sizes, estimate.rows.source, basins.labeller)
        fitted = cls(estimate, basins.index, membership, with_noise)
        fitted.modes, fitted._counts = estimate.frame.points(basins.modes), counts
        fitted.n_iter, fitted.converged = basins.n_iter, basins.converged
        return fitted

    def apply(self, cut: Cut, n_jobs: int | None) -> None:
        super().apply(cut, n_jobs)
        if self.with_noise and cut.by != "n_clusters":
            # A far outlier is a mode, and would otherwise keep a label that no row has.
            tops = Sample(self._index.modes[highest_modes(self.table)])
            is_tiny = group_weights(self.table, self._counts) < FEWEST_EXPLAINING
            self.table = without_clusters(self.table, is_tiny & ~_is_explained(self._anchors, tops))

    def own_labels(self) -> Any:
        labels, source = super().own_labels(), self.membership.source
        if not self.with_noise or source is None:
            return labels
        # Not `np.where`, which Dask's arrays lack under query planning.
        return (labels + 1) * source.per_row(partial(_is_explained, self._anchors), np.bool_) - 1

    def predictor(self) -> OfRows:
        return partial(_climb, self._index, self.table, self._anchors if self.with_noise else None)

    def exported(self, n_jobs: int | None) -> dict[str, Any]:
        # The anchors can be found later only from the rows.
        anchors = (
            self._known_anchors if self._estimate.engines.kdtree.stores_rows else self._anchors
        )
        membership = self.membership
        has_rows = membership.source and membership.source.held
        landmarks = None if has_rows else tuple(membership.landmarks(self._estimate))
        kept = {
            "basins": membership.stored_basins,
            "sizes": membership.sizes,
            "landmarks": landmarks,
        }
        return super().exported(n_jobs) | {
            "index": self._index.exported(),
            "membership": kept,
            "anchors": anchors and anchors.exported(),
        }

    def _grow(self, n_jobs: int | None) -> ClusterTree:
        return ClusterTree(self._estimate, self._index.modes, self.membership, n_jobs)

    @property
    def _anchors(self) -> Anchors:
        if self._known_anchors is None:
            estimate = self._estimate
            source = estimate.rows.source.transformed(partial(_as_counts, estimate.count_unit))
            d = estimate.d
            marks = Landmarks(source, Coordinates(np.zeros(d), np.ones(d), None, Space.plain(d)))
            # What a cut has dropped is a group of its own here.
            groups = compiled.relabel(self.table, self._index.labels(marks.points)) + 1
            groups = _without_strays(marks.points, groups, marks.counts)
            self._known_anchors = anchors_for(marks, np.unique(groups, return_inverse=True)[1])[0]
        return self._known_anchors

    def _to_anchors(self, standard: bool) -> OfRows:
        if standard:
            return np.asarray
        return self.frame.to_standard


class DefaultPartition(Partition):
    """A pickle holds its tree, which has all else that `Clusters` knew."""

    _clusters: Clusters

    def __init__(
        self, bandwidth: AutoBandwidth, membership: Membership, frame: Frame, with_noise: bool
    ) -> None:
        super().__init__(membership, frame, with_noise)
        self._bandwidth = bandwidth

    @classmethod
    def fit(cls, clusters: Clusters, dataset: Dataset, with_noise: bool) -> Self:
        membership = clusters.assign(dataset, with_noise)
        fitted = cls(clusters.bandwidth, membership, clusters.estimate.frame, with_noise)
        fitted._clusters, fitted.modes = clusters, clusters.modes
        fitted.n_iter, fitted.converged = clusters.n_iter, clusters.converged
        return fitted

    def own_rows(self, rows: Indices) -> Floats:
        points, coordinates = super().own_rows(rows), self._bandwidth._coordinates
        if coordinates.axes is None:
            return points
        offsets = coordinates.finite_units * (points @ coordinates.axes.T)
        return coordinates.unembedded(coordinates.origin + offsets)

    @cached_property
    def embedding(self) -> Any:
        if not self._bandwidth._embeds:
            return None
        of_block = partial(_unstandardised, self.frame)
        return self._rows_for("embedding_").per_row(of_block, np.float64, self.frame.origin.shape)

    def predictor(self) -> OfRows:
        return partial(_look_up, self._bandwidth, self.table, self.with_noise)

    def exported(self, n_jobs: int | None) -> dict[str, Any]:
        return super().exported(n_jobs) | {"tree": self.tree(n_jobs)}

    def _uncut(self) -> Indices:
        return self._clusters.joined()

    def _keeps_all(self, cut: Cut) -> bool:
        return cut.by == "significance" and bool((self._bandwidth._links[2] >= cut.value).all())

    def _grow(self, n_jobs: int | None) -> ClusterTree:
        return self._clusters.tree(self.membership, n_jobs)

    @property
    def _anchors(self) -> Anchors:
        return self._bandwidth._anchors

    def _to_anchors(self, standard: bool) -> OfRows:
        of_rows = self._bandwidth._coordinates.of
        if not standard:
            return of_rows
        if self._bandwidth._embeds:
            return self.frame.points
        return partial(_in_turn, self.frame.points, of_rows)


def restored_partition(
    model: dict[str, Any], estimate: KernelEstimate, bandwidth: Any
) -> Partition:
    partition: Partition
    if (tree := model.get("tree")) is not None:
        frame = tree._density.frame
        partition = DefaultPartition(bandwidth, tree._membership, frame, model["with_noise"])
        partition._tree = tree
    else:
        kept, anchors = model["membership"], model.get("anchors")
        membership = Membership(source=None if kept["landmarks"] else estimate.rows.source, **kept)
        # A moment summary refuses some far points, which a climb only passes through.
        index = BasinIndex(estimate.rough(), **model["index"])
        partition = BasinPartition(estimate, index, membership, model["with_noise"])
        partition._known_anchors = Anchors(**anchors) if anchors else None
    partition.cut, partition.table = Cut(*model["cut"]), model["table"]
    return partition


def _without_strays(points: Floats, groups: Indices, counts: Floats) -> Indices:
    """A point of a tiny group is judged by the nearest group that has a core."""
    is_stray = np.bincount(groups, counts)[groups] < FEWEST_EXPLAINING
    if is_stray.any() and not is_stray.all():
        nearest = compiled.nearest(compiled.KDTree(points[~is_stray]), points[is_stray])[0]
        groups[is_stray] = groups[~is_stray][nearest]
    return groups


def _climb(index: BasinIndex, table: Indices, anchors: Anchors | None, data: np.ndarray) -> Indices:
    points = index.density.frame.to_standard(data)
    labels = compiled.relabel(table, basins := index.labels(points), basins)
    if anchors:
        labels[~_is_explained(anchors, Sample(points))] = -1
    return labels


def _look_up(
    bandwidth: AutoBandwidth, table: Indices, with_noise: bool, data: np.ndarray
) -> Indices:
    return compiled.relabel(table, bandwidth._labels(data, with_noise))


def _is_explained(anchors: Anchors, block: Sample) -> np.ndarray:
    return anchors.assign(block.points, with_noise=True) >= 0


def _strengths(anchors: Anchors, move: OfRows, block: Sample) -> Floats:
    return anchors.closeness(move(block.points)).clip(max=1)


def _score(predict: OfRows, anchors: Anchors, move: OfRows, data: np.ndarray) -> Floats:
    return _strengths(anchors, move, Sample(data)) * (predict(data) >= 0)


def _unstandardised(frame: Frame, block: Sample) -> Floats:
    return frame.points(block.points)


def _as_counts(unit: float, block: Sample) -> Sample:
    weights = None if block.weights is None else block.weights * unit
    return Sample(block.points, weights, block.start)


def _in_turn(first: OfRows, second: OfRows, rows: np.ndarray) -> Any:
    return second(first(rows))
