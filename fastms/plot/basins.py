"""A fitted model's clusters, on the line or in a plane."""

import warnings
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from fastms._types import Floats, Indices
from fastms._validation import check_count, check_points_for
from fastms.estimators.modal import ModalClustering
from fastms.plot.canvas import GREY, MOST_NUMBERED, axes_or_new, colours, number
from fastms.plot.plane import showing_clusters

if TYPE_CHECKING:
    from matplotlib.axes import Axes

GRID = 150
CURVE = 2000
MOST_MARKED = 200
NAMED_FEATURES = 2


def basins(
    model: ModalClustering,
    ax: Axes | None = None,
    *,
    X: ArrayLike | None = None,
    max_points: int = 20_000,
) -> Axes:
    """Draw a fitted `ModalClustering`: a colour for each cluster, and grey for noise.

    Discs mark the clusters' highest modes, with their labels, and dots mark the other modes. In two
    dimensions each cluster's region is tinted behind its points; in one, the area under the
    density is. More are projected on a plane that parts the clusters, and each axis names the
    features that count most along it. Clusters that overlap there may be apart in other directions.

    Parameters
    ----------
    X : (n, d) array, optional
        The points to draw; by default, those of the fit. A fit on a memory map or a Dask array
        keeps none, so it needs some here, unless the default rule has left its sample.
    max_points : int
        Of more points than this, a random choice is drawn.
    """
    if not isinstance(model, ModalClustering):
        raise TypeError(f"model must be a fitted ModalClustering, got {type(model).__name__}.")
    check_is_fitted(model)
    points, labels = _points(model, X, check_count("max_points", max_points, 1))
    ax = axes_or_new(ax)
    d, count = points.shape[1], len(model.cluster_centers_)
    ax.set_title(f"{count:,} cluster{'s' * (count != 1)}")
    {1: _draw_line, 2: _draw_plane}.get(d, _draw_projection)(ax, model, points, labels)
    if (labels < 0).any():
        _name_noise(ax)
    return ax


def _points(model: ModalClustering, X: ArrayLike | None, most: int) -> tuple[Floats, Indices]:
    def some(n: int) -> Indices:
        return np.random.default_rng(0).choice(n, min(n, most), replace=False)

    if X is not None:
        points = check_points_for(model, X)
        points = model.density_.standardised().frame.space.within_limits(points[some(len(points))])
        return points, _clusters(model, points)
    estimate, source = model.density_.standardised(), model._partition.membership.source
    if source and source.held:
        rows = some(source.held.n)
        return model._partition.own_rows(rows), model.labels_[rows]
    if not estimate.sample:
        raise ValueError("This model was fitted block by block; pass some rows to draw as X.")
    points = estimate.frame.points(estimate.sample.points[some(estimate.sample.n)])
    return points, _clusters(model, points)


def _feature_names(model: ModalClustering) -> list[str]:
    numbered = (f"feature {j}" for j in range(model.n_features_in_))
    return list(getattr(model, "feature_names_in_", numbered))


def _clusters(model: ModalClustering, points: Floats) -> Indices:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        return model.predict(points)


def _across(model: ModalClustering, points: Floats, steps: int) -> Floats:
    """Steps from the low corner of the picture to the high one."""
    estimate = model.density_.standardised()
    frame = estimate.frame
    if frame.space.metric == "cosine":
        raise ValueError("Directions cannot be drawn in a plane. Fit on their angle with a period.")
    margin = frame.space.widths(frame.axis_scales, np.median(points, axis=0)[None])[0]
    ends = _corners(points, 2.5 * margin * estimate.kernel.deviation(points.shape[1]))
    first, last = ends.clip(*frame.space.limits.T)
    return np.linspace(first, last, steps)


def _corners(points: Floats, margin: Floats) -> Floats:
    """Far outliers stay outside."""
    low, high = np.quantile(points, [0.01, 0.99], axis=0, method="nearest")
    reach = high - low + margin
    inside = points[((points >= low - reach) & (points <= high + reach)).all(axis=1)]
    return np.array([inside.min(axis=0) - margin, inside.max(axis=0) + margin])


