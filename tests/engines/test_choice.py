"""Which engine the cost model picks."""

import numpy as np

from fastms import KernelDensity


def test_long_climbs_choose_the_lattice_and_short_ones_the_tree():
    rng = np.random.default_rng(0)
    objects = rng.uniform(0, 200, (30, 3)).repeat(600, axis=0) + rng.normal(0, 0.6, (18_000, 3))
    sheet = rng.uniform(0, 1, (18_000, 3)) * [60, 60, 0.5]
    chosen = [KernelDensity(1.0).fit(X).standardised().engine(len(X)) for X in (objects, sheet)]
    assert [engine.lattice is not None for engine in chosen] == [False, True]
