"""Many climbs, in batches of growing size: later ones stop where earlier ones have been.

A pilot sample finds the main modes. Then a validation sample climbs in full, and every shortcut
must reproduce its labels before it is used on the rest. The order is by a hash of each start, so it
looks random but depends on neither the order of the rows nor a seed.
"""

import numpy as np

from fastms import _progress
from fastms._types import Floats, Indices, Mask
from fastms.core import compiled, tuning
from fastms.data.sample import Sample
from fastms.engines.base import Engine, Step
from fastms.modes.ascent import Shortcut
from fastms.modes.candidates import Candidates
from fastms.modes.plateaus import plateau_leaders
from fastms.modes.shortcuts.subsamples import SubsampledShift, validated_subsamples
from fastms.modes.shortcuts.trajectories import Paths, TrajectoryCache, trace

# Sized so that one wrong climb is a quarter or less of the share that the contract lets go astray.
VALIDATION, VALIDATION_UP_TO_THREE_DIMENSIONS = 1000, 4000
HEAVY_SHARE = 1e-3  # of the starts' weight: a fifth of what may go astray
ISOLATED_PROBES = 8
ISOLATED_RATE = 0.1
ISOLATED_WEIGHT = 100  # the most that an isolated point's window may weigh, over its own weight


def _without_isolated(
    engine: Engine, starts: Floats, weights: Floats, rows: Indices
) -> tuple[Indices, tuple[Indices, Step] | None]:
    """If many starts have their windows to themselves, set those aside with their first steps."""
    # A window that is wide for the data is as tight, but a precise step would sum every row.
    log_most = np.log(ISOLATED_WEIGHT * np.maximum(weights, 1)) - engine.log_normaliser

    def first_steps(chosen: Indices, precise: bool) -> tuple[Step, Mask]:
        step = engine.step(starts.take(chosen, axis=0), False, precise, None)
        lonely = (step.log_density > -np.inf) & (step.log_density < log_most[chosen])
        return step, lonely & (step.rate_bound < ISOLATED_RATE)

    if first_steps(rows[:ISOLATED_PROBES], False)[1].mean() < 0.4:
        return rows, None
    step, alone = first_steps(rows, True)
    first = Step(step.log_density[alone], step.shift[alone], step.rate_bound[alone])
    return rows[~alone], (rows[alone], first)


