"""Each row's basin, and the labels and landmarks that follow from it."""

from functools import partial
from typing import Any

import numpy as np

from fastms._types import Floats, Indices
from fastms.core import compiled
from fastms.data.sample import Sample
from fastms.data.source import Source, joined
from fastms.densities.standard import StandardDensity
from fastms.engines.local_scale import LocalScale
from fastms.modes.assignment import Labeller, looked_up
from fastms.tree.landmarks import BasinPoints, choose_landmarks, thinned


class Membership:
    """`basins` is lazy for a Dask array, and then needs its `labeller`. `sizes` are their weights.

    A pickle keeps no lazy basins, and no `source` of standard rows that is not in memory.
    """

    def __init__(
        self,
        basins: Any,
        sizes: Floats,
        source: Source | None,
        labeller: Labeller | None = None,
        landmarks: tuple | None = None,
    ) -> None:
        self.basins, self.sizes, self.source = basins, sizes, source
        self._in_memory = isinstance(basins, np.ndarray)
        self._labeller = partial(looked_up, basins) if self._in_memory or not labeller else labeller
        self._landmarks = BasinPoints(*landmarks) if landmarks else None
        self._log_density: Any = None

    def landmarks(self, density: StandardDensity) -> BasinPoints:
        if not self._landmarks:
            assert self.source
            grid = density.detail / 2, density.local_scale
            of_block = partial(_landmarks, self._labeller, *grid)
            self._landmarks = self.source.reduce(of_block, partial(_add_landmarks, *grid))
        return self._landmarks

    def labels(self, table: Indices) -> Any:
        if self.basins is None:
            raise ValueError(
                "This model was fitted on a Dask array and stored without its labels. Label the "
                "rows with predict, or fit again to cut the tree another way."
            )
        return (self.source.relabel if self.source else compiled.relabel)(table, self.basins)

    def labels_above(self, density: StandardDensity, table: Indices, log_level: float) -> Any:
        """−1 for the rows at which the density, in the user's coordinates, is lower."""
        if self.source is None:
            raise ValueError(
                "level_set needs the rows, and this model was stored without them. Fit it again."
            )
        if self._log_density is None:
            self._log_density = self.source.per_row(partial(_log_density, density), np.float64)
        # Not `np.where`, which Dask's arrays lack under query planning.
        return (self.labels(table) + 1) * (self._log_density >= log_level) - 1

    @property
    def stored_basins(self) -> Indices | None:
        return self.basins if self._in_memory else None


def _log_density(density: StandardDensity, block: Sample) -> Floats:
    return density.evaluate(block.points, 0).log_density - density.frame.log_volume


def _landmarks(
    labeller: Labeller, cell: float, local_scale: LocalScale, block: Sample
) -> BasinPoints:
    return choose_landmarks(block, labeller(block), cell, local_scale)


def _add_landmarks(cell: float, local_scale: LocalScale, parts: list[BasinPoints]) -> BasinPoints:
    return thinned(joined(parts), cell, local_scale)
