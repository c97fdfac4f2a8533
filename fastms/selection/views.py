"""The shapes of bandwidth that the default rule tries. Each is a view in which it is round.

Features count in their own units, and in their standard deviations if those differ. Above three
dimensions noise soon drowns the modes, so either is also seen along its leading principal axes,
with a bandwidth so wide along the other axes that they play no part.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastms._types import Floats
from fastms.bandwidth.moments import fill_constant
from fastms.core import threads

UNEQUAL_SPREADS = 2
UNRELATED_SPREADS = 15
MOST_AXES = 10
MOST_DIMENSIONS = 20  # beyond which only the principal axes are tried
# The bandwidth along the other axes, in their joint standard deviations. The wider lets climbs
# ignore those axes, and is taken as far as the matrix stays well conditioned.
WIDE, WIDEST = 10, 1e4
MOST_CONDITION = 1e11


class View(NamedTuple):
    points: Floats  # (n, q), the sample as it is seen
    spreads: Floats  # (q,), its standard deviations along its principal axes
    units: Floats  # (d,), of the features
    axes: Floats | None = None  # (d, q), if it is a projection
    rest: float = 0.0  # the variance along the other axes

    @property
    def plausibility(self) -> float:
        """Features of similar spread probably share a unit, and are better left as they are."""
        ratio = self.units.max() / self.units.min()
        return 1.0 if ratio == 1 else min(ratio / UNRELATED_SPREADS, 1.0)

    def bandwidth(self, width: float) -> float | Floats:
        """A Gaussian's scale on the features, for the scale `width` in this view."""
        if self.axes is None:
            return width * self.units if np.ptp(self.units) else float(width * self.units[0])
        widest = min(WIDEST**2 * self.rest, MOST_CONDITION * width**2)
        wide = max(WIDE**2 * self.rest, widest, width**2)
        inside = np.einsum("iq,jq->ij", self.axes, self.axes)
        matrix = width**2 * inside + wide * (np.eye(len(inside)) - inside)
        return matrix * np.outer(self.units, self.units)


def views(points: Floats, shares: Floats) -> Iterator[View]:
    """Of distinct rows, at least two, whose shares of the weight add up to 1."""
    d = points.shape[1]
    points = points - np.median(points, axis=0)
    # Far outliers are drawn in, so that they decide neither a spread nor an axis.
    reach = np.quantile(np.abs(points), 0.9, axis=0, method="lower")
    reach = fill_constant(np.where(reach > 0, 10 * reach, np.abs(points).max(axis=0)))
    tame = (points / reach).clip(-1, 1)
    tame = (tame - np.einsum("n,ni->i", shares, tame)) * np.sqrt(shares)[:, None]
    spreads = fill_constant(reach * np.sqrt(np.einsum("ni,ni->i", tame, tame)))
    unequal = spreads.max() > UNEQUAL_SPREADS * spreads.min()
    for units in [np.full(d, spreads.max()), spreads][: 1 + unequal]:
        seen = np.ascontiguousarray(points / units)
        with threads.serial_blas():
            variances, axes = _principal_axes(tame * (reach / units))
        if d <= MOST_DIMENSIONS:
            yield View(seen, np.sqrt(variances), units)
        if d > 3:
            q = _leading(variances, len(points))
            seen = np.einsum("ni,iq->nq", seen, axes[:, :q], order="C")
            yield View(seen, np.sqrt(variances[:q]), units, axes[:, :q], variances[q:].sum())


def _principal_axes(rows: Floats) -> tuple[Floats, Floats]:
    """The eigenvalues of rowsᵀ rows, largest first, and the leading eigenvectors.

    Subspace iteration costs little for any number of features; those that it leaves out are
    given their mean eigenvalue.
    """
    d = rows.shape[1]
    k = min(d, MOST_AXES + 6)
    images = np.random.default_rng(0).normal(size=(d, k))
    for _ in range(1 if k == d else 6):
        basis = np.linalg.qr(images)[0]
        images = rows.T @ (rows @ basis)
    values, rotation = np.linalg.eigh(basis.T @ images)
    rest = (np.einsum("ni,ni->", rows, rows) - values.sum()) / max(d - k, 1)
    values = np.append(values[::-1], np.full(d - k, rest)).clip(0)
    return values, basis @ rotation[:, ::-1]


def _leading(variances: Floats, n: int) -> int:
    """How many axes stand out from the largest that noise would give (Marchenko and Pastur)."""
    d = len(variances)
    means_from_each = np.cumsum(variances[::-1])[::-1] / np.arange(d, 0, -1)
    noise = means_from_each * (1 + np.sqrt(d / n)) ** 2
    count = min(np.argmax(variances <= noise), (variances > variances.mean()).sum() + 1)
    return int(np.clip(count, 2, MOST_AXES))
