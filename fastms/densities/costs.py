"""The cost model that chooses between the lattice and the tree, and the tolerances of both.

Times are nanoseconds on one core with AVX-512. Only their ratios matter, and no choice here reads
a clock or the thread count.
"""

from typing import NamedTuple

import numpy as np

from fastms._types import Floats
from fastms.core import compiled

# The share of a sum that the tree may drop. From 1e-6 up it may also work in float32.
EXACT_TOLERANCE = 1e-14
VALUE_TOLERANCE = 2e-5
STEP_TOLERANCE = 3e-3

# A small problem takes the direct float64 sum.
SMALL_ROWS = 2048
SMALL_PAIRS = 2**24
SMALL_CLIMB_ROWS = 256

PROBE_ROWS = 4096
CROWDED_WINDOW = 2000  # rows, from which flat windows beat the tile for the Epanechnikov kernel
SWEEPS_A_CLIMB = 12
LEAST_CLIMBS_A_CELL = 0.25

TREE_QUERY = 200
TREE_PAIR = 0.4
LATTICE_START = 4e5
# By dimension.
SPREAD_ROW = {1: 4, 2: 8, 3: 45}
SMOOTH_BRICK = {1: 1e3, 2: 2e4, 3: 8e5}
BRICKS_IN_REACH = {1: 2.2, 2: 4, 3: 6}
LEAST_LATTICE_BYTES = 2**27
MOST_LATTICE_BYTES = 2**30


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
        allowed = min(LEAST_LATTICE_BYTES + 8 * self.n * self.d, MOST_LATTICE_BYTES)
        return allowed // (8 * self.brick_nodes)

    def favours_lattice(self, n_queries: int) -> bool:
        """A field is asked again and again, so even one query counts as several sweeps."""
        lattice = LATTICE_START + self.n * SPREAD_ROW[self.d] + self.bricks * SMOOTH_BRICK[self.d]
        tree = max(n_queries, 4 * self.n) * (TREE_QUERY + TREE_PAIR * self.neighbours)
        return lattice < tree and self.bricks <= self.most_bricks

    def slabs(self, n_rows: int) -> int:
        """Into how many lattices to spread these rows: each must be worth adding to the rest."""
        worth = n_rows * SPREAD_ROW[self.d] / (30 * self.bricks * self.brick_nodes + 3e5)
        return 2 ** int(np.clip(np.log2(worth), 1, 5))


def survey(probe: Floats, n: int) -> Survey:
    m, d = probe.shape
    width = compiled.BRICK_CELLS / compiled.CELLS_PER_BANDWIDTH
    counts = np.bincount(compiled.group_rows(np.floor(probe / width))[1])
    # A brick that the probe met once stands for others that it missed.
    once, twice = np.count_nonzero(counts == 1), np.count_nonzero(counts == 2)
    missed = min(once * (once - 1) / (2 * twice + 2), once * (n / m - 1))
    shared = (counts * (counts - 1)).sum() / max(m * (m - 1), 1)
    return Survey(n, d, len(counts) + missed, n * min(1.0, shared * BRICKS_IN_REACH[d]))


def probe_rows(n: int) -> np.ndarray:
    """Up to PROBE_ROWS rows, spread over all of them with no period."""
    if n <= PROBE_ROWS:
        return np.arange(n)
    places = np.arange(PROBE_ROWS)
    return ((places + places * 0.6180339887 % 1) * (n / PROBE_ROWS)).astype(np.int64)
