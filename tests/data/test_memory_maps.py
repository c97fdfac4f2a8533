import pickle
import tracemalloc

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from fastms import KernelDensity, MeanShift, ModalClustering
from fastms.core import tuning
from fastms.data.dataset import Dataset
from fastms.data.source import ArraySource
from fastms.data.watched import Watched
from fastms.engines.kernels import GAUSSIAN
from fastms.modes import cells
from fastms.selection import resolve_bandwidth
from tests import reference
from tests.data.examples import assert_same_clusters, blobs

X = blobs(30_000)
FAR = np.array([[-12.0, 3], [4, 30], [1e6, 1e6]])
RANDOM = np.random.default_rng(1).random(len(X))
LAYOUTS = {
    "float64": np.float64,
    "float32": np.float32,
    "int16": np.int16,
    "Fortran": np.asfortranarray,
    "offset": lambda data: data + 1.7e9,
}
WEIGHTS = {
    "counts": np.floor(4 * RANDOM),
    "fractions": RANDOM * 1e-200,
    "one blob masked": (np.arange(len(X)) < 22_500).astype(np.uint8),
    "one number": 0.3,
}


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(tuning, "BLOCK_VALUES", 2**13)


@pytest.mark.parametrize("d", [1, 2, 3, 5])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_labels_are_those_of_the_array(mapped, d, layout):
    data = LAYOUTS[layout](10 * blobs(12_000 if d < 5 else 2000, d))
    model = ModalClustering(8).fit(mapped(data))
    assert type(model.labels_) is np.ndarray
    assert_same_clusters(model, ModalClustering(8).fit(data))


@pytest.mark.parametrize("name", WEIGHTS)
def test_weights_count_as_in_memory(mapped, name):
    weights = WEIGHTS[name]
    model = ModalClustering().fit(mapped(X), sample_weight=weights)
    expected = ModalClustering().fit(X, sample_weight=weights)
    assert_same_clusters(model, expected)
    assert_allclose(model.bandwidth_, expected.bandwidth_)
    assert_allclose(model.tree_.sizes, expected.tree_.sizes)
    assert_allclose(model.tree_.significances, expected.tree_.significances, rtol=1e-4)


def test_rows_too_scattered_for_the_lattice_get_the_same_labels(mapped):
    data = blobs(6000, 3)
    model = ModalClustering(0.01).fit(mapped(data))
    assert not model.density_.standardised().engine(len(data)).lattice
    assert_same_clusters(model, ModalClustering(0.01).fit(data))


def test_climbs_that_end_outside_every_labelled_cell_get_their_modes(mapped, monkeypatch):
    counts, add = [], cells._add_counts
    monkeypatch.setattr(cells, "_add_counts", lambda parts: counts.append(add(parts)) or counts[-1])
    data = 10 * X
    model, expected = ModalClustering(0.5).fit(mapped(data)), ModalClustering(0.5).fit(data)
    assert counts[-1].ends.n
    assert_same_clusters(model, expected, share=1)


@pytest.mark.parametrize("method", ["score_samples", "density", "gradient", "hessian", "shift"])
def test_density_methods_read_a_map_of_queries(mapped, method):
    queries = 1.5 * X[::5]
    found = getattr(KernelDensity(0.5).fit(mapped(X)), method)(mapped(queries))
    expected = getattr(KernelDensity(0.5, exact=True).fit(X), method)(queries)
    bound = 1e-4 if method == "score_samples" else 1e-3 * np.abs(expected).max()
    assert_allclose(found, expected, rtol=0, atol=bound)


def test_far_queries_get_the_direct_sum(mapped):
    found = KernelDensity(0.5).fit(mapped(X)).score_samples(FAR)
    assert_allclose(found, reference.values(X, FAR, 0.5)[0], rtol=1e-12, atol=1e-4)


@pytest.mark.parametrize("model", [ModalClustering(0.7), MeanShift(bandwidth=2, bin_seeding=True)])
def test_predict_reads_a_map_of_queries(mapped, model):
    queries = np.vstack([2 * X[::3], FAR])
    expected = model.fit(X).predict(queries)
    assert_array_equal(model.fit(mapped(X)).predict(mapped(queries)), expected)


