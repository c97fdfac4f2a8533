"""The default on circles and spheres."""

import pickle

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastms import KernelDensity, ModalClustering
from tests.selection.test_scales import assert_groups, is_whole, labels

N = 500


def around(centres, spread):
    noise = np.random.default_rng(0).normal(size=(N * len(centres), len(centres[0])))
    return np.repeat(centres, N, axis=0) + spread * noise


def places(centres, spread):
    X = around(centres, spread)
    X[:, 0] = (X[:, 0] + 180) % 360 - 180
    return X


def polar_cap():
    x, y = np.random.default_rng(1).normal(0, 2, (2, N))
    return np.column_stack([np.degrees(np.arctan2(y, x)), 90 - np.hypot(x, y)])


def directions(d):
    lengths = np.random.default_rng(1).lognormal(size=(3 * N, 1))
    return around(np.eye(3, d), 0.12 / max(1, d / 20) ** 0.5) * lengths


CASES = {
    "headings": (around([[0], [180]], 15) % 360, {"period": 360}),
    "whole hours": (around([[0], [12]], 1.8).round() % 24, {"period": 24}),
    "hours and amounts": (around([[0, 0], [0, 8], [12, 4]], 1) * [1, 900], {"period": [24, None]}),
    "torus": (around([[0, 0], [3, 0], [1, 3]], 0.3) % (2 * np.pi), {"period": [2 * np.pi] * 2}),
    "date line and pole": (
        np.vstack([places([[180, 0], [20, 40]], 2), polar_cap()]),
        {"metric": "geographic"},
    ),
    "one town": (places([[180, 50], [179.99, 50.004]], 0.001), {"metric": "geographic"}),
    "haversine": (np.radians(places([[180, 0], [90, 9]], 2)[:, ::-1]), {"metric": "haversine"}),
    **{f"cosine in {d}": (directions(d), {"metric": "cosine"}) for d in (3, 10, 300)},
}


@pytest.mark.parametrize("kernel", ["gaussian", "biweight"])
@pytest.mark.parametrize("name", CASES)
def test_clusters_cross_every_seam(name, kernel):
    X, space = CASES[name]
    model = ModalClustering(kernel=kernel, **space).fit(X)
    assert_groups(model.labels_, *[N] * (len(X) // N))
    assert_array_equal(model.predict(model.cluster_centers_), np.arange(len(X) // N))
    assert_array_equal(model.tree_.cut(n_clusters=1), np.minimum(model.labels_, 0))
    assert_allclose(model.membership(X.copy()), model.probabilities_, atol=1e-6)
    assert np.isfinite(model.density_.score_samples(X)).all()
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X.copy()), model.labels_)
    assert_array_equal(labels(X, bandwidth=model.bandwidth_, kernel=kernel, **space), model.labels_)


@pytest.mark.parametrize("name", ["headings", "date line and pole", "cosine in 300"])
def test_blocks_give_the_same_clusters(name):
    X, space = CASES[name]
    model = ModalClustering(**space).fit(da.from_array(X, chunks=(400, -1)))
    assert_array_equal(model.labels_.compute(), labels(X, **space))
    assert len(model.tree_.modes) == len(X) // N


@pytest.mark.parametrize("n", [300, 3000])
def test_a_uniform_circle_or_sphere_is_one_cluster(n):
    random = np.random.default_rng(0)
    assert is_whole(labels(random.uniform(0, 24, (n, 1)), period=24))
    assert is_whole(labels(random.normal(size=(n, 3)), metric="cosine"))


def test_a_uniform_torus_is_one_cluster():
    samples = (np.random.default_rng(seed).random((n, 2)) for seed in range(12) for n in (200, 900))
    assert sum(is_whole(labels(X, period=[1, 1])) for X in samples) >= 23


def test_a_bandwidth_is_refused_on_another_space():
    X, space = CASES["headings"]
    with pytest.raises(ValueError, match="another metric or period"):
        KernelDensity(ModalClustering(**space).fit(X).bandwidth_).fit(X)
