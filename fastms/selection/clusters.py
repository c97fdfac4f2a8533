"""From the clusters of an `AutoBandwidth` to their modes, their tree, and every row's label."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fastms._types import Floats, Indices
from fastms.data.dataset import Dataset
from fastms.data.groups import group_means, group_weights
from fastms.data.sample import Sample
from fastms.data.source import HeldSource, total
from fastms.densities.estimate import KernelEstimate
from fastms.engines.kernels import GAUSSIAN
from fastms.modes import find_basins
from fastms.modes.assignment import looked_up
from fastms.modes.candidates import by_height
from fastms.modes.graphs import best_of_each, components
from fastms.selection import calibration
from fastms.selection.auto_bandwidth import AutoBandwidth
from fastms.selection.landmarks import Landmarks
from fastms.tree import ClusterTree
from fastms.tree.membership import Membership
from fastms.tree.merges import merge_by_height
from fastms.tree.saddles import Saddles
from fastms.tree.valleys import lowest_points

STARTS_A_CLUSTER = 4
OWN_ROW_STEPS = 8  # of the mean shifts that find a mode above three dimensions


class Clusters:
    """The tree is that of `estimate`, which is in the embedding if there is one."""

    def __init__(
        self,
        bandwidth: AutoBandwidth,
        marks: Landmarks,
        labels: Indices,
        estimate: KernelEstimate,
        max_iter: int,
    ) -> None:
        self.bandwidth, coordinates = bandwidth, bandwidth._coordinates
        if estimate.d <= 3 and not bandwidth._embeds:
            standard = self._climbed(bandwidth, marks, labels, estimate, max_iter)
            modes = estimate.frame.points(standard)
        else:
            typical, scales = bandwidth._gaussian_typical(estimate.kernel), bandwidth.scales
            width = float(np.mean(typical / coordinates.feature_units))
            shares = _shares_of_modes(marks, labels, width * scales)
            means = group_means(labels, coordinates.embedded(marks.rows.points), shares)[0]
            modes = coordinates.unembedded(means)
            # In many dimensions a compact kernel may reach no row from a cluster's middle.
            if bandwidth._embeds or estimate.kernel is not GAUSSIAN:
                source = HeldSource(
                    self._embedded(marks.rows.points), marks.weights, scales[labels]
                )
                typical, space = (
                    (width, None) if bandwidth._embeds else (typical, coordinates.space)
                )
                estimate = KernelEstimate.fit(
                    Dataset(source), typical, GAUSSIAN, estimate.exact, space
                )
            standard = estimate.frame.to_standard(self._embedded(modes))
            self.n_iter, self.converged = OWN_ROW_STEPS, True
        heights = estimate.evaluate_directly(standard, 0).log_density
        order = by_height(standard, heights)
        self.bandwidth, self.estimate = bandwidth._reordered(order), estimate
        self.modes, self._standard_modes, self._heights = (
            modes[order],
            standard[order],
            heights[order],
        )

    def _embedded(self, rows: Floats) -> Floats:
        return self.bandwidth._coordinates.of(rows) if self.bandwidth._embeds else rows

    def _climbed(
        self,
        bandwidth: AutoBandwidth,
        marks: Landmarks,
        labels: Indices,
        estimate: KernelEstimate,
        max_iter: int,
    ) -> Floats:
        """Of each cluster, the highest mode that its densest points reach in it, or the densest."""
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

    def joined(self) -> Indices:
        """Each mode's group. Under a widened bandwidth, those that climb to one place are one."""
        own = np.arange(len(self.modes))
        if self.bandwidth.factor == 1:
            return own
        ends = find_basins(self.estimate.without_lattice(), self._standard_modes).labels
        firsts = np.unique(ends, return_index=True)[1]
        return components(np.column_stack([own, firsts[ends]]), len(own))

    def assign(self, dataset: Dataset, with_noise: bool) -> Membership:
        """Every row's cluster."""
        source, bandwidth = dataset.source, self.bandwidth
        assign: Callable[..., Indices] = bandwidth._labels
        if bandwidth._embeds:
            source = source.transformed(partial(_moved, bandwidth._coordinates.of))
            assign = bandwidth._anchors.assign
        label = partial(_of_points, partial(assign, with_noise=with_noise))
        basins = source.per_row(label, np.int64)
        if isinstance(basins, np.ndarray):  # then no row needs a second search
            label = partial(looked_up, basins)
        sizes = source.reduce(partial(_weigh, label, len(self.modes)), total)
        standard = source.transformed(partial(_moved, self.estimate.frame.to_standard))
        return Membership(basins, sizes, standard)

    def tree(self, membership: Membership, n_jobs: int | None) -> ClusterTree:
        """Each link has a saddle at its lowest point, and the significance that the rule gave."""
        (pairs, ends, significances), estimate = self.bandwidth._links, self.estimate
        points, heights = np.empty((0, estimate.d)), np.empty(0)
        if len(pairs):
            starts, stops = (
                estimate.frame.to_standard(self._embedded(ends[:, side])) for side in (0, 1)
            )
            points, heights = lowest_points(estimate, starts, stops, 1.0, 1e-3)
            heights = np.minimum(heights, self._heights[pairs].min(axis=1))
        order = np.argsort(-heights, kind="stable")
        saddles = Saddles(pairs[order], points[order], heights[order])
        merges = merge_by_height(saddles, self._heights)
        tree = ClusterTree(estimate, self._standard_modes, membership, n_jobs, merges)
        tree._rank_by(pairs, significances, calibration.SIGNIFICANCE)
        return tree


def _shares_of_modes(marks: Landmarks, labels: Indices, widths: Floats) -> Floats:
    """Weights under which each cluster's mean is its mode, from mean shifts on its own rows."""
    shares = marks.weights
    for _ in range(OWN_ROW_STEPS):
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
