import os
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy

from fastms import KernelDensity, MixtureDensity, ModalClustering, cluster_tree

# By height the modes are 0, 12, 9 and 30. The one at 9 leans on that at 12.
POINTS = np.array([[0.0], [0.5], [2.5], [9.0], [12.0], [12.5], [30.0]])
MIXTURE = MixtureDensity([0.45, 0.2, 0.25, 0.1], [[0], [9], [12], [30]], np.ones((4, 1, 1)))


@pytest.fixture(scope="module")
def tree():
    return cluster_tree(MIXTURE, POINTS)


@pytest.fixture(scope="module")
def model():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(900, 2)) + np.repeat([[0, 0], [6, 0], [0, 9]], [400, 300, 200], axis=0)
    return ModalClustering(0.35).fit(X)


@pytest.mark.parametrize(
    ("cut", "labels"),
    [
        ({}, [0, 0, 0, 2, 1, 1, 3]),
        ({"level": 0}, [0] * 7),
        ({"level": 0.01}, [0, 0, 0, 1, 1, 1, 2]),
        ({"level": 0.07}, [0, 0, 0, 2, 1, 1, -1]),
        ({"log_level": np.log(0.09)}, [0, 0, 0, -1, 1, 1, -1]),
        ({"level": 1}, [-1] * 7),
        ({"n_clusters": 3}, [0, 0, 0, 1, 1, 1, 2]),
        ({"n_clusters": 2}, [0, 0, 0, 1, 1, 1, 1]),
        ({"prominence": 0.2}, [0, 0, 0, 1, 1, 1, 2]),
        ({"n_clusters": 3, "min_cluster_size": 2}, [0, 0, 0, 1, 1, 1, -1]),
        ({"min_cluster_size": 2}, [0, 0, 0, -1, 1, 1, -1]),
    ],
)
def test_cut_labels(tree, cut, labels):
    assert_array_equal(tree.cut(**cut), labels)


def test_level_set_drops_the_points_below_the_level(tree):
    assert_array_equal(tree.level_set(0.01), [0, 0, -1, 1, 1, 1, 2])
    with pytest.raises(ValueError, match="needs a level"):
        tree.level_set()


def test_a_merged_basin_joins_its_neighbour_and_not_its_parent():
    # The bump at 7 leans on 3.5, whose own pass to the top at 0 is the higher one.
    means = [[0.0], [3.5], [7.0]]
    tree = cluster_tree(MixtureDensity([0.5, 0.42, 0.08], means, np.ones((3, 1, 1))), means)
    assert_array_equal(tree.parents, [-1, 0, 0])
    assert_array_equal(tree.cut(n_clusters=2), [0, 1, 1])


def test_roots_beyond_n_clusters_are_noise():
    tree = ModalClustering(1, "biweight").fit([[0], [0], [0], [5], [5], [9]]).tree_
    assert_array_equal(tree.cut(n_clusters=2), [0, 0, 0, 1, 1, -1])


def test_too_few_modes_warns_and_keeps_all(tree):
    with pytest.warns(UserWarning, match="only 4 modes"):
        assert_array_equal(tree.cut(n_clusters=9), tree.cut())


def test_sizes_add_up_the_weights():
    tree = cluster_tree(MIXTURE, POINTS, sample_weight=[1, 1, 1, 5, 2, 0, 0.5])
    assert_array_equal(tree.sizes, [3, 2, 5, 0.5])


@pytest.mark.parametrize(
    ("cut", "message"),
    [
        ({"level": 0.1, "n_clusters": 2}, "Conflicting cuts: level=0.1 and n_clusters=2"),
        ({"level": -1}, "level must be"),
        ({"prominence": np.nan}, "prominence must be"),
        ({"n_clusters": 0}, "n_clusters must be"),
        ({"min_cluster_size": -1}, "min_cluster_size must be"),
        ({"significance": 2}, "needs a KernelDensity"),
    ],
)
def test_bad_cuts_name_their_cause(tree, cut, message):
    with pytest.raises(ValueError, match=message):
        tree.cut(**cut)


