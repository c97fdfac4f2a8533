"""Gaussian sums over boxes of rows, from the Chebyshev moments of each box.

Along each axis of a box the kernel is replaced by its interpolant at TERMS Chebyshev nodes. The
sum over the box's rows then needs only the means of the products Tᵢ(u) Tⱼ(v) Tₖ(w) of their
coordinates. For a half-width h, an interpolant is off by at most 2 (h / 2)ᵖ / p! times the
kernel's greatest pth derivative, for p = TERMS. So each sum comes with a bound on its error.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev
from scipy.spatial import KDTree

from fastms._types import Floats, Indices
from fastms.core import threads, tuning
from fastms.data.sample import Sample

TERMS = 8
NODES = chebyshev.chebpts1(TERMS)
TO_COEFFICIENTS = chebyshev.chebvander(NODES, TERMS - 1) * (np.minimum(np.arange(TERMS), 1) + 1)
TO_COEFFICIENTS /= TERMS
MOMENT_ROUNDING = 2e-7  # they are held in float32
DROPPED_SHARE = 1e-7
# Beyond this distance, a box that is this much smaller is lost in the rounding of the exponent.
ROUNDED_DISTANCE, ROUNDED_SHARE = 1e7, 1e-14


class Boxes(NamedTuple):
    """Cubes of one size, in the span of the first `rank` axes."""

    half: float
    centres: Floats  # (boxes, rank)
    weights: Floats
    moments: np.ndarray  # (boxes, TERMS^rank)

    def means(self) -> Floats:
        firsts = TERMS ** np.arange(self.centres.shape[1])[::-1]
        return self.centres + self.half * self.moments[:, firsts].astype(np.float64)


class BoxSums(NamedTuple):
    """As in `Sums`, with a bound on the error of `kernel`."""

    kernel: Floats
    first: Floats
    second: Floats
    error: Floats


class BoxLevels:
    """Boxes of several sizes. Their coordinates are (z − origin) · axes, for orthonormal axes."""

    def __init__(self, origin: Floats, axes: Floats, levels: Sequence[tuple]) -> None:
        self.origin, self.axes = origin, axes
        self.levels = [Boxes(*level) for level in levels]

    @cached_property
    def means(self) -> Sample:
        """The mean and the weight of each box."""
        means = np.concatenate([level.means() for level in self.levels])
        weights = np.concatenate([level.weights for level in self.levels])
        return Sample(self.origin + np.einsum("mk,dk->md", means, self.axes), weights)

    def sums(self, queries: Floats, order: int, nearest: Floats, log_floors: Floats) -> BoxSums:
        """Over exp(−nearest / 2). `log_floors` is about the log of each whole sum, or less."""
        m, rank = len(queries), self.axes.shape[1]
        inside = np.einsum("md,dk->mk", queries - self.origin, self.axes)
        across = np.zeros(queries.shape)  # from each query to the span
        if rank < queries.shape[1]:
            across = np.einsum("mk,dk->md", inside, self.axes) - (queries - self.origin)
        gaps2 = np.einsum("md,md->m", across, across)
        totals, errors = np.zeros((m, *[order + 1] * rank)), np.zeros(m)
        with threads.serial_blas():
            for level, tree in zip(self.levels, self._trees, strict=True):
                reach2 = 2 * (math.log(level.weights.sum() / DROPPED_SHARE) - log_floors)
                reach = np.sqrt(np.maximum(reach2 * (1 + 4e-15) - gaps2, 0))
                for rows, boxes in _pairs(tree, inside, reach + level.half * math.sqrt(rank)):
                    offsets = level.centres[boxes] - inside[rows]
                    shares, bounds = _of_pairs(
                        level, boxes, offsets, gaps2[rows], nearest[rows], order
                    )
                    starts = np.flatnonzero(np.diff(rows, prepend=-1))
                    totals[rows[starts]] += np.add.reduceat(shares, starts)
                    errors[rows[starts]] += np.add.reduceat(bounds, starts)
        return BoxSums(*self._moments(totals, across, order), errors)

    def _moments(self, totals: Floats, across: Floats, order: int) -> tuple[Floats, Floats, Floats]:
        """From the sums of w k times each product of powers of x − q along the axes."""
        (m, d), units = across.shape, np.eye(self.axes.shape[1], dtype=int)
        kernel, first, second = totals.reshape(m, -1)[:, 0], np.empty((m, 0)), np.empty((m, d, 0))
        if order >= 1:
            along = np.einsum("km,dk->md", totals.T[tuple(units[::-1])], self.axes)
            first = along + across * kernel[:, None]
        if order == 2:
            products = totals.T[tuple((units[:, None] + units).T[::-1])]
            second = np.einsum("jkm,cj,dk->mcd", products, self.axes, self.axes)
            second += across[:, :, None] * first[:, None] + along[:, :, None] * across[:, None]
        return kernel, first, second

    @cached_property
    def _trees(self) -> list[KDTree]:
        return [KDTree(level.centres) for level in self.levels]


def _pairs(tree: KDTree, queries: Floats, radii: Floats) -> Iterator[tuple[Indices, Indices]]:
    """Each query's number, in order, beside each point within its radius, a few at a time."""
    counts = tree.query_ball_point(queries, radii, return_length=True)
    asked = np.flatnonzero(counts)
    batches = np.cumsum(counts[asked]) // (16 * tuning.BOX_PAIRS)
    for batch in np.split(asked, np.flatnonzero(np.diff(batches)) + 1) if len(asked) else ():
        points = np.concatenate(list(tree.query_ball_point(queries[batch], radii[batch])))
        rows = np.repeat(batch, counts[batch])
        for start in range(0, len(rows), tuning.BOX_PAIRS):
            yield rows[start : start + tuning.BOX_PAIRS], points[start : start + tuning.BOX_PAIRS]


