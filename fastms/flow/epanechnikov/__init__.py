"""Exact flows and projections on an Epanechnikov estimate, whose gradient jumps."""

from fastms.flow.epanechnikov.creases import along_creases
from fastms.flow.epanechnikov.rims import RimTracer

__all__ = ["RimTracer", "along_creases"]
