"""Gradient lines of an Epanechnikov estimate, in the user's coordinates and over all rows."""

import math

import numpy as np
from scipy.optimize import brentq

STRIDE = 2e-3  # in bandwidths; a rim that is crossed twice within one goes unseen


def as_matrix(bandwidth, d):
    return np.array(bandwidth) if np.ndim(bandwidth) == 2 else np.diag(np.full(d, bandwidth) ** 2.0)


def lengths(vectors, bandwidth):
    """In bandwidths."""
    precision = np.linalg.inv(as_matrix(bandwidth, vectors.shape[-1]))
    return np.sqrt(((vectors @ precision) * vectors).sum(axis=-1))


def line_up(X, weights, bandwidth, start):
    """Points of the line, and their times in each flow. A window gives a linear equation."""
    d = X.shape[1]
    H = as_matrix(bandwidth, d)
    precision = np.linalg.inv(H)
    rates, axes = np.linalg.eigh(precision)
    volume = math.pi ** (d / 2) / math.gamma(d / 2 + 2) * math.sqrt(np.linalg.det(H))
    w = weights / weights.sum() / volume

    def rests(x, rows=slice(None)):
        return 1 - np.einsum("...i,...i", (X[rows] - x) @ precision, X[rows] - x)

    def at(s):
        return mean + axes @ (np.exp(-rates * s) * ((x - mean) @ axes))

    x, inside = start, rests(start) >= 0
    points, times = [x], [np.zeros(3)]
    while True:
        mass = w @ inside
        mean = (w * inside) @ X / mass
        if lengths(x - mean, H) < 1e-8:
            flows = dict(zip(["gradient", "log_gradient", "level"], np.array(times).T, strict=True))
            return np.array(points), flows
        velocity = precision @ (mean - x)
        speed, turn = lengths(velocity, H), lengths(precision @ velocity, H)
        s, crossed = min(STRIDE / speed, math.sqrt(STRIDE / turn) / 3), None
        for row in np.flatnonzero((rests(at(s)) >= 0) != inside):
            if (rests(at(s), row) >= 0) != inside[row]:
                early = (rests(x, row) >= 0) != inside[row]
                s = 0 if early else brentq(lambda s, i=row: rests(at(s), i), 0, s, xtol=1e-15)
                crossed = row
        f = [(w * inside) @ rests(at(share * s)) for share in (0, 0.5, 1)]
        spent = s / (2 * mass) * np.array([1, (f[0] + 4 * f[1] + f[2]) / 6, 0])
        x = at(s)
        points.append(x)
        times.append(times[-1] + spent + [0, 0, f[2] - f[0]])
        if crossed is not None:
            inside[crossed] = ~inside[crossed]


def ends_down(X, weights, bandwidth, starts, sums, stride, most_length):
    """Where tiny straight steps bring Σ w (1 − u²)₊ down to `sums`, or NaN. They zigzag on rims."""
    precision = np.linalg.inv(as_matrix(bandwidth, X.shape[1]))
    points, going = starts.copy(), np.arange(len(starts))
    for _ in range(int(most_length / stride)):
        offsets = X - points[going, None]
        pulls = offsets @ precision
        rests = 1 - np.einsum("kni,kni->kn", pulls, offsets)
        above = rests.clip(0) @ weights > sums[going]
        slopes = np.einsum("kn,kni->ki", (rests >= 0) * weights, pulls)[above]
        going = going[above]
        if not len(going):
            break
        points[going] -= stride * slopes / np.linalg.norm(slopes, axis=1, keepdims=True)
    points[going] = np.nan
    return points
