"""Many bracketed roots at once, by the Illinois form of false position."""

from collections.abc import Callable

import numpy as np

from fastms._types import Floats, Indices

MOST_STEPS = 100


def crossings(
    function: Callable[[Indices, Floats], Floats], first: Floats, last: Floats, tolerance: float
) -> Floats:
    """For each row, an s in [0, 1] where `function(rows, s)` is within `tolerance` of 0.

    `first` and `last` are its values at 0 and 1, of opposite signs, and may be infinite.
    """
    found = np.where(np.abs(first) <= np.abs(last), 0.0, 1.0)
    rows = np.flatnonzero(np.sign(first) * np.sign(last) < 0)
    old, new = np.zeros(len(rows)), np.ones(len(rows))
    at_old, at_new = first[rows], last[rows]
    for _ in range(MOST_STEPS):
        if not len(rows):
            break
        with np.errstate(invalid="ignore"):
            shares = at_new / (at_new - at_old)
        shares[~((shares > 0) & (shares < 1))] = 0.5
        found[rows] = trial = new + shares * (old - new)
        values = function(rows, trial)
        crossed = (values > 0) != (at_new > 0)
        old, at_old = np.where(crossed, new, old), np.where(crossed, at_new, at_old / 2)
        going = (np.abs(values) > tolerance) & (np.abs(trial - old) > 1e-14)
        rows, old, at_old = rows[going], old[going], at_old[going]
        new, at_new = trial[going], values[going]
    return found
