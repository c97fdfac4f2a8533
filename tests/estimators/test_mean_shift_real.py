"""Real inputs: whole against scikit-learn from a few seeds, and a part from every seed.

The maps are not in the repository; their tests run when FASTMS_DATA names their folder.
"""

import os
from pathlib import Path

import numpy as np
import pytest
import skimage

from tests.estimators.parity import assert_matches_sklearn


def stored(name):
    if "FASTMS_DATA" not in os.environ:
        pytest.skip("FASTMS_DATA is not set")
    return np.load(Path(os.environ["FASTMS_DATA"], "real", f"{name}.npz"))


def colours():
    return skimage.color.rgb2lab(skimage.data.astronaut()).reshape(-1, 3), 10.0


def pixels():
    return np.c_[np.indices((512, 512)).reshape(2, -1).T * 10 / 16, colours()[0]], 10.0


def cities():
    return stored("geo_cities500")["X"].astype(float), 1.0


def lidar():
    scan = stored("lidar_autzen")
    return scan["X"].astype(float) + scan["origin"], 20.0


every_input = pytest.mark.parametrize("load", [colours, pixels, cities, lidar])


def some(n, size):
    return np.random.default_rng(0).choice(n, size, replace=False)


def neighbourhood(X, size):
    return np.argsort(np.linalg.norm(X - X[len(X) // 3], axis=1))[: 10 * size : 10]


@every_input
def test_whole_input_from_a_few_seeds(load):
    X, bandwidth = load()
    assert_matches_sklearn(X, bandwidth=bandwidth, seeds=X[some(len(X), 12)])


@every_input
def test_part_from_every_seed(load):
    X, bandwidth = load()
    assert_matches_sklearn(X[neighbourhood(X, 250)], bandwidth=bandwidth / 2)


def test_cities_weighted_by_population():
    X, bandwidth = cities()
    weights = np.ceil(stored("geo_cities500")["w"] / 20_000).astype(int)
    assert_matches_sklearn(X, weights, bandwidth=bandwidth, seeds=X[some(len(X), 12)])
    part = neighbourhood(X, 250)
    assert_matches_sklearn(X[part], weights[part], bandwidth=bandwidth / 2)
