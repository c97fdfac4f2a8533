"""The coordinates in which neighbours are sought: a unit for each column, then principal axes."""

from typing import NamedTuple

import numpy as np

from fastms._types import Floats, Indices
from fastms.core import compiled, threads
from fastms.data.sample import safe_unit
from fastms.densities.space import Space
from fastms.selection import calibration

ROUNDING = 1e-13  # a column that varies by less than this share of its values is constant
WINDOWS = 25  # of equal counts, along a column
GAP_WINDOW = 4.0  # times as wide, beside what chance adds
FLAT_SHARE = 0.02  # of the first principal variance; axes with less are noise beside three
FEWEST_COMPONENTS = 10


class Coordinates(NamedTuple):
    """z = ((x − origin) / units) · axes, where x is a row as its `space` embeds it.

    A constant column has an infinite unit.
    """

    origin: Floats
    units: Floats
    axes: Floats | None
    space: Space

    def of(self, X: np.ndarray) -> Floats:
        scaled = compiled.affine(self.embedded(X), self.origin, 1 / self.units, 1e150)
        if self.axes is None:
            return scaled
        with threads.serial_blas():
            return scaled @ self.axes

    def embedded(self, X: np.ndarray) -> np.ndarray:
        return self.space.embed(X) if self.space.is_curved else X

    def unembedded(self, points: Floats) -> Floats:
        return self.space.unembed(points) if self.space.is_curved else points

    @property
    def feature_units(self) -> Floats:
        return self.finite_units[: self.space.n_features]

    @property
    def finite_units(self) -> Floats:
        """A constant column borrows the least unit of the others."""
        least = self.units.min()
        return np.where(np.isinf(self.units), least if least < np.inf else 1.0, self.units)


