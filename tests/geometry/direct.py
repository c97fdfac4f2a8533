"""Direct float64 sums on the sphere and between walls, and samples that straddle their seams."""

from itertools import product

import numpy as np
from scipy.integrate import quad
from scipy.special import gammaln, ive

from tests import reference

RADIUS = 6371.0088


def unit(X):
    return X / np.linalg.norm(X, axis=1, keepdims=True)


def from_degrees(X):
    lon, lat = np.radians(X).T
    return np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])


def to_degrees(U):
    return np.degrees(np.column_stack([np.arctan2(U[:, 1], U[:, 0]), np.arcsin(unit(U)[:, 2])]))


def places(n, spread=0.05, seed=0):
    """Groups on the date line, on the north pole, and two that overlap."""
    rng = np.random.default_rng(seed)
    centres = from_degrees(np.array([[180, 10], [0, 90], [20, -30], [31, -30]]))
    return to_degrees(centres[np.arange(n) % 4] + spread * rng.normal(size=(n, 3)))


def _log_integral(d, h, kernel):
    if (power := reference.POWERS[kernel]) is None:
        return d / 2 * np.log(2 * np.pi) + np.log(ive(d / 2 - 1, h**-2)) + (d - 2) * np.log(h)
    along = quad(
        lambda t: (1 - (2 * np.sin(t / 2) / h) ** 2) ** power * np.sin(t) ** (d - 2),
        0,
        2 * np.arcsin(min(h / 2, 1)),
        epsabs=0,
    )[0]
    return np.log(2 * along) + (d - 1) / 2 * np.log(np.pi) - gammaln((d - 1) / 2)


def on_sphere(U, Q, h, kernel="gaussian", weights=None, scales=None):
    """The log density at unit vectors; von Mises and Fisher's for the Gaussian."""
    w = np.ones(len(U)) if weights is None else weights
    widths, places = np.unique(h * (np.ones(len(U)) if scales is None else scales), False, True)
    norms = np.array([_log_integral(U.shape[1], each, kernel) for each in widths])[places]
    squares = reference.cdist(Q, U, "sqeuclidean") / widths[places] ** 2
    with np.errstate(divide="ignore"):
        power = reference.POWERS[kernel]
        logs = -squares / 2 if power is None else power * np.log(np.clip(1 - squares, 0, 1))
    return reference.logsumexp(logs - norms, axis=1, b=w / w.sum())


def climb_on_sphere(U, starts, h, kernel="gaussian", scales=None):
    points, rows = starts.copy(), np.arange(len(starts))
    s = np.ones(len(U)) if scales is None else scales
    distinct, places = np.unique(s, return_inverse=True)
    w = -np.array([_log_integral(U.shape[1], h * each, kernel) for each in distinct])[places]
    w = np.exp(w - w.max()) / s**2
    while len(rows):
        squares = reference.cdist(points[rows], U, "sqeuclidean") / (h * s) ** 2
        means = unit(reference._step_weights(squares, w, reference.POWERS[kernel]) @ U)
        moving = np.linalg.norm(means - points[rows], axis=1) > 1e-7 * h
        points[rows], rows = means, rows[moving]
    return points


def tiled(X, period=None, bounds=None, turns=1):
    """The rows and all their copies within some turns, tile by tile."""
    d, options = X.shape[1], []
    for column, length, ends in zip(X.T, period or [None] * d, bounds or [None] * d, strict=True):
        steps = range(-turns, turns + 1)
        if length:
            options.append([column % length + k * length for k in steps])
        elif ends and None not in ends:
            twice = 2 * (ends[1] - ends[0])
            mirrored = [2 * ends[0] - column + k * twice for k in [*steps, turns + 1]]
            options.append([column + k * twice for k in steps] + mirrored)
        else:
            options.append([column] + [2 * end - column for end in ends or [] if end is not None])
    return np.vstack([np.column_stack(columns) for columns in product(*options)])


def between_walls(X, Q, h, kernel="gaussian", weights=None, scales=None, turns=1, **walls):
    rows = tiled(X, **walls, turns=turns)
    count = len(rows) // len(X)
    weights, scales = (None if a is None else np.tile(a, count) for a in (weights, scales))
    found = reference.values(rows, Q, h, kernel, weights, scales)
    return reference.Values(
        found.log_density + np.log(count),
        count * found.gradient,
        count * found.hessian,
        found.shift,
    )
