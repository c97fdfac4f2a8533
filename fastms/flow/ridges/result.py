"""What `ridges` returns."""

from typing import Any

import numpy as np

from fastms._stored import Stored
from fastms._types import Floats, Mask
from fastms._validation import is_number
from fastms.flow.rescaled import Rescaled
from fastms.flow.ridges.ascent import Ends, Outcome
from fastms.flow.ridges.curves import link_curves
from fastms.flow.ridges.strength import stands_out

# In an estimate's detail. A ridge may be flat and wide, but others can still run this near to it.
WIDEST = 1.5
STEP = 1e-3  # along a tangent, in length scales


class Ridges(Stored):
    """One point on a ridge for each start.

    Attributes
    ----------
    points : ndarray of shape (n, d)
    converged : ndarray of shape (n,)
        Whether the point reached a ridge. A few stop where the directions across the ridge change
        abruptly, and a start stays where it is if the density there is 0.
    strengths : ndarray of shape (n,)
        How sharply f falls away across the ridge: minus its second derivative, in the direction
        where that is least. It is 0 for a point that has not converged.
    strong : ndarray of shape (n,)
        Whether the point stands out from the background. Its strength is then at least a quarter
        of the typical one or, on a kernel estimate, its curvature is five standard errors.
    dimension : int
        Of the ridges.
    """

    _private = ("_places", "_tangents", "_widths", "_log_strengths", "_periods")

    def __init__(self, density: Rescaled, dimension: int, ends: Ends) -> None:
        self.points, self.dimension = density.frame.points(ends.points), dimension
        self.converged = ends.outcomes == Outcome.ON_RIDGE
        places, self._periods = density.shape.vectors(ends.points), density.frame.space.periods
        self._places, self._tangents = density.embed(places), ends.tangents
        if density.frame.folds:  # curves are linked where periods are circles
            self._tangents = (density.embed(places + STEP * ends.tangents) - self._places) / STEP
        curvatures = np.where(self.converged, ends.curvatures, 0)
        # Logarithms decide everything, since densities underflow in many dimensions.
        with np.errstate(divide="ignore", over="ignore"):
            self._log_strengths = ends.log_heights + np.log(curvatures) - 2 * np.log(density.unit)
            self.strengths = np.exp(self._log_strengths)
            self._widths = curvatures**-0.5
        if density.standard.has_counts:
            details = density.standard.detail * density.standard.kernel_scales(ends.points)
            widest = WIDEST * details / density.lengths(ends.normals)
            self._widths = np.minimum(self._widths, widest)
        self.strong = stands_out(density, ends)

    def __repr__(self) -> str:
        return (
            f"<Ridges of dimension {self.dimension}: {len(self.points)} points in "
            f"{self.points.shape[1]}-D, {np.count_nonzero(self.converged)} converged>"
        )

    def curves(self, min_strength: float | None = None) -> list[Floats]:
        """Link the points of one-dimensional ridges into polylines.

        Parameters
        ----------
        min_strength : float, default=None
            Weaker points are left out. By default, those that are not `strong` are.

        Returns
        -------
        list of ndarray of shape (m, d)
            The longest comes first. Each vertex is one of `points`. A closed curve ends on its
            first vertex, and curves that meet at a junction all end on one vertex.
        """
        if self.dimension != 1:
            raise ValueError(f"Only ridges of dimension 1 are curves; these have {self.dimension}.")
        if not len(rows := np.flatnonzero(self.kept(min_strength))):
            return []
        places = self._places[rows] / np.median(self._widths[rows])
        chains = link_curves(places, self._tangents[rows], self._log_strengths[rows])
        return [self.points[rows[chain]] for chain in chains]

    def kept(self, min_strength: float | None) -> Mask:
        """The points that curves and pictures use. This is for internal use."""
        if min_strength is None:
            return self.strong
        if not is_number(min_strength) or not min_strength >= 0:
            raise ValueError(f"min_strength must be None or at least 0, got {min_strength!r}.")
        return self.converged & (self.strengths >= min_strength)

    def _export(self) -> dict[str, Any]:
        return {
            "places": self._places,
            "tangents": self._tangents,
            "widths": self._widths,
            "log_strengths": self._log_strengths,
            "periods": self._periods,
        }

    def _import(self, model: dict[str, Any]) -> None:
        self._places, self._tangents = model["places"], model["tangents"]
        self._widths, self._log_strengths = model["widths"], model["log_strengths"]
        self._periods = model["periods"]
