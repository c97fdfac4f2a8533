"""Invariances that hold for any data, on examples that Hypothesis draws the same way every run."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.stats import ortho_group

from fastms import BlurringMeanShift, KernelDensity, MeanShift, ModalClustering
from tests import reference
from tests.modes.agreement import contract, share_like_exact
from tests.samples import mixture

seeded = settings(max_examples=25, derandomize=True, database=None, deadline=None)
kernels = st.sampled_from(list(reference.POWERS))
seeds = st.integers(0, 2**16)
every_clusterer = pytest.mark.parametrize(
    "estimator", [MeanShift, partial(ModalClustering, exact=True), BlurringMeanShift]
)


@st.composite
def problems(draw, sizes=(1, 2, 7, 60, 250), kernel="gaussian"):
    """Rows without ties, and a bandwidth between a few modes and one for almost every row."""
    d = draw(st.sampled_from([1, 2, 3, 4, 9, 17]))
    X = mixture(draw(st.sampled_from(sizes)), d, draw(seeds))
    h = draw(st.floats(0.3, 1.5)) * max(1, d / 4) ** 0.5
    return X, h if kernel == "gaussian" else h * (d + 4) ** 0.5


def own_centres(estimator, X, h, weights=None):
    """The centre of each row's cluster, which does not depend on how clusters are numbered."""
    model = estimator(bandwidth=h).fit(X, sample_weight=weights)
    return model.cluster_centers_[model.labels_]


def assert_same_centres(found, expected, h):
    assert_allclose(found, expected, rtol=0, atol=5e-3 * h)


@seeded
@given(st.data(), kernels, st.booleans(), st.sampled_from([0, 1, 10]))
def test_values_agree_with_the_direct_sum(data, kernel, exact, weight_spread):
    X, h = data.draw(problems((1, 40, 3000, 7000), kernel))
    random = np.random.default_rng(data.draw(seeds))
    weights = np.exp(weight_spread * random.normal(size=len(X)))
    Q = X + random.normal(size=X.shape) * h * data.draw(st.sampled_from([0, 0.2, 3]))
    kde = KernelDensity(h, kernel, exact).fit(X, sample_weight=weights)
    expected = reference.values(X, Q[:20], h, kernel, weights)
    Q = Q[:20] if exact else Q[:3000]
    found = kde.score_samples(Q)[:20]
    assert_allclose(found, expected.log_density, rtol=0, atol=1e-10 if exact else 1e-4)
    # A lone row's gradient at itself is 0, so the density's own slope sets the scale as well.
    largest = max(np.abs(expected.gradient).max(), 1e-3 * np.exp(found.max()) / h)
    limit = (1e-10 if exact else 1e-3) * largest
    assert_allclose(kde.gradient(Q)[:20], expected.gradient, rtol=0, atol=limit)


@seeded
@given(st.data(), kernels)
def test_exact_basins_are_those_of_plain_mean_shift(data, kernel):
    X, h = data.draw(problems(kernel=kernel))
    model = ModalClustering(h, kernel, exact=True).fit(X)
    assert reference.share_at_their_modes(model, reference.climb(X, X, h, kernel)) == 1


@seeded
@given(problems(sizes=(1000, 2500)))
def test_default_basins_keep_the_contract(problem):
    X, h = problem
    assert share_like_exact(ModalClustering(h).fit(X), X, None, 1000) >= contract(X)


@seeded
@given(st.data(), kernels, st.sampled_from(["rounded", "repeated"]))
def test_tied_rows_keep_the_contract_and_predict_gives_their_labels(data, kernel, ties):
    X, h = data.draw(problems((1000, 2500), kernel))
    draws = np.random.default_rng(data.draw(seeds)).zipf(1.2, len(X)) % len(X)
    X = X.round() if ties == "rounded" else X[draws]
    model = ModalClustering(h, kernel).fit(X)
    assert share_like_exact(model, X, None, len(X)) >= contract(X)
    assert (model.predict(X) == model.labels_).all()


@seeded
@given(problems(sizes=(2500,)), st.floats(-1e9, 1e9), st.integers(-100, 100))
def test_fast_paths_follow_a_translation_and_units(problem, offset, power):
    (X, h), unit = problem, 10.0**power
    moved = own_centres(ModalClustering, (X + offset) * unit, h * unit) / unit - offset
    gaps = np.linalg.norm(moved - own_centres(ModalClustering, X, h), axis=1)
    assert np.mean(gaps > 1e-2 * h) <= 2 * (1 - contract(X))  # each fit has its own allowance


