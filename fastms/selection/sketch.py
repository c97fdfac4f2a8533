"""Rough cluster trees of many Gaussian estimates at once, up to three dimensions.

Each estimate is a *layer*: some rows in units of its bandwidth. One more coordinate keeps the
layers far apart, so each compiled call serves them all. Rows are binned, the bins take two
mean-shift steps and then follow their highest neighbours, and saddles are the lowest of a few
points on short edges between the basins.
"""

from typing import NamedTuple

import numpy as np

from fastms._types import Floats, Indices
from fastms.core import compiled
from fastms.data.groups import group_means, group_weights
from fastms.data.sample import Sample
from fastms.engines.kernels import GAUSSIAN
from fastms.engines.sums import Sums, sum_over
from fastms.modes.graphs import best_of_each, components, highest_forest, pair_keys
from fastms.tree.merges import Merges, merge_by_height
from fastms.tree.saddles import Saddles
from fastms.tree.significance import standard_errors

TOLERANCE = 1e-3
# In bandwidths.
LAYER_GAP = 1024.0
CELL, SHIFTED_CELL = 0.55, 0.5
LONGEST_HOP, LONGEST_EDGE = 1.5, 9.0
# In log density. The first is what binning may lose, and the second is a gap as wide as any.
ROUGHNESS, DEEPEST_FALL = 0.05, 12.0


class Sketch(NamedTuple):
    """Modes come layer by layer, and highest first within each."""

    basins: Indices  # of each row
    firsts: Indices  # each layer's first mode, and then their number
    sides: Indices  # (m, 2), as in `Merges`
    parents: Indices
    errors: Floats  # the standard errors by which each mode tops its saddle
    falls: Floats  # the same in log density
    borders: Floats  # at about how many places the valley around a mode is nearly as high
    windows: Floats  # for each layer, how many kernels it takes to hold its rows
    dimensions: Floats  # and in how many dimensions the rows fill a kernel


def sketch(
    points: Floats, layers: Indices, weights: Floats | None, variances: Floats | None
) -> Sketch:
    """`variances` are those of the weights, and are None where they are the weights."""
    stacked: Floats = np.column_stack([points, layers * LAYER_GAP])
    cells_of_rows = compiled.group_rows(stacked, CELL)[1]
    cells = Sample(*_means(cells_of_rows, stacked, weights))
    sums = _sums(cells, cells.points, 1)
    windows, dimensions = _extents(cells, sums)

    nodes, masses, places = cells.points, cells.weights, cells_of_rows
    for order in 1, 0:
        nodes = nodes + sums.first / sums.kernel[:, None]
        groups = compiled.group_rows(nodes, SHIFTED_CELL)[1]
        (nodes, masses), places = _means(groups, nodes, masses), groups[places]
        sums = _sums(cells, nodes, order)
    heights = sums.log_counts()[0]

    near, gaps2 = compiled.neighbours(
        compiled.KDTree(nodes, summed=False), nodes, min(3 * nodes.shape[1], len(nodes))
    )
    peaks, basins = _basins(nodes, heights, near, gaps2)
    edges = _edges(nodes, heights, basins, near, gaps2)
    lowest, edge_heights = _lowest(cells, nodes, heights, edges)
    forest = highest_forest(basins[edges], edge_heights)
    merges = merge_by_height(
        Saddles(basins[edges[forest]], lowest[forest], edge_heights[forest]), heights[peaks]
    )

    noise = (
        None if variances is None else Sample(cells.points, group_weights(cells_of_rows, variances))
    )
    errors, falls = _errors(cells, noise, nodes[peaks], merges)
    firsts = np.searchsorted(_layers(nodes[peaks]), np.arange(len(windows) + 1))
    errors[firsts[:-1]] = 0
    borders = _borders(merges, basins[edges], edge_heights)
    return Sketch(
        basins[places],
        firsts,
        merges.sides,
        merges.parents,
        errors,
        falls,
        borders,
        windows,
        dimensions,
    )


def _sums(sample: Sample, points: Floats, order: int) -> Sums:
    return sum_over(sample, points, GAUSSIAN, order, TOLERANCE)


def _layers(nodes: Floats) -> Indices:
    return np.rint(nodes[:, -1] / LAYER_GAP).astype(np.int64)


def _means(groups: Indices, points: Floats, weights: Floats | None) -> tuple[Floats, Floats]:
    means, masses = group_means(groups, points, weights)
    means[:, -1] = _layers(means) * LAYER_GAP
    return means, masses


def _extents(cells: Sample, sums: Sums) -> tuple[Floats, Floats]:
    layers, masses = _layers(cells.points), cells.all_weights()
    shifts = sums.first / sums.kernel[:, None]
    spreads = sums.scatter / sums.kernel - np.einsum("ij,ij->i", shifts, shifts)
    windows = np.bincount(layers, masses * np.exp(-sums.log_counts()[0]))
    return windows, np.bincount(layers, masses * spreads) / np.bincount(layers, masses)


