import argparse
import itertools
import re
import signal
import time
import warnings
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bench import sweep
from bench.report import duration, markdown
from bench.sweep.calls import CALLS, Call, Case
from bench.sweep.inputs import AWKWARD, Input, inputs

FACTORS = [0.01, 0.1, 10, 100]
COMPACT_KERNELS = ["epanechnikov", "biweight", "triweight"]


class Setting(NamedTuple):
    kernel: str = "gaussian"
    factor: float = 1
    form: str = "plain"


def settings(call: Call, data: Input) -> Iterator[Setting]:
    """The usual setting, and each departure from it in one respect."""
    yield Setting()
    if "form" in call.varies and data.generated:
        yield from (Setting(form=form) for form in AWKWARD if form != "plain")
    if "bandwidth" in call.varies:
        yield from (Setting(factor=factor) for factor in FACTORS)
    if "kernel" in call.varies:
        yield from (Setting(kernel) for kernel in COMPACT_KERNELS)


def timed(call: Call, case: Case, limit: float) -> float:
    """The seconds that the call takes: infinity past the limit, NaN if its preparation is."""
    seconds = np.nan
    signal.setitimer(signal.ITIMER_REAL, limit)
    try:
        prepared = call.prepare(case)
        signal.setitimer(signal.ITIMER_REAL, limit)
        seconds, start = np.inf, time.perf_counter()
        call.run(case, prepared)
        seconds = time.perf_counter() - start
    except KeyboardInterrupt:
        if signal.getitimer(signal.ITIMER_REAL)[0]:
            raise
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
    return seconds


def growing(
    call: Call, data: Input, setting: Setting, limit: float, seed: int
) -> Iterator[tuple[Case, float]]:
    """The case and its seconds at each size, until the next one should pass the limit."""
    spent_a_row = 0.0
    for n in data.sizes():
        if 1.2 * n * spent_a_row > limit:
            return
        start, workload = time.perf_counter(), data.draw(n, seed)
        if workload.X.shape[1] not in call.features:
            return
        workload = workload._replace(X=AWKWARD[setting.form](workload.X))
        case = Case(workload, setting.kernel, setting.factor)
        seconds = timed(call, case, limit)
        spent_a_row = (time.perf_counter() - start) / n
        if not np.isnan(seconds):
            yield case, seconds


def sgemm_flops() -> float:
    matrix = np.ones((2000, 2000), dtype=np.float32)
    matrix @ matrix
    start = time.perf_counter()
    matrix @ matrix
    return 2 * 2000**3 / (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.sweep", description=sweep.__doc__)
    parser.add_argument("-k", default="", help="a regular expression that a case's name must match")
    parser.add_argument("--seconds", type=float, default=60, help="the limit for one call")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    warnings.simplefilter("ignore")
    flops, gaps = sgemm_flops(), []
    for data, (name, call) in itertools.product(inputs(), CALLS.items()):
        for setting in settings(call, data):
            title = f"{name}, {data.name}, {setting.kernel}, h×{setting.factor}, {setting.form}"
            if not re.search(options.k, title):
                continue
            cells = []
            for case, seconds in growing(call, data, setting, options.seconds, options.seed):
                cells.append(duration(seconds) if seconds < np.inf else "over")
                gap = min(seconds, options.seconds) / case.bound(flops)
                gaps.append((gap, title, f"{len(case.X):,}", cells[-1]))
            print(f"{title}: {', '.join(cells)}", flush=True)
    worst = [[f"{gap:,.0f}×", *rest] for gap, *rest in sorted(gaps, reverse=True)[:20]]
    print(markdown(["Gap", "Case", "n", "Time"], worst))


if __name__ == "__main__":
    main()
