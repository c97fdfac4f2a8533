"""`KernelDensity`: the fit, and a value at every row."""

import numpy as np
import pytest

import fastms
from bench import peers
from bench.agreement import rows_to_check


def time_method(row, title, X, sigma, method):
    """Time `method` and check it; return the scorer: the share of rows within the contract."""
    values = row.time(
        title, lambda: getattr(fastms.KernelDensity(bandwidth=sigma).fit(X), method)(X)
    )
    checked = rows_to_check(len(X))
    exact = getattr(fastms.KernelDensity(bandwidth=sigma, exact=True).fit(X), method)(X[checked])
    allowed = 1e-4 * exact if method == "density" else 1e-3 * np.abs(exact).max()

    def score(found):
        return (np.abs(found[checked] - exact) <= allowed).reshape(len(exact), -1).all(1).mean()

    row.agrees(score(values))
    return score


def test_beside_kdepy(row, load):
    X, _, sigma = load("blobs-1e6x2")
    score = time_method(row, "blobs-1e6x2, `density`", X, sigma, "density")
    row.peer(
        "KDEpy", lambda: peers.kdepy_density(X, sigma), needs="KDEpy", target=10, agreement=score
    )


@pytest.mark.parametrize(
    ("name", "method"),
    [
        ("blobs-1e6x2", "gradient"),
        ("blobs-1e6x2", "hessian"),
        ("blobs-2e4x8", "density"),
        ("blobs-2e4x8", "gradient"),
        ("blobs-2e4x8", "hessian"),
    ],
)
def test_method(row, load, name, method):
    X, _, sigma = load(name)
    time_method(row, f"{name}, `{method}`", X, sigma, method)


@pytest.mark.parametrize(
    ("name", "target"), [("blobs-2e4x8", 0.55), ("blobs-1e4x32", 0.8), ("blobs-1e4x128", 0.85)]
)
def test_tile_throughput(row, load, name, target):
    """At this bandwidth no pair is skipped, and each costs two multiply-adds a feature."""
    X, radius, _ = load(name)
    n, d = X.shape
    density = fastms.KernelDensity(bandwidth=radius).fit(X)
    row.time(f"{name}, `shift` over all pairs", lambda: density.shift(X))
    square = np.ones((round((2 * d * n**2) ** (1 / 3)),) * 2, dtype=np.float32)
    other = square.copy()
    row.peer("`sgemm`, as many multiply-adds", lambda: square @ other, target=target)
    row.note(f"{n**2 / row.seconds / 1e9:.1f} G pairs/s")
