"""The metric projection onto a level set."""

from fastms.flow.projection.components import GRAZING
from fastms.flow.projection.search import Projector
from fastms.flow.projection.surface import LANDING, refine_landing

__all__ = ["GRAZING", "LANDING", "Projector", "refine_landing"]
