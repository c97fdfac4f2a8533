"""The projection against brute force, where no contour can be traced."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastms import KernelDensity, MixtureDensity, project_to_level
from tests.flow.examples import random_mixture

pytestmark = pytest.mark.filterwarnings("error")


def landed(density, points, log_level, n_steps):
    for _ in range(n_steps):
        local = density.evaluate(points, 1)
        gaps = np.nan_to_num(log_level - local.log_density, posinf=0)
        moves = local.gradient * (gaps / ((local.gradient**2).sum(axis=1) + 1e-30))[:, None]
        points = points + moves / np.maximum(np.linalg.norm(moves, axis=1) / 0.3, 1)[:, None]
    return points, np.abs(density.score_samples(points) - log_level) < 1e-7


def least_distances(density, points, log_level, cloud, n_starts=40):
    """Cover the level with a cloud, and let the nearest of its points creep nearer along it."""
    cloud, on_level = landed(density, cloud, log_level, 14)
    cloud = cloud[on_level]
    order = np.linalg.norm(cloud - points[:, None], axis=2).argsort(axis=1)[:, :n_starts]
    feet, origins = cloud[order.ravel()], points.repeat(n_starts, axis=0)
    paces = np.full((len(feet), 1), 0.3)
    for _ in range(40):
        normals, ways = density.evaluate(feet, 1).gradient, origins - feet
        ways -= normals * ((normals * ways).sum(axis=1) / (normals**2).sum(axis=1))[:, None]
        trials, nearer = landed(density, feet + paces * ways, log_level, 4)
        nearer &= np.linalg.norm(trials - origins, axis=1) < np.linalg.norm(feet - origins, axis=1)
        feet[nearer] = trials[nearer]
        paces *= np.where(nearer, 1.4, 0.4)[:, None]
    return np.linalg.norm(feet - origins, axis=1).reshape(-1, n_starts).min(axis=1)


def assert_nearest(density, points, log_level, rng, slack):
    cloud = rng.choice(points, 10_000)
    cloud += rng.normal(size=cloud.shape) * rng.uniform(0, 1.2, (len(cloud), 1))
    moved = project_to_level(density, points, log_level=log_level)
    assert_allclose(density.score_samples(moved), log_level, 0, 1e-6)
    found = np.linalg.norm(moved - points, axis=1)
    assert (found <= (1 + slack) * least_distances(density, points, log_level, cloud)).all()


@pytest.mark.parametrize("kernel", ["gaussian", "biweight", "epanechnikov"])
@pytest.mark.parametrize("d", [3, 5])
def test_a_lower_level_of_a_rough_estimate_has_no_nearer_point(kernel, d):
    rng = np.random.default_rng(d)
    X = rng.normal(size=(150, d))
    bandwidth = 0.1 * d if kernel == "gaussian" else np.linspace(0.7, 1.5, d) * (0.8 + 0.15 * d)
    kde = KernelDensity(bandwidth, kernel).fit(X)
    log_level = kde.score_samples(X).min() - 0.5
    assert_nearest(kde, X[:60] + 0.01, log_level, rng, 2e-3 if kernel == "epanechnikov" else 1e-5)


@pytest.mark.parametrize("d", [3, 5])
@pytest.mark.parametrize("fall", [0.5, 3])
def test_a_higher_level_of_a_mixture_has_no_nearer_point(d, fall):
    rng, drawn = np.random.default_rng(d), random_mixture(d, 8, d)
    mixture = MixtureDensity(drawn.weights, drawn.means / 2, drawn.covariances)
    heights = mixture.score_samples(mixture.means)
    points = rng.normal(size=(400, d)) * 2.5
    # So far below the passes, a point's component holds every hill.
    points = points[mixture.score_samples(points) < heights.min() - 6][:60]
    assert_nearest(mixture, points, heights.max() - fall, rng, 1e-5)


def test_the_nearest_point_of_a_crease_is_exact():
    kde = KernelDensity(1.0, "epanechnikov").fit([[-0.6, 0, 0], [0.6, 0, 0]])
    # The first kernel's rim creases this level along the circle x = 0.2, y² + z² = 0.6².
    foot = np.array([[0.2, 0.36, 0.48]])
    moved = project_to_level(kde, [[0.24, 0.24, 0.32]], kde.density(foot))
    assert_allclose(moved, foot, atol=1e-6)
