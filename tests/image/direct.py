"""The filter and the segments by their definitions, in float64."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist


def direct_filter(image, spatial, radius, spacing=1, mask=None, tol=0.1, max_iter=300):
    """Of an image whose channels come last. Every pixel is compared with every window."""
    mask = np.ones(image.shape[:-1], bool) if mask is None else mask
    places, values = np.argwhere(mask) * np.asarray(spacing, float), image[mask].astype(float)
    at, ends, rows = places.copy(), values.copy(), np.arange(len(values))
    for number in range(max_iter):
        if number % 16 == 0:
            noted = np.hstack([at, ends]) if number else np.full((len(at), 1), np.nan)
        inside = cdist(at[rows], places, "sqeuclidean") <= spatial**2 * (1 + 2e-12)
        inside &= cdist(ends[rows], values, "sqeuclidean") <= radius**2 * (1 + 2e-12)
        rows, inside = rows[inside.any(axis=1)], inside[inside.any(axis=1)]
        place, value = (inside @ part / inside.sum(axis=1)[:, None] for part in (places, values))
        step = np.hstack([(place - at[rows]) / spatial, (value - ends[rows]) / radius])
        at[rows], ends[rows] = place, value
        rows = rows[np.linalg.norm(step, axis=1) > tol]
        rows = rows[(np.hstack([at, ends]) != noted)[rows].any(axis=1)]  # the others are in a cycle
        if not len(rows):
            break
    filtered = image.astype(float)
    filtered[mask] = ends
    return filtered


def face_pairs(mask):
    """Pairs of neighbours, numbered among the pixels of the mask."""
    numbers = np.where(mask, mask.cumsum().reshape(mask.shape) - 1, -1)
    views = [np.moveaxis(numbers, axis, 0) for axis in range(mask.ndim)]
    pairs = np.vstack([np.c_[view[:-1].ravel(), view[1:].ravel()] for view in views])
    return pairs[(pairs >= 0).all(axis=1)]


def components(pairs, n):
    return connected_components(coo_array((np.ones(len(pairs)), pairs.T), (n, n)))[1]


def direct_segments(filtered, radius, min_size, mask):
    values, pairs = filtered[mask] / radius, face_pairs(mask)
    gaps = np.linalg.norm(values[pairs[:, 0]] - values[pairs[:, 1]], axis=1)
    labels = components(pairs[gaps <= 0.1], len(values))
    while True:
        sizes = np.bincount(labels)
        means = np.array([values[labels == label].mean(axis=0) for label in range(len(sizes))])
        touch = np.zeros((len(sizes),) * 2, bool)
        touch[*labels[pairs].T] = True
        gaps = np.where(
            (touch | touch.T) & ~np.eye(len(sizes), dtype=bool), cdist(means, means), np.inf
        )
        least = gaps.min(axis=1)
        moving = np.flatnonzero((least <= 0.5) | ((sizes < min_size) & (least < np.inf)))
        if not len(moving):
            break
        labels = components(np.c_[moving, gaps[moving].argmin(axis=1)], len(sizes))[labels]
    segments = np.zeros(mask.shape, int)
    segments[mask] = labels + 1
    return segments


def patches(shape, seed=0):
    """Noisy blocks of one value each, from about 40 to 200. The last axis has the channels."""
    rng = np.random.default_rng(seed)
    blocks = np.ix_(*(np.arange(size) // 9 for size in shape[:-1]))
    values = rng.uniform(70, 170, [size // 9 + 1 for size in shape[:-1]] + [shape[-1]])
    return values[blocks] + rng.normal(0, 7, shape)
