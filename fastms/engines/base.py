"""What an engine offers. Stages ask it what it can do, never what class it is."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from fastms._types import Floats, Indices, Mask
from fastms.core import compiled
from fastms.data.sample import Sample, as_rows
from fastms.engines.local_scale import UNIFORM, LocalScale
from fastms.engines.spline import Lattice

NOT_ASKED: Floats = np.empty(0)
# The trust radius, the tolerance, the shift that is a stall, and the noise in a height.
Limits = tuple[float, float, float, float]


class Local(NamedTuple):
    """A density f around each of n points. Where f is 0, the log is −inf and the rest is 0.

    Attributes
    ----------
    log_density : ndarray of shape (n,)
    shift : ndarray of shape (n, d)
        A step that never lowers f. It is needed from order 1.
    gradient : ndarray of shape (n, d)
        ∇ log f. It is needed from order 1.
    hessian : ndarray of shape (n, d, d)
        ∇² log f. It is needed at order 2.
    """

    log_density: Floats
    shift: Floats = NOT_ASKED
    gradient: Floats = NOT_ASKED
    hessian: Floats = NOT_ASKED


class Step(NamedTuple):
    log_density: Floats
    shift: Floats
    rate_bound: Floats  # on how much the iteration can stretch any direction here
    jacobian: Floats | None = None  # of the shift


class Climbs(NamedTuple):
    """Climbs under way, as `advance_climbs` keeps them."""

    points: Floats
    memory: Floats
    paces: np.ndarray
    log_heights: Floats  # at the last step, or −inf before the first
    rate_bounds: Floats

    @classmethod
    def starting(cls, points: Floats, pace: int = 0) -> Climbs:
        m, d = points.shape
        memory = np.zeros((m, d + compiled.HISTORY_VALUES))
        memory[:, -3:] = -np.inf, 1, 1  # the last height, the damping and the rate
        paces = np.full(m, pace, dtype=np.uint8)
        return cls(points.copy(), memory, paces, np.full(m, -np.inf), np.ones(m))


class Run(NamedTuple):
    """The steps that each climb takes in one call of `Engine.climb`."""

    least_steps: int
    most_steps: int  # it goes on beyond the least while it needs no new search of the rows
    leap_error: float = 0.0  # unless it is 0, leaps are corrected, and sized to miss by so much


class Engine:
    """The plainest engine: a function that evaluates a density in d dimensions."""

    unit = 1.0  # the size of the density's features
    smoothness = math.inf  # how many continuous derivatives it has
    climbs_exactly = True
    has_jacobian = False
    height_noise = 1e-11  # in the log density of a precise step
    sources_a_step = 0  # the rows that one step may sum, which shortcuts would save
    steps_a_look = 1  # that a climb takes between looks for a shortcut
    log_normaliser = 0.0  # the log of the sum of kernels, less that of the density
    lattice: Lattice | None = None  # whose cells can be labelled

    def __init__(self, evaluate: Callable[[Floats, int], Local], d: int) -> None:
        self._evaluate, self.d = evaluate, d

    @property
    def local_scale(self) -> LocalScale:
        """What multiplies `unit` near each point."""
        return UNIFORM

    @property
    def rippled(self) -> bool:
        """Whether climbs pass many saddles closely, so that long steps would go astray."""
        return False

    @property
    def climbs_singly(self) -> bool:
        """Whether `climb` costs less than taking each step for all the points at once."""
        return False

    def climb(
        self,
        climbs: Climbs,
        rows: Indices,
        precise: bool,
        run: Run,
        limits: Limits,
        radius: float = 0,
    ) -> np.ndarray:
        """Take these climbs on while their steps are cheap, and return how many those were.

        The steps are straight, or keep to the sphere of this radius.
        """
        raise NotImplementedError

    def evaluate(self, points: Floats, order: int, share: float | None = None) -> Local:
        """`share` is how much of a sum may be dropped, for callers that set their own accuracy."""
        return self._evaluate(points, order)

    def log_heights(self, points: Floats) -> Floats:
        """log f, where f may also be off by 1e-6 of its peak, so that tails can cost little."""
        return self.evaluate(points, 0).log_density

    def inexact(self, points: Floats) -> Mask:
        """Where a log density may be off by 1e-6."""
        return np.zeros(len(points), bool)

    def log_counts(self, points: Floats) -> Floats:
        """log Σ w k and log Σ w k², as two rows. An engine that sums kernels must offer them."""
        raise NotImplementedError

    def step(self, points: Floats, curved: bool, precise: bool, floors: Floats | None) -> Step:
        """With the Jacobian if `curved`. `floors` are lower bounds on the log density."""
        local = self.evaluate(points, 1)
        return Step(local.log_density, as_rows(local.shift), np.full(len(points), np.inf))

    def window_sums(self, queries: Floats, radius: float) -> Floats:
        """Rows (Σ w x, Σ w) within the radius. An engine of smoothness 0 must offer them."""
        raise NotImplementedError

    def subsamples(self) -> Iterator[tuple[Sample, float]]:
        """Subsamples for Gaussian steps, the smallest first, each with its share of the weight."""
        return iter(())
