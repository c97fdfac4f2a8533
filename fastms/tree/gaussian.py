"""The compiled search from a segment to its saddle, for a Gaussian estimate of rows in memory.

A segment takes some fifty sums, all close together. Where windows hold few rows, finding the rows
costs more than summing them, so the core copies them once for all those sums.
"""

from typing import NamedTuple

import numpy as np

from fastms._types import Floats, Indices
from fastms.core import compiled, tuning
from fastms.densities.standard import StandardDensity
from fastms.modes.ascent import trust_radius
from fastms.tree.valleys import Valleys

VALLEY_TOLERANCE = 0.05  # in log f: how closely a first look finds a valley


class Crossed(NamedTuple):
    """What each of k segments led to. A log height is −inf where the point cannot matter."""

    valleys: Valleys  # the height is NaN where the rows nearby are too many
    saddles: Floats  # (k, d)
    log_heights: Floats  # (k,)
    sides: Floats  # (k, 2, d), where the climbs from the saddle ended
    reached: Indices  # (k, 2), the end of the segment whose mode each climb reached, or −1


class GaussianSearch:
    def __init__(self, density: StandardDensity) -> None:
        assert density.sample
        rows, engine = density.sample.distinct[0], density.engine(1)
        self.kdtree, self.log_normaliser = rows.kdtree, engine.log_normaliser
        exact = engine.climbs_exactly or rows.n <= tuning.SMALL_ROWS
        self.dropped = tuning.EXACT_TOLERANCE if exact else tuning.VALUE_TOLERANCE
        self.trust, self.most_rows = trust_radius(engine), tuning.MOST_COPIED_VALUES // density.d

    @classmethod
    def of(cls, density: StandardDensity, n_modes: int) -> GaussianSearch | None:
        """None for any other density, and where a lattice makes the sums cheaper."""
        sample, gaussian = density.sample, density.smoothness == np.inf
        if not (sample and gaussian and density.frame.is_flat and sample.scales is None):
            return None
        if density.d > compiled.SADDLE_FEATURES or sample.distinct[0].bands:
            return None
        many_rows = sample.n > tuning.LEAST_LATTICE_ROWS + tuning.ROWS_A_MODE * n_modes
        return None if many_rows and density.engine(1).lattice else cls(density)

    def valleys(self, ends: Floats, finely: bool = False) -> Valleys:
        """Of segments given as (k, 2, d). The height is NaN where the rows nearby are too many."""
        tolerance = max(self.dropped / 20, 1e-9) if finely else VALLEY_TOLERANCE
        return self._search(ends, None, np.full(len(ends), -np.inf), 0, tolerance).valleys

    def cross(self, ends: Floats, modes: Floats, log_levels: Floats, gain: float) -> Crossed:
        """The ends climb to `modes`, which are known to be joined at `log_levels`.

        A valley that is over `gain` below its level is not refined.
        """
        levels = log_levels + self.log_normaliser + self.dropped  # so no saddle counts twice
        return self._search(ends, modes, levels, gain, VALLEY_TOLERANCE)

    def climb(self, starts: Floats, modes: Floats) -> tuple[Floats, Indices]:
        """As `sides` and `reached`, for starts that each lie between two `modes`."""
        settings = self.dropped, self.trust, self.most_rows
        return compiled.climb_sides(self.kdtree, starts, modes, *settings)

    def _search(
        self, ends: Floats, modes: Floats | None, levels: Floats, gain: float, tolerance: float
    ) -> Crossed:
        settings = gain, tolerance, self.dropped, self.trust, self.most_rows
        points, logs, reached = compiled.cross_segments(self.kdtree, ends, modes, levels, *settings)
        logs -= self.log_normaliser
        valleys = Valleys(points[:, 0], logs[:, 0])
        return Crossed(valleys, points[:, 1], logs[:, 1], points[:, 2:], reached)
