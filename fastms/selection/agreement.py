"""How alike partitions of the sample are."""

import numpy as np
from scipy.sparse import csr_matrix

from fastms._types import Floats, Indices

COMPARED_POINTS = 700


def compared_rows(counts: Floats) -> Indices:
    """A few rows, each about as often as its count asks."""
    ends = np.cumsum(counts)
    return np.searchsorted(ends, (np.arange(COMPARED_POINTS) + 0.3183) * ends[-1] / COMPARED_POINTS)


def rand_indices(labels: Indices) -> Floats:
    """The adjusted Rand index between every two rows of labels."""
    k, n = labels.shape
    sizes = labels.max(axis=1) + 1
    columns = (labels.T + np.cumsum(sizes) - sizes).ravel()
    members = csr_matrix((np.ones(k * n), columns, k * np.arange(n + 1)))
    shared, owners = (members.T @ members).tocoo(), np.repeat(np.arange(k), sizes)
    together = np.bincount(
        owners[shared.row] * k + owners[shared.col], shared.data * (shared.data - 1)
    ).reshape(k, k) / (n * (n - 1))
    own = np.diag(together)
    expected = np.outer(own, own)
    return (together - expected) / np.maximum((own[:, None] + own) / 2 - expected, 1e-12)
