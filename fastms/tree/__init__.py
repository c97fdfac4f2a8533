"""The cluster tree: saddles between the modes, the hierarchy that they make, and its cuts."""

from fastms.tree.build import cluster_tree
from fastms.tree.hierarchy import ClusterTree

__all__ = ["ClusterTree", "cluster_tree"]
