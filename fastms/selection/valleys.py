"""Whether two groups of points show a valley, along the direction that best tells them apart.

That direction is fitted on one half of them and applied to the other, so it cannot make the valley
itself.
"""

from itertools import permutations

import numpy as np

from fastms._types import Floats, Indices, Mask
from fastms.selection.layers import FINEST_GRID_SCALE
from fastms.selection.sketch import DEEPEST_FALL
from fastms.selection.spacing import Neighbourhoods
from fastms.tree.significance import standard_errors

MOST_TESTED = 2000  # points of the smaller group
SHRINKAGE = 0.1
BANDWIDTHS = 0.27, 0.72  # of a projection, in the groups' standard deviations
# Where neighbours are this near, beside the distance between two groups, they must show the valley.
RESOLVED, LEAST_FALL = 0.2, 0.3
BINS_A_BANDWIDTH = 3
TAPS = np.exp(-((np.arange(-12, 13) / BINS_A_BANDWIDTH) ** 2) / 2)


class ValleyTest:
    def __init__(
        self,
        points: Floats,
        weights: Floats,
        observation: Floats,
        near: Neighbourhoods,
        steps: Floats,
        is_bent: bool = False,
    ) -> None:
        """`steps` are those to which the columns are rounded."""
        self.is_bent = is_bent  # then no valley counts unless the neighbours show it too
        self.points, self.weights, self.variances = points, weights, weights * observation
        self.near, self.steps, self.log_radii = near, steps, np.log(near.gaps[:, -1])

    def errors(self, first: Mask, second: Mask) -> float:
        """The standard errors of the valley between two groups."""
        own, other = np.flatnonzero(first), np.flatnonzero(second)
        if min(len(own), len(other)) < 4:
            return 0.0
        stride = 1 + min(len(own), len(other)) // MOST_TESTED  # landmarks come in random order
        own, other = own[::stride], other[::stride]
        rows, n = np.append(own, other), len(own)
        values, distance, step = self._projection(rows, n)
        low, high = _middle(values[:n]), _middle(values[n:])
        if high <= low:
            return 0.0
        spread = 1.48 * np.sqrt(_middle(abs(values[:n] - low)) * _middle(abs(values[n:] - high)))
        finest = max((high - low) / 24, FINEST_GRID_SCALE * step)
        widths = {max(share * spread, finest) for share in BANDWIDTHS}
        weights = self.weights[rows], self.variances[rows]
        errors = max(deepest_valley(values, *weights, low, high, width) for width in widths)
        if errors < 2:
            return errors
        crossings = (
            second[self.near.numbers[own]].sum(axis=1),
            first[self.near.numbers[other]].sum(axis=1),
        )
        return errors * self._credit(self.log_radii[rows], np.concatenate(crossings), n, distance)

    def _projection(self, rows: Indices, n: int) -> tuple[Floats, float, float]:
        """Fisher's discriminant for the first n rows and the rest, and the distance between them.

        The covariance is shrunken, and outliers count little. The last result is the widest step
        that rounding leaves in the projection.
        """
        points, logs = self.points.take(rows, axis=0), self.log_radii[rows]
        sides = (np.arange(len(rows)) >= n).astype(np.int64)
        logs -= np.array([logs[:n].mean(), logs[n:].mean()])[sides]
        weights = 1 / (1 + np.exp(2 * np.minimum(logs, 100)) / 4)
        shares = weights * (sides == [[0], [1]])
        centres = shares @ points / shares.sum(axis=1, keepdims=True)
        points -= centres.mean(axis=0)
        values, d, step = np.empty(len(rows)), points.shape[1], 0.0
        for fitted, applied in permutations([slice(0, None, 2), slice(1, None, 2)]):
            means = (
                shares[:, fitted] @ points[fitted] / shares[:, fitted].sum(axis=1, keepdims=True)
            )
            residuals = points[fitted] - means.take(sides[fitted], axis=0)
            residuals *= np.sqrt(weights[fitted])[:, None]
            scatter = residuals.T @ residuals
            scatter /= np.trace(scatter) / d + 1e-300
            scatter.flat[:: d + 1] += SHRINKAGE * d * d / len(rows) + 1e-4
            direction = np.linalg.solve(scatter, means[1] - means[0])
            direction /= np.linalg.norm(direction) + 1e-300
            values[applied] = points[applied] @ direction
            step = max(step, np.abs(direction * self.steps).max())
        return values, float(np.linalg.norm(centres[1] - centres[0])), step

    def _credit(self, log_radii: Floats, crossings: Indices, n: int, distance: float) -> float:
        """A bent cloud has valleys in projection only, and a thin one has many by chance."""
        if not crossings.any():
            return 1.0
        at_border = log_radii @ crossings / crossings.sum()
        if np.exp(at_border) > RESOLVED * distance and not self.is_bent:
            return 1.0
        inner = max(_middle(log_radii[:n]), _middle(log_radii[n:]))
        return 0.7 if self.near.dimension * (at_border - inner) > LEAST_FALL else 0.0


def _middle(values: Floats) -> float:
    """The median, at a fraction of the cost of `np.median` on short arrays."""
    ordered = np.sort(values)
    return float(ordered[len(values) // 2] + ordered[(len(values) - 1) // 2]) / 2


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
