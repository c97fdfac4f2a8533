"""Evenly spaced data has densities that are flat to the last digit."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastms import ModalClustering
from fastms.modes.shortcuts.trajectories import TrajectoryCache
from tests.modes.agreement import contract, share_like_exact
from tests.samples import column, grid, ring


@pytest.mark.parametrize(
    ("sides", "h"), [((40,), 2), ((400,), 2), ((15, 15), 1.5), ((40, 40), 1.5), ((12, 12, 12), 1)]
)
def test_regular_grid_is_one_cluster_with_its_mode_well_inside(sides, h):
    X = grid(*sides)
    assert_allclose(ModalClustering(h).fit(X).modes_, [X.mean(axis=0)], atol=sides[0] / 10)


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("d", [2, 5, 20])
def test_ring_is_one_cluster(d, exact):
    X = np.c_[np.zeros((300, d - 2)), ring(300, 5)]
    modes = ModalClustering(1.0, exact=exact).fit(X).modes_
    assert np.linalg.norm(modes, axis=1) == pytest.approx([4.9], abs=0.01)


@pytest.mark.parametrize(
    "parts",
    [
        (ring(100, 5), ring(150, 12)),
        (ring(1000, 5), ring(1500, 12)),
        (ring(200, 10), np.zeros((1, 2))),
        (grid(200), column(220)),
    ],
    ids=["rings", "dense rings", "ring and centre", "line and point"],
)
def test_predict_knows_the_whole_plateau_and_not_only_its_mode(parts):
    X = np.vstack(parts)
    model = ModalClustering(1.2).fit(X)
    assert_array_equal(model.labels_, np.repeat([0, 1], [len(part) for part in parts]))
    assert_array_equal(model.predict(X + 0.01), model.labels_)


@pytest.mark.parametrize("n", [60, 300])
@pytest.mark.parametrize("gap", [2.1, 2.3, 3, 4, 5.9])
def test_parallel_ridges_of_equal_height_stay_apart(n, gap):
    X = grid(2, n) * [gap, 0.5]
    labels = ModalClustering(1.0).fit_predict(X)
    assert_array_equal(labels == labels[0], X[:, 0] == 0)
    assert labels.max() == 1


@pytest.mark.parametrize("exact", [False, True])
def test_plateau_that_leads_higher_is_no_mode(exact):
    X = column(np.arange(100), np.arange(100, 200, 0.5))
    assert_allclose(ModalClustering(2.0, exact=exact).fit(X).modes_, [[150]], atol=10)


def test_flat_background_of_an_image_joins_its_bright_disc():
    X = grid(90, 90)
    brightness = 1 + (np.linalg.norm(X - [35, 40], axis=1) < 20)
    model = ModalClustering(2.0).fit(X, sample_weight=brightness)
    assert_allclose(model.modes_, [[35, 40]], atol=10)


def test_curved_ridge_that_leads_higher_is_no_mode():
    circle = ring(400, 10)
    assert len(ModalClustering(1.0).fit(np.vstack([circle[:300], circle[:50]])).modes_) == 1


def test_plateau_does_not_join_the_modes_on_either_side_of_it():
    model = ModalClustering(2.0).fit(column(np.arange(120), [10] * 5, [110] * 9))
    assert_allclose(model.modes_, [[110], [10]], atol=0.01)


@pytest.mark.parametrize(("kernel", "h"), [("gaussian", 0.4), ("triweight", 3)])
def test_evenly_spaced_ripples_are_each_a_mode(kernel, h):
    X = ring(30, 4.8) if kernel == "gaussian" else ring(100, 5)
    assert len(ModalClustering(h, kernel).fit(X).modes_) == len(X)


@pytest.mark.parametrize("d", [2, 14])
def test_flat_top_of_a_square_is_one_mode(d):
    X = np.c_[2 * grid(2, 2), np.zeros((4, d - 2))]
    assert_allclose(ModalClustering(1.0).fit(X).modes_, [X.mean(axis=0)], atol=2e-3)


def test_stalls_on_a_plateau_do_not_switch_the_shortcuts_off(monkeypatch):
    monkeypatch.setattr("fastms.engines.choice.Engines.subspace", lambda self: None)
    validate, savings = TrajectoryCache.validated_rule, []

    def noting(cache, validation):
        savings.append((rule := validate(cache, validation)).saving)
        return rule

    monkeypatch.setattr(TrajectoryCache, "validated_rule", noting)
    X = np.c_[grid(110, 110), np.zeros((110**2, 2))]
    X[:4000, 2:] = np.random.default_rng(0).normal(40, 3, (4000, 2))
    model = ModalClustering(3.0).fit(X)
    assert savings[-1] > 0.4
    assert np.ptp(model.basins_[4000:]) == 0
    assert share_like_exact(model, X, None, 500) >= contract(X)
