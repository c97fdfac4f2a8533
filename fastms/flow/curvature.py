"""Eigenvalues and axes of the Hessian at many points, as far as a Newton step needs them.

In many dimensions a Hessian costs as much as d / 4 gradients, and its eigenvalues d³ more. But a
step from a vector b lies in the span of b, Hb, H²b, …, a few of which usually hold it. Lanczos's
method finds that span, with one difference of gradients for each product.
"""

from collections.abc import Callable, Iterator

import numpy as np

from fastms._types import Floats, Indices
from fastms.core import tuning
from fastms.densities.vectors import dots, eigen, norms
from fastms.engines.base import Local
from fastms.flow.arrays import batches

MOST_PRODUCTS = 16
RESIDUAL = 1e-4  # the share of b that the step may leave unsolved
DIFFERENCE = 1e-6  # in length scales, near the origin

Products = Callable[[Indices, Floats], Floats]
Matrices = Callable[[Indices], Floats]
Spectra = Iterator[tuple[Indices, Floats, Floats]]


class Hessians:
    """Of log f at the points, where `local` is the density. `lengths` gives length scales."""

    def __init__(
        self,
        evaluate: Callable[[Floats, int], Local],
        lengths: Callable[[Floats], Floats],
        points: Floats,
    ) -> None:
        self._evaluate, self._lengths, self._points = evaluate, lengths, points
        self.local = evaluate(points, 2 if points.shape[1] <= tuning.FLOW_HESSIAN_FEATURES else 1)

    def times(self, rows: Indices, vectors: Floats) -> Floats:
        if self.local.hessian.size:
            return np.einsum("kij,kj->ki", self.local.hessian[rows], vectors)
        points = self._points[rows]
        spans = DIFFERENCE * np.sqrt(1 + self._lengths(points))
        spans = (spans / np.maximum(self._lengths(vectors), 1e-100))[:, None]
        ahead = self._evaluate(points + spans * vectors, 1).gradient
        return (ahead - self.local.gradient[rows]) / spans

    def matrices(self, rows: Indices) -> Floats:
        if self.local.hessian.size:
            return self.local.hessian[rows]
        return self._evaluate(self._points[rows], 2).hessian

    def spectra(self) -> Spectra:
        """For the step from the gradient."""
        return spectra(self.times, self.matrices, self.local.gradient)


def spectra(times: Products, matrices: Matrices, vectors: Floats) -> Spectra:
    """Of one symmetric matrix a vector: some rows, their rising eigenvalues, and axes as columns.

    Each row comes once, with all d axes or with those that its vector reaches.
    """
    rows, d = np.arange(len(vectors)), vectors.shape[1]
    if d > tuning.FLOW_HESSIAN_FEATURES:
        unsolved = np.ones(len(rows), bool)
        for part in batches(rows, MOST_PRODUCTS * d):
            for found in _lanczos(times, part, vectors[part]):
                unsolved[found[0]] = False
                yield found
        rows = rows[unsolved]
    for part in batches(rows, d**2):
        yield part, *eigen(matrices(part))


def _lanczos(times: Products, rows: Indices, vectors: Floats) -> Spectra:
    # Without a vector to start from, any that lies on no axis or diagonal shows the spectrum.
    spare = np.sin(np.arange(vectors.shape[1]) + 1)
    vectors = np.where(norms(vectors)[:, None] > 0, vectors, spare)
    basis = (vectors / norms(vectors)[:, None])[:, None]
    projected = np.zeros((len(rows), MOST_PRODUCTS, MOST_PRODUCTS))
    for k in range(1, MOST_PRODUCTS + 1):
        fresh = times(rows, basis[:, -1])
        projected[:, k - 1, :k] = parts = dots(basis, fresh[:, None])
        fresh -= np.einsum("kj,kji->ki", parts, basis)
        fresh -= np.einsum("kj,kji->ki", dots(basis, fresh[:, None]), basis)
        values, turns = eigen(projected[:, :k, :k])
        with np.errstate(divide="ignore", invalid="ignore"):
            unsolved = norms(fresh) * np.abs(dots(turns[:, 0], turns[:, -1] / values))
        done = (unsolved <= RESIDUAL) | (norms(fresh) == 0)
        if done.any():
            yield rows[done], values[done], np.einsum("kji,kjl->kil", basis[done], turns[done])
        if done.all():
            return
        rows, projected, fresh = rows[~done], projected[~done], fresh[~done]
        basis = np.hstack([basis[~done], (fresh / norms(fresh)[:, None])[:, None]])
