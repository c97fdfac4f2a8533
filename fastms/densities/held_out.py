"""Each row's log density under the estimate of all the other rows.

Where the others make up most of a row's sum, its own kernel is subtracted. Elsewhere that would
cancel the digits, so those lone rows are summed without themselves: they are halved again and
again, each half sums the other, and the smallest groups are summed pair by pair.
"""

import math

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import logsumexp

from fastms._types import Floats, Indices
from fastms.core import tuning
from fastms.data.rows import Rows
from fastms.data.sample import Sample
from fastms.densities.estimate import KernelEstimate
from fastms.engines.kdtree import KDTreeEngine

LONE_SHARE = 0.2  # of a row's sum, from which its own kernel is not subtracted
SPARE = 80.0  # in squared scales: an image that is this much farther than another adds nothing


def held_out_log_densities(estimate: KernelEstimate) -> Floats:
    rows = estimate.engines.kdtree.every_row("leave_one_out")
    masses = estimate.masses(rows)
    if np.count_nonzero(masses) < 2:
        raise ValueError("leave_one_out needs at least two rows of positive weight.")
    logs = estimate.evaluate(rows.points, 0).log_density + estimate.log_normaliser
    counted = np.flatnonzero(masses)
    shares = np.exp(_own_logs(estimate, rows.take(counted)) - logs[counted])
    logs[counted] += np.log1p(-np.minimum(shares, LONE_SHARE))
    lone, crowded = counted[shares > LONE_SHARE], counted[shares <= LONE_SHARE]
    if len(lone):
        logs[lone] = -np.inf
        _add_sums(estimate, rows, crowded, lone, logs)
        _add_each_other(estimate, rows, lone, logs)
    others = masses.sum() - masses
    others[masses.argmax()] = np.delete(masses, masses.argmax()).sum()  # with no cancellation
    logs -= np.log(others / estimate.total_weight)
    return logs - (estimate.log_normaliser + estimate.frame.log_volume)


def _log_heights(rows: Sample) -> Floats:
    return np.log(rows.all_weights()) - rows.points.shape[1] * np.log(rows.all_scales())


def _own_logs(estimate: KernelEstimate, rows: Sample) -> Floats:
    """What each row adds to its own sum, with its images beyond any walls."""
    sums = np.ones(rows.n)
    if folds := estimate.frame.folds:
        size = int(tuning.BLOCK_VALUES / estimate.rows.crowding) + 1
        for start in range(0, rows.n, size):
            points = rows.points[start : start + size]
            scales2 = rows.all_scales()[start : start + size] ** 2
            images = folds.images(points, SPARE * scales2)
            gaps2 = np.square(images.of(points) - points[images.rows]).sum(axis=1)
            values = np.exp(estimate.kernel.log_values(gaps2 / scales2[images.rows]))
            np.add.at(sums, start + images.rows, values)
    return _log_heights(rows) + np.log(sums)


def _add_sums(
    estimate: KernelEstimate, rows: Sample, sources: Indices, queries: Indices, logs: Floats
) -> None:
    if not len(sources):
        return
    some, whole = rows.take(sources), estimate.engines.kdtree
    part = Rows.of(some.points, some.weights, some.scales)
    part.folds = estimate.frame.folds
    engine = KDTreeEngine(part, estimate.kernel, estimate.exact, tiers=whole.tiers)
    # A row's sum has a part from each round of halving, and they share what may be dropped.
    tolerance = whole.tolerance(rows.n, None)
    least = logs[queries].clip(-1e300) - math.log(32)
    floors = least if estimate.kernel.support == math.inf else None
    found = engine.sums(rows.points[queries], 0, tolerance, floors).log_counts()[0]
    logs[queries] = np.logaddexp(logs[queries], found)


def _add_each_other(estimate: KernelEstimate, rows: Sample, group: Indices, logs: Floats) -> None:
    if len(group) <= max(tuning.DIRECT_ROWS / math.sqrt(estimate.rows.crowding), 1):
        logs[group] = np.logaddexp(logs[group], _pair_by_pair(estimate, rows.take(group)))
        return
    points = rows.points[group]
    order = np.argsort(points[:, np.ptp(points, axis=0).argmax()], kind="stable")
    first, second = np.array_split(group[order], 2)
    for half, other in (first, second), (second, first):
        _add_each_other(estimate, rows, half, logs)  # first, so that the far half is mostly dropped
        _add_sums(estimate, rows, other, half, logs)


def _pair_by_pair(estimate: KernelEstimate, rows: Sample) -> Floats:
    queries, owners, scales = rows.points, np.arange(rows.n), rows.all_scales()

    def terms(points: Floats, own: Indices) -> Floats:
        squares = cdist(points, rows.points, "sqeuclidean") / scales**2
        logs = estimate.kernel.log_values(squares) + _log_heights(rows)
        logs[np.arange(len(own)), own] = -np.inf
        return logsumexp(logs, axis=1)

    sums = terms(queries, owners)
    if folds := estimate.frame.folds:
        spare2 = SPARE * scales.max() ** 2
        known = sums - logsumexp(_log_heights(rows))
        images = folds.images(queries, spare2 * (1 - 2 * known / SPARE), spare2)
        if len(images.rows):
            np.logaddexp.at(sums, images.rows, terms(images.of(queries), images.rows))
    return sums
