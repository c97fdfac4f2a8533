import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastms.core import compiled


@pytest.mark.parametrize("d", range(1, compiled.EIGEN_FEATURES + 1))
@pytest.mark.parametrize("scale", [1, 1e-300, 1e300])
@pytest.mark.parametrize("whole", [False, True])
def test_small_matrices_are_diagonalised(d, scale, whole):
    """Whole numbers bring zeros and repeated eigenvalues."""
    lower = np.tril(np.random.default_rng(d).normal(size=(2000, d, d)))
    lower = (lower / 2).round() if whole else lower
    matrices = lower + np.tril(lower, -1).mT
    values, axes = compiled.small_eigen(lower * scale)
    assert_allclose(values / scale, np.linalg.eigvalsh(matrices), atol=1e-13)
    assert_allclose(axes * (values / scale)[:, None] @ axes.mT, matrices, atol=1e-13)
    assert_allclose(axes @ axes.mT - np.eye(d), 0, atol=1e-14)
