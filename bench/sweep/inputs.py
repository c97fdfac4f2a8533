"""The sweep's data: generated in each dimension, photographs, and public sets in FASTMS_DATA."""

import os
from collections.abc import Callable, Iterator
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bench import workloads
from bench.workloads import Workload

DIMENSIONS = [1, 2, 3, 5, 16, 64, 784]
MOST_ROWS, MOST_VALUES = 10**7, 10**8

AWKWARD: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "plain": lambda X: X,
    "outlier": lambda X: np.vstack([X[1:], np.full(X.shape[1], 1e9)]),
    "sorted": lambda X: X[np.argsort(X[:, 0])],
    "fortran32": lambda X: np.asfortranarray(X, dtype=np.float32),
    "equal": np.ones_like,
    "line": lambda X: np.repeat(X[:, :1], X.shape[1], axis=1) / X.shape[1] ** 0.5,
    "rounded": np.rint,
}

# By file: the flat window's radius and the Gaussian's sigma.
PUBLIC_SCALES = {
    "geo_cities500": (1.0, 0.5),
    "lidar_autzen": (40, 20),
    "smlm_thunderstorm3d": (200, 100),
    "cyto_cytof_flu": (6, 1.6),
    "digits_usps": (6000, 1500),
    "oned_stamps": (0.004, 0.002),
    "tomato_spiral": (20, 10),
}


class Input(NamedTuple):
    name: str
    draw: Callable[[int, int], Workload]  # from a size and a seed
    most_rows: Callable[[], int]
    generated: bool

    def sizes(self) -> Iterator[int]:
        most = self.most_rows()
        yield from (10**k for k in range(1 if self.generated else 3, 8) if 10**k < most)
        yield most


@lru_cache(maxsize=8)
def blobs(d: int, n: int, seed: int) -> Workload:
    """Six unit Gaussians, eight apart or more."""
    rng = np.random.default_rng(seed)
    centres = np.zeros((6, d))
    centres[np.arange(6), np.arange(6) % d] = 8 * (1 + np.arange(6) // d)
    X = centres[rng.integers(0, 6, n)] + rng.normal(size=(n, d))
    return Workload(X, max(1.5, 1.4 * d**0.5), max(0.6, 0.4 * d**0.5))


def public(name: str) -> Workload:
    X = np.load(Path(os.environ["FASTMS_DATA"], f"real/{name}.npz"))["X"].astype(float)
    return Workload(np.arcsinh(X / 5) if name == "cyto_cytof_flu" else X, *PUBLIC_SCALES[name])


def inputs() -> Iterator[Input]:
    for d in DIMENSIONS:
        yield Input(f"d={d}", partial(blobs, d), partial(min, MOST_ROWS, MOST_VALUES // d), True)
    yield _fixed("colours", partial(workloads.colours, "chelsea"))
    yield _fixed("pixels", partial(workloads.pixels, "rocket"))
    if "FASTMS_DATA" in os.environ:
        yield _fixed("cyto_hipc_1228", workloads.cytometry)
        yield from (_fixed(name, partial(public, name)) for name in PUBLIC_SCALES)


def _fixed(name: str, load: Callable[[], Workload]) -> Input:
    whole = cache(load)

    def draw(n: int, seed: int) -> Workload:
        rows = np.sort(np.random.default_rng(seed).permutation(len(whole().X))[:n])
        return whole()._replace(X=whole().X[rows])

    return Input(name, draw, lambda: len(whole().X), False)
