"""What the pictures share."""

from typing import TYPE_CHECKING, Any

import numpy as np

from fastms._types import Floats, Indices

if TYPE_CHECKING:
    from matplotlib.axes import Axes

GREY = 0.6, 0.6, 0.6, 1
MOST_NUMBERED = 30


def axes_or_new(ax: Axes | None) -> Axes:
    """`ax`, or the axes of a new figure."""
    if ax is not None:
        return ax
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError("fastms.plot needs matplotlib: pip install 'fastms[plot]'") from error
    return pyplot.subplots(layout="constrained")[1]


def colours(labels: Indices) -> Floats:
    """Each cluster has the same one in every picture, and grey is kept for noise."""
    from matplotlib import colormaps

    # The strong colours come first.
    palette = np.delete(colormaps["tab20"](np.r_[0:20:2, 1:20:2]), [7, 17], axis=0)
    return np.where(labels[..., None] < 0, GREY, palette[labels % len(palette)])


def number(ax: Axes, places: Floats, numbers: Indices, offset: tuple[int, int], align: str) -> None:
    """Write each number beside its place, on a patch of white."""
    patch = {"boxstyle": "round,pad=0.1", "facecolor": "white", "linewidth": 0, "alpha": 0.8}
    style: dict[str, Any] = {"ha": align, "size": "small", "bbox": patch}
    for place, each in zip(places, numbers, strict=True):
        ax.annotate(str(each), tuple(place), offset, textcoords="offset points", zorder=5, **style)
