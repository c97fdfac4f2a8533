"""An engine whose steps keep to a sphere, or to the space between walls."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from fastms._types import Floats, Indices
from fastms.data.sample import Sample
from fastms.densities.frame import Frame
from fastms.engines.base import Climbs, Engine, Limits, Local, Run, Step
from fastms.engines.local_scale import LocalScale
from fastms.engines.sums import reciprocal


class ConfinedEngine(Engine):
    def __init__(self, engine: Engine, frame: Frame) -> None:
        self._engine, self._frame, self.d = engine, frame, engine.d
        self.unit, self.smoothness, self.lattice = engine.unit, engine.smoothness, engine.lattice
        self.climbs_exactly, self.has_jacobian = engine.climbs_exactly, engine.has_jacobian
        self.height_noise, self.log_normaliser = engine.height_noise, engine.log_normaliser
        self.sources_a_step, self.steps_a_look = engine.sources_a_step, engine.steps_a_look

    @property
    def local_scale(self) -> LocalScale:
        return self._engine.local_scale

    @property
    def rippled(self) -> bool:
        return self._engine.rippled

    @property
    def climbs_singly(self) -> bool:
        """Those climbs take no images."""
        return not self._frame.folds and self._engine.climbs_singly

    def climb(
        self,
        climbs: Climbs,
        rows: Indices,
        precise: bool,
        run: Run,
        limits: Limits,
        radius: float = 0,
    ) -> np.ndarray:
        return self._engine.climb(climbs, rows, precise, run, limits, self._frame.radius)

    def evaluate(self, points: Floats, order: int, share: float | None = None) -> Local:
        return self._frame.local(partial(self._engine.evaluate, share=share), points, order)

    def step(self, points: Floats, curved: bool, precise: bool, floors: Floats | None) -> Step:
        of_sums = partial(self._engine.step, curved=curved, precise=precise, floors=floors)
        return self._frame.step(of_sums, points)

    def window_sums(self, queries: Floats, radius: float) -> Floats:
        """Σ w x is such that the window's mean lies on the space."""
        sums = self._engine.window_sums(self._frame.wrap(queries), radius)
        means = sums[:, :-1] * reciprocal(sums[:, -1])[:, None]
        sums[:, :-1] = self._frame.wrap(means) * sums[:, -1:]
        return sums

    def subsamples(self) -> Iterator[tuple[Sample, float]]:
        """Their sums take no images, and so would be wrong near a wall."""
        return iter(()) if self._frame.folds else self._engine.subsamples()
