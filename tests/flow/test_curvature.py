import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastms import Density, KernelDensity, MixtureDensity, gradient_lines, project_to_level
from fastms.flow.curvature import spectra

pytestmark = pytest.mark.filterwarnings("error")
D = 40


@pytest.mark.parametrize("spread", [0, 0.3, 5], ids=["round", "mild", "too wide for Lanczos"])
def test_spectra_give_newton_steps(spread):
    rng = np.random.default_rng(0)
    axes = np.linalg.qr(rng.normal(size=(6, D, D)))[0]
    matrices = -(axes * rng.lognormal(0, spread, (6, 1, D))) @ axes.swapaxes(1, 2)
    vectors, steps = rng.normal(size=(6, D)), np.full((6, D), np.nan)
    vectors[0] = 0

    def times(rows, some):
        return np.einsum("kij,kj->ki", matrices[rows], some)

    for rows, values, found in spectra(times, matrices.__getitem__, vectors):
        parts = np.einsum("kij,ki->kj", found, vectors[rows]) / values
        steps[rows] = np.einsum("kij,kj->ki", found, parts)
    assert np.linalg.norm(times(slice(None), steps) - vectors, axis=1).max() < 1e-4 * 2 * D**0.5


@pytest.mark.parametrize("flow", ["mean_shift", "log_gradient"])
@pytest.mark.parametrize("kernel", ["gaussian", "biweight"])
def test_lines_in_many_dimensions_end_on_their_modes(flow, kernel):
    X = np.random.default_rng(0).normal(size=(300, D))
    kde = KernelDensity(2.0 if kernel == "gaussian" else 9.0, kernel).fit(X)
    modes = X[:5]
    for _ in range(500):
        modes = modes + kde.shift(modes)
    lines = gradient_lines(kde, X[:5], flow)
    assert lines.converged.all()
    assert np.linalg.norm(lines.ends - modes, axis=1).max() < 1e-6 * kde.length_scale


@pytest.mark.parametrize("flow", ["mean_shift", "log_gradient"])
def test_a_line_in_many_dimensions_leaves_a_saddle_that_it_passes_closely(flow):
    twins = MixtureDensity([1, 1], np.outer([-1.02, 1.02], np.eye(D)[0]), [1, 1])
    start = np.append(1e-6, np.ones(D - 1))
    assert gradient_lines(twins, [start], flow).ends[0, 0] > 0.3


class WithoutHessians(Density):
    n_features_in_, length_scale = D, 1.0
    oval = MixtureDensity([1], np.zeros((1, D)), [np.linspace(1, 2, D)])

    def evaluate(self, points, order):
        assert order < 2
        return self.oval.evaluate(points, order)


def test_many_dimensions_need_no_hessian():
    density, points = WithoutHessians(), np.random.default_rng(0).normal(size=(5, D))
    assert_allclose(gradient_lines(density, points, "log_gradient").ends, 0, atol=1e-6)
    moves = project_to_level(density, points, log_level=density.score_samples(points) - 3) - points
    normals = -density.evaluate(points + moves, 1).gradient
    moves, normals = (part / np.linalg.norm(part, axis=1)[:, None] for part in (moves, normals))
    assert_allclose(moves, normals, atol=1e-6)
