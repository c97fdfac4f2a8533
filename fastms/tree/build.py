"""The cluster tree of any density."""

from typing import Any

from numpy.typing import ArrayLike

from fastms._validation import check_points_for, check_weights
from fastms.core import threads
from fastms.data.groups import group_weights
from fastms.data.source import HeldSource
from fastms.densities.adapter import as_density
from fastms.modes import find_basins
from fastms.tree.hierarchy import ClusterTree
from fastms.tree.membership import Membership


def cluster_tree(
    density: Any, points: ArrayLike, sample_weight: ArrayLike | None = None
) -> ClusterTree:
    """The tree of the modes to which `points` climb.

    Parameters
    ----------
    density : Density
        A fitted `KernelDensity`, a `MixtureDensity`, or a density of your own.
    points : array-like of shape (n, d)
        They find the modes, guide the search for saddles, and are what a cut labels.
    sample_weight : array-like of shape (n,), default=None
        What each point adds to `sizes`.

    Returns
    -------
    ClusterTree

    Examples
    --------
    >>> from fastms import MixtureDensity
    >>> mixture = MixtureDensity([0.7, 0.3], [[0.0], [3.0]], [[[1.0]], [[0.09]]])
    >>> tree = cluster_tree(mixture, [[-1.0], [1.8], [3.5]])
    >>> tree.cut(level=0.1), tree.cut(level=0.01), tree.cut(level=0.3)
    (array([1, 1, 0]), array([0, 0, 0]), array([-1, -1,  0]))
    """
    density = as_density(density)
    standard = density.standardised()
    X = check_points_for(density, points)
    standard.frame.space.check(X)
    with threads.limit(n_jobs := getattr(density, "n_jobs", None)):
        source = HeldSource(standard.frame.to_standard(X), check_weights(sample_weight, len(X)))
        found = find_basins(standard, source.held.points)
        sizes = group_weights(found.labels, source.held.weights, len(found.modes))
        return ClusterTree(standard, found.modes, Membership(found.labels, sizes, source), n_jobs)
