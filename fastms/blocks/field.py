"""The kernel estimate of a dataset in blocks."""

from typing import Any

from fastms._types import Floats
from fastms.blocks.dataset import Dataset
from fastms.blocks.rows import BlockRows, OutlinedRows, Standardiser
from fastms.densities import costs
from fastms.densities.field import KernelField, frame_for, weight_unit
from fastms.densities.frame import Frame
from fastms.densities.kernels import kernel_named


class BlockField(KernelField):
    """Pickled, it keeps its lattice and refers to its source: that is how it travels to a task.

    An estimator stores `__getstate__()` instead, which needs no source.
    """

    rows: BlockRows

    def __reduce__(self) -> tuple[Any, ...]:
        return _revived, (vars(self),)

    @property
    def points(self) -> Floats:
        """Enough of the rows to find every mode from."""
        if not self.rows.lattice:
            raise TypeError(
                "This needs the rows of the density in memory, but it was fitted on a Dask array "
                "or a memory map. Fit it on np.array(X) if that fits."
            )
        return self.rows.stand_ins.points

    def outlined(self) -> KernelField:
        """The same lattice, for searches that leave it too often to read every block each time."""
        rows = self.rows
        if not rows.lattice or rows.n <= costs.PROBE_ROWS:
            return self
        field = KernelField.__new__(KernelField)
        vars(field).update(vars(self), rows=OutlinedRows(rows))
        return field


def _revived(state: dict[str, Any]) -> BlockField:
    field = BlockField.__new__(BlockField)
    vars(field).update(state)
    return field


def fit_field(
    dataset: Dataset, bandwidth: float | Floats, kernel_name: str, exact: bool
) -> tuple[Frame, BlockField]:
    """The estimate at a checked bandwidth. If it takes the lattice, this builds it."""
    counted = dataset.probe[dataset.probe_weights > 0]
    frame = frame_for(counted if len(counted) else dataset.pivot[None], bandwidth)
    unit = weight_unit(dataset.tally.lightest, dataset.tally.heaviest)
    rows = BlockRows(dataset, Standardiser(frame, unit))
    field = BlockField(rows, unit / dataset.count_weight, kernel_named(kernel_name), bool(exact))
    rows.set_lattice(field.lattice_for(costs.SWEEPS_A_CLIMB * rows.n))
    return frame, field
