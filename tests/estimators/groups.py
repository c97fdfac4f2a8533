"""Groups so plain that any rule finds them."""

import numpy as np
import pytest

# One for each way of the default: the plane, the features of a table, and an embedding.
every_width = pytest.mark.parametrize("d", [2, 6, 60])


def groups(d, n=900, seed=0):
    """Three normal groups of which one is far narrower, and their labels."""
    labels = np.arange(n) % 3
    spreads = np.array([1, 1, 0.3])[labels, None]
    centres = np.array([[0, 0], [14, 0], [6, 12]]) @ np.eye(2, d)
    noise = spreads * np.random.default_rng(seed).normal(size=(n, d))
    noise[:, 2:5] *= 2  # so that the rows fill more than three dimensions
    return centres[labels] + noise, labels


def with_outlier(d, n=900):
    """The last row is far from all three."""
    return np.vstack([groups(d, n)[0], np.full(d, -80)])
