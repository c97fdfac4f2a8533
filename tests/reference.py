"""Direct float64 forms of the sums and the climbs, against which every fast path is tested."""

import math
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import logsumexp

POWERS = {"gaussian": None, "epanechnikov": 1, "biweight": 2, "triweight": 3}


class Values(NamedTuple):
    log_density: np.ndarray
    gradient: np.ndarray
    hessian: np.ndarray
    shift: np.ndarray


def _weights(X, weights):
    return np.ones(len(X)) if weights is None else np.asarray(weights, dtype=float)


def _scales(X, scales):
    return np.ones(len(X)) if scales is None else np.asarray(scales, dtype=float)


def _step_weights(r2, w, power):
    if power is None:
        r2 = np.where(w > 0, r2, np.inf)
        return w * np.exp((r2.min(axis=1, keepdims=True) - r2) / 2)
    return w * (r2 <= 1 + 1e-12) * np.clip(1 - r2, 0, 1) ** (power - 1)


def values(X, Q, bandwidth, kernel="gaussian", weights=None, scales=None):
    """The estimate at each query. The bandwidth is a number, a vector or a matrix."""
    d, power, w = X.shape[1], POWERS[kernel], _weights(X, weights)
    H = bandwidth if np.ndim(bandwidth) == 2 else np.diag(np.full(d, bandwidth) ** 2)
    L = np.linalg.cholesky(H)
    A = np.linalg.inv(L)
    if power is None:
        log_volume = d / 2 * math.log(2 * math.pi)
    else:
        log_volume = d / 2 * math.log(math.pi) + math.lgamma(power + 1)
        log_volume -= math.lgamma(d / 2 + power + 1)
    log_scale = -math.log(w.sum()) - log_volume - np.log(np.diag(L)).sum()
    s = _scales(X, scales)
    rows, w = [], w * s**-d
    for q in Q:
        u = (X - q) @ A.T / s[:, None]
        r2 = (u * u).sum(axis=1)
        if power is None:
            log_sum = logsumexp(-r2[w > 0] / 2, b=w[w > 0])
            slope = bend = w * np.exp(log_scale - r2 / 2)
        else:
            rest, inside = np.clip(1 - r2, 0, 1), w * (r2 <= 1) * math.exp(log_scale)
            log_sum = math.log(total) if (total := w @ rest**power) else -np.inf
            slope = 2 * power * inside * rest ** (power - 1)
            bend = 4 * power * (power - 1) * inside * rest ** max(power - 2, 0)
        hessian = (bend / s**2 * u.T) @ u - (slope / s**2).sum() * np.eye(d)
        g = _step_weights(r2[None], w / s**2, power)[0]
        shift = g @ (X - q) / g.sum() if g.any() else np.zeros(d)
        rows.append((log_sum + log_scale, slope / s @ u @ A, A.T @ hessian @ A, shift))
    return Values(*map(np.array, zip(*rows, strict=True)))


def climb(X, starts, bandwidth, kernel="gaussian", weights=None, tolerance=1e-7, scales=None):
    """The ends of plain mean shift, for a bandwidth that is a number."""
    origin, w = np.median(X, axis=0), _weights(X, weights)
    Z, points = (X - origin) / bandwidth, (starts - origin) / bandwidth
    s = _scales(X, scales)
    w = w * s ** -(X.shape[1] + 2)
    for first in range(0, len(points), 128):
        rows = np.arange(first, min(first + 128, len(points)))
        while len(rows):
            g = _step_weights(cdist(points[rows], Z, "sqeuclidean") / s**2, w, POWERS[kernel])
            rows, g = rows[g.any(axis=1)], g[g.any(axis=1)]
            means = g @ Z / g.sum(axis=1, keepdims=True)
            widths = 1 if scales is None else g @ s / g.sum(axis=1)
            moving = np.linalg.norm(means - points[rows], axis=1) > tolerance * widths
            points[rows] = means
            rows = rows[moving]
    return points * bandwidth + origin


def share_at_their_modes(model, ends, rows=slice(None)):
    """The share of the rows whose reference climb ended at the mode that the model gave them."""
    gaps = np.linalg.norm(model.modes_[model.basins_[rows]] - ends, axis=1)
    rounding = 1e-15 * np.linalg.norm(ends, axis=1)  # of a remote outlier's own coordinates
    return np.mean(gaps < 1e-2 * model.bandwidth_ + rounding)