def _basins(
    nodes: Floats, heights: Floats, near: Indices, gaps2: Floats
) -> tuple[Indices, Indices]:
    """The nodes that are peaks, in order, and each node's place among them."""
    own = np.arange(len(nodes))
    tops = near[own, np.where(gaps2 < LONGEST_HOP**2, heights[near], -np.inf).argmax(axis=1)]
    tops = np.where(heights[tops] > heights, tops, own)
    while ((higher := tops[tops]) != tops).any():
        tops = higher
    peaks = np.flatnonzero(tops == own)
    peaks = peaks[np.lexsort((-heights[peaks], nodes[peaks, -1]))]
    own[peaks] = np.arange(len(peaks))
    return peaks, own[tops]


def _edges(
    nodes: Floats, heights: Floats, basins: Indices, near: Indices, gaps2: Floats
) -> Indices:
    """The two best between neighbouring basins, then Borůvka's rounds across the gaps."""

    def best(pairs: Indices, lengths2: Floats) -> tuple[Indices, Floats]:
        guesses = np.minimum(heights[pairs[:, 0]], heights[pairs[:, 1]]) - lengths2 / 8
        kept = best_of_each(pair_keys(basins[pairs]), guesses, 2)
        return pairs[kept], guesses[kept]

    rows, ranks = np.nonzero((basins[near] != basins[:, None]) & (gaps2 < LONGEST_EDGE**2))
    pairs, lengths2 = np.column_stack([rows, near[rows, ranks]]), gaps2[rows, ranks]
    found = [best(pairs, lengths2)[0]]
    groups = components(basins[pairs[lengths2 < LONGEST_HOP**2]], int(basins.max()) + 1)[basins]
    pairs, gaps = np.arange(len(nodes)).repeat(2).reshape(-1, 2), np.zeros(len(nodes))
    while len(pairs):
        # A node's nearest outsider stays so until their groups join.
        joined = np.flatnonzero(groups[pairs[:, 0]] == groups[pairs[:, 1]])
        *_, gaps[joined], pairs[joined, 1] = compiled.LabelledPoints(nodes, groups).nearest(
            nodes[pairs[joined, 0]], 1.0, np.inf, LONGEST_EDGE
        )
        pairs, gaps = pairs[pairs[:, 1] >= 0], gaps[pairs[:, 1] >= 0]
        links, guesses = best(pairs, gaps**2)
        found.append(links)
        joins = np.vstack([links, links[:, ::-1]])
        joins = joins[best_of_each(groups[joins[:, 0]], np.tile(guesses, 2))]
        groups = components(groups[joins], int(groups.max()) + 1)[groups]
    edges = np.vstack(found)
    return edges[np.unique(pair_keys(edges), return_index=True)[1]]


def _lowest(cells: Sample, nodes: Floats, heights: Floats, edges: Indices) -> tuple[Floats, Floats]:
    lower = edges[np.arange(len(edges)), heights[edges].argmin(axis=1)]
    points, least = nodes[lower], heights[lower]
    starts, spans = nodes[edges[:, 0]], nodes[edges[:, 1]] - nodes[edges[:, 0]]
    long = np.flatnonzero(np.einsum("ij,ij->i", spans, spans) > 0.6)
    inner = starts[long] + np.array([0.3, 0.5, 0.7])[:, None, None] * spans[long]
    values = _sums(cells, inner.reshape(-1, nodes.shape[1]), 0).log_counts()[0].reshape(3, -1)
    for places, there in zip(inner, values, strict=True):
        is_lower = there < least[long]
        points[long[is_lower]], least[long[is_lower]] = places[is_lower], there[is_lower]
    return points, least


def _errors(
    cells: Sample, noise: Sample | None, peaks: Floats, merges: Merges
) -> tuple[Floats, Floats]:
    roots = merges.parents < 0
    saddles = np.where(roots[:, None], peaks, merges.saddles)
    both = np.vstack([peaks, saddles])
    logs = np.array(_sums(cells, both, 0).log_counts())
    log_units: Floats | float = 0.0  # of the weight of one observation at each peak
    if noise:
        log_noise, logs[1] = _sums(noise, both, 0).log_counts()
        log_units = np.array([[1], [2]]) * (log_noise - logs[0])[: len(peaks)]
    at_peaks, at_saddles = logs[:, : len(peaks)] - log_units, logs[:, len(peaks) :] - log_units
    at_saddles[:, roots] = -np.inf
    at_saddles[0] = np.maximum(at_saddles[0] + ROUGHNESS, at_peaks[0] - DEEPEST_FALL)
    # One more, since a peak that is not polished may seem too near its saddle.
    spans2 = np.square(peaks - saddles).sum(axis=1) + 1
    return standard_errors(at_peaks, at_saddles, spans2), at_peaks[0] - at_saddles[0]


def _borders(merges: Merges, pairs: Indices, heights: Floats) -> Floats:
    """Each pair of basins counts for the mode at whose saddle they join, by its height."""
    kept = best_of_each(pair_keys(pairs), heights)
    (first, second), heights, levels = pairs[kept].T, heights[kept], merges.log_saddle_heights
    borders = np.zeros(len(levels))
    while len(first):
        swapped = levels[first] < levels[second]
        ending, second = np.where(swapped, second, first), np.where(swapped, first, second)
        first = merges.parents[ending]
        met = (first == second) | (first < 0)
        shares = np.exp(np.minimum(heights[met] - levels[ending[met]], 0) / 2)
        borders += np.bincount(ending[met], shares, len(levels))
        first, second, heights = first[~met], second[~met], heights[~met]
    return np.maximum(borders, 1)
