from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_blobs, make_circles, make_moons
from sklearn.metrics import adjusted_rand_score

from fastms import KernelDensity, ModalClustering, select_bandwidth


def blobs(n=300, d=2, seed=0):
    labels = np.arange(n) % 3
    X = np.random.default_rng(seed).normal(size=(n, d))
    X[:, :2] += np.array([[0, 0], [8, 0], [3, 7]])[labels]
    return X, labels


def score(X, truth, sample_weight=None, **parameters):
    model = ModalClustering(**parameters).fit(X, sample_weight=sample_weight)
    return adjusted_rand_score(truth, model.labels_[: len(truth)])


@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov", "biweight", "triweight"])
class TestEveryKernel:
    def test_two_tiny_groups(self, kernel):
        assert score(np.c_[[0, 0.1, 0.2, 9, 9.1, 9.2]], [0, 0, 0, 1, 1, 1], kernel=kernel) == 1

    def test_two_repeated_values(self, kernel):
        model = ModalClustering(kernel=kernel).fit(np.c_[[0.1] * 30 + [5.0] * 30])
        assert_allclose(model.cluster_centers_[:, 0], [0.1, 5], atol=1e-3)

    def test_sixteen_small_blobs(self, kernel):
        truth = np.arange(160) % 16
        X = 10 * np.c_[truth // 4, truth % 4] + np.random.default_rng(0).normal(0, 0.3, (160, 2))
        assert score(X, truth, kernel=kernel) == 1

    def test_moons(self, kernel):
        assert score(*make_moons(1000, noise=0.07, random_state=0), kernel=kernel) > 0.97

    def test_a_normal_sample_is_one_cluster(self, kernel):
        X = np.random.default_rng(0).normal(size=(500, 2))
        assert np.mean(ModalClustering(kernel=kernel).fit(X).labels_ == 0) > 0.95

    def test_the_choice_passed_back_gives_the_same_fit(self, kernel):
        model = ModalClustering(kernel=kernel).fit(X := blobs(d=5)[0])
        again = ModalClustering(model.bandwidth_, kernel, significance=model.significance_).fit(X)
        assert_array_equal(again.labels_, model.labels_)
        assert_array_equal(select_bandwidth(X, kernel=kernel), model.bandwidth_)
        assert_array_equal(KernelDensity("auto", kernel).fit(X).bandwidth_, model.bandwidth_)


def test_97_in_100_featureless_samples_are_one_cluster():
    rng = np.random.default_rng(0)
    cases = product([rng.normal, rng.uniform], [100, 300, 1000, 3000], [1, 2, 3, 8, 20])
    whole = [np.mean(ModalClustering().fit_predict(law(size=(n, d))) == 0) for law, n, d in cases]
    assert np.mean(np.array(whole) >= 0.95) >= 0.97


@pytest.mark.parametrize(("n", "copies"), [(400, 1), (400, 50), (200_000, 1)])
def test_rounded_values_keep_their_clusters(n, copies):
    truth = np.arange(n) % 2
    X = np.c_[(np.random.default_rng(0).normal(size=n) * 4 + 18 * truth).round()]
    assert score(X, truth, np.full(n, copies)) > 0.9


def test_rings_stay_whole():
    assert score(*make_circles(2000, noise=0.05, factor=0.5, random_state=0)) > 0.99


@pytest.mark.parametrize(("n", "d"), [(600, 50), (45, 100)])
def test_clusters_are_found_among_many_noisy_features(n, d):
    assert score(*blobs(n, d)) > 0.9


def test_features_in_unrelated_units():
    X, truth = blobs()
    assert score(X * [1000, 0.01], truth) > 0.97


def test_a_small_far_cluster_is_kept_and_the_rest_stays_whole():
    X = np.random.default_rng(0).normal(size=(3000, 2))
    X[:30] += 15
    assert score(X, np.arange(3000) < 30, cluster_all=True) == 1


def test_a_cluster_too_rare_for_the_sample_is_kept():
    X, truth = blobs(300_000)
    X[:60] = X[:180:3] / 10 + 30
    truth[:60] = 3
    labels = ModalClustering().fit(X).labels_
    assert adjusted_rand_score(truth, labels) > 0.99
    assert_array_equal(labels == 3, truth == 3)


@pytest.mark.parametrize("n_clusters", [1, 2, 3, 7, 40])
def test_the_bandwidth_serves_a_given_number_of_clusters(n_clusters):
    assert ModalClustering(n_clusters=n_clusters).fit(blobs()[0]).labels_.max() == n_clusters - 1


@pytest.mark.parametrize("far", [1e3, 1e9, -1e12])
@pytest.mark.parametrize("d", [2, 6])
def test_an_outlier_changes_nothing(far, d):
    X, truth = blobs(d=d)
    assert score(np.vstack([X, np.full(d, far)]), truth) > 0.97


@pytest.mark.parametrize("extra", [np.full(300, 7.0), blobs()[0][:, 0] * 2])
def test_constant_and_collinear_features(extra):
    X, truth = blobs()
    assert score(np.column_stack([X, extra]), truth) > 0.97


@pytest.mark.parametrize("X", [[[3.0, 4.0]], [[1.0]] * 9, [[0.0], [1.0]], np.eye(3, 40)])
def test_too_little_to_tell_is_one_cluster(X):
    assert_array_equal(ModalClustering().fit(X).labels_, 0)


@pytest.mark.parametrize("rounded", [[0], [0, 1]])
def test_rounding_makes_no_clusters(rounded):
    X, truth = blobs(20_000)
    X[:, rounded] = X[:, rounded].round()
    assert score(X, truth) > 0.97


@pytest.mark.parametrize(
    ("n", "d", "unit"),
    [(600, 1, 20), (600, 2, 2), (600, 3, 1), (5000, 3, 2), (5000, 4, 1), (5000, 5, 0.7)],
)
def test_a_table_of_whole_numbers_has_no_specks_and_little_noise(n, d, unit):
    truth = np.arange(n) % 2
    X = np.random.default_rng(0).normal(size=(n, d))
    X[:, 0] += 8 * truth
    labels = ModalClustering().fit_predict(np.vstack([X * unit, np.full(d, -40 * unit)]).round())
    assert labels.max() == 1
    assert labels[-1] == -1
    assert adjusted_rand_score(truth, labels[:-1]) > 0.9


@pytest.mark.parametrize("unit", [1.3, 1.85, 2.25])
def test_one_rounded_feature_of_three_makes_no_sheets(unit):
    X, truth = np.random.default_rng(0).normal(0, unit, (10_000, 3)), np.arange(10_000) % 2
    X[:, 0] = X[:, 0].round()
    X[:, 2] += 40 * truth
    assert score(X, truth) > 0.97


def test_whole_numbers_have_a_background_only_if_there_is_one():
    rng = np.random.default_rng(0)
    assert np.mean(ModalClustering().fit_predict(rng.poisson(2, (4000, 6))) == 0) > 0.98
    X = np.vstack([4 * blobs(3000)[0], rng.uniform(-80, 120, (600, 2))]).round()
    is_noise = ModalClustering().fit_predict(X) < 0
    assert is_noise[3000:].mean() > 0.8
    assert is_noise[:3000].mean() < 0.03


@pytest.mark.parametrize(("n", "d", "unit"), [(5000, 1, 1), (5000, 2, 1), (30_000, 2, 4)])
def test_a_background_that_fills_its_grid_is_noise(n, d, unit):
    rng = np.random.default_rng(0)
    X = np.vstack([rng.normal(size=(n, d)), rng.uniform(-14, 14, (n // 3, d))])
    X[: n // 2, 0] += 8
    model = ModalClustering().fit((X * unit).round())
    assert np.mean(model.labels_[X[:, 0] < -4] < 0) > 0.9
    assert np.mean(model.labels_[:n] < 0) < 0.05
    assert np.mean(model.predict(X[:n] * unit) < 0) < 0.05


@pytest.mark.parametrize(
    ("n", "d", "unit"), [(600, 3, 2), (5000, 3, 4), (5000, 2, 8), (4000, 2, 1)]
)
def test_rounding_makes_no_background(n, d, unit):
    X = np.random.default_rng(0).normal(size=(n, d))
    X[: n // 2, 0] += 8
    assert np.mean(ModalClustering().fit_predict((X * unit).round()) < 0) < 0.01


@pytest.mark.parametrize(("d", "seed"), [(2, 3), (6, 0)])
def test_rounding_to_a_few_values_makes_no_background(d, seed):
    X, _ = make_blobs(1500, d, centers=np.outer([0, 8, 16], np.eye(d)[0]), random_state=seed)
    assert np.mean(ModalClustering().fit_predict(np.round(X / 2) * 2) < 0) < 0.01


def test_noise_on_a_grid_ignores_the_order_and_signs_of_columns():
    rng = np.random.default_rng(0)
    X = np.vstack([rng.normal(0, 2, (3000, 2)), rng.uniform(-20, 25, (2000, 2))]).round()
    plain, turned = (ModalClustering().fit(Z) for Z in (X, X[::-1, ::-1] * [1, -1]))
    assert np.array_equal(plain.labels_, turned.labels_[::-1])
    assert plain.probabilities_ == pytest.approx(turned.probabilities_[::-1])


@pytest.mark.parametrize("d", [5, 8])
def test_rounding_makes_no_clusters_on_principal_axes(d):
    truth = np.arange(5000) % 3
    X = np.random.default_rng(0).normal(size=(5000, d)) + 12 * truth[:, None]
    X[truth == 2, 0] *= -1
    model = ModalClustering().fit(X.round())
    assert model.embedding_.shape[1] == 3
    assert adjusted_rand_score(truth, model.labels_) > 0.97


@pytest.mark.parametrize("d", [2, 6])
@pytest.mark.parametrize("powers", [(300, 300), (-100, 100), (-300, 0), (20, 300)])
def test_weights_of_any_size_are_served(d, powers):
    X, truth = blobs(d=d)
    weights = 10 ** np.random.default_rng(0).uniform(*powers, len(X))
    model = ModalClustering().fit(X, sample_weight=weights)
    assert np.isfinite(model.probabilities_).all()
    again = ModalClustering(model.bandwidth_).fit(X, sample_weight=weights)
    assert_array_equal(again.labels_, model.labels_)
    assert np.ptp(powers) or adjusted_rand_score(truth, model.labels_) > 0.97


def test_a_saddle_as_high_as_its_mode_leaves_a_ranking():
    tree = ModalClustering(n_clusters=40).fit(blobs(600)[0]).tree_
    tree.log_saddle_heights[-1] = np.nextafter(tree.log_heights[-1], np.inf)
    assert tree._by_prominence()[-1] == 39


@pytest.mark.parametrize("n", [500, 40_000])
@pytest.mark.parametrize("weights", [(3, 4), (1, 20), (1000, 1001)])
def test_copying_makes_no_clusters(n, weights):
    rng = np.random.default_rng(0)
    model = ModalClustering().fit(rng.normal(size=(n, 2)), sample_weight=rng.integers(*weights, n))
    assert np.mean(model.labels_ == 0) > 0.95


@pytest.mark.parametrize("seed", range(4))
def test_rounded_amounts_as_weights_make_no_clusters(seed):
    rng = np.random.default_rng(seed)
    X, amounts = rng.normal(size=(3000, 2)), rng.lognormal(7, 0.8, 3000).round()
    assert np.mean(ModalClustering().fit(X, sample_weight=amounts).labels_ == 0) > 0.95


@pytest.mark.parametrize("scale", [1e-9, 0.37, 1e6])
def test_fractional_weights_find_the_clusters_at_any_scale(scale):
    X, truth = blobs()
    assert score(X, truth, np.random.default_rng(0).uniform(0.2, 1, 300) * scale) > 0.97


def test_round_blobs_that_touch_are_told_apart():
    truth = np.arange(2000) % 49
    centres = 4 * np.c_[truth // 7, truth % 7]
    samples = (centres + np.random.default_rng(seed).normal(size=(2000, 2)) for seed in range(4))
    assert np.mean([score(X, truth) for X in samples]) > 0.7


def test_small_blobs_beside_large_ones_are_kept():
    truth = np.repeat(np.arange(5), [600, 600, 25, 25, 25])
    X = np.array([[0, 0], [4, 0], [12, 0], [12, 8], [4, 10]])[truth].astype(float)
    X += np.random.default_rng(0).normal(size=X.shape) * np.where(truth < 2, 0.5, 1)[:, None]
    assert score(X, truth) > 0.99


def test_a_large_sample_of_moons_is_not_cut_into_blobs():
    assert score(*make_moons(50_000, noise=0.1, random_state=0)) > 0.97


def test_n_clusters_is_served_where_one_row_outweighs_the_rest():
    model = ModalClustering(n_clusters=2).fit([[0.0], [5.0], [9.0]], sample_weight=[1e9, 50, 50])
    assert model.labels_.max() == 1


@pytest.mark.parametrize("kernel", ["epanechnikov", "biweight", "triweight"])
def test_a_compact_kernel_does_not_reach_across_tight_clusters(kernel):
    random = np.random.default_rng(2)
    truth = random.integers(15, size=1000)
    X = random.normal(size=(15, 30))[truth] + 0.5 * random.normal(size=(1000, 30))
    assert adjusted_rand_score(truth, ModalClustering(kernel=kernel).fit(X).labels_) > 0.98
