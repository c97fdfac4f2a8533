"""The measure of the basin contract."""

import numpy as np

from fastms import KernelDensity
from fastms.modes import find_basins
from tests import reference


def contract(X):
    """The least share of the rows that must reach the mode of plain mean shift."""
    return 0.999 if X.shape[1] <= 3 else 0.995


def share_like_exact(model, X, weights, n_checked):
    """Against `exact=True`, which is far quicker than the reference and is tested against it."""
    exact = KernelDensity(model.bandwidth_, model.kernel, exact=True).fit(X, sample_weight=weights)
    standard = exact.standardised()
    frame = standard.frame
    rows = np.arange(len(X)) if weights is None else np.flatnonzero(weights)
    basins = find_basins(standard, frame.to_standard(X[rows[:n_checked]]))
    ends = frame.points(basins.modes)[basins.labels]
    return reference.share_at_their_modes(model, ends, rows[:n_checked])
