"""The driver for rows that are too many to copy: memory maps and Dask arrays.

Every stage is a function of one block and a way to add its results. Nothing here imports Dask.
"""

from fastms.blocks.bandwidth import choose, resolve_bandwidth
from fastms.blocks.basins import chart
from fastms.blocks.field import fit_field

__all__ = ["chart", "choose", "fit_field", "resolve_bandwidth"]
