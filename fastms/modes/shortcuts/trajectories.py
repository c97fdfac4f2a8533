"""The trajectory cache: places that finished climbs passed, each with the mode that it led to.

A climb adopts a place's mode when that place is close, and every place with another mode is several
times as far. A validation sample decides how close and how many times: its climbs are made in full
and kept apart, and each rule is replayed on their paths.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastms._stored import Uncached
from fastms._types import Floats, Indices, Mask
from fastms.core import compiled
from fastms.engines.base import Engine
from fastms.modes.ascent import Shortcut
from fastms.modes.candidates import Candidates

# Both from strict to loose. A rule is used only if the next looser one is valid too.
REACHES = 1.4 ** np.arange(-18, 2)  # in the engine's local unit
RATIOS = np.array([8, 5, 3.5, 2.5, 2, 1.6, 1.3])
FARTHEST_OTHER = 4.0
MOST_ERRORS = 1


class Paths(NamedTuple):
    """The places of some climbs, in the order in which they were passed."""

    climbs: Indices
    points: Floats
    labels: Indices  # one a climb


def trace(candidates: Candidates, starts: Floats, shortcut: Shortcut) -> Paths:
    """Climb from the starts, noting each place from which a climb went on."""
    climbs, places = [], []

    def noting(rows: Indices, points: Floats) -> Indices:
        labels = shortcut(rows, points)
        going = np.flatnonzero(labels < 0)
        climbs.append(rows[going])
        places.append(points.take(going, axis=0))
        return labels

    labels = candidates.climb(starts, noting)
    return Paths(np.concatenate(climbs), np.concatenate(places), labels)


class Rule(NamedTuple):
    reach: float
    ratio: float
    saving: float = 0.0  # the share of the validation sample's steps that it saved

    def allows(self, gaps: Floats, other_gaps: Floats) -> Mask:
        return (gaps <= self.reach) & (other_gaps >= self.ratio * gaps)


class TrajectoryCache(Uncached):
    def __init__(self, points: Floats, labels: Indices, engine: Engine) -> None:
        self.points, self.labels = points, labels
        self.unit, self.local_scale = engine.unit, engine.local_scale

    @cached_property
    def labelled(self) -> compiled.LabelledPoints:
        return compiled.LabelledPoints(self.points, self.labels)

    def look(self, points: Floats, reach: float, ratio: float) -> tuple[Indices, Floats, Floats]:
        """The nearest place's mode, its distance, and a lower bound on that of any other mode's.

        Lengths are in the local scale of each point.
        """
        farthest = FARTHEST_OTHER * self.unit
        if not self.local_scale.varies:
            return self.labelled.nearest(points, reach, ratio, farthest)[:3]
        scales, m = self.local_scale(points), len(points)
        labels, gaps, other_gaps = np.empty(m, np.int64), np.empty(m), np.empty(m)
        for scale in np.unique(scales):
            rows = np.flatnonzero(scales == scale)
            found = self.labelled.nearest(points[rows], reach * scale, ratio, farthest * scale)[:3]
            labels[rows], gaps[rows], other_gaps[rows] = found
        return labels, gaps / scales, other_gaps / scales

    def shortcut(self, rule: Rule) -> Shortcut:
        def adopt(_rows: Indices, points: Floats) -> Indices:
            labels, gaps, other_gaps = self.look(points, rule.reach, rule.ratio)
            return np.where(rule.allows(gaps, other_gaps), labels, -1)

        return adopt

    def validated_rule(self, validation: Paths) -> Rule:
        """The rule that saves most, of those that send few enough validation climbs astray."""
        labels, gaps, other_gaps = self.look(validation.points, self.unit * REACHES[-1], RATIOS[0])
        wrong = np.append(labels != validation.labels[validation.climbs], False)
        lengths = np.bincount(validation.climbs, minlength=len(validation.labels))
        # How many steps a climb would still take from each place.
        order = np.argsort(validation.climbs, kind="stable")
        remaining = np.zeros(len(labels) + 1)
        remaining[order] = np.cumsum(lengths)[validation.climbs[order]] - np.arange(len(order))

        reaches = self.unit * REACHES
        least_reaches = np.searchsorted(reaches, gaps)
        # For each rule and climb, the first place that the rule allows; past the end for none.
        firsts = np.full((len(reaches), len(RATIOS), len(lengths)), len(labels))
        for j, ratio in enumerate(RATIOS):
            allowed = np.flatnonzero(Rule(reaches[-1], ratio).allows(gaps, other_gaps))[::-1]
            firsts[least_reaches[allowed], j, validation.climbs[allowed]] = allowed
        firsts = np.minimum.accumulate(firsts)
        errors, savings = wrong[firsts].sum(axis=2), remaining[firsts].sum(axis=2)
        worst = np.maximum.accumulate(np.maximum.accumulate(errors, axis=0), axis=1)
        # A little is charged for looseness, so that it is not chosen for nothing.
        looseness = np.add.outer(np.arange(len(reaches) - 1), np.arange(len(RATIOS) - 1))
        safe = np.where(worst[1:, 1:] <= MOST_ERRORS, savings[:-1, :-1], 0)
        i, j = divmod(int(np.argmax(safe - 0.01 * len(lengths) * looseness)), safe.shape[1])
        return Rule(reaches[i], RATIOS[j], safe[i, j] / max(len(labels), 1))
