"""The one place where a space is made: from `metric`, `period` and `bounds`, or from a pickle."""

import math
from typing import Any

import numpy as np

from fastms._types import Floats
from fastms._validation import check_positive, is_number
from fastms.densities.directions import Directions, Geographic, Haversine
from fastms.densities.space import Space

SPACES: dict[str, type[Space]] = {
    kind.metric: kind for kind in (Space, Directions, Haversine, Geographic)
}


def check_space(
    d: int, metric: Any = "euclidean", period: Any = None, bounds: Any = None, names: Any = None
) -> Space:
    """The space of rows with d features, which may have `names`."""
    if not isinstance(metric, str) or metric not in SPACES:
        raise ValueError(f"metric must be one of {', '.join(map(repr, SPACES))}, got {metric!r}.")
    plain = Space.plain(d)
    periods, limits = plain.periods, plain.limits
    if d == 1 and is_number(period):
        period = [period]
    if d == 1 and _is_pair(bounds):
        bounds = [bounds]
    for j, entry in _entries("bounds", bounds, d, "a pair (low, high)"):
        limits[j] = _check_pair(entry, j)
    for j, entry in _entries("period", period, d, "a length"):
        if np.isfinite(limits[j]).any():
            raise ValueError(f"Feature {j} has both a period and bounds, but a circle has no ends.")
        periods[j] = limits[j, 1] = check_positive(f"The period of feature {j}", entry)
        limits[j, 0] = 0
    if metric != "euclidean" and np.isfinite(limits).any():
        raise ValueError(
            f"period and bounds need metric='euclidean'. With metric={metric!r} the rows lie on a "
            "sphere, which already wraps and has no edge."
        )
    space = SPACES[metric](periods, limits)
    if isinstance(space, Haversine):
        if d != 2:
            raise ValueError(f"X has {d} features, but {space.convention}")
        if names is not None:
            space.check_names(names)
    if not space.dimension:
        raise ValueError("metric='cosine' needs at least 2 features, but X has 1 feature(s).")
    return space


def restored_space(metric: str, periods: Floats, limits: Floats) -> Space:
    return SPACES[metric](periods, limits)


def _is_listed(values: Any) -> bool:
    return isinstance(values, list | tuple) or np.ndim(values) > 0


def _is_pair(value: Any) -> bool:
    return _is_listed(value) and len(value) == 2 and all(v is None or is_number(v) for v in value)


def _entries(name: str, values: Any, d: int, each: str) -> list[tuple[int, Any]]:
    if values is not None and not (_is_listed(values) and len(values) == d):
        raise ValueError(
            f"{name} needs one entry for each of the {d} features, {each} or None; got {values!r}."
        )
    return [] if values is None else [(j, v) for j, v in enumerate(values) if v is not None]


def _check_pair(entry: Any, j: int) -> tuple[float, float]:
    if _is_pair(entry):
        low, high = entry
        low, high = -math.inf if low is None else low, math.inf if high is None else high
        if low < high:
            return low, high
    raise ValueError(
        f"The bounds of feature {j} must be a pair (low, high) with low < high, either of which "
        f"may be None; got {entry!r}."
    )
