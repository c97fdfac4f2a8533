"""What either search gives: the landmarks' clusters, and how those would merge."""

from typing import NamedTuple

import numpy as np

from fastms._types import Floats, Indices, Mask
from fastms.modes.graphs import components
from fastms.selection import calibration


class Partition(NamedTuple):
    labels: Indices
    links: Indices  # (k − 1, 2), landmarks: a spanning tree of the clusters, weakest link first
    significances: Floats  # of each link

    @classmethod
    def of_one(cls, n: int) -> Partition:
        return cls(np.zeros(n, np.int64), np.empty((0, 2), np.int64), np.empty(0))

    def without(self, faint: Mask) -> Partition | None:
        """Each `faint` cluster merges across its weakest link, if that is doubtful for any."""
        pairs = self.labels[self.links]
        clusters, firsts = np.unique(pairs, return_index=True)
        merged = np.isin(np.arange(len(pairs)), firsts[faint[clusters]] // 2)
        merged &= self.significances < calibration.SURE_SIGNIFICANCE
        if not merged.any():
            return None
        labels = components(pairs[merged], len(faint))[self.labels]
        return Partition(labels, self.links[~merged], self.significances[~merged])


class Request(NamedTuple):
    extra_evidence: float = 0.0  # in nats, beyond what the default asks of a split
    least_clusters: int = 1
