"""Symmetric data puts points on saddles and minima, and modes close together."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_moons

from fastms import ModalClustering
from tests import reference
from tests.samples import column, grid, mixture


def padded(X, d):
    return np.c_[np.zeros((len(X), d - X.shape[1])), X]


@pytest.mark.parametrize(
    ("kernel", "h"), [("gaussian", 1), ("biweight", 2.5), ("triweight", 3)], ids=str
)
@pytest.mark.parametrize("d", [1, 2, 5, 20])
@pytest.mark.parametrize("copies", [9, 900])
def test_point_on_a_saddle_moves_on_to_a_mode(kernel, h, d, copies):
    X = padded(column(0, [-2] * copies, [2] * copies), d)
    model = ModalClustering(h, kernel).fit(X)
    assert_allclose(model.modes_[:, -1], [-2, 2], atol=0.1)
    assert sorted(np.bincount(model.labels_)) == [copies, copies + 1]


def test_points_that_climb_along_a_mirror_do_not_stop_at_its_saddle():
    X = np.vstack([[[0, -1], [0, 0.5], [0, 2]], np.repeat([[-2, 0], [2, 0]], 20, axis=0)])
    assert len(ModalClustering(1.0).fit(X).modes_) == 2


@pytest.mark.parametrize("d", [1, 2, 3, 5])
def test_corners_of_a_cube_two_deviations_wide_have_one_flat_topped_mode(d):
    modes = ModalClustering(1.0).fit(2 * grid(*[2] * d)).modes_
    assert_allclose(modes, np.ones((1, d)), atol=0.01)


@pytest.mark.parametrize("d", [1, 3, 20])
@pytest.mark.parametrize("copies", [1, 1000])
def test_modes_that_have_only_just_split_stay_apart(d, copies):
    X = padded(np.repeat(column(-1.005, 1.005), copies, axis=0), d)
    model = ModalClustering(1.0).fit(X)
    assert_allclose(model.modes_, reference.climb(X, X[[0, -1]], 1.0), atol=1e-3)


def test_climb_that_passes_a_small_biweight_basin_is_not_captured():
    X, h = mixture(5000, 2).round(), 0.45 * 8**0.5
    model, start = ModalClustering(h, "biweight").fit(X), np.array([[-2.0, -5.0]])
    expected = reference.climb(X, start, h, "biweight")
    assert_allclose(model.modes_[model.predict(start)], expected, atol=1e-4)


@pytest.mark.parametrize("kernel", reference.POWERS)
@pytest.mark.parametrize("n", [1, 5000])
def test_equal_rows_are_their_own_mode(kernel, n):
    model = ModalClustering(1.0, kernel).fit(np.full((n, 2), 0.1))
    assert_allclose(model.modes_, [[0.1, 0.1]], atol=1e-5)
    assert_array_equal(model.labels_, 0)


def test_climb_across_biweight_kinks_does_not_cycle():
    X = make_moons(1000, noise=0.07, random_state=0)[0]
    assert ModalClustering(0.2499286623319041, "biweight").fit(X).n_iter_ < 300
