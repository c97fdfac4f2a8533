"""Many climbs, in waves of growing size: later ones stop where earlier ones have been."""

import numpy as np

from fastms import _progress
from fastms._types import Floats, Indices
from fastms.modes.summits import Summits


def settle_in_waves(summits: Summits, starts: Floats, weights: Floats | None, own: bool) -> Indices:
    _progress.expect(len(starts))
    labels = summits.settle(starts)
    _progress.finish(len(starts))
    return labels
