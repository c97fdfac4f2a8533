"""The default rule, its noise and its strengths on memory maps and Dask arrays."""

import pickle

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

from fastms import KernelDensity, ModalClustering, plot
from fastms.core import tuning
from tests.estimators.groups import every_width, with_outlier

da = pytest.importorskip("dask.array")


@pytest.fixture(params=["map", "dask", "dask of objects"])
def in_blocks(request, mapped, monkeypatch):
    monkeypatch.setattr(tuning, "BLOCK_VALUES", 2**14)
    monkeypatch.setattr(tuning, "MOST_LOADED", 1e-3)  # 1 MB
    kind = object if "objects" in request.param else float
    if request.param == "map":
        return mapped
    return lambda X: da.from_array(X, (len(X) // 3, X.shape[1] // 2)).astype(kind)


@every_width
@pytest.mark.parametrize("n", [900, 13_000])
def test_blocks_give_the_model_of_the_array(in_blocks, d, n):
    data = in_blocks(X := with_outlier(d, n))
    weights = np.arange(len(X)) % 5 > 0 if n < 1000 else None
    model, expected = (ModalClustering().fit(each, sample_weight=weights) for each in (data, X))
    assert_allclose(model.modes_, expected.modes_, atol=1e-6)
    assert_array_equal(model.tree_.sizes, expected.tree_.sizes)
    pairs = [
        (model.labels_, expected.labels_),
        (model.predict(data), expected.labels_),
        (model.probabilities_, expected.probabilities_),
        (model.membership(data), expected.probabilities_),
        (model.tree_.cut(n_clusters=2), expected.tree_.cut(n_clusters=2)),
    ]
    if expected.embedding_ is not None:
        pairs.append((model.embedding_, expected.embedding_))
    for found, wanted in pairs:
        assert isinstance(found, da.Array) == isinstance(data, da.Array)
        assert_allclose(np.asarray(found), wanted, atol=1e-9)

    stored = pickle.loads(pickle.dumps(model))
    assert_array_equal(stored.predict(X), expected.labels_)
    assert_allclose(stored.membership(X), expected.probabilities_, atol=1e-9)
    if isinstance(data, da.Array):
        assert not hasattr(stored, "probabilities_")
    assert len(plot.basins(stored, Figure().subplots()).texts) == len(expected.modes_)


@pytest.mark.parametrize("cluster_all", [True, False])
@pytest.mark.parametrize("n", [900, 300_000])
def test_a_given_bandwidth_has_noise_and_strengths_too(in_blocks, n, cluster_all):
    data = in_blocks(X := with_outlier(2, n))
    model, expected = (
        ModalClustering(1.5, cluster_all=cluster_all).fit(each) for each in (data, X)
    )
    stored = pickle.loads(pickle.dumps(model))
    assert_array_equal(np.asarray(model.labels_), expected.labels_)
    assert_array_equal(stored.predict(X[-500:]), expected.labels_[-500:])
    assert_allclose(np.asarray(model.probabilities_), expected.probabilities_, atol=1e-6)
    assert_allclose(stored.membership(X[:500]), expected.probabilities_[:500], atol=1e-6)


def test_scales_and_the_density_of_the_rule(in_blocks):
    data = in_blocks(X := with_outlier(2)[:-1])
    scales = np.linspace(1, 2, len(X))
    model, expected = (ModalClustering().fit(each, sample_scale=scales) for each in (data, X))
    assert_array_equal(np.asarray(model.labels_), expected.labels_)
    density = KernelDensity("auto").fit(data, sample_scale=scales)
    assert_allclose(density.score_samples(X), expected.density_.score_samples(X), atol=2e-4)
