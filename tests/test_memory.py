"""Under a cap on memory, a call ends with its result or a MemoryError, and never with a crash."""

import sys

import pytest

pytestmark = [
    pytest.mark.resources,
    pytest.mark.skipif(sys.platform != "linux", reason="the cap is on Linux's address space"),
]

PRELUDE = """
import resource
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from fastms import BlurringMeanShift, KernelDensity, MeanShift, ModalClustering

@contextmanager
def spare(megabytes):
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    before = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (used + int(megabytes * 2**20), before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)

random = np.random.default_rng(0)
"""

CALLS = {
    "lattice": "ModalClustering(0.05).fit(random.normal(size=(200_000, 2))).labels_",
    "tree": "ModalClustering(0.01).fit(random.normal(size=(30_000, 5))).labels_",
    "flat": "MeanShift(bandwidth=0.01).fit(random.normal(size=(50_000, 3))).labels_",
    "Hessians": "KernelDensity(1.0).fit(X := random.normal(size=(200, 80))).hessian(X)",
    "blurring": "BlurringMeanShift(0.01).fit(random.normal(size=(20_000, 4))).labels_",
}


@pytest.mark.parametrize("name", CALLS)
def test_failed_allocation_is_a_memory_error_and_leaves_the_library_working(run_python, name):
    code = f"""
def call():
    random = np.random.default_rng(0)
    return {CALLS[name]}

expected, failures = call(), 0
for megabytes in np.geomspace(0.5, 1000, 45):
    try:
        with spare(megabytes):
            found = call()
        break
    except MemoryError:
        failures += 1
print(failures > 2, np.array_equal(found, expected))
"""
    # With a fixed threshold, freed arrays go back to the system and do not hide the cap.
    assert run_python(PRELUDE + code, MALLOC_MMAP_THRESHOLD_="65536") == "True True\n"


def test_request_past_the_limit_is_refused_with_its_size_before_any_copy(run_python):
    code = """
kde = KernelDensity(1.0).fit(random.normal(size=(10, 784)))
queries = np.broadcast_to(np.float32(1), (10**6, 784))
try:
    with spare(50):
        kde.hessian(queries)
except MemoryError as error:
    print(error)
"""
    assert "(1000000, 784, 784) would need 4,580 GiB" in run_python(PRELUDE + code)
