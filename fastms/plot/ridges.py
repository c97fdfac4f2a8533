"""Ridges: the points that were moved onto them, and the curves through the strong ones."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from fastms.densities.adapter import as_density
from fastms.flow.ridges import Ridges
from fastms.plot.canvas import axes_or_new
from fastms.plot.lines import COLOURS, broken, check_plane, draw_density

if TYPE_CHECKING:
    from matplotlib.axes import Axes

WEAK = "0.75"


def ridges(
    found: Ridges,
    ax: Axes | None = None,
    *,
    min_strength: float | None = None,
    density: Any = None,
    levels: int | ArrayLike = 9,
    features: tuple[int, int] | None = None,
) -> Axes:
    """Draw the result of `ridges`, with one colour for each curve and discs at the junctions.

    Weak points are grey. Ridges whose dimension is not 1 are drawn as points.

    Parameters
    ----------
    min_strength : float, optional
        As in `Ridges.curves`.
    density : optional
        In two dimensions, its level sets lie behind the ridges.
    levels : int or sequence
        How many level sets to draw, or their levels.
    features : two column numbers
        The plane on which to draw ridges in more than two dimensions.
    """
    if not isinstance(found, Ridges):
        raise TypeError(f"found must come from fastms.ridges, got {type(found).__name__}.")
    if (d := found.points.shape[1]) == 1:
        raise ValueError("These points have one feature, and the picture needs two.")
    columns = check_plane(features, d, density, "ridges")
    kept = found.kept(min_strength)
    density = None if density is None else as_density(density)
    ax = axes_or_new(ax)

    points = found.points[:, columns]
    ax.plot(*points[found.converged & ~kept].T, ".", color=WEAK, markersize=1.5, zorder=1.5)
    if found.dimension == 1:
        periods = found._periods[columns]
        _draw_curves(
            ax, [broken(curve[:, columns], periods) for curve in found.curves(min_strength)]
        )
    else:
        ax.plot(*points[kept].T, ".", color="C0", markersize=3 if found.dimension else 10)
    ax.set(xlabel=f"feature {columns[0]}", ylabel=f"feature {columns[1]}")
    if density is not None:
        draw_density(ax, density, columns, levels)
    return ax


def _draw_curves(ax: Axes, curves: list[np.ndarray]) -> None:
    from matplotlib.collections import LineCollection

    if curves:
        colours = [COLOURS[number % len(COLOURS)] for number in range(len(curves))]
        ax.add_collection(LineCollection(curves, colors=colours, linewidths=1.8, zorder=2))
        tips = np.vstack([curve[[0, -1]] for curve in curves])
        ends, counts = np.unique(tips, axis=0, return_counts=True)
        x, y = ends[counts > 2].T
        ax.scatter(x, y, s=28, c="black", edgecolors="white", linewidths=0.6, zorder=3)