def test_cuts_and_level_sets_are_those_of_the_array(mapped):
    tree, expected = (ModalClustering(0.3).fit(data).tree_ for data in (mapped(X), X))
    assert_allclose(tree.log_saddle_heights, expected.log_saddle_heights, atol=1e-4)
    assert_array_equal(tree.cut(n_clusters=3), expected.cut(n_clusters=3))
    assert_array_equal(tree.level_set(0.02), expected.level_set(0.02))


def test_saddles_in_empty_gaps_keep_their_heights(mapped, monkeypatch):
    monkeypatch.setattr(tuning, "CORESET_ROWS", 2**12)
    data = np.random.default_rng(0).random((20_000, 2))
    data[10_000:, 0] += 7
    tree, expected = (ModalClustering(0.5).fit(each).tree_ for each in (mapped(data), data))
    assert_allclose(tree.log_saddle_heights, expected.log_saddle_heights, rtol=0, atol=1e-4)


def test_a_loaded_model_predicts_and_cuts(mapped, monkeypatch):
    monkeypatch.setattr(tuning, "CORESET_ROWS", 2**12)
    model = ModalClustering(0.7, n_clusters=3).fit(mapped(X))
    loaded = pickle.loads(pickle.dumps(model))
    queries = np.vstack([1.5 * X, FAR])
    assert (loaded.predict(queries) == model.predict(queries)).mean() >= 0.999
    assert_array_equal(loaded.tree_.cut(n_clusters=2), model.tree_.cut(n_clusters=2))
    assert_array_equal(pickle.loads(pickle.dumps(model.tree_)).cut(), model.basins_)
    with pytest.raises(ValueError, match="stored without"):
        loaded.tree_.level_set(0.01)


def test_a_loaded_density_keeps_the_tails_of_its_sparse_fringe(mapped):
    kde = KernelDensity(0.1).fit(mapped(blobs(400_000)))
    queries = np.random.default_rng(0).uniform(-20, 30, (300, 2))
    loaded = pickle.loads(pickle.dumps(kde))
    assert_allclose(loaded.score_samples(queries), kde.score_samples(queries), rtol=0, atol=1e-4)


@pytest.mark.parametrize("d", [1, 2, 3])
@pytest.mark.parametrize("edges", ["sparse", "sharp"])
def test_the_outline_answers_only_the_far_queries_that_it_can(mapped, monkeypatch, edges, d):
    monkeypatch.setattr(tuning, "CORESET_ROWS", 2**11)
    rng = np.random.default_rng(0)
    data = blobs(20_000, d) if edges == "sparse" else 4 * rng.random((20_000, d))
    queries = rng.uniform(-10, 15, (300, d))
    found = KernelDensity(0.4).fit(mapped(data)).score_samples(queries)
    assert_allclose(found, reference.values(data, queries, 0.4)[0], rtol=0, atol=1e-4)


def test_a_writable_map_is_copied(tmp_path):
    data = np.lib.format.open_memmap(tmp_path / "X.npy", "w+", float, X.shape)
    data[:] = X
    kde = KernelDensity(0.5).fit(data)
    data[:] = 0
    assert_allclose(kde.score_samples(FAR), KernelDensity(0.5).fit(X).score_samples(FAR))


@pytest.mark.parametrize(
    ("d", "model", "share"),
    [
        (2, MeanShift(bandwidth=2), 1),
        (5, MeanShift(bin_seeding=True), 1),
        (5, ModalClustering(1.0), 0.995),
        (2, ModalClustering(2.5, "triweight", n_clusters=3), 0.999),
    ],
    ids=str,
)
def test_a_map_too_large_to_load_is_fitted_by_rounds(mapped, monkeypatch, d, model, share):
    monkeypatch.setattr(tuning, "MOST_LOADED", 0)
    data = blobs(6000, d)
    assert_same_clusters(clone(model).fit(mapped(data)), clone(model).fit(data), share)


