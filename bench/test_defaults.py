"""`ModalClustering()` with no arguments, and the cluster tree."""

import os

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

import fastms
from bench import peers, suites
from bench.workloads import N_BLOBS


@pytest.mark.parametrize(
    ("name", "target"),
    [
        ("blobs-1e4x2", 1),
        pytest.param("blobs-1e6x2", 30, marks=pytest.mark.headline),
        ("blobs-1e4x8", 0.5),
        ("blobs-1e5x8", 3),
        ("blobs-1e5x32", 3),
        ("blobs-1e6x8", 6),
        ("blobs-1e6x32", 6),
        ("blobs-1e6x128", 6),
    ],
)
def test_beside_isosplit(row, load, name, target):
    X = load(name).X
    labels = row.time(f"{name}, no arguments", lambda: fastms.ModalClustering().fit_predict(X))
    row.note(f"{labels.max() + 1} clusters")
    theirs = row.peer(
        "ISO-SPLIT", lambda: peers.isosplit_labels(X), needs="isosplit6", target=target
    )
    if theirs is not None:
        row.note(f"ARI {adjusted_rand_score(labels, theirs):.2f} with its {theirs.max() + 1}")


@pytest.mark.skipif("FASTMS_DATA" not in os.environ, reason="needs FASTMS_DATA")
def test_beside_leiden(row):
    X = suites.read("real/digits_usps").X
    row.time("USPS digits, no arguments", lambda: fastms.ModalClustering().fit(X))
    row.peer("15 neighbours and Leiden", lambda: peers.leiden_labels(X), needs="igraph", target=2)


def test_heavy_tails(row):
    random = np.random.default_rng(0)
    X, even = random.standard_cauchy((10**6, 3)), random.random((10**6, 3))
    row.time("10⁶ × 3 Cauchy points, no arguments", lambda: fastms.ModalClustering().fit(X))
    row.peer("the same on uniform points", lambda: fastms.ModalClustering().fit(even), target=1 / 3)


@pytest.mark.parametrize("side", [130, 400])
def test_tree_of_many_modes(row, side):
    X = np.random.default_rng(0).uniform(0, side, (side**2 // 4, 2))
    model = fastms.ModalClustering(0.7, prominence=0.5)
    row.time(f"{len(X):,} uniform points, fit with its tree", lambda: model.fit(X))
    row.note(f"{len(model.modes_):,} modes")


def test_new_cut(row, load):
    tree = fastms.ModalClustering(0.2).fit(load("blobs-1e6x2").X).tree_
    row.time("blobs-1e6x2, a new cut", lambda: tree.cut(n_clusters=N_BLOBS))
