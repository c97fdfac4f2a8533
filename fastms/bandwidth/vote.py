"""Every cut of every rung votes, and the partition that agrees best with the votes wins.

A cut's vote is p² H^2.5 / √S. Here p is the chance that a threshold, which is uncertain by a factor
of about 2, falls between the weakest mode that the cut keeps and the strongest that it merges.
H is the entropy of its clusters, and S the count under the kernel at a typical point. So a clear
gap counts, and so does detail: a wide kernel merges what a narrow one tells apart.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_matrix

from fastms._types import Floats, Indices
from fastms.bandwidth.ladder import Rung

LEAST_SIGNIFICANCE = 1.1  # a lone point has 1
# Cuts whose thresholds differ by less than this factor vote as one.
SAME_THRESHOLD = 1.06
RESCALED_VOTE = 0.6
MOST_VOTERS = 40
COMPARED_POINTS = 700
AGREEMENT_POWER = 4


class Ballot(NamedTuple):
    rung: Rung
    splits: int  # the modes that it keeps beside the highest
    table: Indices
    vote: float


def typical_threshold(rung: Rung) -> float:
    """Where a mode is as likely real as not. It rises with the number of modes that are tested."""
    return 1.8 * rung.n_modes**0.15


def elect(rungs: list[Rung], shares: Floats) -> Ballot:
    """The winner. Some rung must have a mode of LEAST_SIGNIFICANCE."""
    ballots = [ballot for rung in rungs for ballot in _ballots(rung)]
    ballots = sorted(ballots, key=lambda ballot: -ballot.vote)[:MOST_VOTERS]
    rows = np.searchsorted(np.cumsum(shares), (np.arange(COMPARED_POINTS) + 0.37) / COMPARED_POINTS)
    labels = np.array([ballot.table[ballot.rung.sketch.basins[rows]] for ballot in ballots])
    votes = np.array([ballot.vote for ballot in ballots])
    support = (rand_indices(labels).clip(0) ** AGREEMENT_POWER * votes).sum(axis=1)
    # Of equal partitions, the one with the largest vote of its own comes first.
    return ballots[np.argmax(support >= support.max() * (1 - 1e-9))]


def _ballots(rung: Rung) -> Iterator[Ballot]:
    z = rung.significances
    splits, top = [], z[0]
    for count in range(1, (z >= LEAST_SIGNIFICANCE).sum() + 1):
        if top > SAME_THRESHOLD * z[count]:
            splits.append(count)
            top = z[count]
    if not splits:
        return
    chances = -np.diff(1 - 1 / (1 + (z[[0, *splits]] / typical_threshold(rung)) ** 3))
    weight = (RESCALED_VOTE if rung.view.is_rescaled else 1) / rung.typical_count**0.5
    for count, table, chance in zip(splits, rung.tables(splits), chances, strict=True):
        yield Ballot(rung, count, table, weight * chance**2 * rung.entropy(table) ** 2.5)


def rand_indices(labels: Indices) -> Floats:
    """The adjusted Rand index between every two rows of labels."""
    k, n = labels.shape
    sizes = labels.max(axis=1) + 1
    columns = (labels.T + np.cumsum(sizes) - sizes).ravel()
    members = csr_matrix((np.ones(k * n), columns, k * np.arange(n + 1)))
    shared, owners = (members.T @ members).tocoo(), np.repeat(np.arange(k), sizes)
    together = np.bincount(
        owners[shared.row] * k + owners[shared.col], shared.data * (shared.data - 1)
    ).reshape(k, k) / (n * (n - 1))
    own = np.diag(together)
    expected = np.outer(own, own)
    return (together - expected) / np.maximum((own[:, None] + own) / 2 - expected, 1e-12)
