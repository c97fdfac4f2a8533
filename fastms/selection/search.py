"""The default rule, from the rows to an `AutoBandwidth`. docs/default.md states it."""

from typing import NamedTuple

import numpy as np

from fastms._types import Floats, Indices
from fastms.core import tuning
from fastms.data.groups import group_means
from fastms.data.source import Source
from fastms.densities.space import Space
from fastms.selection import calibration, sampling
from fastms.selection.agglomeration import Agglomeration
from fastms.selection.coordinates import Coordinates, choose_coordinates
from fastms.selection.landmarks import Landmarks
from fastms.selection.layers import FINEST_GRID_SCALE
from fastms.selection.linked import LinkedClusters, Request
from fastms.selection.scale_space import ScaleSpace
from fastms.selection.strength import Anchors, anchors_at_means, anchors_for, group_quantiles


class Found(NamedTuple):
    coordinates: Coordinates
    landmarks: Landmarks
    partition: LinkedClusters
    anchors: Anchors
    scales: Floats  # a Gaussian's bandwidth for each cluster, in the coordinates
    size: int  # of the sample that was asked for


def search(source: Source, request: Request, space: Space) -> Found:
    """`source` gives weights as counts. A sample that is too small for the clusters is enlarged."""
    first = sampling.draw(source, tuning.WHOLE_ROWS)
    coordinates = choose_coordinates(sampling.head(first, tuning.COORDINATE_ROWS), space)
    size = tuning.LANDMARKS
    while True:
        marks = Landmarks(source, coordinates, size, first)
        most = tuning.MOST_LANDMARKS if marks.d <= 3 else tuning.MOST_GRAPH_LANDMARKS
        may_grow = marks.is_sample and size < most
        if not (may_grow and marks.d <= 3 and marks.near.are_clumped(marks.thinning)):
            too_many = size / tuning.LANDMARKS_A_CLUSTER if may_grow else np.inf
            partition, pieces = _partition(marks, coordinates, request, too_many)
            if partition and len(partition.links) + 1 < too_many:
                break
        size *= tuning.LANDMARK_GROWTH
        size = min(size if 3 * size < marks.thinning.sum() else 4 * size, most)
    if request.least_clusters > 1:
        partition = partition.without_strays(marks.weights, request.least_clusters)
    if marks.is_sample and pieces is not None:
        anchors = anchors_at_means(marks, partition.labels, pieces)
    else:
        anchors, background = anchors_for(marks, partition.labels)
        # A background gives chance many more tries, so a doubtful cluster in it is part of it.
        while request == Request() and (
            fewer := partition.without(anchors.cores > background, calibration.SURE_SIGNIFICANCE)
        ):
            partition = fewer
            anchors, background = anchors_for(marks, partition.labels)
    return Found(coordinates, marks, partition, anchors, _scales(marks, partition.labels), size)


def _partition(
    marks: Landmarks, coordinates: Coordinates, request: Request, too_many: float
) -> tuple[LinkedClusters | None, Indices | None]:
    """And above three dimensions, the small pieces of which the clusters were made."""
    if marks.n == 1:
        return LinkedClusters.of_one(1), None
    if marks.d > 3 and marks.n > 3:
        is_bent = bool(coordinates.space.periods.any())
        agglomeration = Agglomeration(marks, is_bent, request.least_clusters)
        return agglomeration.search(request), agglomeration.own_pieces()
    units = coordinates.finite_units if coordinates.axes is None else np.ones(marks.d)
    scale_space = ScaleSpace(marks, None if coordinates.space.is_curved else units)
    return scale_space.search(request, too_many), None


def _scales(marks: Landmarks, labels: Indices) -> Floats:
    if marks.n == 1:
        return np.ones(1)
    points, weights, k = marks.points, marks.weights, marks.near.rank
    radii = group_quantiles(labels, marks.near.radii(k, marks.counts), weights, 0.5)
    if marks.d > 3:
        # At about a third of its radius, a round cluster has one mode in any dimension.
        offsets = np.square(points - group_means(labels, points, weights)[0][labels]).sum(axis=1)
        return np.maximum(0.35 * np.sqrt(group_quantiles(labels, offsets, weights, 0.5)), radii / 4)
    # A kernel covers about √m of a cluster's m observations.
    covered = np.maximum(np.bincount(labels, np.minimum(marks.counts, k)) ** 0.55 / k, 1)
    widths = radii * covered ** (1 / marks.near.dimension) / 1.2
    return np.maximum(widths, FINEST_GRID_SCALE * marks.steps.max())
