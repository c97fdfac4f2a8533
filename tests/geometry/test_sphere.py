import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastms
from fastms import KernelDensity, ModalClustering
from fastms.densities.spaces import check_space
from tests.geometry import direct
from tests.geometry.direct import RADIUS, from_degrees, places, to_degrees, unit
from tests.reference import POWERS


def everywhere(n):
    return to_degrees(np.random.default_rng(1).normal(size=(n, 3)))


@pytest.mark.parametrize("scaled", [False, True])
@pytest.mark.parametrize("kernel", POWERS)
@pytest.mark.parametrize(
    ("n", "km", "exact"), [(300, 9000, True), (300, 200, True), (30_000, 400, False)]
)
def test_geographic_density_is_the_direct_sum(n, km, exact, kernel, scaled):
    rng, X = np.random.default_rng(0), places(n)
    weights, scales = rng.random(n), rng.choice([1, 1.3, 2.5], n) if scaled else None
    Q = np.vstack([X[:500], everywhere(200)])
    kde = KernelDensity(km, kernel, exact, metric="geographic").fit(X, None, weights, scales)
    expected = direct.on_sphere(
        from_degrees(X), from_degrees(Q), km / RADIUS, kernel, weights, scales
    )
    assert_allclose(kde.score_samples(Q), expected - 2 * np.log(RADIUS), 0, 1e-9 if exact else 1e-4)


@pytest.mark.parametrize(("d", "h"), [(2, 0.3), (5, 2.0), (384, 0.05), (384, 0.01)])
def test_cosine_density_is_the_direct_sum_whatever_the_lengths(d, h):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, d)) + 1
    kde = KernelDensity(h, metric="cosine").fit(X * 10 ** rng.uniform(-200, 200, (200, 1)))
    assert_allclose(
        kde.score_samples(X + 0.1), direct.on_sphere(unit(X), unit(X + 0.1), h), 0, 1e-8
    )


def test_haversine_is_geographic_in_radians_with_latitude_first():
    X = places(200)
    on_earth = KernelDensity(300, metric="geographic").fit(X).density(X)
    R = np.radians(X[:, ::-1])
    assert_allclose(
        KernelDensity(300 / RADIUS, metric="haversine").fit(R).density(R), on_earth * RADIUS**2
    )


@pytest.mark.parametrize("metric", ["geographic", "haversine", "cosine"])
def test_derivatives_are_by_the_users_coordinates(metric):
    X = places(400, 0.2)
    X = X[X[:, 1] < 85]
    X, h, step = {
        "geographic": (X, 1500, 1e-4),
        "haversine": (np.radians(X[:, ::-1]), 0.25, 1e-6),
        "cosine": (3 * from_degrees(X), 0.25, 1e-5),
    }[metric]
    kde, Q = KernelDensity(h, metric=metric).fit(X), X[:20]
    for lower, higher in (kde.density, kde.gradient), (kde.gradient, kde.hessian):
        slopes = [(lower(Q + e) - lower(Q - e)) / (2 * step) for e in step * np.eye(X.shape[1])]
        assert_allclose(np.stack(slopes, -1), higher(Q), atol=1e-6 * np.abs(higher(Q)).max())
    assert (kde.density(Q + kde.shift(Q)) > kde.density(Q)).all()


@pytest.mark.parametrize(
    ("n", "km", "kernel", "scaled"),
    [
        *(
            (n, km, "gaussian", False)
            for n, km in [(200, 150), (4000, 25), (4000, 60), (10_000, 200), (5000, 3000)]
        ),
        (4000, 150, "gaussian", True),
        (2000, 500, "biweight", False),
        (2000, 500, "epanechnikov", False),
    ],
)
def test_rows_reach_the_modes_of_plain_mean_shift(n, km, kernel, scaled):
    X = places(n, 0.05 if km < 1000 else 0.5)
    scales = np.random.default_rng(0).choice([1, 2.0], n) if scaled else None
    model = ModalClustering(km, kernel, metric="geographic").fit(X, sample_scale=scales)
    U, h = from_degrees(X), km / RADIUS
    ends = direct.climb_on_sphere(U, U[:100], h, kernel, scales)
    gaps = np.linalg.norm(from_degrees(model.modes_)[model.basins_[:100]] - ends, axis=1)
    assert gaps.max() < 0.01 * h
    assert_array_equal(model.predict(X[:500]), model.labels_[:500])
    assert_allclose(model.tree_.sizes, np.bincount(model.basins_))


