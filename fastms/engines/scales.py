"""Sums of the sample-point estimate Σ wᵢ sᵢ⁻ᵈ k((x − xᵢ) / sᵢ), whose least scale s is 1.

Rows within a factor of two form a band, with a k-d tree in the unit of its widest kernel. The
factors g and h carry sᵢ⁻² and sᵢ⁻⁴ besides, so the formulas of `kernels` hold as they stand, and
the shift is that of Comaniciu, Ramesh and Meer (2001). Bands within a factor of 16 form a tier,
which may share a lattice, and within which one tolerance serves.
"""

import math
from functools import reduce
from typing import NamedTuple

import numpy as np

from fastms._types import Floats
from fastms.core import compiled, tuning
from fastms.data.rows import Rows
from fastms.data.sample import Sample
from fastms.engines.kernels import Kernel
from fastms.engines.sums import NOTHING_NEAR, Sums, add_sums, no_sums, sum_over

OCTAVES = 1024  # that a float64 can span from 1 upwards


class Tier(NamedTuple):
    """The rows whose scales are at least `unit` and under `end`."""

    unit: float
    end: float

    def of(self, block: Sample) -> Sample:
        """Its rows of positive weight, in its own unit."""
        rows, (least, most) = block.counted(), block.scale_range
        if least < self.unit or most >= self.end:
            scales = rows.all_scales()
            rows = rows.take(np.flatnonzero((scales >= self.unit) & (scales < self.end)))
        return rows.in_unit(self.unit)


EVERY_SCALE = Tier(1.0, math.inf)


def tiers_of(rows: Rows) -> list[Tier]:
    """The narrowest first. There are none if the rows have no scales."""
    span = 2.0**tuning.TIER_OCTAVES
    if rows.widest < span:
        return [Tier(1.0, span)] if rows.widest > 1 else []
    tiers: list[Tier] = []
    for octave, least in enumerate(rows.source.reduce(_least_by_octave, _least).tolist()):
        if least < math.inf and (not tiers or least >= tiers[-1].end):
            tiers.append(Tier(least, 2.0**octave * span))
    return tiers


def _least_by_octave(block: Sample) -> Floats:
    scales, least = block.counted().all_scales(), np.full(OCTAVES, np.inf)
    np.minimum.at(least, np.frexp(scales)[1] - 1, scales)
    return least


def _least(parts: list[Floats]) -> Floats:
    return reduce(np.minimum, parts)


def sum_over_bands(
    widest: float,
    tier: Tier,
    sample: Sample,
    queries: Floats,
    kernel: Kernel,
    order: int,
    tolerance: float,
    log_floors: Floats | None,
) -> Sums:
    """As `sum_over`, for the rows of a tier. `widest` is the greatest scale of the estimate."""
    bands = [(unit, band) for unit, band in sample.by_scale if tier.unit <= unit < tier.end]
    d = queries.shape[1]
    floors: list[Floats | None] = [None] * len(bands)
    if bands and kernel.support == math.inf:
        floors = list(_floors(widest, bands, queries, order, log_floors, tier != EVERY_SCALE))
    parts = [
        in_standard_unit(sum_over(band, queries / unit, kernel, order, tolerance, own), unit, d)
        for (unit, band), own in zip(bands, floors, strict=True)
    ]
    return add_sums(parts) if parts else no_sums(len(queries), d, order)


def _floors(
    widest: float,
    bands: list[tuple[float, Sample]],
    queries: Floats,
    order: int,
    given: Floats | None,
    is_partial: bool,
) -> Floats:
    """What each band may drop a share of, in its own unit: the whole sum, not just its own.

    `given` bounds the whole sum. If it `is_partial`, it counts only other rows than these.
    """
    log_units, d = np.log([[unit] for unit, _ in bands]), queries.shape[1]
    own = np.full((len(bands), 1), -np.inf)
    if given is None or is_partial or widest >= 2.0**tuning.TIER_OCTAVES:
        own = np.array([compiled.gaussian_floors(band.kdtree, queries / u) for u, band in bands])
        own -= d * log_units
    if given is None or is_partial:
        given = own.max(axis=0) if given is None else np.maximum(given, own.max(axis=0))
    floors = given
    if order:
        # A narrow kernel pulls harder than its value says, so it is weighed against Σ w g.
        profile = np.maximum(given - 2 * math.log(widest), (own - 2 * log_units).max(axis=0))
        floors = np.minimum(given, profile + 2 * log_units)
    return floors + (d * log_units - math.log(len(bands)))


def in_standard_unit(sums: Sums, unit: float, d: int) -> Sums:
    """From sums over rows and queries that were divided by `unit`. It overwrites them."""
    for values in sums.profile, sums.scatter, sums.second:
        values /= unit**2
    sums.first[:] /= unit
    # The height of the kernels goes in the exponent, where an empty sum must not set the scale.
    empty = (sums.kernel == 0) & (sums.profile == 0)
    sums.nearest[:] = np.where(empty, NOTHING_NEAR, sums.nearest + 2 * d * math.log(unit))
    return sums
