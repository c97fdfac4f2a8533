"""The outline of each component of {f ≥ level}, in two dimensions.

Each cluster gets a grid of its own, through its modes, which grows until it holds the cluster. So
a small cluster is drawn as finely as a large one. A periodic axis runs on past the end of its
period, and the outline is cut there, as GeoJSON asks for the date line.
"""

from itertools import pairwise, product
from typing import Any

import numpy as np
from contourpy import contour_generator
from scipy import ndimage

from fastms._stored import Stored
from fastms._types import Floats, Indices, Mask
from fastms.core import compiled, tuning
from fastms.densities.grid import grid_points, kernel_widths
from fastms.densities.standard import StandardDensity
from fastms.modes import find_basins
from fastms.modes.graphs import components

NODES_A_WIDTH, LEAST_NODES = 4, 48
FIRST_REACH = 2.0  # in bandwidths, beyond the modes
MOST_ROUNDS = 64
CLEARLY_ABOVE = 0.05  # in log f: several times the dip that can lie between two nodes
DEEPEST = 30.0  # below the level, in log f, so that a density of 0 can be interpolated


class ClusterPolygon(Stored):
    """The outline of one cluster, from `ClusterTree.polygons`.

    `__geo_interface__` gives it as a GeoJSON feature, with the label and the level as properties.

    Attributes
    ----------
    label : int
        The cluster's label in `level_set`.
    level : float
    parts : list of list of ndarray
        Each part is a list of closed (m, 2) rings: its exterior, anticlockwise, and then its
        holes, clockwise. There are several parts where a period's end cuts the cluster.
    """

    def __init__(self, label: int, level: float, parts: list[list[Floats]]) -> None:
        self.label, self.level, self.parts = label, level, parts

    def __repr__(self) -> str:
        holes = sum(len(rings) - 1 for rings in self.parts)
        return f"ClusterPolygon(label={self.label}, {len(self.parts)} part(s), {holes} hole(s))"

    @property
    def __geo_interface__(self) -> dict[str, Any]:
        parts: list[Any] = [[ring.tolist() for ring in rings] for rings in self.parts]
        geometry = {"type": "MultiPolygon", "coordinates": parts}
        if len(parts) == 1:
            geometry = {"type": "Polygon", "coordinates": parts[0]}
        properties = {"label": self.label, "level": self.level}
        return {"type": "Feature", "geometry": geometry, "properties": properties}


def outlines(
    density: StandardDensity, modes: Floats, table: Indices, log_heights: Floats, log_level: float
) -> list[ClusterPolygon]:
    """`table` gives the cluster of each standard mode. Heights are the user's."""
    space = density.frame.space
    if space.n_features != 2 or space.dimension != 2:
        raise ValueError(
            f"Polygons need two features that span a surface, but this tree has {space.n_features} "
            f"with metric={space.metric!r}."
        )
    if log_level == -np.inf:
        raise ValueError("Polygons need a level above 0.")
    surface = _Surface(density, modes, np.where(log_heights >= log_level, table, -1), log_level)
    level = float(np.exp(log_level))
    return [ClusterPolygon(k, level, surface.parts(k)) for k in range(table.max(initial=-1) + 1)]


