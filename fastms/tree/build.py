"""The cluster tree of any density."""

from typing import Any

from numpy.typing import ArrayLike

from fastms._validation import check_points_for, check_weights
from fastms.core import threads
from fastms.densities.adapter import as_density
from fastms.modes import find_basins
from fastms.tree.hierarchy import ClusterTree


def cluster_tree(
    density: Any, points: ArrayLike, sample_weight: ArrayLike | None = None
) -> ClusterTree:
    """The tree of the modes to which `points` climb.

    Parameters
    ----------
    density : a fitted KernelDensity, a MixtureDensity, or a density of your own
    points : (n, d) array
        They find the modes, guide the search for saddles, and are what a cut labels.
    sample_weight : (n,) array, optional
        What each point adds to `sizes`.

    Examples
    --------
    >>> from fastms import MixtureDensity
    >>> mixture = MixtureDensity([0.7, 0.3], [[0.0], [3.0]], [[[1.0]], [[0.09]]])
    >>> tree = cluster_tree(mixture, [[-1.0], [1.8], [3.5]])
    >>> tree.cut(level=0.1), tree.cut(level=0.01), tree.cut(level=0.3)
    (array([1, 1, 0]), array([0, 0, 0]), array([-1, -1,  0]))
    """
    density = as_density(density)
    frame, field = density.standardised()
    X = check_points_for(density, points)
    with threads.limit(n_jobs := getattr(density, "n_jobs", None)):
        weights = check_weights(sample_weight, len(X))
        standard = frame.to_standard(X)
        found = find_basins(field, standard)
        return ClusterTree(frame, field, found.modes, standard, found.labels, weights, n_jobs)
