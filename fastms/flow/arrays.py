"""Subsets and batches of the moving points."""

from collections.abc import Iterator

from fastms._types import Indices
from fastms.core import tuning
from fastms.engines.base import Local


def take(local: Local, rows: Indices) -> Local:
    return Local(*(part.take(rows, axis=0) if part.size else part for part in local))


def batches(rows: Indices, values_each: int) -> Iterator[Indices]:
    size = max(1, tuning.BATCH_VALUES // values_each)
    return (rows[first : first + size] for first in range(0, len(rows), size))
