"""The deepest valley among values on a line, in the standard errors of the cluster tree."""

import numpy as np

from fastms._types import Floats
from fastms.selection.sketch import DEEPEST_FALL
from fastms.tree.significance import standard_errors

BINS_A_BANDWIDTH = 3
TAPS = np.exp(-((np.arange(-12, 13) / BINS_A_BANDWIDTH) ** 2) / 2)


def deepest_valley(
    values: Floats, weights: Floats, variances: Floats, low: float, high: float, bandwidth: float
) -> float:
    """The one between `low` and `high` that lies farthest below the lower of its two sides."""
    margin, width = 0.7 * (high - low) + 3 * bandwidth, bandwidth / BINS_A_BANDWIDTH
    start, n_bins = low - margin, int((high - low + 2 * margin) / width) + 1
    bins = ((values - start) / width + 1).clip(0, n_bins + 1).astype(np.int64)

    def smoothed(masses: Floats, taps: Floats) -> Floats:
        return np.convolve(np.bincount(bins, masses, n_bins + 2)[1:-1], taps)[12:-12] + 1e-100

    sums, squares = smoothed(weights, TAPS), smoothed(variances, TAPS**2)
    right = np.maximum.accumulate(sums[::-1])[::-1]
    sides = np.minimum(np.maximum.accumulate(sums), right)
    first, last = int((low - start) / width), int((high - start) / width)
    bottom = first + int(np.argmax(((sides - sums) / np.sqrt(sides + sums))[first : last + 1]))
    peak = int(np.argmax(sums == sides[bottom]))
    log_unit = np.log(smoothed(variances, TAPS)[peak] / sums[peak]) * np.array([[1], [2]])
    logs = np.log([sums[[peak, bottom]], squares[[peak, bottom]]]) - log_unit
    logs[0, 1] = max(logs[0, 1], logs[0, 0] - DEEPEST_FALL)
    span2 = np.array([((peak - bottom) / BINS_A_BANDWIDTH) ** 2 + 1])
    return float(standard_errors(logs[:, :1], logs[:, 1:], span2)[0])
