"""The mean-shift filter of Comaniciu and Meer, and the segments that it leaves."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from fastms import _progress
from fastms._types import Indices
from fastms._validation import check_count, check_flag, check_positive
from fastms._warnings import warn
from fastms.core import compiled, threads
from fastms.engines.pixels import PixelGrid, Window
from fastms.image.inputs import Image

# In range radii. Joins between pixels form chains, which would cross any soft edge if the first
# were wide. The second compares the means of whole regions, so it can be.
JOINED_PIXELS, MERGED_REGIONS = 0.1, 0.5


def mean_shift_filter(
    image: ArrayLike,
    spatial_radius: float,
    range_radius: float,
    *,
    channel_axis: int | None = -1,
    spacing: float | Sequence[float] | None = None,
    mask: ArrayLike | None = None,
    tol: float = 0.1,
    max_iter: int = 300,
    exact: bool = False,
    n_jobs: int | None = None,
    verbose: bool | int = False,
) -> np.ndarray:
    """Flatten texture and noise, and keep edges.

    Each pixel is a point in position and value. It moves again and again to the mean of the
    pixels that lie within both radii of it, and takes the value at which it stops.

    Parameters
    ----------
    image : array-like
        Two or three spatial axes, and perhaps one of channels. Values of any real type are used
        as they come, with no rescaling or change of colour space.
    spatial_radius : float
        The window's radius in position: in pixels, or in the unit of `spacing`.
    range_radius : float
        Its radius in value, as a Euclidean distance over the channels.
    channel_axis : int or None, default=-1
        The axis of the channels, or None for a grey image or volume.
    spacing : float or sequence of float, default=None
        The distance between pixels along each spatial axis.
    mask : array-like of bool, default=None
        True at the pixels to use, in the image's shape without its channels. The others lie in no
        window, keep their values, and may be NaN.
    tol : float, default=0.1
        A climb stops after a step of at most this length, with position and value each measured
        in its radius. It also stops if it goes round in a cycle.
    max_iter : int, default=300
        The most steps of one climb.
    exact : bool, default=False
        Always sum in float64. By default float32 serves where its rounding is far below the range
        radius.
    n_jobs : int, default=None
        The most threads to use. By default, every permitted core.
    verbose : bool, default=False
        Show a progress bar.

    Returns
    -------
    ndarray
        The image's shape and units. It is float32 for a float32 image, and otherwise float64.

    References
    ----------
    Comaniciu and Meer (2002), Mean Shift: A Robust Approach Toward Feature Space Analysis.

    Examples
    --------
    >>> mean_shift_filter([[10, 12, 50], [11, 11, 52]], 3, 5, channel_axis=None)
    array([[11., 11., 51.],
           [11., 11., 51.]])
    """
    with _working("mean_shift_filter", n_jobs, verbose):
        checked = Image(image, channel_axis, mask)
        grid = _grid(checked, checked.window(spatial_radius, range_radius, spacing), exact)
        values = np.empty(grid.shape, np.float32 if checked.array.dtype == np.float32 else float)
        if checked.mask is not None:
            np.copyto(values, checked.volume, where=~checked.mask[..., None])
        _climb(grid, tol, max_iter, values, 1)
    return checked.from_volume(values)


def segment(
    image: ArrayLike,
    spatial_radius: float,
    range_radius: float,
    *,
    min_size: int = 20,
    channel_axis: int | None = -1,
    spacing: float | Sequence[float] | None = None,
    mask: ArrayLike | None = None,
    tol: float = 0.1,
    max_iter: int = 300,
    exact: bool = False,
    n_jobs: int | None = None,
    verbose: bool | int = False,
) -> Indices:
    """Divide an image into connected segments of similar value.

    After `mean_shift_filter`, pixels that share a face are joined if their values lie within a
    tenth of the range radius. A region then merges into the neighbour of the nearest mean, for as
    long as that mean is within half of the range radius or the region is under `min_size`.

    Parameters
    ----------
    image, spatial_radius, range_radius
        As in `mean_shift_filter`. A smaller range radius keeps fainter edges.
    min_size : int, default=20
        The fewest pixels in a segment. Only one that has no neighbour can be smaller.
    channel_axis, spacing, mask, tol, max_iter, exact, n_jobs, verbose
        As in `mean_shift_filter`.

    Returns
    -------
    ndarray of int
        Each pixel's segment, in the image's shape without its channels. Segments are numbered from
        1, in the order of their first pixels. Pixels outside the mask have 0.

    Examples
    --------
    >>> segment([[10, 12, 50], [11, 11, 52]], 3, 5, min_size=2, channel_axis=None)
    array([[1, 1, 2],
           [1, 1, 2]])
    """
    min_size = check_count("min_size", min_size, 0)
    with _working("segment", n_jobs, verbose):
        checked = Image(image, channel_axis, mask)
        grid = _grid(checked, checked.window(spatial_radius, range_radius, spacing), exact)
        values = np.empty(grid.shape, grid.precision)
        _climb(grid, tol, max_iter, values, grid.window.range_radius)
        del grid  # its planes are as large as the values
        labels = compiled.label_regions(
            values, checked.mask, JOINED_PIXELS, MERGED_REGIONS, min_size
        )
    return labels.reshape(checked.shape)


@contextmanager
def _working(title: str, n_jobs: int | None, verbose: bool | int) -> Iterator[None]:
    with threads.limit(n_jobs), _progress.shown(verbose, title, may_start_thread=False):
        yield


def _grid(image: Image, window: Window, exact: bool) -> PixelGrid:
    check_flag("exact", exact)
    return PixelGrid(image.volume, image.mask, image.magnitude, window, exact)


def _climb(grid: PixelGrid, tol: float, max_iter: int, values: np.ndarray, unit: float) -> None:
    limits = check_positive("tol", tol), check_count("max_iter", max_iter, 1)
    if moving := grid.climb(*limits, values, unit):
        warn(
            f"{moving:,} pixels were still moving after max_iter={max_iter} steps, and took the "
            "values that they had reached. Raise max_iter or tol.",
            ConvergenceWarning,
        )
