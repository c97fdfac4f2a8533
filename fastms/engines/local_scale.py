"""The unit of every tolerance near a point, where the rows' scales span several tiers.

It is that of the tier whose kernels are nearest, unless a narrower tier's rows are close enough to
be stepped over: then it is a share of the distance to them. It is a power of two, so that dividing
by it rounds nothing.
"""

import math
from functools import cached_property, partial

import numpy as np

from fastms._stored import Uncached
from fastms._types import Floats, Indices
from fastms.core import compiled
from fastms.data.rows import Rows
from fastms.data.sample import Sample, as_rows
from fastms.engines.scales import Tier


class LocalScale(Uncached):
    """`places` says where each tier's rows lie, in its unit. With none, the scale is always 1."""

    def __init__(self, units: list[float], places: list[Floats]) -> None:
        self.units, self.places, self.varies = units, places, bool(units)
        self.greatest = max(units, default=1.0)

    @classmethod
    def of(cls, rows: Rows, tiers: list[Tier]) -> LocalScale:
        if len(tiers) < 2:
            return UNIFORM
        places = rows.tiled.reduce(partial(_places, tiers), _add_places)
        return cls([tier.unit for tier in tiers], places)

    def __call__(self, points: Floats) -> Floats:
        if not self.varies:
            return np.ones(len(points))
        units = np.array(self.units)
        gaps = np.sqrt(
            [
                compiled.nearest(kdtree, as_rows(points / unit))[1]
                for unit, kdtree in zip(self.units, self._kdtrees, strict=True)
            ]
        )
        clear = units[:, None] * np.maximum(gaps / _reach(points.shape[1]), 1)
        scales = np.fmin(units[gaps.argmin(axis=0)], clear.min(axis=0))
        return np.ldexp(0.5, np.frexp(scales)[1])

    def merge_within(
        self, points: Floats, scores: Floats, radius: float, at: Floats | None = None
    ) -> tuple[Indices, Indices]:
        """As the core's, where two points are close by the lesser of their scales.

        `at` gives the same points in standard coordinates, if they are in others.
        """
        if not self.varies:
            return compiled.merge_within(points, scores, radius)
        scales, owners = self(points if at is None else at), np.arange(len(points))
        for scale in np.unique(scales):
            rows = np.unique(owners[scales[owners] >= scale])
            leaders, groups = compiled.merge_within(points[rows], scores[rows], radius * scale)
            table = np.arange(len(points))
            table[rows] = rows[leaders[groups]]
            owners = table[owners]
        leaders, groups = np.unique(owners, return_inverse=True)
        order = np.argsort(-scores[leaders], kind="stable")
        return leaders[order], np.argsort(order)[groups]

    @cached_property
    def _kdtrees(self) -> list[compiled.KDTree]:
        return [compiled.KDTree(places, summed=False) for places in self.places]


UNIFORM = LocalScale([], [])


def _reach(d: int) -> float:
    """In scales, the distance within which a kernel has nearly all its mass."""
    return 4 + math.sqrt(d)


def _places(tiers: list[Tier], block: Sample) -> list[Floats]:
    """The rows, rounded by at most half a reach."""
    d = block.points.shape[1]
    side = _reach(d) / math.sqrt(d)
    return [compiled.group_rows(tier.of(block).points, side)[0] * side for tier in tiers]


def _add_places(parts: list[list[Floats]]) -> list[Floats]:
    return [compiled.group_rows(np.concatenate(own))[0].copy() for own in zip(*parts, strict=True)]
