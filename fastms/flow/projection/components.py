"""Which modes share a point's component of {f ≥ f(point)}: a question for the cluster tree.

The tree is built when first needed, and again if a point climbs to a mode that it lacks.
"""

import numpy as np

from fastms._types import Floats, Indices, Mask
from fastms.core import compiled
from fastms.data.source import HeldSource
from fastms.flow.rescaled import Rescaled
from fastms.modes import find_basins
from fastms.tree.hierarchy import ClusterTree
from fastms.tree.membership import Membership

N_NEIGHBOURS = 16  # modes that are looked at around a point
KEPT_MODES = 4  # and how many of them are kept
SAME_MODE, NEAR_MODE = 0.02, 1.0  # in length scales
SEGMENT_SAMPLES = 32
# A level above a mode by less than this share is met at the mode.
GRAZING = 1e-9


class Components:
    def __init__(self, density: Rescaled, starts: Floats) -> None:
        self.density, self._starts = density, starts
        self._tree: ClusterTree | None = None

    def above(self, points: Floats, floors: Floats, log_levels: Floats) -> Floats:
        """Modes of each point's component that reach its level, (n, 1 + KEPT_MODES, d).

        The highest comes first, then the nearest. NaN fills the rest.
        """
        found = np.full((len(points), 1 + KEPT_MODES, self.density.d), np.nan)
        floors, lowest = floors[:, None], log_levels[:, None] - GRAZING
        tops = self._highest(self._locate(points)[:, None], floors)
        tall = np.flatnonzero(self._heights >= lowest.min())
        if not len(tall):
            return found
        embed = self.density.embed
        kdtree = compiled.KDTree(embed(self._modes[tall]))
        near = compiled.neighbours(kdtree, embed(points), N_NEIGHBOURS)[0]
        modes = np.hstack([tops, tall[near]])
        wanted = (self._heights[modes] >= lowest) & (self._highest(modes, floors) == tops)
        wanted[:, 1:] &= modes[:, 1:] != tops
        places = wanted.cumsum(axis=1) - 1
        at, columns = np.nonzero(wanted & (places <= KEPT_MODES))
        chosen = self._modes[modes[at, columns]]
        found[at, places[at, columns]] = self.density.nearest_images(points[at], chosen)
        return found

    def connected(self, points: Floats, others: Floats, floors: Floats) -> Mask:
        """Whether each pair, both at or above the floor, is joined above it."""
        modes = self._locate(np.vstack([points, others]), np.tile(floors, 2))
        own, theirs = self._highest(modes.reshape(2, -1), floors)
        return own == theirs

    def _highest(self, modes: Indices, floors: Floats) -> Indices:
        """The highest mode that each mode is joined to above the floor."""
        assert self._tree is not None
        saddles = self._tree.log_saddle_heights
        modes = np.where(floors == -np.inf, 0, modes)  # {f ≥ 0} is the whole space
        while (joined := (saddles[modes] >= floors) & (modes > 0)).any():
            modes = np.where(joined, self._tree.parents[modes], modes)
        return modes

    def _locate(self, points: Floats, floors: Floats | None = None) -> Indices:
        """The tree's row for the mode of each point, or for one joined to it above its floor."""
        standard = np.ascontiguousarray(self.density.to_standard(points))
        found = find_basins(self.density.standard, standard)
        if self._tree is None:
            self._build(
                self.density.standard.covering_points(self.density.to_standard(self._starts))
            )
        rows, gaps2 = compiled.nearest(self._index, found.modes)
        gaps2 /= self.density.standard.local_scale(found.modes) ** 2
        unknown = gaps2 > SAME_MODE**2
        if floors is not None and len(close := np.flatnonzero(unknown & (gaps2 < NEAR_MODE**2))):
            # An Epanechnikov estimate has crowds of tiny modes, and climbs find only some.
            highest = np.full(len(unknown) + 1, -np.inf)
            np.maximum.at(highest, found.labels, floors)
            unknown[close] = self._dips(found.modes[close], rows[close]) < highest[close]
        if unknown.any():
            self._build(np.vstack([self._climbers, found.modes[unknown]]))
            rows = compiled.nearest(self._index, found.modes)[0]
        return np.append(rows, 0)[found.labels]

    def _dips(self, standard: Floats, modes: Indices) -> Floats:
        """A log density that the segment from each point to its mode stays above."""
        starts = self.density.shape.vectors(standard)[:, None]
        shares = np.linspace(0, 1, SEGMENT_SAMPLES)[:, None]
        heights = self.density.log_density(starts + shares * (self._modes[modes, None] - starts))
        with np.errstate(invalid="ignore"):
            return np.fmax(heights.min(axis=1) - np.abs(np.diff(heights)).max(axis=1), -np.inf)

    def _build(self, climbers: Floats) -> None:
        climbers = self.density.frame.wrap(climbers)
        found = find_basins(self.density.standard, climbers)
        if not len(found.modes):
            raise ValueError("The density is 0 at every point and all around them.")
        membership = Membership(found.labels, found.sizes, HeldSource(climbers))
        self._tree = ClusterTree(self.density.standard, found.modes, membership, None)
        self._climbers, self._index = climbers, compiled.KDTree(found.modes)
        self._modes, self._heights = self.density.shape.vectors(found.modes), self._tree.log_heights
