"""The Gaussian sum of up to three dimensions, as a spline on a sparse lattice.

Points are spread with a B-spline, the masses are filtered along each axis, and values are read
with the same spline. The filter is the Gaussian deconvolved by the spline twice, so that the
three stages together give the Gaussian. Masses add across blocks of rows.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from fastms._stored import Uncached
from fastms._types import Floats, Indices, Mask
from fastms.core import compiled, tuning
from fastms.data.folds import COPIED_REACH, Folds
from fastms.data.sample import Sample
from fastms.data.source import Reducible
from fastms.engines.costs import Survey

CELLS, SIDE = compiled.BRICK_CELLS, compiled.BRICK_SIDE
SPACING = 1 / compiled.CELLS_PER_BANDWIDTH
CORNER_NODE = 3  # a stencil's fourth node lies on its cell's low corner
REACH_BRICKS = 2  # that a brick is smoothed from, each way: 11 bandwidths, or 8 deviations of √2
MARGIN_CELLS = 8  # the lattice reaches this far beyond the occupied cells
# The greatest sixth derivative, over the sum, at which values and steps keep their accuracy.
ROUGHEST_VALUE, ROUGHEST_STEP = 2500.0, 1e5
UNCHECKED = -math.inf, 0.0, 0.0


class Masses(NamedTuple):
    keys: Floats  # (bricks, d)
    values: Floats  # (bricks, SIDE^d)
    occupied: Mask  # the same shape: the cells that hold a point, each at its first node


def spread(
    survey: Survey, block: Sample, excesses: Floats | None = None, marks_only: bool = False
) -> Masses | None:
    """The masses of these points, or None if they need too many bricks.

    `excesses` are the variances by which their kernels differ from the filter. With `marks_only`,
    only the occupied cells are wanted.
    """
    room, n_slabs = int(1.5 * survey.bricks) + 32, survey.slabs(block.n)
    of_block = partial(compiled.spread, block.points, block.weights, n_slabs)
    while (parts := of_block(room, excesses, marks_only)) is None:
        if room > survey.most_bricks:
            return None
        room *= 3
    return add_masses([Masses(*part) for part in parts])


def add_masses(parts: Sequence[Masses]) -> Masses:
    keys, places = compiled.group_rows(np.concatenate([part.keys for part in parts]))
    shape = len(keys), parts[0].values.shape[1]
    total = Masses(keys.copy(), np.zeros(shape), np.zeros(shape, dtype=bool))
    for part in parts:
        own, places = places[: len(part.keys)], places[len(part.keys) :]
        compiled.add_bricks(total.values, total.occupied, own, part.values, part.occupied)
    return total


def gather_masses(
    source: Reducible, of_block: Callable[[Sample], Masses | None], survey: Survey
) -> Masses | None:
    """The masses of all the blocks, or None if they need too many bricks."""
    # Adding a block's lattice to the rest must cost less than spreading the block.
    least_rows = int(survey.bricks * survey.brick_nodes)
    return source.reduce(of_block, partial(_add_within, 3 * survey.most_bricks), least_rows)


def _add_within(most_bricks: int, parts: list[Masses | None]) -> Masses | None:
    some = [part for part in parts if part is not None]
    masses = add_masses(some) if len(some) == len(parts) else None
    return masses if masses and len(masses.keys) <= most_bricks else None


@lru_cache(maxsize=256)
def filters_for(
    deviation: float, sign: int = 1, shift: float = 0.0, least: int = REACH_BRICKS
) -> Floats:
    """For each offset of brick, the matrix from its nodes to those of the brick being smoothed.

    For an image of that brick, its nodes are flipped by `sign` and then moved by `shift` cells.
    The offsets reach at least `least` bricks each way.
    """
    nodes = np.arange(SIDE) - CORNER_NODE
    reach = max(least, math.ceil(REACH_BRICKS * deviation / 2**0.5)) + bool(shift)
    spacing = SPACING / deviation
    cells = CELLS * np.arange(-reach, reach + 1)[:, None, None] + nodes[:, None] - sign * nodes
    gaps = spacing * (cells - shift)
    # The inverse transform of exp(−ω²/2) / sinc¹⁶, along a line on which it does not oscillate,
    # so that the tails keep their relative accuracy.
    omegas, weights = np.polynomial.hermite_e.hermegauss(16)
    distinct, places = np.unique(gaps, return_inverse=True)
    sincs = np.sinc((omegas + 1j * distinct[:, None]) * spacing / (2 * np.pi))
    taps = np.exp(-(distinct**2) / 2) * np.average(sincs**-16, axis=1, weights=weights).real
    return np.where(taps > 1e-50, taps, 0)[places].reshape(gaps.shape)


def with_margin(masses: Masses, margin: int = MARGIN_CELLS) -> Floats:
    """The occupied bricks, first, and then the neighbours to which their points come close."""
    n, d = masses.keys.shape
    cells = masses.occupied.reshape(n, *[SIDE] * d)
    reaches = []
    for axis in range(d):
        along = np.moveaxis(cells, axis + 1, 1)
        low, high = along[:, :margin], along[:, CELLS - margin :]
        others = tuple(range(1, d + 1))
        reaches.append({0: np.ones(n, dtype=bool), -1: low.any(others), 1: high.any(others)})
    keys = []
    for steps in itertools.product((0, -1, 1), repeat=d):
        close = np.all([reaches[axis][step] for axis, step in enumerate(steps)], axis=0)
        keys.append(masses.keys[close] + steps)
    return compiled.group_rows(np.concatenate(keys))[0]


def smoothed(masses: Masses, keys: Floats, filters: Floats) -> tuple[Indices, Floats]:
    """The filtered bricks that are not empty, and each key's row in them or −1."""
    return _smoothed(masses, keys, [filters] * keys.shape[1])


