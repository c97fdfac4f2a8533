"""The papers' two mixtures, and gradient lines by SciPy."""

import numpy as np
from scipy.integrate import solve_ivp

from fastms import MixtureDensity

LINE = MixtureDensity([0.7, 0.3], [[0.0], [3.0]], [1.0, 0.3**2])
LINE_MODES, LINE_MINIMUM = np.array([[0.0], [2.997888]]), 2.136638
PLANE = MixtureDensity([0.7, 0.3], [[0.0, 0.0], [3.0, 0.0]], [[1.0, 1.0], [1.5**2, 0.5**2]])
PLANE_MODES, PLANE_SADDLE = np.array([[0.116159, 0], [2.749278, 0]]), np.array([2.333123, 0])
PLANE_STARTS = np.array([[1.8, -1], [-2, 1.5], [4.5, 0.8], [3, -1], [0.5, 2.5]])

FLOWS = ["gradient", "log_gradient", "level"]
SCHEMES = [
    ("mean_shift", None),
    *((flow, None) for flow in FLOWS),
    ("gradient", 1.0),
    ("log_gradient", 0.1),
    ("level", 2e-4),
    ("projection", 2e-4),
]


def velocity(density, flow, points):
    gradient = density.gradient(points)
    if flow == "log_gradient":
        return gradient / density.density(points)[:, None]
    return gradient / (gradient**2).sum(axis=1, keepdims=True) if flow == "level" else gradient


def exact_line(density, flow, start, times, method="DOP853"):
    def field(_, x):
        local = density.evaluate(x[None], 1)
        slope, height = local.gradient[0], np.exp(local.log_density[0])
        if flow == "level":
            return slope / (height * slope @ slope)
        return slope * height if flow == "gradient" else slope

    span = (0, times[-1])
    options = {"rtol": 1e-10, "atol": 1e-11, "first_step": 1e-6 * times[-1]}
    return solve_ivp(field, span, start, method, times, **options).y.T


def positions(lines, times):
    """Shape (lines, times, d)."""
    return np.stack([lines.at(t) for t in times], axis=1)


def plane_sample(n, seed=0):
    rng = np.random.default_rng(seed)
    parts = (rng.random(n) < PLANE.weights[1]).astype(int)
    return PLANE.means[parts] + np.sqrt(PLANE.covariances[parts]) * rng.normal(size=(n, 2))


def plane_starts(n, seed=0):
    return np.random.default_rng(seed).uniform([-2, -1.2], [5, 1.2], (n, 2))


def nearest_mode(points, modes=PLANE_MODES):
    return np.linalg.norm(points[:, None] - modes, axis=2).argmin(axis=1)


def random_mixture(seed, k=8, d=2):
    rng = np.random.default_rng(seed)
    roots = 0.6 * rng.normal(size=(k, d, d))
    covariances = roots @ roots.swapaxes(1, 2) + 0.05 * np.eye(d)
    return MixtureDensity(rng.uniform(1, 2, k), rng.uniform(-3.5, 3.5, (k, d)), covariances)
