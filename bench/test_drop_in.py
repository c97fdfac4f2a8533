"""`MeanShift`, the drop-in."""

import numpy as np
import pytest
import sklearn.cluster

import fastms
from bench.agreement import matched_share
from bench.races import beside_mlpack, race_flat

headline = pytest.mark.headline


@pytest.mark.parametrize(
    ("name", "sklearn_target", "mlpack_target"),
    [
        ("blobs-200x2", 300, None),
        pytest.param("blobs-1e4x2", 2000, None, marks=headline),
        ("blobs-1e5x2", None, 3),
        pytest.param("blobs-1e6x2", None, 3, marks=headline),
        pytest.param("colours", None, 4, marks=headline),
        ("pixels", None, 5),
        ("blobs-2e4x8", None, 8),
        ("blobs-1e4x32", 100, None),
        pytest.param("blobs-1e4x128", 50, None, marks=headline),
    ],
)
def test_every_seed(row, load, name, sklearn_target, mlpack_target):
    X, radius, _ = load(name)
    race_flat(row, name, X, radius, sklearn_target=sklearn_target, mlpack_target=mlpack_target)
    if X.shape[1] == 2:
        row.plot("MeanShift", len(X))


@pytest.mark.parametrize("name", ["blobs-1e5x2", "blobs-1e6x2", "colours"])
def test_bin_seeds(row, load, name):
    X, radius, _ = load(name)
    model = row.time(
        f"{name}, `bin_seeding=True`",
        lambda: fastms.MeanShift(bandwidth=radius, bin_seeding=True).fit(X),
    )
    from_every_point = fastms.MeanShift(bandwidth=radius).fit_predict(X)
    row.agrees(matched_share(model.labels_, from_every_point))
    beside_mlpack(row, X, radius, from_every_point, target=20)


def test_estimate_bandwidth(row, load):
    X = load("blobs-1e4x2").X
    ours = row.time("blobs-1e4x2, `estimate_bandwidth`", lambda: fastms.estimate_bandwidth(X))
    theirs = row.peer(
        "scikit-learn", lambda: sklearn.cluster.estimate_bandwidth(X, n_jobs=-1), target=100
    )
    if theirs is not None:
        row.agrees(np.isclose(ours, theirs, rtol=1e-9, atol=0))


@pytest.mark.parametrize("name", ["blobs-1e5x2", "blobs-1e6x2"])
def test_no_arguments(row, load, name):
    X = load(name).X
    row.time(f"{name}, no arguments", lambda: fastms.MeanShift().fit(X))


def test_many_centres(row, load):
    X = load("blobs-1e6x2").X
    model = row.time("blobs-1e6x2, h = 0.027", lambda: fastms.MeanShift(bandwidth=0.027).fit(X))
    row.note(f"{len(model.cluster_centers_):,} centres")


@pytest.mark.parametrize("name", ["blobs-1x2", "blobs-1e6x2"])
def test_predict_nearest(row, load, name):
    X, radius, _ = load("blobs-1e4x2")
    queries = load(name).X
    ours, theirs = (
        module.MeanShift(bandwidth=radius, bin_seeding=True).fit(X)
        for module in (fastms, sklearn.cluster)
    )
    labels = row.time(f"{name}, `predict`", lambda: ours.predict(queries))
    row.agrees(np.mean(labels == theirs.predict(queries)))
    row.peer("scikit-learn", lambda: theirs.predict(queries))
