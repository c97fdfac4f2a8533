"""The search above three dimensions, where a kernel sees nothing: merge along the neighbour graph.

The two most firmly linked groups merge, unless their points show a valley.
"""

import numpy as np
from scipy.spatial.distance import cdist

from fastms._types import Floats, Indices
from fastms.core import compiled, threads
from fastms.data.groups import group_means
from fastms.modes.graphs import components
from fastms.selection import calibration as c
from fastms.selection import chance
from fastms.selection.graph import between, pieces, shared_neighbour_graph, voted
from fastms.selection.landmarks import Landmarks
from fastms.selection.linked import LinkedClusters, Request
from fastms.selection.spacing import Neighbourhoods
from fastms.selection.valleys import ValleyTest

PIECE_SIZE = 0.35  # times √n
UNTESTED = -1.0
TINY_MARGIN = 1e-6
CENTRE_ROUNDS = 4


class Agglomeration:
    def __init__(self, marks: Landmarks, is_bent: bool, least_clusters: int) -> None:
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
        size = max(PIECE_SIZE * np.sqrt(len(rows)), min(6, len(rows) / 4))
        self.pieces = pieces(self.graph, size)
        # Clusters are made of whole pieces. Single points are the last resort, as they are many.
        while size > 1 and self.pieces.max() + 1 < least_clusters * (2 if size > 2 else 1):
            self.pieces = pieces(self.graph, size := size / 2)

    @threads.serial_blas()
    def search(self, request: Request) -> LinkedClusters:
        pairs, margins = self.merges(request.extra_evidence)
        most_merged = max(len(pairs) + 1 - min(request.least_clusters, len(self.firsts)), 0)
        if np.count_nonzero(margins <= 0) > most_merged:
            pairs, margins = self._merges_for_count(request, most_merged)
        n_merged = min(np.count_nonzero(margins <= 0), most_merged)
        table = components(pairs[:n_merged], len(pairs) + 1)
        labels = table[self.pieces]
        refined = self._with_torn_at_centres(voted(self.graph, labels, 3))
        if len(np.unique(refined)) == table.max() + 1:
            labels = refined
        centres = group_means(labels, self.points, self.weights)[0]
        offsets = np.square(self.points - centres[labels]).sum(axis=1)
        order = np.lexsort((offsets, labels))
        central = self.originals[order[np.searchsorted(labels[order], np.arange(len(centres)))]]
        labels = labels[self.firsts]
        labels[central] = np.arange(len(central))
        margins = np.maximum.accumulate(margins[n_merged:]) + request.extra_evidence
        return LinkedClusters(
            labels, central[table[pairs[n_merged:]]], chance.significances(margins)
        )

    def _merges_for_count(self, request: Request, most_merged: int) -> tuple[Indices, Floats]:
        """Where valleys give too few clusters, the pieces between them merge by least scatter.

        Firm links would leave a few stray points for last. For the same reason, no valley keeps
        a tiny group apart here, though its distance may.
        """
        mean_size = len(self.points) / request.least_clusters
        stray_size = min(self.near.k + 1, c.STRAY_SHARE * mean_size)
        pairs, margins = self.merges(request.extra_evidence, stray_size)
        n_merged = np.count_nonzero(margins <= 0)
        clusters = components(pairs[:n_merged], len(pairs) + 1)
        pairs[:n_merged] = _ward(*group_means(self.pieces, self.points, self.weights), clusters)
        for number in range(most_merged, n_merged):
            table = components(pairs[:number], len(clusters))
            errors = self.test.errors(*(table[self.pieces] == table[pairs[number], None]))
            margins[number] = min(_margin(errors, request.extra_evidence), -TINY_MARGIN)
        return pairs, margins

    def _with_torn_at_centres(self, labels: Indices) -> Indices:
        """A point whose neighbours disagree takes the nearest centre, where centres are a guide.

        They are for a cluster if they agree with nearly all those of its points that are not torn.
        """
        for _ in range(CENTRE_ROUNDS):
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

    def merges(self, extra_evidence: float, stray_size: float = 0) -> tuple[Indices, Floats]:
        """Every merge of the pieces in turn, and its margin. Those that are positive come last."""
        links = between(self.graph, self.pieces).toarray()
        volumes, groups = links.sum(axis=1), self.pieces.copy()
        np.fill_diagonal(links, 0)
        centres, masses = group_means(groups, self.points, self.weights)
        live = np.ones(len(links), bool)
        pairs: list[tuple[int, int]] = []
        margins: list[float] = []
        errors = np.full(links.shape, UNTESTED)
        least = _least_errors(extra_evidence)
        firmness = links / np.sqrt(np.outer(volumes, volumes))
        free = firmness.copy()  # less the pairs that a valley keeps apart
        while len(pairs) < len(links) - 1:
            if (scores := free if free.any() else firmness).any():
                a, b = divmod(int(scores.argmax()), len(links))
            else:
                a, b = _closest(centres, np.flatnonzero(live))
            if errors[a, b] == UNTESTED:
                is_firm = links[a, b] >= c.FIRM_LINK * min(volumes[a], volumes[b])
                sides = groups == a, groups == b
                is_stray = min(map(np.count_nonzero, sides)) <= stray_size
                found = 0.0 if is_firm or is_stray else self.test.errors(*sides)
                # Groups with no link at all are parted by more than any point's neighbourhood.
                errors[a, b] = errors[b, a] = found if links[a, b] else max(found, least + 1)
                if scores is free and errors[a, b] > least:
                    free[a, b] = free[b, a] = 0
                    continue
            margin = _margin(errors[a, b], extra_evidence)
            is_forced = scores is not free or (bool(margins) and margins[-1] > 0)
            pairs.append((a, b))
            margins.append(max(margin, TINY_MARGIN) if is_forced else min(margin, -TINY_MARGIN))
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


def _least_errors(extra_evidence: float) -> float:
    return float(np.sqrt(max(c.PROJECTED_ERRORS**2 + 2 * extra_evidence, 0)))


def _margin(errors: float, extra_evidence: float) -> float:
    """The nats by which a valley is deeper than a split needs."""
    return (errors**2 - _least_errors(extra_evidence) ** 2) / 2


def _ward(centres: Floats, masses: Floats, clusters: Indices) -> Indices:
    """The merges within each cluster, each adding the least scatter (Ward 1963)."""
    costs = cdist(centres, centres, "sqeuclidean") / (1 / masses[:, None] + 1 / masses)
    costs[clusters[:, None] != clusters] = np.inf
    np.fill_diagonal(costs, np.inf)
    pairs = np.empty((len(clusters) - clusters.max() - 1, 2), np.int64)
    for pair in pairs:
        a, b = pair[:] = divmod(int(costs.argmin()), len(costs))
        centres[a] = np.average(centres[pair], axis=0, weights=masses[pair])
        masses[a] += masses[b]
        costs[b] = costs[:, b] = np.inf
        added = np.square(centres - centres[a]).sum(axis=1) / (1 / masses + 1 / masses[a])
        costs[a] = costs[:, a] = np.where(costs[a] < np.inf, added, np.inf)
    return pairs


def _closest(centres: Floats, live: Indices) -> tuple[int, int]:
    near = Neighbourhoods(centres[live], 1)
    first = int(near.gaps[:, 0].argmin())
    return int(live[first]), int(live[near.numbers[first, 0]])
