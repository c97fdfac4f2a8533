"""Climbs that step on their own copies of the rows, where windows are sparse."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist, pdist
from sklearn.exceptions import ConvergenceWarning

from fastms import KernelDensity, ModalClustering
from fastms.core import compiled, tuning
from fastms.core.tuning import STEP_TOLERANCE
from fastms.data.rows import Rows
from fastms.engines import costs
from fastms.engines.base import Climbs, Run
from fastms.engines.kdtree import KDTreeEngine
from fastms.engines.kernels import GAUSSIAN
from fastms.engines.rough import DEVIATION, RoughLatticeEngine, coarse_survey
from fastms.modes.ascent import LEAP_ERROR
from tests import reference
from tests.modes.agreement import contract, share_like_exact


@pytest.fixture
def no_lattice(monkeypatch):
    monkeypatch.setattr(costs.Survey, "favours_lattice", lambda self, n_queries: False)


def cloud(n, d):
    """About 300 rows lie within five bandwidths of 1."""
    rng = np.random.default_rng(d)
    return rng.uniform(0, 7 * (n / 200) ** (1 / d), (n, d)), rng.uniform(1, 20, n)


@pytest.mark.parametrize("d", range(1, 9))
@pytest.mark.parametrize(("precise", "error"), [(False, 3e-3), (True, 1e-11)])
def test_a_step_is_that_of_plain_mean_shift(d, precise, error):
    X, weights = cloud(1000, d)
    standard = KernelDensity(1.0).fit(X, sample_weight=weights).standardised()
    starts = X[:200] + 0.1
    climbs = Climbs.starting(standard.frame.to_standard(starts))
    steps = standard.engines.kdtree.climb(
        climbs, np.arange(200), precise, Run(1, 1), (0.1, 0, 0, 0)
    )
    kernels = weights * np.exp(-((starts[:, None] - X) ** 2).sum(axis=2) / 2)
    assert_array_equal(steps, 1)
    ends = kernels @ X / kernels.sum(axis=1, keepdims=True)
    assert_allclose(standard.frame.points(climbs.points), ends, rtol=0, atol=error)
    expected = reference.values(X, starts, 1.0, weights=weights)[0]
    assert_allclose(climbs.log_heights, expected, rtol=0, atol=error)


@pytest.mark.parametrize("d", [2, 3, 5, 8])
@pytest.mark.parametrize("most_rows", [8000, 150])  # with the latter, many go on in batches
def test_the_contract_holds_and_no_mode_is_found_twice(no_lattice, monkeypatch, d, most_rows):
    monkeypatch.setattr(tuning, "MOST_COPIED_ROWS", most_rows)
    X, weights = cloud(4000, d)
    model = ModalClustering(0.8).fit(X, sample_weight=weights)
    assert model.density_.standardised().engine(len(X)).climbs_singly
    assert share_like_exact(model, X, weights, 2000) >= contract(X)
    assert pdist(model.modes_).min() > 1e-3


def test_neither_threads_nor_the_order_of_the_rows_change_a_mode(no_lattice):
    X = cloud(5000, 3)[0]
    one, two = (ModalClustering(0.8, n_jobs=n_jobs).fit(X) for n_jobs in (1, 2))
    assert_array_equal(one.modes_, two.modes_)
    assert_array_equal(one.labels_, two.labels_)
    assert_array_equal(ModalClustering(0.8).fit(X[::-1]).labels_[::-1], one.labels_)


def test_a_run_of_steps_obeys_max_iter(no_lattice):
    with pytest.warns(ConvergenceWarning):
        assert ModalClustering(0.8, max_iter=7).fit(cloud(2000, 3)[0]).n_iter_ == 7


def plain_shift(X, points):
    kernels = np.exp(-cdist(points, X, "sqeuclidean") / 2)
    return kernels @ X / kernels.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("distance", [4.2, 4.6, 5.0, 5.4])
@pytest.mark.parametrize("far_row", [0, 1e4])  # with the latter, rows are chosen in float64
def test_a_dense_clump_beyond_the_usual_reach_is_not_dropped(distance, far_row):
    rng = np.random.default_rng(0)
    clump = rng.normal(0, 0.02, (6000, 4)) + np.array([distance, 0, 0, 0])
    X = np.vstack([rng.normal(0, 0.1, (3, 4)), np.full(4, -20 - far_row), clump])
    engine = KDTreeEngine(Rows.of(X, None), GAUSSIAN, False)
    climbs = Climbs.starting(X[:3])
    assert engine.climb(climbs, np.arange(3), False, Run(1, 1), (0.1, 0, 0, 0)).all()
    assert_allclose(climbs.points, plain_shift(X, X[:3]), atol=STEP_TOLERANCE * distance)


@pytest.mark.parametrize("d", [2, 3])
def test_corrected_leaps_go_farther_and_keep_as_close_to_the_plain_path(d):
    X = np.random.default_rng(d).uniform(-4.5, 4.5, (2000 * d - 2500, d))
    X = X[np.abs(X).max(axis=1).argsort()]  # those far from the edges climb slowly
    engine, path = KDTreeEngine(Rows.of(X, None), GAUSSIAN, False), [X[:60]]
    for _ in range(300):
        path.append(plain_shift(X, path[-1]))

    def gap_and_steps(leap_error):
        climbs, rows = Climbs.starting(X[:60], compiled.Pace.SLOW), np.arange(60)
        engine.climb(climbs, rows, False, Run(6, 6, leap_error), (0.1, 0, 0, 0))
        engine.climb(climbs, rows, False, Run(1, 1, leap_error), (1e-9, 0, 0, 0))  # only corrects
        spans, offsets = np.diff(path, axis=0), climbs.points - path[:-1]
        shares = (spans * offsets).sum(axis=2) / ((spans**2).sum(axis=2) + 1e-30)
        gaps = np.linalg.norm(offsets - shares.clip(0, 1)[..., None] * spans, axis=2)
        return np.median(gaps.min(axis=0)), np.median(gaps.argmin(axis=0))

    (plain_gap, plain_steps), (gap, steps) = gap_and_steps(0), gap_and_steps(LEAP_ERROR)
    assert steps > 1.5 * plain_steps
    assert gap / steps < plain_gap / plain_steps


def test_runs_on_the_coarse_lattice_take_the_plain_step_on_it_and_off_it():
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 1, (3000, 3)) * [30, 30, 1] + np.array([0, 0, 2.5])
    kdtree = KDTreeEngine(Rows.of(X, None), GAUSSIAN, False)
    engine = RoughLatticeEngine.of(kdtree, coarse_survey(kdtree))
    starts = np.vstack([X[:500], X[:50] - np.array([0, 0, 3.6])])
    off = np.isnan(engine.coarse.read(DEVIATION * starts, 0, np.inf)[0])
    assert off.any()
    assert not off[:500].any()
    climbs = Climbs.starting(starts)
    assert engine.climb(climbs, np.arange(550), False, Run(1, 1), (0.1, 0, 0, 0)).all()
    assert_allclose(climbs.points[:500], plain_shift(X, starts[:500]), rtol=0, atol=2e-4)
    assert_allclose(climbs.points[500:], plain_shift(X, starts[500:]), rtol=0, atol=3e-3)
