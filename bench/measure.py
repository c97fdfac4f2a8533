"""Time and peak memory of one call, and the time of a call too slow to finish."""

import ctypes
import platform
import re
import statistics
import timeit
from collections.abc import Callable
from pathlib import Path
from time import perf_counter, sleep
from typing import Any, NamedTuple

SECONDS_OF_REPEATS = 1.0
SECONDS_NOT_WORTH_REPEATING = 5.0
SECONDS_FOR_A_PART = 1.5
MEASURES_MEMORY = platform.libc_ver()[0] == "glibc"


class Run(NamedTuple):
    result: Any
    seconds: float
    peak_bytes: int | None  # of resident memory, above what the process held before


def peak_resident_bytes() -> int:
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def first_run(call: Callable[[], Any]) -> Run:
    sleep(0.15)  # until the previous contender's threads have stopped spinning
    if MEASURES_MEMORY:
        ctypes.CDLL(None).malloc_trim(0)  # or the call reuses freed memory unseen
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
        before = peak_resident_bytes()
    start = perf_counter()
    result = call()
    seconds = perf_counter() - start
    return Run(result, seconds, peak_resident_bytes() - before if MEASURES_MEMORY else None)


def rounds_after(first: Run) -> int:
    return min(max(1, round(SECONDS_OF_REPEATS / first.seconds)), 1000)


def typical_run(call: Callable[[], Any]) -> Run:
    """The first run's result and memory, with the median time of the later ones."""
    first = first_run(call)
    if first.seconds > SECONDS_NOT_WORTH_REPEATING:
        return first
    times = timeit.repeat(call, number=1, repeat=rounds_after(first))
    return first._replace(seconds=statistics.median(times))


def projected_run(call: Callable[[int], Any], total: int, least: int) -> Run:
    """The time of `call(total)`, on the line through `call(least)` and a longer call.

    The line leaves the fixed cost unscaled. The result is that of the longer call.
    """
    count = min(least, total)
    call(count)  # starts the worker processes, if any
    short = long = first_run(lambda: call(count))
    while count < total and (extra := long.seconds - short.seconds) < SECONDS_FOR_A_PART:
        growth = min(8, max(2, 1.3 * SECONDS_FOR_A_PART / max(extra, 1e-3)))
        count = min(total, int(count * growth))
        long = first_run(lambda count=count: call(count))
    if count == total:
        return long
    each = (long.seconds - short.seconds) / (count - least)
    return Run(long.result, long.seconds + each * (total - count), None)