def _of_pairs(
    level: Boxes, boxes: Indices, offsets: Floats, gaps2: Floats, nearest: Floats, order: int
) -> tuple[Floats, Floats]:
    """Each box's sums at a query that is −`offsets` from its centre, and their error bounds."""
    n, rank = offsets.shape
    distances2 = np.einsum("nk,nk->n", offsets, offsets) + gaps2
    lost = distances2 > max(ROUNDED_DISTANCE, level.half / ROUNDED_SHARE) ** 2
    half = np.where(lost, 0, level.half)[:, None]
    # Each axis's factor of the kernel is at most 1 in the box, once this is taken out.
    rises = np.abs(offsets) * half
    exponents = (nearest - distances2) / 2 + rises.sum(axis=1)
    scales = level.weights[boxes] * np.exp(np.minimum(exponents, 300))

    steps = half[:, :, None] * NODES
    levers = offsets[:, :, None] + steps
    factors = [np.exp(-steps * (offsets[:, :, None] + steps / 2) - rises[:, :, None])]
    for _ in range(order):
        factors.append(factors[-1] * levers)
    coefficients = np.stack(factors, axis=2).reshape(-1, TERMS) @ TO_COEFFICIENTS
    coefficients = coefficients.reshape(n, rank, order + 1, TERMS)
    sums = level.moments[boxes].astype(np.float64)
    for axis in range(rank):
        sums = sums.reshape(n, TERMS, -1).swapaxes(1, 2) @ coefficients[:, axis].swapaxes(1, 2)
    sums = (sums.reshape(n, -1) * scales[:, None]).reshape(n, *[order + 1] * rank)

    return sums, scales * ((1 + _errors(offsets, half)).prod(axis=1) - 1 + MOMENT_ROUNDING)


def _errors(offsets: Floats, half: Floats) -> Floats:
    """Bounds on the errors of the interpolants, over the kernel's greatest value in the box."""
    # The kernel's pth derivative is greatest at 0. Beyond z ≥ √p it is at most zᵖ exp(−z² / 2).
    gaps2 = np.maximum(np.abs(offsets) - half, 0) ** 2
    at_zero = math.prod(range(1, TERMS, 2)) ** (2 / TERMS)
    rates2 = np.where(gaps2 < TERMS, at_zero * np.exp(np.minimum(gaps2, TERMS) / TERMS), gaps2)
    steepness = np.minimum(half**2 / 4 * rates2, 100)
    # However steep the kernel is, its interpolant stays under 3.
    return np.minimum(2 / math.factorial(TERMS) * steepness ** (TERMS // 2), 4)
