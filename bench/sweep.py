"""Time every public call over sizes, dimensions, kernels and bandwidths, and rank the slow corners.

A call's gap is its time over a simple bound: 0.3 ms, 10 ns a value, and above three dimensions
one pass over the pairs within four deviations at the speed of `sgemm`. The size grows tenfold
for as long as the next call should fit in `--seconds`.
"""

import argparse
import itertools
import re
import signal
import time
import warnings
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

import fastms
from bench.report import duration, markdown

DIMENSIONS = [1, 2, 3, 5, 16, 64, 784]
FACTORS = [0.01, 0.1, 10, 100]
POWERS = {"gaussian": None, "epanechnikov": 1, "biweight": 2, "triweight": 3}
MOST_VALUES = 10**8
FEW = 100  # starts of the calls that follow lines

AWKWARD: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "plain": lambda X: X,
    "outlier": lambda X: np.vstack([X[1:], np.full(X.shape[1], 1e9)]),
    "sorted": lambda X: X[np.argsort(X[:, 0])],
    "fortran32": lambda X: np.asfortranarray(X, dtype=np.float32),
    "equal": np.ones_like,
    "line": lambda X: np.repeat(X[:, :1], X.shape[1], axis=1) / X.shape[1] ** 0.5,
    "rounded": np.rint,
}


