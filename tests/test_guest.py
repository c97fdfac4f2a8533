"""Living in someone else's process: threads, forks, interrupts and memory.

Delays are read from the calling thread's processor time, which a busy machine does not stretch.
"""

import ctypes
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import numpy as np
import pytest
from joblib import cpu_count
from numpy.testing import assert_array_equal

import fastms
from fastms.core import compiled, threads
from tests.estimators.every import answers, every_estimator, fit_answers
from tests.estimators.parity import blobs

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses /proc, fork and timers")
threaded = pytest.mark.skipif(
    threads.permitted(compiled.openmp_threads()) < 2, reason="needs OpenMP and two cores"
)

# Large enough to be shared among threads, with the bandwidth for each.
SHAPES = {(30_000, 2): 1.0, (3000, 5): 1.5, (1000, 40): 8.0}

FIT_EVERYTHING = """
    import os, time
    import fastms
    from tests.estimators.every import ESTIMATORS, fit_answers
    from tests.estimators.parity import blobs

    def fit_everything(**parameters):
        cases = [(20_000, 2, {"bandwidth": 1}), (600, 40, {"bandwidth": 8}), (100, 150, {})]
        return [
            fit_answers(estimator, blobs(n, d), **given, **parameters).tolist()
            for estimator in ESTIMATORS
            for n, d, given in cases
        ]
"""


def use_of_threads(run_python, set_up="", arguments="", **variables):
    """The threads that the fits leave, and the seconds that threads other than the caller ran."""
    printed = run_python(
        f"""{FIT_EVERYTHING}
    def usage():
        return len(os.listdir("/proc/self/task")), time.process_time() - time.thread_time()

    {set_up}
    idle = -1
    while usage()[1] - idle > 1e-4:  # BLAS's threads spin for a while after they start
        idle = usage()[1]
        time.sleep(0.2)
    before = usage()
    fit_everything({arguments})
    print(*(after - earlier for after, earlier in zip(usage(), before)))
    """,
        **variables,
    )
    return map(float, printed.split())


@threaded
def test_fits_use_the_other_cores_by_default(run_python):
    started, seconds = use_of_threads(run_python)
    assert 1 <= started < cpu_count()
    assert seconds > 1e-3


@threaded
@pytest.mark.parametrize(
    "limit",
    [
        {"arguments": "n_jobs=1, verbose=True"},
        {"OMP_NUM_THREADS": "1"},
        {"set_up": "import threadpoolctl; threadpoolctl.threadpool_limits(1)"},
        {
            "set_up": "import joblib; joblib.parallel_config(n_jobs=1)",
            "arguments": "verbose=True",
        },
    ],
    ids=["n_jobs", "OMP_NUM_THREADS", "threadpoolctl", "joblib"],
)
def test_limit_of_one_starts_no_thread_and_wakes_none(run_python, limit):
    started, seconds = use_of_threads(run_python, **limit)
    assert started == 0
    assert seconds < 1e-3


@threaded
@pytest.mark.parametrize(
    "tree",
    [
        "fastms.ModalClustering(1, n_jobs=1).fit(X).tree_",
        "fastms.cluster_tree(fastms.KernelDensity(1, n_jobs=1).fit(X), X)",
    ],
    ids=["tree_", "cluster_tree"],
)
def test_tree_keeps_to_the_n_jobs_of_its_density(run_python, tree):
    run_python(f"""{FIT_EVERYTHING}
    X = blobs(200_000, 2)
    before = len(os.listdir("/proc/self/task"))
    tree = {tree}
    tree.significances, tree.cut(n_clusters=1), tree.level_set(0.01)
    assert len(os.listdir("/proc/self/task")) == before
    """)


@threaded
def test_quota_that_joblib_reports_is_obeyed(run_python):
    started, _ = use_of_threads(run_python, LOKY_MAX_CPU_COUNT="1")
    assert started == 0


@threaded
@every_estimator
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_results_are_bit_identical_on_any_thread_count(estimator, shape, monkeypatch):
    fit = partial(fit_answers, estimator, blobs(*shape), bandwidth=SHAPES[shape])
    expected = fit(n_jobs=1)
    assert_array_equal(fit(n_jobs=2), expected)
    monkeypatch.setattr(threads, "permitted", lambda openmp_limit: 5)
    assert_array_equal(fit(), expected)


