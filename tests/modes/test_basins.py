"""The share of points that reach the mode of plain float64 mean shift, on each engine."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from fastms import KernelDensity, ModalClustering
from fastms.engines import costs
from fastms.modes import find_basins
from fastms.modes.shortcuts.subsamples import SubsampledShift
from fastms.modes.shortcuts.trajectories import TrajectoryCache
from tests import reference
from tests.modes.agreement import contract, share_like_exact
from tests.samples import KINDS, LATTICE_CASES, case, mixture

# A row of weight 0 may climb to a mode that is not reported.
SEEDING_KINDS = [kind for kind in KINDS if kind != "zero weights"]


LEAST_FOR_SHORTCUTS = 3064  # above three dimensions


def count_labels(monkeypatch, owner, name, found_of=np.asarray):
    """A list that gets the number of climbs that each call of a shortcut labels."""
    counts, original = [], getattr(owner, name)

    def counting(*arguments, **keywords):
        result = original(*arguments, **keywords)
        counts.append(np.count_nonzero(found_of(result) >= 0))
        return result

    monkeypatch.setattr(owner, name, counting)
    return counts


@pytest.mark.parametrize("kind", SEEDING_KINDS)
@pytest.mark.parametrize(
    ("kernel", "d"),
    [("gaussian", 2), ("gaussian", 15), ("epanechnikov", 2), ("biweight", 4), ("triweight", 1)],
)
def test_exact_sends_every_point_to_the_mode_of_plain_mean_shift(kind, kernel, d):
    X, h, weights = case(kind, 300, d, kernel)
    model = ModalClustering(h, kernel, exact=True).fit(X, sample_weight=weights)
    ends = reference.climb(X, X, h, kernel, weights)
    # A point on a boundary is a tie: a slightly different start ends elsewhere.
    nudged = reference.climb(X, X + 1e-5 * h * np.cos(np.arange(d)), h, kernel, weights)
    clear = np.flatnonzero(np.linalg.norm(ends - nudged, axis=1) < 1e-2 * h)
    assert len(clear) > 250
    assert reference.share_at_their_modes(model, ends[clear], clear) == 1


@pytest.mark.parametrize(("kind", "d"), LATTICE_CASES)
def test_lattice_keeps_the_contract(monkeypatch, kind, d):
    monkeypatch.setattr(costs.Survey, "favours_lattice", lambda self, n_queries: True)
    X, h, weights = case(kind, 3000, d)
    model = ModalClustering(h).fit(X, sample_weight=weights)
    assert share_like_exact(model, X, weights, 2000) >= 0.999


def test_labelled_cells_agree_with_plain_mean_shift():
    X = mixture(20_000, 2)
    model = ModalClustering(0.6).fit(X)
    assert model._partition._index.cells is not None
    # The points farthest from their own modes lie in the tails and near the boundaries.
    rows = np.argsort(-np.linalg.norm(X - model.modes_[model.basins_], axis=1))[:1200:30]
    ends = reference.climb(X, X[rows], 0.6, tolerance=1e-5)
    assert reference.share_at_their_modes(model, ends, rows) == 1


@pytest.mark.parametrize(
    ("kind", "kernel", "d"),
    [
        *((kind, "gaussian", 5) for kind in KINDS),
        ("plain", "gaussian", 16),
        ("curve", "gaussian", 16),
        ("plain", "biweight", 5),
        ("heavy tails", "triweight", 4),
    ],
)
def test_validated_shortcuts_keep_the_contract(kind, kernel, d):
    X, h, weights = case(kind, 2 * LEAST_FOR_SHORTCUTS, d, kernel)
    model = ModalClustering(h, kernel).fit(X, sample_weight=weights)
    assert share_like_exact(model, X, weights, 1000) >= 0.995


def test_cached_trajectories_in_the_plane_keep_the_stricter_contract(monkeypatch):
    looks = count_labels(monkeypatch, TrajectoryCache, "look", lambda result: result[0])
    X = mixture(15_064, 2)
    model = ModalClustering(1.0, "biweight").fit(X)
    assert looks
    assert share_like_exact(model, X, None, 3000) >= 0.999


def test_steps_on_a_subsample_keep_the_contract(monkeypatch):
    labelled = count_labels(monkeypatch, SubsampledShift, "labels")
    X = mixture(30_000, 6)
    model = ModalClustering(1.0).fit(X)
    assert sum(labelled) > len(X) / 2
    assert share_like_exact(model, X, None, 600) >= 0.995


def test_climbs_in_doubt_that_retry_a_subsample_reach_their_modes(monkeypatch):
    retried, original = [], SubsampledShift.labels

    def noting(self, starts, *arguments, points=None):
        labels = original(self, starts, *arguments, points=points)
        if points is not None:
            retried.append(self.frame.points(starts[labels >= 0]))
        return labels

    monkeypatch.setattr(SubsampledShift, "labels", noting)
    X = mixture(30_000, 6)
    model = ModalClustering(1.0).fit(X)
    rows = cdist(np.concatenate(retried)[:100], X).argmin(axis=1)
    assert len(rows) >= 20
    # These rows lie on the borders of basins, so they hold most of the errors of the whole fit.
    assert reference.share_at_their_modes(model, reference.climb(X, X[rows], 1.0), rows) >= 0.9


@pytest.mark.parametrize("d", [1, 2, 3, 6])
def test_tiny_far_clusters_are_not_lost(d):
    X, way = mixture(30_000, d), np.eye(d)[0]
    edge = X[X[:, 0].argmax()]
    X[:6] = edge + np.outer([6, 6.1, 6.2, 14, 1e4, 1e9], way)
    model = ModalClustering(1.0).fit(X)
    assert_array_equal(np.bincount(model.labels_)[model.labels_[:6]], [3, 3, 3, 1, 1, 1])
    assert_allclose(model.modes_[model.basins_[[1, 3, 4, 5]]], X[[1, 3, 4, 5]], rtol=0, atol=1e-3)


@pytest.mark.parametrize("kernel", reference.POWERS)
@pytest.mark.parametrize(("n", "d"), [(200, 2), (5000, 2), (2500, 5), (400, 20)])
def test_modes_are_distinct_stationary_maxima_in_falling_order(kernel, n, d):
    X, h, _ = case("plain", n, d, kernel)
    modes = ModalClustering(h, kernel).fit(X).modes_[:40]
    at_modes = reference.values(X, modes, h, kernel)
    assert np.abs(at_modes.shift).max() < 1e-4 * h
    assert np.linalg.eigvalsh(at_modes.hessian).max() < 0
    assert np.diff(at_modes.log_density).max() < 1e-5
    assert len(np.unique((modes / h).round(5), axis=0)) == len(modes)


@pytest.mark.parametrize("kernel", reference.POWERS)
@pytest.mark.parametrize("copies", [1, 400])
def test_equal_heights_are_ordered_by_coordinates_and_not_by_rows(kernel, copies):
    corners = np.array([[0.0, 0], [0, 16], [16, 0], [16, 16]])
    X = np.repeat(corners, copies, axis=0)
    for seed in range(3):
        model = ModalClustering(1.0, kernel).fit(np.random.default_rng(seed).permutation(X))
        assert_allclose(model.modes_, corners, atol=1e-4)


def test_only_the_modes_that_the_starts_reach_are_found():
    standard = KernelDensity(1.0).fit([[0], [0], [9], [30]]).standardised()
    frame = standard.frame
    basins = find_basins(standard, frame.to_standard(np.array([[28.0], [1], [-50]])))
    assert_allclose(frame.points(basins.modes), [[0], [30]], atol=1e-8)
    assert_array_equal(basins.labels, [1, 0, 0])


def test_a_large_batch_of_given_starts_gets_the_exact_modes():
    X, starts = mixture(3000, 2), mixture(30_000, 2) + 0.3
    standard = KernelDensity(0.5).fit(X).standardised()
    frame = standard.frame
    exact_standard = KernelDensity(0.5, exact=True).fit(X).standardised()
    starts = frame.to_standard(starts)
    assert standard.engine(len(starts)).lattice.favours_cells(len(starts))
    fast, exact = find_basins(standard, starts), find_basins(exact_standard, starts[:2000])
    gaps = np.linalg.norm(fast.modes[fast.labels[:2000]] - exact.modes[exact.labels], axis=1)
    assert np.mean(gaps < 0.01) >= 0.999


def zipf_draws(random):
    return random.normal(size=(1500, 5))[(random.zipf(1.2, 4000) - 1) % 1500]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("draw", "h", "kernel"),
    [
        (zipf_draws, 0.56, "gaussian"),
        (lambda random: random.integers(0, 5, (4000, 4)), 1.58, "biweight"),
        (lambda random: random.integers(0, 2, (2000, 10)), 1.6, "biweight"),
        (lambda random: random.integers(0, 30, (4000, 2)), 0.6, "gaussian"),
    ],
)
def test_contract_holds_over_repeats_in_fit_and_predict(draw, h, kernel, seed):
    X = draw(np.random.default_rng(seed)).astype(float)
    model = ModalClustering(h, kernel).fit(X)
    assert share_like_exact(model, X, None, len(X)) >= contract(X)
    assert_array_equal(model.predict(X), model.labels_)
    assert_array_equal(model.predict(X[::7]), model.labels_[::7])
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.labels_)

    queries = X + 0.01 * np.cos(np.arange(X.shape[1]))
    exact = ModalClustering(h, kernel, exact=True).fit(X)
    found, expected = (each.modes_[each.predict(queries)] for each in (model, exact))
    assert np.mean(np.linalg.norm(found - expected, axis=1) < 0.01 * h) >= contract(X)


@pytest.mark.parametrize("exact", [False, True])
def test_climbs_in_a_thousand_dimensions_reach_the_mode(exact):
    X = np.random.default_rng(0).normal(size=(200, 1000))
    (mode,) = ModalClustering(25.0, exact=exact).fit(X).modes_
    kernels = np.exp(-np.square(X - mode).sum(axis=1) / (2 * 25.0**2))
    assert np.abs(kernels @ X / kernels.sum() - mode).max() < 1e-4
