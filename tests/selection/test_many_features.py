"""The default above three dimensions."""

import numpy as np
import pytest
from sklearn.datasets import load_digits, load_iris, make_blobs
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import scale

from bench.single_clusters import MANY_FEATURES, draw
from fastms import ModalClustering
from tests.samples import public
from tests.selection.test_scales import assert_groups, is_whole, labels


@pytest.mark.parametrize("seed", range(3))
def test_twenty_rows_in_twenty_thousand(seed):
    X = np.random.default_rng(seed).normal(size=(20_000, 8))
    X[:10_000, 0] += 8
    X[-20:, 1] += 10
    found = labels(X)
    assert_groups(found, 10_000, 9980, 20)
    assert (found[-20:] == 2).all()


@pytest.mark.parametrize("seed", range(3))
def test_a_valley_in_one_column_of_ten(seed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(2000, 10))
    X[:, 3] = random.normal(np.repeat([-1, 1], 1000), 0.05)
    assert_groups(labels(X), 1000, 1000)


@pytest.mark.parametrize(("d", "k", "gap"), [(60, 8, 10), (100, 2, 20), (10, 2, 6)])
@pytest.mark.parametrize("spread_of_units", [0, 2])
def test_groups_along_one_column_are_not_scaled_away(d, k, gap, spread_of_units):
    random = np.random.default_rng(1)
    X = random.normal(size=(400 * k, d))
    X[:, 1] += gap * np.arange(k).repeat(400)
    assert_groups(labels(X * random.lognormal(0, spread_of_units, d)), *[400] * k)


def test_twelve_overlapping_clusters_are_real_ones():
    X, truth = make_blobs(1000, 50, centers=12, cluster_std=11, random_state=0)
    found = labels(X, n_clusters=12)
    assert found.max() == 11
    assert adjusted_rand_score(truth, found) > 0.87


def test_principal_components_do_as_well_as_raw_vectors():
    stored = public("measured/docstrings_minilm")
    X, truth = stored["X"].astype(float), stored["y"]
    scores = []
    for left_out in range(6):
        kept = np.arange(len(X)) % 6 != left_out
        both = X[kept], PCA(50, svd_solver="full").fit_transform(X[kept])
        scores.append([adjusted_rand_score(truth[kept], labels(Z, n_clusters=12)) for Z in both])
    raw, reduced = np.mean(scores, axis=0)
    assert reduced > raw - 0.02 > 0.2


@pytest.mark.parametrize("seed", range(3))
def test_a_count_beyond_the_valleys_gives_no_stray_clusters(seed):
    X, truth = make_blobs(3000, 10, centers=8, cluster_std=5, random_state=seed)
    found = labels(X, n_clusters=8)
    assert np.bincount(found).min() > 150
    assert adjusted_rand_score(truth, found) > 0.6


def test_a_count_beyond_the_valleys_keeps_a_tiny_far_cluster():
    X = np.random.default_rng(0).normal(size=(1000, 6))
    X[:8, 0] += 30
    found = labels(X, n_clusters=4)
    assert np.array_equal(np.flatnonzero(found == found[0]), np.arange(8))


def test_three_clusters_of_standardised_iris_keep_setosa_whole():
    found = labels(scale(load_iris().data), n_clusters=3)
    assert found.max() == 2
    assert np.bincount(found[:50] + 1).max() >= 49
    assert found[0] not in found[50:]


def test_raw_digits():
    X, truth = load_digits(return_X_y=True)
    assert adjusted_rand_score(truth, labels(X)) > 0.75


def test_rare_cells():
    stored = public("real/cyto_cytof_flu")
    X = np.arcsinh(stored["X"] / 5)
    marker = {name.split("_")[1]: X[:, j] for j, name in enumerate(stored["columns"])}
    found, both = labels(X), (marker["CD123"] > 3.5) & (marker["CD11c"] < 2)
    # Plasmacytoid dendritic cells have HLA-DR, and basophils lack it.
    for own in both & (marker["HLADR"] > 2), both & (marker["HLADR"] < 1):
        cluster = found == np.bincount(found[own & (found >= 0)]).argmax()
        assert 2 * (own & cluster).sum() / (own.sum() + cluster.sum()) > 0.7


def test_97_in_100_single_clouds_are_whole():
    samples = (draw(kind, n, seed=7) for kind in MANY_FEATURES for n in (100, 1000, 15_000))
    assert np.mean([is_whole(labels(X)) for X in samples]) >= 0.97


def test_the_density_sees_every_direction():
    X = np.random.default_rng(0).normal(size=(2000, 30))
    X[:1000, 0] += 10
    density = ModalClustering().fit(X).density_
    assert density.score_samples(20 * np.eye(30)[1:]).max() < density.score_samples(X).min() - 10


@pytest.mark.parametrize(("n", "k"), [(40, 6), (40, 30), (2000, 100)])
def test_a_high_count_is_met(n, k):
    X, _ = make_blobs(n, 4, random_state=0)
    assert len(set(labels(X, n_clusters=k)) - {-1}) == k
