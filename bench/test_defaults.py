"""`ModalClustering()` with no arguments, and the cluster tree."""

import numpy as np
import pytest

import fastms
from bench.workloads import N_BLOBS


@pytest.mark.headline
def test_beside_histogram(row, load):
    X = load("blobs-1e6x2").X
    model = row.time("blobs-1e6x2, no arguments", lambda: fastms.ModalClustering().fit(X))
    sizes = np.sort(np.bincount(model.labels_))[::-1]
    share = sizes[:N_BLOBS].sum() / len(X)
    row.note(f"{len(sizes)} clusters; the largest {N_BLOBS} hold {share:.1%} of the points")
    row.peer("`np.histogram2d`", lambda: np.histogram2d(*X.T, bins=200), target=1 / 10)


@pytest.mark.parametrize(
    ("name", "most_fits"),
    [("blobs-1e3x2", 50), ("blobs-4e3x8", 50), ("blobs-1e5x2", 5), ("blobs-1e5x8", 5)],
)
def test_cost_of_the_search(row, load, name, most_fits):
    X = load(name).X
    model = row.time(f"{name}, no arguments", lambda: fastms.ModalClustering().fit(X))
    fixed = fastms.ModalClustering(model.bandwidth_, significance=model.significance_)
    row.note(f"{len(model.cluster_centers_)} clusters")
    row.peer("one fit with its tree, at that bandwidth", lambda: fixed.fit(X), target=1 / most_fits)


@pytest.mark.parametrize("name", ["blobs-1e4x128", "blobs-1e5x32"])
def test_many_features(row, load, name):
    X = load(name).X
    model = row.time(f"{name}, no arguments", lambda: fastms.ModalClustering().fit(X))
    row.note(f"{len(model.cluster_centers_)} clusters")


@pytest.mark.parametrize("side", [130, 400])
def test_tree_of_many_modes(row, side):
    X = np.random.default_rng(0).uniform(0, side, (side**2 // 4, 2))
    model = fastms.ModalClustering(0.7, prominence=0.5)
    row.time(f"{len(X):,} uniform points, fit with its tree", lambda: model.fit(X))
    row.note(f"{len(model.modes_):,} modes")


def test_new_cut(row, load):
    tree = fastms.ModalClustering(0.2).fit(load("blobs-1e6x2").X).tree_
    row.time("blobs-1e6x2, a new cut", lambda: tree.cut(n_clusters=N_BLOBS))
