"""The weighted covariance, in one pass over blocks of rows, made positive definite.

Sums are taken about a row of the data, so an offset costs no digits and a constant feature has
variance exactly 0. Weights are counts.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from fastms._types import Floats
from fastms.core import threads
from fastms.data.dataset import Dataset
from fastms.data.sample import Sample

BLOCK_VALUES = 2**16
# On the correlation scale, so that the floor ignores each feature's unit.
LEAST_EIGENVALUE = 1e-6
LEAST_VARIANCE = 1e-300


class Moments(NamedTuple):
    """About a row of the data. Those about the same row add across blocks."""

    n: float
    first: Floats
    second: Floats
    varying: Floats  # positive for a feature that varies, though its squares may underflow


def moments_of(dataset: Dataset) -> Moments:
    return dataset.as_counts().reduce(partial(_moments_about, dataset.pivot), _add_moments)


def _moments_about(pivot: Floats, sample: Sample) -> Moments:
    X, counts = sample.points, sample.weights
    n_rows, d = X.shape
    first, second, varying = np.zeros(d), np.zeros((d, d)), np.zeros(d)
    rows = max(BLOCK_VALUES // d, 256)
    with np.errstate(over="ignore", invalid="ignore"), threads.serial_blas():
        for start in range(0, n_rows, rows):
            block = X[start : start + rows].T.astype(np.float64, order="C")
            block -= pivot[:, None]
            weighted = block if counts is None else block * counts[start : start + rows]
            first += weighted.sum(axis=1)
            second += weighted @ block.T
            tiny = np.flatnonzero(np.diag(second) < LEAST_VARIANCE)
            varying[tiny] += weighted[tiny].any(axis=1)
        return Moments(float(n_rows if counts is None else counts.sum()), first, second, varying)


def _add_moments(parts: list[Moments]) -> Moments:
    with np.errstate(over="ignore", invalid="ignore"):
        return Moments._make(map(sum, zip(*parts, strict=True)))


def covariance(moments: Moments) -> Floats:
    """The unbiased covariance."""
    n, first, second, varying = moments
    with np.errstate(over="ignore", invalid="ignore"):
        scatter = second - np.outer(first, first / n)
    if not np.isfinite(scatter).all():
        raise ValueError("The variance of X overflows; rescale X or give the bandwidth.")
    if len(lost := np.flatnonzero((np.diag(second) < LEAST_VARIANCE) & (varying > 0))):
        raise ValueError(
            f"The variance of feature {lost[0]} of X underflows; rescale X or give the bandwidth."
        )
    return (scatter + scatter.T) / (2 * max(n - 1, 1))


def fill_constant(spreads: Floats) -> Floats:
    """A constant feature borrows the least spread of the others; any value clusters alike."""
    varying = spreads > 0
    return np.where(varying, spreads, spreads[varying].min() if varying.any() else 1.0)


def floor_eigenvalues(matrix: Floats) -> Floats:
    """A covariance that is safely positive definite; unchanged if it already was."""
    spreads = fill_constant(np.sqrt(np.maximum(np.diag(matrix), 0)))
    units = np.outer(spreads, spreads)
    correlation = matrix / units
    np.fill_diagonal(correlation, 1)
    with threads.serial_blas():
        lift = max(LEAST_EIGENVALUE - np.linalg.eigvalsh(correlation)[0], 0)
    return (correlation + lift * np.eye(len(matrix))) * units