def smoothed_between_walls(masses: Masses, keys: Floats, folds: Folds, deviation: float) -> Floats:
    """The filtered bricks, each added to its images, whose filters take up any odd offset."""
    choices = []
    for axis in range(keys.shape[1]):
        choices.append(own := [(keys[:, axis], filters_for(deviation))])
        for sign, offset in folds.tiles_within(axis, COPIED_REACH):
            if abs(offset) > 2 * SPACING * CELLS * (np.abs(keys[:, axis]).max() + 4):
                continue  # a wall that is far from every row
            bricks = round(offset / (SPACING * CELLS)) - (sign < 0)
            shift = offset / SPACING - CELLS * bricks
            own.append((sign * keys[:, axis] + bricks, filters_for(deviation, sign, shift)))
    values = np.zeros((len(keys), masses.values.shape[1]))
    for choice in itertools.product(*choices):
        columns, filters = zip(*choice, strict=True)
        rows, part = _smoothed(masses, np.column_stack(columns), filters)
        values[rows >= 0] += part
    return values


def with_images(keys: Floats, folds: Folds) -> Floats:
    """These bricks, first, and then those onto which the walls fold their parts beyond."""
    corners = np.array(list(itertools.product((1e-9, 1 - 1e-9), repeat=keys.shape[1])))
    folded = folds.fold((keys[:, None] + corners).reshape(-1, keys.shape[1]) * (SPACING * CELLS))
    return compiled.group_rows(np.vstack([keys, np.floor(folded / (SPACING * CELLS))]))[0]


def _smoothed(masses: Masses, keys: Floats, by_axis: Sequence[Floats]) -> tuple[Indices, Floats]:
    """Bricks filtered along the first axes, and each key's row in them: −1 if empty."""
    if not by_axis:
        return compiled.Bricks(masses.keys).find(keys), masses.values
    axis, filters = len(by_axis) - 1, by_axis[-1]
    around = np.repeat(keys, len(filters), axis=0)
    around[:, axis] += np.tile(np.arange(len(filters)) - len(filters) // 2, len(keys))
    distinct, places = compiled.group_rows(around)
    rows, values = _smoothed(masses, distinct, by_axis[:-1])
    neighbours = rows[places].reshape(len(keys), -1)
    live = neighbours.max(axis=1) >= 0
    filtered = compiled.smooth_axis(values, neighbours[live], filters)
    return np.where(live, np.cumsum(live) - 1, -1), filtered


def _smoothed_by_slices(masses: Masses, keys: Floats, filters: Floats) -> Floats:
    """For keys near the masses. The stages between filters take more memory than the result.

    Bricks that differ along the first axis share none of those, so slices repeat no work.
    """
    n_slices = len(keys) * masses.values.shape[1] // tuning.SLICE_VALUES
    if n_slices < 2:
        return smoothed(masses, keys, filters)[1]
    values = np.empty((len(keys), masses.values.shape[1]))
    slices = np.searchsorted(np.sort(keys[:, 0]), keys[:, 0]) * n_slices // len(keys)
    for number in np.unique(slices):
        values[slices == number] = smoothed(masses, keys[slices == number], filters)[1]
    return values


class Lattice(Uncached):
    """Σ w exp(−|z − zᵢ|² / 2) near the points. The occupied bricks come first."""

    folds: Folds | None = None
    profile: Floats | None = None  # the spline of Σ w g, where that is another sum

    def __init__(
        self,
        masses: Masses,
        folds: Folds | None = None,
        deviation: float = 1.0,
        margin: int = MARGIN_CELLS,
        reach: int = REACH_BRICKS,
    ) -> None:
        keys, self.folds = with_margin(masses, margin), folds
        if folds:
            keys = with_images(keys, folds)
            self._keep(masses, keys, smoothed_between_walls(masses, keys, folds, deviation))
        else:
            filters = filters_for(deviation, least=reach)
            self._keep(masses, keys, _smoothed_by_slices(masses, keys, filters))

    def _keep(self, masses: Masses, keys: Floats, values: Floats) -> None:
        self.masses, self.keys, self.values, self.occupied = masses, keys, values, masses.occupied
        self.n_occupied = np.count_nonzero(masses.occupied)
        self.peak = self.values[: len(masses.keys)].max()

    @cached_property
    def bricks(self) -> compiled.Bricks:
        return compiled.Bricks(self.keys)

    @cached_property
    def of_squares(self) -> Lattice:
        """The sum of the squared kernel."""
        return Lattice(self.masses, self.folds, 0.5**0.5)

    def __getstate__(self) -> dict[str, Any]:
        """A task only reads values."""
        return super().__getstate__() | {"masses": None}

    def favours_cells(self, n_climbs: int) -> bool:
        """Whether to label the occupied cells first."""
        return bool(n_climbs >= self.n_occupied * tuning.LEAST_CLIMBS_A_CELL)

    def limits(self, roughest: float) -> tuple[float, float, float]:
        return 2e-3 * self.peak, 1e-21 * self.peak, roughest

    def read(self, points: Floats, order: int, roughest: float) -> tuple[Floats, Floats, Floats]:
        """The sums, NaN where they cannot be trusted, and the derivatives of their logarithms."""
        return compiled.read_lattice(self.bricks, self.values, self.limits(roughest), points, order)

    def read_unchecked(self, points: Floats, values: Floats | None = None) -> Floats:
        """This spline or another on its bricks, however rough. It is NaN beyond them."""
        values = self.values if values is None else values
        return compiled.read_lattice(self.bricks, values, UNCHECKED, points, 0)[0]
