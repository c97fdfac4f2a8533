import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV

from fastms import KernelDensity
from tests import reference
from tests.samples import mixture

X = mixture(200, 3)
METHODS = ["density", "score_samples", "gradient", "hessian", "shift"]
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def test_results_have_one_row_a_query():
    kde = KernelDensity().fit(X)
    shapes = [getattr(kde, method)(X[:7]).shape for method in METHODS]
    assert shapes == [(7,), (7,), (7, 3), (7, 3, 3), (7, 3)]


def test_score_is_the_log_likelihood():
    expected = reference.values(X, X[:9], 0.8).log_density.sum()
    assert KernelDensity(0.8).fit(X).score(X[:9]) == pytest.approx(expected)


def test_number_vector_and_matrix_mean_the_same():
    number, vector, matrix = (
        KernelDensity(h).fit(X).hessian(X) for h in (0.5, [0.5] * 3, 0.25 * np.eye(3))
    )
    assert_allclose(vector, number, atol=1e-14)
    assert_allclose(matrix, number, atol=1e-14)


@pytest.mark.parametrize("kernel", reference.POWERS)
def test_normal_is_the_normal_scale_rule_for_the_gradient(kernel):
    (n, d), p = X.shape, reference.POWERS[kernel]
    expected = (4 / (n * (d + 4))) ** (2 / (d + 6)) * np.cov(X.T) * (d + 2 * p + 2 if p else 1)
    assert_allclose(KernelDensity("normal", kernel).fit(X).bandwidth_, expected, rtol=1e-9)


@pytest.mark.parametrize("rule", ["normal", "rate", "auto"])
def test_rule_scales_with_the_data_and_can_be_passed_back(rule):
    data = np.random.default_rng(0).normal(size=(50, 1))
    small, large = KernelDensity(rule).fit(data), KernelDensity(rule).fit(1000 * data)
    assert large.length_scale == pytest.approx(1000 * small.length_scale)
    assert_array_equal(KernelDensity(small.bandwidth_).fit(data).density(data), small.density(data))


@pytest.mark.parametrize(
    "data",
    [X[:1], X[:2], np.ones((9, 2)), np.c_[X, np.ones(200)], np.c_[X, X[:, 0] - X[:, 1]]],
    ids=["one row", "n < d", "equal rows", "constant feature", "collinear"],
)
def test_default_works_on_degenerate_data(data):
    kde = KernelDensity().fit(data)
    assert np.isfinite(kde.score_samples(data)).all()
    assert np.isfinite(kde.shift(data)).all()


def test_length_scale_is_the_narrowest_direction_in_any_units():
    narrow = KernelDensity().fit(X * [1e-3, 1e3, 1]).length_scale
    extreme = KernelDensity().fit(X * [1e-100, 1e100, 1]).length_scale
    assert extreme / 1e-97 == pytest.approx(narrow, rel=1e-4)
    assert KernelDensity([[2.5, 1.5], [1.5, 2.5]]).fit(X[:, :2]).length_scale == pytest.approx(1)


@pytest.mark.parametrize("kernel", ["epanechnikov", "biweight", "triweight"])
def test_empty_window_has_no_density_and_no_derivatives(kernel):
    kde, far = KernelDensity(1.0, kernel).fit(X), [[50, 0, 0]]
    assert kde.score_samples(far) == [-np.inf]
    for method in "density", "gradient", "hessian", "shift":
        assert not getattr(kde, method)(far).any()


@pytest.mark.parametrize("bandwidth", [1e-6, 1.0, "normal"])
@pytest.mark.parametrize("heaviest", [1, 1e40])
def test_remote_query_gives_zeros_without_a_warning(bandwidth, heaviest):
    data = mixture(5000, 2)
    kde = KernelDensity(bandwidth).fit(data, sample_weight=np.geomspace(1, heaviest, 5000).round())
    remote = np.array([[1e30, 1e30], [1e200, 0], [1e308, -1e308]])
    for method in "density", "gradient", "hessian":
        assert not getattr(kde, method)(remote).any()
    assert (kde.score_samples(remote) < -1e50).all()
    assert (kde.shift(remote)[:, 0] < 0).all()


def test_row_of_weight_zero_changes_nothing_wherever_it_lies():
    kde = KernelDensity().fit(np.vstack([[1e300] * 3, X]), sample_weight=np.r_[0, np.ones(200)])
    assert_allclose(kde.density(X), KernelDensity().fit(X).density(X), rtol=1e-10)


@pytest.mark.parametrize("unit", [1e-300, 0.37, 1e300])
def test_unit_of_the_weights_changes_no_density(unit):
    weights = 1.0 + np.arange(200) % 3
    found, expected = (
        KernelDensity(0.7).fit(X, sample_weight=scale * weights).density(X) for scale in (unit, 1)
    )
    assert_allclose(found, expected, rtol=1e-12)


def test_grid_search_finds_a_sensible_bandwidth():
    assert GridSearchCV(KernelDensity(), {"bandwidth": [0.05, 0.8, 9]}).fit(X).best_index_ == 1


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("kernel", "tophat"),
        ("exact", "yes"),
        ("bandwidth", "sheather"),
        ("bandwidth", [1, 1]),
        ("bandwidth", [1, 0, 1]),
        ("bandwidth", np.eye(2)),
        ("bandwidth", np.ones((3, 3))),
        ("bandwidth", np.tri(3)),
    ],
)
def test_error_names_the_bad_parameter(name, value):
    with pytest.raises(ValueError, match=name):
        KernelDensity(**{name: value}).fit(X)


@pytest.mark.parametrize("method", METHODS)
def test_queries_are_checked(method):
    with pytest.raises(NotFittedError):
        getattr(KernelDensity(), method)(X)
    ask = getattr(KernelDensity().fit(X), method)
    with pytest.raises(ValueError, match="2 features"):
        ask(X[:, :2])
    with pytest.raises(ValueError, match="NaN"):
        ask([[0, np.nan, 0]])


def test_bandwidth_too_small_for_float64_is_refused():
    with pytest.raises(ValueError, match="bandwidth is too small"):
        KernelDensity(1e-200).fit(X).density(X)