@every_clusterer
@seeded
@given(problems(), seeds)
def test_results_follow_the_order_of_the_rows(estimator, problem, seed):
    X, h = problem
    order = np.random.default_rng(seed).permutation(len(X))
    assert_same_centres(own_centres(estimator, X[order], h), own_centres(estimator, X, h)[order], h)


@seeded
@given(problems(sizes=(60, 2500)), seeds)
def test_modes_are_numbered_alike_in_any_order_of_the_rows(problem, seed):
    X, h = problem
    order = np.random.default_rng(seed).permutation(len(X))
    shuffled, plain = (ModalClustering(h).fit_predict(data) for data in (X[order], X))
    assert np.mean(shuffled == plain[order]) >= contract(X)


@every_clusterer
@seeded
@given(problems(), st.floats(-1e9, 1e9))
def test_results_follow_a_translation(estimator, problem, offset):
    X, h = problem
    X = X + offset - offset  # rounded as the moved rows are
    moved = own_centres(estimator, X + offset, h)
    assert_same_centres(moved - offset, own_centres(estimator, X, h), h)


@every_clusterer
@seeded
@given(problems(), st.integers(-100, 100))
def test_results_follow_the_units(estimator, problem, power):
    (X, h), unit = problem, 10.0**power
    scaled = own_centres(estimator, X * unit, h * unit)
    assert_same_centres(scaled / unit, own_centres(estimator, X, h), h)


@every_clusterer
@seeded
@given(problems(), seeds)
def test_results_follow_a_rotation(estimator, problem, seed):
    X, h = problem
    turn = ortho_group.rvs(X.shape[1], random_state=seed) if X.shape[1] > 1 else -np.eye(1)
    # Uneven, because MeanShift breaks a tie between equally full windows by their coordinates.
    weights = np.random.default_rng(seed).uniform(1, 2, len(X))
    turned = own_centres(estimator, X @ turn, h, weights)
    assert_same_centres(turned @ turn.T, own_centres(estimator, X, h, weights), h)


@every_clusterer
@seeded
@given(problems(), seeds)
def test_weights_equal_repeats(estimator, problem, seed):
    X, h = problem
    counts = np.r_[1, np.random.default_rng(seed).integers(0, 4, len(X) - 1)]
    weighted = np.repeat(own_centres(estimator, X, h, counts), counts, axis=0)
    assert_same_centres(weighted, own_centres(estimator, np.repeat(X, counts, axis=0), h), h)


@seeded
@given(problems(sizes=(60, 250)), kernels, st.integers(-100, 100), seeds)
def test_rule_and_density_follow_units_and_repeats(problem, kernel, power, seed):
    X, unit = problem[0], 10.0**power
    counts = np.random.default_rng(seed).integers(1, 4, len(X))
    scaled = KernelDensity(kernel=kernel).fit(X * unit, sample_weight=counts)
    plain = KernelDensity(kernel=kernel).fit(np.repeat(X, counts, axis=0))
    found = scaled.score_samples(X * unit) + X.shape[1] * np.log(unit)
    assert_allclose(found, plain.score_samples(X), rtol=0, atol=1e-8)
    assert_allclose(scaled.shift(X * unit) / unit, plain.shift(X), rtol=0, atol=1e-8)


def assert_nested(fine, coarse):
    """Each cluster of `fine` lies within one label of `coarse`."""
    pairs = np.unique(np.c_[fine, coarse][fine >= 0], axis=0)
    assert len(pairs) == len(np.unique(pairs[:, 0]))


@seeded
@given(problems(), st.lists(st.floats(0.001, 0.999), min_size=2, max_size=2))
def test_cuts_are_nested(problem, shares):
    (X, h), (low, high) = problem, sorted(shares)
    tree = ModalClustering(h).fit(X).tree_
    top, m = tree.heights[0], len(tree.modes)
    assert_nested(tree.cut(level=high * top), tree.cut(level=low * top))
    assert_nested(tree.level_set(high * top), tree.level_set(low * top))
    assert_nested(tree.cut(prominence=low), tree.cut(prominence=high))
    assert_nested(tree.cut(significance=3 * low), tree.cut(significance=3 * high))
    assert_nested(tree.cut(n_clusters=1 + int(high * m)), tree.cut(n_clusters=1 + int(low * m)))
