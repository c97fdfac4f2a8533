"""The moment summary: what a pickle keeps of many rows, so that Gaussian sums stay right."""

from fastms.engines.summary.build import summarise
from fastms.engines.summary.engine import SummaryEngine

__all__ = ["SummaryEngine", "summarise"]
