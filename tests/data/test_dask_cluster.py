"""On a cluster of two worker processes."""

import os
import pickle
from functools import partial

import dask.array as da
import numpy as np
import pytest
from distributed import Client, futures_of, wait
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from fastms import KernelDensity, MeanShift, ModalClustering
from fastms.core import tuning
from tests import reference
from tests.data.examples import assert_same_clusters, blobs

X = blobs(20_000)
WIDE = blobs(5000, 4)


@pytest.fixture(scope="module")
def client():
    local = {"host": "127.0.0.1", "dashboard_address": None}
    local["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}  # for its status pages
    with Client(n_workers=2, threads_per_worker=1, processes=True, **local) as client:
        yield client


def held(client, data):
    """Chunks that exist only in the workers' memory."""
    array = client.persist(da.from_array(data, (len(data) // 4, -1)) + 0)
    wait(array)
    return array


@pytest.mark.parametrize(
    ("data", "model", "share"),
    [
        (X, ModalClustering(), 0.9999),
        (X, MeanShift(bandwidth=2, bin_seeding=True), 1),
        (WIDE, ModalClustering(1.2), 0.995),
    ],
    ids=["lattice", "seeds", "every point"],
)
def test_the_answer_is_that_of_the_array(client, data, model, share):
    found, expected = clone(model).fit(held(client, data)), clone(model).fit(data)
    assert_same_clusters(found, expected, share)


@pytest.mark.parametrize("only_on_cluster", [True, False])
@pytest.mark.parametrize("data", [X, WIDE], ids=["lattice", "rounds"])
def test_tasks_get_the_direct_sums_that_they_need(client, data, only_on_cluster, monkeypatch):
    monkeypatch.setattr(tuning, "CORESET_ROWS", 2**12)
    rows = held(client, data) if only_on_cluster else da.from_array(data, 3000)
    queries = 4 * data[::100]
    found = KernelDensity(0.5).fit(rows).score_samples(da.from_array(queries, (20, -1)))
    expected = KernelDensity(0.5, exact=True).fit(data).score_samples(queries)
    assert_allclose(found, expected, rtol=0, atol=1e-4)


@pytest.mark.filterwarnings("ignore:Sending large graph")
@pytest.mark.parametrize("weights", [None, np.arange(len(X)) % 3], ids=["none", "some 0"])
def test_held_rows_with_empty_chunks_and_loose_ends_get_the_labels_of_the_array(client, weights):
    data = client.persist(da.from_array(10 * X, ((0, 7000, 0, 13_000), -1)) + 0)
    found, expected = (ModalClustering(0.5).fit(x, sample_weight=weights) for x in (data, 10 * X))
    assert found.labels_.chunks == data.chunks[:1]
    assert_same_clusters(found, expected, share=1)


def test_labels_of_rows_that_no_cluster_holds_need_no_cluster(client):
    model = ModalClustering(0.7).fit(da.from_array(X, (5000, -1)))
    assert not futures_of(model.labels_)


def test_a_model_fitted_in_memory_labels_a_dask_array(client):
    for model in ModalClustering(0.7).fit(X), MeanShift(bandwidth=2).fit(X[::10]):
        assert_array_equal(model.predict(held(client, 2 * X)), model.predict(2 * X))


def test_nan_in_one_chunk_gets_the_usual_error(client):
    with pytest.raises(ValueError, match="Input X contains NaN"):
        ModalClustering(0.7).fit(held(client, np.where(X[9000, 0] == X, np.nan, X)))


def test_a_pickle_predicts_in_a_process_without_dask(client, run_python, tmp_path, monkeypatch):
    monkeypatch.setattr(tuning, "CORESET_ROWS", 2**13)
    model, queries = ModalClustering(0.7).fit(held(client, X)), 3 * X[::10]
    (tmp_path / "model").write_bytes(pickle.dumps((model, queries, model.predict(queries))))
    code = f"""
        import pickle, sys
        model, queries, labels = pickle.load(open({str(tmp_path / "model")!r}, "rb"))
        assert (model.predict(queries) == labels).mean() >= 0.999
        print("dask" in sys.modules)
    """
    assert run_python(code).strip() == "False"


def test_a_pickle_keeps_the_tails_beyond_a_sharp_edge(client, monkeypatch):
    monkeypatch.setattr(tuning, "CORESET_ROWS", 2**13)
    data = 5 * np.random.default_rng(0).random((40_000, 2))
    stored = pickle.dumps(KernelDensity(1.0).fit(held(client, data)))
    queries = data[:40] + np.geomspace(4, 1e5, 40)[:, None] * [0, 1]
    expected = reference.values(data, queries, 1.0)[0]
    assert len(stored) < data.nbytes
    assert_allclose(pickle.loads(stored).score_samples(queries), expected, rtol=0, atol=1e-4)


def test_a_pickle_that_would_need_too_many_of_the_clusters_rows_is_refused(client, monkeypatch):
    monkeypatch.setattr(tuning, "MOST_STORED_BYTES", 0)
    with pytest.raises(pickle.PicklingError, match="only the cluster"):
        pickle.dumps(KernelDensity(1.0).fit(held(client, WIDE)))


def die_at_read(log, fatal, chunk):
    """End this worker's process at that read of the first chunk."""
    if len(chunk) and chunk[0, 0] == X[0, 0]:
        with log.open("ab") as file:
            file.write(b".")
        if log.stat().st_size == fatal:
            os._exit(1)
    return chunk


@pytest.mark.parametrize(
    ("model", "fatal"),
    [(ModalClustering(0.7), 2), (MeanShift(bandwidth=2, bin_seeding=True), 3)],
    ids=["while spreading", "while building trees"],
)
def test_a_worker_that_dies_in_a_fit_changes_nothing(client, tmp_path, model, fatal):
    client.wait_for_workers(2)
    before = set(client.run(os.getpid).values())
    log = tmp_path / "reads"
    data = da.from_array(X, (2000, -1)).map_blocks(partial(die_at_read, log, fatal), meta=X)
    found = clone(model).fit(data)
    assert log.stat().st_size > fatal
    assert len(before & set(client.run(os.getpid).values())) == 1
    assert_same_clusters(found, clone(model).fit(X), share=1)
