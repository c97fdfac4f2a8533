"""A loaded model has only a summary of its rows, and keeps the contract at any distance."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastms import KernelDensity, ModalClustering, project_to_level
from fastms.core import tuning
from tests import reference

pytestmark = pytest.mark.filterwarnings("error")
SIZES = {1: 10_000, 2: 40_000, 3: 120_000}


def directions(rng, n, d):
    normal = rng.normal(size=(n, d))
    return normal / np.linalg.norm(normal, axis=1, keepdims=True)


def with_hole(rng, n, d):
    points = rng.uniform(-2, 2, (n, d))
    points[:, 0] += 6 * np.sign(points[:, 0])
    return points / [1, 2, 2][:d]


SHAPES = {
    "cube": lambda rng, n, d: 3.3 * rng.random((n, d)),
    "ball": lambda rng, n, d: 2 * directions(rng, n, d) * rng.random((n, 1)) ** (1 / d),
    "ring": lambda rng, n, d: 9 * directions(rng, n, d),
    "two slabs": with_hole,
    "line": lambda rng, n, d: 1 + rng.random((n, 1)) * [30, 11, -5][:d],
    "constant feature": lambda rng, n, d: 7 + rng.random((n, d)) * [5, 0, 5][:d],
    "rounded": lambda rng, n, d: (3 * rng.random((n, d))).round(4 - d),
    "Gaussian": lambda rng, n, d: 0.7 * rng.normal(size=(n, d)),
    "outlier": lambda rng, n, d: np.vstack([2 * rng.random((n - 1, d)), np.full(d, -3e4)]),
}


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(tuning, "BLOCK_VALUES", 2**15)
    monkeypatch.setattr(tuning, "SUMMARY_RUN_ROWS", 2**15)
    monkeypatch.setattr(tuning, "CORESET_ROWS", 2**12)


def loaded(model):
    return pickle.loads(pickle.dumps(model))


def around(rng, X, distances):
    """Half of them straight out along an axis, where a flat face shows the most rows."""
    ways = directions(rng, len(distances), X.shape[1])
    ways[::2] = np.rint(ways[::2] / np.abs(ways[::2]).max(axis=1, keepdims=True) / 1.9999)
    return X[: len(ways)] + ways * distances[:, None]


def assert_within_contract(found, expected):
    # At 1e6 bandwidths, float64 itself rounds a log density by 6e-5.
    assert_allclose(found, expected, rtol=1e-15, atol=1e-4)


@pytest.mark.parametrize("d", [1, 2, 3])
@pytest.mark.parametrize("shape", SHAPES)
def test_log_density_is_right_at_any_distance(mapped, monkeypatch, shape, d):
    monkeypatch.setattr(tuning, "BLOCK_VALUES", SIZES[d] * d // 3)
    rng = np.random.default_rng(d)
    X = SHAPES[shape](rng, SIZES[d], d)
    weights = None if d == 1 + len(shape) % 3 else rng.lognormal(size=len(X)).round(1)
    kde = loaded(KernelDensity(1.0).fit(mapped(X), sample_weight=weights))
    assert not kde.standardised().sample
    queries = around(rng, X, np.append(np.geomspace(4, 1e6, 30), np.linspace(4, 12, 20)))
    expected = KernelDensity(1.0, exact=True).fit(X, sample_weight=weights).score_samples(queries)
    assert_within_contract(kde.score_samples(queries), expected)


@pytest.mark.parametrize("shape", ["cube", "line", "constant feature"])
@pytest.mark.parametrize("d", [2, 3])
def test_derivatives_are_right_beyond_the_lattice(mapped, shape, d):
    rng = np.random.default_rng(0)
    X, bandwidth = SHAPES[shape](rng, SIZES[d], d), np.eye(d) + 0.3
    kde = loaded(KernelDensity(bandwidth).fit(mapped(X)))
    exact = KernelDensity(bandwidth, exact=True).fit(X)
    queries = around(rng, X, np.linspace(12, 25, 20))
    assert_allclose(kde.shift(queries), exact.shift(queries), rtol=0, atol=1e-4)
    scales = exact.density(queries)[:, None, None]
    assert_allclose(kde.hessian(queries) / scales, exact.hessian(queries) / scales, atol=1e-3)


@pytest.mark.parametrize("heavy", [1e30, 1e250])
def test_light_rows_beside_heavy_ones_keep_their_density(mapped, heavy):
    rng = np.random.default_rng(0)
    X = rng.random((40_000, 2)) * [60, 2]
    weights = np.where(X[:, 0] < 4.5, heavy, 1)
    kde = loaded(KernelDensity(1.0).fit(mapped(X), sample_weight=weights))
    expected = KernelDensity(1.0, exact=True).fit(X, sample_weight=weights).score_samples(X[:100])
    assert_within_contract(kde.score_samples(X[:100]), expected)


def test_queries_beyond_the_digits_of_float64_are_answered(mapped):
    X = np.random.default_rng(0).random((40_000, 2)) * 6
    queries = np.geomspace(1e7, 1e149, 72)[:, None] * [1, -0.3]
    found = loaded(KernelDensity(1.0).fit(mapped(X))).score_samples(queries)
    assert_allclose(found, reference.values(X, queries, 1.0)[0], rtol=1e-14)


@pytest.mark.parametrize("shape", ["cube", "ball", "line", "rounded", "Gaussian"])
def test_a_pickle_grows_no_faster_than_the_root_of_n(mapped, shape):
    X = SHAPES[shape](np.random.default_rng(0), 800_000, 2)
    few, many = (len(pickle.dumps(KernelDensity(1.0).fit(mapped(x)))) for x in (X[:50_000], X))
    assert many < min(5 * few, X.nbytes / 6)


def test_a_loaded_model_is_stored_again_as_it_was(mapped):
    rng = np.random.default_rng(0)
    X = 5 * rng.random((40_000, 2))
    kde, queries = loaded(KernelDensity(1.0).fit(mapped(X))), rng.uniform(-50, 50, (50, 2))
    assert_array_equal(loaded(kde).score_samples(queries), kde.score_samples(queries))


@pytest.mark.parametrize("room", [0, 2**17])
@pytest.mark.parametrize("shape", ["cube", "ring"])
def test_without_room_a_density_is_right_or_refused(mapped, monkeypatch, shape, room):
    monkeypatch.setattr(tuning, "SUMMARY_BYTES", room)
    rng = np.random.default_rng(0)
    X = SHAPES[shape](rng, 100_000, 2)
    stored = pickle.dumps(KernelDensity(1.0).fit(mapped(X)))
    assert len(stored) < room + 150_000
    kde, distances = pickle.loads(stored), np.geomspace(1, 1e6, 40)
    queries, refused = around(rng, X, distances), []
    expected = reference.values(X, queries, 1.0)[0]
    for distance, query, value in zip(distances, queries, expected, strict=True):
        try:
            assert_within_contract(kde.score_samples([query]), value)
        except ValueError as error:
            refused.append((distance, str(error)))
    assert refused[0][0] > (20 if room else 2)
    assert all("loaded from a pickle" in message for _, message in refused)


def test_predict_answers_where_the_density_is_refused(mapped, monkeypatch):
    monkeypatch.setattr(tuning, "SUMMARY_BYTES", 0)
    rng = np.random.default_rng(0)
    X = with_hole(rng, 40_000, 2)
    model, queries = ModalClustering(1.0).fit(mapped(X)), around(rng, X, np.geomspace(20, 1e6, 99))
    copy = loaded(model)
    with pytest.raises(ValueError, match="loaded from a pickle"):
        copy.density_.score_samples(queries)
    aside = np.abs(queries[:, 0]) > np.abs(queries[:, 1]) / 2
    assert_array_equal(copy.predict(queries)[aside], model.predict(queries)[aside])
    assert copy.predict(queries).min() >= 0


@pytest.mark.parametrize("room", [2**17, tuning.SUMMARY_BYTES])
def test_a_loaded_tree_has_the_saddle_of_an_empty_gap(mapped, monkeypatch, room):
    monkeypatch.setattr(tuning, "SUMMARY_BYTES", room)
    X = with_hole(np.random.default_rng(0), 40_000, 2)
    tree, expected = loaded(ModalClustering(0.6).fit(mapped(X))).tree_, ModalClustering(0.6).fit(X)
    assert_within_contract(tree.log_saddle_heights, expected.tree_.log_saddle_heights)


def test_flows_follow_a_loaded_density(mapped):
    X = with_hole(np.random.default_rng(0), 40_000, 2)
    kde, expected = loaded(KernelDensity(1.0).fit(mapped(X))), KernelDensity(1.0).fit(X)
    found, wanted = (project_to_level(each, 1.5 * X[:9], 0.01) for each in (kde, expected))
    assert_allclose(found, wanted, atol=1e-4)


def test_a_model_stored_with_points_in_place_of_boxes_gives_its_stored_answers():
    path = Path(__file__).parents[1] / "stored" / "format1" / "outline.pickle"
    kde, queries, expected = pickle.loads(path.read_bytes())
    for model in kde, loaded(kde):
        assert not model.standardised().sample
        assert_allclose(model.score_samples(queries), expected, rtol=1e-10)
