"""Blurring mean shift: every point takes one step, and the moved sample is the next density.

Clusters collapse within a few rounds, and then drift together for ever. So the rounds end once
every point has stood alone: its own weight, with all that has fallen on it, made up nearly the
whole density there. Standing alone once is enough, as among many clusters some two are always
meeting. The clusters are then the basins of the blurred sample, which completes those meetings.
"""

import math
from typing import NamedTuple

import numpy as np

from fastms import _progress
from fastms._types import Floats, Indices, Mask
from fastms.core import compiled, tuning
from fastms.data.groups import group_means
from fastms.densities.estimate import KernelEstimate
from fastms.modes.basins import assign_basins

# Two equal Gaussian clusters pass this 2.4 bandwidths apart; at 2 they are a single hill.
LOG_ALONE = math.log(0.95)
# Points this close, in bandwidths, are merged into their mean.
CELL, EXACT_CELL = 1e-3, 1e-9
PROBE_STRIDE = 31


class Blurred(NamedTuple):
    centres: Floats  # the heaviest first
    labels: Indices  # −1 for a row of weight 0 that no other reaches
    n_iter: int
    converged: bool


class _Cloud(NamedTuple):
    """The moving sample."""

    points: Floats
    weights: Floats | None
    crowded: Mask  # holds a row that has not yet stood alone


def blur(density: KernelEstimate, max_iter: int) -> Blurred:
    """Blur the density's rows. Those of weight 0 are carried along, and pull nothing."""
    assert density.sample
    rows, weights = density.sample.points, density.sample.weights
    counted = slice(None) if weights is None else weights > 0
    carried = rows[:0] if weights is None else rows[weights == 0]
    points = rows[counted]
    cloud = _Cloud(
        points, None if weights is None else weights[counted], np.ones(len(points), bool)
    )
    cell = EXACT_CELL if density.exact else CELL
    merges, n_iter = [], 0
    if len(points) < tuning.MANY_BLURRED:  # so that a repeated row is no crowd
        cloud, places = _merge(cloud, compiled.group_rows(points)[1])
        merges.append(places)
        density = density.of(cloud.points, cloud.weights)
    while n_iter < max_iter and cloud.crowded.any():
        _progress.expect(len(cloud.points))
        local = density.evaluate(cloud.points, 1)
        _progress.finish(len(cloud.points))
        log_weights = 0 if cloud.weights is None else np.log(cloud.weights)
        crowded = local.log_density > log_weights - density.log_normaliser - LOG_ALONE
        if len(carried):
            carried = carried + density.evaluate(carried, 1).shift
        cloud = _Cloud(cloud.points + local.shift, cloud.weights, cloud.crowded & crowded)
        if not _too_early_to_merge(cloud.points, local.shift, cell):
            cloud, places = _merge(cloud, _groups(cloud.points, local.log_density, cell))
            merges.append(places)
        density = density.of(cloud.points, cloud.weights)
        n_iter += 1

    basins = assign_basins(density)
    centres, masses = group_means(basins.labels, cloud.points, cloud.weights)
    order = np.argsort(-(masses / masses.max()).round(12), kind="stable")
    ranks = np.append(np.argsort(order), -1)
    found = ranks[basins.labels]
    for places in reversed(merges):
        found = found[places]
    labels = np.empty(len(rows), np.int64)
    labels[counted] = found
    if len(carried):
        labels[weights == 0] = ranks[basins.index.labels(carried)]
    return Blurred(centres[order], labels, n_iter, not cloud.crowded.any())


def _too_early_to_merge(points: Floats, shifts: Floats, cell: float) -> bool:
    """Whether a large sample is still on the move, and has few points that share a cell."""
    if len(points) < tuning.MANY_BLURRED or np.abs(shifts[::PROBE_STRIDE]).mean() < 30 * CELL:
        return False
    probe = np.ascontiguousarray(points[::PROBE_STRIDE])
    return len(compiled.group_rows(probe, cell)[0]) > (1 - 0.5 / PROBE_STRIDE) * len(probe)


def _groups(points: Floats, log_density: Floats, cell: float) -> Indices:
    """Cells of a grid are quick. Balls depend on no origin or axes, so they decide the end."""
    if len(points) >= tuning.MANY_BLURRED:
        return compiled.group_rows(points, cell)[1]
    return compiled.merge_within(points, np.ascontiguousarray(log_density), cell)[1]


def _merge(cloud: _Cloud, places: Indices) -> tuple[_Cloud, Indices]:
    crowded = np.zeros(places.max() + 1, bool)
    crowded[places[cloud.crowded]] = True
    return _Cloud(*group_means(places, cloud.points, cloud.weights), crowded), places
