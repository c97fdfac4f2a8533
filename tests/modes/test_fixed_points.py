"""A compact kernel's climb can stall with a row exactly on the rim, which is no maximum."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastms import ModalClustering
from tests import reference
from tests.samples import grid, mixture


@pytest.mark.parametrize("kernel", ["epanechnikov", "biweight"])
@pytest.mark.parametrize("d", [1, 2, 20])
@pytest.mark.parametrize("h", [1.0, 0.3])
def test_two_rows_one_radius_apart_have_one_mode(kernel, d, h):
    X = np.outer([0, h], np.eye(d)[-1])
    assert_allclose(ModalClustering(h, kernel).fit(X).modes_, [X.mean(axis=0)], atol=1e-8)


@pytest.mark.parametrize("kernel", ["epanechnikov", "biweight"])
def test_many_lone_pairs_one_radius_apart_have_one_mode_each(kernel):
    lone = 4 * grid(50, 50)
    X = np.vstack([lone, lone + np.eye(2)[0]])
    assert len(ModalClustering(1.0, kernel).fit(X).modes_) == len(lone)


@pytest.mark.parametrize("kernel", ["epanechnikov", "biweight", "triweight"])
@pytest.mark.parametrize(
    ("X", "h"),
    [(grid(40), 6), (grid(12, 12), 3), (mixture(400, 2).round(), 2), (mixture(400, 3).round(), 1)],
    ids=["line", "grid", "rounded plane", "rounded space"],
)
def test_modes_of_whole_numbers_are_maxima(kernel, X, h):
    modes = ModalClustering(h, kernel).fit(X).modes_
    heights = reference.values(X, modes, h, kernel).log_density
    for step in 1e-4 * np.random.default_rng(0).normal(size=(3, X.shape[1])):
        for probes in modes + step, modes - step:
            assert (reference.values(X, probes, h, kernel).log_density < heights + 1e-13).all()


def test_group_far_from_the_rest_has_each_of_its_modes_once():
    near, far = mixture(2500, 2), mixture(2000, 2, seed=1)
    X = np.vstack([near, far + 1e9])
    model, *apart = (ModalClustering(1.1, "epanechnikov").fit(data) for data in (X, near, far))
    assert len(model.modes_) == sum(len(each.modes_) for each in apart)
    assert_array_equal(model.predict(X[::7]), model.labels_[::7])
