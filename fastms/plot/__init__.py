"""Pictures. Each function takes and returns a matplotlib Axes; matplotlib loads on first use."""

from fastms.plot.basins import basins
from fastms.plot.density import density
from fastms.plot.hierarchy import persistence, tree
from fastms.plot.lines import lines
from fastms.plot.ridges import ridges

__all__ = ["basins", "density", "lines", "persistence", "ridges", "tree"]
