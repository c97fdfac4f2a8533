"""What holds of every kernel by mathematics, checked without the reference's constants."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import simpson
from scipy.spatial.distance import cdist

from fastms import KernelDensity
from fastms.engines.kernels import kernel_named
from tests.reference import POWERS
from tests.samples import mixture

pytestmark = pytest.mark.parametrize("kernel", POWERS)


@pytest.mark.parametrize("d", [1, 2, 3, 4, 7, 20, 100])
def test_kernel_has_mass_one_and_the_stated_deviation(kernel, d):
    h = 0.7
    radii = h * np.linspace(0, 20 if kernel == "gaussian" else 1, 4001)
    kde = KernelDensity(h, kernel).fit(np.zeros((1, d)))
    sphere = 2 * math.pi ** (d / 2) / math.gamma(d / 2)
    mass = sphere * radii ** (d - 1) * kde.density(np.outer(radii, np.full(d, d**-0.5)))
    assert simpson(mass, x=radii) == pytest.approx(1, rel=1e-6)
    variance = simpson(mass * radii**2, x=radii) / d
    assert variance == pytest.approx((h * kernel_named(kernel).deviation(d)) ** 2, rel=1e-6)


def test_weighted_estimate_with_a_matrix_has_mass_one(kernel):
    kde = KernelDensity([[1, 0.6], [0.6, 2]], kernel)
    kde.fit([[0, 0], [1, 2], [-1, 0.5]], sample_weight=[0.2, 5, 1])
    nodes = np.mgrid[-9:9:0.03, -9:11:0.03].reshape(2, -1).T
    assert kde.density(nodes).sum() * 0.03**2 == pytest.approx(1, rel=1e-4)


@pytest.mark.parametrize("d", [1, 2, 5])
def test_shift_is_the_shadows_gradient_over_the_sum_of_the_step_weights(kernel, d):
    X, h, p = mixture(300, d), 2.5, POWERS[kernel]
    Q = X[:40] + 0.2
    kde = KernelDensity(h, kernel).fit(X)
    u2 = cdist(Q, X, "sqeuclidean") / h**2
    steps = np.exp(-u2 / 2) if p is None else 2 * p * (u2 <= 1) * (1 - u2) ** (p - 1)
    peak = KernelDensity(h, kernel).fit(X[:1]).density(X[:1])
    expected = h**2 * kde.gradient(Q) / (peak * steps.mean(axis=1))[:, None]
    assert_allclose(kde.shift(Q), expected, atol=1e-12)


def test_derivatives_are_those_of_the_density(kernel):
    X = mixture(200, 3)
    kde = KernelDensity([[4, 1, 0], [1, 5, -2], [0, -2, 3]], kernel).fit(X)
    Q, steps = X[:20] + 0.1, 1e-6 * np.eye(3)
    for function, derivative in (kde.density, kde.gradient), (kde.gradient, kde.hessian):
        slopes = np.stack([function(Q + step) - function(Q - step) for step in steps], -1) / 2e-6
        assert_allclose(derivative(Q), slopes, atol=1e-7 * np.abs(slopes).max())


@pytest.mark.parametrize(("n", "d"), [(200, 1), (200, 6), (5000, 2)])
def test_no_step_lowers_the_density(kernel, n, d):
    X, weights = mixture(n, d), np.random.default_rng(0).exponential(size=n)
    kde, exact = (
        KernelDensity(2.0, kernel, exact).fit(X, sample_weight=weights) for exact in (False, True)
    )
    points = X[:100] + 0.3
    heights = [exact.score_samples(points)]
    for _ in range(15):
        points = points + kde.shift(points)
        heights.append(exact.score_samples(points))
    assert np.diff(heights, axis=0).min() > -1e-10
    assert (heights[-1] - heights[0]).mean() > 0.1