class _Surface:
    def __init__(
        self, density: StandardDensity, modes: Floats, table: Indices, log_level: float
    ) -> None:
        self.density, self.frame, self.space = density, density.frame, density.frame.space
        self.table, self.log_level = table, log_level
        self.modes, self.peaks = modes, self.frame.points(modes)
        scales = density.local_scale(modes)[:, None] * density.detail
        self.widths = kernel_widths(self.frame, self.peaks) * scales

    def parts(self, label: int) -> list[list[Floats]]:
        own = np.flatnonzero(self.table == label)
        peaks, widths = self._beside(self.peaks[own], self.peaks[own[0]]), self.widths[own].min(0)
        margin = FIRST_REACH * widths
        box = np.column_stack([peaks.min(axis=0) - margin, peaks.max(axis=0) + margin])
        for _ in range(MOST_ROUNDS):
            box, closed = self._fitted(box)
            peaks = self._beside(peaks, box.mean(axis=1))
            axes = [self._axis(j, box[j], widths[j], peaks[:, j]) for j in range(2)]
            heights = self._heights(axes)
            inside = self._connected(heights >= 0, _nodes(axes, peaks), closed)
            spans = np.array([np.flatnonzero(inside.any(axis=1 - j))[[0, -1]] for j in range(2)])
            sizes = np.array(heights.shape)
            touched = (spans == np.column_stack([[0, 0], sizes - 1])) & ~closed
            if touched.any():
                box += touched * np.ptp(box, axis=1)[:, None] * [-1, 1]
            elif (np.ptp(spans, axis=1) < LEAST_NODES // 4).all() and (
                np.ptp(box, axis=1) > 1e-4 * widths
            ).all():
                around = np.add(spans, [-2, 2]).clip(0, sizes[:, None] - 1)
                box = np.array([axes[j][around[j]] for j in range(2)])
            else:
                break
        else:
            raise ValueError("The level is so low that a cluster has no end. Raise it.")
        inside &= ~self._foreign(axes, inside, heights, label)
        heights[inside] = heights[inside].clip(1e-12)
        heights[~inside] = -np.abs(heights[~inside]) - 1e-12
        return self._traced(axes, heights)

    def _beside(self, points: Floats, centre: Floats) -> Floats:
        """Moved by whole periods to lie nearest to the centre."""
        periods = self.space.periods
        return points - periods * np.rint((points - centre) / np.where(periods, periods, np.inf))

    def _fitted(self, box: Floats) -> tuple[Floats, Mask]:
        """The box within the bounds and one period, and which of its sides cannot move out."""
        limits, periods = self.space.limits, self.space.periods
        whole = (periods > 0) & (np.ptp(box, axis=1) >= periods)
        box = np.where(periods[:, None] > 0, box, box.clip(limits[:, :1], limits[:, 1:]))
        box[whole] = limits[whole]
        return box, np.where(periods[:, None] > 0, whole[:, None], box == limits)

    def _axis(self, j: int, ends: Floats, width: float, peaks: Floats) -> Floats:
        count = np.clip(NODES_A_WIDTH * np.ptp(ends) / width, LEAST_NODES, tuning.OUTLINE_NODES)
        seams = self.space.limits[j, 0] + self.space.periods[j] * np.arange(-1, 3)
        marks = np.append(peaks[:8], seams if self.space.periods[j] else [])
        marks = marks[(marks > ends[0]) & (marks < ends[1])]
        return np.union1d(np.linspace(ends[0], ends[1], int(count)), marks)

    def _standard(self, points: Floats) -> Floats:
        return self.frame.to_standard(self.space.within_limits(points))

    def _heights(self, axes: list[Floats]) -> Floats:
        """log f less the log level, at each node."""
        log_level = self.log_level + self.frame.log_volume
        logs = self.density.log_heights(self._standard(grid_points(axes)), log_level)
        return (logs - log_level).clip(-DEEPEST).reshape(len(axes[0]), -1)

    def _connected(self, above: Mask, seeds: tuple[Indices, ...], closed: Mask) -> Mask:
        above[tuple(nodes[0] for nodes in seeds)] = True  # the top mode, whatever the rounding
        pieces, count = ndimage.label(above, np.ones((3, 3)))
        links = [np.empty((0, 2), np.int64)]
        for j in np.flatnonzero(closed[:, 0] & (self.space.periods > 0)):
            links.append(np.moveaxis(pieces.take([0, -1], axis=j), j, 1))
        pairs = np.vstack(links)
        groups = components(pairs[pairs.all(axis=1)], count + 1)[pieces]
        return above & np.isin(groups, groups[seeds])

    def _foreign(self, axes: list[Floats], inside: Mask, heights: Floats, label: int) -> Mask:
        """The nodes of other clusters, if the grid has stepped over the valley before one."""
        box, foreign = np.array([axis[[0, -1]] for axis in axes]), np.zeros_like(inside)
        others = self.peaks[(self.table >= 0) & (self.table != label)]
        others = self._beside(others, box.mean(axis=1))
        others = others[((others >= box[:, 0]) & (others <= box[:, 1])).all(axis=1)]
        if inside[_nodes(axes, others)].any():
            # No valley hides between nodes well above the level, so one climbs for its whole core.
            cores, count = ndimage.label(heights >= CLEARLY_ABOVE)
            groups = np.where(cores, cores, count + 1 + np.arange(cores.size).reshape(cores.shape))
            _, firsts, places = np.unique(groups[inside], return_index=True, return_inverse=True)
            starts = grid_points(axes)[inside.ravel()][firsts]
            found = find_basins(self.density, self._standard(starts))
            known = compiled.KDTree(self.frame.embed(self.modes))
            clusters = self.table[compiled.nearest(known, self.frame.embed(found.modes))[0]]
            foreign[inside] = np.append((clusters >= 0) & (clusters != label), False)[
                found.labels[places]
            ]
        return foreign

    def _traced(self, axes: list[Floats], heights: Floats) -> list[list[Floats]]:
        parts = []
        for (across, x), (up, y) in product(*(self._runs(j, axes[j]) for j in range(2))):
            traced = contour_generator(x, y, heights[across, up].T, fill_type="OuterOffset")
            for points, offsets in zip(*traced.filled(0, np.inf), strict=True):
                parts.append(np.split(points, offsets[1:-1]))
        return parts

    def _runs(self, j: int, axis: Floats) -> list[tuple[slice, Floats]]:
        """The nodes in each period, and their coordinates in the period of the results."""
        if not (period := self.space.periods[j]):
            return [(slice(None), axis)]
        low, high = self.space.limits[j]
        turns = np.floor(((axis[:-1] + axis[1:]) / 2 - low) / period)
        cuts = [0, *(1 + np.flatnonzero(np.diff(turns))), len(turns)]
        return [
            (slice(a, b + 1), (axis[a : b + 1] - turns[a] * period).clip(low, high))
            for a, b in pairwise(cuts)
        ]


def _nodes(axes: list[Floats], points: Floats) -> tuple[Indices, ...]:
    """The nearest node to each point."""
    middles = [(axis[:-1] + axis[1:]) / 2 for axis in axes]
    return tuple(np.searchsorted(middles[j], points[:, j]) for j in range(2))
