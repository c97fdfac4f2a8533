"""Which modes of a part are more than chance would give.

In a sample of one cluster that N kernels cover, about exp(−s) modes reach z standard errors, where

    s = (z / 3)ᵖ Bᵇ exp(c (D − 1)) / (a (log(1 + N) / 3)^q) − log(N / 6)

is their *surprise*. Chance cuts a curve (D = 1) more easily than a sheet (D = 2), and at one place
(B = 1) more easily than all along a border. The product of those two factors is capped. The ith
most surprising mode gains log i, as in Benjamini and Hochberg's rule: where many valleys are real,
a doubtful one is more likely to be.
"""

from typing import NamedTuple

import numpy as np

from fastms._types import Floats, Indices
from fastms.selection import calibration as c
from fastms.selection.layers import Modes, Shape

WINDOWS_A_MODE = 6.0
LONGEST_LEAD = 8.0


class Verdict(NamedTuple):
    evidence: float  # in nats, that the layer has more than one cluster
    clarity: float  # by which layers are compared
    modes: Indices  # to keep beside the highest, the most surprising first
    margins: Floats  # what each of those adds to the evidence


def surprises(modes: Modes, is_even: bool) -> tuple[Floats, float]:
    """That of each mode, and that of a mode with no valley at all."""
    windows = max(modes.windows, c.LEAST_WINDOWS)
    scale = c.CHANCE_SCALE * (np.log1p(windows) / 3) ** c.WINDOW_POWER
    scale *= c.EVEN_SCALE if is_even else 1
    least = -np.log(windows / WINDOWS_A_MODE)
    breadth = np.exp(c.DIMENSION_POWER * (max(modes.dimension, c.LEAST_DIMENSION) - 1))
    room = np.minimum(breadth * modes.borders**c.BORDER_POWER, c.MOST_ROOM)
    # However many rows there are, a shallow dip may come from the sketch or from the smoothing.
    errors = np.minimum(modes.errors, c.ERRORS_A_FALL * modes.falls)
    return (errors / 3) ** c.ERROR_POWER * room / scale + least, least


def judge(surprise: Floats, least: float) -> Verdict:
    order = np.argsort(-surprise, kind="stable")
    ranked, log_ranks = surprise[order], np.log(np.arange(1, len(order) + 1))
    margins = ranked + log_ranks + c.MANY_MODES_GAIN * log_ranks**2 - c.CUT_COST
    leads = np.minimum(ranked - np.append(ranked[1:], least), LONGEST_LEAD)
    totals = np.cumsum(margins) + c.LEAD_GAIN * leads
    evidence = (totals - c.TEST_COST * np.arange(1, len(order) + 1)).max()
    count = int(totals.argmax()) + 1
    # Each sure mode counts alike, so that one deep valley does not outweigh several clear ones.
    clarity = np.minimum(margins[:count], c.SURE_MARGIN).sum() + leads[count - 1] / 2
    return Verdict(
        float(evidence), float(clarity + 1e-3 * evidence), order[:count], margins[:count]
    )


def best_verdict(
    layers: list[Modes], shape: Shape, needed: float, is_even: bool
) -> tuple[float, Modes | None, Verdict | None]:
    """The clearest that has the evidence, with gaps before valleys; or else the nearest to it."""
    # Smoothing makes valleys of bends and necks, and a long shape gives chance more room.
    needed += c.BENT_COST * min(max((shape.bend - c.CONVEX_BEND) / 0.4, 0), 1)
    needed += c.LONG_COST * min(max(shape.length - 1, 0), 1)
    best: tuple[float, Modes | None, Verdict | None] = -np.inf, None, None
    best_rank = -1, 0.0
    for modes in layers:
        surprise, least = surprises(modes, is_even)
        options = [(1, 0.0, np.arange(len(surprise)))]
        if not modes.layer.is_axis and len(gaps := np.flatnonzero(modes.falls >= c.GAP_FALL)):
            options.append((2, c.GAP_EVIDENCE, gaps))
        for grade, beyond, some in options:
            verdict = judge(surprise[some], least)
            margin = verdict.evidence - needed
            # Among equals, the deeper valley follows the border more closely.
            depth = min(modes.falls[some[verdict.modes]].min(), c.GAP_FALL)
            clarity = verdict.clarity + c.DEPTH_GAIN * depth
            rank = (grade, clarity) if margin > beyond else (0, margin - beyond)
            if rank > best_rank:
                best, best_rank = (margin, modes, verdict._replace(modes=some[verdict.modes])), rank
    return best


def significances(margins: Floats) -> Floats:
    """From nats beyond the threshold to standard errors."""
    return np.sqrt(np.maximum(c.SIGNIFICANCE**2 + 2 * margins, 0))
