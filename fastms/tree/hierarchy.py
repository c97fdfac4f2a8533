"""The cluster tree: how the components of {f ≥ t} join as the level t falls.

Row i of every array is mode i, highest first. The tree is built once; a cut only looks it up.
"""

from functools import cached_property
from typing import Any

import numpy as np

from fastms._stored import Stored
from fastms._types import Floats, Indices, Mask
from fastms._warnings import warn
from fastms.core import compiled, threads
from fastms.data.source import HeldSource
from fastms.densities.standard import StandardDensity
from fastms.densities.stored import restored_density
from fastms.tree.cuts import Cut, check_cut, cluster_table, without_small_clusters
from fastms.tree.membership import Membership
from fastms.tree.merges import Merges, linkage, merge_by_height
from fastms.tree.polygons import ClusterPolygon, outlines
from fastms.tree.saddles import highest_saddles
from fastms.tree.significance import significances


class ClusterTree(Stored):
    """Modes, and the saddles at which they merge. Made by `cluster_tree` or read from `tree_`.

    Attributes
    ----------
    modes, saddles : ndarray of shape (m, d)
        Each mode, highest first, and the highest saddle from it towards a higher one. A root's
        saddle is NaN.
    heights, saddle_heights, log_heights, log_saddle_heights : ndarray of shape (m,)
        The density there. A root's saddle height is 0. In high dimensions use the logarithms.
    parents : ndarray of shape (m,)
        The highest mode of the component that each mode joins, or −1 for a root.
    sizes : ndarray of shape (m,)
        The weight of each mode's own basin.
    prominences : ndarray of shape (m,)
        (height − saddle height) / the highest height.
    significances : ndarray of shape (m,)
        By how many standard errors each mode of a kernel estimate tops its saddle.
    ranking : ndarray of shape (m,)
        The rows, most prominent first: `cut(n_clusters=k)` keeps the first k. The tree of the
        default rule has one mode for each cluster, and ranks them by significance.
    basins : ndarray of shape (n,)
        The mode to which each point climbs, or −1 where the density is 0 and for noise.

    References
    ----------
    Arias-Castro and Qiao, Moving Up the Cluster Tree with the Gradient Flow.

    Chazal, Guibas, Oudot and Skraba (2013), Persistence-Based Clustering in Riemannian Manifolds.
    Their method, ToMATo, merges modes by prominence on a neighbour graph.
    """

    _private = (
        *("_density", "_standard_modes", "_membership", "_merges", "_n_jobs"),
        *("_ranked_sides", "_model_cut"),
    )
    _ranked_sides: Indices | None = None  # as in `Merges`, where `_rank_by` has set another order
    _model_cut: tuple[Cut, Indices] | None = None  # and its table, if a model owns this tree

    def __init__(
        self,
        density: StandardDensity,
        modes: Floats,
        membership: Membership,
        n_jobs: int | None,
        merges: Merges | None = None,
    ) -> None:
        self._density, self._standard_modes, self._membership = density, modes, membership
        self.basins, self.sizes, self._n_jobs = membership.basins, membership.sizes, n_jobs
        frame = density.frame
        log_heights = density.rough().evaluate(modes, 0).log_density if len(modes) else np.empty(0)
        if merges is None:
            saddles = highest_saddles(density, modes, log_heights, membership.landmarks(density))
            merges = merge_by_height(saddles, log_heights)
        self._merges = merges
        self.modes = frame.points(modes)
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
        top = self.log_heights.max(initial=-np.inf)
        return np.exp(self.log_heights - top) - np.exp(self.log_saddle_heights - top)

    @cached_property
    def ranking(self) -> Indices:
        return self._by_prominence()

    def _by_prominence(self) -> Indices:
        # On logarithms, as the prominence of a low mode may underflow.
        # A saddle of the default rule may be level with its mode, to within rounding.
        falls = np.minimum(self.log_saddle_heights - self.log_heights, 0)
        with np.errstate(divide="ignore"):
            drops = np.log(-np.expm1(falls))
        return np.argsort(-(self.log_heights + drops).round(9), kind="stable")

    @cached_property
    def significances(self) -> Floats:
        with threads.limit(self._n_jobs):
            density, modes = self._density.rough(), self._standard_modes
            scales = density.kernel_scales(modes)
            return significances(density.log_counts, modes, self._merges, scales, density.frame)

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
        level, log_level : float, default=None
            Merge basins whose modes share a component of {f ≥ level}. A basin whose mode is
            lower is noise (Arias-Castro and Qiao, Moving Up the Cluster Tree, section 5).
        n_clusters : int, default=None
            Keep this many of the most prominent modes.
        prominence, significance : float, default=None
            Keep the modes that have at least this much.
        min_cluster_size : float, default=None
            After the cut, clusters of less weight become noise.

        Returns
        -------
        ndarray of shape (n,)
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
            return self._membership.labels(self._cut_table(cut))

    def level_set(self, level: float | None = None, *, log_level: float | None = None) -> Indices:
        """Hartigan's clusters: each point's component of {f ≥ level}, or −1 below the level.

        Parameters
        ----------
        level, log_level : float, default=None
            The value of f, or its logarithm. Give one of them.

        Returns
        -------
        ndarray of shape (n,)
        """
        cut = check_cut(level=level, log_level=log_level)
        if cut.by is None:
            raise ValueError("level_set needs a level or a log_level.")
        with threads.limit(self._n_jobs):
            return self._membership.labels_above(self._density, self._cut_table(cut), cut.value)

    def polygons(
        self, level: float | None = None, *, log_level: float | None = None
    ) -> list[ClusterPolygon]:
        """In two dimensions, the outline of each cluster of `level_set`, in the order of labels.

        Parameters
        ----------
        level, log_level : float, default=None
            The value of f, or its logarithm. Give one of them.

        Returns
        -------
        list of ClusterPolygon
            In the coordinates of the fit. GeoPandas and GeoJSON read them as features.
        """
        cut = check_cut(level=level, log_level=log_level)
        if cut.by is None:
            raise ValueError("polygons needs a level or a log_level.")
        with threads.limit(self._n_jobs):
            density, table = self._density.rough(), self._cut_table(cut)
            return outlines(density, self._standard_modes, table, self.log_heights, cut.value)

    def to_linkage(self) -> Floats:
        """SciPy's linkage of the modes, at distance 1 − saddle height / the highest height.

        Returns
        -------
        ndarray of shape (m − 1, 4)
            A tree of one mode has none, and raises a `ValueError`.
        """
        if len(self.modes) < 2:
            raise ValueError(
                f"A linkage needs at least two modes, but this tree has {len(self.modes)}. A "
                "smaller bandwidth gives more."
            )
        return linkage(self._merges, self.log_heights.max() + self._density.frame.log_volume)

    def _rank_by(self, links: Indices, significances: Floats, least_of_root: float) -> None:
        """Cuts by number and by significance then merge along these links, the weakest first."""
        m = len(self.modes)
        ending = compiled.join_pairs(links, m)[0][:, 1]
        self.ranking = np.append(0, ending[::-1])
        self.significances = np.full(m, significances.max(initial=least_of_root))
        self._ranked_sides = np.zeros((m, 2), np.int64)
        self.significances[ending], self._ranked_sides[ending] = significances, links

    def _cut_table(self, cut: Cut) -> Indices:
        """The cluster of each mode under a checked cut."""
        sides = self._merges.sides
        if cut.by in ("n_clusters", "significance") and self._ranked_sides is not None:
            sides = self._ranked_sides
        if cut.by == "log_level":
            merged = self.log_saddle_heights >= cut.value
            kept = self.log_heights >= cut.value
        else:
            kept = self._kept(cut)
            merged = ~kept
        table = cluster_table(sides, kept, merged)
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
                warn(
                    f"n_clusters={cut.value}, but the density has only {len(rows)} modes; all "
                    "are kept. A smaller bandwidth gives more."
                )
            return np.isin(rows, self.ranking[: int(cut.value)])
        return rows >= 0

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        state["attributes"]["basins"] = self._membership.stored_basins
        return state

    def _export(self) -> dict[str, Any]:
        rows = self._membership.source and self._membership.source.held
        return {
            "density": self._density.exported(),
            "standard_modes": self._standard_modes,
            "merges": tuple(self._merges),
            "points": rows and rows.points,
            "n_jobs": self._n_jobs,
            "ranked_sides": self._ranked_sides,
            "model_cut": self._model_cut and (tuple(self._model_cut[0]), self._model_cut[1]),
        }

    def _import(self, model: dict[str, Any]) -> None:
        self._density, self._merges = restored_density(model["density"]), Merges(*model["merges"])
        self._standard_modes, self._n_jobs = model["standard_modes"], model["n_jobs"]
        self._ranked_sides, stored = model.get("ranked_sides"), model.get("model_cut")
        self._model_cut = stored and (Cut(*stored[0]), stored[1])
        source = None if model["points"] is None else HeldSource(model["points"])
        self._membership = Membership(self.basins, self.sizes, source)
