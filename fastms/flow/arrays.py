"""Operations on stacks of vectors and matrices, one for each moving point."""

from collections.abc import Iterator

import numpy as np

from fastms._types import Floats, Indices
from fastms.core import compiled, threads, tuning
from fastms.engines.base import Local


def eigen(matrices: Floats) -> tuple[Floats, Floats]:
    """Of symmetric matrices: the eigenvalues, rising, and the eigenvectors as columns."""
    if matrices.ndim == 3 and matrices.shape[1] <= compiled.EIGEN_FEATURES:
        return compiled.small_eigen(np.ascontiguousarray(matrices))
    with threads.serial_blas():
        return np.linalg.eigh(matrices)


def take(local: Local, rows: Indices) -> Local:
    return Local(*(part.take(rows, axis=0) if part.size else part for part in local))


def batches(rows: Indices, values_each: int) -> Iterator[Indices]:
    size = max(1, tuning.BATCH_VALUES // values_each)
    return (rows[first : first + size] for first in range(0, len(rows), size))
