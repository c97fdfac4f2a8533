"""Bin seeds: the nodes of a grid, round(x / size) · size, that enough of the data rounds to."""

import warnings
from dataclasses import dataclass

import numpy as np

from fastms._types import Floats, Indices
from fastms.core import compiled
from fastms.densities.groups import group_weights


@dataclass(frozen=True)
class Bins:
    nodes: Floats  # in order of first appearance
    masses: Floats
    members: Indices  # each row's bin; −1 for a weight of 0

    def frequent(self, min_bin_freq: float) -> Indices:
        # At the default of 1 every occupied bin counts, however small the weights' unit.
        return np.flatnonzero(self.masses >= (min_bin_freq if min_bin_freq > 1 else 0))

    def nearest_members(self, rows: Floats, chosen: Indices) -> Floats:
        """For each chosen bin, given in rising order, its row nearest to its node."""
        inside = np.flatnonzero(np.isin(self.members, chosen))
        points, bins = rows[inside], self.members[inside]
        gaps = np.abs(points - self.nodes[bins])
        order = np.lexsort((*points.T, np.linalg.norm(gaps / gaps.max(), axis=1), bins))
        return points[order[np.searchsorted(bins[order], chosen)]]


def bin_rows(rows: Floats, weights: Floats | None, size: float) -> Bins:
    cells, members = compiled.group_rows(rows, size, None if weights is None else weights > 0)
    return Bins(cells * size, group_weights(members, weights), members)


def binning_failed(masses: Floats, n_rows: int, size: float) -> bool:
    """Whether each row is alone in its bin, so that the rows serve better as seeds. It warns."""
    failed = len(masses) == n_rows and masses.max() <= 1
    if failed:
        warnings.warn(
            f"Binning data failed with provided bin_size={size:f}: every point has a bin of its "
            "own, so the points are the seeds.",
            stacklevel=3,
        )
    return bool(failed)
