"""Rough cluster trees of one view of the sample, at falling bandwidths."""

import math
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy.special import entr

from fastms._types import Floats, Indices, Mask
from fastms.bandwidth.ties import FEW_ROWS
from fastms.bandwidth.views import View
from fastms.core import compiled
from fastms.tree.cuts import cluster_table
from fastms.tree.sketch import sketch

MOST_RUNGS = 22
LEAST_COUNT = 1.8  # of distinct rows under the kernel, at a typical row
FINEST_ON_A_GRID = 0.6  # in steps; the grid then leaves a ripple of 0.2%
# A large sample goes no finer once this many nodes are needed and so many rungs gave nothing new.
MANY_NODES = 2000
PATIENCE = 3


class Rung:
    """The sketch at one bandwidth. `counts` are those of the rows, each with its `copies`."""

    def __init__(self, view: View, width: float, counts: Floats, copies: float) -> None:
        self.view, self.width = view, width
        self.sketch = sketch(view.points / width, counts)
        self.n = counts.sum() / copies
        self.shares = np.bincount(self.sketch.basins, counts / counts.sum())
        self.typical_count = np.exp(np.median(self.sketch.log_counts)) / copies
        self.distinct_count = np.exp(np.median(self.sketch.log_counts - np.log(counts)))
        # The highest mode is always kept. The others rank by significance, parents first.
        self.ranks = 1 + np.argsort(-self.sketch.significances[1:], kind="stable")
        self.significances = np.append(self.sketch.significances[self.ranks], 0) / copies**0.5

    @cached_property
    def n_modes(self) -> float:
        """How many equal basins would have the entropy of these; stray points hardly count."""
        return float(np.exp(entr(self.shares).sum()))

    @cached_property
    def noise_ceiling(self) -> float:
        """The significance that the modes of a featureless sample seldom reach."""
        # Where the data is thinner than the kernel it has fewer ways around a chance dip.
        spreads = self.view.spreads
        d = np.minimum(spreads / min(spreads[0], 3 * self.width), 1).sum()
        on_a_line = (2.75 + 0.22 * math.log(self.n_modes)) * (1 - 1 / max(self.n, 3))
        # Among thousands of points, the sketch's own error exceeds that of the counts.
        return on_a_line * max(d**-0.5, 0.6) * math.sqrt(1 + self.typical_count / 1500)

    @cached_property
    def sure_entropy(self) -> float:
        """The entropy of the clusters that chance does not explain."""
        splits = int((self.significances >= self.noise_ceiling).sum())
        return self.entropy(self.tables([splits])[0]) if splits else 0.0

    def tables(self, splits: list[int]) -> Indices:
        """For each rising number of modes kept beside the highest, the cluster of each mode."""
        table = cluster_table(self.sketch.sides, *self._kept(splits[-1]))
        tables = [table]
        sides = self.sketch.sides[self.ranks]
        for fewer, more in reversed(list(pairwise(splits))):
            for a, b in sides[fewer:more].tolist():
                table = np.where(table == table[a], table[b], table)
            tables.append(table)
        return np.array(tables[::-1])

    def _kept(self, splits: int) -> tuple[Mask, Mask]:
        merged = np.zeros(len(self.shares), bool)
        merged[self.ranks[splits:]] = True
        return ~merged, merged

    def entropy(self, table: Indices) -> float:
        return float(entr(np.bincount(table, self.shares)).sum())


def descend(view: View, counts: Floats, copies: float, steps: Floats) -> list[Rung]:
    """From a kernel that covers much of the sample down to one that hardly covers a neighbour."""
    n, d = view.points.shape
    probes, spread = (view.points[:: 1 + n // most].copy() for most in (200, 2000))
    radii = compiled.enclosing_radii(compiled.Tree(spread), probes, len(spread) // 2 + 1)
    finest = FINEST_ON_A_GRID * (steps / view.units).max()
    width = max(0.6 * np.median(radii), finest)
    rungs: list[Rung] = []
    while len(rungs) < MOST_RUNGS and width >= finest:
        rungs.append(rung := Rung(view, width, counts, copies))
        if len(rung.shares) == n or (n > FEW_ROWS and rung.distinct_count < LEAST_COUNT):
            break
        if rung.sketch.n_nodes > MANY_NODES and _exhausted(rungs):
            break
        width /= 2 ** (1 / 3 if d <= 3 else 1 / 4)
    return rungs


def _exhausted(rungs: list[Rung]) -> bool:
    entropies = [rung.sure_entropy for rung in rungs]
    return 0 < 1.05 * max(entropies[:-PATIENCE], default=0) > max(entropies[-PATIENCE:])
