"""How many threads a compiled call may use. No setting of the process outlasts a call."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache
from numbers import Integral
from pathlib import Path
from threading import RLock, current_thread, main_thread

import threadpoolctl
from joblib import cpu_count
from joblib.parallel import get_active_backend

from fastms import core

PF_FORKNOEXEC = 0x40  # Linux's flag for a process that was forked and has not called exec

_n_jobs: ContextVar[int | None] = ContextVar("n_jobs", default=None)
_blas_lock = RLock()


def _forked_before_import() -> bool:
    try:
        fields = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()
    except OSError:
        return False
    return bool(int(fields[6]) & PF_FORKNOEXEC)


def _note_fork() -> None:
    global _forked, _blas_lock
    _forked, _blas_lock = True, RLock()


# libgomp hangs in a child whose parent has run a parallel region, ours or another library's.
_forked = _forked_before_import()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)


class _Controller(threadpoolctl.LibController):
    """Hears threadpoolctl's limit in the main thread, which OpenMP hides from other threads.

    Other threads' limits stay their own: overlapping ones would restore each other's values.
    """

    user_api, internal_api = "openmp", "fastms"
    filename_prefixes, check_symbols = ("_cpu.",), ("PyInit__cpu",)
    main_limit: int | None = None

    def get_num_threads(self) -> int:
        return max(1, core.compiled.openmp_threads())

    def set_num_threads(self, num_threads: int) -> None:
        if current_thread() is main_thread():
            _Controller.main_limit = num_threads

    def get_version(self) -> None:
        return None

    def set_additional_attributes(self) -> None:
        pass


threadpoolctl.register(_Controller)


@cache
def _cores(affinity: int | None) -> int:
    """Counted again only for a new affinity, since reading the container's quota is slow."""
    return cpu_count()


def requested() -> int:
    """`n_jobs`, or else that of `joblib.parallel_config`, or else −1."""
    # With a hint to prefer threads, joblib would report 1 whatever was configured.
    return _n_jobs.get() or get_active_backend(prefer=None, require=None)[1] or -1


def permitted(openmp_limit: int) -> int:
    """The threads for a call. As OpenMP's `num_threads` does, a positive `n_jobs` overrides
    `openmp_limit`, which is 0 in a build without OpenMP."""
    if _forked or not openmp_limit:
        return 1
    cores = _cores(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else None)
    if (n_jobs := _n_jobs.get() or 0) > 0:
        return min(n_jobs, cores)
    if _Controller.main_limit and current_thread() is not main_thread():
        openmp_limit = min(openmp_limit, _Controller.main_limit)
    n_jobs = requested()
    wanted = n_jobs if n_jobs > 0 else cores + 1 + n_jobs
    return max(1, min(wanted, openmp_limit, cores))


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


@cache
def _blas_libraries() -> list[threadpoolctl.LibController]:
    return threadpoolctl.ThreadpoolController().select(user_api="blas").lib_controllers


@contextmanager
def serial_blas() -> Iterator[None]:
    """For a short factorisation: it wakes no thread, and its bits depend on no thread count."""
    with _blas_lock, ExitStack() as restore:
        for blas in _blas_libraries():
            if (earlier := blas.num_threads) != 1:
                # OpenBLAS's public setter does nothing once another thread has set a limit.
                set_threads = getattr(blas, "_real_set_num_threads", blas.set_num_threads)
                restore.callback(set_threads, earlier)
                set_threads(1)
        yield
