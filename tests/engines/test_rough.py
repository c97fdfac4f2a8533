"""Steps on the coarse lattice, and the basins that they give."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from fastms import KernelDensity, ModalClustering
from fastms.engines.rough import RoughLatticeEngine, coarse_survey
from tests.modes.agreement import contract, share_like_exact


def terrain(n, side):
    rng = np.random.default_rng(0)
    ground = rng.uniform(0, side, (n, 2))
    return np.c_[ground, 3 * np.sin(ground / 9).sum(axis=1) + rng.normal(0, 0.3, n)]


@pytest.mark.parametrize("grid", [False, True])
@pytest.mark.parametrize("unevenness", [0, 2])
def test_steps_are_the_direct_ones_near_the_rows_and_far_away(grid, unevenness):
    rng = np.random.default_rng(1)
    X = np.rint(terrain(3000, 30)) if grid else terrain(3000, 30)
    weights = np.exp(rng.normal(0, unevenness, len(X)))
    standard = KernelDensity(1.0).fit(X, sample_weight=weights).standardised()
    kdtree, X = standard.engines.kdtree, standard.frame.to_standard(X)
    engine = RoughLatticeEngine.of(kdtree, coarse_survey(kdtree))
    Q = np.vstack([X[:500] + rng.normal(0, 0.3, (500, 3)), X[:100] + np.array([0, 0, 15])])
    kernels = weights * np.exp(-cdist(Q, X, "sqeuclidean") / 2)
    shares, gaps = kernels / kernels.sum(axis=1, keepdims=True), X - Q[:, None]
    shifts = np.einsum("qn,qnj->qj", shares, gaps)
    gaps -= shifts[:, None]
    jacobians = np.einsum("qn,qnj,qnk->qjk", shares, gaps, gaps) - np.eye(3)
    step = engine.step(Q, True, False, None)
    assert_allclose(step.shift[:500], shifts[:500], atol=2e-4)
    assert_allclose(step.jacobian[:500], jacobians[:500], atol=1e-3)
    assert_allclose(step.shift[500:], shifts[500:], rtol=3e-3, atol=3e-3)
    assert_allclose(engine.step(Q, False, True, None).shift, shifts, atol=1e-10)


def test_basins_keep_the_contract_on_any_number_of_threads(monkeypatch):
    monkeypatch.setattr("fastms.core.tuning.MANY_BRICKS", 10)
    X = terrain(20_000, 45)
    model = ModalClustering(1.0).fit(X)
    assert isinstance(model.density_.standardised().engine(len(X)), RoughLatticeEngine)
    assert share_like_exact(model, X, None, 3000) >= contract(X)
    assert_array_equal(model.predict(X), model.labels_)
    assert_array_equal(ModalClustering(1.0, n_jobs=1).fit(X).labels_, model.labels_)
