"""A density in standard coordinates, where its length scale is 1: what every stage works on."""

import math
from typing import Any

import numpy as np

from fastms._types import Floats, Mask
from fastms.data.sample import Sample
from fastms.densities.frame import Frame
from fastms.densities.vectors import norms
from fastms.engines.base import Engine, Local
from fastms.engines.local_scale import UNIFORM, LocalScale

# A density that does not say where its mass lies is probed at these distances from given points.
PROBE_RADII = 2.0 ** np.arange(0, 8, 0.5)
N_PROBES = 2048


class StandardDensity:
    """This wraps any `Density`. Kernel estimates and mixtures override what they know better."""

    smoothness = math.inf  # how many continuous derivatives it has
    detail = 1.0  # the size of its smallest features
    has_counts = False  # whether it has sampling noise, which `log_counts` measures
    sample: Sample | None = None  # its rows, if they are all in memory

    def __init__(self, frame: Frame, original: Any) -> None:
        self.frame, self.d = frame, len(frame.origin)
        self._original, self._inverse = original, frame.inverse()

    def evaluate(self, points: Floats, order: int, share: float | None = None) -> Local:
        """`share` is how much of a sum may be dropped, for callers that set their own accuracy."""
        return self._inverse.evaluate(self._original.evaluate, points, order)

    def evaluate_directly(self, points: Floats, order: int, share: float | None = None) -> Local:
        """The same, without any lattice."""
        return self.evaluate(points, order, share)

    def log_heights(self, points: Floats, log_level: float) -> Floats:
        """log f, which need be accurate only where it is not far below this level."""
        return self.evaluate(points, 0).log_density

    def inexact(self, points: Floats) -> Mask:
        """Where `evaluate` may be off by 1e-6 in the log density."""
        return np.zeros(len(points), bool)

    def engine(self, n_climbs: int) -> Engine:
        return Engine(self.evaluate, self.d)

    @property
    def local_scale(self) -> LocalScale:
        """What multiplies the length scale, and so every tolerance, near each point."""
        return UNIFORM

    def kernel_scales(self, points: Floats) -> Floats:
        """The mean scale of the kernels that make up the density at each point."""
        return np.ones(len(points))

    @property
    def reduced(self) -> Any:
        """The same density in a subspace that holds its modes, if climbs would gain by it."""
        return None

    def rough(self) -> StandardDensity:
        """The same, for searches that go far out too often to afford the accuracy contract."""
        return self

    def log_counts(self, points: Floats) -> tuple[Floats, float]:
        """Rows log Σ w k and log Σ w k², in observations; and the kernel's standard deviation."""
        raise ValueError(
            "significance measures sampling noise, so it needs a KernelDensity; "
            "cut this tree by level, n_clusters or prominence."
        )

    def overreach(self, points: Floats, shifts: Floats, moves: Floats) -> Floats:
        """Each move's length over 1 + half its shift's. Above 1, the move may skip a hill."""
        return norms(moves) / (1 + norms(shifts) / 2)

    def covering_points(self, known: Floats) -> Floats:
        """Points from which climbs should find every mode that matters near the known ones."""
        known, rng = known[:: 1 + len(known) // N_PROBES], np.random.default_rng(0)
        offsets = rng.choice(PROBE_RADII, (N_PROBES, 1)) * rng.normal(size=(N_PROBES, self.d))
        return np.vstack([known, rng.choice(known, N_PROBES) + offsets / self.d**0.5])

    def exported(self) -> dict[str, Any]:
        """What a pickle holds; `stored.restored_density` reads it."""
        return {"kind": "own", "density": getattr(self._original, "wrapped", self._original)}
