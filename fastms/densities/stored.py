"""From what `StandardDensity.exported` gave, back to the density."""

from typing import Any

from fastms.data.dataset import Dataset, Scan, Tally
from fastms.data.rows import Rows
from fastms.densities.adapter import as_density
from fastms.densities.estimate import KernelEstimate
from fastms.densities.frame import Frame
from fastms.densities.frames import restored_frame
from fastms.densities.mixture import StandardMixture
from fastms.densities.standard import StandardDensity
from fastms.engines.kdtree import KDTreeEngine
from fastms.engines.kernels import kernel_named
from fastms.engines.summary import SummaryEngine


def restored_density(stored: dict[str, Any]) -> StandardDensity:
    if stored["kind"] == "own":
        return as_density(stored["density"]).standardised()
    if stored["kind"] == "mixture":
        return StandardMixture(Frame(*stored["frame"]), stored["mixture"])
    return restored_estimate(stored)


def restored_estimate(stored: dict[str, Any]) -> KernelEstimate:
    frame, kernel, rows = (
        restored_frame(stored["frame"]),
        kernel_named(stored["kernel"]),
        stored["rows"],
    )
    if rows["form"] == "dask":
        from fastms.data.dask_source import DaskSource

        scan = Scan(*rows["scan"])._replace(tally=Tally(*rows["scan"][3]))
        dataset = Dataset(DaskSource(rows["X"], rows["weights"], rows.get("scales")), scan)
        return KernelEstimate.in_frame(dataset, frame, kernel, stored["exact"])
    if rows["form"] == "summary":
        return KernelEstimate(frame, SummaryEngine(rows, frame.folds), stored["count_unit"])
    held = Rows.of(rows["points"], rows["weights"], rows.get("scales"))
    held.folds = frame.folds
    kdtree = KDTreeEngine(held, kernel, stored["exact"])
    return KernelEstimate(frame, kdtree, stored["count_unit"])
