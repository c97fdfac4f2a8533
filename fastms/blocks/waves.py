"""Every row climbs, a batch at a time."""

import numpy as np

from fastms._types import Floats
from fastms.blocks.rows import BlockRows
from fastms.modes.summits import Summits


def settle_rows(rows: BlockRows, summits: Summits) -> tuple[Floats, np.ndarray]:
    """The weight of each summit's basin, and each row's summit: −1 for a weight of 0."""
    sizes, labels = np.zeros(0), []
    for block in rows.dataset.source.batches():
        batch = rows.standardise(block)
        found = np.full(batch.n, -1)
        if batch.total_weight:
            sample, places = batch.folded
            found = np.append(summits.settle(sample.points), -1)[places]
        fresh = np.bincount(found + 1, batch.weights, len(summits.points) + 1)[1:]
        sizes = fresh + np.pad(sizes, (0, len(fresh) - len(sizes)))
        labels.append(found.astype(np.min_scalar_type(-1 - len(sizes))))
    return sizes, np.concatenate(labels)
