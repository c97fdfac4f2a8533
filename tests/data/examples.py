"""Data for the tests of memory maps and Dask arrays, and the comparison with a fit in memory."""

import numpy as np
from numpy.testing import assert_allclose

CENTRES = np.array([[0, 0, 0], [5, 1, 0], [2, 6, 1], [9, 7, 3]])


def blobs(n, d=2, seed=0):
    """Four unit Gaussians, one after the other, so that no block is like another."""
    centres = np.zeros((4, d))
    centres[:, :3] = CENTRES[:, :d]
    return centres[np.arange(n) * 4 // n] + np.random.default_rng(seed).normal(size=(n, d))


def assert_same_clusters(model, expected, share=0.9999):
    assert_allclose(model.cluster_centers_, expected.cluster_centers_, atol=1e-4)
    assert (np.asarray(model.labels_) == expected.labels_).mean() >= share
