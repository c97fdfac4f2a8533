"""Pictures. Each function takes and returns a matplotlib Axes; matplotlib loads on first use."""

from fastms.plot.basins import basins
from fastms.plot.hierarchy import persistence, tree
from fastms.plot.lines import lines
from fastms.plot.ridges import ridges

__all__ = ["basins", "lines", "persistence", "ridges", "tree"]
