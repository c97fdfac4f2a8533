"""Sums between walls: the plain sums at each query, and at those of its images that matter.

The image at a distance r from the space adds at most W exp(−r² / 2s²), for the total weight W and
the widest scale s. So most queries need no image, and a far one gets as many as it needs.
"""

import math
from collections.abc import Callable

import numpy as np

from fastms._types import Floats
from fastms.core import tuning
from fastms.data.rows import Rows
from fastms.engines.kernels import Kernel
from fastms.engines.sums import NOTHING_NEAR, Sums, add_sums, no_sums

PlainSums = Callable[[Floats, int, float, Floats | None], Sums]
SAFETY = 6.0  # in the logarithm: for the number of images left out, and for their moments


def sum_over_images(
    plain: PlainSums,
    rows: Rows,
    kernel: Kernel,
    queries: Floats,
    order: int,
    tolerance: float,
    log_floors: Floats | None,
) -> Sums:
    """The queries lie between the walls, if there are any."""
    own, (m, d) = plain(queries, order, tolerance, log_floors), queries.shape
    if rows.folds is None:
        return own
    known = _marked_empty(own).log_counts()[0]
    known = known if log_floors is None else np.maximum(known, log_floors)
    spare2 = 2 * rows.widest**2 * (SAFETY - math.log(tolerance))
    reaches2 = spare2 + 2 * rows.widest**2 * (math.log(rows.total_weight) - known)
    if kernel.support < math.inf:
        reaches2 = np.full(m, rows.widest**2)
    size = int(tuning.BATCH_VALUES / (rows.crowding * (5 + d + d**order))) + 1
    for start in range(0, m, size):
        batch = slice(start, start + size)
        images = rows.folds.images(queries[batch], reaches2[batch], spare2)
        if not len(images.rows):
            continue
        served, places, counts = np.unique(images.rows, return_inverse=True, return_counts=True)
        shares = known[batch][images.rows] - np.log(counts)[places]
        floors = shares.clip(-1e300) if kernel.support == math.inf else None
        found = _marked_empty(plain(images.of(queries[batch]), order, tolerance, floors))
        if order >= 1:
            found.first[:] *= images.signs
        if order == 2:
            found.second[:] *= images.signs[:, :, None] * images.signs[:, None, :]
        beyond = no_sums(len(served), d, order)
        np.minimum.at(beyond.nearest, places, found.nearest)
        # Adding nothing, at the least `nearest` of its query, rescales each image's sums.
        found = add_sums(
            [found, no_sums(len(places), d, order)._replace(nearest=beyond.nearest[places])]
        )
        for total, values in zip(beyond, found, strict=True):
            if total is not beyond.nearest:
                np.add.at(total, places, values)
        served += start
        both = add_sums([Sums(*(values[served] for values in own)), beyond])
        for values, better in zip(own, both, strict=True):
            values[served] = better
    return own


def window_sums_over_images(
    plain: Callable[[Floats], Floats], rows: Rows, queries: Floats, radius: float
) -> Floats:
    """Rows (Σ w x, Σ w), where each x is the image of a row that lies in the query's window."""
    sums = plain(queries)
    if rows.folds is not None:
        images = rows.folds.images(queries, np.full(len(queries), (radius * rows.widest) ** 2))
        found = plain(images.of(queries))
        found[:, :-1] = images.signs * (found[:, :-1] - found[:, -1:] * images.offsets)
        np.add.at(sums, images.rows, found)
    return sums


def _marked_empty(sums: Sums) -> Sums:
    """An empty sum must not set the scale of those that it is added to."""
    sums.nearest[(sums.kernel == 0) & (sums.profile == 0)] = NOTHING_NEAR
    return sums
