"""A plane in which labelled points of many dimensions lie apart."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh
from scipy.spatial.distance import cdist
from sklearn.utils.extmath import randomized_svd

from fastms._types import Floats, Indices
from fastms.data.groups import group_means

MOST_COMPONENTS, MOST_CLUSTERS, MOST_CANDIDATES = 50, 30, 6
ROWS_A_COMPONENT = 10  # with fewer, a discriminant would part any labels
SHRINKAGE = 0.05


class Plane(NamedTuple):
    """A point's place is (x − origin) · axes."""

    origin: Floats
    axes: Floats  # (d, 2)
    names: list[str]


def showing_clusters(points: Floats, labels: Indices) -> Plane:
    """Two of Fisher's discriminants. Principal axes fill in for fewer than three clusters."""
    sizes = np.bincount(labels + 1, minlength=2)[1:]
    largest = np.argsort(-sizes, kind="stable")[: min(np.count_nonzero(sizes), MOST_CLUSTERS)]
    if len(largest):
        kept = np.isin(labels, largest)
        points, labels = points[kept], labels[kept]
    labels = np.unique(labels, return_inverse=True)[1]
    origin = np.median(points, axis=0)
    offsets = _without_far(points - origin)
    count = np.clip(len(points) // ROWS_A_COMPONENT, 3, MOST_COMPONENTS)
    basis = _principal_axes(offsets, count)
    inside = offsets @ basis
    axes = _discriminants(inside, labels)
    names = ["discriminant"] * axes.shape[1] + ["principal axis"] * (2 - axes.shape[1])
    if axes.shape[1] < 2:
        rest = inside - inside @ axes @ axes.T
        axes = np.hstack([axes, _principal_axes(rest, 2)])[:, :2]
    return Plane(origin, basis @ axes, names)


def _without_far(offsets: Floats) -> Floats:
    """Far outliers are drawn in, so that they choose no axis."""
    lengths = np.linalg.norm(offsets, axis=1, keepdims=True)
    limit = 3 * np.quantile(lengths, 0.95, method="lower") or np.inf
    return offsets / np.maximum(lengths / limit, 1)


def _principal_axes(points: Floats, count: int) -> Floats:
    padded = np.pad(points - points.mean(axis=0), [(0, count), (0, 0)])  # so that there are enough
    return randomized_svd(padded, min(count, points.shape[1]), random_state=0)[2].T


def _discriminants(points: Floats, labels: Indices) -> Floats:
    """Up to two, of length 1: the pair in which most points are nearest to their own mean."""
    means, d = group_means(labels, points, None)[0], points.shape[1]
    residuals = points - means[labels]
    within = residuals.T @ residuals / len(points)
    within += (SHRINKAGE * np.trace(within) / d or 1) * np.eye(d)
    # Every pair of clusters counts alike, or a far one would take the plane for itself.
    gaps = np.subtract(*means[np.array(np.triu_indices(len(means), 1))])
    gaps /= np.linalg.norm(gaps, axis=1, keepdims=True) + 1e-300
    axes = eigh(gaps.T @ gaps, within)[1][:, ::-1][:, : min(len(means) - 1, MOST_CANDIDATES)]

    def n_apart(pair: Floats) -> int:
        return int(np.sum(cdist(points @ pair, means @ pair).argmin(axis=1) == labels))

    if axes.shape[1] > 2:
        axes = max((axes[:, pair] for pair in combinations(range(axes.shape[1]), 2)), key=n_apart)
    return axes / np.linalg.norm(axes, axis=0)
