"""What either search gives: the landmarks' clusters, and how those would merge."""

from typing import NamedTuple

import numpy as np

from fastms._types import Floats, Indices, Mask
from fastms.modes.graphs import components
from fastms.selection import calibration


class LinkedClusters(NamedTuple):
    labels: Indices
    links: Indices  # (k − 1, 2), landmarks: a spanning tree of the clusters, weakest link first
    significances: Floats  # of each link

    @classmethod
    def of_one(cls, n: int) -> LinkedClusters:
        return cls(np.zeros(n, np.int64), np.empty((0, 2), np.int64), np.empty(0))

    def without(self, faint: Mask, sure: float) -> LinkedClusters | None:
        """Each `faint` cluster merges across its weakest link, if that is doubtful for any."""
        pairs = self.labels[self.links]
        clusters, firsts = np.unique(pairs, return_index=True)
        merged = np.isin(np.arange(len(pairs)), firsts[faint[clusters]] // 2)
        merged &= self.significances < sure
        if not merged.any():
            return None
        labels = components(pairs[merged], len(faint))[self.labels]
        return LinkedClusters(labels, self.links[~merged], self.significances[~merged])

    def without_strays(self, weights: Floats, n_clusters: int) -> LinkedClusters:
        """While there are clear clusters to spare, the least merges if it is a tiny share."""
        sizes = np.bincount(self.labels, weights)
        spare = (
            np.count_nonzero(self.significances > calibration.CLEAR_SIGNIFICANCE) + 1 - n_clusters
        )
        faint = sizes < calibration.STRAY_SHARE * sizes.sum() / n_clusters
        faint[np.argsort(sizes)[max(spare, 0) :]] = False
        fewer = self.without(faint, np.inf)
        return fewer.without_strays(weights, n_clusters) if fewer else self


class Request(NamedTuple):
    extra_evidence: float = 0.0  # in nats, beyond what the default asks of a split
    least_clusters: int = 1
