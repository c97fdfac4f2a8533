"""Swapping scikit-learn's mean shift for ours, inside `sklearn.cluster`."""

from importlib import import_module
from typing import Any

from fastms.estimators import mean_shift

NAMES = ("MeanShift", "mean_shift", "estimate_bandwidth", "get_bin_seeds")
_originals: dict[str, Any] = {}


def patch_sklearn() -> None:
    """Make later imports of the four mean-shift names from `sklearn.cluster` give fastms's."""
    cluster = import_module("sklearn.cluster")
    for name in NAMES:
        _originals.setdefault(name, getattr(cluster, name))
        setattr(cluster, name, getattr(mean_shift, name))


def unpatch_sklearn() -> None:
    """Undo `patch_sklearn`."""
    while _originals:
        setattr(import_module("sklearn.cluster"), *_originals.popitem())
