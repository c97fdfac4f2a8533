"""A cluster tree as a dendrogram and as a persistence diagram, in any dimension.

The tree of a model that has merged or chosen its modes shows that model's clusters, in the colours
of `basins` and with their labels. Any other numbers its modes by rank, from 1.
"""

from typing import TYPE_CHECKING, Any

import numpy as np

from fastms._types import Floats, Indices
from fastms._validation import check_count
from fastms.data.groups import group_weights
from fastms.plot.canvas import MOST_NUMBERED, axes_or_new, colours, number
from fastms.tree import ClusterTree
from fastms.tree.cuts import cluster_table, highest_modes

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
    is the weight of the mode's basin, with those of the hidden modes that merge into it. If the
    tree's model has a cut, each mode has its cluster's colour, and the highest has its label.

    Parameters
    ----------
    max_modes : int
        Only this many of the most prominent modes are drawn, and none whose stem is too short
        to see, unless it heads one of the model's clusters.
    log : bool
        Draw the logarithm of the density, as `log_level` takes it. That is always done where the
        density underflows.
    """
    _check(tree)
    log = log or abs(tree.log_heights[0]) > LARGEST_LOG
    own = _own_table(tree)
    shown = _shown(tree, own, check_count("max_modes", max_modes, 1), log)
    ax = axes_or_new(ax)
    tops, bottoms = tree.log_heights[shown], tree.log_saddle_heights[shown]
    if log:
        lowest = np.min(bottoms, where=np.isfinite(bottoms), initial=tops.min())
        bottoms = bottoms.clip(lowest - 0.08 * (tops.max() - lowest or 10))
    else:
        tops, bottoms = np.exp(tops), np.exp(bottoms)
    places = _places(tree, shown)
    xs, joined = places[shown], tree.parents[shown] >= 0
    hues = colours(np.zeros(len(shown), np.int64) if own is None else own[shown])
    ax.vlines(xs, bottoms, tops, colors=hues.tolist())
    ax.hlines(bottoms[joined], places[tree.parents[shown[joined]]], xs[joined], "0.5", lw=0.8)
    is_shown = np.isin(np.arange(len(tree.modes)), shown)
    table = cluster_table(tree._merges.sides, is_shown, ~is_shown)
    weights = group_weights(table, tree.sizes)[table[shown]]
    ax.scatter(xs, tops, s=4 + 110 * weights / (weights.max() or 1), c=hues, zorder=3)
    rows = np.arange(len(xs))[:NUMBERED] if own is None else _heads(own, shown)
    numbers = rows + 1 if own is None else own[shown[rows]]
    number(ax, np.column_stack([xs, tops])[rows], numbers, (0, 7), "center")
    ax.margins(y=0.1)
    ax.set_ylim(bottom=bottoms.min())
    ax.set(xticks=[], ylabel="log density" if log else "density")
    which = f"the {len(shown):,} most prominent of" if own is None else f"{len(shown):,} of"
    ax.set_xlabel(f"{which} {len(tree.modes):,} modes")
    return ax


def persistence(tree: ClusterTree, ax: Axes | None = None, *, by: str = "prominence") -> Axes:
    """Draw each mode's prominence, or `by="significance"`, against its height.

    Chance modes lie along the bottom. A horizontal line at p has above it the modes that
    `cut(prominence=p)` or `cut(significance=p)` keeps. If the tree's model has a cut, the picture
    shows that one, with each cluster's colour and label. Otherwise it suggests one in the widest
    gap.
    """
    _check(tree)
    if by not in ("prominence", "significance"):
        raise ValueError(f"by must be 'prominence' or 'significance', got {by!r}.")
    values = tree.prominences if by == "prominence" else tree.significances
    order = tree._by_prominence() if by == "prominence" else np.argsort(-values, kind="stable")
    places = np.column_stack([np.exp(tree.log_heights - tree.log_heights[0]), values])
    ax = axes_or_new(ax)
    if _own_table(tree) is None:
        _draw_suggestion(ax, places[order], by)
    else:
        _draw_own_cut(ax, places, tree, by)
    ax.legend(loc="upper left", framealpha=0.6, fontsize="small")
    top = 1.3 * values.max() or 1
    ax.set(xlim=(0, 1.04), ylim=(0, top), xlabel="height / the highest height", ylabel=by)
    return ax


def _draw_suggestion(ax: Axes, places: Floats, by: str) -> None:
    ys = places[:, 1]
    # The highest mode never merges, so the gap below it counts only if it is alone.
    first = min(len(ys) - 1, 1)
    below = np.append(ys[1:], 0)
    count = first + 1 + np.argmax((ys - below)[first:MOST_SUGGESTED])
    threshold = (ys[count - 1] + below[count - 1]) / 2
    _draw_modes(ax, places, np.arange(count), "C0")
    _draw_threshold(ax, threshold, f"{by}={threshold:.3g} would keep {count} of {len(ys):,}")
    # A number stands by each mode that has room below it: a cut there is a clear one.
    rows = np.flatnonzero(ys - below > 0.03 * ys[0])
    number(ax, places[rows], rows + 1, (-5, 0), "right")


def _draw_own_cut(ax: Axes, places: Floats, tree: ClusterTree, by: str) -> None:
    assert tree._model_cut
    cut, table = tree._model_cut
    heads = highest_modes(table)
    label = f"the model keeps {len(heads):,} of {len(table):,}"
    _draw_modes(ax, places, heads, colours(table[heads]), label)
    if cut.by == by:
        _draw_threshold(ax, cut.value, f"its {by}={cut.value:.3g}")
    numbered = heads[np.argsort(-places[heads, 1], kind="stable")[:MOST_NUMBERED]]
    number(ax, places[numbered], table[numbered], (-5, 0), "right")


def _draw_modes(ax: Axes, places: Floats, kept: Indices, hues: Any, label: str = "") -> None:
    xs, ys = np.delete(places, kept, axis=0).T
    ax.scatter(xs, ys, s=8, c="0.55", linewidths=0, rasterized=True)
    ax.scatter(places[kept, 0], places[kept, 1], s=26, c=hues, linewidths=0, label=label)


def _draw_threshold(ax: Axes, threshold: float, label: str) -> None:
    ax.axhline(threshold, color="0.3", linestyle="--", linewidth=1, label=label)


def _own_table(tree: ClusterTree) -> Indices | None:
    """The model's cluster for each mode, unless it has simply kept every basin."""
    if tree._model_cut is None:
        return None
    cut, table = tree._model_cut
    is_chosen = cut.by is not None or tree._ranked_sides is not None
    return table if is_chosen or len(highest_modes(table)) < len(table) else None


def _heads(table: Indices, modes: Indices) -> Indices:
    """The places of those modes that are the highest of their clusters."""
    return np.flatnonzero(np.isin(modes, highest_modes(table)))


def _shown(tree: ClusterTree, own: Indices | None, most: int, log: bool) -> Indices:
    """The heads of the model's clusters and then the most prominent, with all their ancestors."""
    order = tree._by_prominence()
    wanted = np.full(len(order), True) if log else tree.prominences[order] >= LEAST_VISIBLE
    heads = order[:0] if own is None else order[_heads(own, order)]
    shown = np.append(heads, order[wanted & ~np.isin(order, heads)])[:most]
    while len(missing := np.setdiff1d(tree.parents[shown], np.append(shown, -1))):
        shown = np.append(shown, missing)
    return shown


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