def test_child_of_a_fork_fits_after_its_parent_has(run_python):
    run_python(f"""{FIT_EVERYTHING}
    import multiprocessing
    expected = fit_everything()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(fit_everything).get(timeout=600) == expected
    """)


@every_estimator
def test_two_python_threads_fit_at_once(estimator):
    inputs = [blobs(10_000, 2), blobs(2000, 5)] * 2
    fit = partial(fit_answers, estimator, bandwidth=1.5)
    with ThreadPoolExecutor(2) as pool:
        for X, found in zip(inputs, pool.map(fit, inputs), strict=True):
            assert_array_equal(found, fit(X))


@contextmanager
def interrupted_after(seconds):
    """Press Ctrl-C after this much work; yields the moments at which signals were heard."""
    heard = [time.thread_time()]

    def listen(*_):
        heard.append(time.thread_time())
        if heard[-1] - heard[0] > seconds:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.raise_signal(signal.SIGINT)

    earlier = {
        signal.SIGALRM: signal.signal(signal.SIGALRM, listen),
        signal.SIGINT: signal.signal(signal.SIGINT, signal.default_int_handler),
    }
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
            yield heard
        heard.append(time.thread_time())
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        for number, handler in earlier.items():
            signal.signal(number, handler)


@pytest.mark.resources
@every_estimator
@pytest.mark.parametrize(
    ("shape", "bandwidth"), [((2_000_000, 2), 0.3), ((100_000, 40), 8)], ids=str
)
def test_ctrl_c_is_heard_at_any_moment(estimator, shape, bandwidth):
    X = blobs(*shape)
    with interrupted_after(0.7) as heard:
        while True:
            fit_answers(estimator, X, bandwidth=bandwidth)
    assert np.diff(heard).max() < 0.3


@pytest.mark.resources
def test_ctrl_c_ends_estimate_bandwidth():
    X = blobs(200_000, 20)
    with interrupted_after(0.5) as heard:
        fastms.estimate_bandwidth(X)
    assert np.diff(heard).max() < 0.3


@every_estimator
def test_interrupted_fit_leaves_the_earlier_fit(estimator):
    small, large = blobs(100, 2), blobs(1_000_000, 20)
    model = estimator(bandwidth=2).fit(small)
    expected = answers(model, small)
    with interrupted_after(0.002):
        model.fit(large)
    assert_array_equal(answers(model, small), expected)


@pytest.mark.resources
@every_estimator
def test_other_python_threads_run_during_a_fit(estimator):
    X = blobs(100_000, 40)
    clock = time.pthread_getcpuclockid(threading.get_ident())
    ticks, done = [time.clock_gettime(clock)], threading.Event()

    def tick():
        while not done.wait(0.002):
            ticks.append(time.clock_gettime(clock))

    ticker = threading.Thread(target=tick)
    ticker.start()
    try:
        with interrupted_after(0.5):
            while True:
                fit_answers(estimator, X, bandwidth=8)
    finally:
        done.set()
        ticker.join()
    assert np.diff([*ticks, time.clock_gettime(clock)]).max() < 0.25


@pytest.mark.resources
@pytest.mark.skipif(
    sys.platform != "linux" or not hasattr(ctypes.CDLL(None), "mallinfo2"), reason="needs glibc"
)
def test_repeated_fits_leak_nothing(run_python):
    printed = run_python(f"""{FIT_EVERYTHING}
    import ctypes, gc

    class Heap(ctypes.Structure):
        _fields_ = [("counts", ctypes.c_size_t * 10)]

    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = Heap

    def allocated_after(rounds):
        for _ in range(rounds):
            fit_everything()
        gc.collect()
        mapped, in_use = mallinfo().counts[4:8:3]
        return mapped + in_use

    settled = allocated_after(2)
    print(allocated_after(6) - settled)
    """)
    assert int(printed) < 2e5


def test_import_loads_no_optional_package(run_python):
    printed = run_python("import sys, fastms; print(*sys.modules)")
    assert not {"dask", "matplotlib", "tqdm"} & set(printed.split())
