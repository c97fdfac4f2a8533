"""From a user's image, mask and radii to a checked volume and window."""

from numbers import Integral
from typing import Any

import numpy as np

from fastms._numbers import NUMERIC_KINDS
from fastms._types import Mask
from fastms._validation import check_positive, is_dask, refuse_truncated_map
from fastms.engines.pixels import Window

# Beyond these the squares of distances could overflow: in range radii, and in the finest spacing.
LARGEST_VALUE, LARGEST_RADIUS = 1e100, 1e9


class Image:
    """`volume` views it as (depth, height, width, channels), and `mask` as the first three."""

    def __init__(self, image: Any, channel_axis: Any, mask: Any) -> None:
        self.array = _numeric_array(image, "image")
        self.channel_axis = _check_channel_axis(channel_axis, self.array.shape)
        self.volume = self.as_volume(self.array)
        self.shape = self.volume.shape[-1 - self.array.ndim + (channel_axis is not None) : -1]
        self.mask = None if mask is None else self._check_mask(mask)
        self.magnitude = self._magnitude()

    def as_volume(self, array: np.ndarray) -> np.ndarray:
        axis = self.channel_axis
        last = array[..., None] if axis is None else np.moveaxis(array, axis, -1)
        return last if last.ndim == 4 else last[None]

    def from_volume(self, volume: np.ndarray) -> np.ndarray:
        if self.channel_axis is None:
            return volume.reshape(self.shape)
        return np.moveaxis(volume.reshape(*self.shape, -1), -1, self.channel_axis)

    def window(self, spatial_radius: Any, range_radius: Any, spacing: Any) -> Window:
        spatial_radius = check_positive("spatial_radius", spatial_radius)
        range_radius = check_positive("range_radius", range_radius)
        steps = self._check_spacing(spacing)
        if (radius := spatial_radius / min(steps)) > LARGEST_RADIUS:
            raise ValueError(f"spatial_radius is over {LARGEST_RADIUS:g} pixels.")
        if self.magnitude / LARGEST_VALUE > range_radius:
            raise ValueError(
                f"image has a value over {LARGEST_VALUE:g} times range_radius. If it stands for "
                "missing data, leave those pixels out with mask."
            )
        # A step of twice the radius is out of reach, however much longer it is.
        radius = max(radius, 0.5)
        relative = [min(step / min(steps), 2 * radius) for step in steps]
        return Window(radius, range_radius, (1.0, *relative)[-3:])

    def _check_spacing(self, spacing: Any) -> list[float]:
        n_axes = len(self.shape)
        if np.ndim(spacing) == 0:
            spacing = [1 if spacing is None else spacing] * n_axes
        if np.shape(spacing) != (n_axes,):
            raise ValueError(
                f"spacing must have one entry for each of the {n_axes} spatial axes, "
                f"got {spacing!r}."
            )
        return [check_positive("Each entry of spacing", step) for step in spacing]

    def _check_mask(self, mask: Any) -> Mask:
        array = _numeric_array(mask, "mask")
        if array.shape != self.shape:
            raise ValueError(
                f"mask has shape {array.shape}, but needs the image's shape without its "
                f"channels, {self.shape}."
            )
        return np.ascontiguousarray(array, dtype=bool).reshape(self.volume.shape[:3])

    def _magnitude(self) -> float:
        where = True if self.mask is None else self.mask[..., None]
        limits = [float(end(self.volume, initial=0, where=where)) for end in (np.min, np.max)]
        if not np.isfinite(limits).all():
            place = "" if self.mask is None else " in a pixel where mask is true"
            raise ValueError(
                f"image holds NaN or infinity{place}. Pass a mask that is false at such pixels."
            )
        return max(-limits[0], limits[1])


def _numeric_array(values: Any, name: str) -> np.ndarray:
    if is_dask(values):
        raise TypeError(
            f"{name} is a Dask collection, but is needed in memory. Pass {name}.compute(), or "
            "filter it in blocks with dask.array.map_overlap."
        )
    refuse_truncated_map(values, name)
    if np.ma.is_masked(values):
        raise ValueError(
            f"{name} holds masked values. Pass plain arrays, with a mask that is true at the "
            "pixels to use."
        )
    array = np.asarray(values)
    if array.dtype.kind not in NUMERIC_KINDS:
        raise ValueError(f"{name} must hold real numbers, but has type {array.dtype}.")
    if not array.size:
        raise ValueError(f"{name} is empty: it has shape {array.shape}.")
    return array


def _check_channel_axis(axis: Any, shape: tuple[int, ...]) -> int | None:
    if axis is not None and (not isinstance(axis, Integral) or isinstance(axis, bool)):
        raise ValueError(f"channel_axis must be an integer or None, got {axis!r}.")
    if len(shape) - (axis is not None) not in (2, 3):
        advice = {
            2: " For a grey image, pass channel_axis=None.",
            4: " For a volume with channels, give their axis.",
        }.get(len(shape), "")
        raise ValueError(
            f"image must have two or three spatial axes, but has shape {shape} with "
            f"channel_axis={axis}.{advice}"
        )
    if axis is not None and not -len(shape) <= int(axis) < len(shape):
        raise ValueError(f"channel_axis={axis} is not an axis of an image of shape {shape}.")
    return None if axis is None else int(axis)
