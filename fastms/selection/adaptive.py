"""What the default rule chose, as a value that `bandwidth=` accepts."""

from copy import copy
from typing import Any

import numpy as np

from fastms._stored import Stored
from fastms._types import Floats, Indices
from fastms._validation import check_positive, is_number
from fastms.data.dataset import Dataset
from fastms.data.sample import Sample
from fastms.engines.kernels import Kernel
from fastms.selection.coordinates import Coordinates
from fastms.selection.search import Found
from fastms.selection.strength import Anchors

LIKE_SCALES = 2.0  # clusters whose scales are within this ratio share one
MOST_FILLED_DIMENSIONS = 10  # in which a compact kernel matches the Gaussian's spread


class AdaptiveBandwidth(Stored):
    """A bandwidth for each part of the data, and the clusters that were found with it.

    The rule "auto" gives one. Passed back to `ModalClustering`, it gives the same clusters without
    the search. `np.asarray` gives its typical value, as a number or one number a feature.
    Multiplied by a number, it is a plain bandwidth that varies from place to place, and a fit finds
    the basins of that estimate: fewer for a factor above 1, and more below.

    Attributes
    ----------
    typical : float or ndarray of shape (d,)
    scales : ndarray of shape (k,)
        How many times the typical value each cluster has.
    factor : float
        By which it has been multiplied.
    """

    _private = ("_coordinates", "_anchors", "_links", "_n_landmarks")

    def __init__(self, found: Found, kernel: Kernel) -> None:
        self._coordinates, self._anchors = found.coordinates, found.anchors
        (labels, links, significances), marks = found.partition, found.landmarks
        self._links = labels[links], marks.rows.points[links], significances
        self._n_landmarks = found.size
        width = float(np.exp(np.average(np.log(found.scales)[labels], weights=marks.weights)))
        self.scales, self.factor = found.scales / width, 1.0
        if self.scales.max() < LIKE_SCALES * self.scales.min():
            self.scales = np.ones(len(self.scales))
        units = found.coordinates.finite_units
        width /= kernel.deviation(min(len(units), MOST_FILLED_DIMENSIONS))
        self.typical: Any = width * (units if np.ptp(units) else float(units[0]))

    def __repr__(self) -> str:
        low, high = self.scales.min(), self.scales.max()
        spread = f", from {low:.3g} to {high:.3g} times that" if low < high else ""
        typical = np.array2string(np.asarray(self.typical), precision=4, threshold=6)
        return f"<AdaptiveBandwidth: {typical}{spread}, for {len(self.scales):,} clusters>"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.typical, dtype)

    def __float__(self) -> float:
        return float(np.exp(np.log(self.typical).mean()) if np.ndim(self.typical) else self.typical)

    def __mul__(self, factor: Any) -> AdaptiveBandwidth:
        if not is_number(factor):
            return NotImplemented
        other, factor = copy(self), check_positive("A bandwidth's factor", factor)
        other.typical, other.factor = self.typical * factor, self.factor * factor
        return other

    __rmul__ = __mul__
    __array_priority__ = 1  # so that a NumPy number on the left defers to `__rmul__`

    def __truediv__(self, divisor: Any) -> AdaptiveBandwidth:
        return self * (1 / check_positive("A bandwidth's divisor", divisor))

    def _labels(self, X: np.ndarray, with_noise: bool = False) -> Indices:
        return self._anchors.assign(self._coordinates.of(X), with_noise)

    def _scaled(self, dataset: Dataset) -> Dataset:
        """The same rows, each with the scale of its cluster. Scales that were given count instead."""
        if not np.ptp(self.scales) or dataset.probe.scales is not None:
            return dataset
        return Dataset(dataset.source.transformed(self._with_scales))

    def _with_scales(self, block: Sample) -> Sample:
        return block.with_scales(self.scales[self._labels(block.points)])

    def _reordered(self, order: Indices) -> AdaptiveBandwidth:
        other, table, anchors = copy(self), np.argsort(order), self._anchors.exported()
        anchors |= {"labels": table[anchors["labels"]]}
        other._anchors = Anchors(**anchors | {k: anchors[k][order] for k in ("cores", "cutoffs")})
        other.scales, other._links = self.scales[order], (table[self._links[0]], *self._links[1:])
        return other

    def _export(self) -> dict[str, Any]:
        return {
            "coordinates": tuple(self._coordinates),
            "anchors": self._anchors.exported(),
            "links": self._links,
            "n_landmarks": self._n_landmarks,
        }

    def _import(self, model: dict[str, Any]) -> None:
        self._coordinates, self._anchors = (
            Coordinates(*model["coordinates"]),
            Anchors(**model["anchors"]),
        )
        self._links: tuple[Indices, Floats, Floats] = model["links"]
        self._n_landmarks = model["n_landmarks"]
