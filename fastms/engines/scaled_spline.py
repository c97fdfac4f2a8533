"""The Gaussian sum Σ w s⁻ᵈ exp(−|z − zᵢ|² / 2s²) over a tier of scales, as one spline.

Rows of nearly equal scale share a filter, and the spreading makes up each one's difference from it.
Each octave of scales is filtered on a lattice twice as coarse as the last. A B-spline is a sum of
B-splines half as wide, so the octaves then add up on the finest lattice with no further error.
"""

import math
from collections.abc import Iterator
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from fastms._types import Floats, Indices
from fastms.core import compiled
from fastms.data.sample import Sample
from fastms.data.source import Reducible, total
from fastms.engines.costs import Survey
from fastms.engines.scales import Tier
from fastms.engines.spline import (
    CELLS,
    ROUGHEST_VALUE,
    SIDE,
    Lattice,
    Masses,
    filters_for,
    smoothed,
    spread,
    with_margin,
)

GRADES = 20  # of scale in an octave
# The error of a kernel's term grows with its distance r as exp(r² / 4) does, which is the ratio of
# a kernel √2 times as wide to it. Up to this ratio of their sums, a value is within 5e-5.
WIDEST_ENVELOPE = 80.0


class Field(NamedTuple):
    """A sum over the rows. Its error grows as the fourth power of `grades`."""

    grades: int  # that share a filter
    is_rough: bool = True  # its octaves begin half an octave lower, which errs by up to 1e-5
    is_profile: bool = False  # it is Σ w g
    widening: int = 0  # of every kernel, in grades

    def filters(self, counts: Indices) -> Iterator[tuple[int, int, int, float]]:
        """Given the rows of each grade: each filter's range of grades, octave and deviation."""
        for start in range(0, len(counts), self.grades):
            if len(present := start + np.flatnonzero(counts[start : start + self.grades])):
                first, end = int(present[0]), int(present[-1]) + 1
                middle = ((first + end) / 2 + self.widening) / GRADES
                octave = int(middle + self.is_rough / 2)
                yield first, end, octave, 2 ** (middle - octave)


# The density, its profile and, to vouch for values in the tails, its envelope.
FOR_CLIMBS = Field(4), Field(10, is_profile=True)
FOR_VALUES = Field(1, is_rough=False), Field(5, is_profile=True), Field(10, widening=GRADES // 2)


def grades_of(rows: Sample) -> np.ndarray:
    return (GRADES * np.log2(rows.all_scales(), dtype=np.float32)).astype(np.uint8)


class ScaledLattice(Lattice):
    """`masses` only say where the tier's rows lie, in its unit."""

    profile: Floats

    def __init__(
        self,
        source: Reducible,
        tier: Tier,
        survey: Survey,
        masses: Masses,
        fields: tuple[Field, ...],
    ) -> None:
        keys, survey = with_margin(masses), survey._replace(bricks=len(masses.keys))
        of_block = partial(_fields, tier, survey, keys, fields)
        least_rows = int(GRADES * survey.bricks * survey.brick_nodes)
        values, self.profile, *envelope = source.reduce(of_block, _add_fields, least_rows)
        self._keep(masses, keys, values)
        self._envelope = envelope[0] if envelope else None

    def limits(self, roughest: float) -> tuple[float, float, float]:
        """Filters that rows share err sooner in the tails than the spline does."""
        return super().limits(min(roughest, ROUGHEST_VALUE))

    def read(self, points: Floats, order: int, roughest: float) -> tuple[Floats, Floats, Floats]:
        found = super().read(points, order, roughest)
        if self._envelope is not None:
            sums, ratio = found[0], WIDEST_ENVELOPE / 2 ** (points.shape[1] / 2)
            sums[~(np.abs(self.read_unchecked(points, self._envelope)) <= ratio * sums)] = np.nan
        return found

    def read_profile(self, points: Floats) -> Floats:
        """Σ w g, which turns a gradient into a shift."""
        return self.read_unchecked(points, self.profile)


def _fields(
    tier: Tier, survey: Survey, keys: Floats, fields: tuple[Field, ...], block: Sample
) -> list[Floats]:
    """Each field's spline on these bricks, for the rows of one block."""
    rows = tier.of(block)
    grades = grades_of(rows)
    rows, counts = rows.take(np.argsort(grades, kind="stable")), np.bincount(grades)
    octave_keys = [keys]
    for _ in range(len(counts) // GRADES + 1):
        octave_keys.append(compiled.group_rows(np.floor(octave_keys[-1] / 2))[0])
    return [_field(field, survey, octave_keys, rows, counts) for field in fields]


def _add_fields(parts: list[list[Floats]]) -> list[Floats]:
    return [total(list(own)) for own in zip(*parts, strict=True)]


def _field(
    field: Field, survey: Survey, octave_keys: list[Floats], rows: Sample, counts: Indices
) -> Floats:
    """`rows` are sorted by grade, and `counts` says how many each grade has."""
    octaves = [np.zeros((len(keys), survey.brick_nodes)) for keys in octave_keys]
    ends, octave = np.append(0, counts.cumsum()), 0
    for first, end, octave, deviation in field.filters(counts):
        run, keys = slice(ends[first], ends[end]), octave_keys[octave]
        scales = rows.all_scales()[run]
        weights = None if rows.weights is None else rows.weights[run]
        if field.is_profile:
            weights = (1 if weights is None else weights) / np.square(scales)
        excesses = np.square(scales * 2 ** (field.widening / GRADES - octave)) - deviation**2
        band = Sample(rows.points[run] * 0.5**octave if octave else rows.points[run], weights)
        masses = spread(survey._replace(bricks=len(keys)), band, excesses)
        assert masses  # there is room for all the octave's bricks
        # Each axis takes its part of the kernel's height.
        places, values = smoothed(masses, keys, filters_for(deviation) / (deviation * 2**octave))
        octaves[octave][places >= 0 if len(values) < len(keys) else slice(None)] += values
    for coarse in range(octave, 0, -1):
        spline = compiled.Bricks(octave_keys[coarse]), octaves[coarse]
        octaves[coarse - 1] += _refined(*spline, octave_keys[coarse - 1], survey.d - 1)
    return octaves[0]


def _refined(bricks: compiled.Bricks, values: Floats, keys: Floats, axis: int) -> Floats:
    """The spline on bricks that are half as wide along the axes up to `axis`."""
    parents = keys.copy()
    parents[:, axis] = np.floor(keys[:, axis] / 2)
    if axis:
        distinct, places = compiled.group_rows(parents)
        values = _refined(bricks, values, distinct, axis - 1)
    else:
        places = bricks.find(parents)
    halves = np.where(keys[:, axis, None] % 2 == [0, 1], places[:, None], -1)
    return compiled.smooth_axis(values, halves, _two_scale_filters())


@cache
def _two_scale_filters() -> Floats:
    """From a brick's nodes to those of its lower and its upper half."""
    nodes = np.arange(SIDE)
    terms = CELLS * np.arange(2)[:, None, None] + nodes - 2 * nodes[:, None] + 7
    binomials = np.array([math.comb(8, term) for term in range(10)]) / 2**7
    return binomials[np.where((terms >= 0) & (terms <= 8), terms, 9)]
