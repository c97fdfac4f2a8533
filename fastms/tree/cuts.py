"""A cut is a table from modes to clusters, −1 for noise, applied to the basins in one pass.

Each cut keeps some modes. Any other mode's basin joins the one across its saddle, which need
not be its parent's. Clusters are numbered by their highest modes.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastms._types import Floats, Indices, Mask
from fastms._validation import check_count, check_positive, is_number
from fastms.core import compiled
from fastms.data.groups import group_weights
from fastms.modes.graphs import components


class Cut(NamedTuple):
    """A checked request, by "log_level", "n_clusters", "prominence", "significance" or None."""

    by: str | None
    value: float
    min_cluster_size: float


def check_cut(min_cluster_size: Any = None, **criteria: Any) -> Cut:
    """At most one of the criteria may be other than None."""
    given = {name: value for name, value in criteria.items() if value is not None}
    if len(given) > 1:
        listed = " and ".join(f"{name}={value!r}" for name, value in given.items())
        raise ValueError(f"Conflicting cuts: {listed}. Give only one of them.")
    least = (
        0.0 if min_cluster_size is None else check_positive("min_cluster_size", min_cluster_size)
    )
    if not given:
        return Cut(None, 0.0, least)
    [(name, value)] = given.items()
    if name == "n_clusters":
        return Cut(name, check_count(name, value, 1), least)
    lowest = -math.inf if name == "log_level" else 0
    if not is_number(value) or not lowest <= float(value):
        kind = "a number" if name == "log_level" else "a number of at least 0"
        raise ValueError(f"{name} must be {kind}, got {value!r}.")
    if name == "level":
        return Cut("log_level", math.log(value) if value else -math.inf, least)
    return Cut(name, float(value), least)


def cluster_table(sides: Indices, kept: Mask, merged: Mask) -> Indices:
    """Join the two sides of each merged mode's saddle. A group with no kept mode is noise."""
    groups = components(sides[merged], len(kept))
    return _renumbered(groups, np.bincount(groups, kept) > 0)


def without_small_clusters(table: Indices, sizes: Floats, least: float) -> Indices:
    """Clusters that weigh less than `least` become noise."""
    return without_clusters(table, group_weights(table, sizes) < least)


def without_clusters(table: Indices, dropped: Mask) -> Indices:
    return _renumbered(table, ~dropped)


def _renumbered(groups: Indices, stays: Mask) -> Indices:
    return compiled.relabel(np.where(stays, np.cumsum(stays) - 1, -1), groups)


def highest_modes(table: Indices) -> Indices:
    """The first mode of each cluster."""
    clusters, firsts = np.unique(table, return_index=True)
    return firsts[clusters >= 0]
