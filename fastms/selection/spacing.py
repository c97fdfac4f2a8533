"""What the nearest neighbours of some distinct points say about them."""

from functools import cached_property

import numpy as np
from scipy.special import digamma, polygamma

from fastms._types import Floats, Mask
from fastms.core import compiled

NEIGHBOURS = 6


class Neighbourhoods:
    """Of each point, `numbers` and `gaps` hold the k nearest others, nearest first."""

    def __init__(self, points: Floats, k: int) -> None:
        self.n, self.d = points.shape
        numbers, gaps2 = compiled.neighbours(compiled.KDTree(points), points, min(k + 1, self.n))
        self.numbers, self.gaps = numbers[:, 1:], np.sqrt(gaps2[:, 1:]).clip(1e-140)
        self.k = self.numbers.shape[1]

    @property
    def rank(self) -> int:
        """Of the neighbour whose distance is the spacing. Few rows may have clusters of three."""
        return int(np.clip(np.log2(self.n) - 2, min(2, self.n - 1), NEIGHBOURS))

    @cached_property
    def dimension(self) -> float:
        """Levina and Bickel's estimate of how many dimensions the points fill."""
        if self.k < 3:
            return 1.0
        inverses = np.log(self.gaps[:, -1:] / self.gaps[:, :-1]).mean(axis=1)
        return float(
            np.clip(1 / (np.median(inverses[self.numbers].mean(axis=1)) + 1e-9), 1, self.d)
        )

    @cached_property
    def are_evenly_spaced(self) -> bool:
        """Whether gaps vary far less than between independent draws, as on a drawn curve."""
        if self.n < 50:
            return False
        logs = np.log(self.gaps[:, 0] / self.gaps[:, -1])
        variance = np.var(logs - logs[self.numbers].mean(axis=1)) * self.dimension**2
        return bool(variance < 0.27 * (polygamma(1, 1) - polygamma(1, self.k)))

    def are_clumped(self, weights: Floats) -> bool:
        """Whether they fill no whole number of dimensions, as in clusters of a few points."""
        growth = np.average(np.log(self.gaps[:, -1] / self.gaps[:, 0]), weights=weights)
        filled = (digamma(self.k) - digamma(1)) / growth
        return bool(filled < self.d and abs(filled / max(round(filled), 1) - 1) > 0.07)

    def means(self, values: Floats) -> Floats:
        """Of some values, over each point and its neighbours."""
        return (values + values[self.numbers].sum(axis=1)) / (self.k + 1)

    def radii(self, k: int, counts: Floats, is_bar: Mask | None = None) -> Floats:
        """About the distance within which lie k other observations, if each point has `counts`."""
        radii = self.gaps[:, min(k, self.k) - 1]
        if (counts == 1).all():
            return radii
        within = counts + counts[self.numbers[:, :k]].sum(axis=1)
        radii = radii * ((min(k, self.k) + 1) / within) ** (1 / self.dimension)
        # A point that holds them all itself is resolved to a part of its nearest gap, unless it is
        # a bar of a histogram.
        is_spike = counts > k if is_bar is None else (counts > k) & ~is_bar
        return np.where(is_spike, np.minimum(radii, self.gaps[:, 0] / 9), radii)
