"""A cluster tree as a dendrogram and as a persistence diagram, in any dimension.

Both number the modes by rank. By prominence, `cut(n_clusters=k)` keeps those numbered 1 to k.
"""

from typing import TYPE_CHECKING, Any

import numpy as np

from fastms._types import Floats, Indices
from fastms._validation import check_count
from fastms.data.groups import group_weights
from fastms.plot.canvas import axes_or_new
from fastms.tree import ClusterTree
from fastms.tree.cuts import Cut

if TYPE_CHECKING:
    from matplotlib.axes import Axes

NUMBERED = 9
LEAST_VISIBLE = 0.002
LARGEST_LOG = 200  # beyond which a density is too small or too large for an axis
MOST_SUGGESTED = 200


def tree(
    tree: ClusterTree, ax: Axes | None = None, *, max_modes: int = 30, log: bool = False
) -> Axes:
    """Draw each mode as a stem from its saddle up to its height, joined to its parent.

    A horizontal line at t meets one stem for each cluster of `cut(level=t)`. The area of a disc
    is the weight of the mode's basin, with those of the hidden modes that merge into it.

    Parameters
    ----------
    max_modes : int
        Only this many of the most prominent modes are drawn, and none whose stem is too short
        to see.
    log : bool
        Draw the logarithm of the density, as `log_level` takes it. That is always done where the
        density underflows.
    """
    _check(tree)
    log = log or abs(tree.log_heights[0]) > LARGEST_LOG
    shown = tree.ranking[: check_count("max_modes", max_modes, 1)]
    shown = shown if log else shown[: np.count_nonzero(tree.prominences >= LEAST_VISIBLE)]
    ax = axes_or_new(ax)
    tops, bottoms = tree.log_heights[shown], tree.log_saddle_heights[shown]
    if log:
        lowest = np.min(bottoms, where=np.isfinite(bottoms), initial=tops.min())
        bottoms = bottoms.clip(lowest - 0.08 * (tops.max() - lowest or 10))
    else:
        tops, bottoms = np.exp(tops), np.exp(bottoms)
    places = _places(tree, shown)
    xs, joined = places[shown], tree.parents[shown] >= 0
    ax.vlines(xs, bottoms, tops, color="C0")
    ax.hlines(bottoms[joined], places[tree.parents[shown[joined]]], xs[joined], "0.5", lw=0.8)
    table = tree._cut_table(Cut("n_clusters", len(shown), 0))
    weights = group_weights(table, tree.sizes)[table[shown]]
    ax.scatter(xs, tops, s=4 + 110 * weights / (weights.max() or 1), c="C0", zorder=3)
    _number(ax, xs, tops, np.arange(len(xs))[:NUMBERED], (0, 7), "center")
    ax.margins(y=0.1)
    ax.set_ylim(bottom=bottoms.min())
    ax.set(xticks=[], ylabel="log density" if log else "density")
    ax.set_xlabel(f"the {len(shown):,} most prominent of {len(tree.modes):,} modes")
    return ax


def persistence(tree: ClusterTree, ax: Axes | None = None, *, by: str = "prominence") -> Axes:
    """Draw each mode's prominence, or `by="significance"`, against its height.

    Chance modes lie along the bottom. A horizontal line at p has above it the modes that
    `cut(prominence=p)` or `cut(significance=p)` keeps. One is drawn in the widest gap.
    """
    _check(tree)
    if by not in ("prominence", "significance"):
        raise ValueError(f"by must be 'prominence' or 'significance', got {by!r}.")
    values = tree.prominences if by == "prominence" else tree.significances
    order = tree.ranking if by == "prominence" else np.argsort(-values, kind="stable")
    xs, ys = np.exp(tree.log_heights - tree.log_heights[0])[order], values[order]
    ax = axes_or_new(ax)
    # The highest mode never merges, so the gap below it counts only if it is alone.
    first = min(len(ys) - 1, 1)
    below = np.append(ys[1:], 0)
    count = first + 1 + np.argmax((ys - below)[first:MOST_SUGGESTED])
    threshold = (ys[count - 1] + below[count - 1]) / 2
    ax.scatter(xs[count:], ys[count:], s=8, c="0.55", linewidths=0, rasterized=True)
    ax.scatter(xs[:count], ys[:count], s=26, c="C0", linewidths=0)
    label = f"{by}={threshold:.3g} keeps {count} of {len(ys):,}"
    ax.axhline(threshold, color="C1", linestyle="--", linewidth=1, label=label)
    # A number stands by each mode that has room below it: a cut there is a clear one.
    _number(ax, xs, ys, np.flatnonzero(ys - below > 0.03 * ys[0]), (-5, 0), "right")
    ax.legend(loc="upper left", frameon=False, fontsize="small")
    ax.set(xlim=(0, 1.04), ylim=(0, 1.18 * ys[0]), xlabel="height / the highest height", ylabel=by)
    return ax


def _check(tree: Any) -> None:
    if not isinstance(tree, ClusterTree):
        raise TypeError(
            f"tree must be a ClusterTree, such as model.tree_, got {type(tree).__name__}."
        )
    if not len(tree.modes):
        raise ValueError("This tree has no modes: all of its points lie where the density is 0.")


def _places(tree: ClusterTree, shown: Indices) -> Indices:
    """Each shown mode's column. Those that join a parent first stand nearest, so none cross."""
    children: dict[int, list[int]] = {}
    for mode in shown[np.lexsort((-shown, tree.log_saddle_heights[shown]))].tolist():
        children.setdefault(tree.parents[mode], []).append(mode)
    places, waiting = np.zeros(len(tree.modes), np.int64), children[-1]
    for column in range(len(shown)):
        places[mode := waiting.pop()] = column
        waiting += children.get(mode, [])
    return places


def _number(
    ax: Axes, xs: np.ndarray, ys: Floats, rows: Indices, offset: tuple[int, int], align: str
) -> None:
    for row in rows:
        place = xs[row], ys[row]
        ax.annotate(str(row + 1), place, offset, textcoords="offset points", ha=align, size="small")
