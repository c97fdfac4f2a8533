"""Many climbs, in waves of growing size: later ones stop where earlier ones have been.

Scouts find the main modes. Then the audit climbs in full, and every shortcut must reproduce its
labels before it is used on the rest. The order is by a hash of each start, so it looks random but
depends on neither the order of the rows nor a seed.
"""

import numpy as np

from fastms import _progress
from fastms._types import Floats, Indices, Mask
from fastms.core import compiled
from fastms.modes.ascent import Shortcut
from fastms.modes.lookahead import Lookahead, audited_lookaheads
from fastms.modes.summits import Summits
from fastms.modes.terrain import Step, TreeTerrain
from fastms.modes.trails import Paths, Trails, trace

SCOUTS = 64
LEAST_SCOUTED_PAIRS = 2**20
# A shortcut may fail one climb of the audit: a quarter of the share that may go astray.
AUDIT, AUDIT_UP_TO_THREE_DIMENSIONS = 1000, 4000
HEAVY_SHARE = 1e-3  # of the starts' weight: a fifth of what may go astray
WAVE_GROWTH = 3
LARGEST_WAVE_VALUES = 2**22
LEAST_SAVING = 0.15
MOST_SEARCHED_FEATURES = 50
HERMIT_PROBES = 8
HERMIT_RATE = 0.1
HERMIT_COMPANY = 100  # the most that a hermit's window may weigh, over its own weight


def _audit_size(d: int) -> int:
    return AUDIT if d > 3 else AUDIT_UP_TO_THREE_DIMENSIONS


def survey_size(d: int) -> int:
    """The least first batch from which shortcuts are learnt."""
    return SCOUTS + 3 * _audit_size(d)


def _without_hermits(
    terrain: TreeTerrain, starts: Floats, weights: Floats, rows: Indices
) -> tuple[Indices, tuple[Indices, Step] | None]:
    """If many starts have their windows to themselves, set those aside with their first steps."""
    # A window that is wide for the data is as tight, but a precise step would sum every row.
    log_most = np.log(HERMIT_COMPANY * np.maximum(weights, 1)) - terrain.field.log_normaliser

    def first_steps(chosen: Indices, precise: bool) -> tuple[Step, Mask]:
        step = terrain.step(starts.take(chosen, axis=0), False, precise, None)
        lonely = (step.log_density > -np.inf) & (step.log_density < log_most[chosen])
        return step, lonely & (step.rate_bound < HERMIT_RATE)

    if first_steps(rows[:HERMIT_PROBES], False)[1].mean() < 0.4:
        return rows, None
    step, alone = first_steps(rows, True)
    first = Step(step.log_density[alone], step.shift[alone], step.rate_bound[alone])
    return rows[~alone], (rows[alone], first)


