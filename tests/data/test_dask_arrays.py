"""On Dask's default scheduler, with no cluster."""

import pickle
import threading

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastms
from fastms import KernelDensity, MeanShift, ModalClustering
from fastms.core import threads, tuning
from fastms.engines.kdtree import KDTreeEngine
from tests.data.examples import assert_same_clusters, blobs

X = blobs(12_000)
WIDE = blobs(6000, 5)
FAR = np.array([[-12.0, 3], [4, 30], [1e6, 1e6]])
COUNTS = np.random.default_rng(1).integers(0, 4, len(X)) * (np.arange(len(X)) >= 3000)


def unknown_sizes(data):
    padded = da.from_array(np.repeat(data, 2, axis=0), (5000, *data.shape[1:]))
    return padded[da.arange(2 * len(data), chunks=5000) % 2 == 0]


CHUNKINGS = {
    "one chunk": lambda data: da.from_array(data, -1),
    "many": lambda data: da.from_array(data, (500, -1)),
    "uneven and empty": lambda data: da.from_array(
        data, ((0, 1, 2999, 0, len(data) - 3000, 0), -1)
    ),
    "across columns": lambda data: da.from_array(data, (5000, 1)),
    "unknown sizes": unknown_sizes,
}
CLUSTERERS = [ModalClustering(0.7), MeanShift(bandwidth=2, bin_seeding=True)]
EVERY = [*CLUSTERERS, KernelDensity(0.7)]


