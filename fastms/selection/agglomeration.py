"""The search above three dimensions, where a kernel sees nothing: merge along the neighbour graph.

The two most firmly linked groups merge, unless their points show a valley.
"""

import numpy as np

from fastms._types import Floats, Indices
from fastms.core import compiled, threads
from fastms.data.groups import group_means
from fastms.modes.graphs import components
from fastms.selection import calibration as c
from fastms.selection import chance
from fastms.selection.graph import between, pieces, shared_neighbour_graph, voted
from fastms.selection.landmarks import Landmarks
from fastms.selection.partition import Partition, Request
from fastms.selection.spacing import Neighbourhoods
from fastms.selection.valleys import ValleyTest

PIECE_SIZE = 0.35  # times √n
UNTESTED = -1.0
SETTLING_ROUNDS = 4


class Agglomeration:
    def __init__(self, marks: Landmarks, is_bent: bool) -> None:
        points, weights, observation, k = (
            marks.points,
            marks.weights,
            marks.observation,
            marks.near.k,
        )
        # A point that holds a whole neighbourhood of observations is repeated to fill one.
        copies = np.where((weights > (k + 1.5) * observation) & ~marks.is_bar, k + 2, 1)
        self.firsts, rows = np.cumsum(copies) - copies, np.arange(len(points)).repeat(copies)
        self.originals, self.points = rows, points[rows]
        self.weights = (weights / copies)[rows]
        self.near = marks.near if len(rows) == marks.n else Neighbourhoods(self.points, k)
        self.test = ValleyTest(
            self.points, self.weights, observation[rows], self.near, marks.steps, is_bent
        )
        self.graph = shared_neighbour_graph(self.near)
        self.pieces = pieces(
            self.graph, max(PIECE_SIZE * np.sqrt(len(rows)), min(6, len(rows) / 4))
        )

    @threads.serial_blas()
    def search(self, request: Request) -> Partition:
        pairs, margins = self.merges(request.extra_evidence)
        n_pieces = len(pairs) + 1
        merged = margins <= 0
        if (wanted := request.least_clusters - 1 - np.count_nonzero(~merged)) > 0:
            undone = self._widest(pairs, merged, int(wanted))
            margins[undone] = np.minimum(margins[undone], -1e-6) - np.arange(len(undone))
            merged[undone] = False
            order = np.concatenate(
                [np.flatnonzero(merged), undone[::-1], np.flatnonzero(margins > 0)]
            )
            pairs, margins = pairs[order], margins[order]
        n_merged = np.count_nonzero(merged)
        table = components(pairs[:n_merged], n_pieces)
        labels = table[self.pieces]
        refined = self._settled(voted(self.graph, labels, 3))
        if len(np.unique(refined)) == table.max() + 1:
            labels = refined
        centres = group_means(labels, self.points, self.weights)[0]
        offsets = np.square(self.points - centres[labels]).sum(axis=1)
        order = np.lexsort((offsets, labels))
        central = self.originals[order[np.searchsorted(labels[order], np.arange(len(centres)))]]
        labels = labels[self.firsts]
        labels[central] = np.arange(len(central))
        margins = np.maximum.accumulate(margins[n_merged:]) + request.extra_evidence
        return Partition(labels, central[table[pairs[n_merged:]]], chance.significances(margins))

    def _widest(self, pairs: Indices, merged: np.ndarray, count: int) -> Indices:
        """The merges to undo from the top down, by the scatter that each added (Ward)."""
        centres, masses = group_means(self.pieces, self.points, self.weights)
        gains, last = np.empty(len(pairs)), np.full(len(masses), -1)
        earlier = np.empty(pairs.shape, np.int64)
        for number, pair in enumerate(pairs[merged]):
            a, b = pair
            gains[number] = np.square(centres[a] - centres[b]).sum() / (1 / masses[pair]).sum()
            centres[a] = np.average(centres[pair], axis=0, weights=masses[pair])
            masses[a] += masses[b]
            earlier[number], last[a], last[b] = last[pair], number, -1
        open_ones = last[last >= 0].tolist()
        undone: list[int] = []
        while open_ones and len(undone) < count:
            undone.append(max(open_ones, key=gains.__getitem__))
            open_ones.remove(undone[-1])
            open_ones += [number for number in earlier[undone[-1]] if number >= 0]
        return np.array(undone, np.int64)

    def _settled(self, labels: Indices) -> Indices:
        """A point whose neighbours disagree takes the nearest centre, where centres are a guide.

        They are for a cluster if they agree with nearly all those of its points that are not torn.
        """
        for _ in range(SETTLING_ROUNDS):
            present, labels = np.unique(labels, return_inverse=True)
            centres = group_means(labels, self.points, self.weights)[0]
            nearest = compiled.nearest(compiled.KDTree(centres), self.points)[0]
            is_torn = (labels[self.near.numbers] == labels[:, None]).mean(axis=1) < c.AGREEMENT
            missed = np.bincount(labels, ~is_torn & (nearest != labels))
            is_round = missed <= c.ROUND_MISSES * np.bincount(labels, ~is_torn)
            labels = present[
                np.where(is_torn & is_round[labels] & is_round[nearest], nearest, labels)
            ]
        return labels

    def own_pieces(self) -> Indices:
        """The piece of each point that was given."""
        return self.pieces[self.firsts]

    def merges(self, extra_evidence: float) -> tuple[Indices, Floats]:
        """Every merge of the pieces in turn, and its margin. Those that are positive come last."""
        links = between(self.graph, self.pieces).toarray()
        volumes, groups = links.sum(axis=1), self.pieces.copy()
        np.fill_diagonal(links, 0)
        centres, masses = group_means(groups, self.points, self.weights)
        live = np.ones(len(links), bool)
        pairs: list[tuple[int, int]] = []
        margins: list[float] = []
        errors = np.full(links.shape, UNTESTED)
        least = np.sqrt(max(c.PROJECTED_ERRORS**2 + 2 * extra_evidence, 0))
        firmness = links / np.sqrt(np.outer(volumes, volumes))
        free = firmness.copy()  # less the pairs that a valley keeps apart
        while len(pairs) < len(links) - 1:
            if (scores := free if free.any() else firmness).any():
                a, b = divmod(int(scores.argmax()), len(links))
            else:
                a, b = _closest(centres, np.flatnonzero(live))
            if errors[a, b] == UNTESTED:
                is_firm = links[a, b] >= c.FIRM_LINK * min(volumes[a], volumes[b])
                found = 0.0 if is_firm else self.test.errors(groups == a, groups == b)
                # Groups with no link at all are parted by more than any point's neighbourhood.
                errors[a, b] = errors[b, a] = found if links[a, b] else max(found, least + 1)
                if scores is free and errors[a, b] > least:
                    free[a, b] = free[b, a] = 0
                    continue
            margin = (errors[a, b] ** 2 - least**2) / 2
            is_forced = scores is not free or (bool(margins) and margins[-1] > 0)
            pairs.append((a, b))
            margins.append(max(margin, 1e-6) if is_forced else min(margin, -1e-6))
            groups[groups == b], live[b] = a, False
            centres[a] = np.average(centres[[a, b]], axis=0, weights=masses[[a, b]])
            masses[a], volumes[a] = masses[a] + masses[b], volumes[a] + volumes[b]
            links[a] += links[b]
            links[a, [a, b]] = links[b] = links[:, b] = 0
            links[:, a], errors[a], errors[:, a] = links[a], UNTESTED, UNTESTED
            for table in firmness, free:
                table[b] = table[:, b] = 0
                table[a] = table[:, a] = links[a] / np.sqrt(volumes[a] * volumes)
            if is_forced:
                free[:] = 0
        return np.array(pairs, np.int64).reshape(-1, 2), np.array(margins)


def _closest(centres: Floats, live: Indices) -> tuple[int, int]:
    near = Neighbourhoods(centres[live], 1)
    first = int(near.gaps[:, 0].argmin())
    return int(live[first]), int(live[near.numbers[first, 0]])
