"""From starting points to modes."""

from fastms.modes.basins import Basins, find_basins

__all__ = ["Basins", "find_basins"]
