"""Which modes of one layer are more than chance would give.

In a sample of one cluster that N kernels cover, about exp(−s) modes reach z standard errors, where

    s = 9 (z / 3)^p · B^b · exp(c (D − 1)) / (3 a (log(1 + N) / 3)^q) − log(N / 6)

is their *surprise*. Chance cuts a curve (D = 1) more easily than a sheet (D = 2), and at one place
(B = 1) more easily than all along a border. The ith most surprising mode gains log i, as in
Benjamini and Hochberg's rule: where many valleys are real, a doubtful one is more likely to be.
"""

from typing import NamedTuple

import numpy as np

from fastms._types import Floats, Indices
from fastms.selection import calibration as c


class Verdict(NamedTuple):
    evidence: float  # in nats, that the layer has more than one cluster
    clarity: float  # by which layers are compared
    modes: Indices  # to keep beside the highest, the most surprising first
    margins: Floats  # what each of those adds to the evidence


def surprises(errors: Floats, borders: Floats, windows: Floats, dimensions: Floats) -> Floats:
    """With the windows and the dimension of each mode's layer."""
    windows = np.maximum(windows, c.WINDOWS_A_MODE)
    chance = 3 * c.CHANCE_SCALE * (np.log1p(windows) / 3) ** c.WINDOW_POWER
    chance *= np.exp(-c.DIMENSION_POWER * (np.maximum(dimensions, 0.6) - 1))
    strengths = 9 * (errors / 3) ** c.ERROR_POWER * borders**c.BORDER_POWER
    return strengths / chance - np.log(windows / c.WINDOWS_A_MODE)


def judge(surprise: Floats, least: float) -> Verdict:
    """`least` is the surprise of a mode with no valley at all."""
    order = np.argsort(-surprise, kind="stable")
    ranked, log_ranks = surprise[order], np.log(np.arange(1, len(order) + 1))
    gains = ranked + log_ranks + c.MANY_MODES_GAIN * log_ranks**2
    leads = np.minimum(ranked - np.append(ranked[1:], least), 8)
    evidence = np.cumsum(gains - c.TEST_COST) + c.NEXT_MODE_GAIN * leads
    cuts = np.cumsum(gains - c.CUT_COST) + c.NEXT_MODE_GAIN * leads
    count = int(cuts.argmax()) + 1
    margins = gains[:count] - c.CUT_COST
    # Each sure mode counts alike, so that one deep valley does not outweigh several clear ones.
    clarity = np.minimum(margins, 1.4).sum() + leads[count - 1] / 2 + 1e-3 * cuts[count - 1]
    return Verdict(float(evidence.max()), float(clarity), order[:count], margins)


def significances(margins: Floats) -> Floats:
    """From nats beyond the threshold to standard errors."""
    return np.sqrt(np.maximum(c.SIGNIFICANCE**2 + 2 * margins, 0))
