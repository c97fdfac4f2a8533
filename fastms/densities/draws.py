"""Random points from a kernel estimate: a row by its weight, and then a point of its kernel."""

import numpy as np

from fastms._types import Floats
from fastms.data.sample import Sample
from fastms.densities.estimate import KernelEstimate


def draw(estimate: KernelEstimate, count: int, rng: np.random.Generator) -> Floats:
    """In the user's coordinates. Rows in blocks are read once."""
    estimate.engines.kdtree.check_has_rows("sample")
    places = rng.random(count) * estimate.total_weight
    order = np.argsort(places)
    places, parts, before = places[order], [], 0.0
    for block in estimate.rows.source.batches():
        if not (block := block.counted()).n:
            continue
        totals = before + estimate.masses(block).cumsum()
        own, places = np.split(places, [np.searchsorted(places, before := totals[-1])])
        parts.append(block.take(np.searchsorted(totals, own, side="right")))
        last = block
    parts.append(last.take(np.full(len(places), last.n - 1)))  # any that rounding left over
    rows = Sample.joined(parts).take(np.argsort(order))
    frame = estimate.frame
    return frame.points(frame.scatter(rows.points, rows.all_scales(), estimate.kernel, rng))
