"""How many threads a compiled call may use. No setting of the process outlasts a call."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from numbers import Integral
from threading import RLock

from joblib import cpu_count
from threadpoolctl import ThreadpoolController

_n_jobs: ContextVar[int] = ContextVar("n_jobs", default=-1)
_forked = False
_cores = cache(cpu_count)  # it reads the container's quota, which is slow
_pools = cache(ThreadpoolController)
_blas_lock = RLock()


def _note_fork() -> None:
    # libgomp hangs in a child whose parent has run a parallel region, ours or another library's.
    global _forked, _blas_lock
    _forked, _blas_lock = True, RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)


def permitted(openmp_limit: int) -> int:
    """The least of `n_jobs`, OpenMP's limit and the cores that this process may use."""
    if _forked:
        return 1
    n_jobs = _n_jobs.get()
    wanted = n_jobs if n_jobs > 0 else _cores() + 1 + n_jobs
    return max(1, min(wanted, openmp_limit, _cores()))


@contextmanager
def limit(n_jobs: int | None) -> Iterator[None]:
    """Apply `n_jobs` to this thread's calls: −1 is every core, −2 all but one, None no change."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs must be None or a non-zero integer, got {n_jobs!r}.")
    token = _n_jobs.set(_n_jobs.get() if n_jobs is None else int(n_jobs))
    try:
        yield
    finally:
        _n_jobs.reset(token)


@contextmanager
def serial_blas() -> Iterator[None]:
    """For a short factorisation: it wakes no thread, and its bits depend on no thread count."""
    with _blas_lock, _pools().limit(limits=1, user_api="blas"):
        yield