def test_significance_keeps_the_real_modes(model):
    assert len(model.modes_) > 6
    assert_allclose(np.bincount(model.tree_.cut(significance=3)), [400, 300, 200], atol=3)


def test_significance_is_zero_for_a_lone_point_and_twice_the_root_for_a_far_group():
    X = np.repeat([[0.0], [100.0], [200.0]], [500, 400, 1], axis=0)
    assert_allclose(ModalClustering(1.0).fit(X).tree_.significances[1:], [39.6, 0], atol=0.1)


def test_significance_counts_weights_as_copies():
    rng = np.random.default_rng(0)
    X, counts = rng.normal(size=(80, 2)), rng.integers(2, 5, 80)
    weighted = ModalClustering(0.3).fit(X, sample_weight=counts).tree_
    copied = ModalClustering(0.3).fit(X.repeat(counts, axis=0)).tree_
    assert_allclose(weighted.significances, copied.significances, rtol=1e-5)


def test_cuts_evaluate_nothing_again(model, monkeypatch):
    tree = model.tree_
    tree.cut(significance=1)
    for name in ("evaluate", "log_counts"):
        monkeypatch.setattr(type(tree._density), name, None)
    for cut in ({"significance": 3}, {"n_clusters": 3}, {"prominence": 0.3}):
        assert tree.cut(**cut).max() == 2


def test_linkage_is_valid_and_cuts_like_a_level(model):
    tree = model.tree_
    linkage = tree.to_linkage()
    assert hierarchy.is_valid_linkage(linkage)
    assert hierarchy.is_monotonic(linkage)
    assert_allclose(linkage[:, 2], np.sort(1 - tree.saddle_heights[1:] / tree.heights[0]))
    level = tree.heights.min() / 2
    flat = hierarchy.fcluster(linkage, 1 - level / tree.heights[0], "distance")[tree.basins]
    labels = tree.cut(level=level)
    assert_array_equal(flat[:, None] == flat, labels[:, None] == labels)


def test_linkage_joins_roots_at_distance_one():
    tree = ModalClustering(1, "triweight").fit([[0], [0], [5], [9]]).tree_
    assert_array_equal(tree.to_linkage(), [[0, 1, 1, 2], [2, 3, 1, 3]])


def test_points_outside_the_support_give_an_empty_tree():
    tree = cluster_tree(KernelDensity(1, "biweight").fit([[0.0]]), [[7.0]])
    assert tree.modes.shape == (0, 1)
    assert_array_equal(tree.cut(level=0.1), [-1])
    assert_array_equal(tree.cut(significance=1), [-1])


def test_a_pickled_tree_cuts_alike(model):
    tree, loaded = model.tree_, pickle.loads(stored := pickle.dumps(model.tree_))
    assert b"fastms.core" not in stored
    assert_array_equal(loaded.cut(significance=3), tree.cut(significance=3))
    assert_array_equal(loaded.level_set(0.01), tree.level_set(0.01))


@pytest.mark.skipif("FASTMS_DATA" not in os.environ, reason="needs FASTMS_DATA")
@pytest.mark.parametrize("sigma", [10, 15, 20])
def test_two_clusters_are_the_arms_of_the_spiral(sigma):
    X = np.load(os.path.join(os.environ["FASTMS_DATA"], "real", "tomato_spiral.npz"))["X"]
    model = ModalClustering(sigma, n_clusters=2).fit(X)
    # A line across the picture meets the outer turns and the inner ones alternately.
    labels = model.predict([[1100, 1700], [1000, 1250], [1000, 750], [900, 300]])
    assert labels[0] == labels[2] != labels[1] == labels[3]
    assert np.bincount(model.labels_).min() > 0.4 * len(X)


def test_linkage_of_one_mode_is_refused():
    with pytest.raises(ValueError, match="at least two modes"):
        ModalClustering(5).fit([[0], [1]]).tree_.to_linkage()