def test_clusters_cross_the_date_line_and_the_pole():
    model = ModalClustering(200, metric="geographic", n_clusters=4).fit(places(2000, 0.03))
    labels = model.labels_.reshape(-1, 4)
    assert (labels[:, :2] == labels[0, :2]).all()
    assert len(set(labels[0])) == 4


@pytest.mark.parametrize("d", [3, 200])
def test_cosine_clusters_and_their_saddles_lie_on_the_sphere(d):
    rng = np.random.default_rng(0)
    centre = unit(rng.normal(size=(1, d)))
    X = np.repeat([1, -1], 200)[:, None] * centre + rng.normal(size=(400, d)) * 0.2 / d**0.5
    model = ModalClustering(0.3, metric="cosine").fit(X)
    assert_array_equal(model.labels_ == model.labels_[0], np.arange(400) < 200)
    ends = direct.climb_on_sphere(unit(X), unit(X[[0, -1]]), 0.3)
    assert_allclose(model.modes_[model.labels_[[0, -1]]], ends, atol=1e-6)
    saddle = model.tree_.saddles[1:]
    assert_allclose(np.linalg.norm(saddle), 1)
    assert abs(saddle @ centre.T) < 0.1
    assert_allclose(
        model.tree_.log_saddle_heights[1:], direct.on_sphere(unit(X), saddle, 0.3), atol=1e-6
    )


def test_a_saddle_on_the_date_line_is_stationary():
    model = ModalClustering(150, metric="geographic").fit(
        [[178, 60], [-176, 60.0]] * np.array([1, 1])
    )
    assert_allclose(model.tree_.saddles[1, 0], -179, atol=1e-5)
    assert_allclose(model.density_.shift(model.tree_.saddles[1:]), 0, atol=1e-6)


@pytest.mark.parametrize(
    ("flow", "step"),
    [
        ("mean_shift", None),
        ("log_gradient", None),
        ("gradient", None),
        ("level", None),
        ("log_gradient", 1e4),
        ("projection", 3e-8),
    ],
)
def test_lines_end_at_the_modes(flow, step):
    X = places(200, 0.02)
    model = ModalClustering(250, metric="geographic").fit(X)
    lines = fastms.gradient_lines(model.density_, X[:12], flow, step)
    lines = pickle.loads(pickle.dumps(lines))
    assert_allclose(
        from_degrees(lines.ends), from_degrees(model.modes_[model.basins_[:12]]), atol=1e-6
    )
    assert_allclose(lines.at(0), X[:12])
    for line in range(12):
        assert (np.diff(model.density_.score_samples(lines.curve(line))) > -1e-7).all()


@pytest.mark.parametrize("km", [300, 1500])
def test_a_ridge_runs_round_the_globe_through_both_poles(km):
    rng = np.random.default_rng(0)
    angles = np.linspace(0, 2 * np.pi, 3000)
    X = to_degrees(np.column_stack([np.cos(angles), rng.normal(0, 0.03, 3000), np.sin(angles)]))
    found = fastms.ridges(KernelDensity(km, metric="geographic").fit(X), X)
    assert found.converged.all()
    assert np.abs(from_degrees(found.points)[:, 1]).max() < 0.015
    (curve,) = found.curves()
    assert_array_equal(curve[0], curve[-1])


@pytest.mark.parametrize("move", [fastms.climb_to_level, fastms.project_to_level])
def test_levels_around_one_place_are_reached_along_great_circles(move):
    kde = KernelDensity(1500, metric="geographic").fit([[0, 90.0]])
    moved = move(kde, [[170, 85], [-40, 30.0]], kde.density([[0, 70]])[0])
    assert_allclose(moved, [[170, 70], [-40, 70]], atol=1e-4)


@pytest.mark.parametrize(
    ("options", "X"),
    [
        ({"metric": "geographic"}, places(20)),
        ({"metric": "cosine"}, from_degrees(places(20))),
        ({"period": [24, None]}, np.array([[23.9, 1], [0.1, 2]])),
        ({}, places(20)),
    ],
)
def test_unembed_undoes_embed(options, X):
    space = check_space(X.shape[1], **options)
    assert space.dimension == 2
    assert_allclose(space.unembed(space.embed(X)), X)
