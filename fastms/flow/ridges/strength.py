"""Which points of ridges stand out from the background.

Sampling noise covers an even background with a web of faint ridges. A point stands out if it is
not much weaker than the typical one. That alone would lose a quiet road beside a busy one, so it
also stands out if its curvature is far beyond what that noise makes.
"""

import math

import numpy as np

from fastms._types import Floats, Mask
from fastms.flow.rescaled import Rescaled
from fastms.flow.ridges.ascent import Ends, Outcome

LEAST_SHARE = 0.25  # of the typical strength
LEAST_ERRORS = 5.0
# Of the second derivative of log f on an even background, for a Gaussian kernel of deviation 1
# that holds one effective observation.
CURVATURE_VARIANCE = 0.75


def stands_out(density: Rescaled, ends: Ends) -> Mask:
    if not (on_ridge := ends.outcomes == Outcome.ON_RIDGE).any():
        return on_ridge
    # In standard lengths, so that a bandwidth that is not round favours no direction.
    curvatures = np.where(on_ridge, ends.curvatures, 0) / density.lengths(ends.normals) ** 2
    with np.errstate(divide="ignore"):
        log_strengths = ends.log_heights + np.log(curvatures)
    strong = log_strengths >= _typical(log_strengths) + math.log(LEAST_SHARE)
    if density.standard.has_counts and len(rows := np.flatnonzero(on_ridge & ~strong)):
        (log_sums, log_squares), deviation = density.standard.log_counts(ends.points[rows])
        counts = np.exp(2 * log_sums - log_squares)
        deviations = deviation * density.standard.kernel_scales(ends.points[rows])
        errors = np.sqrt(CURVATURE_VARIANCE / counts) / deviations**2
        strong[rows] = curvatures[rows] >= LEAST_ERRORS * errors
    return strong


def _typical(log_strengths: Floats) -> float:
    """The median, weighted by strength so that the background has little say."""
    ordered = np.sort(log_strengths)
    totals = np.exp(ordered - ordered[-1]).cumsum()
    return float(ordered[np.searchsorted(totals, totals[-1] / 2)])
