"""Rough cluster trees of one view of the sample, at falling bandwidths."""

import math
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy.special import entr

from fastms._types import Floats, Indices
from fastms.core import compiled
from fastms.selection.agreement import compared_rows, rand_indices
from fastms.selection.sketch import MANY_POINTS, sketch
from fastms.selection.ties import FEW_ROWS
from fastms.selection.views import View
from fastms.tree.cuts import cluster_table

MOST_RUNGS = 22
WIDEST = 0.6  # of the typical radius that holds half of the rows
LEAST_COUNT = 1.8  # of distinct rows under the kernel, at a typical row
FINEST_ON_A_GRID = 0.6  # in steps; the grid then leaves a ripple of 0.2%
MANY_NODES = 1500
MOST_NODES = 4000


class Rung:
    """The sketch at one bandwidth. `counts` are those of the rows, each with its `copies`."""

    def __init__(self, view: View, width: float, counts: Floats, copies: float) -> None:
        self.view, self.width = view, width
        self.sketch = sketch(view.points / width, counts)
        self.n = counts.sum() / copies
        self.shares = np.bincount(self.sketch.basins, counts / counts.sum())
        rows = compared_rows(counts)
        self.compared_basins = self.sketch.basins[rows]
        # Of the observations, and of the distinct rows, under the kernel at a typical point.
        self.typical_count = np.exp(np.median(self.sketch.log_counts[rows])) / copies
        some = slice(None, None, 1 + len(counts) // 1000)
        self.distinct_count = np.median(np.exp(self.sketch.log_counts[some]) / counts[some])
        # The highest mode is always kept. The others rank by significance, parents first.
        self.ranks = 1 + np.argsort(-self.sketch.significances[1:], kind="stable")
        self.significances = np.append(self.sketch.significances[self.ranks], 0) / copies**0.5

    @cached_property
    def n_modes(self) -> float:
        """How many equal basins would have the entropy of these; stray points hardly count."""
        return float(np.exp(entr(self.shares).sum()))

    @property
    def firm_modes(self) -> int:
        """How many modes are too marked to be the sketch's own error."""
        return 1 + int((self.significances > 0.5).sum())

    @cached_property
    def dimension(self) -> float:
        """An axis counts in part where the data is hardly thicker than the kernel."""
        spreads = self.view.spreads
        return float(np.minimum(spreads / min(spreads[0], 3 * self.width), 1).sum())

    @cached_property
    def noise_ceiling(self) -> float:
        """The significance that the modes of a normal or uniform sample seldom reach."""
        # It rises with the modes that are tested, and with the rungs that a larger sample has.
        on_a_line = 3 + 0.26 * math.log(self.n_modes) + 0.15 * math.log(max(self.n / 800, 1))
        on_a_line *= 1 - 1 / max(self.n, 3)
        # More dimensions offer more ways around a chance dip.
        ceiling = on_a_line * max(self.dimension**-0.63, 0.55)
        # Among thousands of points, the sketch's own error exceeds that of the counts.
        return ceiling * math.sqrt(1 + self.typical_count / 1500)

    @cached_property
    def sure_table(self) -> Indices:
        """Each mode's cluster, among those that chance does not explain."""
        splits = int((self.significances >= self.noise_ceiling).sum())
        return self.tables([splits])[0] if splits else np.zeros(len(self.shares), np.int64)

    @cached_property
    def sure_entropy(self) -> float:
        return self.entropy(self.sure_table) if self.sure_table.any() else 0.0

    def tables(self, splits: list[int]) -> Indices:
        """For each rising number of modes kept beside the highest, the cluster of each mode."""
        tables = [table := self.table_without(self.ranks[splits[-1] :])]
        sides = self.sketch.sides[self.ranks]
        for fewer, more in reversed(list(pairwise(splits))):
            for a, b in sides[fewer:more].tolist():
                table = np.where(table == table[a], table[b], table)
            tables.append(table)
        return np.array(tables[::-1])

    def table_without(self, modes: Indices) -> Indices:
        """The cluster of each mode once these are merged."""
        merged = np.zeros(len(self.shares), bool)
        merged[modes] = True
        return cluster_table(self.sketch.sides, ~merged, merged)

    def entropy(self, table: Indices) -> float:
        return float(entr(np.bincount(table, self.shares)).sum())


def descend(
    view: View, counts: Floats, copies: float, steps: Floats, least_modes: int
) -> list[Rung]:
    """From a kernel that covers much of the sample down to one that hardly covers a neighbour."""
    n, d = view.points.shape
    probes, spread = (view.points[:: 1 + n // most].copy() for most in (200, 2000))
    radii = compiled.enclosing_radii(compiled.KDTree(spread), probes, len(spread) // 2 + 1)
    finest = FINEST_ON_A_GRID * (steps / view.units).max()
    width = max(WIDEST * np.median(radii), finest)
    rungs: list[Rung] = []
    while len(rungs) < MOST_RUNGS and width >= finest:
        rungs.append(rung := Rung(view, width, counts, copies))
        sparse = rung.distinct_count < (LEAST_COUNT if n > FEW_ROWS else 1 + 1e-9)
        enough = rung.firm_modes >= least_modes or len(rung.shares) == n
        if enough and (sparse or (n > MANY_POINTS and _exhausted(rungs))):
            break
        width /= 2 ** (1 / 3 if d <= 3 else 1 / 4)
    return rungs


def _exhausted(rungs: list[Rung]) -> bool:
    """Whether finer rungs would be dear, and the last ones have shown nothing new."""
    last = rungs[-1]
    if last.sketch.n_nodes > MOST_NODES:
        patience = 1
    elif last.sketch.n_nodes > MANY_NODES and max(rung.sure_entropy for rung in rungs):
        patience = 3
    else:
        return False
    earlier = rungs[max(len(rungs) - 1 - patience, 0)]
    labels = np.array([rung.sure_table[rung.compared_basins] for rung in (earlier, last)])
    return last.sure_entropy <= 0.9 * earlier.sure_entropy or rand_indices(labels)[0, 1] > 0.9