class Batches:
    """Labels batch after batch of starts. What the first batch taught serves the later ones."""

    def __init__(self, candidates: Candidates, own: bool) -> None:
        """`own` says that the starts are the density's rows, with their weights there."""
        self.candidates, self.own = candidates, own
        few_features = candidates.engine.d <= 3
        self.n_validated = VALIDATION_UP_TO_THREE_DIMENSIONS if few_features else VALIDATION
        self.least_first_batch = tuning.PILOT_CLIMBS + 3 * self.n_validated  # to learn shortcuts
        self.paths: list[Paths] = []
        self.validation: Paths | None = None
        self.best: Shortcut = candidates.capture
        self.saving = tuning.LEAST_SAVING  # that a cache must reach to replace `best`
        self.subsamples: list[SubsampledShift] = []
        self.retried: SubsampledShift | None = None  # by the climbs that those leave in doubt
        self.batch_size = 4 * tuning.PILOT_CLIMBS
        self.largest = max(tuning.BATCH_VALUES // candidates.points.shape[1], 4096)

    def take_subsamples(self) -> list[SubsampledShift]:
        """For a caller that applies them itself."""
        taken, self.subsamples = self.subsamples, []
        return taken

    def label(self, distinct: Sample) -> Indices:
        """The candidate mode of each start."""
        engine, m = self.candidates.engine, distinct.n
        starts, counts = distinct.points, distinct.all_weights()
        weights = counts if self.own else np.zeros(m)
        _progress.expect(m)
        labels = np.full(m, -1)
        is_heavy = (counts > HEAVY_SHARE * counts.sum()) & (counts > counts.min(initial=np.inf))
        is_heavy &= not engine.climbs_exactly
        if len(heavy := np.flatnonzero(is_heavy)):
            labels[heavy] = self.candidates.climb_carefully(starts[heavy])
            _progress.finish(len(heavy))
        rows = np.flatnonzero(~is_heavy)
        isolated = None
        many = len(rows) >= 4 * tuning.PILOT_CLIMBS
        if many and m * engine.sources_a_step >= tuning.LEAST_PILOT_PAIRS:
            rows = rows[np.argsort((compiled.hash_rows(starts) / np.maximum(counts, 1))[rows])]
            if self.validation is None:
                rows, isolated = _without_isolated(engine, starts, weights, rows)
                rows = self._learn(engine, starts, weights, rows, labels)
        for subsampled in self.subsamples:
            for part in np.array_split(rows, 1 + len(rows) // self.largest):
                labels[part] = found = subsampled.labels(starts.take(part, axis=0), weights[part])
                _progress.finish(int(np.count_nonzero(found >= 0)))
            rows = rows[labels[rows] < 0]
        while len(rows):
            size = self.largest
            if self.validation is not None:
                size = self.batch_size = min(self.batch_size * tuning.BATCH_GROWTH, size)
            batch, rows = np.split(rows, [size if len(rows) > 1.5 * size else len(rows)])
            if engine.d <= 3:  # neighbours in turn read the same part of a lattice
                batch = batch[np.lexsort(np.floor(starts[batch] / tuning.NEIGHBOURING_STARTS).T)]
            # With many features a search reads the whole cache, so the cache must stay small.
            most = max(m, 10 * size) if starts.shape[1] <= tuning.MOST_SEARCHED_FEATURES else m / 16
            room = sum(len(paths.points) for paths in self.paths) < most
            noted = self.validation is not None and room and len(rows) > 0
            points, shortcut = starts.take(batch, axis=0), self._shortcut()
            if self.retried is not None:
                shortcut = self.retried.shortcut(shortcut, points, weights[batch])
            labels[batch] = self._climb(points, shortcut, noted)
        if isolated is not None:
            rows, first = isolated
            labels[rows] = self.candidates.climb_isolated(starts[rows], first)
            _progress.finish(len(rows))
        return labels

    def _learn(
        self, engine: Engine, starts: Floats, weights: Floats, rows: Indices, labels: Indices
    ) -> Indices:
        """Label the pilot and, if shortcuts can repay it, the validation sample. Give the rest."""
        if len(rows) <= tuning.PILOT_CLIMBS:
            return rows
        pilot, rows = np.split(rows, [tuning.PILOT_CLIMBS])
        labels[pilot] = self._climb(starts[pilot], self.candidates.capture, noted=True)
        if engine.climbs_exactly or tuning.PILOT_CLIMBS + len(rows) < self.least_first_batch:
            return rows
        checked, rows = np.split(rows, [self.n_validated])
        labels[checked] = self._climb(starts[checked], self.candidates.capture, noted=True)
        if (labels[checked] < 0).all():
            return rows
        self.validation = self.paths.pop()
        if engine.smoothness == np.inf:
            points, modes = self._places()
            # A search must cost less than a step, so keep a few places that lie far apart.
            few = compiled.merge_within(points, -np.arange(len(points), dtype=np.float64), 1.0)[0]
            few = np.union1d(
                few[few < len(points) - tuning.PILOT_CLIMBS], np.unique(modes, return_index=True)[1]
            )
            cache = TrajectoryCache(points[few], modes[few], engine)
            self.subsamples = validated_subsamples(
                engine,
                self.candidates.frame,
                cache,
                self.validation,
                starts[checked],
                weights[checked],
            )
            self.retried = next((s for s in self.subsamples[::-1] if s.suits_retries(engine)), None)
        return rows

    def _shortcut(self) -> Shortcut:
        if self.validation is not None:
            # Climbs stall anywhere on a plateau, and to stop at another place on it is no error.
            leaders = plateau_leaders(self.candidates)
            points, labels = self._places()
            cache = TrajectoryCache(points, leaders[labels], self.candidates.engine)
            reached = compiled.relabel(leaders, self.validation.labels)
            rule = cache.validated_rule(self.validation._replace(labels=reached))
            # One place on the wrong side of a border can spoil a cache, so the best so far stays.
            if rule.saving >= self.saving:
                self.best, self.saving = cache.shortcut(rule), rule.saving
        return self.best

    def _climb(self, starts: Floats, shortcut: Shortcut, noted: bool) -> Indices:
        if noted:
            self.paths.append(trace(self.candidates, starts, shortcut))
        labels = self.paths[-1].labels if noted else self.candidates.climb(starts, shortcut)
        _progress.finish(len(starts))
        return labels

    def _places(self) -> tuple[Floats, Indices]:
        """The modes, then the trajectories from their ends backwards, with their labels."""
        assert self.validation is not None
        # A mode that only one validation climb has reached would give that climb its answer.
        known = (
            np.bincount(self.validation.labels + 1, minlength=len(self.candidates.points) + 1) != 1
        )
        for paths in self.paths:
            known[paths.labels + 1] = True
        points = [self.candidates.points, *(paths.points[::-1] for paths in self.paths)]
        labels = [paths.labels[paths.climbs[::-1]] for paths in self.paths]
        modes = np.concatenate([np.arange(len(points[0])), *labels])
        known[0] = False
        return np.concatenate(points)[known[modes + 1]], modes[known[modes + 1]]
