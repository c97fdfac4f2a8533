import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics import adjusted_rand_score

from fastms import KernelDensity, ModalClustering
from tests import reference
from tests.modes.agreement import contract
from tests.samples import case, column, grid, mixture

every_kernel = pytest.mark.parametrize("kernel", reference.POWERS)
pytestmark = pytest.mark.filterwarnings("error")


def quantiles(n):
    return norm.ppf((np.arange(n) + 0.5) / n)


def test_without_a_cut_each_basin_is_a_cluster():
    X = mixture(500, 2)
    model = ModalClustering(0.5).fit(X)
    assert_array_equal(model.labels_, model.basins_)
    assert_array_equal(model.cluster_centers_, model.modes_)
    assert_array_equal(np.unique(model.labels_), np.arange(len(model.modes_)))
    assert (model.bandwidth_, model.significance_) == (0.5, None)
    assert_array_equal(model.density_.density(X), KernelDensity(0.5).fit(X).density(X))


@every_kernel
def test_point_goes_to_the_mode_to_which_it_climbs_and_not_the_nearest(kernel):
    X = column(2 * quantiles(300), 7 + 0.2 * quantiles(60))
    model = ModalClustering(0.6 if kernel == "gaussian" else 1.5, kernel).fit(X)
    assert np.abs(model.modes_ - 7).min() < 0.1
    assert abs(model.modes_[model.predict([[3.8]])[0], 0]) < 0.5


@pytest.mark.parametrize(
    ("values", "sizes"),
    [
        ([0.1] * 30 + [5.0] * 30, [30, 30]),
        ([2] * 6 + [5] * 6, [6, 6]),
        ([0, 0.1, 0.2, 9, 9.1, 9.2], [3, 3]),
    ],
)
def test_defaults_find_two_plain_groups(values, sizes):
    labels = ModalClustering().fit_predict(column(values))
    assert adjusted_rand_score(labels, np.repeat([0, 1], sizes)) == 1


