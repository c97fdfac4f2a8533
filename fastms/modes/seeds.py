"""Bin seeds: the nodes of a grid, round(x / size) · size, that enough of the data rounds to."""

import numpy as np

from fastms._types import Floats, Indices
from fastms._warnings import warn
from fastms.core import compiled
from fastms.data.groups import group_weights
from fastms.data.sample import Sample


def bin_rows(size: float, rows: Sample) -> Sample:
    """The occupied nodes, in order of first appearance, and the weight of each."""
    wanted = None if rows.weights is None else rows.weights > 0
    cells, members = compiled.group_rows(rows.points, size, wanted)
    return Sample(cells * size, group_weights(members, rows.weights))


def frequent(bins: Sample, min_bin_freq: float) -> Sample:
    # At the default of 1 every occupied bin counts, however small the weights' unit.
    return bins.take(
        np.flatnonzero(bins.all_weights() >= (min_bin_freq if min_bin_freq > 1 else 0))
    )


def nearest_members(nodes: Floats, size: float, parts: list[Floats]) -> Floats:
    """For each node that has some of these points in its bin, the nearest of them."""
    bins: Indices = compiled.group_rows(np.vstack([nodes, *parts]), size)[1][len(nodes) :]
    points, bins = np.concatenate(parts)[bins < len(nodes)], bins[bins < len(nodes)]
    gaps = np.abs(points - nodes[bins]) / size
    order = np.lexsort((*points.T, np.linalg.norm(gaps, axis=1), bins))
    return points[order[np.unique(bins[order], return_index=True)[1]]]


def binning_failed(bins: Sample, n_rows: int, size: float) -> bool:
    """Whether each row is alone in its bin, so that the rows serve better as seeds. It warns."""
    failed = bins.n == n_rows and bins.all_weights().max() <= 1
    if failed:
        warn(
            f"Binning data failed with provided bin_size={size:f}: every point has a bin of its "
            "own, so the points are the seeds."
        )
    return bool(failed)
