"""Operations on stacks of vectors and matrices, one for each point."""

import numpy as np

from fastms._types import Floats
from fastms.core import compiled, threads


def dots(a: Floats, b: Floats) -> Floats:
    return np.einsum("...i,...i->...", a, b)


def norms(vectors: Floats) -> Floats:
    return np.sqrt(dots(vectors, vectors))


def eigen(matrices: Floats) -> tuple[Floats, Floats]:
    """Of symmetric matrices: the eigenvalues, rising, and the eigenvectors as columns."""
    if matrices.ndim == 3 and matrices.shape[1] <= compiled.EIGEN_FEATURES:
        return compiled.small_eigen(np.ascontiguousarray(matrices))
    with threads.serial_blas():
        return np.linalg.eigh(matrices)


def unit_vectors(points: Floats) -> Floats:
    """The origin, which has no direction, gets that of the first axis."""
    with np.errstate(over="ignore"):
        lengths2 = np.einsum("...i,...i->...", points, points)
    if (extreme := (lengths2 < 1e-280) | (lengths2 > 1e280)).any():
        points, odd = points.copy(), points[extreme]
        odd[~odd.any(axis=1), 0] = 1
        points[extreme] = odd / np.abs(odd).max(axis=1, keepdims=True)
        return unit_vectors(points)
    return points / np.sqrt(lengths2)[..., None]


def across(normals: Floats, matrices: Floats) -> Floats:
    """P M P for each symmetric M, where P projects at right angles to its unit normal."""
    images = np.einsum("nij,nj->ni", matrices, normals)
    images -= normals * np.einsum("ni,ni->n", images, normals)[:, None] / 2
    outer = normals[:, :, None] * images[:, None, :]
    return matrices - outer - outer.swapaxes(1, 2)
