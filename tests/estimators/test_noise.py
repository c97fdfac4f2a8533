import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import spearmanr
from sklearn.exceptions import NotFittedError

from fastms import ModalClustering
from tests.estimators.groups import every_width, groups, with_outlier

marking = pytest.mark.parametrize(
    "parameters",
    [{}, {"bandwidth": 4.0, "cluster_all": False}, {"kernel": "biweight"}, {"n_clusters": 2}],
    ids=["default", "given bandwidth", "compact", "n_clusters"],
)


@every_width
@marking
def test_a_far_outlier_is_noise_and_the_tails_are_not(d, parameters):
    model = ModalClustering(**parameters).fit(X := with_outlier(d))
    assert model.labels_[-1] == -1
    assert np.mean(model.labels_ < 0) < 0.02
    assert_array_equal(np.unique(model.labels_), np.arange(-1, len(model.cluster_centers_)))
    assert_array_equal(model.predict(X), model.labels_)
    assert_array_equal(model.predict(np.full((2, d), [[1e4], [-1e200]])), -1)


@every_width
@marking
def test_strength_is_zero_for_noise_alone(d, parameters):
    model = ModalClustering(**parameters).fit(X := with_outlier(d))
    assert_array_equal(model.probabilities_ == 0, model.labels_ < 0)
    assert model.probabilities_.max() == 1
    assert_allclose(model.membership(X), model.probabilities_, rtol=1e-9)
    stored = pickle.loads(pickle.dumps(model))
    assert_array_equal(stored.membership(X + 0.1), model.membership(X + 0.1))
    assert_array_equal(stored.predict(X + 0.1), model.predict(X + 0.1))
    assert_array_equal(stored.probabilities_, model.probabilities_)


@every_width
def test_cluster_all_labels_the_noise_and_changes_nothing_else(d):
    X = with_outlier(d)
    marked, model = ModalClustering().fit_predict(X), ModalClustering(cluster_all=True).fit(X)
    assert model.labels_.min() == 0
    assert_array_equal(model.labels_[marked >= 0], marked[marked >= 0])
    assert model.predict(np.full((1, d), 1e4))[0] >= 0
    assert 0 < model.probabilities_[-1] < 0.2


@pytest.mark.parametrize("bandwidth", [2.0, "normal"])
def test_another_bandwidth_marks_no_noise_unless_asked(bandwidth):
    assert ModalClustering(bandwidth).fit_predict(with_outlier(2)).min() == 0


def test_a_thin_background_is_noise():
    background = np.random.default_rng(1).uniform(-25, 40, (400, 2))
    labels = ModalClustering().fit_predict(np.vstack([groups(2, 3000)[0], background]))
    assert np.mean(labels[:3000] < 0) < 0.05
    assert np.mean(labels[3000:] < 0) > 0.8


@pytest.mark.parametrize("bandwidth", ["auto", 1.0])
def test_strength_falls_from_the_middle_of_each_cluster_however_sparse(bandwidth):
    X, truth = groups(2, 3000)
    strengths = ModalClustering(bandwidth).fit(X).probabilities_
    for own in truth == np.arange(3)[:, None]:
        distances = np.linalg.norm(X[own] - X[own].mean(axis=0), axis=1)
        assert spearmanr(distances, strengths[own])[0] < -0.6
        assert np.median(strengths[own]) > 0.5


def test_a_cluster_that_a_cut_drops_has_no_strength():
    X, truth = groups(2)
    weights = np.where(truth == 0, 1, 2)
    model = ModalClustering(min_cluster_size=400).fit(X, sample_weight=weights)
    assert len(model.cluster_centers_) == 2
    assert_array_equal(model.probabilities_[truth == 0], 0)
    assert_array_equal(model.membership(X[truth == 0]), 0)


def test_a_row_of_no_weight_makes_no_cluster_but_is_judged():
    X = np.vstack([groups(2)[0], groups(2, 90)[0] + 100])
    weights = (np.arange(len(X)) < 900) & (np.arange(len(X)) != 2)
    labels = ModalClustering().fit(X, sample_weight=weights).labels_
    assert_array_equal(labels[900:], -1)
    assert labels[2] == labels[5] >= 0


def test_wrong_uses_are_named():
    with pytest.raises(ValueError, match="cluster_all"):
        ModalClustering(cluster_all="yes").fit([[0.0]])
    with pytest.raises(NotFittedError):
        ModalClustering().membership([[0.0]])
    with pytest.raises(ValueError, match="expecting 2 features"):
        ModalClustering().fit(groups(2)[0]).membership([[0.0]])
