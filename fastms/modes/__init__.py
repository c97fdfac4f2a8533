"""From starting points to modes."""

from fastms.modes.basins import assign_basins, find_basins

__all__ = ["assign_basins", "find_basins"]
