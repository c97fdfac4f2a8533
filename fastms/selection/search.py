"""The default rule, from the rows to an `AdaptiveBandwidth`. docs/default.md states it."""

from typing import NamedTuple

import numpy as np

from fastms._types import Floats, Indices
from fastms.core import compiled, tuning
from fastms.data.groups import group_means, group_weights
from fastms.data.sample import Sample
from fastms.data.source import Source
from fastms.selection import sampling, ties
from fastms.selection.agglomeration import Agglomeration
from fastms.selection.coordinates import Coordinates, choose_coordinates
from fastms.selection.layers import FINEST_GRID_SCALE, NEIGHBOURS
from fastms.selection.partition import Partition, Request
from fastms.selection.scale_space import ScaleSpace
from fastms.selection.spacing import Neighbourhoods
from fastms.selection.strength import Anchors, group_quantiles, limits


class Landmarks(NamedTuple):
    rows: Sample  # in the user's features
    points: Floats  # in the coordinates
    observation: Floats  # the weight of one observation, at each
    is_sample: bool
    n_distinct: float  # about, among all the rows

    @property
    def weights(self) -> Floats:
        return self.rows.all_weights()


class Found(NamedTuple):
    coordinates: Coordinates
    landmarks: Landmarks
    partition: Partition
    anchors: Anchors
    scales: Floats  # a Gaussian's bandwidth for each cluster, in the coordinates
    size: int  # of the sample that was asked for


def search(source: Source, request: Request) -> Found:
    """`source` gives weights as counts. A sample that is too small for the clusters is enlarged."""
    first = sampling.draw(source, tuning.WHOLE_ROWS)
    coordinates = choose_coordinates(sampling.head(first, tuning.COORDINATE_ROWS))
    size = tuning.LANDMARKS
    while True:
        marks = draw_landmarks(source, coordinates, first, size)
        few_features = marks.points.shape[1] <= 3
        most = tuning.MOST_LANDMARKS if few_features else tuning.MOST_GRAPH_LANDMARKS
        may_grow = marks.is_sample and size < most
        if len(marks.points) == 1:
            alone = Partition.of_one(1)
            return Found(
                coordinates, marks, alone, anchors_for(marks, alone.labels), np.ones(1), size
            )
        searcher = searcher_for(marks, coordinates)
        if not (may_grow and few_features and searcher.near.are_clumped):
            partition = searcher.search(request)
            if not may_grow or tuning.LANDMARKS_A_CLUSTER * (len(partition.links) + 1) < size:
                break
        size *= tuning.LANDMARK_GROWTH
        size = min(size if 3 * size < marks.n_distinct else 4 * size, most)
    pieces = None if few_features or not marks.is_sample else searcher.own_pieces()
    anchors = anchors_for(marks, partition.labels, searcher.near, pieces)
    return Found(
        coordinates,
        marks,
        partition,
        anchors,
        _scales(marks, partition.labels, searcher.near),
        size,
    )


def redraw(source: Source, coordinates: Coordinates, size: int = tuning.LANDMARKS) -> Landmarks:
    """The landmarks that a search in these coordinates would have."""
    return draw_landmarks(source, coordinates, sampling.draw(source, tuning.WHOLE_ROWS), size)


def draw_landmarks(
    source: Source, coordinates: Coordinates, first: sampling.Drawn, size: int
) -> Landmarks:
    rows, thinning = sampling.landmarks(source, coordinates, first, size)
    is_sample = bool((thinning > 1).any())
    # Rows that differ only in a constant column, or across the principal axes, become one.
    points, places = compiled.group_rows(coordinates.of(rows.points), 0, rows.all_weights() > 0)
    kept = np.unique(places, return_index=True)[1][-len(points) :]
    rows = Sample(rows.points[kept], group_weights(places, rows.weights))
    observation = ties.observation_weights(points, rows.all_weights(), thinning[kept])
    return Landmarks(rows, points.copy(), observation, is_sample, thinning.sum())


def searcher_for(marks: Landmarks, coordinates: Coordinates) -> ScaleSpace | Agglomeration:
    arguments = marks.points, marks.weights, marks.observation
    if marks.points.shape[1] > 3 and len(marks.points) > 3:
        return Agglomeration(*arguments)
    units = coordinates.finite_units if coordinates.axes is None else np.ones(marks.points.shape[1])
    return ScaleSpace(*arguments, units, ties.grid_steps(marks.points))


def anchors_for(
    marks: Landmarks,
    labels: Indices,
    near: Neighbourhoods | None = None,
    pieces: Indices | None = None,
) -> Anchors:
    """The landmarks themselves, or the means of their `pieces`, which are fewer and less noisy."""
    points, weights, n = marks.points, marks.weights, len(labels)
    if near and pieces is not None:
        places = compiled.group_rows(np.column_stack([pieces, labels]).astype(np.float64))[1]
        means, own = group_means(places, points, weights)[0], np.empty(places.max() + 1, np.int64)
        own[places] = labels
        gaps = np.sqrt(compiled.nearest(compiled.KDTree(means), points)[1])
        bounds = limits(labels, gaps, weights, near.dimension)
        return Anchors(means, own, np.zeros(len(own)), np.ones(len(own)), *bounds)
    if n == 1:
        return Anchors(points, labels, np.ones(1), np.ones(1), np.zeros(1), np.full(1, np.inf))
    if near is None or near.n != n:
        near = Neighbourhoods(points, NEIGHBOURS)
    k = _rank(n)
    radii = near.radii(k, weights / marks.observation)
    rates = np.ones(n)
    if marks.is_sample:
        rates = (marks.observation.min() / near.means(marks.observation)) ** (1 / near.dimension)
    # Rounding crowds some rows together and leaves others apart.
    step = ties.grid_steps(points).max()
    bounds = limits(labels, radii * rates, weights, near.dimension, step)
    return Anchors(points, labels, radii * rates, rates, *bounds)


def _rank(n: int) -> int:
    """Of the neighbour whose distance is the spacing. Few rows may have clusters of three."""
    return int(np.clip(np.log2(n) - 2, min(2, n - 1), NEIGHBOURS))


def _scales(marks: Landmarks, labels: Indices, near: Neighbourhoods) -> Floats:
    points, weights = marks.points, marks.weights
    if near.n != len(points):
        near = Neighbourhoods(points, NEIGHBOURS)
    counts, k = weights / marks.observation, _rank(len(points))
    radii = group_quantiles(labels, near.radii(k, counts), weights, 0.5)
    if points.shape[1] > 3:
        # At about a third of its radius, a round cluster has one mode in any dimension.
        offsets = np.square(points - group_means(labels, points, weights)[0][labels]).sum(axis=1)
        return np.maximum(0.35 * np.sqrt(group_quantiles(labels, offsets, weights, 0.5)), radii / 4)
    # A kernel covers about √m of a cluster's m observations.
    covered = np.maximum(np.bincount(labels, np.minimum(counts, k)) ** 0.55 / k, 1)
    return np.maximum(
        radii * covered ** (1 / near.dimension) / 1.2,
        FINEST_GRID_SCALE * ties.grid_steps(points).max(),
    )
