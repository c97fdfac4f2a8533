"""The lines that `gradient_lines` returns."""

import operator
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastms._numbers import refuse_non_numbers
from fastms._stored import Stored
from fastms._types import Floats, Indices, Mask
from fastms.densities.frame import Frame
from fastms.densities.frames import restored_frame
from fastms.flow.clocks import CLOCKS, Clock
from fastms.flow.runge_kutta import along


class GradientLines(Stored):
    """One line for each start. `lines[i]` is the (m, d) array of its vertices, the start first.

    Attributes
    ----------
    ends : ndarray of shape (n, d)
        Each line's last vertex.
    converged : ndarray of shape (n,)
        Whether it ended on a critical point. That is a mode, unless the start lies on a saddle or
        a minimum, or exactly on a border between basins.
    n_steps : ndarray of shape (n,)
        Its vertices, less one.
    """

    _private = ("_bounds", "_vertices", "_times", "_interpolants", "_clock", "_frame")

    def __init__(
        self,
        bounds: Indices,
        vertices: Floats,
        times: Floats,
        converged: Mask,
        interpolants: Floats | None = None,
        clock: Clock | None = None,
        frame: Frame | None = None,
    ) -> None:
        # `interpolants` and `clock` describe the step into each vertex. With a `frame`, they and
        # the vertices are in its standard coordinates.
        self._frame = frame
        self._bounds, self._vertices, self._times = bounds, vertices, times
        self._interpolants, self._clock = interpolants, clock
        vertices.flags.writeable = times.flags.writeable = False
        self.ends = self._shown(vertices[bounds[1:] - 1])
        self.converged = converged
        self.n_steps = np.diff(bounds) - 1

    def __repr__(self) -> str:
        return (
            f"<GradientLines: {len(self)} lines in {self.ends.shape[1]}-D, "
            f"{np.count_nonzero(self.converged)} converged>"
        )

    def __len__(self) -> int:
        return len(self.ends)

    def __iter__(self) -> Iterator[Floats]:
        return (self[line] for line in range(len(self)))

    def __getitem__(self, line: int) -> Floats:
        return self._shown(self._vertices[self._run(line)])

    def times(self, line: int) -> Floats:
        """The time of each vertex of a line.

        Parameters
        ----------
        line : int

        Returns
        -------
        ndarray of shape (m,)
        """
        return self._times[self._run(line)]

    def curve(self, line: int, pieces: int = 8) -> Floats:
        """A line for drawing: its vertices, with each step of a flow cut into `pieces`.

        Parameters
        ----------
        line : int
        pieces : int, default=8

        Returns
        -------
        ndarray of shape (k, d)
        """
        run = self._run(line)
        if self._interpolants is None:
            return self[line]
        steps = np.arange(run.start + 1, run.stop)
        shares = np.tile(np.arange(pieces) / pieces, len(steps))
        return np.vstack([self._within(steps.repeat(pieces), shares), self.ends[line]])

    def at(self, t: ArrayLike) -> Floats:
        """Each line's position at the time t, or at its own time in t.

        A stepped line is straight between vertices, and a finished line stays at its end.

        Parameters
        ----------
        t : float or array-like of shape (n,)

        Returns
        -------
        ndarray of shape (n, d)
        """
        times = self._check_times(t)
        starts = self._shown(self._vertices[self._bounds[:-1]])
        positions = np.where(times[:, None] == 0, starts, self.ends)
        rows = np.flatnonzero((times > 0) & (times < self._times[self._bounds[1:] - 1]))
        times = times[rows]
        before, after = self._bounds[rows], self._bounds[rows + 1] - 1
        for _ in range(int(self.n_steps.max()).bit_length()):
            middle = (before + after) // 2
            passed = self._times[middle] <= times
            before, after = np.where(passed, middle, before), np.where(passed, after, middle)
        shares = (times - self._times[before]) / (self._times[after] - self._times[before])
        if self._clock is not None:
            shares = self._clock.shares(after, shares)
        positions[rows] = self._within(after, shares)
        return positions

    def _within(self, steps: Indices, shares: Floats) -> Floats:
        starts = self._vertices[steps - 1]
        moves = self._vertices[steps] - starts
        if self._interpolants is None:
            return self._shown(starts + shares[:, None] * moves)
        return self._shown(starts + along(moves, self._interpolants[steps], shares))

    def _shown(self, points: Floats) -> Floats:
        return self._frame.points(points) if self._frame else points

    def _run(self, line: int) -> slice:
        if not -len(self) <= operator.index(line) < len(self):
            raise IndexError(f"There is no line {line} among {len(self)} lines.")
        line %= len(self)
        return slice(self._bounds[line], self._bounds[line + 1])

    def _check_times(self, t: Any) -> Floats:
        refuse_non_numbers(t, "t")
        times = np.asarray(t)
        if times.dtype.kind not in "iuf" or times.shape not in ((), (len(self),)):
            raise ValueError(f"t must be one number, or one for each of the {len(self)} lines.")
        if not (times >= 0).all():
            raise ValueError("t must not be negative or NaN.")
        return np.broadcast_to(times.astype(np.float64), len(self))

    def _export(self) -> dict[str, Any]:
        return {
            "bounds": self._bounds,
            "vertices": self._vertices,
            "times": self._times,
            "interpolants": self._interpolants,
            "clock": self._clock and (self._clock.flow, self._clock.coefficients),
            "frame": self._frame and self._frame.exported(),
        }

    def _import(self, model: dict[str, Any]) -> None:
        self._bounds, self._vertices = model["bounds"], model["vertices"]
        self._times, self._interpolants = model["times"], model["interpolants"]
        clock, frame = model["clock"], model.get("frame")
        self._frame = frame and restored_frame(frame)
        self._clock = clock and CLOCKS[clock[0]](clock[1])
