"""The basins of a field's own rows, when those come in blocks."""

from functools import partial

import numpy as np

from fastms._types import Floats, Indices
from fastms.blocks.cells import CellLabeller, LooseEnds, take_census
from fastms.blocks.field import BlockField
from fastms.blocks.members import Labeller, Members
from fastms.blocks.waves import settle_rows
from fastms.densities.groups import group_weights
from fastms.densities.rows import Rows
from fastms.modes.basins import Atlas, Basins, basins_of, rank
from fastms.modes.cells import Cells
from fastms.modes.summits import Summits
from fastms.modes.terrain import LatticeTerrain, TreeTerrain, terrain_of


def chart(field: BlockField, max_iter: int) -> tuple[Basins, Atlas, Members]:
    rows = field.rows
    all_count = rows.dataset.tally.n_positive == rows.n
    summits = Summits(terrain := terrain_of(field, rows.n), max_iter)
    if isinstance(terrain, LatticeTerrain):
        cells = Cells(terrain, summits)
        n_known = len(summits.points)
        sizes, points, found, from_notes = take_census(rows, cells, summits)
        atlas, kept, table = _rank(field, summits, sizes)
        cells.renumber(table)
        atlas.cells, ends = cells, LooseEnds(points, table[found])
        labeller: Labeller = CellLabeller(cells, atlas.modes, max_iter, ends)
        basins = None
        if from_notes and all_count:
            basins = from_notes(partial(ends.labels_of, table[:n_known]))
    else:
        # These labels cost too much to work out twice, and take a byte or two a row.
        assert isinstance(terrain, TreeTerrain)
        sizes, reached = settle_rows(rows, terrain, summits)
        atlas, kept, table = _rank(field, summits, sizes)
        labels = table.astype(np.min_scalar_type(-len(table)))[reached]
        labeller, basins = partial(_looked_up, labels), rows.dataset.source.as_labels(labels)
    if not all_count:
        labeller, basins = partial(_with_weightless, labeller, atlas), None
    weights = group_weights(table[: len(sizes)], sizes * rows.standardise.unit, len(kept))
    members = Members(field, labeller, weights, basins)
    return basins_of(summits, kept, members.basins), atlas, members


def _rank(field: BlockField, summits: Summits, sizes: Floats) -> tuple[Atlas, Indices, Indices]:
    kept, table = rank(summits, sizes > 0)
    return Atlas.of(field, summits, kept, table), kept, table


def _looked_up(labels: np.ndarray, start: int, rows: Rows) -> Indices:
    return labels[start : start + rows.n].astype(np.int64)


def _with_weightless(labeller: Labeller, atlas: Atlas, start: int, rows: Rows) -> Indices:
    """A row of weight 0 is labelled as a query is."""
    labels = labeller(start, rows)
    if len(unplaced := np.flatnonzero(labels < 0)):
        labels[unplaced] = atlas.labels(rows.points[unplaced])
    return labels