@pytest.mark.resources
@pytest.mark.parametrize("mode", ["r", "r+"])
def test_a_map_too_large_to_load_is_never_copied(mapped, monkeypatch, mode):
    monkeypatch.setattr(tuning, "MOST_LOADED", 1e-3)
    data = mapped(blobs(500_000, 5), mode)
    tracemalloc.start()
    MeanShift(bandwidth=3, seeds=data[::125_000]).fit(data)
    found = KernelDensity(1.0).fit(data).score_samples(data[:5])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < data.nbytes / 3
    assert_allclose(found, reference.values(data, data[:5], 1.0)[0], rtol=0, atol=1e-4)


def test_a_low_working_memory_does_not_refuse_a_small_pickle(mapped):
    data = blobs(5000, 5)
    with sklearn.config_context(working_memory=0):
        model = KernelDensity(1.0).fit(mapped(data))
        loaded = pickle.loads(pickle.dumps(model))
    assert_allclose(loaded.score_samples(data[:9]), model.score_samples(data[:9]), atol=1e-4)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("edit", [np.negative, np.fliplr, np.flipud])
def test_an_edit_that_keeps_the_sum_of_the_bits_is_seen(edit, order):
    data = np.array(blobs(6000, 2), order=order)
    watched = Watched(data, "X")
    assert watched.is_unchanged()
    data[5000:5002] = edit(data[5000:5002]).copy()
    assert not watched.is_unchanged()


def test_a_pickle_that_would_load_too_large_a_map_is_refused(mapped, monkeypatch):
    monkeypatch.setattr(tuning, "MOST_LOADED", 0)
    monkeypatch.setattr(tuning, "PICKLED_MAP_BYTES", 0)
    with pytest.raises(pickle.PicklingError, match=r"GiB of its rows.*only a memory map"):
        pickle.dumps(KernelDensity(1.0).fit(mapped(blobs(6000, 5))))


@pytest.mark.parametrize("estimator", [ModalClustering, KernelDensity])
def test_bad_values_in_a_late_block_are_named(mapped, estimator):
    bad, last = X.copy(), np.arange(len(X)) == len(X) - 1
    bad[-1, 0] = np.nan
    with pytest.raises(ValueError, match="Input X contains NaN"):
        estimator(0.5).fit(mapped(bad))
    for weights, message in [
        (np.where(last, -1, 1), "negative"),
        (np.where(last, np.inf, 1), "sample_weight contains infinity"),
        (np.zeros(len(X)), "non-zero"),
        (np.ones(5), "shape"),
    ]:
        with pytest.raises(ValueError, match=message):
            estimator(0.5).fit(mapped(X), sample_weight=weights)


@pytest.mark.resources
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_memory_beyond_the_labels_does_not_follow_n(mapped, monkeypatch, dtype):
    monkeypatch.setattr(tuning, "BLOCK_VALUES", 2**15)
    monkeypatch.setattr(tuning, "CORESET_ROWS", 2**14)
    n = 4_000_000
    data, weights = mapped(blobs(n).astype(dtype)), mapped(np.full(n, 0.5, dtype))

    def added_bytes(call, n_results):
        tracemalloc.start()
        call()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak - 8 * n * n_results

    model, less_than_any_copy = ModalClustering(0.7, n_clusters=4), 4 * n
    assert added_bytes(lambda: model.fit(data, sample_weight=weights), 2) < less_than_any_copy
    assert added_bytes(lambda: model.predict(data), 1) < less_than_any_copy
    assert added_bytes(lambda: model.predict(FAR), 0) < less_than_any_copy
    assert added_bytes(lambda: model.density_.density(data), 1) < less_than_any_copy
    assert added_bytes(lambda: KernelDensity("normal").fit(data), 0) < less_than_any_copy
    # The rule alone, since the lattice at its narrower bandwidth is large whatever n is.
    rows = Dataset(ArraySource(data))
    assert added_bytes(lambda: resolve_bandwidth("plugin", rows, GAUSSIAN), 0) < less_than_any_copy
