"""What either search gives: the landmarks' clusters, and how those would merge."""

from typing import NamedTuple

import numpy as np

from fastms._types import Floats, Indices


class Partition(NamedTuple):
    labels: Indices
    links: Indices  # (k − 1, 2), landmarks: a spanning tree of the clusters, weakest link first
    significances: Floats  # of each link

    @classmethod
    def of_one(cls, n: int) -> Partition:
        return cls(np.zeros(n, np.int64), np.empty((0, 2), np.int64), np.empty(0))


class Request(NamedTuple):
    extra_evidence: float = 0.0  # in nats, beyond what the default asks of a split
    least_clusters: int = 1
