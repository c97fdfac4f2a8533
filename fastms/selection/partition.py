"""What either search gives: the landmarks' clusters, and how those would merge."""

from typing import NamedTuple

from fastms._types import Floats, Indices


class Partition(NamedTuple):
    labels: Indices
    links: Indices  # (k − 1, 2), landmarks: a spanning tree of the clusters, weakest link first
    significances: Floats  # of each link


class Request(NamedTuple):
    extra_evidence: float = 0.0  # in nats, beyond what the default asks of a split
    least_clusters: int = 1
