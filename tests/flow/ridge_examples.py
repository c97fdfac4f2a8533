"""Noisy curves of known shape, and subspace-constrained mean shift by its definition."""

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import softmax


def segments(*ends):
    def trace(t):
        table = np.array(ends, float)
        start, end = table[(t * len(ends)).astype(int)].swapaxes(0, 1)
        return start + (t * len(ends) % 1)[:, None] * (end - start)

    return trace


def circle(t):
    return np.c_[np.cos(2 * np.pi * t), np.sin(2 * np.pi * t)]


def spiral(t):
    radii = np.sqrt(0.09 + 2.16 * t)  # from 0.3 to 1.5, at a nearly even pace
    return radii[:, None] * circle(radii / 0.6)


# Each maps [0, 1) onto its curves.
SHAPES = {
    "ring": circle,
    "spiral": spiral,
    "crossing": segments([(-1, -1), (1, 1)], [(-1, 1), (1, -1)]),
    "tee": segments([(-1, 1), (0, 1)], [(0, 1), (1, 1)], [(0, 1), (0, -0.2)]),
    "parallels": segments([(-1, 0), (1, 0)], [(-1, 0.4), (1, 0.4)]),
    "eight": lambda t: np.c_[1.4 * circle(t)[:, 0], 0.7 * circle(2 * t)[:, 1]],
    "helix": lambda t: np.c_[circle(2 * t), 2 * t],
}


def noisy(shape, n=3000, noise=0.05, background=0, seed=0):
    """n points about a shape, and then `background` points that are uniform around it."""
    rng = np.random.default_rng(seed)
    X = SHAPES[shape](rng.random(n))
    X += rng.normal(0, noise, X.shape)
    return np.vstack([X, rng.uniform(-2, 2, (background, X.shape[1]))])


def direct_ridges(X, sigma, starts, dimension=1, weights=None):
    """The plain iteration's ends, and the strengths there."""
    X, points, (n, d) = X / sigma, starts / sigma, X.shape
    weights = np.ones(n) if weights is None else weights
    strengths, rows = np.zeros(len(points)), np.arange(len(points))
    for _ in range(5000):
        logs = np.log(weights / weights.sum()) - cdist(points[rows], X, "sqeuclidean") / 2
        shares = softmax(logs, axis=1)
        means = shares @ X
        squares = (shares @ (X[:, :, None] * X[:, None]).reshape(n, -1)).reshape(-1, d, d)
        values, axes = np.linalg.eigh(squares - means[:, :, None] * means[:, None] - np.eye(d))
        across = axes[..., : d - dimension]
        moves = np.einsum("nij,nkj,nk->ni", across, across, means - points[rows])
        heights = np.exp(logs).sum(axis=1) / (2 * np.pi) ** (d / 2)
        strengths[rows] = -values[:, d - dimension - 1] * heights
        points[rows] += moves
        if not len(rows := rows[np.linalg.norm(moves, axis=1) > 1e-9]):
            break
    return points * sigma, strengths / sigma ** (d + 2)
