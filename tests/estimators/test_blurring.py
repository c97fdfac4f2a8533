import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

from fastms import BlurringMeanShift

pytestmark = pytest.mark.filterwarnings("error")

WEIGHTS = {
    "gaussian": lambda u2: np.exp(-u2 / 2),
    "epanechnikov": lambda u2: 1.0 * (u2 <= 1),
    "biweight": lambda u2: (1 - u2).clip(0),
    "triweight": lambda u2: (1 - u2).clip(0) ** 2,
}


def direct_blur(X, weights, H, kernel, rounds):
    whitener = np.linalg.inv(np.linalg.cholesky(H)).T
    for _ in range(rounds):
        pulls = weights * WEIGHTS[kernel](cdist(X @ whitener, X @ whitener, "sqeuclidean"))
        X = pulls @ X / pulls.sum(axis=1, keepdims=True)
    return X


def grid_of_blobs(n, shape, gap=5.0, seed=0):
    rng = np.random.default_rng(seed)
    centres = gap * np.indices(shape).reshape(len(shape), -1).T
    truth = rng.integers(len(centres), size=n)
    return centres[truth] + rng.normal(size=(n, len(shape))), truth


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("kernel", WEIGHTS)
@pytest.mark.parametrize("shape", [(3,), (2, 2), (2, 2, 1, 1, 1)], ids=["1-D", "2-D", "5-D"])
def test_equals_direct_blurring(shape, kernel, exact):
    X, d = grid_of_blobs(400, shape, gap=6)[0], len(shape)
    weights = np.random.default_rng(1).uniform(0.5, 2, len(X))
    H = (0.8 * np.eye(d) + 0.1) * (1 if kernel == "gaussian" else d + 5)
    model = BlurringMeanShift(H, kernel, exact).fit(X, sample_weight=weights)
    moved = direct_blur(X, weights, H, kernel, model.n_iter_)
    assert_allclose(model.cluster_centers_[model.labels_], moved, atol=1e-7 if exact else 1e-3)


def test_equals_direct_blurring_on_the_lattice():
    X = grid_of_blobs(2500, (4, 2))[0]
    model = BlurringMeanShift(0.75).fit(X)
    moved = direct_blur(X, 1, 0.75**2 * np.eye(2), "gaussian", model.n_iter_)
    assert adjusted_rand_score(model.labels_, connected_components(cdist(moved, moved) < 1)[1]) == 1
    assert_allclose(model.cluster_centers_[model.labels_], moved, atol=1e-3)


@pytest.mark.parametrize("n", [2000, 100_000])
def test_finds_eight_touching_blobs(n):
    X, truth = grid_of_blobs(n, (4, 2), gap=4.5)
    model = BlurringMeanShift(0.75).fit(X)
    assert len(model.cluster_centers_) == 8 and model.n_iter_ < 12
    assert adjusted_rand_score(truth, model.labels_) > 0.9


def test_stops_before_close_clusters_drift_together():
    X = np.repeat([[0.0], [3.2]], 50, axis=0) + np.linspace(-0.2, 0.2, 100)[::-1, None]
    assert np.ptp(direct_blur(X, 1, np.eye(1), "gaussian", 60)) < 1e-6
    assert len(BlurringMeanShift(1.0).fit(X).cluster_centers_) == 2


def test_waits_for_a_light_broad_cluster():
    rng = np.random.default_rng(0)
    X = np.append(rng.normal(0, 0.01, 100_000), np.linspace(50, 53, 20))[:, None]
    assert_array_equal(np.bincount(BlurringMeanShift(1.0).fit(X).labels_), [100_000, 20])


def test_ends_among_many_clusters_that_keep_meeting():
    X = np.random.default_rng(0).uniform(0, 150, (30_000, 2))
    model = BlurringMeanShift(1.0).fit(X)
    assert model.n_iter_ < 60 and len(model.cluster_centers_) > 500


def test_weights_count_as_copies():
    X = grid_of_blobs(200, (3, 1))[0]
    counts = np.arange(200) % 4
    weighted = BlurringMeanShift(0.8).fit(X, sample_weight=counts)
    repeated = BlurringMeanShift(0.8).fit(X.repeat(counts, axis=0))
    assert_allclose(weighted.cluster_centers_, repeated.cluster_centers_, atol=1e-9)
    assert_array_equal(weighted.labels_.repeat(counts), repeated.labels_)


def test_a_row_of_weight_zero_is_carried_along_or_is_noise():
    X, weights = [[0], [0.5], [0.6], [10], [10.4], [30]], [2, 2, 0, 1, 0, 0]
    model = BlurringMeanShift(1.0, "epanechnikov").fit(X, sample_weight=weights)
    assert_array_equal(model.labels_, [0, 0, 0, 1, 1, -1])
    assert_allclose(model.cluster_centers_, [[0.25], [10]])


@pytest.mark.parametrize(("unit", "offset"), [(1e-100, 0), (1e100, 0), (1, 1.7e9)])
def test_follows_a_change_of_unit_origin_and_order(unit, offset):
    X = grid_of_blobs(300, (2, 2))[0]
    expected = BlurringMeanShift().fit(X)
    model = BlurringMeanShift().fit(X[::-1] * unit + offset)
    assert_array_equal(model.labels_[::-1], expected.labels_)
    assert_allclose((model.cluster_centers_ - offset) / unit, expected.cluster_centers_, atol=1e-4)


def test_ties_stay_where_they_are():
    model = BlurringMeanShift(0.1).fit([[0.1]] * 30 + [[5.0]] * 20)
    assert_allclose(model.cluster_centers_, [[0.1], [5]])


def test_max_iter_warns():
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        assert BlurringMeanShift(0.75, max_iter=1).fit(grid_of_blobs(200, (2, 2))[0]).n_iter_ == 1


def test_a_dask_array_is_refused():
    dask_array = pytest.importorskip("dask.array")
    with pytest.raises(TypeError, match=r"Dask.*compute"):
        BlurringMeanShift(1.0).fit(dask_array.zeros((10, 2)))
