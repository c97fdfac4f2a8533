"""What the drop-in adds to scikit-learn's interface, and what it refuses."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastms import MeanShift, estimate_bandwidth, get_bin_seeds, mean_shift
from tests.estimators.parity import assert_same_fit, blobs

X = blobs(300, 2)


def test_bandwidth_attribute_is_the_one_used():
    assert MeanShift(bandwidth=2).fit(X).bandwidth_ == 2
    estimated = MeanShift().fit(X)
    assert estimated.bandwidth_ == estimate_bandwidth(X)
    assert_same_fit(MeanShift(bandwidth=estimated.bandwidth_).fit(X), estimated)


@pytest.mark.parametrize("parameters", [{}, {"bandwidth": 0.6}, {"bin_seeding": True}], ids=str)
@pytest.mark.parametrize("weight", [1 / 300, 0.1, 1e-20])
def test_equal_fractional_weights_change_nothing(weight, parameters):
    weighted = MeanShift(**parameters).fit(X, sample_weight=np.full(len(X), weight))
    assert_same_fit(weighted, MeanShift(**parameters).fit(X))


@pytest.mark.parametrize("bin_seeding", [False, True])
def test_row_of_weight_zero_is_labelled_but_never_seeds(bin_seeding):
    centres, labels = mean_shift(
        [[0], [0.2], [50]], bandwidth=1, bin_seeding=bin_seeding, sample_weight=[1, 1, 0]
    )
    assert_allclose(centres, [[0.1]])
    assert_array_equal(labels, [0, 0, 0])


def test_fit_predict_takes_weights():
    labels = MeanShift(bandwidth=1).fit_predict([[0], [9]], sample_weight=[2, 1])
    assert_array_equal(labels, [0, 1])


@pytest.mark.parametrize(("weights", "first"), [([2, 1], 0), ([1, 2], 4)])
def test_point_midway_goes_to_the_first_centre(weights, first):
    model = MeanShift(bandwidth=1).fit([[0], [4]], sample_weight=weights)
    assert model.cluster_centers_[model.predict([[2]])].item() == first


def test_predict_follows_centres_that_the_user_changes():
    model = MeanShift(bandwidth=1).fit([[0], [0], [9]])
    model.cluster_centers_[0] = 20
    assert_array_equal(model.predict([[0], [19]]), [1, 0])
    model.cluster_centers_ = np.array([[5.0], [19.0], [0.0]])
    assert_array_equal(model.predict([[0], [19]]), [2, 1])


def test_predict_needs_only_centres():
    model = MeanShift()
    model.cluster_centers_ = np.array([[0.0], [9.0]])
    assert_array_equal(model.predict([[8], [1]]), [1, 0])
    with pytest.raises(ValueError, match="features"):
        model.predict([[8, 1]])


def test_seeds_are_not_changed():
    seeds = X[:5].copy()
    MeanShift(bandwidth=1, seeds=seeds).fit(X)
    assert_array_equal(seeds, X[:5])


def test_bin_seeds_of_float32_data_are_float64():
    assert get_bin_seeds(X.astype(np.float32), 0.7).dtype == np.float64


def test_bin_seeds_are_empty_when_no_bin_is_full_enough():
    assert get_bin_seeds(X, 1, min_bin_freq=1000).shape == (0, 2)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("bandwidth", [1.0, 2.0]),
        ("seeds", [[0, 0, 0]]),
        ("seeds", [[0, np.nan]]),
        ("seeds", [[1e6, 1e6]]),
        ("bin_seeding", "yes"),
        ("cluster_all", None),
        ("min_bin_freq", 0),
        ("min_bin_freq", 1.5),
        ("max_iter", -1),
    ],
)
def test_error_names_the_bad_parameter(name, value):
    with pytest.raises(ValueError, match=name):
        MeanShift(**{name: value}).fit(X)


@pytest.mark.parametrize(
    ("name", "value"),
    [("quantile", 1.5), ("quantile", np.nan), ("quantile", "0.3"), ("n_samples", 0), ("n_jobs", 0)],
)
def test_estimate_bandwidth_names_the_bad_parameter(name, value):
    with pytest.raises(ValueError, match=name):
        estimate_bandwidth(X, **{name: value})


@pytest.mark.parametrize("bin_size", [-1, np.nan, np.inf])
def test_get_bin_seeds_names_a_bad_size(bin_size):
    with pytest.raises(ValueError, match="bin_size"):
        get_bin_seeds(X, bin_size)


@pytest.mark.parametrize(
    "function", [mean_shift, estimate_bandwidth, lambda X: get_bin_seeds(X, 1)]
)
def test_functions_refuse_nan(function):
    with pytest.raises(ValueError, match="NaN"):
        function([[0.0], [np.nan]])
