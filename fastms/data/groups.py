"""Weights and means of labelled rows. Labels count from 0, and a row labelled −1 is left out."""

import numpy as np

from fastms._types import Floats, Indices


def group_weights(labels: np.ndarray, weights: Floats | None, n_groups: int = 0) -> Floats:
    """The weight of each group, for at least `n_groups` of them. Without weights, its count."""
    return np.bincount(labels + 1, weights, n_groups + 1)[1:].astype(np.float64, copy=False)


def group_means(labels: Indices, points: Floats, weights: Floats | None) -> tuple[Floats, Floats]:
    """The weighted mean and the weight of each group."""
    totals, slots = group_weights(labels, weights), labels + 1
    sums = [np.bincount(slots, x if weights is None else weights * x)[1:] for x in points.T]
    return np.column_stack(sums) / totals[:, None], totals


def without_rounding(totals: Floats) -> Floats:
    """Sums of weights without their last bits, so that rounding breaks no tie."""
    mantissas, exponents = np.frexp(totals)
    return np.ldexp(np.rint(mantissas * 2.0**38), exponents - 38)
