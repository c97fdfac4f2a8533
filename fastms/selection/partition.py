"""What either search gives: the landmarks' clusters, and how those would merge."""

from typing import NamedTuple

import numpy as np

from fastms._types import Floats, Indices, Mask
from fastms.modes.graphs import components


class Partition(NamedTuple):
    labels: Indices
    links: Indices  # (k − 1, 2), landmarks: a spanning tree of the clusters, weakest link first
    significances: Floats  # of each link

    @classmethod
    def of_one(cls, n: int) -> Partition:
        return cls(np.zeros(n, np.int64), np.empty((0, 2), np.int64), np.empty(0))

    def without(self, faint: Mask, sure: float) -> Partition:
        """Each `faint` cluster merges across its weakest link, unless that is `sure`."""
        pairs = self.labels[self.links]
        weakest = np.unique(pairs, return_index=True)[1][faint] // 2
        merged = np.isin(np.arange(len(pairs)), weakest) & (self.significances < sure)
        labels = components(pairs[merged], len(faint))[self.labels]
        return Partition(labels, self.links[~merged], self.significances[~merged])


class Request(NamedTuple):
    extra_evidence: float = 0.0  # in nats, beyond what the default asks of a split
    least_clusters: int = 1