def choose_coordinates(features: Floats, space: Space) -> Coordinates:
    """From some distinct rows of the data."""
    rows = space.embed(features) if space.is_curved else features
    ordered = np.sort(rows, axis=0)
    origin = ordered[(len(rows) - 1) // 2] / 2 + ordered[len(rows) // 2] / 2
    trim = len(rows) // 200  # far outliers decide neither a unit nor an axis
    sizes = np.abs(ordered[[0, -1]]).max(axis=None if space.radius else 0)
    with np.errstate(over="ignore"):
        varying = ordered[-1] - ordered[0] > ROUNDING * sizes
    reach = np.abs(ordered[[trim, -1 - trim]] / 2 - origin / 2).max(axis=0)
    reach = np.where(reach > 0, reach, np.abs(ordered[[0, -1]] / 2 - origin / 2).max(axis=0))
    common = safe_unit(0, reach) if varying.any() else 1.0
    tame = compiled.affine(rows, origin, np.full(len(origin), 1 / common), 1e150)
    tame = tame.clip(-2 * reach / common, 2 * reach / common)[:, varying]
    units = np.full(len(origin), np.inf)
    if not varying.any():
        return Coordinates(origin, units, None, space)
    tame -= tame.mean(axis=0)
    relative = _curved_units(features, space)[varying] / common if space.is_curved else _units(tame)
    units[varying] = common * relative
    axes = _principal_axes(tame / relative) if varying.sum() > 3 else None
    if axes is None and (varying.all() or len(origin) <= 3):
        return Coordinates(origin, units, None, space)
    every = np.eye(len(origin))[:, varying]
    with threads.serial_blas():
        return Coordinates(origin, units, every if axes is None else every @ axes, space)


def _curved_units(features: Floats, space: Space) -> Floats:
    """A sphere has one unit. Both columns of a circle have that of the unrolled feature."""
    if space.radius:
        points = space.embed(features)
        return np.full(points.shape[1], points.std(axis=0).max())
    rows = Space(space.periods, space.seams(features)).within_limits(features.copy())
    rows = rows.clip(*np.quantile(rows, [0.005, 0.995], axis=0, method="nearest"))
    units, varying = np.ones(rows.shape[1]), np.ptp(rows, axis=0) > 0
    if varying.any():
        units[varying] = _units((rows - rows.mean(axis=0))[:, varying])
    return np.append(units, units[space.periods > 0])


def _units(rows: Floats) -> Floats:
    """One for all, unless the columns' spreads show that they have units of their own.

    A spread is measured within a column's own clusters, so that gaps do not inflate it.
    """
    n, d = rows.shape
    spreads = np.sqrt(np.einsum("ij,ij->j", rows, rows) / n) + 1e-300
    local, has_gap = spreads, np.zeros(d, bool)
    if d > 1 and n >= 2 * WINDOWS:
        edges = np.sort(rows, axis=0)[np.rint(np.linspace(0, n - 1, WINDOWS + 1)).astype(int)]
        widths = np.diff(edges, axis=0)
        n_gaps = _count_gaps(widths, n / WINDOWS)
        within, has_gap = np.median(widths, axis=0) * WINDOWS / 3 / (n_gaps + 1), n_gaps > 0
        local = np.where(has_gap, np.minimum(within, spreads), spreads)
    reference = np.median(local) if d > 3 else local.min()
    if local.max() > calibration.UNRELATED_SPREADS * reference and not _are_components(rows):
        return local
    # A gap in one column among many would be lost among the others' noise.
    lone_gaps = has_gap & (spreads < 1.5 * reference) & (d > 3) & (has_gap.sum() <= max(2, d // 10))
    return np.where(lone_gaps, np.minimum(local, reference), reference)


def _count_gaps(widths: Floats, rows_a_window: float) -> Indices:
    """In each column without ties, the windows that are far wider than some on both sides."""
    before, after = np.minimum.accumulate(widths), np.minimum.accumulate(widths[::-1])[::-1]
    ratio = GAP_WINDOW * np.exp(4 / np.sqrt(rows_a_window))
    is_gap = widths[1:-1] > ratio * np.maximum(before, after)[1:-1]
    is_gap &= (widths[1:-1] > widths[:-2]) & (widths[1:-1] >= widths[2:])
    return is_gap.sum(axis=0) * (widths.min(axis=0) > 0)


def _are_components(rows: Floats) -> bool:
    """Principal components come in falling order of variance, and share one unit."""
    variances = np.einsum("ij,ij->j", rows, rows)
    steps = np.diff(variances) / variances[1:]
    return len(steps) >= 9 and bool((steps < 0.15).all() or (steps > -0.15).all())


@threads.serial_blas()
def _principal_axes(rows: Floats) -> Floats | None:
    """The leading ones, if the rows fill at most three or have too many columns to search."""
    n, d = rows.shape
    if d <= n:
        variances, axes = np.linalg.eigh(rows.T @ rows)
        variances, axes = variances[::-1].clip(0), axes[:, ::-1]
    else:
        _, sizes, transposed = np.linalg.svd(rows, full_matrices=False)
        variances, axes = sizes**2, transposed.T
    if len(variances) <= 3:
        return axes
    # Noise of equal size in every remaining direction gives no variance above this edge
    # (Marchenko and Pastur).
    counts = np.arange(len(variances), 0, -1)
    edges = np.cumsum(variances[::-1])[::-1] / counts * (1 + np.sqrt(min(d, n) / max(d, n))) ** 2
    n_signals = int(np.argmax(variances <= 1.1 * edges + 1e-12 * variances[0]))
    is_flat = n_signals <= 3 and d > 4 and variances[3] < FLAT_SHARE * variances[0]
    if is_flat or variances[3] < 1e-4 * variances[0]:
        return axes[:, :3].copy()
    if d <= calibration.MOST_COMPONENTS:
        return None
    if _are_components(rows):  # whose noise has been cut off already
        n_signals = d
    return axes[:, : np.clip(n_signals + 4, FEWEST_COMPONENTS, calibration.MOST_COMPONENTS)].copy()