def chunked(data):
    return da.from_array(data, (len(data) // 4 + 1, *data.shape[1:]))


def fitted(model, data, weights=None):
    return type(model)(**model.get_params()).fit(data, sample_weight=weights)


class Reads:
    """An array that counts the values read from it."""

    def __init__(self, data):
        self.data, self.shape, self.dtype, self.ndim = data, data.shape, data.dtype, data.ndim
        self.sizes = []

    def __getitem__(self, index):
        self.sizes.append(self.data[index].size)
        return self.data[index]

    def array(self):
        return da.from_array(self, (len(self.data) // 4, -1), name=False, meta=self.data)

    @property
    def passes(self):
        return sum(self.sizes) / self.data.size


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(tuning, "DASK_BLOCK_VALUES", 10_000)


@pytest.mark.parametrize("chunking", CHUNKINGS)
@pytest.mark.parametrize("model", [*CLUSTERERS, ModalClustering(), MeanShift()], ids=repr)
def test_any_chunking_gives_the_answer_of_the_array(model, chunking):
    data = CHUNKINGS[chunking](X)
    found, expected = fitted(model, data), fitted(model, X)
    assert_same_clusters(found, expected)
    assert_allclose(found.bandwidth_, expected.bandwidth_)
    predicted = found.predict(data)
    assert_array_equal(predicted, found.labels_)
    assert_array_equal(predicted.chunks[0], data.chunks[0])
    assert found.labels_.chunks[0] == data.copy().compute_chunk_sizes().chunks[0]


@pytest.mark.parametrize("form", ["array", "other chunks", "unknown sizes", "fractions"])
@pytest.mark.parametrize("model", [*CLUSTERERS, ModalClustering(), MeanShift()], ids=repr)
def test_weights_count_as_in_memory(model, form):
    weights = {
        "array": COUNTS,
        "other chunks": da.from_array(COUNTS, 1700),
        "unknown sizes": unknown_sizes(COUNTS),
        "fractions": chunked(COUNTS / 7),
    }[form]
    assert_same_clusters(fitted(model, chunked(X), weights), fitted(model, X, np.asarray(weights)))


@pytest.mark.parametrize("kept", [True, False], ids=["trees kept", "no room"])
@pytest.mark.parametrize(
    ("data", "model", "share"),
    [
        (WIDE, ModalClustering(1.0), 0.995),
        (WIDE.round(), ModalClustering(1.0), 0.995),
        (X[::2], ModalClustering(2.0, "epanechnikov"), 0.999),
        (X[::2], ModalClustering(2.5, "triweight", n_clusters=3), 0.999),
        (X[::2, :1].round(2), ModalClustering(0.5, exact=True), 1),
        (WIDE, MeanShift(bandwidth=2.5), 1),
        (WIDE, MeanShift(bandwidth=2.5, seeds=WIDE[::500], cluster_all=False), 1),
    ],
    ids=lambda value: repr(value)[:50] if hasattr(value, "fit") else "",
)
def test_rounds_of_sums_give_the_answer_of_the_array(data, model, share, kept, monkeypatch):
    if not kept:
        monkeypatch.setattr(tuning, "LOCAL_BYTES", 0)
    found, expected = fitted(model, chunked(data)), fitted(model, data)
    assert_same_clusters(found, expected, share)
    assert (found.predict(chunked(data[::40])) == expected.predict(data[::40])).mean() >= 0.99


@pytest.mark.parametrize("chunking", CHUNKINGS)
@pytest.mark.parametrize("weights", [None, COUNTS[::2]], ids=["plain", "weighted"])
def test_few_rows_off_the_lattice_climb_as_the_array_does(loaded, chunking, weights):
    model = ModalClustering(0.6)
    found, expected = (
        fitted(model, CHUNKINGS[chunking](WIDE), weights),
        fitted(model, WIDE, weights),
    )
    assert isinstance(found.labels_, da.Array)
    assert_array_equal(found.labels_, expected.labels_)
    assert_allclose(found.modes_, expected.modes_, atol=1e-7)
    assert_array_equal(found.tree_.sizes, expected.tree_.sizes)
    for model in found, pickle.loads(pickle.dumps(found)):
        assert (model.predict(chunked(WIDE[::20])) == expected.labels_[::20]).mean() >= 0.99


def test_loading_few_rows_reads_them_once_after_the_checks(loaded):
    reads = Reads(WIDE)
    ModalClustering(0.6).fit(reads.array()).labels_.compute()
    assert reads.passes == 2


def test_chunks_step_on_subsamples_and_keep_the_contract(monkeypatch):
    data, asked, sums = blobs(40_000, 4), [], KDTreeEngine.sums
    monkeypatch.setattr(
        KDTreeEngine, "sums", lambda *given: asked.append(len(given[1])) or sums(*given)
    )
    model = ModalClustering(1.0).fit(chunked(data))
    assert sum(asked) < len(data)
    exact = ModalClustering(1.0).fit(data).predict(data[::100])
    assert (np.asarray(model.labels_)[::100] == exact).mean() >= 0.995
    assert_array_equal(model.tree_.sizes, np.bincount(np.asarray(model.basins_)))


def test_weightless_rows_are_labelled_as_queries():
    weights = np.arange(len(WIDE)) >= 1600
    model = ModalClustering(1.0)
    assert_same_clusters(fitted(model, chunked(WIDE), weights), fitted(model, WIDE, weights), 0.995)


@pytest.mark.parametrize("n", [1, 2, 40, 3000])
@pytest.mark.filterwarnings("ignore:The estimated bandwidth is 0")
@pytest.mark.parametrize("model", [ModalClustering(), MeanShift()], ids=repr)
def test_few_rows_are_ordinary(model, n):
    data = blobs(n)
    assert_same_clusters(fitted(model, chunked(data)), fitted(model, data))


@pytest.mark.parametrize(("scale", "offset"), [(1, 1.7e9), (1e-100, 0), (1e100, 0)])
def test_mean_shift_keeps_its_digits(scale, offset):
    model = MeanShift(bandwidth=2 * scale, bin_seeding=True)
    found, expected = (fitted(model, form(X * scale + offset)) for form in (chunked, np.asarray))
    assert_array_equal(found.labels_, expected.labels_)


def test_a_bin_seed_with_an_empty_window_restarts_from_its_bin():
    data = np.repeat(np.linspace([0, 10.47], [0.01, 10.49], 2500).T.ravel(), 5).reshape(-1, 5)
    model = MeanShift(bandwidth=1, bin_seeding=True)
    assert len(fitted(model, chunked(data)).cluster_centers_) == 2


def test_thinning_the_ends_keeps_the_centres(monkeypatch):
    monkeypatch.setattr(tuning, "BATCH_VALUES", 0)
    assert_same_clusters(*(MeanShift(bandwidth=2).fit(data) for data in (chunked(X), X)))


@pytest.mark.parametrize("weights", [None, COUNTS], ids=["none", "counts"])
def test_mean_shift_draws_its_bandwidth_from_the_same_rows_in_any_chunks(weights, monkeypatch):
    monkeypatch.setattr(tuning, "QUANTILE_ROWS", 2000)
    model = MeanShift(bin_seeding=True)
    found = {fitted(model, form(X), weights).bandwidth_ for form in CHUNKINGS.values()}
    assert len(found) == 1
    assert found.pop() == pytest.approx(fitted(model, X, weights).bandwidth_, rel=0.02)


@pytest.mark.parametrize("method", ["score_samples", "density", "gradient", "hessian", "shift"])
@pytest.mark.parametrize(("data", "kernel"), [(X, "gaussian"), (X, "biweight"), (WIDE, "gaussian")])
def test_density_methods_take_and_give_dask_arrays(data, kernel, method):
    queries = da.from_array(1.5 * data[::30], ((0, 50, len(data) // 30 - 50), 1))
    expected = getattr(KernelDensity(kernel=kernel, exact=True).fit(data), method)(
        queries.compute()
    )
    bound = 1e-4 if method == "score_samples" else 1e-3 * np.abs(expected).max()
    for fitted_on in data, chunked(data):
        found = getattr(KernelDensity(kernel=kernel).fit(fitted_on), method)(queries)
        assert (found.chunks[0], found.shape) == (queries.chunks[0], expected.shape)
        assert_allclose(found, expected, rtol=0, atol=bound)


def test_exact_sums_add_across_chunks():
    queries = np.vstack([WIDE[::300], 40 * WIDE[::1000]])
    found, expected = (KernelDensity(0.5, exact=True).fit(data) for data in (chunked(WIDE), WIDE))
    assert_allclose(found.score_samples(queries), expected.score_samples(queries), rtol=1e-12)
    assert_allclose(found.hessian(queries), expected.hessian(queries), rtol=0, atol=1e-13)
    assert found.score(chunked(queries)) == pytest.approx(expected.score(queries))


def test_the_tree_is_small_and_its_cuts_are_lazy():
    tree, expected = (ModalClustering(0.3).fit(data).tree_ for data in (chunked(X), X))
    assert_allclose(tree.to_linkage(), expected.to_linkage(), atol=1e-6)
    for labels in [
        lambda tree: tree.basins,
        lambda tree: tree.cut(significance=3, min_cluster_size=50),
        lambda tree: tree.level_set(0.02),
    ]:
        assert labels(tree).chunks[0] == chunked(X).chunks[0]
        assert_array_equal(labels(tree), labels(expected))


def test_flows_follow_a_density_that_was_fitted_on_a_dask_array(monkeypatch):
    kde, starts = KernelDensity(0.7).fit(chunked(X)), X[::1000]
    expected = fastms.project_to_level(KernelDensity(0.7).fit(X), starts, 0.02)
    assert_allclose(fastms.project_to_level(kde, starts, 0.02), expected, atol=1e-4)
    monkeypatch.setattr(tuning, "GATHERED_VALUES", WIDE.size - 1)
    with pytest.raises(TypeError, match="in memory"):
        fastms.project_to_level(KernelDensity(1.0).fit(chunked(WIDE)), WIDE[:2], 1e-3)


def test_min_cluster_size_needs_no_tree():
    model = ModalClustering(0.25, min_cluster_size=100)
    assert_same_clusters(fitted(model, chunked(X), COUNTS), fitted(model, X, COUNTS))


def test_the_lattice_reads_the_data_three_times_and_results_wait_to_be_asked_for():
    reads = Reads(X)
    model = ModalClustering(0.7).fit(reads.array())
    model.predict(reads.array()), model.density_.gradient(reads.array())
    assert reads.passes == 3
    model.labels_.compute()
    assert reads.passes == 4
    assert max(reads.sizes) == X.size / 4


def test_the_default_fit_reads_a_few_times_even_with_saddles_in_empty_gaps():
    reads = Reads(X + 30 * (np.arange(len(X)) // 3000)[:, None])
    assert len(ModalClustering().fit(reads.array()).cluster_centers_) == 4
    assert reads.passes <= 9


def test_stray_queries_in_every_chunk_do_not_each_read_all_the_data():
    reads = Reads(blobs(400_000))
    kde = KernelDensity(0.1).fit(reads.array())
    queries = da.from_array(np.random.default_rng(0).uniform(-20, 30, (400, 2)), (10, 2))
    found = kde.score_samples(queries).compute(scheduler="sync")
    assert reads.passes == 3
    expected = KernelDensity(0.1, exact=True).fit(reads.data).score_samples(queries.compute())
    assert_allclose(found, expected, rtol=0, atol=1e-4)


def test_each_task_uses_one_thread(monkeypatch):
    teams, permitted = {}, threads.permitted

    def noting(limit):
        teams.setdefault(threading.current_thread(), set()).add(permitted(64))
        return permitted(limit)

    monkeypatch.setattr(threads, "permitted", noting)
    data = chunked(blobs(200_000))
    for model in CLUSTERERS:
        fitted(model, data).labels_.compute()
    teams.pop(threading.main_thread(), None)
    assert set.union(*teams.values()) == {1}


@pytest.mark.parametrize(
    ("data", "model"), [*((X, model) for model in EVERY), (WIDE, ModalClustering(1.0))], ids=str
)
def test_a_pickle_holds_nothing_of_dask(data, model):
    model = fitted(model, chunked(data).map_blocks(lambda chunk: chunk))
    stored = pickle.dumps(model)
    assert b"dask" not in stored
    assert b"fastms.core" not in stored
    method = "predict" if hasattr(model, "predict") else "score_samples"
    queries = 2 * data[::50]
    assert_allclose(*(getattr(each, method)(queries) for each in (pickle.loads(stored), model)))


def test_a_loaded_tree_has_its_saddles_but_no_rows_to_label():
    model = ModalClustering(0.5).fit(chunked(X))
    loaded = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(model))))
    assert_allclose(loaded.tree_.saddles, model.tree_.saddles, atol=1e-6)
    with pytest.raises(ValueError, match="predict"):
        loaded.tree_.cut(n_clusters=2)


def test_a_pickle_refers_to_the_files_of_rows_that_are_too_many_to_hold(tmp_path, monkeypatch):
    pytest.importorskip("zarr")
    monkeypatch.setattr(tuning, "MOST_STORED_BYTES", 0)
    da.from_array(WIDE, (1500, 5)).to_zarr(str(tmp_path))
    kde = KernelDensity(1.0).fit(da.from_zarr(str(tmp_path)))
    stored = pickle.dumps(kde)
    assert len(stored) < WIDE.nbytes
    assert_allclose(pickle.loads(stored).density(WIDE[:9]), kde.density(WIDE[:9]))


BAD = {
    "Input X contains NaN": np.where(X[7000, 1] == X, np.nan, X),
    "infinity": np.where(X[7000, 1] == X, np.inf, X),
    "0 sample": X[:0],
    "Complex": X + 1j,
    "masked": np.ma.masked_equal(X, X[7000, 1]),
    r"reshape\(-1, 1\)": X[:, 0],
    r"reshape\(-1, 3\)": np.zeros((8, 8, 3)),
}


@pytest.mark.parametrize("message", BAD)
@pytest.mark.parametrize("model", EVERY, ids=repr)
def test_bad_data_gets_the_usual_error(model, message):
    bad = da.from_array(BAD[message], 3000, asarray=False)
    with pytest.raises(ValueError, match=message):
        fitted(model, bad)
    if message != "0 sample":
        model = fitted(model, X)
        with pytest.raises(ValueError, match=message):
            getattr(model, "predict" if hasattr(model, "predict") else "density")(bad).compute()


def test_the_wrong_number_of_features_is_refused_at_once():
    with pytest.raises(ValueError, match="expecting 2 features"):
        ModalClustering(0.7).fit(chunked(X)).predict(chunked(WIDE))


@pytest.mark.parametrize(
    "call",
    [
        fastms.estimate_bandwidth,
        fastms.select_bandwidth,
        fastms.BlurringMeanShift(1.0).fit,
        fastms.MixtureDensity([1], [[0, 0]], [np.eye(2)]).density,
        lambda data: fastms.get_bin_seeds(data, 1.0),
        lambda data: fastms.gradient_lines(KernelDensity().fit(X), data),
        lambda data: fastms.climb_to_level(KernelDensity().fit(X), data, 0.01),
        lambda data: fastms.cluster_tree(KernelDensity().fit(X), data),
        lambda data: MeanShift(bandwidth=1, seeds=data).fit(X),
        lambda data: ModalClustering(1.0).fit(X, sample_weight=data[:, 0]),
    ],
)
def test_what_needs_memory_refuses_without_computing(call):
    reads = Reads(X)
    with pytest.raises(TypeError, match=r"Dask.*compute\(\)"):
        call(reads.array())
    assert reads.passes == 0


def test_importing_and_fitting_in_memory_do_not_import_dask(run_python):
    code = """
        import sys, fastms
        fastms.ModalClustering(1.0).fit([[0.0], [5.0]]).predict([[1.0]])
        print("dask" in sys.modules)
    """
    assert run_python(code).strip() == "False"
