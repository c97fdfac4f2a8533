"""Dask arrays as a source of blocks. This package is imported only when one is given."""

from fastms.distributed.source import DaskSource, with_known_chunks

__all__ = ["DaskSource", "with_known_chunks"]
