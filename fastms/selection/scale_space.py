"""The search up to three dimensions: split at the clearest scale, then search each part again.

Gaps are split first, so that a long thin cluster is alone by the time that its chance dips are
judged.
"""

from typing import NamedTuple

import numpy as np

from fastms._types import Floats, Indices
from fastms.core import tuning
from fastms.modes.graphs import highest_forest
from fastms.selection import calibration as c
from fastms.selection import chance
from fastms.selection.bridges import linking_pairs
from fastms.selection.layers import Layers, Modes, Part, Shape
from fastms.selection.linked import LinkedClusters, Request
from fastms.tree.landmarks import BasinPoints

CELL_BUDGETS = 1500, 4000, np.inf  # of the finest layer, in each look at a part
LEAST_FORCED_SHARE = 0.1  # of a part, beside its largest piece, in a split that `n_clusters` forces


class Split(NamedTuple):
    rows: Indices
    units: Floats  # in which it was seen, and in which its pieces are searched
    margin: float  # its evidence, less what is needed
    labels: Indices
    margins: Floats  # for each label

    def pieces(self) -> list[Indices]:
        order = np.argsort(self.labels, kind="stable")
        return np.split(self.rows[order], np.cumsum(np.bincount(self.labels))[:-1])


class ScaleSpace(Layers):
    def search(self, request: Request, too_many: float = np.inf) -> LinkedClusters | None:
        """None as soon as there are `too_many` clusters."""
        n = len(self.points)
        ceilings = np.full(n, np.inf)  # the least margin by which each row's part was split off
        labels, n_parts, parts = np.zeros(n, np.int64), 1, [Part(np.arange(n), self.units)]
        refused: list[Split] = []
        # After each round: every row's part, and the margin of the split that made that part.
        history: list[tuple[Indices, Floats]] = []
        while parts:
            needed = (c.LATER_EVIDENCE if history else c.FIRST_EVIDENCE) + request.extra_evidence
            splits = self.splits(parts, needed, request.least_clusters > n_parts)
            chosen = [split for split in splits if split.margin > 0]
            refused += [split for split in splits if split.margin <= 0 and split.labels.any()]
            if not chosen and n_parts < request.least_clusters:
                refused.sort(key=lambda split: -split.margin)
                count = (request.least_clusters - n_parts + 1) // 2
                chosen, refused = refused[:count], refused[count:]
            parts, margins = [], np.zeros(n)
            for split in chosen:
                rows, own = split.rows, split.labels
                labels[rows] = np.where(own > 0, n_parts - 1 + own, labels[rows])
                # A split is no surer than that of its part, so pieces merge again before parts do.
                ceiling = ceilings[rows[0]]
                ceiling *= 0.99 if ceiling > 0 else 1.01
                ceilings[rows] = np.minimum(split.margins, ceiling)[own]
                margins[rows] = ceilings[rows] + request.extra_evidence
                n_parts += len(split.margins) - 1
                parts += [Part(piece, split.units) for piece in split.pieces()]
            if n_parts >= too_many:
                return None
            history.append((labels.copy(), margins))
        return self._linked(labels, history)

    def splits(self, parts: list[Part], needed: float, forced: bool = False) -> list[Split]:
        """The best of each part. One that falls short has labels only if it may be `forced`."""
        splits: dict[int, Split] = {}
        unsure = dict(enumerate(map(self.unseen, parts)))
        for most_cells in CELL_BUDGETS:
            self.deepen(list(unsure.values()), most_cells)
            for number, (part, shape, layers, _) in list(unsure.items()):
                splits[number] = self._split(part, shape, layers, needed, forced)
                if len(part.rows) <= most_cells or self._is_final(splits[number]):
                    del unsure[number]
        return list(splits.values())

    def _is_final(self, split: Split) -> bool:
        """Whether to do without finer layers, which are costly in a large part.

        A coarse valley may cut across thin shapes. It does not if the pieces are convex.
        """
        if split.margin < c.GAP_EVIDENCE:
            return False
        if len(self.points) > tuning.WHOLE_ROWS:
            return True
        bends = sum(len(rows) * self._shape(rows).bend for rows in split.pieces())
        return bends < c.CONVEX_BEND * len(split.rows)

    def _split(
        self, part: Part, shape: Shape, layers: list[Modes], needed: float, forced: bool
    ) -> Split:
        # Chance has as many more tries as there is room for parts of this size.
        power = c.LINE_TRIES if shape.length == np.inf else 1
        needed += power * np.log(len(self.points) / len(part.rows))
        is_even = self.is_plain and self.near.are_evenly_spaced
        margin, modes, verdict = chance.best_verdict(layers, shape, needed, is_even)
        split = Split(*part, margin, np.zeros(len(part.rows), np.int64), np.zeros(1))
        if modes and verdict and (margin > 0 or forced):
            labels = modes.labels(verdict.modes)
            margins = verdict.margins.clip(*((1e-6, None) if margin > 0 else (None, margin)))
            margins = np.pad(margins, (0, int(labels.max()) - len(margins)), "maximum")
            split = Split(part.rows, modes.layer.units, margin, labels, np.append(np.inf, margins))
        return self._balanced(split, shape) if forced and margin <= 0 else split

    def _balanced(self, split: Split, shape: Shape) -> Split:
        """The same, if it parts more than strays. Otherwise halves along the longest axis."""
        rows, along = split.rows, shape.along
        sizes = np.sort(np.bincount(split.labels, self.weights[rows]))
        if len(rows) < 2 or sizes[:-1].sum() > LEAST_FORCED_SHARE * sizes.sum():
            return split
        # These rank below every valley, and the widest part comes first.
        scatter = self.points[rows].var(axis=0).sum() * len(rows) / np.median(self.radii) ** 2
        margin = -100 - 1 / np.log(2 + scatter)
        return Split(
            rows, split.units, margin, (along > 0).astype(np.int64), np.array([np.inf, margin])
        )

    def _linked(self, labels: Indices, history: list[tuple[Indices, Floats]]) -> LinkedClusters:
        """A link between neighbouring clusters has the margin of the split that parted them."""
        if not labels.any():
            return LinkedClusters.of_one(len(labels))
        numbers = self.near.numbers
        near = np.column_stack([np.arange(len(labels)).repeat(numbers.shape[1]), numbers.ravel()])
        nodes, unit = BasinPoints(self.points, labels), np.median(self.radii)
        pairs, guesses = linking_pairs(nodes, near, -np.log(self.radii), unit)
        margins = np.full(len(pairs), np.nan)
        for parts, own in history:
            parted = np.isnan(margins) & (parts[pairs[:, 0]] != parts[pairs[:, 1]])
            margins[parted] = own[pairs[parted]].min(axis=1)
        order = np.lexsort((-guesses, margins))
        kept = order[highest_forest(labels[pairs[order]], -np.arange(len(order), dtype=np.float64))]
        return LinkedClusters(labels, pairs[kept], chance.significances(margins[kept]))
