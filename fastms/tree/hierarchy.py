"""The cluster tree: how the components of {f ≥ t} join as the level t falls.

Row i of every array is mode i, highest first. The tree is built once; a cut only looks it up.
"""

import warnings
from functools import cached_property
from typing import Any

import numpy as np

from fastms._stored import Stored
from fastms._types import Floats, Indices, Mask
from fastms.core import compiled, threads
from fastms.densities.field import KernelField
from fastms.densities.frame import Frame
from fastms.densities.groups import group_weights
from fastms.densities.packing import packed_field, unpacked_field
from fastms.densities.protocol import Density
from fastms.tree.cuts import Cut, check_cut, cluster_table, without_small_clusters
from fastms.tree.merges import Merges, linkage, merge_by_height
from fastms.tree.passes import Passes, detail, highest_passes
from fastms.tree.significance import significances
from fastms.tree.witnesses import Witnesses, choose_witnesses


class ClusterTree(Stored):
    """Modes, and the saddles at which they merge. Made by `cluster_tree` or read from `tree_`.

    Attributes
    ----------
    modes, saddles : (m, d) arrays
        Each mode, and the highest pass from it towards a higher one. A root's saddle is NaN.
    heights, saddle_heights, log_heights, log_saddle_heights : (m,) arrays
        The density there. A root's saddle height is 0. In high dimensions use the logarithms.
    parents : (m,) integers
        The highest mode of the component that each mode joins, or −1 for a root.
    sizes : (m,) array
        The weight of each mode's own basin.
    prominences, significances : (m,) arrays
        What the cuts of those names compare with their thresholds.
    basins : (n,) integers
        The mode to which each point climbs, or −1 where the density is 0.
    """

    def __init__(
        self,
        frame: Frame,
        field: Density,
        standard_modes: Floats,
        standard_points: Any,
        basins: Indices,
        weights: Floats | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._points, self.basins, self._n_jobs = standard_points, basins, n_jobs
        self.sizes = group_weights(basins, weights, len(standard_modes))
        witnesses = choose_witnesses(standard_points, basins, weights, detail(field) / 2)
        self._grow(frame, field, standard_modes, witnesses)

    def _grow(
        self, frame: Frame, field: Density, standard_modes: Floats, witnesses: Witnesses
    ) -> None:
        self._frame, self._field, self._standard_modes = frame, field, standard_modes
        m = len(standard_modes)
        log_heights = field.evaluate(standard_modes, 0).log_density if m else np.empty(0)
        self._merges = merge_by_height(self._passes(witnesses), log_heights)
        self.modes = frame.points(standard_modes)
        self.saddles = frame.points(self._merges.saddles)
        self.log_heights = log_heights - frame.log_volume
        self.log_saddle_heights = self._merges.log_saddle_heights - frame.log_volume
        self.parents = self._merges.parents

    def __repr__(self) -> str:
        points = "" if self.basins is None else f", {len(self.basins)} points"
        return f"ClusterTree({len(self.modes)} modes{points})"

    @property
    def heights(self) -> Floats:
        return np.exp(self.log_heights)

    @property
    def saddle_heights(self) -> Floats:
        return np.exp(self.log_saddle_heights)

    @property
    def prominences(self) -> Floats:
        """(height − saddle height) / the highest height."""
        top = self.log_heights.max(initial=-np.inf)
        return np.exp(self.log_heights - top) - np.exp(self.log_saddle_heights - top)

    @cached_property
    def ranking(self) -> Indices:
        """The rows, most prominent first: `cut(n_clusters=k)` keeps the first k."""
        # On logarithms, as the prominence of a low mode may underflow.
        with np.errstate(divide="ignore"):
            drops = np.log(-np.expm1(self.log_saddle_heights - self.log_heights))
        return np.argsort(-(self.log_heights + drops).round(9), kind="stable")

    @cached_property
    def significances(self) -> Floats:
        """By how many standard errors each mode of a kernel estimate tops its saddle."""
        if not isinstance(field := self._field, KernelField):
            raise ValueError(
                "significance measures sampling noise, so it needs a KernelDensity; "
                "cut this tree by level, n_clusters or prominence."
            )
        deviation = field.kernel.deviation(field.n_features_in_)
        with threads.limit(self._n_jobs):
            return significances(field.counts, self._standard_modes, self._merges, deviation)

    def cut(
        self,
        level: float | None = None,
        *,
        log_level: float | None = None,
        n_clusters: int | None = None,
        prominence: float | None = None,
        significance: float | None = None,
        min_cluster_size: float | None = None,
    ) -> Indices:
        """One label a point, −1 for noise. Give at most one criterion; none keeps every basin.

        Parameters
        ----------
        level, log_level : float
            Merge basins whose modes share a component of {f ≥ level}. A basin whose mode is
            lower is noise (Arias-Castro and Qiao, Moving Up the Cluster Tree, section 5).
        n_clusters : int
            Keep this many of the most prominent modes.
        prominence, significance : float
            Keep the modes that have at least this much.
        min_cluster_size : float
            After the cut, clusters of less weight become noise.
        """
        cut = check_cut(
            min_cluster_size,
            level=level,
            log_level=log_level,
            n_clusters=n_clusters,
            prominence=prominence,
            significance=significance,
        )
        with threads.limit(self._n_jobs):
            return self._labels(self._cut_table(cut))

    def level_set(self, level: float | None = None, *, log_level: float | None = None) -> Indices:
        """Hartigan's clusters: each point's component of {f ≥ level}, or −1 below the level."""
        cut = check_cut(level=level, log_level=log_level)
        if cut.by is None:
            raise ValueError("level_set needs a level or a log_level.")
        with threads.limit(self._n_jobs):
            return self._labels_above(self._cut_table(cut), cut.value)

    def to_linkage(self) -> Floats:
        """SciPy's linkage of the modes, at distance 1 − saddle height / the highest height."""
        if len(self.modes) < 2:
            raise ValueError(
                f"A linkage needs at least two modes, but this tree has {len(self.modes)}. A "
                "smaller bandwidth gives more."
            )
        return linkage(self._merges, self.log_heights.max() + self._frame.log_volume)

    def _cut_table(self, cut: Cut) -> Indices:
        """The cluster of each mode under a checked cut."""
        if cut.by == "log_level":
            merged = self.log_saddle_heights >= cut.value
            kept = self.log_heights >= cut.value
        else:
            kept = self._kept(cut)
            merged = ~kept
        table = cluster_table(self._merges.sides, kept, merged)
        return without_small_clusters(table, self.sizes, cut.min_cluster_size)

    def _kept(self, cut: Cut) -> Mask:
        rows = np.arange(len(self.modes))
        if cut.by == "prominence":
            return self.prominences >= cut.value
        if cut.by == "significance":
            # There is always one cluster, however few the points.
            return (self.significances >= cut.value) | (rows == 0)
        if cut.by == "n_clusters":
            if cut.value > len(rows):
                warnings.warn(
                    f"n_clusters={cut.value}, but the density has only {len(rows)} modes; all "
                    "are kept. A smaller bandwidth gives more.",
                    stacklevel=4,
                )
            return np.isin(rows, self.ranking[: int(cut.value)])
        return rows >= 0

    def _passes(self, witnesses: Witnesses) -> Passes:
        return highest_passes(self._field, self._standard_modes, witnesses)

    def _labels(self, table: Indices) -> Indices:
        if self.basins is None:
            raise ValueError(
                "This model was fitted on a Dask array and stored without its labels. Label the "
                "rows with predict, or fit again to cut the tree another way."
            )
        return compiled.relabel(table, self.basins)

    def _labels_above(self, table: Indices, log_level: float) -> Indices:
        if self._points is None:
            raise ValueError(
                "level_set needs the rows, and this model was stored without them. Fit it again."
            )
        return np.where(self._log_density < log_level, -1, self._labels(table))

    @cached_property
    def _log_density(self) -> Floats:
        return self._field.evaluate(self._points, 0).log_density - self._frame.log_volume

    def _pack(self, state: dict[str, Any]) -> None:
        state.pop("_log_density", None)
        state["_merges"] = tuple(self._merges)
        state["_frame"] = self._frame.origin, self._frame.scale
        state["_field"] = packed_field(self._field)

    def _unpack(self, state: dict[str, Any]) -> None:
        state["_frame"], state["_merges"] = Frame(*state["_frame"]), Merges(*state["_merges"])
        state["_field"] = unpacked_field(*state["_field"])
