import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score

from fastms.data.dataset import Dataset
from fastms.data.source import HeldSource
from fastms.selection import summary as summaries
from fastms.selection.agreement import rand_indices
from fastms.selection.summary import Slices


def summarise(X, counts, size):
    return summaries.summarise(Dataset(HeldSource(X, counts)), size)


@pytest.mark.parametrize("outlier", [0, 1e9])
def test_the_summary_is_what_a_full_sort_gives(outlier):
    X = np.random.default_rng(0).normal(size=(150_000, 2))
    X[0] += outlier
    order = np.argsort(Slices(X, len(X)).along(X))
    assert_array_equal(summarise(X, None, 1000).points, X[order[74::150]])


def test_a_common_row_gets_its_share():
    X = np.random.default_rng(0).normal(size=(50_000, 3))
    X[::5] = 0.25
    summary = summarise(X, None, 500)
    assert_allclose(summary.shares.max(), 0.2)
    assert summary.repeats.max() == 10_000


def test_few_observations_are_all_kept():
    summary = summarise(np.c_[[2.0, 1.0, 2.0, 7.0]], np.array([1.0, 2, 3, 0]), 100)
    assert_array_equal(np.c_[summary.points, summary.repeats], [[1, 2], [2, 4]])


def test_rand_indices_are_scikit_learns():
    labels = np.sort(np.random.default_rng(0).integers(0, [2, 5, 9], (60, 3)), axis=0).T
    expected = [[adjusted_rand_score(a, b) for b in labels] for a in labels]
    assert_allclose(rand_indices(labels), expected)
