"""What cells and climbs both give: where the rows of a source went, before the modes are ranked."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastms._types import Floats, Indices
from fastms.data.sample import Sample

# From a block of the source to its rows' modes. A row of weight 0 may get −1.
Labeller = Callable[[Sample], Indices]


class Assignment(NamedTuple):
    sizes: Floats  # the weight that reached each candidate mode
    # Given each candidate's mode: all the labels, or None if they take a pass, and the labeller.
    labels: Callable[[Indices], tuple[Any, Labeller]]


def looked_up(labels: np.ndarray, block: Sample) -> Indices:
    return labels[block.start : block.start + block.n].astype(np.int64)
