"""The limits that other libraries and the system put on threads, and which of them wins."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import numpy as np
import pytest
from joblib import cpu_count, parallel_config
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

from fastms.core import compiled, threads


def team(n_jobs: int | None = None) -> int:
    with threads.limit(n_jobs):
        return threads.permitted(compiled.openmp_threads())


def blas_threads() -> set[int]:
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


pytestmark = pytest.mark.skipif(team() < 2, reason="needs OpenMP and two cores")
linux = pytest.mark.skipif(sys.platform != "linux", reason="uses /proc, fork or affinity")

STARTED_BY_FIT = """
    import os

    def started_by_fit(**parameters):
        import fastms
        from tests.estimators.parity import blobs

        X, before = blobs(30_000, 2), set(os.listdir("/proc/self/task"))
        fastms.MeanShift(bandwidth=1, **parameters).fit(X)
        return len(set(os.listdir("/proc/self/task")) - before)
"""


def test_joblib_configures_only_the_default():
    default = team()
    with parallel_config(n_jobs=1):
        assert (team(), team(-1), team(2)) == (1, default, 2)
    with parallel_config(n_jobs=-2):
        assert team() == team(-2)
    with parallel_config(n_jobs=2), threadpool_limits(1):
        assert team() == 1
    assert team() == default


@pytest.mark.parametrize(
    "hint", [{"prefer": "threads"}, {"require": "sharedmem"}, {"backend": "threading"}], ids=str
)
def test_joblibs_choice_of_backend_is_no_limit(hint):
    default = team()
    with parallel_config(**hint):
        assert team() == default


@pytest.mark.parametrize("user_api", [None, "openmp"])
def test_main_threads_limit_reaches_other_threads_while_it_lasts(user_api):
    with ThreadPoolExecutor(1) as pool:
        default = pool.submit(team).result()
        with threadpool_limits(1, user_api):
            assert list(pool.map(team, [None, -1, 2])) == [1, 1, 2]
        assert pool.submit(team).result() == default


def test_limit_on_blas_is_no_limit_on_fastms():
    default = team()
    with ThreadPoolExecutor(1) as pool, threadpool_limits(1, "blas"):
        assert team() == pool.submit(team).result() == default


@linux
def test_fit_in_another_thread_obeys_threadpoolctl(run_python):
    printed = run_python(f"""{STARTED_BY_FIT}
    import fastms, threadpoolctl
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(1) as pool:
        with threadpoolctl.threadpool_limits(1):
            print(pool.submit(started_by_fit).result())
        print(pool.submit(started_by_fit).result() > 0)
    """)
    assert printed.split() == ["0", "True"]


@linux
def test_affinity_is_read_at_each_call():
    default, cores = team(), os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        assert (team(), team(-1), team(2)) == (1, 1, 1)
    finally:
        os.sched_setaffinity(0, cores)
    assert team() == default


def test_positive_n_jobs_overrides_openmp_but_not_the_cores():
    with threadpool_limits(1):
        assert (team(), team(-1), team(2), team(10**6)) == (1, 1, 2, cpu_count())


@linux
def test_n_jobs_is_honoured_after_a_local_dask_client(run_python):
    pytest.importorskip("distributed")
    printed = run_python(f"""{STARTED_BY_FIT}
    from distributed import Client

    Client(n_workers=1, host="127.0.0.1", dashboard_address=None).close()
    print(os.environ["OMP_NUM_THREADS"], started_by_fit(), started_by_fit(n_jobs=2))
    """)
    assert printed.split() == ["1", "0", "1"]


@linux
def test_child_of_a_fork_imports_and_fits_after_its_parent_ran_libgomp(run_python):
    libraries = [pool["filepath"] for pool in threadpool_info() if pool["prefix"] == "libgomp"]
    if not libraries:
        pytest.skip("needs libgomp")
    printed = run_python(f"""{STARTED_BY_FIT}
    import ctypes, multiprocessing

    region = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: None)
    for library in {libraries}:
        ctypes.CDLL(library).GOMP_parallel(region, None, 2, 0)

    with multiprocessing.get_context("fork").Pool(1) as pool:
        print(pool.apply_async(started_by_fit, (), dict(n_jobs=2)).get(timeout=300))
    """)
    assert int(printed) == 0


def test_serial_blas_gives_the_same_bits_in_any_thread():
    A = np.random.default_rng(0).normal(size=(400, 400))
    together = Barrier(2)

    def factorise(_):
        together.wait()
        with threads.serial_blas():
            return blas_threads(), np.linalg.eigh(A + A.T)[1]

    with threadpool_limits(1):
        expected = np.linalg.eigh(A + A.T)[1]
    # While this thread holds a limit, threadpoolctl ignores those of other threads.
    with threadpool_limits(2), ThreadPoolExecutor(2) as pool:
        earlier = blas_threads()
        for counts, vectors in pool.map(factorise, range(6)):
            assert counts <= {1}
            assert_array_equal(vectors, expected)
        assert blas_threads() == earlier
