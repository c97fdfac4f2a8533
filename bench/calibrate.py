"""Measures the default's test of chance on seeded samples that have one cluster.

    python -m bench.calibrate [--seeds 6]

It prints, for each threshold of `fastms/selection/calibration.py`, the least value that keeps the
wanted share of the samples whole, beside the value in use. It then fits the default to other seeds,
and prints how many samples of each size come out whole.
"""

import argparse
from collections.abc import Callable, Iterator
from unittest import mock

import numpy as np

from bench.single_clusters import FEW_FEATURES, MANY_FEATURES, draw
from fastms import ModalClustering
from fastms.selection import calibration

Kinds = list[tuple[str, int]]
SIZES, LARGE_SIZES = (100, 400, 1500, 5000), (12_000, 100_000, 1_000_000)
WANTED = 0.98
MOST_VALUES = 10**7


def is_one(X: np.ndarray) -> bool:
    return bool(ModalClustering().fit(X).labels_.max() == 0)


def is_clean(X: np.ndarray) -> bool:
    return bool(np.mean(ModalClustering().fit(X).labels_ < 0) < 0.05)


def is_whole(X: np.ndarray) -> bool:
    labels = ModalClustering().fit(X).labels_
    return bool(labels.max() == 0 and np.mean(labels < 0) < 0.05)


def samples(kinds: Kinds, sizes: tuple[int, ...], seeds: range) -> Iterator[np.ndarray]:
    for kind in kinds:
        for n in sizes:
            if n * kind[1] <= MOST_VALUES:
                yield from (draw(kind, n, seed) for seed in seeds)


def least_threshold(
    name: str, values: np.ndarray, passes: Callable[[np.ndarray], bool], failing: list[np.ndarray]
) -> float:
    """A sample that passes at one value passes at every greater one, so it is not fitted again."""
    allowed = (1 - WANTED) * len(failing)
    for value in values:
        with mock.patch.object(calibration, name, value):
            failing = [X for X in failing if not passes(X)]
        if len(failing) <= allowed:
            return float(value)
    return np.inf


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=6)
    count = parser.parse_args().seeds
    for name, values, passes, kinds in (
        ("FIRST_EVIDENCE", np.arange(0, 6, 0.25), is_one, FEW_FEATURES),
        ("PROJECTED_ERRORS", np.arange(2, 4, 0.05), is_one, MANY_FEATURES),
        ("BACKGROUND_ERRORS", np.arange(3, 8, 0.25), is_clean, FEW_FEATURES + MANY_FEATURES),
    ):
        least = least_threshold(name, values, passes, list(samples(kinds, SIZES, range(count))))
        print(f"{name}: at least {least:.2f}, and {getattr(calibration, name)} in use", flush=True)
    for title, kinds in ("Few features", FEW_FEATURES), ("Many features", MANY_FEATURES):
        for n in SIZES + LARGE_SIZES:
            seeds = range(count, count + (count if n in SIZES else max(count // 3, 1)))
            whole = [is_whole(X) for X in samples(kinds, (n,), seeds)]
            print(f"{title}, {n:,} rows: {sum(whole)} of {len(whole)} whole", flush=True)


if __name__ == "__main__":
    main()
