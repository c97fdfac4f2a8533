import pickle
from collections import defaultdict
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import KDTree
from sklearn.exceptions import ConvergenceWarning

from fastms import KernelDensity, Local, MixtureDensity, ridges
from fastms.core import tuning
from fastms.densities.adapter import NEEDED
from fastms.densities.frame import Frame
from tests.flow.ridge_examples import SHAPES, circle, direct_ridges, noisy

pytestmark = pytest.mark.filterwarnings("error")
BENT = MixtureDensity([2, 1], [[0, 0], [4, 1]], [[[4, 0], [0, 0.3]], [[1, 0.8], [0.8, 1]]])


def ridges_of(X, bandwidth=0.08, **parameters):
    return ridges(KernelDensity(bandwidth, **parameters).fit(X), X)


def is_closed(curve):
    return (curve[0] == curve[-1]).all()


def meetings(curves):
    """How many ends of curves lie at each place that has any, in rising order."""
    ends = np.vstack([curve[[0, -1]] for curve in curves])
    return sorted(np.unique(ends, axis=0, return_counts=True)[1])


def assert_on_ridges(density, found, tolerance):
    """By the definition, from the density's public methods."""
    points = found.points[found.converged]
    f = density.density(points)[:, None]
    slopes = density.gradient(points) / f
    values, axes = np.linalg.eigh(
        density.hessian(points) / f[:, None] - slopes[:, None] * slopes[..., None]
    )
    across = points.shape[1] - found.dimension
    offsets = np.einsum("nij,ni->nj", axes, slopes)[:, :across] / values[:, :across]
    assert np.abs(offsets).max() < tolerance * density.length_scale
    assert_allclose(found.strengths[found.converged], -values[:, across - 1] * f[:, 0], rtol=0.01)


@pytest.mark.parametrize("shape", ["ring", "spiral", "crossing", "helix"])
@pytest.mark.parametrize("exact", [False, True])
def test_ends_and_strengths_are_those_of_the_plain_iteration(shape, exact):
    X = noisy(shape)
    found = ridges_of(X, exact=exact)
    ends, strengths = direct_ridges(X, 0.08, X[::10])
    gaps = np.linalg.norm(found.points[::10] - ends, axis=1) / 0.08
    assert found.converged.mean() > 0.999
    assert np.median(gaps) < 1e-4 and np.quantile(gaps, 0.99) < 0.01
    assert_allclose(found.strengths[::10][gaps < 0.01], strengths[gaps < 0.01], rtol=0.01)


@pytest.mark.parametrize(("d", "dimension"), [(1, 0), (3, 0), (3, 2), (4, 2), (8, 1), (20, 1)])
def test_any_dimension_with_weights(d, dimension):
    rng = np.random.default_rng(d)
    X = rng.normal(size=(500, d)) * np.where(np.arange(d) < dimension, 2, 0.3)
    weights = rng.integers(1, 4, len(X))
    density = KernelDensity(1.0).fit(X, sample_weight=weights)
    found = ridges(density, X[:50], dimension)
    assert found.converged.all()
    assert_allclose(found.points, direct_ridges(X, 1, X[:50], dimension, weights)[0], atol=0.005)
    assert_on_ridges(density, found, 1e-4)


@pytest.mark.parametrize(
    "parameters",
    [
        {"bandwidth": [0.06, 0.15]},
        {"bandwidth": [[0.01, 0.006], [0.006, 0.01]]},
        {"bandwidth": 0.25, "kernel": "triweight"},
        {"bandwidth": 0.22, "kernel": "biweight"},
    ],
)
def test_other_kernels_and_bandwidths_find_the_ring(parameters):
    density = KernelDensity(**parameters, exact=True).fit(X := noisy("ring", 1500))
    found = ridges(density, X)
    assert found.converged.mean() > 0.97
    assert_on_ridges(density, found, 1e-3)
    (curve,) = found.curves()
    assert is_closed(curve)


def test_rows_with_scales_give_their_ring():
    X = np.vstack([noisy("ring", background=500), [[9, 9]]])
    scales = np.r_[np.random.default_rng(0).uniform(0.8, 1.3, len(X) - 1), 0.05]
    density = KernelDensity(0.08, exact=True).fit(X, sample_scale=scales)
    found = ridges(density, X[:-1])
    assert found.converged.mean() > 0.99
    assert_on_ridges(density, found, 1e-3)
    assert meetings(found.curves()) == [2]


