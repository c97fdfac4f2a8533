"""scikit-learn's centres: the ends of flat climbs, fullest first, each silencing its window."""

from functools import cached_property

import numpy as np

from fastms._types import Floats, Indices, Mask
from fastms.core import compiled
from fastms.densities.frame import Frame
from fastms.densities.sample import safe_unit
from fastms.modes.flat import FlatClimb


class ExactFrame(Frame):
    def to_standard(self, points: np.ndarray) -> Floats:
        """Never clipped: a far point is a centre of its own, and must come back as it was."""
        return (points - self.origin) / self.scale


def exact_frame(points: Floats, radius: float) -> Frame | None:
    """A change of origin and unit that rounds none of the points, where their sums need one.

    Other data keeps its coordinates, so that means round as scikit-learn's do.
    """
    unit = safe_unit(radius, points)
    distant = np.abs(points[0]) > 1e7 * radius
    if unit == 1 and not distant.any():
        return None
    low, high = points.min(axis=0), points.max(axis=0)
    exact = high - low <= np.minimum(np.abs(low), np.abs(high)) / 2
    return ExactFrame(np.where(distant & exact, low, 0.0), np.full(points.shape[1], unit))


def merge_ends(climb: FlatClimb, radius: float, seed_order: Indices | None = None) -> Floats:
    """The centres. `seed_order` lists the seeds as the user gave them, if repeats were folded."""
    ends, places = compiled.group_rows(climb.ends, 0, climb.masses > 0)
    masses = np.zeros(len(ends) + 1)  # the last entry takes the empty windows
    # Fractional weights add up with rounding errors, which must not break a tie.
    mantissas, exponents = np.frexp(climb.masses)
    rounded = np.ldexp(np.rint(mantissas * 2.0**38), exponents - 38)
    masses[places] = rounded
    if (masses[places] != rounded).any():
        # Different windows had one mean. scikit-learn ranks it by the last seed's window.
        reached = climb.end_of_each_seed()
        if seed_order is not None:
            reached = reached[seed_order[seed_order >= 0]]
        masses[places[reached]] = rounded[reached]
    return ends[compiled.merge_within(ends, masses[:-1], radius)[0]]


class NearestCentre:
    """Labels points by the nearest centre; a tie goes to the first."""

    def __init__(self, centres: Floats, radius: float) -> None:
        self.centres = centres
        self.radius = radius
        self.unit = safe_unit(radius, centres)

    @cached_property
    def tree(self) -> compiled.Tree:
        return compiled.Tree(self.centres / self.unit)

    def __reduce__(self) -> tuple[type, tuple[Floats, float]]:
        return NearestCentre, (self.centres, self.radius)

    def labels(self, points: Floats, *, within_radius: bool = False) -> Indices:
        """Each point's centre; with `within_radius`, −1 where that is beyond the radius."""
        scaled = points if self.unit == 1 else points / self.unit
        labels, gaps2 = compiled.nearest(self.tree, scaled)
        if within_radius:
            beyond: Mask = np.sqrt(gaps2) > self.radius / self.unit
            labels[beyond] = -1
        return labels
