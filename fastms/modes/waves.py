"""Many climbs, in waves of growing size: later ones stop where earlier ones have been.

Scouts find the main modes. Then the audit climbs in full, and every shortcut must reproduce its
labels before it is used on the rest. The order is by a hash of each start, so it looks random but
depends on neither the order of the rows nor a seed.
"""

import numpy as np

from fastms import _progress
from fastms._types import Floats, Indices
from fastms.core import compiled
from fastms.modes.ascent import Shortcut
from fastms.modes.lookahead import Subsample, draws_for, subsample_sizes
from fastms.modes.summits import Summits
from fastms.modes.terrain import TreeTerrain
from fastms.modes.trails import Paths, Trails, trace

SCOUTS = 64
LEAST_SCOUTED_PAIRS = 2**20
# A rule may fail one climb of the audit, which is a fraction of the share that may go astray.
AUDIT, AUDIT_UP_TO_THREE_DIMENSIONS = 600, 3000
MOST_ERRORS = 1
WAVE_GROWTH = 3
LARGEST_WAVE_VALUES = 2**22
LEAST_SAVING = 0.15
LEAST_YIELD = 0.25  # of a subsample, on the audit


def settle_in_waves(summits: Summits, starts: Floats, weights: Floats | None, own: bool) -> Indices:
    """The mode of each start. With `own`, the starts are the field's distinct rows."""
    terrain, (m, d) = summits.terrain, starts.shape
    waves = _Waves(summits, starts, own)
    if (
        not isinstance(terrain, TreeTerrain)
        or m < 4 * SCOUTS
        or m * terrain.field.rows.n < LEAST_SCOUTED_PAIRS
    ):
        return waves.finish(np.arange(m))
    draws = compiled.hash_rows(starts)
    order = np.argsort(draws if weights is None else draws / weights)
    n_first = SCOUTS + (AUDIT if d > 3 else AUDIT_UP_TO_THREE_DIMENSIONS)
    waves.climb(order[:SCOUTS])
    if terrain.exact or m < 3 * n_first:
        return waves.finish(order[SCOUTS:])
    audit, rest = waves.audit(order[SCOUTS:n_first]), order[n_first:]
    if terrain.field.kernel.power is None:
        rest = waves.look_ahead(terrain, rest, order[SCOUTS:n_first], audit)
    return waves.follow_trails(rest, audit)


class _Waves:
    def __init__(self, summits: Summits, starts: Floats, own: bool) -> None:
        self.summits, self.starts, self.own = summits, starts, own
        self.labels = np.full(len(starts), -1)
        self.paths: list[Paths] = []
        self.largest = max(LARGEST_WAVE_VALUES // starts.shape[1], 4096)
        _progress.expect(len(starts))

    def climb(self, rows: Indices, shortcut: Shortcut | None = None, noted: bool = True) -> None:
        starts, shortcut = self.starts.take(rows, axis=0), shortcut or self.summits.capture
        if noted:
            self.paths.append(trace(self.summits, starts, shortcut))
            self.labels[rows] = self.paths[-1].labels
        else:
            self.labels[rows] = self.summits.settle(starts, shortcut)
        _progress.finish(len(rows))

    def finish(self, rows: Indices) -> Indices:
        for part in self._parts(rows):
            self.climb(part, noted=False)
        return self.labels

    def audit(self, rows: Indices) -> Paths:
        self.climb(rows)
        return self.paths.pop()

    def look_ahead(
        self, terrain: TreeTerrain, rows: Indices, audited: Indices, audit: Paths
    ) -> Indices:
        """Label what the subsamples can. Return the rows that are left."""
        sample = terrain.field.rows.folded[0]
        points, labels = self._places()
        # A few trails far apart, the modes first: looking at them must cost less than a step.
        few = compiled.merge_within(points, -np.arange(len(points), dtype=np.float64), 1.0)[0]
        few = np.union1d(few[few < len(points) - SCOUTS], np.arange(len(self.summits.points)))
        trails = Trails(points[few], labels[few], terrain.unit)
        rule, draws = trails.audited_rule(audit, MOST_ERRORS), draws_for(sample)
        left, errors = np.arange(len(audited)), 0
        for size in subsample_sizes(len(draws)) if rule.saving else []:
            subsample = Subsample(sample, draws, size)

            def ahead(chosen: Indices, subsample: Subsample = subsample) -> Indices:
                starts = self.starts.take(chosen, axis=0)
                return subsample.look_ahead(starts, chosen if self.own else None, trails, rule)

            found = ahead(audited[left])
            sure = found >= 0
            fresh_errors = np.count_nonzero(sure & (found != audit.labels[left]))
            if errors + fresh_errors > MOST_ERRORS or sure.sum() < LEAST_YIELD * len(left):
                continue
            left, errors = left[~sure], errors + fresh_errors
            for part in self._parts(rows):
                self.labels[part] = found = ahead(part)
                _progress.finish(np.count_nonzero(found >= 0))
            rows = rows[self.labels[rows] < 0]
        return rows

    def follow_trails(self, rows: Indices, audit: Paths) -> Indices:
        size = 4 * SCOUTS
        while len(rows):
            size = min(size * WAVE_GROWTH, self.largest)
            wave, rows = np.split(rows, [size if len(rows) > 1.5 * size else len(rows)])
            trails = Trails(*self._places(), self.summits.terrain.unit)
            rule = trails.audited_rule(audit, MOST_ERRORS)
            shortcut = trails.shortcut(rule) if rule.saving >= LEAST_SAVING else None
            room = trails.size < max(len(self.starts), 10 * size)
            self.climb(wave, shortcut, noted=room and bool(len(rows)))
        return self.labels

    def _places(self) -> tuple[Floats, Indices]:
        """The modes, then the trails from their ends back to their starts, with their labels."""
        points = [self.summits.points, *(paths.points[::-1] for paths in self.paths)]
        labels = [paths.labels[paths.climbs[::-1]] for paths in self.paths]
        tags = np.concatenate([np.arange(len(points[0])), *labels])
        return np.concatenate(points)[tags >= 0], tags[tags >= 0]

    def _parts(self, rows: Indices) -> list[Indices]:
        return np.array_split(rows, 1 + len(rows) // self.largest)
