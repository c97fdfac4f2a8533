"""Rows and weights. An array, a memory map and a Dask array are each a source of blocks.

A stage is a function of one block and a way to add its results. Only `dask_*` imports Dask.
"""
