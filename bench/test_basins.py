"""`ModalClustering` at a given bandwidth."""

import math
from functools import partial

import numpy as np
import pytest
from sklearn.metrics import pairwise_distances_argmin

import fastms
from bench import peers
from bench.agreement import rows_to_check
from bench.races import beside_mlpack, beside_numpy, time_basins
from bench.workloads import N_BLOBS, localisations

headline = pytest.mark.headline
POWERS = {"epanechnikov": 1, "biweight": 2, "triweight": 3}


@pytest.mark.parametrize(
    ("name", "target"),
    [
        ("blobs-1e4x2", None),
        ("blobs-1e5x2", None),
        pytest.param("blobs-1e6x2", 300, marks=headline),
    ],
)
def test_beside_tomato(row, load, name, target):
    X, _, sigma = load(name)
    score = time_basins(row, name, X, sigma)
    tomato = partial(peers.tomato_labels, X, N_BLOBS)
    module = "gudhi.clustering.tomato"
    row.peer("GUDHI ToMATo", tomato, needs=module, target=target, agreement=score)
    row.plot("ModalClustering", len(X))


def test_beside_histogram(row, load):
    X, _, sigma = load("blobs-1e7x2")
    time_basins(row, "blobs-1e7x2", X, sigma)
    if peak := row.info["peak_bytes"]:
        row.note(f"adds {peak / X.nbytes:.1f}× the input's memory (target: under 2.5×)")
    row.peer("`np.histogram2d`", lambda: np.histogram2d(*X.T, bins=200), target=10)
    row.plot("ModalClustering", len(X))


@pytest.mark.parametrize(("name", "target"), [("colours", 60), ("pixels", 6)])
def test_beside_mlpack(row, load, name, target):
    X, radius, sigma = load(name)
    time_basins(row, name, X, sigma)
    beside_mlpack(row, X, radius, target=target)


@pytest.mark.parametrize(
    ("name", "target"),
    [
        ("blobs-2e4x8", 20),
        ("blobs-1e4x32", 6),
        ("blobs-1e4x128", 5),
        pytest.param("blobs-1e6x8", 5000, marks=headline),
    ],
)
def test_beside_numpy(row, load, name, target):
    X, _, sigma = load(name)
    time_basins(row, name, X, sigma)
    beside_numpy(row, X, sigma, target)


@pytest.mark.parametrize("sigma", [0.3, 0.45, 0.6])
def test_cytometry(row, load, sigma):
    X = load("cytometry").X
    time_basins(row, f"cytometry, σ = {sigma}", X, sigma)
    beside_numpy(row, X, sigma, target=10)


@pytest.mark.parametrize("name", ["blobs-1e5x2", "blobs-2e4x8"])
@pytest.mark.parametrize("kernel", POWERS)
def test_compact_kernel(row, load, kernel, name):
    X, _, sigma = load(name)
    radius = sigma * math.sqrt(X.shape[1] + 2 * POWERS[kernel] + 2)  # the Gaussian's variance
    time_basins(row, f"{name}, {kernel}", X, radius, kernel)


@pytest.mark.parametrize("name", ["blobs-1e5x2", "blobs-1e6x2", "blobs-2e4x8", "localisations"])
def test_sample_scale(row, load, name):
    """Scales that span a factor of ten should cost at most four times one scale."""
    if name == "localisations":
        X, widths = localisations()
    else:
        X, _, sigma = load(name)
        widths = sigma * 10 ** np.random.default_rng(0).uniform(-0.5, 0.5, len(X))
    fit = partial(fastms.ModalClustering(1.0).fit, X, sample_scale=widths)
    model = row.time(f"{name}, `sample_scale`", fit)
    checked = rows_to_check(len(X))
    exact = fastms.KernelDensity(1.0, exact=True).fit(X, sample_scale=widths)
    tree = fastms.cluster_tree(exact, X[checked])
    basins = pairwise_distances_argmin(tree.modes, model.modes_)[tree.basins]
    row.agrees((model.basins_[checked] == basins).mean())
    row.note(f"{len(model.modes_):,} modes; {len(checked):,} points checked")
    for title, width in ("least", widths.min()), ("median", np.median(widths)):
        row.peer(
            f"the {title} scale alone", partial(fastms.ModalClustering(width).fit, X), target=0.25
        )


@pytest.mark.parametrize("name", ["blobs-1e4x2", "blobs-2e4x8"])
def test_exact(row, load, name):
    X, _, sigma = load(name)
    time_basins(row, f"{name}, `exact=True`", X, sigma, exact=True)


@pytest.mark.parametrize("name", ["blobs-1e6x2", "blobs-2e4x8"])
@pytest.mark.parametrize("share", ["one", "all"])
def test_predict_climbing(row, load, share, name):
    X, _, sigma = load(name)
    model = fastms.ModalClustering(bandwidth=sigma).fit(X)
    queries = X[: 1 if share == "one" else None] + sigma / 10
    row.time(f"{name}, `predict` on {len(queries):,}", lambda: model.predict(queries))
