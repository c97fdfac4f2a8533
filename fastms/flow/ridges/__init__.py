"""Ridges of a density: the points that are highest across them, and the curves through those."""

from fastms.flow.ridges.find import ridges
from fastms.flow.ridges.result import Ridges

__all__ = ["Ridges", "ridges"]
