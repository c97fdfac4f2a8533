"""The parts of the default rule, each against what it should measure."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import argrelmax, argrelmin

from fastms.bandwidth.rounding import grid_steps
from fastms.data.source import HeldSource
from fastms.densities.space import Space
from fastms.selection import chance, ties
from fastms.selection.coordinates import choose_coordinates
from fastms.selection.graph import pieces, shared_neighbour_graph
from fastms.selection.landmarks import Landmarks
from fastms.selection.linked import LinkedClusters
from fastms.selection.sketch import ROUGHNESS, sketch
from fastms.selection.spacing import Neighbourhoods
from fastms.selection.strength import group_quantiles, limits
from fastms.selection.valleys import ValleyTest
from tests.samples import column, ring


@pytest.fixture
def random():
    return np.random.default_rng(0)


def coordinates_of(X):
    return choose_coordinates(X, Space.plain(X.shape[1]))


def landmarks(X):
    return Landmarks(HeldSource(X), coordinates_of(X[:3000]))


def test_a_sketch_has_the_valley_of_the_direct_sums(random):
    x = np.append(random.normal(0, 2, 3000), random.normal(10, 2, 1500))
    sums = np.exp(-((np.linspace(-2, 12, 281)[:, None] - x) ** 2) / 2).sum(axis=1)
    fall = np.log(sums[argrelmax(sums)].min() / sums[argrelmin(sums)].item())
    found = sketch(column(x), np.zeros(len(x), np.int64), None, None)
    assert found.falls[found.errors.argmax()] == pytest.approx(fall - ROUGHNESS, abs=0.1)


def test_layers_do_not_see_each_other(random):
    X = random.uniform(0, 15, (300, 2))
    alone = sketch(X, np.zeros(300, np.int64), None, None)
    both = sketch(np.vstack([X, X + 1]), np.arange(2).repeat(300), None, None)
    assert_allclose(both.errors[: both.firsts[1]], alone.errors, atol=0.01)


def test_a_doubtful_mode_is_kept_among_many_sure_ones_but_not_alone():
    assert chance.judge(np.array([1.0]), -2).evidence < 0
    assert len(chance.judge(np.array([9.0] * 20 + [1.0, -9.0]), -9).modes) == 21


def test_landmarks_weigh_what_the_rows_do_and_hold_the_core_and_the_tail(random):
    X = column(random.lognormal(0, 2, 200_000))
    marks = landmarks(X)
    assert marks.weights.sum() == len(X)
    assert np.sum(marks.rows.points < 1) > 1000
    assert np.isin(np.sort(X[:, 0])[-50:], marks.rows.points).all()


def test_most_landmarks_stay_when_a_tenth_of_the_rows_go(random):
    X = random.normal(size=(50_000, 2))
    assert np.isin(landmarks(X).rows.points, landmarks(X[:45_000]).rows.points).mean() > 0.7


@pytest.mark.parametrize("filled", [1, 2, 3])
def test_the_dimension_that_points_fill(random, filled):
    X = random.random((5000, filled)) @ np.linalg.qr(random.normal(size=(6, filled)))[0].T
    assert Neighbourhoods(X, 10).dimension == pytest.approx(filled, rel=0.12)


def test_even_spacing_and_clumps(random):
    X, ones = random.random((3000, 2)), np.ones(6000)
    assert Neighbourhoods(ring(300, 1), 6).are_evenly_spaced
    assert not Neighbourhoods(X, 6).are_evenly_spaced
    assert not Neighbourhoods(X, 6).are_clumped(ones[:3000])
    assert Neighbourhoods(np.vstack([X, X + random.normal(0, 3e-3, X.shape)]), 6).are_clumped(ones)


def test_the_steps_of_rounded_columns(random):
    X = np.column_stack([random.integers(20, size=500) / 4, random.random(500), np.arange(500) % 2])
    assert_array_equal(grid_steps(X), [0.25, 0, 0])


def test_copies_throughout_add_no_evidence_but_one_outstanding_value_does(random):
    counts = np.append(np.full(499, 7.0), 7000)
    observation = ties.observation_weights(random.random((500, 2)), counts, np.ones(500))
    assert_array_equal(counts / observation, np.append(np.ones(499), 1000))


def test_columns_keep_one_unit_unless_their_spreads_are_unrelated(random):
    X = random.normal(size=(2000, 6))
    assert np.ptp(coordinates_of(X * [1, 2, 1, 3, 1, 2]).units) == 0
    units = 10.0 ** np.array([0, 3, -2, 1, 0, 4])
    assert_allclose(coordinates_of(X * units).units, units, rtol=0.05)


def test_pieces_do_not_cross_a_gap(random):
    sides = np.arange(1000) % 2
    near = Neighbourhoods(random.normal(size=(1000, 5)) + 5 * sides[:, None], 10)
    found = pieces(shared_neighbour_graph(near), 15)
    assert 10 < found.max() < 100
    assert len(np.unique(2 * found + sides)) == found.max() + 1


@pytest.mark.parametrize("gap", [0, 6])
def test_a_valley_is_seen_between_two_blobs_and_not_between_two_halves(random, gap):
    X, ones = random.normal(size=(1000, 20)), np.ones(1000)
    X[:500, 0] += gap
    side = X[:, 0] > gap / 2
    errors = ValleyTest(X, ones, ones, Neighbourhoods(X, 10), np.zeros(X.shape[1])).errors(
        side, ~side
    )
    assert errors > 8 if gap else errors < 2


@pytest.mark.parametrize("n_background", [0, 1000])
def test_a_background_is_told_from_a_tail(random, n_background):
    X = np.vstack([random.normal(size=(3000, 2)), random.uniform(-12, 12, (n_background, 2))])
    spacings = Neighbourhoods(X, 6).gaps[:, -1]
    found = limits(np.zeros(len(X), np.int64), spacings, np.ones(len(X)), 2.0)
    assert np.isfinite(found.background) == bool(n_background)


def test_weighted_quantiles_of_groups():
    labels, values = np.array([0, 1, 0, 1, 0]), np.array([3.0, 9, 1, 7, 2])
    assert_array_equal(group_quantiles(labels, values, np.array([5.0, 1, 1, 3, 1]), 0.5), [3, 7])


def test_a_faint_cluster_merges_only_across_a_doubtful_link():
    chain = LinkedClusters(np.arange(3), np.array([[0, 1], [1, 2]]), np.array([3.5, 9.0]))
    labels = chain.without(np.array([True, False, True]), 5).labels
    assert labels[0] == labels[1] != labels[2]
