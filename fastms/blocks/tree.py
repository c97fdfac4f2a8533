"""The cluster tree of rows in blocks. Its cuts label them block by block."""

from typing import Any

import numpy as np

from fastms._types import Floats, Indices
from fastms.blocks.field import BlockField
from fastms.blocks.members import Members, StoredMembers
from fastms.densities.field import KernelField
from fastms.densities.frame import Frame
from fastms.densities.packing import lenient
from fastms.tree import ClusterTree
from fastms.tree.passes import Passes
from fastms.tree.witnesses import Witnesses


class BlockTree(ClusterTree):
    """It is pickled as a plain `ClusterTree` that has no rows."""

    def __init__(
        self,
        frame: Frame,
        field: KernelField,
        standard_modes: Floats,
        members: Members | StoredMembers,
        n_jobs: int | None,
    ) -> None:
        self._members, self.basins, self.sizes = members, members.basins, members.sizes
        searched = field.outlined() if isinstance(field, BlockField) else lenient(field)
        self._full_field, self._points, self._n_jobs = field, None, n_jobs
        self._grow(frame, searched, standard_modes, Witnesses(*members.witnesses))

    def _passes(self, witnesses: Witnesses) -> Passes:
        """They are sought on rough sums. One round of sums corrects those off the lattice."""
        passes = super()._passes(witnesses)
        if self._full_field is self._field or not len(passes.points):
            return passes
        right, rough = (
            field.evaluate(passes.points, 0).log_density
            for field in (self._full_field, self._field)
        )
        log_heights = passes.log_heights + (right - rough)
        order = np.argsort(-log_heights, kind="stable")
        return Passes(passes.modes[order], passes.points[order], log_heights[order])

    def _labels(self, table: Indices) -> Any:
        if isinstance(self._members, StoredMembers):
            return super()._labels(table)
        return self._members.labels(table)

    def _labels_above(self, table: Indices, log_level: float) -> Any:
        if isinstance(self._members, StoredMembers):
            return super()._labels_above(table, log_level)
        return self._members.labels_above(table, log_level + self._frame.log_volume)

    def __reduce__(self) -> tuple[Any, ...]:
        state = self.__getstate__()
        del state["_members"], state["_full_field"]
        state["basins"] = StoredMembers(*self._members.packed()).basins
        return object.__new__, (ClusterTree,), state
