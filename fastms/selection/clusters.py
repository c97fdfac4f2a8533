"""From the clusters of an `AdaptiveBandwidth` to their modes, their tree, and every row's label."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fastms._types import Floats, Indices
from fastms.core import compiled
from fastms.data.dataset import Dataset
from fastms.data.groups import group_means, group_weights
from fastms.data.sample import Sample
from fastms.data.source import HeldSource, Source, total
from fastms.densities.estimate import KernelEstimate
from fastms.engines.kernels import GAUSSIAN
from fastms.modes import find_basins
from fastms.modes.candidates import by_height
from fastms.modes.graphs import best_of_each
from fastms.selection.adaptive import AdaptiveBandwidth
from fastms.selection.search import Landmarks
from fastms.tree import ClusterTree
from fastms.tree.membership import Membership
from fastms.tree.merges import merge_by_height
from fastms.tree.saddles import Saddles
from fastms.tree.valleys import lowest_points

STARTS_A_CLUSTER = 4
EMBEDDED_STEPS = 8


class Clusters:
    """`estimate` is that of the landmarks. The tree is its own, or that of the embedding."""

    def __init__(
        self,
        bandwidth: AdaptiveBandwidth,
        marks: Landmarks,
        labels: Indices,
        estimate: KernelEstimate,
        max_iter: int,
    ) -> None:
        coordinates = bandwidth._coordinates
        self.is_embedded = len(coordinates.origin) > 3
        self.embed: Callable[[np.ndarray], np.ndarray] = (
            coordinates.of if self.is_embedded else np.asarray
        )
        if self.is_embedded:
            width = float(np.mean(bandwidth.typical / coordinates.finite_units))
            width *= estimate.kernel.deviation(min(estimate.d, 10))
            dataset = Dataset(HeldSource(marks.points, marks.weights, bandwidth.scales[labels]))
            estimate = KernelEstimate.fit(dataset, width, GAUSSIAN, estimate.exact)
            shares = _shares_of_modes(marks, labels, width * bandwidth.scales)
            modes = group_means(labels, marks.rows.points, shares)[0]
            standard = estimate.frame.to_standard(group_means(labels, marks.points, shares)[0])
            self.n_iter, self.converged = EMBEDDED_STEPS, True
        else:
            standard = self._climbed(bandwidth, marks, labels, estimate, max_iter)
            modes = estimate.frame.points(standard)
        heights = estimate.evaluate_directly(standard, 0).log_density
        order = by_height(standard, heights)
        self.bandwidth, self.estimate = bandwidth._reordered(order), estimate
        self.modes, self._standard_modes, self._heights = (
            modes[order],
            standard[order],
            heights[order],
        )

    def _climbed(
        self,
        bandwidth: AdaptiveBandwidth,
        marks: Landmarks,
        labels: Indices,
        estimate: KernelEstimate,
        max_iter: int,
    ) -> Floats:
        """The highest mode in each cluster to which its densest points climb, or else the densest."""
        densities = bandwidth._anchors.closeness(marks.points)
        rows = best_of_each(labels, densities, STARTS_A_CLUSTER)
        starts, own = estimate.frame.to_standard(marks.rows.points[rows]), labels[rows]
        found = find_basins(estimate.without_lattice(), starts, max_iter)
        self.n_iter, self.converged = found.n_iter, found.converged
        stays = bandwidth._labels(estimate.frame.points(found.modes))[found.labels] == own
        best = best_of_each(
            own, np.where(stays, found.log_heights[found.labels], -1e6 - 1 / densities[rows])
        )
        return np.where(stays[best, None], found.modes[found.labels[best]], starts[best])

    def assign(self, dataset: Dataset, with_noise: bool) -> tuple[Membership, Any]:
        """Every row's cluster, and the embedding if there is one."""
        source, embedding = dataset.source, None
        label = partial(_of_points, partial(self.bandwidth._labels, with_noise=with_noise))
        if self.is_embedded:
            source = source.transformed(partial(_moved, self.embed))
            label = partial(
                _of_points, partial(self.bandwidth._anchors.assign, with_noise=with_noise)
            )
            embedding = source.per_row(
                partial(_of_points, np.asarray), np.float64, (self.estimate.d,)
            )
        basins = source.per_row(label, np.int64)
        standard = source.transformed(partial(_moved, self.estimate.frame.to_standard))
        return Membership(basins, self._sizes(source, basins, label), standard), embedding

    def _sizes(self, source: Source, basins: Any, label: Callable[[Sample], Indices]) -> Floats:
        if source.held:
            return group_weights(basins, source.held.weights, len(self.modes))
        return source.reduce(partial(_weigh, label, len(self.modes)), total)

    def tree(self, membership: Membership, n_jobs: int | None) -> ClusterTree:
        """Clusters merge in the order of their significances, at the lowest point of each link."""
        (pairs, ends, significances), estimate = self.bandwidth._links, self.estimate
        saddles = Saddles(pairs, np.empty((0, estimate.d)), np.empty(0))
        if len(pairs):
            starts, stops = (
                estimate.frame.to_standard(self.embed(ends[:, side])) for side in (0, 1)
            )
            saddles = Saddles(pairs, *lowest_points(estimate, starts, stops, 1.0, 1e-3))
        merges = merge_by_height(saddles, self._heights)
        tree = ClusterTree(estimate, self._standard_modes, membership, n_jobs, merges)
        ending = compiled.join_pairs(pairs, len(self.modes))[0][:, 1]
        tree.ranking = np.append(0, ending[::-1])
        tree.significances = np.full(len(self.modes), significances.max(initial=3.0))
        tree.significances[ending] = significances
        return tree


def _shares_of_modes(marks: Landmarks, labels: Indices, widths: Floats) -> Floats:
    """The weights under which each cluster's mean is its mode, after mean shifts on its own rows."""
    shares = marks.weights
    for _ in range(EMBEDDED_STEPS):
        offsets = marks.points - group_means(labels, marks.points, shares)[0][labels]
        exponents = np.einsum("ij,ij->i", offsets, offsets) / (2 * widths[labels] ** 2)
        least = exponents[best_of_each(labels, -exponents)]
        shares = marks.weights * np.exp(least[labels] - exponents)
    return shares


def _of_points(function: Callable[[np.ndarray], Any], block: Sample) -> Any:
    return function(block.points)


def _moved(function: Callable[[np.ndarray], np.ndarray], block: Sample) -> Sample:
    return Sample(function(block.points), block.weights, block.start)


def _weigh(label: Callable[[Sample], Indices], n_clusters: int, block: Sample) -> Floats:
    return group_weights(label(block), block.weights, n_clusters)
