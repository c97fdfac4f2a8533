"""Rows that lie in a few dimensions of many are climbed there, with the full estimate's answers."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score

from fastms import KernelDensity, ModalClustering, cluster_tree
from tests.samples import grid, mixture


def embedded(X, d, noise=0.0):
    random = np.random.default_rng(1)
    axes = np.linalg.qr(random.normal(size=(d, X.shape[1])))[0].T
    return 100 + X @ axes + noise / d**0.5 * random.normal(size=(len(X), d))


def dimension_climbed(model):
    reduced = model.density_.standardised().reduced
    return reduced.density.d if reduced else model.n_features_in_


@pytest.mark.parametrize(("q", "d", "noise"), [(1, 4, 0), (2, 30, 2e-4), (3, 9, 0), (6, 40, 2e-4)])
def test_fit_and_tree_are_those_of_the_exact_climb(q, d, noise):
    X = embedded(mixture(1500, q), d, noise)
    fast, exact = (ModalClustering(0.8, exact=exact).fit(X) for exact in (False, True))
    assert dimension_climbed(fast) == q
    assert_allclose(fast.modes_, exact.modes_, rtol=0, atol=2e-5)
    assert np.mean(fast.basins_ == exact.basins_) >= 0.999
    assert_array_equal(fast.tree_.parents, exact.tree_.parents)
    assert_allclose(fast.tree_.log_saddle_heights, exact.tree_.log_saddle_heights, atol=1e-4)
    tree = cluster_tree(KernelDensity(0.8).fit(X), X)
    assert_allclose(tree.modes, exact.modes_, rtol=0, atol=2e-5)


@pytest.mark.parametrize("distance", [0, 3, 1e4])
def test_queries_off_the_subspace_climb_as_they_would_in_full(distance):
    X = embedded(mixture(1500, 2), 12, 2e-4)
    Q = X[:400] + distance * np.random.default_rng(2).normal(size=(400, 12))
    fast, exact = (ModalClustering(0.8, exact=exact).fit(X) for exact in (False, True))
    assert_array_equal(pickle.loads(pickle.dumps(fast)).predict(Q), exact.predict(Q))


def test_row_order_repeats_and_weightless_rows_change_no_label():
    random = np.random.default_rng(3)
    X, counts = embedded(mixture(5000, 5) / 2, 12), random.integers(0, 3, 5000)
    rows = random.permutation(np.repeat(np.arange(5000), counts))
    weighted = ModalClustering(0.3).fit(X, sample_weight=counts)
    repeated = ModalClustering(0.3).fit(X[rows])
    assert dimension_climbed(weighted) == 5
    assert_array_equal(weighted.basins_[rows], repeated.basins_)


def test_an_outlier_adds_one_axis():
    X = embedded(mixture(1500, 2), 12)
    X[777] = 1e9
    model = ModalClustering(0.8).fit(X)
    assert dimension_climbed(model) == 3
    assert_allclose(model.modes_[model.basins_[777]], X[777])


def test_a_slab_is_climbed_in_full():
    assert dimension_climbed(ModalClustering(0.8).fit(embedded(mixture(1500, 2), 12, 0.003))) == 12


def test_equal_modes_go_by_the_coordinates_of_the_data():
    X = np.repeat(embedded(20 * grid(3, 3), 6), 40, axis=0)
    model = ModalClustering(1.0).fit(X)
    assert dimension_climbed(model) == 2
    assert_allclose(model.modes_, np.unique(X, axis=0))


@pytest.mark.parametrize("kernel", ["gaussian", "biweight"])
def test_the_default_finds_clusters_along_few_axes_of_many(kernel):
    random = np.random.default_rng(0)
    truth = random.integers(3, size=1500)
    X = embedded(5 * np.eye(3)[truth], 100) + random.normal(size=(1500, 100))
    model = ModalClustering(kernel=kernel).fit(X)
    assert adjusted_rand_score(truth, model.labels_) > 0.98
    assert model.embedding_.shape[1] <= 10
