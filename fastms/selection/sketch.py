"""A rough cluster tree of a Gaussian estimate, at a small part of the cost of the true one.

Nodes that cover the sample take a few mean-shift steps, and then follow their highest neighbours.
Saddles are the lowest of a few points on short crossings between the basins. Nothing is refined, so
this serves to compare bandwidths, and never gives a result.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from fastms._types import Floats, Indices
from fastms.core import compiled
from fastms.data.groups import group_means
from fastms.data.sample import Sample
from fastms.engines.kernels import GAUSSIAN
from fastms.engines.sums import sum_over
from fastms.modes.graphs import best_of_each, highest_forest, pair_keys
from fastms.tree.crossings import crossings, nearest_pairs, squared_lengths
from fastms.tree.landmarks import Landmarks
from fastms.tree.merges import merge_by_height
from fastms.tree.saddles import Saddles
from fastms.tree.significance import significances

TOLERANCE = 1e-3
MOST_STARTS = 600  # above three dimensions, where cells thin nothing out
JOINED_PEAKS = 16
MANY_POINTS = 2**13
# In bandwidths.
CELL, CELL_OF_MANY_POINTS = 0.5, 0.7
SAME_NODE = 0.4
LONGEST_HOP = 1.5
LONGEST_JOIN = 4
ALONG_A_CROSSING = np.linspace(0, 1, 7)[:, None]


class Sketch(NamedTuple):
    """Modes come highest first."""

    basins: Indices  # (n,), of the points
    log_counts: Floats  # (n,), log S where each point's node stopped
    sides: Indices  # (m, 2), as in `Merges`
    significances: Floats  # (m,)
    prominences: Floats  # (m,), as counts
    n_nodes: int


def sketch(points: Floats, weights: Floats) -> Sketch:
    """`points` are in bandwidths, and `weights` are counts."""
    sample, nodes, places = _cover(points, weights)
    for _ in range((points.shape[1] - 1).bit_length()):
        sums = sum_over(sample, nodes, GAUSSIAN, 1, TOLERANCE)
        nodes = nodes + sums.first / sums.kernel[:, None]
        leaders, groups = compiled.merge_within(nodes, np.ones(len(nodes)), SAME_NODE)
        nodes, places = nodes[leaders], groups[places]
    counts = partial(_counts, sample)
    heights = counts(nodes)[0]
    # Rounded, so that the unit of the data does not decide between equal heights.
    order = np.argsort(-heights.round(9), kind="stable")
    nodes, heights, places = nodes[order], heights[order], np.argsort(order)[places]

    near = nearest_pairs(nodes, np.arange(len(nodes)))
    hops = np.where(squared_lengths(nodes, near) < LONGEST_HOP**2, near[:, 1], near[:, 0])
    tops = hops.reshape(len(nodes), -1).min(axis=1)
    while (tops[tops] != tops).any():
        tops = tops[tops]
    peaks, basins = np.unique(tops, return_inverse=True)

    pairs, scores = crossings(Landmarks(nodes, basins), near, heights, 1.0)
    pairs = pairs[best_of_each(pair_keys(basins[pairs]), scores, 2)]
    # On a broad summit the nodes lie too far apart to hop, and only the peaks see each other.
    highest = peaks[:JOINED_PEAKS]
    joins = highest[nearest_pairs(nodes[highest], np.arange(len(highest)), 3)]
    pairs = np.vstack([pairs, joins[squared_lengths(nodes, joins) < LONGEST_JOIN**2]])
    merges = merge_by_height(_saddles(sample, nodes[pairs], basins[pairs]), heights[peaks])
    z = significances(lambda at: (np.array(counts(at)), 1.0), nodes[peaks], merges)
    prominences = np.exp(heights[peaks]) - np.exp(merges.log_saddle_heights)
    return Sketch(basins[places], heights[places], merges.sides, z, prominences, len(nodes))


def _cover(points: Floats, weights: Floats) -> tuple[Sample, Floats, Indices]:
    """The sample to sum over, the nodes, and each point's node."""
    n, d = points.shape
    if d > 3:
        nodes = points[np.linspace(0, n - 1, min(n, MOST_STARTS)).astype(int)]
        return Sample(points, weights), nodes, compiled.nearest(compiled.KDTree(nodes), points)[0]
    places = compiled.group_rows(points, CELL if n <= MANY_POINTS else CELL_OF_MANY_POINTS)[1]
    nodes, masses = group_means(places, points, weights)
    return Sample(nodes, masses), nodes, places


def _counts(sample: Sample, points: Floats) -> tuple[Floats, Floats]:
    return sum_over(sample, points, GAUSSIAN, 0, TOLERANCE).log_counts()


def _saddles(sample: Sample, segments: Floats, basins: Indices) -> Saddles:
    points = segments[:, :1] + ALONG_A_CROSSING * np.diff(segments, axis=1)
    heights = _counts(sample, points.reshape(-1, points.shape[2]))[0].reshape(points.shape[:2])
    rows = highest_forest(basins, heights.min(axis=1))
    lowest = heights[rows].argmin(axis=1)
    return Saddles(basins[rows], points[rows, lowest], heights[rows, lowest])
