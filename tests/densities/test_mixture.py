import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_normal
from sklearn.exceptions import NotFittedError
from sklearn.mixture import GaussianMixture

from fastms import MixtureDensity


def random_mixture(d, diagonal, k=3):
    rng = np.random.default_rng(d)
    roots = rng.normal(size=(k, d, d))
    covariances = roots @ roots.swapaxes(1, 2) + 0.3 * np.eye(d)
    if diagonal:
        covariances = np.einsum("kii->ki", covariances)
    mix = MixtureDensity(rng.uniform(1, 2, k), 2 * rng.normal(size=(k, d)), covariances)
    return mix, 2 * rng.normal(size=(40, d))


def log_terms(mix, Q):
    parts = zip(mix.weights, mix.means, mix.covariances, strict=True)
    return np.array([np.log(w) + multivariate_normal(m, c).logpdf(Q) for w, m, c in parts])


def differences(function, Q, h=1e-5):
    columns = [(function(Q + e) - function(Q - e)) / (2 * h) for e in h * np.eye(Q.shape[1])]
    return np.stack(columns, axis=-1)


@pytest.fixture(params=[(1, False), (2, True), (2, False), (5, True), (5, False)], ids=str)
def case(request):
    return random_mixture(*request.param)


def test_log_density_equals_scipy(case):
    mix, Q = case
    assert_allclose(mix.score_samples(Q), logsumexp(log_terms(mix, Q), axis=0), rtol=1e-12)


def test_derivatives_equal_finite_differences(case):
    mix, Q = case
    tolerance = 1e-8 * mix.density(Q).max()
    assert_allclose(mix.gradient(Q), differences(mix.density, Q), atol=tolerance)
    assert_allclose(mix.hessian(Q), differences(mix.gradient, Q), atol=tolerance)


@pytest.mark.parametrize("gap", [0.3, 3, 30])
@pytest.mark.parametrize("tied", [True, False])
def test_shift_in_many_dimensions_solves_its_equation(gap, tied):
    mix, Q = random_mixture(20, False)
    covariances = mix.covariances[[0, 0, 0] if tied else [0, 1, 2]]
    mix = MixtureDensity(mix.weights, gap * mix.means, covariances)
    Q = Q + mix.means[np.arange(len(Q)) % 3]
    shares, precisions = softmax(log_terms(mix, Q), axis=0), np.linalg.inv(covariances)
    pulled = np.einsum("kn,kij,knj->ni", shares, precisions, mix.means[:, None] - Q)
    pooled = np.einsum("kn,kij->nij", shares, precisions)
    assert_allclose(mix.shift(Q), np.linalg.solve(pooled, pulled[..., None])[..., 0], atol=1e-10)


def test_shift_is_the_em_step_and_climbs(case):
    mix, Q = case
    shares = softmax(log_terms(mix, Q), axis=0)
    precisions = np.array(
        [np.linalg.inv(c if c.ndim == 2 else np.diag(c)) for c in mix.covariances]
    )
    pooled = np.einsum("kn,kij->nij", shares, precisions)
    pulled = np.einsum("kn,kij,kj->ni", shares, precisions, mix.means)
    assert_allclose(
        Q + mix.shift(Q), np.linalg.solve(pooled, pulled[..., None])[..., 0], atol=1e-11
    )
    assert (mix.score_samples(Q + mix.shift(Q)) > mix.score_samples(Q)).all()


def test_standard_coordinates_describe_the_same_density(case):
    mix, Q = case
    standard = mix.standardised()
    frame = standard.frame
    local = standard.evaluate(frame.to_standard(Q), 1)
    assert standard.exported()["mixture"].length_scale == pytest.approx(1)
    assert_allclose(local.log_density - frame.log_volume, mix.score_samples(Q), rtol=1e-11)
    assert_allclose(frame.vectors(local.shift), mix.shift(Q), atol=1e-10)


@pytest.mark.parametrize("covariance_type", ["full", "tied", "diag", "spherical"])
@pytest.mark.parametrize("d", [1, 3, 4])
def test_from_sklearn_gives_its_scores(covariance_type, d):
    X = np.random.default_rng(0).gamma(2, size=(200, d))
    gmm = GaussianMixture(3, covariance_type=covariance_type, random_state=0).fit(X)
    assert_allclose(MixtureDensity.from_sklearn(gmm).score_samples(X), gmm.score_samples(X), 1e-10)


def test_from_sklearn_refuses_other_objects():
    with pytest.raises(NotFittedError):
        MixtureDensity.from_sklearn(GaussianMixture())
    with pytest.raises(TypeError, match="GaussianMixture"):
        MixtureDensity.from_sklearn(np.ones(3))


@pytest.mark.parametrize("unit", [1e-100, 1e100])
def test_follows_a_change_of_unit(case, unit):
    mix, Q = case
    scaled = MixtureDensity(mix.weights, mix.means * unit, mix.covariances * unit**2)
    local, expected = scaled.evaluate(Q * unit, 2), mix.evaluate(Q, 2)
    assert scaled.length_scale / unit == pytest.approx(mix.length_scale)
    assert_allclose(local.log_density + Q.shape[1] * np.log(unit), expected.log_density, 1e-11)
    assert_allclose(local.shift / unit, expected.shift, atol=1e-10)
    assert_allclose(local.hessian * unit**2, expected.hessian, atol=1e-10)


def test_far_points_keep_their_logarithm_and_overflow_is_zero_density():
    local = MixtureDensity([1], [0], [1]).evaluate(np.array([[1e3], [1e200]]), 2)
    assert_allclose(local.log_density, [-5e5 - np.log(2 * np.pi) / 2, -np.inf])
    assert_array_equal(local.shift, [[-1e3], [0]])
    assert_array_equal(local.hessian.ravel(), [-1, 0])


def test_a_component_of_weight_zero_changes_nothing():
    mix = MixtureDensity([2, 0], [0, 1], [1, 1e-12])
    assert mix.length_scale == 1
    assert mix.density([[1.0]]) == pytest.approx(np.exp(-0.5) / np.sqrt(2 * np.pi))


def test_many_rows_give_the_same_values_as_few():
    mix, Q = random_mixture(5, False)
    assert_allclose(mix.hessian(np.tile(Q, (300, 1)))[-40:], mix.hessian(Q), rtol=1e-12)


def test_pickle_holds_plain_arrays(case):
    mix, Q = case
    assert all(isinstance(value, np.ndarray | int | float) for value in vars(mix).values())
    assert_array_equal(pickle.loads(pickle.dumps(mix)).hessian(Q), mix.hessian(Q))


@pytest.mark.parametrize(
    ("weights", "means", "covariances", "message"),
    [
        ([], [], [], "one number a component"),
        ([1, -1], [0, 1], [1, 1], "negative"),
        ([0], [0], [1], "all zero"),
        ([1], [[np.nan]], [1], "means must be finite"),
        ([1, 1], [[0], [1, 2]], [1, 1], "rectangular"),
        ([1], [0, 1], [1], "means has shape"),
        ([1], [[0, 1]], np.eye(2), "covariances has shape"),
        ([1], [0], [0], "positive definite"),
        ([1], [[0, 0]], [[[1, 2], [2, 1]]], r"covariances\[0\] must be positive definite"),
        ([1], [[0, 0]], [[[1, 0.5], [0, 1]]], "symmetric"),
    ],
)
def test_bad_parameters_are_named(weights, means, covariances, message):
    with pytest.raises(ValueError, match=message):
        MixtureDensity(weights, means, covariances)
