import numpy as np
import pytest
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from fastms.core import compiled

DIMENSIONS = [1, 2, 3, 6, 7, 40]


def points(n, d, seed):
    return np.random.default_rng(seed).normal(size=(n, d)) / d**0.5


@pytest.mark.parametrize("d", DIMENSIONS)
@pytest.mark.parametrize("n", [1, 9, 2000])
def test_nearest_is_the_first_of_the_closest(d, n):
    X, Q = np.rint(points(n, d, 0) * 8), np.rint(points(777, d, 1) * 12)
    found, gaps2 = compiled.nearest(compiled.KDTree(X), Q)
    expected = cdist(Q, X, "sqeuclidean")
    np.testing.assert_array_equal(found, expected.argmin(axis=1))
    np.testing.assert_array_equal(gaps2, expected.min(axis=1))


@pytest.mark.parametrize("d", DIMENSIONS)
@pytest.mark.parametrize("n", [1, 9, 20, 2000])
def test_neighbours_come_by_distance_and_then_by_row(d, n):
    X, Q = np.rint(points(n, d, 0) * 30), np.rint(points(777, d, 1) * 40)
    found, gaps2 = compiled.neighbours(compiled.KDTree(X), Q, 11)
    expected = cdist(Q, X, "sqeuclidean")
    np.testing.assert_array_equal(found, expected.argsort(axis=1, kind="stable")[:, :11])
    np.testing.assert_array_equal(gaps2, np.sort(expected, axis=1)[:, :11])


@pytest.mark.parametrize("count", [1, 2, 4])
def test_the_best_of_each_key_are_those_of_a_stable_sort(count):
    keys, scores = np.random.default_rng(0).integers(0, [[150], [4]], (2, 500))
    ranked = np.lexsort((-scores, keys))
    expected = np.concatenate([ranked[keys[ranked] == key][:count] for key in range(150)])
    found = compiled.best_in_runs(keys, np.argsort(keys), scores.astype(float), count)
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("n_pairs", [0, 150, 2000])
def test_joined_pairs_give_the_components_and_a_spanning_forest(n_pairs):
    pairs = np.random.default_rng(0).integers(0, 300, (n_pairs, 2))
    roots, labels = compiled.join_pairs(pairs, 300)
    count, expected = connected_components(coo_matrix((np.ones(n_pairs), pairs.T), (300, 300)))
    np.testing.assert_array_equal(labels, expected)
    assert np.count_nonzero(roots[:, 0] < roots[:, 1]) == 300 - count


@pytest.mark.parametrize("d", DIMENSIONS)
@pytest.mark.parametrize("weight", [1, 40, 2500])
def test_enclosing_radii_count_weights_as_repeats(d, weight):
    X, counts = points(1500, d, 0), np.random.default_rng(1).integers(1, 4, 1500)
    expected = np.sort(cdist(X, np.repeat(X, counts, axis=0)), axis=1)[:, weight - 1]
    found = compiled.enclosing_radii(compiled.KDTree(X, counts.astype(float)), X, weight)
    np.testing.assert_allclose(found, expected, rtol=1e-13)


PLANES = {
    "normal": lambda X: X,
    "distant": lambda X: X + 1e9,
    "grid": lambda X: np.rint(X * 30),
    "line": lambda X: X * [1, 0],
    "ring": lambda X: X / np.linalg.norm(X, axis=1)[:, None] * (1 - 0.99 * (X[:, :1] > 1)),
    "heavy tails": lambda X: X / X[::-1],
    "clumps": lambda X: np.sign(X) + X / 100,
}


@pytest.mark.parametrize("shape", PLANES)
@pytest.mark.parametrize("share", [0.05, 0.3, 0.95])
@pytest.mark.parametrize("unevenness", [0, 3])
def test_enclosing_radii_of_many_points_in_the_plane(shape, share, unevenness):
    rng = np.random.default_rng(0)
    X = PLANES[shape](rng.normal(size=(40_000, 2)))
    weights = np.ceil(np.exp(rng.normal(0, unevenness, len(X))))
    tree, wanted = compiled.KDTree(X, weights), int(share * weights.sum()) - 0.5
    found = compiled.enclosing_radii(tree, X, wanted)
    gaps = cdist(X[::100], X)
    assert ((gaps <= found[::100, None] * (1 + 1e-13)) @ weights > wanted).all()
    assert ((gaps < found[::100, None] * (1 - 1e-13)) @ weights < wanted).all()


@pytest.mark.parametrize("d", DIMENSIONS)
@pytest.mark.parametrize(("reach", "ratio"), [(0.1, 8.0), (1.2, 1.5)])
def test_labelled_points_give_the_nearest_label_and_the_next(d, reach, ratio):
    X = points(3000, d, 0)
    Q = X[:500] + points(500, d, 1) * np.linspace(0, 1, 500)[:, None]
    tags = np.floor(X[:, 0] * 2 * d**0.5).astype(int) % 5
    labelled = compiled.LabelledPoints(X, tags)
    found, gaps, other_gaps, _ = labelled.nearest(Q, reach, ratio, 4.0)
    every = cdist(Q, X)
    near = every.min(axis=1) < reach
    np.testing.assert_array_equal(found, np.where(near, tags[every.argmin(axis=1)], -1))
    np.testing.assert_allclose(gaps[near], every.min(axis=1)[near])
    others = np.where(tags == found[:, None], 4.0, every).min(axis=1)
    np.testing.assert_allclose(other_gaps[near], np.minimum(others, ratio * gaps)[near])
    outsiders = np.where(tags == tags[:200, None], np.inf, cdist(X[:200], X)).argmin(axis=1)
    np.testing.assert_array_equal(labelled.nearest(X[:200], 1, np.inf, 99)[3], outsiders)


@pytest.mark.parametrize("d", DIMENSIONS)
def test_merging_is_greedy_by_score(d):
    X, scores = points(800, d, 0), np.random.default_rng(1).random(800)
    radius, leaders, groups = 0.2 * d**0.5, [], np.full(800, -1)
    for row in np.argsort(-scores):
        if groups[row] < 0:
            groups[(groups < 0) & (cdist(X[[row]], X)[0] <= radius)] = len(leaders)
            leaders.append(row)
    found = compiled.merge_within(X, scores, radius)
    np.testing.assert_array_equal(found[0], leaders)
    np.testing.assert_array_equal(found[1], groups)


@pytest.mark.parametrize("d", [1, 2, 7])
def test_enclosing_more_than_all_the_weight_takes_the_farthest_point(d):
    X = points(500, d, 0)
    found = compiled.enclosing_radii(compiled.KDTree(X, np.full(500, 0.1)), X, 50.000001)
    np.testing.assert_allclose(found, cdist(X, X).max(axis=1), rtol=1e-13)
