"""The cost model that compares the lattice with the k-d tree. Its constants are in `tuning`."""

from typing import NamedTuple

import numpy as np

from fastms._types import Floats
from fastms.core import compiled, tuning


class Survey(NamedTuple):
    """What a few of the rows say about all n of them."""

    n: int
    d: int
    bricks: float  # that hold a row
    neighbours: float  # of a row, that a tree would visit

    @property
    def brick_nodes(self) -> int:
        return compiled.BRICK_SIDE**self.d

    @property
    def most_bricks(self) -> int:
        allowed = min(tuning.LEAST_LATTICE_BYTES + 8 * self.n * self.d, tuning.MOST_LATTICE_BYTES)
        return allowed // (8 * self.brick_nodes)

    def favours_lattice(self, n_queries: int, n_filters: int = 1, smoothings: float = 1) -> bool:
        """With scales, the bricks are smoothed `smoothings` times over, by `n_filters` filters."""
        lattice = (
            tuning.LATTICE_START * n_filters
            + self.n * tuning.SPREAD_ROW[self.d]
            + self.bricks * tuning.SMOOTH_BRICK[self.d] * smoothings
        )
        tree = n_queries * (tuning.TREE_QUERY + tuning.TREE_PAIR * self.neighbours)
        return lattice < tree and self.bricks <= self.most_bricks

    def is_thin_for(self, n_climbs: int) -> bool:
        """Whether the lattice is large, and has too few climbs a brick to repay labelling cells."""
        large = max(tuning.MANY_BRICKS, n_climbs / tuning.LEAST_CLIMBS_A_BRICK)
        return self.bricks >= min(
            large, max(tuning.SOME_BRICKS, n_climbs / tuning.FEW_CLIMBS_A_BRICK)
        )

    def slabs(self, n_rows: int) -> int:
        """Into how many lattices to spread these rows: each must be worth adding to the rest."""
        worth = n_rows * tuning.SPREAD_ROW[self.d] / (30 * self.bricks * self.brick_nodes + 3e5)
        return 2 ** int(np.clip(np.log2(worth), 1, 5))


def survey(probe: Floats, n: int) -> Survey:
    m, d = probe.shape
    width = compiled.BRICK_CELLS / compiled.CELLS_PER_BANDWIDTH
    counts = np.bincount(compiled.group_rows(np.floor(probe / width))[1])
    # A brick that the probe met once stands for others that it missed.
    once, twice = np.count_nonzero(counts == 1), np.count_nonzero(counts == 2)
    missed = min(once * (once - 1) / (2 * twice + 2), once * (n / m - 1))
    shared = (counts * (counts - 1)).sum() / max(m * (m - 1), 1)
    return Survey(n, d, len(counts) + missed, n * min(1.0, shared * tuning.BRICKS_IN_REACH[d]))
