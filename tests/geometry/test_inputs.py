import pickle

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal

import fastms
from fastms import KernelDensity, ModalClustering
from fastms.core import tuning
from tests.geometry.direct import places

PLANE = np.array([[0.2, 0.3], [0.5, 0.9]])


@pytest.mark.parametrize(
    ("options", "X", "message"),
    [
        ({"metric": "manhattan"}, PLANE, "metric must be one of"),
        ({"metric": "geographic"}, [[40, 120.0]], r"latitude 120.*\(longitude, latitude\)"),
        ({"metric": "geographic"}, [[5e5, 0.0]], "longitude 500000"),
        ({"metric": "geographic"}, [[1, 2, 3.0]], "3 features"),
        ({"metric": "haversine"}, [[48.8, 2.3]], "np.radians"),
        ({"metric": "haversine", "bandwidth": 15}, PLANE, "in radians"),
        ({"metric": "cosine"}, [[1, 0], [0, 0.0]], "row of zeros"),
        ({"metric": "cosine"}, [[1.0]], "at least 2 features"),
        ({"metric": "cosine", "bandwidth": [0.1, 0.2]}, PLANE, "one number"),
        ({"metric": "geographic", "period": [360, None]}, PLANE, "need metric='euclidean'"),
        ({"period": 360}, PLANE, "one entry for each of the 2"),
        ({"period": [0, None]}, PLANE, "period of feature 0 must be a positive"),
        ({"period": [1, None], "bounds": [(0, 1), None]}, PLANE, "both a period and bounds"),
        ({"period": [1, None], "bandwidth": [[2, 1], [1, 2]]}, PLANE, "must not correlate"),
        ({"period": [1, 1], "bandwidth": 1e3}, PLANE, "images"),
        ({"bounds": (0, 1)}, PLANE, "bounds of feature 0 must be a pair"),
        ({"bounds": [(1, 0), None]}, PLANE, "low < high"),
        ({"bounds": [None, (0, 0.5)]}, PLANE, "Feature 1 holds 0.9, which is outside"),
        ({"bandwidth": "plugin"}, np.ones((2, 500)), "SciPy's"),
    ],
)
def test_fit_refuses(options, X, message):
    with pytest.raises(ValueError, match=message):
        KernelDensity(**{"bandwidth": 0.1, **options}).fit(X)


def test_queries_are_checked_too():
    kde = KernelDensity(100, metric="geographic").fit(PLANE)
    with pytest.raises(ValueError, match="latitude 91"):
        kde.density([[0, 91]])
    with pytest.raises(ValueError, match="SciPy's"):
        kde.density(np.zeros((2, 5)))
    with pytest.raises(ValueError, match="flat space"):
        fastms.gradient_lines(
            KernelDensity(1, "epanechnikov", period=[3, 3]).fit(PLANE), PLANE, "gradient"
        )


def test_swapped_columns_are_told_by_their_names():
    frame = pytest.importorskip("pandas").DataFrame(PLANE, columns=["Latitude", "lng"])
    with pytest.raises(ValueError, match="swapped"):
        ModalClustering(10, metric="geographic").fit(frame)
    ModalClustering(0.1, metric="haversine").fit(frame)


@pytest.mark.parametrize("source", ["map", "dask"])
@pytest.mark.parametrize(
    "options",
    [
        {"bandwidth": 200, "metric": "geographic"},
        {"bandwidth": "adaptive", "metric": "geographic", "n_clusters": 4},
        {"bandwidth": 4, "period": [45, None]},
        {"bandwidth": 9, "period": [45, None], "kernel": "triweight"},
    ],
    ids=str,
)
def test_blocks_and_pickles_give_the_model_of_the_array(source, options, tmp_path, monkeypatch):
    monkeypatch.setattr(tuning, "BLOCK_VALUES", 4000)
    monkeypatch.setattr(tuning, "CORESET_ROWS", 2000)
    X = places(6000)
    if source == "map":
        np.save(tmp_path / "X.npy", X)
        lazy = np.load(tmp_path / "X.npy", mmap_mode="r")
    else:
        lazy = pytest.importorskip("dask.array").from_array(X, (2500, 2))
    expected = ModalClustering(**options).fit(X)
    with sklearn.config_context(working_memory=0):
        found = ModalClustering(**options).fit(lazy)
    assert np.mean(np.asarray(found.labels_) == expected.labels_) >= 0.999
    assert_allclose(found.density_.leave_one_out(), expected.density_.leave_one_out(), 0, 2e-4)
    assert_allclose(found.density_.sample(50, 0), expected.density_.sample(50, 0), atol=1e-3)
    for model in found, pickle.loads(pickle.dumps(found)), pickle.loads(pickle.dumps(expected)):
        assert_allclose(
            model.density_.score_samples(X), expected.density_.score_samples(X), 0, 2e-4
        )
        assert_array_equal(model.predict(X[:100]), expected.labels_[:100])


@pytest.mark.parametrize("rule", ["auto", "plugin", "adaptive", "scott", "normal", "rate"])
@pytest.mark.parametrize("spread", [[0, 0], [1, 0]], ids=["one row repeated", "any longitude"])
def test_every_rule_serves_rows_that_are_one_place(rule, spread):
    X = np.random.default_rng(0).uniform(-180, 180, (300, 2)) * spread + [0, 90]
    assert_array_equal(ModalClustering(rule, metric="geographic").fit_predict(X), 0)
