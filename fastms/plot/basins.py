"""A fitted model's clusters, on the line or in the plane."""

import warnings
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from fastms._types import Floats, Indices
from fastms._validation import check_count, check_points_for
from fastms.estimators.modal import ModalClustering
from fastms.plot.canvas import axes_or_new

if TYPE_CHECKING:
    from matplotlib.axes import Axes

GRID = 150
CURVE = 2000
MOST_MARKED = 200


def basins(
    model: ModalClustering,
    ax: Axes | None = None,
    *,
    X: ArrayLike | None = None,
    max_points: int = 20_000,
) -> Axes:
    """Draw a fitted `ModalClustering`: a colour for each cluster, and grey for noise.

    Discs mark the clusters' highest modes, and dots the other modes. In two dimensions each
    cluster's region is tinted behind its points; in one, the area under the density is.

    Parameters
    ----------
    X : (n, d) array, optional
        The points to draw; by default, those of the fit. A fit on a memory map or a Dask array
        keeps none, so it needs some here.
    max_points : int
        Of more points than this, a random choice is drawn.
    """
    if not isinstance(model, ModalClustering):
        raise TypeError(f"model must be a fitted ModalClustering, got {type(model).__name__}.")
    check_is_fitted(model)
    if (d := model.modes_.shape[1]) > 2:
        raise ValueError(
            f"Basins can be drawn in 1 or 2 dimensions, but this model has {d} features. Use "
            "fastms.plot.tree(model.tree_) or fastms.plot.persistence(model.tree_), or colour a "
            "projection: plt.scatter(X[:, 0], X[:, 1], c=model.labels_)."
        )
    points, labels = _points(model, X, check_count("max_points", max_points, 1))
    ax = axes_or_new(ax)
    (_draw_line if d == 1 else _draw_plane)(ax, model, points, labels)
    count = len(model.cluster_centers_)
    ax.set(xlabel="feature 0", title=f"{count:,} cluster{'s' * (count != 1)}")
    return ax


def _points(model: ModalClustering, X: ArrayLike | None, most: int) -> tuple[Floats, Indices]:
    def some(n: int) -> Indices:
        return np.random.default_rng(0).choice(n, min(n, most), replace=False)

    if X is not None:
        points = check_points_for(model, X)
        points = model.density_.standardised().frame.space.within_limits(points[some(len(points))])
        return points, _clusters(model, points)
    estimate = model.density_.standardised()
    if not estimate.sample:
        raise ValueError("This model was fitted block by block; pass some rows to draw as X.")
    rows = some(estimate.sample.n)
    return estimate.frame.points(estimate.sample.points[rows]), model.labels_[rows]


def _clusters(model: ModalClustering, points: Floats) -> Indices:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        return model.predict(points)


def _across(model: ModalClustering, points: Floats, steps: int) -> Floats:
    """Steps from the low corner of the picture to the high one. Far outliers stay outside."""
    low, high = np.quantile(points, [0.01, 0.99], axis=0, method="nearest")
    estimate = model.density_.standardised()
    frame = estimate.frame
    if frame.space.metric == "cosine":
        raise ValueError("Directions cannot be drawn in a plane. Fit on their angle with a period.")
    margin = frame.space.widths(frame.axis_scales, np.median(points, axis=0)[None])[0]
    margin = 2.5 * margin * estimate.kernel.deviation(points.shape[1])
    reach = high - low + margin
    inside = points[((points >= low - reach) & (points <= high + reach)).all(axis=1)]
    ends = np.array([inside.min(axis=0) - margin, inside.max(axis=0) + margin])
    first, last = ends.clip(*frame.space.limits.T)
    return np.linspace(first, last, steps)


def _colours(labels: Indices) -> Floats:
    from matplotlib import colormaps

    # The strong colours come first, and grey is kept for noise.
    palette = np.delete(colormaps["tab20"](np.r_[0:20:2, 1:20:2]), [7, 17], axis=0)
    return np.where(labels[..., None] < 0, [0.7, 0.7, 0.7, 1], palette[labels % len(palette)])


def _draw_line(ax: Axes, model: ModalClustering, points: Floats, labels: Indices) -> None:
    from matplotlib.collections import PolyCollection

    def on_graph(places: Floats) -> Floats:
        return np.column_stack([places, np.exp(model.density_.evaluate(places, 0).log_density)])

    graph = on_graph(_across(model, points, CURVE))
    clusters = _clusters(model, graph[:, :1])
    starts = np.flatnonzero(np.diff(clusters, prepend=-2))
    runs = [graph[a : b + 1] for a, b in zip(starts, [*starts[1:], CURVE], strict=True)]
    areas = [np.vstack([[run[0, 0], 0], run, [run[-1, 0], 0]]) for run in runs]
    ax.add_collection(PolyCollection(areas, facecolors=_colours(clusters[starts]), alpha=0.45))
    ax.plot(*graph.T, color="0.2", linewidth=1)
    ax.scatter(points[:500, 0], np.zeros(len(points))[:500], c=_colours(labels[:500]), marker="|")
    _mark_modes(ax, on_graph(model.modes_), on_graph(model.cluster_centers_))
    ax.set(xlim=graph[[0, -1], 0], ylabel="density")


def _draw_plane(ax: Axes, model: ModalClustering, points: Floats, labels: Indices) -> None:
    xs, ys = _across(model, points, GRID).T
    regions = _clusters(model, np.stack(np.meshgrid(xs, ys), axis=-1).reshape(-1, 2))
    ax.pcolormesh(xs, ys, 0.86 + 0.14 * _colours(regions.reshape(GRID, GRID)), rasterized=True)
    size = np.clip(12_000 / len(points), 1.2, 16)
    ax.scatter(points[:, 0], points[:, 1], size, _colours(labels), linewidths=0, rasterized=True)
    _mark_modes(ax, model.modes_, model.cluster_centers_)
    ax.set(xlim=xs[[0, -1]], ylim=ys[[0, -1]], ylabel="feature 1")


def _mark_modes(ax: Axes, modes: Floats, centres: Floats) -> None:
    """Marks that would hide the picture are left out."""
    if len(modes) <= MOST_MARKED:
        ax.scatter(modes[:, 0], modes[:, 1], s=5, c="black", linewidths=0, zorder=3)
    if len(centres) <= MOST_MARKED:
        size = 40 if len(centres) <= 30 else 12
        xs, ys = centres.T
        ax.scatter(xs, ys, s=size, c="black", edgecolors="white", linewidths=0.7, zorder=4)
