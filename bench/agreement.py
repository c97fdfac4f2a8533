"""The exact answers, and how much of a result equals them."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.metrics.cluster import contingency_matrix

import fastms
from fastms.modes import find_basins

PAIRS_FOR_A_CHECK = 5 * 10**8


def matched_share(labels: np.ndarray, exact: np.ndarray) -> float:
    """The share of points in the same cluster, once the clusters are best paired one to one."""
    counts = contingency_matrix(exact, labels)
    return counts[linear_sum_assignment(counts, maximize=True)].sum() / len(exact)


def same_fit(model, exact) -> float:
    """The share of equal labels, or 0 unless both fits have the same centres in the same order."""
    ours, theirs = model.cluster_centers_, exact.cluster_centers_
    if ours.shape != theirs.shape or not np.allclose(ours, theirs, rtol=1e-9, atol=1e-9):
        return 0.0
    return np.mean(model.labels_ == exact.labels_)


def shuffled(n: int) -> np.ndarray:
    return np.random.default_rng(0).permutation(n)


def rows_to_check(n: int) -> np.ndarray:
    """As many random rows as can climb by direct sums in a few seconds."""
    return shuffled(n)[: np.clip(PAIRS_FOR_A_CHECK // n, 32, 2000)]


def exact_ends(X: np.ndarray, starts: np.ndarray, bandwidth: float, kernel: str) -> np.ndarray:
    """Plain mean shift on exact float64 sums, with no shortcut until the steps are tiny."""
    density = fastms.KernelDensity(bandwidth=bandwidth, kernel=kernel, exact=True).fit(X)
    ends, moving = starts.copy(), np.arange(len(starts))
    for _ in range(5000):
        steps = density.shift(ends[moving])
        ends[moving] += steps
        moving = moving[np.linalg.norm(steps, axis=1) > 1e-5 * bandwidth]
        if not len(moving):
            break
    # On flat ground tiny steps are still far from the mode, and would take millions more.
    standard = density.standardised()
    frame = standard.frame
    found = find_basins(standard, frame.to_standard(ends))
    return frame.points(found.modes)[found.labels]
