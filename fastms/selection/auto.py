"""The default rule: a bandwidth, and the significance at which its tree is cut.

It sketches the cluster trees of a bounded sample at many bandwidths. If some tree has sizeable
clusters that chance does not explain, all their cuts vote for a partition. Otherwise the threshold
is set above what chance gives. docs/default.md has the reasons and the limits.
"""

import math
from itertools import chain

import numpy as np

from fastms._types import Floats
from fastms.bandwidth.rules import for_kernel
from fastms.data.dataset import Dataset
from fastms.data.sample import Sample
from fastms.engines.kernels import GAUSSIAN, Kernel
from fastms.engines.sums import reciprocal, sum_over
from fastms.selection import ties
from fastms.selection.ladder import Rung, descend
from fastms.selection.round_blobs import as_round_blobs
from fastms.selection.summary import Summary, summarise
from fastms.selection.views import views
from fastms.selection.vote import (
    Ballot,
    cut_by_count,
    cuts_by_significance,
    elect,
    typical_threshold,
)

SIZEABLE_ENTROPY = 0.15  # that of a cluster with 3.5% of the points, beside one with the rest
BEYOND_CHANCE = 4.5
MARGIN = 1.5


def choose(
    dataset: Dataset, kernel: Kernel, n_clusters: int | None = None
) -> tuple[float | Floats, float]:
    """The bandwidth and the significance.

    With `n_clusters`, the bandwidth is the one at which that cut is clearest.
    """
    d = dataset.d
    summary = summarise(dataset, 2**15 if d <= 3 else int(np.clip(2**18 // d, 2**11, 2**13)))
    if len(summary.points) == 1:
        return for_kernel(1.0, d, kernel), BEYOND_CHANCE
    rungs, copies, growth = ladders(summary, n_clusters or 1)
    if n_clusters and n_clusters > 1:
        rung, threshold = _rung_for(rungs, n_clusters), 0.0
    else:
        rung, threshold = _clearest(rungs, summary.shares, growth)
    bandwidth = rung.view.bandwidth(rung.width)
    if kernel.support < np.inf:
        filled = d if d <= 3 else _filled_dimensions(rung, summary.shares)
        bandwidth = for_kernel(bandwidth, filled, kernel)
    return bandwidth, threshold * math.sqrt(copies)


def ladders(summary: Summary, least_modes: int = 1) -> tuple[list[Rung], float, float]:
    """The rungs of every view, the copies of a row, and X's observations for each of theirs."""
    steps = ties.grid_steps(summary.points)
    copies = ties.copies(summary, steps)
    growth = max(summary.total / copies / summary.size, 1.0)
    counts = summary.shares * (summary.total / growth)
    shapes = views(summary.points, summary.shares)
    each = (descend(view, counts, copies, steps, least_modes) for view in shapes)
    return list(chain(*each)), copies, growth


def _filled_dimensions(rung: Rung, shares: Floats) -> float:
    """In how many dimensions the rows fill the kernel, by the spread of a typical row's neighbours.

    A compact kernel that matched the Gaussian in all of them would reach across the gaps between
    tight clusters.
    """
    sample = Sample(rung.view.points / rung.width, shares / shares.min())
    rows = slice(None, None, 1 + len(shares) // 200)
    sums = sum_over(sample, sample.points[rows].copy(), GAUSSIAN, 0, 1e-9)
    others = sums.kernel - sample.all_weights()[rows]
    spreads = np.where(others > 1e-6 * sums.kernel, sums.scatter * reciprocal(others), np.inf)
    return min(float(np.median(spreads)), sample.points.shape[1])


def _clearest(rungs: list[Rung], shares: Floats, growth: float) -> tuple[Rung, float]:
    surest = max(rungs, key=lambda rung: round(rung.sure_entropy, 9))
    if surest.sure_entropy < SIZEABLE_ENTROPY:
        return surest if surest.sure_entropy else _middling(rungs), BEYOND_CHANCE
    winner = elect([ballot for rung in rungs for ballot in cuts_by_significance(rung)])
    winner = as_round_blobs(winner, rungs, shares)
    return winner.rung, _threshold(winner, growth)


def _rung_for(rungs: list[Rung], n_clusters: int) -> Rung:
    ballots = [cut_by_count(rung, n_clusters) for rung in rungs if rung.firm_modes >= n_clusters]
    return elect(ballots).rung if ballots else max(rungs, key=lambda rung: len(rung.shares))


def _middling(rungs: list[Rung]) -> Rung:
    """The rung of the first view whose kernel typically covers √n of the n points."""
    first = [rung for rung in rungs if rung.view is rungs[0].view]
    return min(first, key=lambda rung: abs(math.log(rung.typical_count**2 / rung.n)))


def _threshold(winner: Ballot, growth: float) -> float:
    """Between the modes that the winner keeps and merges, once the sample has grown to all of X.

    Real modes gain significance with the root of the growth; chance modes gain none.
    """
    kept, merged = winner.rung.significances[winner.splits - 1 : winner.splits + 1]
    chance = typical_threshold(winner.rung)
    kept *= math.sqrt(growth)
    merged = math.sqrt(merged**2 + (growth - 1) * max(merged**2 - chance**2, 0))
    floor = max(merged, min(chance, kept / 2))
    between = min(math.sqrt(kept * floor), MARGIN * floor)
    return float(max(between, chance * (1 - 1 / growth)))
