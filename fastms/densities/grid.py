"""A kernel estimate on a regular grid in the user's coordinates."""

import math
from functools import partial
from typing import Any

import numpy as np

from fastms._numbers import refuse_non_numbers
from fastms._types import Floats
from fastms._validation import check_count, check_size
from fastms.core import tuning
from fastms.data.sample import Sample
from fastms.densities.estimate import KernelEstimate
from fastms.densities.frame import Frame

MARGIN = 4.0  # deviations of a Gaussian, beyond the outermost rows


def grid_axes(estimate: KernelEstimate, shape: Any, extent: Any) -> list[Floats]:
    space = estimate.frame.space
    if space.metric == "cosine":
        raise ValueError(
            "Directions have no grid. In three dimensions, fit on longitudes and latitudes with "
            "metric='geographic'."
        )
    d = space.n_features
    if np.ndim(shape) and np.shape(shape) != (d,):
        raise ValueError(f"shape must be one count, or one for each of the {d} features.")
    counts = [
        check_count("shape", count, 2) for count in (shape if np.ndim(shape) else [shape] * d)
    ]
    check_size("A grid", tuple(counts), "Ask for a smaller shape.")
    box = _covering_box(estimate) if extent is None else _check_extent(extent, d)
    return [np.linspace(low, high, count) for (low, high), count in zip(box, counts, strict=True)]


def grid_values(estimate: KernelEstimate, axes: list[Floats]) -> Floats:
    frame, shape = estimate.frame, tuple(map(len, axes))
    engine, values = estimate.engines.choose(math.prod(shape)), np.empty(shape)
    size = tuning.LATTICE_QUERIES if engine.lattice else tuning.BATCH_VALUES // estimate.d
    step = max(size // math.prod(shape[1:]), 1)
    for start in range(0, shape[0], step):
        points = grid_points([axes[0][start : start + step], *axes[1:]])
        logs = engine.log_heights(frame.to_standard(points))
        logs[frame.space.outside(points) if frame.folds else []] = -np.inf
        logs -= frame.log_volume
        np.exp(logs, out=values[start : start + step].reshape(-1))
    return values


def grid_points(axes: list[Floats]) -> Floats:
    """The nodes as rows, with the last axis changing fastest."""
    points = np.empty((*map(len, axes), len(axes)))
    for j, column in enumerate(np.ix_(*axes)):
        points[..., j] = column
    return points.reshape(-1, len(axes))


def kernel_widths(frame: Frame, X: Floats) -> Floats:
    """The bandwidth along each of the user's features, near each row."""
    scale = frame.scale
    along = scale if scale.ndim == 1 else np.hypot.reduce(scale, axis=1)
    return frame.space.widths(np.asarray(along), X)


def _check_extent(extent: Any, d: int) -> Floats:
    refuse_non_numbers(extent, "extent")
    box = np.array(extent, dtype=np.float64, ndmin=2)
    if box.shape != (d, 2) or not (np.isfinite(box).all() and (box[:, 0] < box[:, 1]).all()):
        raise ValueError(
            f"extent must be a finite pair (low, high) for each of the {d} features, with "
            f"low < high; got {extent!r}."
        )
    return box


def _covering_box(estimate: KernelEstimate) -> Floats:
    """The rows and their kernels, within any bounds. Past the end of a period, all of it."""
    space, reach = estimate.frame.space, min(MARGIN, estimate.kernel.support)
    box = estimate.rows.source.reduce(partial(_box, estimate.frame, reach), _widest)
    low, high = space.limits.T
    whole = (space.periods > 0) & ((box[:, 0] < low) | (box[:, 1] > high))
    return np.where(whole[:, None], space.limits, box.clip(low[:, None], high[:, None]))


def _box(frame: Frame, reach: float, block: Sample) -> Floats:
    rows = block.counted()
    if not rows.n:
        return np.tile([np.inf, -np.inf], (frame.space.n_features, 1))
    if rows.scales is None and frame.is_flat and frame.scale.ndim == 1:
        rows = Sample(_extremes(rows.points))
    X = frame.points(rows.points)
    if rows.scales is None and not frame.radius:  # the margin is the same for all
        X = _extremes(X)
    margins = reach * kernel_widths(frame, X) * (1 if rows.scales is None else rows.scales[:, None])
    return np.column_stack([_extremes(X - margins)[0], _extremes(X + margins)[1]])


def _extremes(points: Floats) -> Floats:
    """The least and the greatest row. NumPy is far slower at `min(axis=0)`."""
    return np.column_stack([[column.min(), column.max()] for column in points.T])


def _widest(boxes: list[Floats]) -> Floats:
    return np.column_stack([np.min(boxes, axis=0)[:, 0], np.max(boxes, axis=0)[:, 1]])
