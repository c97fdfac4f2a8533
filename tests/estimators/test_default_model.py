"""What a model of the default rule offers, whichever clusters that rule finds."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster.hierarchy import is_monotonic, is_valid_linkage
from sklearn.datasets import load_digits, make_blobs
from sklearn.metrics import adjusted_rand_score

import fastms
from fastms import KernelDensity, ModalClustering
from tests import reference
from tests.estimators.groups import every_width, groups, with_outlier

METHODS = "density", "score_samples", "gradient", "hessian", "shift"


@pytest.fixture(scope="module", params=["plane", "table", "digits"])
def many(request):
    """A model with a dozen clusters or so."""
    if request.param == "digits":
        return ModalClustering().fit(load_digits().data)
    d, sizes = 2 if request.param == "plane" else 5, np.arange(1, 15) * 30
    spreads = np.random.default_rng(0).uniform(0.2, 0.8, len(sizes))
    return ModalClustering().fit(make_blobs(sizes, d, cluster_std=spreads, random_state=0)[0])


@every_width
@pytest.mark.parametrize("kernel", reference.POWERS)
@pytest.mark.parametrize("n", [900, 30_000])
def test_modes_are_in_the_features_and_in_their_clusters(d, kernel, n):
    X, truth = groups(d, n)
    model = ModalClustering(kernel=kernel).fit(X := X + 100)
    assert adjusted_rand_score(truth, model.labels_) > 0.97
    assert_array_equal(model.predict(X), model.labels_)
    assert_array_equal(model.predict(model.cluster_centers_), [0, 1, 2])
    means = [X[model.labels_ == label].mean(axis=0) for label in range(3)]
    assert np.sqrt(np.mean((model.cluster_centers_ - means) ** 2)) < 0.7
    assert_array_equal(model.tree_.sizes, np.bincount(model.basins_ + 1)[1:])
    assert (np.diff(model.tree_.log_heights) <= 1e-3).all()


@pytest.mark.parametrize("d", [2, 6])
def test_without_an_embedding_the_tree_is_that_of_the_density(d):
    model = ModalClustering().fit(X := groups(d)[0] * 7)
    assert model.embedding_ is None
    assert_allclose(model.tree_.modes, model.modes_, atol=1e-9)
    assert_allclose(model.tree_.heights, model.density_.density(model.modes_), rtol=1e-3)
    cores = model.tree_.level_set(np.median(model.density_.density(X)))
    assert 0.45 < np.mean(cores >= 0) < 0.51


def test_an_embedding_holds_the_rows_and_the_tree():
    model = ModalClustering().fit(groups(60)[0])
    assert model.embedding_.shape == (900, model.tree_.modes.shape[1])
    gaps = np.linalg.norm(model.embedding_[:, None] - model.tree_.modes, axis=2)
    assert np.mean(gaps.argmin(axis=1) == model.labels_) > 0.98
    assert_array_equal(pickle.loads(pickle.dumps(model)).embedding_, model.embedding_)


def test_cuts_by_number_and_significance_merge_whole_clusters(many):
    tree, count = pickle.loads(pickle.dumps(many.tree_)), len(many.modes_)
    assert count > 5
    finer = many.labels_
    assert_array_equal(tree.cut(significance=many.significance_), finer)
    for k in range(count, 0, -1):
        labels = tree.cut(n_clusters=k)
        assert labels.max() + 1 == k
        assert_array_equal(labels < 0, finer < 0)
        assert len(set(zip(finer, labels, strict=True))) == len(set(finer))
        finer = labels
    for z in tree.significances:
        assert tree.cut(significance=z).max() + 1 == np.sum(tree.significances >= z)


def test_cuts_by_prominence_and_level_count_the_modes_that_they_should(many):
    tree = many.tree_
    for least in tree.prominences:
        labels = tree.cut(prominence=least)
        assert labels.max() + 1 == np.sum(tree.prominences >= least)
        assert_array_equal(labels < 0, many.labels_ < 0)
    for level in np.append(tree.log_heights, tree.log_saddle_heights[1:]) - 1e-9:
        stems = (tree.log_saddle_heights < level) & (level <= tree.log_heights)
        assert tree.cut(log_level=level).max() + 1 == stems.sum()
    assert is_valid_linkage(tree.to_linkage())
    assert is_monotonic(tree.to_linkage())


@every_width
def test_the_estimator_takes_every_cut(d):
    X = groups(d)[0]
    tree = ModalClustering().fit(X).tree_
    cuts = [
        ({"log_level": tree.log_heights[:2].mean()}, 1),
        ({"prominence": tree.prominences[:2].mean()}, 1),
        ({"significance": np.inf}, 1),
        ({"significance": None}, 3),
        ({"min_cluster_size": 301}, 0),
        *(({"n_clusters": k}, k) for k in (1, 2, 3, 5)),
    ]
    for cut, count in cuts:
        model = ModalClustering(**cut).fit(X)
        assert len(model.cluster_centers_) == model.labels_.max() + 1 == count, cut
        assert_array_equal(model.predict(X), model.labels_)


@every_width
@pytest.mark.parametrize("unit", [1, 0.01])
def test_sizes_are_weights(d, unit):
    X, truth = groups(d)
    weights = unit * (1 + truth)
    model = ModalClustering(cluster_all=True).fit(X, sample_weight=weights)
    assert_allclose(np.sort(model.tree_.sizes), unit * np.array([300, 600, 900]))


@every_width
def test_scales_shape_the_density_and_not_the_clusters(d):
    X, scales = groups(d)[0], np.random.default_rng(0).uniform(5, 6, 900)
    plain = ModalClustering().fit(X)
    model = ModalClustering().fit(X, sample_scale=scales)
    assert adjusted_rand_score(plain.labels_, model.labels_) == 1
    assert model.density_.length_scale == pytest.approx(5 * plain.density_.length_scale, rel=0.01)
    ones = ModalClustering().fit(X, sample_scale=np.ones(900))
    assert_allclose(ones.density_.score_samples(X), plain.density_.score_samples(X), atol=2e-4)


@pytest.mark.parametrize("d", [30, 100])
def test_the_density_sees_every_direction(d):
    X = np.random.default_rng(0).normal(size=(1000, d))
    X[::2, 0] += 10
    model = ModalClustering().fit(X)
    away = 20 * np.eye(d)[1:]
    assert model.density_.score_samples(away).max() < model.density_.score_samples(X).min() - 20
    assert (np.diag(model.density_.shift(away), 1) < -15).all()


@every_width
def test_the_density_is_that_of_the_rule(d):
    X = groups(d)[0]
    density, alone = ModalClustering().fit(X).density_, KernelDensity("auto").fit(X)
    for name in METHODS:
        found, expected = (getattr(each, name)(X[:20]) for each in (density, alone))
        assert_allclose(found, expected, rtol=1e-3, atol=1e-3 * np.abs(expected).max())


def test_flows_and_trees_take_the_density():
    model = ModalClustering().fit(X := groups(2)[0])
    for flow in "mean_shift", "gradient":
        ends = fastms.gradient_lines(model.density_, X[:30], flow).ends
        assert np.mean(model.predict(ends) == model.labels_[:30]) > 0.9
    labels = fastms.cluster_tree(model.density_, X).cut(n_clusters=3)
    assert adjusted_rand_score(labels, model.labels_) > 0.95


@every_width
def test_results_are_the_same_on_any_threads_and_with_a_bar(d):
    X = with_outlier(d, 20_000)
    model, serial = ModalClustering().fit(X), ModalClustering(n_jobs=1, verbose=True).fit(X)
    for name in "labels_", "modes_", "probabilities_", "embedding_", "bandwidth_":
        assert_array_equal(getattr(serial, name), getattr(model, name))
    assert_array_equal(serial.tree_.log_saddle_heights, model.tree_.log_saddle_heights)


@every_width
def test_the_model_keeps_its_own_rows(d):
    X = groups(d)[0]
    expected, model = ModalClustering().fit(X.copy()), ModalClustering().fit(X)
    X[:] = 0
    assert_array_equal(model.probabilities_, expected.probabilities_)


def test_an_interrupted_search_leaves_the_earlier_fit(monkeypatch):
    model = ModalClustering(n_jobs=1).fit(X := groups(2)[0])

    def interrupt():
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(fastms._progress, "tick", interrupt)
        model.fit(groups(6, 20_000)[0])
    assert_array_equal(model.predict(X), model.labels_)