@pytest.mark.parametrize("own", [False, True])
def test_mixture_and_own_density(own):
    density = SimpleNamespace(**{name: getattr(BENT, name) for name in NEEDED}) if own else BENT
    found = ridges(density, np.random.default_rng(0).normal([1, 0], [2, 0.5], (300, 2)))
    assert found.converged.mean() > 0.98
    assert_on_ridges(BENT, found, 1e-3)


def test_ridge_of_a_normal_density_is_its_long_axis():
    starts = np.random.default_rng(0).normal(0, 30, (100, 2))
    found = ridges(MixtureDensity([1], [[0, 0]], [[[2, 1], [1, 2]]]), starts)
    assert_allclose(found.points, starts.mean(axis=1, keepdims=True).repeat(2, 1), atol=1e-6)


@pytest.mark.parametrize("background", [0, 3000])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ("ring", [2]),
        ("spiral", [1, 1]),
        ("helix", [1, 1]),
        ("crossing", [1, 1, 1, 1, 4]),
        ("tee", [1, 1, 1, 3]),
        ("eight", [4]),
        ("parallels", [1, 1, 1, 1]),
    ],
)
def test_curves_have_the_shape_of_the_data(shape, expected, seed, background):
    curves = ridges_of(noisy(shape, background=background, seed=seed)).curves()
    assert meetings(curves) == expected
    truth, vertices = SHAPES[shape](np.arange(2000) / 2000), np.vstack(curves)
    assert np.quantile(KDTree(truth).query(vertices)[0], 0.9) < 0.03
    assert KDTree(vertices).query(truth)[0].max() < 0.15
    lengths = [np.linalg.norm(np.diff(curve, axis=0), axis=1).sum() for curve in curves]
    assert lengths == sorted(lengths, reverse=True)


def test_vertices_of_the_ring_go_round_once():
    (curve,) = ridges_of(noisy("ring")).curves()
    turns = np.diff(np.unwrap(np.arctan2(*curve.T)))
    assert_allclose(abs(turns.sum()), 2 * np.pi)
    assert_allclose(np.abs(turns).sum(), 2 * np.pi)


def test_background_is_weak_and_can_be_kept():
    found = ridges_of(noisy("ring", background=3000))
    off = np.abs(np.linalg.norm(found.points, axis=1) - 1)
    assert found.strong[off < 0.02].mean() > 0.999 and not found.strong[off > 0.2].any()
    assert len(found.curves(min_strength=0)) > 20
    assert found.curves(min_strength=1.01 * found.strengths.max()) == []


def test_dense_web_has_no_long_link_and_no_doubled_curve():
    curves = ridges_of(np.random.default_rng(0).uniform(0, 4, (5000, 2))).curves(min_strength=0)
    steps = [np.linalg.norm(np.diff(curve, axis=0), axis=1) / 0.08 for curve in curves]
    assert len(curves) > 50 and np.concatenate(steps).max() < 10
    around = defaultdict(list)
    for curve, lengths in zip(curves, steps, strict=True):
        around[frozenset(map(tuple, curve[[0, -1]]))].append(lengths.sum())
    assert all(sum(pair) > 10 for pair in around.values() if len(pair) > 1)


def test_quiet_road_beside_a_busy_one_is_kept():
    X = np.vstack([noisy("ring", 50_000), 0.5 * noisy("ring", 1000, noise=0.1)])
    assert meetings(ridges_of(X).curves()) == [2, 2]


@pytest.mark.parametrize(("scale", "offset"), [(1e-200, 0), (1e200, 0), (1, 1e7)])
def test_units_and_offsets_do_not_matter(scale, offset):
    X = noisy("tee", 1000)
    found, expected = ridges_of(X * scale + offset, 0.08 * scale), ridges_of(X)
    assert_allclose((found.points - offset) / scale, expected.points, atol=1e-5)
    assert meetings(found.curves()) == meetings(expected.curves())


