"""Comparing a fit with scikit-learn's."""

import warnings

import numpy as np
import sklearn.cluster
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning

import fastms


def blobs(n, d, seed=0):
    """Four unit Gaussians, near enough for their windows to overlap."""
    rng = np.random.default_rng(seed)
    centres = rng.normal(size=(4, d)) * (4 if d < 8 else 1.5)
    return rng.choice(centres, n) + rng.normal(size=(n, d))


def assert_same_fit(ours, theirs):
    assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, rtol=0, atol=1e-9)
    assert_array_equal(ours.labels_, theirs.labels_)
    assert ours.n_iter_ == theirs.n_iter_


def assert_matches_sklearn(X, sample_weight=None, **parameters):
    """A point midway between two centres may go to either; nothing else may differ."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        ours = fastms.MeanShift(**parameters).fit(X, sample_weight=sample_weight)
    repeats = 1 if sample_weight is None else sample_weight
    rows, labels = np.repeat(X, repeats, axis=0), np.repeat(ours.labels_, repeats)
    theirs = sklearn.cluster.MeanShift(**parameters).fit(rows)

    assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, rtol=0, atol=1e-9)
    assert ours.n_iter_ == theirs.n_iter_
    assert_array_equal(labels < 0, theirs.labels_ < 0)
    differ = labels != theirs.labels_
    our_gaps, their_gaps = (
        np.linalg.norm(rows[differ] - ours.cluster_centers_[chosen[differ]], axis=1)
        for chosen in (labels, theirs.labels_)
    )
    assert_allclose(our_gaps, their_gaps, rtol=1e-12)
