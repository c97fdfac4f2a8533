"""`ridges`: check the input, climb, and say what did not arrive."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from fastms._validation import check_count
from fastms._warnings import warn
from fastms.core import tuning
from fastms.flow.rescaled import Rescaled
from fastms.flow.ridges.ascent import Ends, Outcome, climb_to_ridge
from fastms.flow.ridges.result import Ridges


def ridges(density: Any, starts: ArrayLike, dimension: int = 1, max_iter: int = 1000) -> Ridges:
    """Move each start onto a ridge of the density, by subspace-constrained mean shift on log f.

    A point is on a ridge if log f has a maximum there across the ridge: in the d − `dimension`
    directions in which it curves down most. Like gradient lines, ridges depend on the units of
    the features.

    Parameters
    ----------
    density : Density
        A fitted `KernelDensity`, a `MixtureDensity`, or a density of your own. The Epanechnikov
        kernel is refused, because its estimate has no curvature to follow.
    starts : array-like of shape (n, d)
        Usually the data. For `Ridges.curves`, they must cover the ridges.
    dimension : int, default=1
        Of the ridges, and less than d: 1 for curves, 2 for sheets, and 0 for modes.
    max_iter : int, default=1000
        The most steps of one point.

    Returns
    -------
    Ridges

    References
    ----------
    Ozertem and Erdogmus (2011), Locally Defined Principal Curves and Surfaces.

    Genovese, Perone-Pacifico, Verdinelli and Wasserman (2014), Nonparametric Ridge Estimation.

    Examples
    --------
    >>> from fastms import MixtureDensity
    >>> ellipse = MixtureDensity([1], [[0.0, 2.0]], [[[9.0, 0.0], [0.0, 1.0]]])
    >>> ridges(ellipse, [[-1.0, 3.0], [4.0, 0.5]]).points.round(4)
    array([[-1.,  2.],
           [ 4.,  2.]])
    """
    dimension = check_count("dimension", dimension, 0)
    max_iter = check_count("max_iter", max_iter, 1)
    density = Rescaled(density)
    frame = density.frame
    if dimension >= frame.dimension:
        raise ValueError(
            f"dimension must be less than the density's, {frame.dimension}, got {dimension}."
        )
    if density.kinked:
        raise ValueError(
            "Ridges need the density's curvature, and that of an Epanechnikov estimate lies in "
            "its kinks. Fit it with another kernel."
        )
    X = density.check(starts, "starts")
    size = max(tuning.RIDGE_VALUES // density.d**2, 16)
    with density.threads():
        batches = np.split(frame.to_standard(X), range(size, len(X), size))
        parts = [climb_to_ridge(density, part, dimension, max_iter) for part in batches]
        ends = Ends(*map(np.concatenate, zip(*parts, strict=True)))
        found = Ridges(density, dimension, ends)
    if moving := np.count_nonzero(ends.outcomes == Outcome.MOVING):
        warn(
            f"{moving} of {len(X)} points were still moving after max_iter={max_iter} steps. "
            "Raise max_iter.",
            ConvergenceWarning,
        )
    return found
