"""Inputs on which mean-shift software has failed, each with others of its kind."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm
from sklearn.exceptions import ConvergenceWarning

from fastms import MeanShift, estimate_bandwidth, get_bin_seeds
from tests.estimators.parity import assert_matches_sklearn, assert_same_fit, blobs

pytestmark = pytest.mark.filterwarnings("error", "ignore:The estimated bandwidth is 0")
either_seeding = pytest.mark.parametrize("bin_seeding", [False, True])


def filled(values, d=1):
    return np.repeat(np.array(values, dtype=float)[:, None], d, axis=1)


@pytest.mark.parametrize("scale", [1, 1e-200, 1e200])
@pytest.mark.parametrize("d", [5, 16, 300])
def test_bin_seed_with_an_empty_window_restarts_from_its_bin(d, scale):
    model = MeanShift(bandwidth=scale, bin_seeding=True).fit(filled([0.48, 0.49], d) * scale)
    assert_allclose(model.cluster_centers_, filled([0.485], d) * scale)


@pytest.mark.parametrize("d", [5, 16, 300])
def test_no_cluster_is_lost_to_an_empty_bin_seed(d):
    X = filled([0, 0.01, 10.47, 10.48, 10.49], d)
    assert_array_equal(MeanShift(bandwidth=1, bin_seeding=True).fit_predict(X), [1, 1, 0, 0, 0])


def test_bin_seed_does_not_restart_from_a_row_of_weight_zero():
    X = np.vstack([filled([0.48, 0.49], 20), filled([-0.3], 20)])
    model = MeanShift(bandwidth=1, bin_seeding=True).fit(X, sample_weight=[1, 1, 0])
    assert_allclose(model.cluster_centers_, filled([0.485], 20))


@either_seeding
@pytest.mark.parametrize("d", [1, 3, 20])
@pytest.mark.parametrize("copies", [6, 30, 1000])
@pytest.mark.parametrize("values", [(0.1, 5.0), (2, 5), (1e9 / 3, 1e9 / 3 + 0.1), (0, 1e-300)])
def test_repeated_values_are_their_own_centres(values, copies, d, bin_seeding):
    X = filled(np.repeat(values, copies), d)
    model = MeanShift(bin_seeding=bin_seeding, cluster_all=False).fit(X)
    assert_array_equal(model.cluster_centers_, filled(values[::-1], d))
    assert_array_equal(model.labels_, np.repeat([1, 0], copies))
    assert model.n_iter_ == 0


def test_weighted_values_are_their_own_centres():
    model = MeanShift().fit(filled([0.1, 0.7]), sample_weight=[30, 29])
    assert_array_equal(model.cluster_centers_, filled([0.1, 0.7]))


@pytest.mark.parametrize("bandwidth", [None, 1e-30, 1e-17, 1.0])
def test_equal_rows_are_one_cluster(bandwidth):
    model = MeanShift(bandwidth=bandwidth, cluster_all=False).fit(filled([0.1] * 30, 2))
    assert_allclose(model.cluster_centers_, [[0.1, 0.1]], rtol=1e-15)
    assert_array_equal(model.labels_, 0)


@pytest.mark.parametrize("bandwidth", [None, 1])
@pytest.mark.parametrize("d", [1, 2, 20])
@pytest.mark.parametrize("offset", [1.7e9, -1.7e9, 1.7e12])
def test_an_offset_changes_no_label(offset, d, bandwidth):
    X = np.zeros((20, d))
    X[:, 0] = np.r_[np.linspace(0, 0.4, 10) ** 2, np.linspace(5, 5.4, 10)] + offset
    far, near = (MeanShift(bandwidth=bandwidth).fit(rows) for rows in (X, X - X[0]))
    assert_array_equal(far.labels_, near.labels_)
    assert_array_equal(far.predict(X), near.labels_)


def test_groups_far_apart_each_keep_their_detail():
    X = filled([0, 0.2, 0.4, 5, 5.2], 2)
    labels = MeanShift(bandwidth=1).fit_predict(np.vstack([X, X + 1.7e9, X - 1e12]))
    assert_array_equal(labels, [1, 1, 1, 4, 4, 0, 0, 0, 3, 3, 2, 2, 2, 5, 5])


@pytest.mark.parametrize("offset", [1700000030, -1700000030, 1e13])
def test_bin_seeds_keep_float64_precision(offset):
    X = offset + filled([0, 0.2, 0.4, 20, 20.2, 20.4])
    assert_array_equal(get_bin_seeds(X, 1), offset + filled([0, 20]), strict=True)
    assert_array_equal(MeanShift(bandwidth=1, bin_seeding=True).fit_predict(X), [1, 1, 1, 0, 0, 0])


@pytest.mark.parametrize(
    "parameters", [{"bandwidth": 3}, {"bandwidth": 3, "bin_seeding": True}, {}]
)
def test_float32_gives_the_answer_of_its_float64_copy(parameters):
    X = np.random.default_rng(0).normal((3e5, 4.1e6), 0.5, (2000, 2)).astype(np.float32)
    single, double = (MeanShift(**parameters).fit(rows) for rows in (X, X.astype(float)))
    assert_allclose(double.cluster_centers_, [[3e5, 4.1e6]], rtol=0, atol=0.2)
    assert_array_equal(single.cluster_centers_, double.cluster_centers_.astype("f4"), strict=True)
    assert_array_equal(single.labels_, double.labels_)
    assert_array_equal(single.predict(X), double.labels_)


def test_equally_full_centres_come_in_falling_order_whatever_the_row_order():
    for rows in itertools.permutations([0, 1, 10, 11]):
        assert_array_equal(
            MeanShift(bandwidth=2).fit(filled(rows)).cluster_centers_, [[10.5], [0.5]]
        )


@either_seeding
def test_row_order_changes_no_centre(bin_seeding):
    X = blobs(3000, 2)
    forward, backward = (
        MeanShift(bandwidth=0.7, bin_seeding=bin_seeding).fit(rows) for rows in (X, X[::-1])
    )
    assert_allclose(forward.cluster_centers_, backward.cluster_centers_, rtol=0, atol=1e-9)


@either_seeding
def test_lone_point_is_a_cluster(bin_seeding):
    model = MeanShift(bandwidth=0.5, bin_seeding=bin_seeding).fit([(1, 1), (1, 1), (6, 9)])
    assert_array_equal(model.cluster_centers_, [(1, 1), (6, 9)])


@pytest.mark.parametrize("weights", [None, [1, 1.5, 2, 0]])
def test_error_names_min_bin_freq_when_no_bin_is_full_enough(weights):
    model = MeanShift(bandwidth=1, bin_seeding=True, min_bin_freq=3)
    with pytest.raises(ValueError, match="min_bin_freq=3"):
        model.fit(filled([0, 0.1, 5, 5.1]), sample_weight=weights)


def test_stopping_early_warns_and_keeps_the_result():
    X = np.random.default_rng(0).normal(size=(100, 2))
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        MeanShift(bandwidth=1, max_iter=1).fit(X)
    assert_matches_sklearn(X, bandwidth=1, max_iter=1)


def test_converging_on_the_last_iteration_does_not_warn():
    X = blobs(200, 2)
    unlimited = MeanShift(bandwidth=1).fit(X)
    assert_same_fit(MeanShift(bandwidth=1, max_iter=unlimited.n_iter_).fit(X), unlimited)


def test_estimated_bandwidth_of_zero_warns_why():
    with pytest.warns(UserWarning, match="estimated bandwidth is 0"):
        model = MeanShift().fit(filled([0, 0.1, 0.2, 9, 9.1, 9.2]))
    assert_array_equal(model.labels_, [5, 4, 3, 2, 1, 0])


@pytest.mark.parametrize("unit", [1, 0.1, 1e-300, 1e300])
def test_weights_pull_the_centre_in_any_unit(unit):
    X = filled([0, 1]) * 1e10
    model = MeanShift(bandwidth=2e10).fit(X, sample_weight=[3 * unit, unit])
    assert_allclose(model.cluster_centers_, [[0.25e10]])


def test_label_is_the_nearest_centre_not_the_basin():
    wide = norm.ppf((np.arange(300) + 0.5) / 300, 0, 2)
    narrow = norm.ppf((np.arange(60) + 0.5) / 60, 7, 0.2)
    model = MeanShift(bandwidth=1.5).fit(filled(np.r_[wide, narrow]))
    assert model.cluster_centers_[model.predict([[3.8]])].item() == pytest.approx(7, abs=0.1)


@either_seeding
@pytest.mark.parametrize("power", [-900, -330, -30, 10, 330, 900])
def test_estimated_bandwidth_and_centres_scale_with_the_data(power, bin_seeding):
    X, scale = blobs(50, 2), 2.0**power
    plain, scaled = (MeanShift(bin_seeding=bin_seeding).fit(rows) for rows in (X, X * scale))
    assert estimate_bandwidth(X * scale) == scaled.bandwidth_
    assert_allclose(scaled.bandwidth_ / scale, plain.bandwidth_, rtol=1e-12)
    assert_allclose(scaled.cluster_centers_ / scale, plain.cluster_centers_, rtol=1e-12)
    assert_array_equal(scaled.labels_, plain.labels_)


@either_seeding
@pytest.mark.parametrize("first", [False, True])
@pytest.mark.parametrize("outlier", [1e9, -3e38, 1e300])
def test_one_far_outlier_changes_no_other_centre(outlier, first, bin_seeding):
    X = blobs(300, 2)
    spoilt = np.insert(X, 0 if first else len(X), outlier, axis=0)
    found, clean = (
        MeanShift(bandwidth=2, bin_seeding=bin_seeding).fit(rows).cluster_centers_
        for rows in (spoilt, X)
    )
    assert_allclose(found, np.vstack([clean, [outlier, outlier]]), rtol=1e-12)
