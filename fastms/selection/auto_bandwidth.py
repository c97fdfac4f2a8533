"""What the default rule chose, as a value that `bandwidth=` accepts."""

from copy import copy
from typing import Any

import numpy as np

from fastms._numberlike import NumberLike, plain
from fastms._types import Indices
from fastms._validation import is_number
from fastms.bandwidth.local import LocalBandwidth
from fastms.data.dataset import Dataset
from fastms.data.sample import Sample
from fastms.densities.space import Space
from fastms.densities.spaces import restored_space
from fastms.engines.kernels import Kernel
from fastms.selection.coordinates import Coordinates
from fastms.selection.landmarks import Landmarks
from fastms.selection.search import Found
from fastms.selection.strength import Anchors

LIKE_SCALES = 2.0  # clusters whose scales are within this ratio share one
MOST_FILLED_DIMENSIONS = 10  # in which a compact kernel matches the Gaussian's spread
MOST_ADDED_NOISE = 0.05  # the share of other rows that the clusters may newly leave unexplained


class AutoBandwidth(NumberLike, LocalBandwidth):
    """A bandwidth for each part of the data, and the clusters that were found with it.

    The rule "auto" gives one. Passed back to `ModalClustering`, it gives the same clusters without
    the search. Multiplied by a number above 1, it merges those whose modes the wider kernels
    join. Multiplied by less, or with other rows that its clusters do not describe, it is only a
    bandwidth that varies from place to place, and every basin of that estimate is a cluster.

    In all other arithmetic, under `np.asarray` and in format strings, it is its typical value.

    Attributes
    ----------
    typical : float or ndarray of shape (d,)
    scales : ndarray of shape (k,)
        How many times the typical value each cluster has.
    factor : float
        By which it has been multiplied.
    """

    _private = ("_coordinates", "_anchors", "_links", "_n_landmarks", "_noise_share")

    def __init__(self, found: Found, kernel: Kernel) -> None:
        self._coordinates, self._anchors = found.coordinates, found.anchors
        (labels, links, significances), marks = found.partition, found.landmarks
        self._links = labels[links], marks.rows.points[links], significances
        self._n_landmarks, self._noise_share = found.size, self._unexplained(marks)
        width = float(np.exp(np.average(np.log(found.scales)[labels], weights=marks.weights)))
        self.scales, self.factor = found.scales / width, 1.0
        if self.scales.max() < LIKE_SCALES * self.scales.min():
            self.scales = np.ones(len(self.scales))
        units = found.coordinates.feature_units
        width /= _deviation(kernel, len(units))
        if radius := found.coordinates.space.radius:  # no kernel reaches round a sphere
            width = min(width, radius / units[0] / self.scales.max())
        self.typical: Any = width * (units if np.ptp(units) else float(units[0]))

    def __repr__(self) -> str:
        low, high = self.scales.min(), self.scales.max()
        spread = f", from {low:.3g} to {high:.3g} times that" if low < high else ""
        typical = np.array2string(np.asarray(self.typical), precision=4, threshold=6)
        count = f"{len(self.scales):,} cluster{'s' * (len(self.scales) > 1)}"
        origin = f"for {count}" if self.factor == 1 else f"{self.factor:.3g} × that of {count}"
        return f"<AutoBandwidth: {typical}{spread}, {origin}>"

    def __mul__(self, factor: Any) -> Any:
        if not _is_factor(factor):
            return self.typical * plain(factor)
        other = copy(self)
        other.typical, other.factor = self.typical * float(factor), self.factor * float(factor)
        return other

    __rmul__ = __mul__

    def __truediv__(self, divisor: Any) -> Any:
        return self * (1 / divisor) if _is_factor(divisor) else self.typical / plain(divisor)

    @property
    def _embeds(self) -> bool:
        """Whether the clusters lie in other coordinates than the features, each in some unit."""
        return self._coordinates.axes is not None

    def _check_space(self, space: Space) -> None:
        own = self._coordinates.space
        if own.n_features != space.n_features:
            raise ValueError(
                f"bandwidth was chosen for {own.n_features} features, but X has {space.n_features}."
            )
        if own.metric != space.metric or (own.periods != space.periods).any():
            raise ValueError("bandwidth was chosen for another metric or period. Pass the same.")

    def _gaussian_typical(self, kernel: Kernel) -> Any:
        """The typical value of a Gaussian that is as wide as this kernel."""
        return self.typical * _deviation(kernel, self._coordinates.space.n_features)

    def _unexplained(self, marks: Landmarks) -> float:
        is_noise = self._anchors.assign(marks.points, with_noise=True) < 0
        return float(np.average(is_noise, weights=marks.weights))

    def _describes(self, marks: Landmarks, labels: Indices) -> bool:
        """Whether rows with these landmarks fill every cluster, and few of them lie elsewhere."""
        if len(np.unique(labels)) < len(self.scales):
            return False
        return self._unexplained(marks) <= self._noise_share + MOST_ADDED_NOISE

    def _labels(self, X: np.ndarray, with_noise: bool = False) -> Indices:
        return self._anchors.assign(self._coordinates.of(X), with_noise)

    def _applied(self, dataset: Dataset) -> Dataset:
        if not np.ptp(self.scales):
            return dataset
        return Dataset(dataset.source.transformed(self._with_scales))

    def _with_scales(self, block: Sample) -> Sample:
        return block.with_scales(block.all_scales() * self.scales[self._labels(block.points)])

    def _reordered(self, order: Indices) -> AutoBandwidth:
        other, table, anchors = copy(self), np.argsort(order), self._anchors.exported()
        anchors |= {"labels": table[anchors["labels"]]}
        other._anchors = Anchors(**anchors | {k: anchors[k][order] for k in ("cores", "cutoffs")})
        other.scales, other._links = self.scales[order], (table[self._links[0]], *self._links[1:])
        return other

    def _export(self) -> dict[str, Any]:
        return {
            "coordinates": self._coordinates[:3],
            "space": self._coordinates.space.exported(),
            "anchors": self._anchors.exported(),
            "links": self._links,
            "n_landmarks": self._n_landmarks,
            "noise_share": self._noise_share,
        }

    def _import(self, model: dict[str, Any]) -> None:
        origin, units, axes = model["coordinates"]
        self._coordinates = Coordinates(origin, units, axes, restored_space(*model["space"]))
        self._anchors = Anchors(**model["anchors"])
        self._links = model["links"]
        self._n_landmarks, self._noise_share = model["n_landmarks"], model["noise_share"]


def _is_factor(value: Any) -> bool:
    return is_number(value) and 0 < value < np.inf


def _deviation(kernel: Kernel, d: int) -> float:
    return kernel.deviation(min(d, MOST_FILLED_DIMENSIONS))
