"""Gradient lines, drawn as in the papers: squares at the starts and discs at the ends."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from fastms._types import Floats, Indices
from fastms._validation import check_count
from fastms.core import compiled
from fastms.densities.adapter import as_density
from fastms.flow.lines import GradientLines
from fastms.plot.canvas import axes_or_new

if TYPE_CHECKING:
    from matplotlib.axes import Axes

GRID = 160
MOST_MARKED_VERTICES = 300
UNFINISHED = "0.45"
# matplotlib's eighth colour is grey, which here means unfinished or weak.
COLOURS = [f"C{number}" for number in range(10) if number != 7]


def lines(
    lines: GradientLines,
    ax: Axes | None = None,
    *,
    density: Any = None,
    levels: int | ArrayLike = 9,
    features: tuple[int, int] | None = None,
    max_lines: int = 500,
) -> Axes:
    """Draw the result of `gradient_lines`, with one colour for each end point.

    A line that did not converge is grey and ends in a cross.

    Parameters
    ----------
    density : optional
        In two dimensions, its level sets lie behind the lines. In one, the lines run along its
        graph; without it they show position against the number of steps.
    levels : int or sequence
        How many level sets to draw, or their levels.
    features : two column numbers
        The plane on which to draw lines of more than two dimensions.
    max_lines : int
        Of more lines than this, an evenly spaced choice is drawn.
    """
    if not isinstance(lines, GradientLines):
        raise TypeError(f"lines must come from gradient_lines, got {type(lines).__name__}.")
    d = lines.ends.shape[1]
    columns = check_plane(features, d, density, "lines")
    count = min(len(lines), check_count("max_lines", max_lines, 1))
    rows = np.linspace(0, len(lines) - 1, count).round().astype(np.int64)
    density = None if density is None else as_density(density)
    ax = axes_or_new(ax)

    curves = [lines.curve(int(row)) for row in rows]
    if d > 1:
        curves = [curve[:, columns] for curve in curves]
        ax.set(xlabel=f"feature {columns[0]}", ylabel=f"feature {columns[1]}")
    elif density is None:
        steps = [
            np.linspace(0, lines.n_steps[r], len(c)) for r, c in zip(rows, curves, strict=True)
        ]
        curves = [np.column_stack(pair) for pair in zip(curves, steps, strict=True)]
        ax.set(xlabel="feature 0", ylabel="step")
    else:
        curves = [np.column_stack([curve, density.density(curve)]) for curve in curves]
        ax.set(xlabel="feature 0", ylabel="density")
    stepped = all(len(c) == lines.n_steps[r] + 1 for r, c in zip(rows, curves, strict=True))
    if lines._frame:
        periods = np.append(lines._frame.space.periods[columns], [0] * (d == 1))
        curves = [broken(curve, periods) for curve in curves]
    _draw_curves(ax, curves, _colours(lines, rows), lines.converged[rows], stepped)
    if density is not None:
        draw_density(ax, density, columns, levels)
    return ax


def broken(curve: Floats, periods: Floats) -> Floats:
    """With a gap wherever it passes the end of a period."""
    jumps = (np.abs(np.diff(curve, axis=0)) > periods / 2) & (periods > 0)
    return np.insert(curve, 1 + np.flatnonzero(jumps.any(axis=1)), np.nan, axis=0)


def check_plane(features: Any, d: int, density: Any, what: str) -> list[int]:
    if d > 2 and (features is None or density is not None):
        raise ValueError(
            f"These {what} have {d} features. Choose two with features=(0, 1), and leave out "
            "density, whose level sets do not lie in a plane."
        )
    if features is None:
        return list(range(d))
    if np.shape(features) != (2,) or len(set(features) & set(range(d))) != 2:
        raise ValueError(f"features must be two different columns out of {d}, got {features!r}.")
    return [int(column) for column in features]


def _colours(lines: GradientLines, rows: Indices) -> list[str]:
    ends = lines.ends[rows]
    extents = np.ptp(np.vstack([ends, *(lines[row][:1] for row in rows)]), axis=0)
    scaled = (ends - ends[0]) / np.where(extents > 0, extents, 1)
    groups = compiled.merge_within(scaled, lines.converged[rows].astype(np.float64), 1e-3)[1]
    return [
        COLOURS[group % len(COLOURS)] if converged else UNFINISHED
        for group, converged in zip(groups, lines.converged[rows], strict=True)
    ]


def _draw_curves(
    ax: Axes, curves: list[Floats], colours: list[str], converged: np.ndarray, stepped: bool
) -> None:
    from matplotlib.collections import LineCollection

    def mark(points: Floats, **style: Any) -> None:
        ax.scatter(points[:, 0], points[:, 1], **style)

    weight = float(np.clip(8 / np.sqrt(len(curves)), 0.35, 1.4))
    ax.add_collection(LineCollection(curves, colors=colours, linewidths=weight, zorder=2))
    counts = [len(curve) for curve in curves]
    if stepped and sum(counts) <= MOST_MARKED_VERTICES:
        mark(np.vstack(curves), s=9, c=np.repeat(colours, counts), zorder=3)
    starts, ends = np.array([curve[[0, -1]] for curve in curves]).swapaxes(0, 1)
    mark(starts, s=14 * weight**2, c=colours, marker="s", linewidths=0, zorder=3)
    mark(ends[converged], s=28, c="black", edgecolors="white", linewidths=0.6, zorder=4)
    mark(ends[~converged], s=22, c=UNFINISHED, marker="x", zorder=4)


def draw_density(ax: Axes, density: Any, columns: list[int], levels: Any) -> None:
    """Over the axes' present view, which the caller may have set."""
    xs, ys = np.linspace(*ax.get_xlim(), GRID), np.linspace(*ax.get_ylim(), GRID)
    if len(columns) == 1:
        xs = np.linspace(xs[0], xs[-1], 4 * GRID)
        ax.plot(xs, density.density(xs[:, None]), color="0.6", linewidth=1, zorder=1)
        return
    grid = np.stack(np.meshgrid(xs, ys), axis=-1).reshape(-1, 2)[:, columns]
    if (space := density.standardised().frame.space).radius:
        grid = space.within_limits(grid)  # the view may reach past a pole
    heights = density.density(grid).reshape(GRID, GRID)
    if np.ndim(levels) == 0:
        levels = np.linspace(0, heights.max(), check_count("levels", levels, 1) + 2)[1:-1]
    if heights.max() > 0:
        ax.contour(xs, ys, heights, np.unique(levels), colors="0.7", linewidths=0.7, zorder=1)
