"""Estimators inside joblib, notebooks, pipelines and Dask's other modes."""

import tracemalloc

import dask.array as da
import numpy as np
import pytest
import sklearn
from dask.callbacks import Callback
from joblib import Parallel, delayed
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fastms import KernelDensity, MeanShift, ModalClustering
from tests.estimators.every import every_estimator
from tests.samples import mixture


def fit_with_no_room(X):
    assert isinstance(X, np.memmap)
    with sklearn.config_context(working_memory=0):
        return ModalClustering(0.7).fit(X)


def test_array_that_joblib_maps_gives_the_model_of_the_array():
    X = mixture(600_000, 2)
    [model] = Parallel(n_jobs=2)([delayed(fit_with_no_room)(X)])
    expected = ModalClustering(0.7).fit(X)
    assert_array_equal(model.tree_.level_set(0.01), expected.tree_.level_set(0.01))


@pytest.mark.parametrize("form", [np.asarray, da.from_array])
def test_showing_a_model_computes_nothing(form, monkeypatch):
    model = ModalClustering(0.7).fit(form(mixture(3000, 2)))
    computed = []
    monkeypatch.setattr(ModalClustering, "tree_", property(computed.append))
    with Callback(start=computed.append):
        assert "ModalClustering" in model._repr_mimebundle_()["text/html"]
        assert "labels_" in dir(model)
    assert not computed
    assert "_tree" not in vars(model)


@every_estimator
def test_weights_can_be_routed(estimator):
    with sklearn.config_context(enable_metadata_routing=True):
        routing = estimator().set_fit_request(sample_weight=True).get_metadata_routing()
    assert routing.consumes("fit", ["sample_weight"])


def test_pipeline_routes_no_weights_to_mean_shift_unless_asked():
    X, weights = mixture(300, 2), 1 + np.arange(300) % 5
    with sklearn.config_context(enable_metadata_routing=True):
        scaler = StandardScaler().set_fit_request(sample_weight=True)
        plain = MeanShift(bandwidth=0.5)
        weighted = MeanShift(bandwidth=0.5).set_fit_request(sample_weight=True)
        for model, given in (plain, None), (weighted, weights):
            make_pipeline(scaler, model).fit(X, sample_weight=weights)
            expected = MeanShift(bandwidth=0.5).fit(scaler.transform(X), sample_weight=given)
            assert_array_equal(model.cluster_centers_, expected.cluster_centers_)


@pytest.mark.resources
@pytest.mark.parametrize("kind", ["number", "map"])
def test_weights_of_lazy_rows_are_not_copied(kind, tmp_path):
    n = 8_000_000
    X, weights = da.random.default_rng(0).normal(size=(n, 1), chunks=100_000), 2.0
    if kind == "map":
        np.save(tmp_path / "w.npy", np.full(n, 2.0))
        weights = np.load(tmp_path / "w.npy", mmap_mode="r")
    tracemalloc.start()
    kde = KernelDensity(1.0).fit(X, sample_weight=weights)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * n
    assert_allclose(kde.density([[0]]), (4 * np.pi) ** -0.5, rtol=1e-3)


def test_dask_with_query_planning_gives_the_same_labels(run_python):
    run_python(
        """
        import dask.array as da, numpy as np
        from fastms import MeanShift, ModalClustering
        from tests.samples import mixture

        for d, model in (2, ModalClustering(0.7)), (4, MeanShift(bandwidth=3, bin_seeding=True)):
            X, weights = mixture(6000, d), 1 + np.arange(6000) % 3
            expected = model.fit(X, sample_weight=weights).labels_
            lazy = da.from_array(X, 1000).rechunk((2500, d))
            model.fit(lazy, sample_weight=da.from_array(weights, 700))
            assert (model.labels_.compute() == expected).all()
            assert (model.predict(lazy[:3000]).compute() == expected[:3000]).all()

        X = mixture(6000, 2)
        held, lazy = (ModalClustering(0.7).fit(rows).tree_ for rows in (X, da.from_array(X, 1000)))
        level = held.heights[0] / 3
        assert (lazy.level_set(level).compute() == held.level_set(level)).all()
        """,
        DASK_ARRAY__QUERY_PLANNING="True",
    )
