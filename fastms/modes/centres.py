"""scikit-learn's centres: the ends of flat climbs, fullest first, each absorbing those near it."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from fastms._types import Floats, Indices, Mask
from fastms.core import compiled
from fastms.data.groups import without_rounding
from fastms.data.sample import Sample, safe_unit
from fastms.densities.frame import Frame
from fastms.modes.flat import FlatClimb


class ExactFrame(Frame):
    def to_standard(self, points: np.ndarray) -> Floats:
        """Never clipped: a far point is a centre of its own, and must come back as it was."""
        return (points - self.origin) / self.scale


def exact_frame(row: Floats, extremes: Callable[[], Floats], radius: float) -> Frame | None:
    """A change of origin and unit that rounds none of the points, where their sums need one.

    Other data keeps its coordinates, so that means round as scikit-learn's do.
    """
    distant = np.abs(row) > 1e7 * radius
    if 1e-6 < radius < 1e6 and not distant.any():
        return None
    low, high = corners = extremes()
    unit = safe_unit(radius, corners)
    exact = high - low <= np.minimum(np.abs(low), np.abs(high)) / 2
    return ExactFrame(np.where(distant & exact, low, 0.0), np.full(len(row), unit))


def distinct_ends(climb: FlatClimb, seed_order: Indices | None = None) -> Sample:
    """With their windows' weights. `seed_order` lists deduplicated seeds as the user gave them."""
    ends, places = compiled.group_rows(climb.ends, 0, climb.masses > 0)
    masses = np.zeros(len(ends) + 1)  # the last entry takes the empty windows
    rounded = without_rounding(climb.masses)
    masses[places] = rounded
    if (masses[places] != rounded).any():
        # Different windows had one mean. scikit-learn ranks it by the last seed's window.
        reached = climb.end_of_each_seed()
        if seed_order is not None:
            reached = reached[seed_order[seed_order >= 0]]
        masses[places[reached]] = rounded[reached]
    return Sample(ends, masses[:-1])


def merge_ends(ends: Sample, radius: float) -> Floats:
    return ends.points[compiled.merge_within(ends.points, ends.weights, radius)[0]]


class NearestCentre:
    """Labels points by the nearest centre; a tie goes to the first."""

    def __init__(self, centres: Floats, radius: float) -> None:
        self.centres = centres
        self.radius = radius
        self.unit = safe_unit(radius, centres)

    @cached_property
    def kdtree(self) -> compiled.KDTree:
        return compiled.KDTree(self.centres / self.unit)

    def __reduce__(self) -> tuple[type, tuple[Floats, float]]:
        return NearestCentre, (self.centres, self.radius)

    def labels(self, points: Floats, *, within_radius: bool = False) -> Indices:
        """Each point's centre; with `within_radius`, −1 where that is beyond the radius."""
        scaled = points if self.unit == 1 else points / self.unit
        labels, gaps2 = compiled.nearest(self.kdtree, scaled)
        if within_radius:
            beyond: Mask = np.sqrt(gaps2) > self.radius / self.unit
            labels[beyond] = -1
        return labels
