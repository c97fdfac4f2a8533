"""The default rule's clusters of a dataset: from a search, or from the bandwidth that one gave."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastms._types import Indices
from fastms.data.dataset import Dataset
from fastms.data.sample import Sample
from fastms.data.source import HeldSource, Source
from fastms.densities.space import Space
from fastms.engines.kernels import Kernel
from fastms.selection.auto_bandwidth import AutoBandwidth
from fastms.selection.calibration import SIGNIFICANCE
from fastms.selection.landmarks import Landmarks
from fastms.selection.linked import Request
from fastms.selection.search import search
from fastms.tree.cuts import Cut

FARTHEST = 1e145  # in the coordinates, which clip at 1e150
LIGHTEST, HEAVIEST = 1e-60, 1e30  # counts, whose squares and ratios the rule takes


class Choice(NamedTuple):
    bandwidth: AutoBandwidth
    landmarks: Landmarks
    labels: Indices  # of the landmarks

    def for_density(self, dataset: Dataset) -> Dataset:
        """The landmarks, unless the rows have scales of their own, which landmarks do not keep."""
        if dataset.probe.scales is not None:
            return dataset
        return Dataset(HeldSource(self.landmarks.rows.points, self.landmarks.weights))


def choose(dataset: Dataset, kernel: Kernel, cut: Cut, space: Space) -> Choice:
    found = search(_counted(dataset), _request(cut), space)
    marks, labels = found.landmarks, found.partition.labels
    if np.abs(marks.points).max() > FARTHEST:
        raise ValueError(
            "X spans more than 1e150 bandwidths. Drop the rows that mark missing data with a huge "
            "value."
        )
    if found.anchors.points is not marks.points:
        # As `recall` will label them, so that it gives the same modes in the same order.
        again = found.anchors.assign(marks.points, with_noise=False)
        labels = again if len(np.unique(again)) == len(found.scales) else labels
    return Choice(AutoBandwidth(found, kernel), marks, labels)


def recall(bandwidth: Any, dataset: Dataset, space: Space) -> Choice | None:
    """None unless the bandwidth holds clusters that describe these rows, and is not narrowed."""
    if not isinstance(bandwidth, AutoBandwidth) or bandwidth.factor < 1:
        return None
    bandwidth._check_space(space)
    marks = Landmarks(_counted(dataset), bandwidth._coordinates, bandwidth._n_landmarks)
    labels = bandwidth._anchors.assign(marks.points, with_noise=False)
    return Choice(bandwidth, marks, labels) if bandwidth._describes(marks, labels) else None


def _counted(dataset: Dataset) -> Source:
    """The rows, with weights as counts. Only extreme ones are scaled down or raised."""
    tally, source = dataset.tally, dataset.as_counts()
    lightest, heaviest = tally.as_counts(np.array([tally.lightest, tally.heaviest]))
    if lightest >= LIGHTEST and heaviest <= HEAVIEST:
        return source
    return source.transformed(partial(_tamed, min(1, HEAVIEST / heaviest)))


def _tamed(factor: float, block: Sample) -> Sample:
    weights = block.all_weights()
    return Sample(block.points, (factor * weights).clip(LIGHTEST) * (weights > 0), block.start)


def _request(cut: Cut) -> Request:
    if cut.by == "significance":
        return Request(extra_evidence=(min(cut.value, 1e6) ** 2 - SIGNIFICANCE**2) / 2)
    return Request(least_clusters=int(cut.value) if cut.by == "n_clusters" else 1)
