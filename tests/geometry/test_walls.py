import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastms
from fastms import KernelDensity, ModalClustering
from tests import reference
from tests.geometry import direct

WALLS = {
    "circle": {"period": [1]},
    "torus": {"period": [1, 1]},
    "interval": {"bounds": [(0, 1)]},
    "corner": {"bounds": [(0, None), (None, 1)]},
    "strip": {"period": [1, None], "bounds": [None, (0, 1)]},
    "four": {"period": [None, 1, None, None], "bounds": [(0, None), None, None, None]},
}


def rows(n, walls, seed=0):
    return np.random.default_rng(seed).beta(0.7, 0.9, (n, len(next(iter(walls.values())))))


@pytest.mark.parametrize("scaled", [False, True])
@pytest.mark.parametrize("kernel", reference.POWERS)
@pytest.mark.parametrize("name", WALLS)
def test_exact_values_are_the_sums_over_all_copies(name, kernel, scaled):
    walls, rng = WALLS[name], np.random.default_rng(2)
    X, Q, weights = rows(20, walls), rows(8, walls, 1), rng.random(20)
    scales = rng.uniform(0.5, 1.5, 20) if scaled else None
    kde = KernelDensity(0.35, kernel, True, **walls).fit(X, None, weights, scales)
    expected = direct.between_walls(X, Q, 0.35, kernel, weights, scales, turns=5, **walls)
    for found, values in zip(
        (kde.score_samples, kde.gradient, kde.hessian, kde.shift), expected, strict=True
    ):
        assert_allclose(found(Q), values, atol=1e-9)


@pytest.mark.parametrize("scaled", [False, True])
@pytest.mark.parametrize("name", WALLS)
def test_fast_values_keep_the_contract(name, scaled):
    walls = WALLS[name]
    X, Q = rows(5000, walls), rows(2000, walls, 1)
    scales = np.random.default_rng(2).uniform(1, 2, len(X)) if scaled else None
    found = KernelDensity(0.04, **walls).fit(X, sample_scale=scales).score_samples(Q)
    expected = direct.between_walls(X, Q[:25], 0.04, scales=scales, **walls)
    assert_allclose(found[:25], expected.log_density, 0, 1e-4)


@pytest.mark.parametrize("n", [50, 5000])
def test_far_tails_take_the_shorter_way_round(n):
    X, Q = np.random.default_rng(0).uniform(10, 20, (n, 1)), np.arange(0.0, 360, 0.25)[:, None]
    found = KernelDensity(1, period=360).fit(X).score_samples(Q)[::12]
    assert_allclose(found, direct.between_walls(X, Q[::12], 1, period=[360]).log_density, 0, 1e-4)


def test_walls_far_from_the_rows_change_nothing():
    X = np.random.default_rng(0).normal(size=(9000, 2))
    far = KernelDensity(0.1, period=[1e13, None], bounds=[None, (-1e20, 1e300)]).fit(X)
    assert_allclose(far.score_samples(X), KernelDensity(0.1).fit(X).score_samples(X), 0, 1e-4)


def test_uniform_rows_have_no_dip_at_their_bounds_and_no_mass_beyond():
    kde = KernelDensity(bounds=[(0, 1)]).fit(np.random.default_rng(0).random((5000, 1)))
    assert_allclose(kde.density([[0], [1], [-1e-9], [1.1]]), [1, 1, 0, 0], rtol=0.1)
    (x,), values = kde.grid(2000)
    assert_allclose([x[0], x[-1], np.trapezoid(values, x)], [0, 1, 1], atol=1e-5)


@pytest.mark.parametrize("bandwidth", [10, "auto", "plugin_gradient"])
def test_headings_about_north_and_south_are_two_clusters(bandwidth):
    X = np.random.default_rng(0).normal([0, 180], 15, (500, 2)).reshape(-1, 1) % 360
    options = {"significance": 4} if bandwidth == "plugin_gradient" else {"cluster_all": True}
    model = ModalClustering(bandwidth, period=[360], **options).fit(X)
    assert_array_equal(model.labels_ == model.labels_[0], np.arange(1000) % 2 == 0)
    assert len(model.cluster_centers_) == 2
    assert ((model.modes_ >= 0) & (model.modes_ < 360)).all()


@pytest.mark.parametrize(
    ("n", "h", "kernel"),
    [
        (200, 0.05, "gaussian"),
        (3000, 0.04, "gaussian"),
        (1000, 0.15, "triweight"),
        (1000, 0.15, "epanechnikov"),
    ],
)
def test_rows_on_a_torus_reach_the_modes_of_plain_mean_shift(n, h, kernel):
    X = np.random.default_rng(0).random((n, 2))
    model = ModalClustering(h, kernel, period=[1, 1]).fit(X)
    copies = direct.tiled(X, [1, 1])
    ends = reference.climb(
        copies[np.abs(copies - 0.5).max(axis=1) < 1], X[:40], h, kernel, tolerance=1e-6
    )
    gaps = (model.modes_[model.basins_[:40]] - ends + 0.5) % 1 - 0.5
    assert np.abs(gaps).max() < 0.01 * h
    assert_array_equal(model.predict(X[:200] + 3), model.labels_[:200])


def test_the_tree_does_not_depend_on_where_the_period_starts():
    X = np.random.default_rng(0).random((600, 2))
    first, *others = (
        ModalClustering(0.05, period=[1, 1]).fit((X + t) % 1).tree_ for t in (0, 0.37, 0.5)
    )
    for other in others:
        assert_allclose(other.log_saddle_heights, first.log_saddle_heights, atol=1e-4)
        assert_allclose(other.significances, first.significances, atol=1e-2)


def test_evenly_spaced_angles_are_one_plateau():
    assert len(ModalClustering(20, period=360).fit(np.arange(0.0, 360, 3)[:, None]).modes_) == 1


def test_results_are_centred_on_zero_if_the_rows_are():
    assert_allclose(ModalClustering(9, period=360).fit([[-20], [-10]]).modes_, [[-15]])
    assert_allclose(ModalClustering(9, period=360).fit([[340], [350]]).modes_, [[345]])


@pytest.mark.parametrize(
    ("flow", "step"), [("mean_shift", None), ("gradient", None), ("projection", 0.005)]
)
def test_lines_cross_midnight(flow, step):
    kde = KernelDensity([2, 1], period=[24, None]).fit([[1, 0.0]])
    lines = fastms.gradient_lines(kde, [[22, 1], [3, -1], [13.05, 0]], flow, step)
    assert_allclose(lines.ends, [[1, 0]] * 3, atol=1e-4)
    assert (np.abs(lines.curve(0)[:, 0] - 12) > 9.9).all()


def test_lines_end_on_a_bound():
    kde = KernelDensity(1, bounds=[(0, None), None]).fit([[0.5, 2]])
    assert_allclose(fastms.gradient_lines(kde, [[3, 0]], "log_gradient").ends, [[0, 2]], atol=1e-4)


def test_a_ridge_closes_round_a_period():
    hours = np.linspace(0, 24, 2000)
    X = np.column_stack([hours, np.sin(hours * np.pi / 12)])
    X[:, 1] += np.random.default_rng(0).normal(0, 0.2, 2000)
    (curve,) = fastms.ridges(KernelDensity(0.4, period=[24, None]).fit(X), X).curves()
    assert_array_equal(curve[0], curve[-1])
    assert_allclose(curve[:, 1], np.sin(curve[:, 0] * np.pi / 12), atol=0.1)
