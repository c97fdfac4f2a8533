"""Time ModalClustering and its tree from a hundredth to a hundred times the usual bandwidth.

The yardstick is SciPy's search for each row's 16 nearest, with the building of its k-d tree. All
times are processor seconds on one thread, so a busy machine changes them little.
"""

import argparse
import os
import re
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import KDTree

import fastms
from bench import workloads
from bench.report import duration, markdown, rounded
from bench.sweep.inputs import public
from bench.workloads import Workload

TARGET = 4  # yardsticks


class Sweep(NamedTuple):
    name: str
    yardstick: float
    sigmas: np.ndarray
    seconds: dict[str, np.ndarray]  # of each call, at each sigma


def inputs(seed: int) -> Iterator[tuple[str, Callable[[], Workload]]]:
    yield "cubes 3·10⁵ × 3", partial(workloads.cubes, 300_000, 3, seed)
    yield "cubes 10⁵ × 5", partial(workloads.cubes, 100_000, 5, seed)
    if "FASTMS_DATA" in os.environ:
        for name in "lidar_autzen", "geo_cities500", "smlm_thunderstorm3d", "tomato_spiral":
            yield name, partial(public, name)


def processor_seconds(call: Callable[[], Any]) -> float:
    start = time.process_time()
    call()
    return time.process_time() - start


def sweep(name: str, workload: Workload, step: float, rows: int | None) -> Sweep:
    X, count = workload.X, int(np.log(100) / np.log(step))
    if rows and rows < len(X):
        X = X[np.sort(np.random.default_rng(0).permutation(len(X))[:rows])]
        name += f", {rows:,} rows"
    yardstick = min(processor_seconds(lambda: KDTree(X).query(X, 16)) for _ in range(2))
    sigmas, seconds = workload.sigma * step ** np.arange(-count, count + 1), []
    for sigma in sigmas:
        model = fastms.ModalClustering(sigma, n_jobs=1)
        calls = partial(model.fit, X), partial(getattr, model, "tree_")
        seconds.append([processor_seconds(call) for call in calls])
        times = ", ".join(map(duration, seconds[-1]))
        print(f"{name}, σ = {sigma:.3g}: {times}; {len(model.modes_):,} modes", flush=True)
    return Sweep(
        name, yardstick, sigmas, dict(zip(["fit", "tree_"], np.array(seconds).T, strict=True))
    )


def table(sweeps: list[Sweep]) -> str:
    lines = []
    for name, yardstick, sigmas, calls in sweeps:
        for call, seconds in calls.items():
            ratio = seconds.max() / yardstick
            lines.append(
                [
                    name,
                    f"`{call}`",
                    duration(seconds.min()),
                    f"{duration(seconds.max())} at σ = {rounded(sigmas[seconds.argmax()])}",
                    rounded(ratio) + " **missed**" * bool(ratio > TARGET),
                ]
            )
    return markdown(["Data", "Call", "Fastest", "Slowest", "In yardsticks"], lines)


def draw(sweeps: list[Sweep], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.6), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    for axes, call in zip(panels, sweeps[0].seconds, strict=True):
        for name, yardstick, sigmas, calls in sweeps:
            axes.loglog(sigmas / np.median(sigmas), calls[call] / yardstick, ".-", label=name)
        axes.axhline(TARGET, color="grey", linestyle="--")
        axes.set(title=call, xlabel="bandwidth, over the usual one")
        axes.grid(alpha=0.3)
    panels[0].set_ylabel("time, in yardsticks")
    panels[1].legend(frameon=False)
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.bandwidths", description=__doc__)
    parser.add_argument("-k", default="", help="a regular expression for the inputs' names")
    parser.add_argument("--step", type=float, default=1.5, help="the ratio of successive sigmas")
    parser.add_argument("--rows", type=int, help="take at most so many rows, for a quick run")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--plot", type=Path, help="draw time against bandwidth in this file")
    options = parser.parse_args()
    chosen = [(name, load) for name, load in inputs(options.seed) if re.search(options.k, name)]
    if not chosen or options.step <= 1:
        parser.error("-k must match an input, and --step must be over 1")
    sweeps = [sweep(name, load(), options.step, options.rows) for name, load in chosen]
    print(f"\n{table(sweeps)}")
    if options.plot:
        draw(sweeps, options.plot)


if __name__ == "__main__":
    main()
