"""A few axes that hold all the rows, to within a small part of a bandwidth.

Constant and collinear features leave such a subspace, and so does a bandwidth that is very wide
along most axes. A Gaussian sum then factors into the sum within it and one kernel across it.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastms._types import Floats
from fastms.core import compiled, threads, tuning

PROBES = 64
# Of the distances across it, in bandwidths. The mean square is the typical error of an exponent.
FARTHEST, MOST_MEAN_SQUARE = 0.005, 1e-6


class Subspace(NamedTuple):
    origin: Floats
    axes: Floats  # (q, d), orthonormal

    @threads.serial_blas()
    def project(self, points: Floats) -> tuple[Floats, Floats]:
        """The coordinates within it, and the squared distances across it."""
        inside, gaps2 = np.empty((len(points), len(self.axes))), np.empty(len(points))
        for rows in _blocks(points):
            offsets = points[rows] - self.origin
            # Not by BLAS, whose rounding depends on a row's place.
            inside[rows] = np.einsum("ij,qj->iq", offsets, self.axes)
            offsets -= inside[rows] @ self.axes
            gaps2[rows] = np.einsum("ij,ij->i", offsets, offsets)
        return inside, gaps2

    @threads.serial_blas()
    def lift(self, inside: Floats) -> Floats:
        return self.origin + inside @ self.axes

    @threads.serial_blas()
    def across(self, vectors: Floats) -> Floats:
        return vectors - vectors @ self.axes.T @ self.axes


def find_subspace(points: Floats, farthest: float = FARTHEST) -> tuple[Subspace, Floats] | None:
    """One of fewer dimensions that holds these points, and their coordinates in it."""
    glance = points[:: 1 + len(points) // PROBES]
    if _widened(_around(glance), glance, farthest) is None:
        return None
    probe = _drawn(points)
    subspace = _around(probe)
    while (wider := _widened(subspace, probe, farthest)) is not None:
        subspace = wider
        inside, gaps2 = subspace.project(points)
        strays = np.flatnonzero(~(gaps2 <= farthest**2))
        if not len(strays):
            return (subspace, inside) if gaps2.mean() <= MOST_MEAN_SQUARE else None
        probe = _drawn(points[strays])
    return None


def _drawn(points: Floats) -> Floats:
    """A few of them, whatever their order."""
    return points[np.argsort(compiled.hash_rows(points))[:PROBES]]


def _around(points: Floats) -> Subspace:
    """The point nearest the middle, with no axes."""
    origin = points[np.abs(points - np.median(points, axis=0)).max(axis=1).argmin()]
    return Subspace(origin, np.empty((0, len(origin))))


def _widened(subspace: Subspace, points: Floats, farthest: float) -> Subspace | None:
    """With axes towards the farthest points until none is left out; None if too many or none."""
    known, most = len(subspace.axes), min(len(subspace.origin) - 1, tuning.MOST_SUBSPACE_AXES)
    offsets = subspace.across(points - subspace.origin)
    while (gaps2 := np.einsum("ij,ij->i", offsets, offsets)).max() > farthest**2:
        if len(subspace.axes) == most:
            return None
        # Twice across, so that the rounding of a far point does not tilt its axis.
        axis = subspace.across(offsets[gaps2.argmax()])
        axis /= np.sqrt(np.square(axis).sum())
        subspace = subspace._replace(axes=np.vstack([subspace.axes, axis]))
        offsets -= np.outer((offsets * axis).sum(axis=1), axis)
    return subspace if len(subspace.axes) > known else None


def _blocks(points: Floats) -> Iterator[slice]:
    step = 1 + tuning.CACHE_VALUES // points.shape[1]
    return (slice(start, start + step) for start in range(0, len(points), step))