def test_starts_with_no_ridge_are_marked():
    outside = ridges(KernelDensity(0.3, "triweight").fit(noisy("ring")), [[9.0, 9.0]])
    valley = ridges(MixtureDensity([1, 1], [-3, 3], [1, 1]), [[0.0]], dimension=0)
    assert_allclose(outside.points, [[9, 9]])
    assert outside.curves() == outside.curves(0) == []
    for found in outside, valley:
        assert not (found.converged.any() or found.strengths.any() or found.strong.any())


@pytest.mark.parametrize("n", [1, 2, 50])
def test_points_at_one_place_make_no_curve(n):
    assert ridges(BENT, np.zeros((n, 2))).curves() == []


def test_too_few_steps_warn():
    with pytest.warns(ConvergenceWarning, match="1 of 1 points .* max_iter=1 "):
        assert not ridges(BENT, [[1.0, 1.0]], max_iter=1).converged.any()


def test_threads_change_no_bit():
    X = noisy("spiral", 20_000, background=2000)
    one, two = ridges_of(X, n_jobs=1), ridges_of(X, n_jobs=2)
    assert pickle.dumps(one) == pickle.dumps(two)


def test_batches_do_not_matter(monkeypatch):
    X = noisy("ring", 300)
    expected = ridges_of(X)
    monkeypatch.setattr(tuning, "RIDGE_VALUES", 256)
    found = ridges_of(X)
    assert_allclose(found.points, expected.points, atol=1e-9)
    assert_array_equal(found.strong, expected.strong)


class Sphere(Frame):
    """About the origin of the user's coordinates, with radius 1 there."""

    dimension = 2

    def wrap(self, standard):
        return standard / np.linalg.norm(standard * self.scale, axis=1, keepdims=True)

    def tangential(self, standard, local):
        up = standard * self.scale
        outward = up[:, :, None] * up[:, None]
        along = np.eye(3) - outward
        bending = np.vecdot(up, local.gradient)[:, None, None] * self.scale[0]
        hessian = along @ local.hessian @ along - bending * along + 1e4 * outward
        shift, gradient = np.matvec(along, local.shift), np.matvec(along, local.gradient)
        return Local(local.log_density, shift, gradient, hessian)


def test_ridges_keep_to_the_space_of_the_frame():
    X = np.c_[0.8 * circle(np.arange(400) / 400), np.full(400, 0.6)]
    density = KernelDensity(0.1).fit(X)
    estimate = density.standardised()
    estimate.frame = Sphere(estimate.frame.origin, estimate.frame.scale)
    starts = X + np.random.default_rng(0).normal(0, 0.05, X.shape)
    starts /= np.linalg.norm(starts, axis=1, keepdims=True)
    found = ridges(density, starts)
    assert_allclose(np.linalg.norm(found.points, axis=1), 1)
    # By symmetry, the ridge is the highest parallel.
    heights = np.linspace(0.55, 0.65, 10_001)
    meridian = np.c_[np.sqrt(1 - heights**2), 0 * heights, heights]
    highest = heights[KernelDensity(0.1, exact=True).fit(X).density(meridian).argmax()]
    assert_allclose(found.points[:, 2], highest, atol=2e-5)
    assert meetings(found.curves()) == [2]
    with pytest.raises(ValueError, match="less than the density's, 2"):
        ridges(density, starts, 2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ridges(BENT, [[0, 0]], 2), "less than the density's, 2"),
        (lambda: ridges(BENT, [[0, 0]], -1), "dimension must be an integer"),
        (lambda: ridges(BENT, [[0, 0]], max_iter=0), "max_iter must be"),
        (lambda: ridges(BENT, [[0, 0, 0]]), "starts has 3 features"),
        (lambda: ridges(BENT, [[0, np.nan]]), "NaN"),
        (lambda: ridges_of(noisy("ring", 50), kernel="epanechnikov"), "another kernel"),
        (lambda: ridges(BENT, [[0, 0]], 0).curves(), "dimension 1"),
        (lambda: ridges(BENT, [[0, 0]]).curves(-1), "min_strength must be"),
        (lambda: ridges(BENT, [[0, 0]]).curves(np.nan), "min_strength must be"),
    ],
)
def test_bad_input_is_refused_with_its_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()