class Case:
    """Six unit Gaussians, eight apart or more, with a multiple of the sensible bandwidth."""

    def __init__(self, n: int, d: int, kernel: str, factor: float, form: str, seed: int) -> None:
        rng = np.random.default_rng(seed)
        centres = np.zeros((6, d))
        centres[np.arange(6), np.arange(6) % d] = 8 * (1 + np.arange(6) // d)
        self.X = AWKWARD[form](centres[rng.integers(0, 6, n)] + rng.normal(size=(n, d)))
        self.sigma, self.kernel = factor * max(0.6, 0.4 * d**0.5), kernel
        self.radius = factor * max(1.5, 1.4 * d**0.5)
        self.bandwidth = self.sigma if kernel == "gaussian" else 1.2 * self.radius

    @cached_property
    def density(self) -> fastms.KernelDensity:
        return fastms.KernelDensity(self.bandwidth, self.kernel).fit(self.X)

    @cached_property
    def model(self) -> fastms.ModalClustering:
        return fastms.ModalClustering(self.bandwidth, self.kernel).fit(self.X)

    @cached_property
    def level(self) -> float:
        return float(np.median(self.density.score_samples(self.X[:FEW])))

    def bound(self, flops: float) -> float:
        n, d = self.X.shape
        share = np.mean(cdist(self.X[:50], self.X[-2000:]) < 4 * self.sigma) if d > 3 else 0
        return 3e-4 + 1e-8 * n * d + float(share) * n * n * (4 * d + 24) / flops


class Call(NamedTuple):
    run: Callable[[Case, Any], object]
    prepare: Callable[[Case], Any] = lambda case: None  # not timed
    kernels: bool = True
    bandwidths: bool = True


def _density(method: str, rows: int | None = None) -> Call:
    return Call(lambda c, kde: getattr(kde, method)(c.X[:rows]), lambda c: c.density)


def _flat(**options: Any) -> Callable[[Case], fastms.MeanShift]:
    return lambda c: fastms.MeanShift(bandwidth=c.radius, **options).fit(c.X)


def _level(function: Callable[..., object]) -> Call:
    return Call(lambda c, level: function(c.density, c.X[:FEW], log_level=level), lambda c: c.level)


def _lines(flow: str) -> Call:
    return Call(lambda c, kde: fastms.gradient_lines(kde, c.X[:FEW], flow), lambda c: c.density)


CALLS = {
    "MeanShift.fit": Call(lambda c, _: _flat()(c), kernels=False),
    "MeanShift.fit bins": Call(lambda c, _: _flat(bin_seeding=True)(c), kernels=False),
    "MeanShift.predict": Call(lambda c, model: model.predict(c.X), _flat(), kernels=False),
    "get_bin_seeds": Call(lambda c, _: fastms.get_bin_seeds(c.X, c.radius), kernels=False),
    "estimate_bandwidth": Call(
        lambda c, _: fastms.estimate_bandwidth(c.X), kernels=False, bandwidths=False
    ),
    "select_bandwidth": Call(
        lambda c, _: fastms.select_bandwidth(c.X), kernels=False, bandwidths=False
    ),
    "ModalClustering()": Call(
        lambda c, _: fastms.ModalClustering(kernel=c.kernel).fit(c.X), bandwidths=False
    ),
    "score_samples": _density("score_samples"),
    "gradient": _density("gradient"),
    "hessian": _density("hessian", FEW),
    "ModalClustering.fit": Call(lambda c, _: c.model),
    "ModalClustering.predict": Call(lambda c, model: model.predict(c.X), lambda c: c.model),
    "ModalClustering.predict one": Call(lambda c, model: model.predict(c.X[:1]), lambda c: c.model),
    "tree_": Call(lambda c, model: model.tree_, lambda c: c.model),
    "tree_.cut": Call(lambda c, tree: tree.cut(prominence=0.1), lambda c: c.model.tree_),
    "BlurringMeanShift.fit": Call(
        lambda c, _: fastms.BlurringMeanShift(c.bandwidth, kernel=c.kernel).fit(c.X)
    ),
    "gradient_lines mean_shift": _lines("mean_shift"),
    "gradient_lines log_gradient": _lines("log_gradient"),
    "climb_to_level": _level(fastms.climb_to_level),
    "project_to_level": _level(fastms.project_to_level),
}


def settings(call: Call) -> Iterator[tuple[str, float, str]]:
    """The usual setting, and each departure from it in one respect."""
    yield from (("gaussian", 1, form) for form in AWKWARD)
    yield from (("gaussian", factor, "plain") for factor in FACTORS if call.bandwidths)
    yield from ((kernel, 1, "plain") for kernel in POWERS if call.kernels and POWERS[kernel])


def timed(call: Call, case: Case, limit: float) -> float:
    """The seconds that the call takes, or infinity if it or its preparation passes the limit."""
    signal.setitimer(signal.ITIMER_REAL, limit)
    try:
        prepared = call.prepare(case)
        signal.setitimer(signal.ITIMER_REAL, limit)
        start = time.perf_counter()
        call.run(case, prepared)
        return time.perf_counter() - start
    except KeyboardInterrupt:
        if signal.getitimer(signal.ITIMER_REAL)[0]:
            raise
        return np.inf
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def sgemm_flops() -> float:
    matrix = np.ones((2000, 2000), dtype=np.float32)
    matrix @ matrix
    start = time.perf_counter()
    matrix @ matrix
    return 2 * 2000**3 / (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.sweep", description=__doc__)
    parser.add_argument("-k", default="", help="a regular expression that a case's name must match")
    parser.add_argument("--seconds", type=float, default=60, help="the limit for one call")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    warnings.simplefilter("ignore")
    flops, gaps = sgemm_flops(), []
    for (name, call), d in itertools.product(CALLS.items(), DIMENSIONS):
        for kernel, factor, form in settings(call):
            title = f"{name}, d={d}, {kernel}, h×{factor}, {form}"
            if not re.search(options.k, title):
                continue
            n, seconds, whole, cells = 10, 0.0, 0.0, []
            while n <= 10**7 and n * d <= MOST_VALUES and whole * 12 < options.seconds:
                case, start = Case(n, d, kernel, factor, form, options.seed), time.perf_counter()
                seconds = timed(call, case, options.seconds)
                whole, finished = time.perf_counter() - start, seconds < np.inf
                cells.append(duration(seconds) if finished else "over")
                gap = min(seconds, options.seconds) / case.bound(flops)
                gaps.append((gap, title, f"{n:,}", cells[-1]))
                n *= 10
            print(f"{title}: {', '.join(cells)}", flush=True)
    worst = [[f"{gap:,.0f}×", *rest] for gap, *rest in sorted(gaps, reverse=True)[:20]]
    print(markdown(["Gap", "Case", "n", "Time"], worst))


if __name__ == "__main__":
    main()
