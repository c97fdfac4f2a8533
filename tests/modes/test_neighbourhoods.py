"""Climbs that step on their own copies of the rows, where windows are sparse."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist
from sklearn.exceptions import ConvergenceWarning

from fastms import KernelDensity, ModalClustering
from fastms.engines import costs, kdtree
from fastms.engines.base import Climbs, Run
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
    monkeypatch.setattr(kdtree, "MOST_COPIED_ROWS", most_rows)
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