class Waves:
    """Settles batch after batch of starts. What the first batch taught serves the later ones."""

    def __init__(self, summits: Summits) -> None:
        self.summits = summits
        self.paths: list[Paths] = []
        self.audit: Paths | None = None
        self.lookaheads: list[Lookahead] = []
        self.wave_size = 4 * SCOUTS
        self.largest = max(LARGEST_WAVE_VALUES // summits.points.shape[1], 4096)

    def settle(self, starts: Floats, counts: Floats | None = None, own: bool = False) -> Indices:
        """The mode of each distinct start. If they are the field's `own` rows, the counts are
        their weights there."""
        terrain, m = self.summits.terrain, len(starts)
        counts = np.ones(m) if counts is None else counts
        weights = counts if own else np.zeros(m)
        _progress.expect(m)
        labels = np.full(m, -1)
        is_heavy = (counts > HEAVY_SHARE * counts.sum()) & (counts > counts.min(initial=np.inf))
        if len(heavy := np.flatnonzero(is_heavy)):
            labels[heavy] = self.summits.settle_carefully(starts[heavy])
            _progress.finish(len(heavy))
        rows = np.flatnonzero(~is_heavy)
        hermits = None
        if (
            isinstance(terrain, TreeTerrain)
            and len(rows) >= 4 * SCOUTS
            and m * terrain.field.rows.n >= LEAST_SCOUTED_PAIRS
        ):
            rows = rows[np.argsort((compiled.hash_rows(starts) / np.maximum(counts, 1))[rows])]
            if self.audit is None:
                rows, hermits = _without_hermits(terrain, starts, weights, rows)
                rows = self._survey(terrain, starts, weights, rows, labels)
        for lookahead in self.lookaheads:
            for part in np.array_split(rows, 1 + len(rows) // self.largest):
                labels[part] = found = lookahead.labels(starts.take(part, axis=0), weights[part])
                _progress.finish(int(np.count_nonzero(found >= 0)))
            rows = rows[labels[rows] < 0]
        while len(rows):
            size = self.largest
            if self.audit is not None:
                size = self.wave_size = min(self.wave_size * WAVE_GROWTH, size)
            wave, rows = np.split(rows, [size if len(rows) > 1.5 * size else len(rows)])
            # With many features a look reads every trail, and costs as much as four sources do.
            most = max(m, 10 * size) if starts.shape[1] <= MOST_SEARCHED_FEATURES else m / 16
            room = sum(len(paths.points) for paths in self.paths) < most
            noted = self.audit is not None and room and len(rows) > 0
            labels[wave] = self._climb(starts.take(wave, axis=0), self._shortcut(), noted)
        if hermits is not None:
            rows, first = hermits
            labels[rows] = self.summits.settle_hermits(starts[rows], first)
            _progress.finish(len(rows))
        return labels

    def _survey(
        self, terrain: TreeTerrain, starts: Floats, weights: Floats, rows: Indices, labels: Indices
    ) -> Indices:
        """Label the scouts and, if shortcuts can repay it, the audit. Return the other rows."""
        if len(rows) <= SCOUTS:
            return rows
        scouts, rows = np.split(rows, [SCOUTS])
        labels[scouts] = self._climb(starts[scouts], self.summits.capture, noted=True)
        if terrain.exact or SCOUTS + len(rows) < survey_size(starts.shape[1]):
            return rows
        audited, rows = np.split(rows, [_audit_size(starts.shape[1])])
        labels[audited] = self._climb(starts[audited], self.summits.capture, noted=True)
        if (labels[audited] < 0).all():
            return rows
        self.audit = self.paths.pop()
        if terrain.field.kernel.power is None:
            points, tags = self._places()
            # A few trails far apart, without the scouts' starts: a look must cost less than a step.
            few = compiled.merge_within(points, -np.arange(len(points), dtype=np.float64), 1.0)[0]
            few = np.union1d(few[few < len(points) - SCOUTS], np.unique(tags, return_index=True)[1])
            trails = Trails(points[few], tags[few], terrain.unit)
            self.lookaheads = audited_lookaheads(
                terrain.field.rows, trails, self.audit, starts[audited], weights[audited]
            )
        return rows

    def _shortcut(self) -> Shortcut:
        if self.audit is not None:
            trails = Trails(*self._places(), self.summits.terrain.unit)
            rule = trails.audited_rule(self.audit)
            if rule.saving >= LEAST_SAVING:
                return trails.shortcut(rule)
        return self.summits.capture

    def _climb(self, starts: Floats, shortcut: Shortcut, noted: bool) -> Indices:
        if noted:
            self.paths.append(trace(self.summits, starts, shortcut))
        labels = self.paths[-1].labels if noted else self.summits.settle(starts, shortcut)
        _progress.finish(len(starts))
        return labels

    def _places(self) -> tuple[Floats, Indices]:
        """The modes, then the trails from their ends back to their starts, with their labels."""
        assert self.audit is not None
        # A mode that only one climb of the audit has reached would give that climb its answer.
        known = np.bincount(self.audit.labels + 1, minlength=len(self.summits.points) + 1) != 1
        for paths in self.paths:
            known[paths.labels + 1] = True
        points = [self.summits.points, *(paths.points[::-1] for paths in self.paths)]
        labels = [paths.labels[paths.climbs[::-1]] for paths in self.paths]
        tags = np.concatenate([np.arange(len(points[0])), *labels])
        known[0] = False
        return np.concatenate(points)[known[tags + 1]], tags[known[tags + 1]]