def test_defaults_find_a_grid_of_sixteen_blobs():
    X = np.repeat(10 * grid(4, 4), 10, axis=0) + np.random.default_rng(0).normal(0, 0.3, (160, 2))
    assert adjusted_rand_score(ModalClustering().fit_predict(X), np.arange(160) // 10) == 1


@every_kernel
def test_an_offset_changes_no_label(kernel):
    X = column(np.linspace(0, 0.4, 10), np.linspace(5, 5.4, 10))
    labels = ModalClustering(1.0, kernel).fit_predict(X + 1.7e9)
    assert adjusted_rand_score(labels, np.arange(20) // 10) == 1


@every_kernel
def test_float32_far_from_the_origin_has_the_mode_of_its_float64_copy(kernel):
    X = np.random.default_rng(0).normal((3e5, 4.1e6), 0.5, (2000, 2)).astype(np.float32)
    single, double = (ModalClustering(3.0, kernel).fit(data) for data in (X, X.astype(float)))
    assert_array_equal(single.modes_, double.modes_)
    assert_allclose(single.modes_, [[3e5, 4.1e6]], rtol=0, atol=0.1)


@every_kernel
def test_lone_point_is_a_cluster(kernel):
    model = ModalClustering(0.5, kernel).fit([[1, 1], [1, 1], [6, 9]])
    assert_array_equal(model.labels_, [0, 0, 1])


def test_weights_pull_the_mode():
    model = ModalClustering(2.0, "epanechnikov").fit([[0], [1]], sample_weight=[3, 1])
    assert_allclose(model.modes_, [[0.25]])


@pytest.mark.parametrize("n", [20, 5000])
@pytest.mark.parametrize(("kernel", "label"), [("gaussian", 0), ("biweight", -1)])
def test_row_of_weight_zero_is_labelled_as_a_query_and_never_seeds(n, kernel, label):
    X, weights = column(40, 1e30, 0.1, 0.3 * quantiles(n)), np.r_[0, 0, 0, np.ones(n)]
    model = ModalClustering(1.0, kernel).fit(X, sample_weight=weights)
    assert len(model.modes_) == 1
    assert_array_equal(model.labels_[:4], [label, label, 0, 0])


@every_kernel
@pytest.mark.parametrize(("n", "d"), [(200, 2), (6000, 1), (6000, 2), (1500, 3), (2500, 6)])
def test_predict_repeats_the_labels(kernel, n, d):
    X, h, _ = case("plain", n, d, kernel)
    model = ModalClustering(h, kernel).fit(X)
    assert np.mean(model.predict(X) == model.labels_) >= contract(X)
    assert_array_equal([model.predict(row[None])[0] for row in X[:10]], model.labels_[:10])
    assert_array_equal(model.predict(model.modes_), np.arange(len(model.modes_)))


@pytest.mark.parametrize(("n", "d"), [(200, 2), (4000, 2), (1000, 5)])
def test_new_points_in_the_bulk_and_the_tails_climb(n, d):
    X = mixture(n, d)
    Q = X[:60] + np.random.default_rng(0).normal(size=(60, d)) * np.geomspace(0.1, 300, 60)[:, None]
    model = ModalClustering(0.9).fit(X)
    assert_allclose(model.modes_[model.predict(Q)], reference.climb(X, Q, 0.9), atol=1e-2)


@pytest.mark.parametrize(("n", "d"), [(50, 1), (3000, 2), (3000, 5)])
def test_remote_query_climbs_to_the_cluster_on_its_side(n, d):
    way = np.eye(d)[0]
    X = np.random.default_rng(0).normal(0, 0.3, (n, d)) + np.outer(np.resize([10, -10], n), way)
    model = ModalClustering(1.0).fit(X)
    Q = np.outer(np.outer([1e3, 1e9, 1e18, 1e30, 1e200, 1e308], [1, -1]), way)
    assert_array_equal(model.predict(Q), np.resize(model.labels_[:2], len(Q)))


@pytest.mark.parametrize("kernel", ["epanechnikov", "biweight", "triweight"])
def test_query_with_an_empty_window_is_noise(kernel):
    model = ModalClustering(1.0, kernel).fit(column(0, 0.2, 5))
    assert_array_equal(model.predict(column(1.19, 1.21, 4.5, 1e200)), [0, -1, 1, -1])
    assert_array_equal(model.predict(column(np.arange(9, 3000))), -1)


def test_query_is_not_drawn_towards_a_compact_cluster_from_afar():
    model = ModalClustering(1.0, "biweight").fit(column(0, 0, 0, 1e9))
    assert_array_equal(model.predict(column(1e9, 1e20, -1e20)), [1, -1, -1])


@pytest.mark.parametrize("kernel", ["gaussian", "biweight"])
def test_matrix_bandwidth_is_a_change_of_coordinates(kernel):
    X, h, _ = case("plain", 1000, 2, kernel)
    mix = np.array([[3, 1], [-20, 0.5]])
    plain = ModalClustering(h, kernel, exact=True).fit(X)
    mixed = ModalClustering(h**2 * mix @ mix.T, kernel, exact=True).fit(X @ mix.T)
    assert_array_equal(mixed.labels_, plain.labels_)
    assert_allclose(mixed.modes_, plain.modes_ @ mix.T, atol=1e-6)


@every_kernel
@pytest.mark.parametrize(("n", "d"), [(100, 2), (5000, 2), (2500, 5)])
def test_stopping_early_warns_and_still_labels_every_point(kernel, n, d):
    X, h, _ = case("plain", n, d, kernel)
    with pytest.warns(ConvergenceWarning, match="max_iter=1 "):
        model = ModalClustering(h, kernel, max_iter=1).fit(X)
    assert model.n_iter_ == 1
    assert_array_equal(np.unique(model.labels_), np.arange(len(model.modes_)))


@every_kernel
@pytest.mark.parametrize("n", [100, 5000])
def test_n_iter_is_enough_for_max_iter(kernel, n):
    X, h, _ = case("plain", n, 2, kernel)
    model = ModalClustering(h, kernel).fit(X)
    tight = ModalClustering(h, kernel, max_iter=model.n_iter_ + 1).fit(X)
    assert_array_equal(tight.labels_, model.labels_)


def test_refit_forgets_the_earlier_data():
    model = ModalClustering(1.0).fit(column(0, 0, 9))
    assert len(model.tree_.modes) == 2
    model.fit(column(20, 20, 20, 30, 30, 40))
    assert len(model.tree_.modes) == 3
    assert_array_equal(model.predict(column(0, 41)), [0, 2])


@pytest.mark.parametrize(
    ("name", "value"), [("kernel", "flat"), ("exact", 1), ("max_iter", 0), ("max_iter", 2.5)]
)
def test_error_names_the_bad_parameter(name, value):
    with pytest.raises(ValueError, match=name):
        ModalClustering(**{name: value}).fit(column(0, 1))


def test_tree_needs_a_fit():
    with pytest.raises(NotFittedError):
        _ = ModalClustering().tree_