def _draw_line(ax: Axes, model: ModalClustering, points: Floats, labels: Indices) -> None:
    from matplotlib.collections import PolyCollection

    def on_graph(places: Floats) -> Floats:
        return np.column_stack([places, np.exp(model.density_.evaluate(places, 0).log_density)])

    graph = on_graph(_across(model, points, CURVE))
    clusters = _clusters(model, graph[:, :1])
    starts = np.flatnonzero(np.diff(clusters, prepend=-2))
    runs = [graph[a : b + 1] for a, b in zip(starts, [*starts[1:], CURVE], strict=True)]
    areas = [np.vstack([[run[0, 0], 0], run, [run[-1, 0], 0]]) for run in runs]
    ax.add_collection(PolyCollection(areas, facecolors=colours(clusters[starts]), alpha=0.45))
    ax.plot(*graph.T, color="0.2", linewidth=1)
    ax.scatter(points[:500, 0], np.zeros(len(points))[:500], c=colours(labels[:500]), marker="|")
    _mark_modes(ax, on_graph(model.modes_), on_graph(model.cluster_centers_))
    ax.set(xlim=graph[[0, -1], 0], xlabel=_feature_names(model)[0], ylabel="density")


def _draw_plane(ax: Axes, model: ModalClustering, points: Floats, labels: Indices) -> None:
    xs, ys = _across(model, points, GRID).T
    regions = _clusters(model, np.stack(np.meshgrid(xs, ys), axis=-1).reshape(-1, 2))
    ax.pcolormesh(xs, ys, 0.86 + 0.14 * colours(regions.reshape(GRID, GRID)), rasterized=True)
    _scatter(ax, points, labels)
    _mark_modes(ax, model.modes_, model.cluster_centers_)
    names = _feature_names(model)
    ax.set(xlim=xs[[0, -1]], ylim=ys[[0, -1]], xlabel=names[0], ylabel=names[1])


def _draw_projection(ax: Axes, model: ModalClustering, points: Floats, labels: Indices) -> None:
    frame = model.density_.standardised().frame
    plane = showing_clusters(frame.to_standard(points), labels)

    def projected(rows: Floats) -> Floats:
        return (frame.to_standard(rows) - plane.origin) @ plane.axes

    _scatter(ax, places := projected(points), labels)
    _mark_modes(ax, projected(model.modes_), projected(model.cluster_centers_))
    xs, ys = _corners(
        places, np.ptp(np.quantile(places, [0.02, 0.98], axis=0), axis=0) / 10 + 0.1
    ).T
    spreads = np.ptp(np.quantile(points, [0.02, 0.98], axis=0), axis=0)
    weights = np.abs(frame.gradients(plane.axes.T)) * spreads
    names = np.array(_feature_names(model))[np.argsort(-weights)[:, :NAMED_FEATURES]]
    texts = [
        f"{kind}, led by\n{' and '.join(leading)}"
        for kind, leading in zip(plane.names, names, strict=True)
    ]
    title = f"{ax.get_title()} in {points.shape[1]} features"
    ax.set(xlim=xs, ylim=ys, xlabel=texts[0], ylabel=texts[1], title=title, xticks=[], yticks=[])


def _scatter(ax: Axes, places: Floats, labels: Indices) -> None:
    size, order = np.clip(12_000 / len(places), 1.2, 16), np.argsort(labels >= 0, kind="stable")
    xs, ys = places[order].T
    ax.scatter(xs, ys, size, colours(labels[order]), linewidths=0, rasterized=True)


def _name_noise(ax: Axes) -> None:
    from matplotlib.lines import Line2D

    dot = Line2D([], [], color=GREY, marker="o", markersize=4, linestyle="none")
    ax.legend([dot], ["noise"], loc="upper right", fontsize="small", handletextpad=0)


def _mark_modes(ax: Axes, modes: Floats, centres: Floats) -> None:
    """Marks that would hide the picture are left out."""
    if len(modes) <= MOST_MARKED:
        ax.scatter(modes[:, 0], modes[:, 1], s=5, c="black", linewidths=0, zorder=3)
    if len(centres) <= MOST_MARKED:
        size = 40 if len(centres) <= MOST_NUMBERED else 12
        xs, ys = centres.T
        ax.scatter(xs, ys, s=size, c="black", edgecolors="white", linewidths=0.7, zorder=4)
    if len(centres) <= MOST_NUMBERED:
        number(ax, centres, np.arange(len(centres)), (6, 4), "left")
