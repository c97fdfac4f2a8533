"""The default on data whose parts differ in scale, and on single shapes."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import make_blobs, make_moons
from sklearn.metrics import adjusted_rand_score

from bench.single_clusters import FEW_FEATURES, draw
from fastms import ModalClustering
from tests.samples import column, public


@pytest.fixture(params=range(3))
def random(request):
    return np.random.default_rng(request.param)


def labels(X, weights=None, **parameters):
    return ModalClustering(**parameters).fit(X, sample_weight=weights).labels_


def assert_groups(found, *sizes):
    assert found.max() + 1 == len(sizes)
    assert adjusted_rand_score(np.arange(len(sizes)).repeat(sizes), found) > 0.97


def is_whole(found):
    return found.max() == 0 and np.mean(found < 0) < 0.05


def three_blobs(random, n=1000):
    return random.normal(size=(3 * n, 2)) + np.repeat([[0, 0], [8, 0], [4, 7]], n, axis=0)


def test_exact_zeros_beside_a_hump(random):
    assert_groups(labels(column(random.normal(10, 1, 2100), np.zeros(900))), 2100, 900)


def test_exact_zeros_beside_two_humps(random):
    X = column(np.zeros(500), random.normal(50, 5, 250), random.normal(100, 5, 250))
    assert_groups(labels(X), 500, 250, 250)


@pytest.mark.parametrize("tight", [0.1, 1e-7])
def test_a_tight_blob_leaves_a_wide_one_whole(random, tight):
    X = np.vstack([random.normal(0, tight, (300, 2)), random.normal((60, 0), 5, (300, 2))])
    assert_groups(labels(X), 300, 300)


def test_a_code_for_missing_rows_is_one_more_cluster(random):
    X = np.vstack([three_blobs(random), np.full((3000, 2), -9999)])
    assert_groups(labels(X), 1000, 1000, 1000, 3000)


def test_groups_within_far_groups(random):
    X = three_blobs(random, 300)
    assert_groups(labels(np.vstack([X, X + np.array([1000, 0])])), *[300] * 6)


@pytest.mark.parametrize("n_clusters", [None, 40])
def test_bursts_within_a_year(random, n_clusters):
    hours = np.sort(random.uniform(0, 8760 - 240, 40)) + 6 * np.arange(40)
    X = column(*(start + random.uniform(0, 1 / 6, 25) for start in hours))
    assert_groups(labels(X, n_clusters=n_clusters), *[25] * 40)


@pytest.mark.parametrize("d", [2, 6])
def test_a_given_number_of_clusters_is_not_spent_on_strays(random, d):
    X = random.normal(size=(2025, d))
    X[:, :2] += np.repeat([[0, 0], [6, 0], [60, 0], [0, -60]], [1000, 1000, 10, 15], axis=0)
    assert_groups(labels(X, n_clusters=2)[:2000], 1000, 1000)
    assert_groups(labels(X, n_clusters=4), 1000, 1000, 10, 15)


def test_thirteen_numbers():
    assert_groups(labels(column([3, 4, 5, 5, 6, 17, 18, 18, 19, 21, 40, 42, 43])), 5, 5, 3)


def test_ten_far_points_do_not_join_a_blob(random):
    X = random.normal(size=(1010, 2))
    X[1000:, 0] += 12
    found = labels(X)
    assert is_whole(found[:1000])
    assert (found[1000:] != 0).all()


def test_a_far_point_is_noise(random):
    model = ModalClustering().fit(np.vstack([three_blobs(random, 300)[:600], [[1e4, 0]]]))
    assert_groups(model.labels_[:-1], 300, 300)
    assert model.labels_[-1] == model.predict([[1e6, 1e6]])[0] == -1


@pytest.mark.parametrize("k", [60, 3000])
def test_many_small_spots_on_a_background(k):
    random, truth, side = np.random.default_rng(0), np.arange(k).repeat(40), 670 * np.sqrt(k)
    spots = random.uniform(0, side, (k, 2))[truth] + random.normal(0, 20, (40 * k, 2))
    found = labels(np.vstack([spots, random.uniform(0, side, spots.shape)]))
    assert adjusted_rand_score(np.append(truth, np.full(40 * k, -1)), found) > 0.9


def test_a_background_makes_no_cluster_of_its_own():
    X = make_blobs(3000, centers=8, random_state=1)[0]
    background = np.random.default_rng(3).uniform(-14, 8, (500, 2))
    assert labels(np.vstack([X, background])).max() <= labels(X).max()


def test_a_column_of_rounding_errors_is_constant(random):
    X = np.column_stack([three_blobs(random), random.choice([0.3, 0.1 + 0.2], 3000)])
    assert_groups(labels(X), 1000, 1000, 1000)


@pytest.mark.parametrize("stretch", [(10, 1), (1, 10)])
@pytest.mark.parametrize("seed", range(3))
def test_stretched_moons(stretch, seed):
    X = make_moons(2000, noise=0.1, shuffle=False, random_state=seed)[0]
    assert_groups(labels(X * stretch), 1000, 1000)


def test_one_moon():
    assert is_whole(labels(make_moons(10_000, noise=0.05, shuffle=False, random_state=0)[0][:5000]))


def test_97_in_100_single_shapes_are_whole():
    samples = (draw(kind, n, seed=7) for kind in FEW_FEATURES for n in (100, 700, 4000, 30_000))
    assert np.mean([is_whole(labels(X)) for X in samples]) >= 0.97


@pytest.mark.parametrize("correlation", [0.99, 0.999])
def test_a_thin_ellipse(random, correlation):
    X = random.multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], 10_000)
    assert is_whole(labels(X))


def test_a_million_with_heavy_tails(random):
    assert is_whole(labels(column(random.pareto(1.5, 10**6))))
    assert is_whole(labels(column(random.lognormal(0, 2, 10**6))))


def test_heavy_tailed_weights(random):
    assert is_whole(labels(random.normal(size=(3000, 2)), 1 + random.pareto(1.2, 3000)))


@pytest.mark.parametrize("n", [300, 3000, 100_000])
def test_the_tails_of_clean_blobs_are_not_noise(random, n):
    assert np.mean(labels(three_blobs(random, n)) < 0) < 0.01


def test_a_photograph_has_several_colours():
    skimage = pytest.importorskip("skimage")
    assert labels(skimage.color.rgb2lab(skimage.data.rocket()).reshape(-1, 3)).max() >= 2


@pytest.mark.parametrize(("n", "d"), [(900, 2), (900, 3), (40_000, 2), (900, 7), (40_000, 7)])
def test_the_order_and_signs_of_columns_and_the_order_of_rows_change_nothing(random, n, d):
    X = 3 * random.normal(size=(12, d))[np.arange(n) % 12] + random.normal(size=(n, d))
    rows = random.permutation(n)
    assert adjusted_rand_score(labels(X)[rows], labels(X[rows, ::-1] * (-1) ** np.arange(d))) == 1


def test_cities_keep_their_partition():
    X = public("real/geo_cities500")["X"][::8]
    found = labels(X)
    assert_array_equal(labels(X[:, ::-1]), found)
    assert adjusted_rand_score(found[1:], labels(X[1:])) > 0.95
