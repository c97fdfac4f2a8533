"""Every cut of every rung votes, and the partition that agrees best with the votes wins.

A cut's vote is p² H^2.5 / S^0.6. Here p is the chance that a threshold, uncertain by a factor
of about 2, falls between the weakest mode that the cut keeps and the strongest that it merges.
H is the entropy of its clusters, and S the count under the kernel at a typical point. So a clear
gap counts, and so does detail: a wide kernel merges what a narrow one tells apart.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastms._types import Floats, Indices
from fastms.selection.agreement import rand_indices
from fastms.selection.ladder import Rung

LEAST_SIGNIFICANCE = 1.1
# Cuts whose thresholds differ by less than this factor vote as one.
SAME_THRESHOLD = 1.06
MOST_VOTERS = 40
AGREEMENT_POWER = 4
SAME_PARTITION = 0.98
CLEAR_VOTE = 0.5


class Ballot(NamedTuple):
    rung: Rung
    splits: int  # the modes that it keeps beside the highest
    table: Indices
    vote: float


def typical_threshold(rung: Rung) -> float:
    """Where a mode is as likely real as not. It rises with the number of modes, and on a line."""
    return 1.8 * rung.n_modes**0.15 * max(2 / rung.dimension, 1) ** 0.4


def elect(ballots: list[Ballot]) -> Ballot:
    ballots = sorted(ballots, key=lambda ballot: -ballot.vote)[:MOST_VOTERS]
    labels = np.array([ballot.table[ballot.rung.compared_basins] for ballot in ballots])
    votes = np.array([ballot.vote for ballot in ballots])
    agreement = np.maximum(rand_indices(labels), np.eye(len(ballots)))
    best = np.argmax((agreement**AGREEMENT_POWER * votes).sum(axis=1))
    alike = np.flatnonzero(agreement[best] >= SAME_PARTITION)
    clear = [ballots[row] for row in alike[votes[alike] >= CLEAR_VOTE * votes[alike].max()]]
    # Of the clear cuts that give this partition, take the clearest that has few modes to find.
    few = 1.001 * min(ballot.rung.n_modes for ballot in clear)
    return next(b for b in clear if b.rung.n_modes <= max(few, _cheap_modes(b.rung)))


def _cheap_modes(rung: Rung) -> int:
    return 20 if len(rung.view.spreads) <= 3 else 0


def cuts_by_significance(rung: Rung, least: float = LEAST_SIGNIFICANCE) -> Iterator[Ballot]:
    z = rung.significances
    splits, top = [], z[0]
    for count in range(1, (z >= least).sum() + 1):
        if top > SAME_THRESHOLD * z[count]:
            splits.append(count)
            top = z[count]
    if not splits:
        return
    chances = -np.diff(_chance_below(rung, z[[0, *splits]]))
    for count, table, chance in zip(splits, rung.tables(splits), chances, strict=True):
        yield _ballot(rung, count, table, chance)


def cut_by_count(rung: Rung, n_clusters: int) -> Ballot:
    """The most prominent modes, of a rung that has enough. They need not be the surest."""
    kept, merged = np.split(np.argsort(-rung.sketch.prominences, kind="stable"), [n_clusters])
    chances = _chance_below(rung, rung.sketch.significances)
    weakest = chances[kept].min()
    chance = max(weakest - chances[merged].max(initial=0), weakest / 10)
    return _ballot(rung, n_clusters - 1, rung.table_without(merged), chance)


def _chance_below(rung: Rung, z: Floats) -> Floats:
    """That the threshold lies below z."""
    odds = (z / typical_threshold(rung)) ** 3
    return odds / (1 + odds)


def _ballot(rung: Rung, splits: int, table: Indices, chance: float) -> Ballot:
    vote = chance**2 * rung.entropy(table) ** 2.5 / rung.typical_count**0.6
    return Ballot(rung, splits, table, vote * rung.view.plausibility)
