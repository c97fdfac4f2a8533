"""The pixel grid: an engine for flat windows that are a ball in position times a ball in value.

Values are divided by a power of two near the range radius. That keeps their squares in range,
and changes no rounding, so whole numbers on a window's rim are inside it.
"""

import math
from typing import NamedTuple

import numpy as np

from fastms import _progress
from fastms._types import Floats, Indices, Mask
from fastms.core import compiled, tuning

# For each precision, a value that no window reaches, and whose square is finite.
ABSENT = {np.float32: 2.0**60, np.float64: 2.0**500}
# On a grid, pixels often lie exactly on a rim. Radii widen by so much, to keep them inside.
WIDER = {np.float32: 1 + 1e-7, np.float64: 1 + 1e-12}


class Window(NamedTuple):
    """Lengths are in the unit of the finest spacing."""

    spatial_radius: float
    range_radius: float
    spacing: tuple[float, ...]


class PixelGrid:
    """Of a (depth, height, width, channels) volume.

    Its values under `mask` are finite, and none is larger in size than `magnitude`.
    """

    def __init__(
        self, volume: np.ndarray, mask: Mask | None, magnitude: float, window: Window, exact: bool
    ) -> None:
        self.shape, self.window = volume.shape, window
        self.unit = math.ldexp(0.5, math.frexp(window.range_radius)[1])
        self._runs = self._chords(along=2, lanes=1, leeway=0)
        n_pixels = (2 * self._runs[:, 2] + 1).sum()
        rounding = magnitude / window.range_radius * math.sqrt(n_pixels)
        self.precision = np.float64 if exact or rounding > tuning.FLOAT32_WINDOW else np.float32
        lanes = compiled.PIXEL_LANES[self.precision]
        self._strips = self._chords(along=1, lanes=lanes, leeway=0.5001)
        self._planes = self._padded(volume, mask, lanes - int(self._strips[:, 1].min()))

    def climb(self, tolerance: float, max_steps: int, values: np.ndarray, unit: float = 1) -> int:
        """Write each present pixel's last value, over `unit`. Return how many were still moving."""
        depth, height, width, _ = self.shape
        spatial_radius, range_radius, spacing = self.window
        wider = WIDER[self.precision]
        window = spatial_radius * wider, range_radius / self.unit * wider, spacing
        grid = self._planes, ABSENT[self.precision], self.unit / unit, self._runs, self._strips
        n_rows, band, unfinished = depth * height, max(tuning.BAND_PIXELS // width, 1), 0
        _progress.expect(n_rows * width)
        for first in range(0, n_rows, band):
            end = min(first + band, n_rows)
            unfinished += compiled.climb_pixels(
                *grid, *window, first, end, tolerance, max_steps, values
            )
            _progress.finish((end - first) * width)
        return unfinished

    def _chords(self, along: int, lanes: int, leeway: float) -> Indices:
        """Rows (z, offset across, half-length) of chords along an axis, each `lanes` wide.

        They cover every ball whose centre is within `leeway` pixels of the origin on each axis.
        """
        radius2 = (self.window.spatial_radius * WIDER[np.float64]) ** 2

        def gaps2(axis: int, offsets: Indices) -> Floats:
            return (np.maximum(np.abs(offsets) - leeway, 0) * self.window.spacing[axis]) ** 2

        reach2 = [gaps2(axis, np.arange(size)) for axis, size in enumerate(self.shape[:3])]
        deep, wide = (np.count_nonzero(reach2[axis] <= radius2) - 1 for axis in (0, 3 - along))
        spare = -(2 * wide + 1) % lanes
        z, across = np.meshgrid(
            np.arange(-deep, deep + 1),
            np.arange(-wide - spare // 2, wide + 1, lanes),
            indexing="ij",
        )
        slack = radius2 - gaps2(0, z) - gaps2(3 - along, np.clip(0, across, across + lanes - 1))
        halves = np.searchsorted(reach2[along], slack, side="right") - 1
        return np.stack([z, across, halves], axis=-1)[halves >= 0]

    def _padded(self, volume: np.ndarray, mask: Mask | None, margin: int) -> np.ndarray:
        depth, height, width, channels = self.shape
        planes = np.empty((depth, height, channels, width + 2 * margin), self.precision)
        inner, absent = planes[..., margin:-margin], np.zeros((channels, 1))
        absent[0] = ABSENT[self.precision]
        planes[..., :margin] = planes[..., -margin:] = absent
        with np.errstate(over="ignore", invalid="ignore"):  # in masked pixels
            np.divide(volume.swapaxes(2, 3), np.float64(self.unit), inner, casting="unsafe")
        if mask is not None:
            np.copyto(inner, absent, where=~mask[:, :, None])
        return planes
