"""A local Dask cluster, and blobs that are generated on it chunk by chunk."""

from functools import partial

import dask.array as da
import numpy as np
from distributed import Client

from bench.workloads import N_BLOBS, blob_centres

CHUNK_ROWS = 4_000_000


def local_client(n_workers: int, memory_limit: str = "auto") -> Client:
    """Workers of one thread each."""
    return Client(
        n_workers=n_workers,
        threads_per_worker=1,
        memory_limit=memory_limit,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # its status pages need a port too
    )


def lazy_blobs(n: int, seed: int = 0) -> da.Array:
    """The 2-D blobs of `workloads`. No chunk exists until a task needs it."""
    chunks = da.core.normalize_chunks((CHUNK_ROWS, 2), (n, 2))
    return da.map_blocks(partial(_chunk, chunks[0], seed), chunks=chunks, meta=np.empty((0, 2)))


def _chunk(lengths: tuple[int, ...], seed: int, block_id: tuple[int, int]) -> np.ndarray:
    rng, n = np.random.default_rng([seed, block_id[0]]), lengths[block_id[0]]
    points = rng.normal(size=(n, 2))
    points += blob_centres(2, seed).take(rng.integers(0, N_BLOBS, n), axis=0)
    return points
