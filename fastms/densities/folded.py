"""Standard coordinates for features with a period or bounds: flat space between walls.

A period gives the wrapped kernel. A bound mirrors it, so that no mass is lost and the density has
no dip there. `data/folds.py` makes the images that the engines add.
"""

from collections.abc import Callable

import numpy as np

from fastms._types import Floats
from fastms.data.folds import Folds
from fastms.densities.frame import Frame
from fastms.densities.space import Space, on_circles
from fastms.engines.base import Local


class FoldedFrame(Frame):
    """`seams` are the walls in the user's coordinates. The scale couples no walled feature."""

    folds: Folds
    is_flat = False

    def __init__(self, origin: Floats, scale: Floats, space: Space, seams: Floats) -> None:
        super().__init__(origin, scale)
        self.space, self.seams = space, seams
        walls = (seams - origin[:, None]) * (1 / self.axis_scales[:, None])
        self.folds = Folds(np.column_stack([walls, space.periods == 0]))

    def to_standard(self, points: np.ndarray) -> Floats:
        return self.folds.fold(super().to_standard(points))

    def points(self, standard: Floats) -> Floats:
        return self.space.within_limits(super().points(self.wrap(standard)))

    def evaluate(
        self, standard: Callable[[Floats, int], Local], points: Floats, order: int
    ) -> Local:
        local = super().evaluate(standard, points, order)
        if len(outside := np.flatnonzero(self.space.outside(points))):
            for values in local[1 : (1, 3, 4)[order]]:
                values[outside] = 0
            local.log_density[outside] = -np.inf
        return local

    def wrap(self, standard: Floats) -> Floats:
        return self.folds.fold(standard.copy())

    def span(self, starts: Floats, ends: Floats) -> Floats:
        moves, periods = ends - starts, self.folds.periods
        return moves - periods * np.rint(moves / np.where(periods, periods, np.inf))

    def embed(self, standard: Floats) -> Floats:
        return on_circles(standard, self.folds.periods)

    def local(self, of_sums: Callable[[Floats, int], Local], standard: Floats, order: int) -> Local:
        if not (order and self.space.bounded):
            return of_sums(self.wrap(standard), order)
        signs = np.ones(standard.shape)
        local = of_sums(self.folds.fold(standard.copy(), signs), order)
        if order == 2:
            local.hessian[:] *= signs[:, :, None] * signs[:, None, :]
        return local._replace(shift=signs * local.shift, gradient=signs * local.gradient)

    def exported(self) -> tuple:
        return self.origin, self.scale, self.space.exported(), self.seams
