"""Which modes share a point's component of {f ≥ f(point)}: a question for the cluster tree.

The tree is built when first needed, and again if a point climbs to a mode that it lacks.
"""

import numpy as np

from fastms._types import Floats, Indices, Mask
from fastms.core import compiled
from fastms.densities.field import KernelField
from fastms.densities.frame import Frame
from fastms.densities.mixture import MixtureDensity
from fastms.flow.relief import Relief
from fastms.modes import find_basins
from fastms.tree.hierarchy import ClusterTree

N_NEIGHBOURS = 16  # modes that are looked at around a point
N_SUMMITS = 4  # and how many of them are kept
SAME_MODE, NEAR_MODE = 0.02, 1.0  # in length scales
SEGMENT_SAMPLES = 32
# A level above a mode by less than this share is met at the mode.
GRAZING = 1e-9
# A density that does not say where its mass lies is probed at these distances from the starts.
PROBE_RADII = 2.0 ** np.arange(0, 8, 0.5)
N_PROBES = 2048


class Components:
    def __init__(self, relief: Relief, starts: Floats) -> None:
        self.relief, self._starts = relief, starts
        self._tree: ClusterTree | None = None

    def above(self, points: Floats, floors: Floats, log_levels: Floats) -> Floats:
        """Modes of each point's component that reach its level, (n, 1 + N_SUMMITS, d).

        The highest comes first, then the nearest. NaN fills the rest.
        """
        summits = np.full((len(points), 1 + N_SUMMITS, self.relief.d), np.nan)
        floors, lowest = floors[:, None], log_levels[:, None] - GRAZING
        tops = self._highest(self._locate(points)[:, None], floors)
        tall = np.flatnonzero(self._heights >= lowest.min())
        if not len(tall):
            return summits
        near = compiled.neighbours(compiled.Tree(self._modes[tall]), points, N_NEIGHBOURS)[0]
        modes = np.hstack([tops, tall[near]])
        wanted = (self._heights[modes] >= lowest) & (self._highest(modes, floors) == tops)
        wanted[:, 1:] &= modes[:, 1:] != tops
        places = wanted.cumsum(axis=1) - 1
        at, columns = np.nonzero(wanted & (places <= N_SUMMITS))
        summits[at, places[at, columns]] = self._modes[modes[at, columns]]
        return summits

    def connected(self, points: Floats, others: Floats, floors: Floats) -> Mask:
        """Whether each pair, both at or above the floor, is joined above it."""
        modes = self._locate(np.vstack([points, others]), np.tile(floors, 2))
        own, theirs = self._highest(modes.reshape(2, -1), floors)
        return own == theirs

    def _highest(self, modes: Indices, floors: Floats) -> Indices:
        """The highest mode that each mode is joined to above the floor."""
        assert self._tree is not None
        passes = self._tree.log_saddle_heights - self.relief.frame.log_volume
        modes = np.where(floors == -np.inf, 0, modes)  # {f ≥ 0} is the whole space
        while (joined := (passes[modes] >= floors) & (modes > 0)).any():
            modes = np.where(joined, self._tree.parents[modes], modes)
        return modes

    def _locate(self, points: Floats, floors: Floats | None = None) -> Indices:
        """The tree's row for the mode of each point, or for one joined to it above its floor."""
        standard = np.ascontiguousarray(self.relief.standard(points))
        found = find_basins(self.relief.field, standard)
        if self._tree is None:
            self._build(self._landmarks())
        rows, gaps2 = compiled.nearest(self._index, found.modes)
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
        starts = self.relief.shape.vectors(standard)[:, None]
        shares = np.linspace(0, 1, SEGMENT_SAMPLES)[:, None]
        heights = self.relief.log_density(starts + shares * (self._modes[modes, None] - starts))
        with np.errstate(invalid="ignore"):
            return np.fmax(heights.min(axis=1) - np.abs(np.diff(heights)).max(axis=1), -np.inf)

    def _landmarks(self) -> Floats:
        field, d = self.relief.field, self.relief.d
        if isinstance(field, KernelField):
            return field.points
        starts = self.relief.standard(self._starts[:: 1 + len(self._starts) // N_PROBES])
        if isinstance(field, MixtureDensity):
            return np.vstack([starts, field.means])
        rng = np.random.default_rng(0)
        offsets = rng.choice(PROBE_RADII, (N_PROBES, 1)) * rng.normal(size=(N_PROBES, d)) / d**0.5
        return np.vstack([starts, rng.choice(starts, N_PROBES) + offsets])

    def _build(self, climbers: Floats) -> None:
        field, d = self.relief.field, self.relief.d
        own_rows = isinstance(field, KernelField) and field.rows.in_memory and self._tree is None
        found = find_basins(field, None if own_rows else climbers)
        self._climbers = climbers
        same = Frame(np.zeros(d), np.ones(d))
        if not len(found.modes):
            raise ValueError("The density is 0 at every point and all around them.")
        self._tree = ClusterTree(same, field, found.modes, self._climbers, found.labels)
        self._index = compiled.Tree(found.modes)
        self._modes = self.relief.shape.vectors(found.modes)
        self._heights = self._tree.log_heights - self.relief.frame.log_volume
