"""Seeded data of many kinds, and the optional public data in the folder named by FASTMS_DATA."""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest


def public(name):
    if "FASTMS_DATA" not in os.environ:
        pytest.skip("FASTMS_DATA is not set")
    return np.load(Path(os.environ["FASTMS_DATA"], f"{name}.npz"))


def mixture(n, d, seed=0):
    """Five overlapping unit Gaussians."""
    random = np.random.default_rng(seed)
    return 3 * random.normal(size=(5, d))[random.integers(5, size=n)] + random.normal(size=(n, d))


def grid(*sides):
    return np.indices(sides, dtype=float).reshape(len(sides), -1).T


def ring(n, radius):
    angles = np.arange(n) * 2 * np.pi / n
    return radius * np.c_[np.cos(angles), np.sin(angles)]


def column(*values):
    return np.hstack(values).astype(float)[:, None]


class Case(NamedTuple):
    X: np.ndarray
    bandwidth: float
    weights: np.ndarray | None = None


KINDS = [
    "plain",
    "huge bandwidth",
    "tiny bandwidth",
    "wide weights",
    "one heavy row",
    "zero weights",
    "offset",
    "outliers",
    "heavy tails",
    "rounded",
    "curve",
    "integers",
    "repeats",
]
# Lone points in three dimensions need a brick each, so the cost model gives them to the tree.
LATTICE_CASES = [(kind, d) for kind in KINDS for d in (1, 2, 3)]
LATTICE_CASES.remove(("tiny bandwidth", 3))


def case(kind, n, d, kernel="gaussian"):
    """Data of one kind, with a bandwidth at which it has several modes."""
    random, X = np.random.default_rng(1), mixture(n, d)
    h = 0.5 * max(1, d / 3) ** 0.6 * (1 if kernel == "gaussian" else (d + 6) ** 0.5)
    along = random.uniform(0, 12, (n, 1))
    curve = 3 * np.cos(along * (3 + np.arange(d)) / 6 + np.arange(d))
    levels = max(round((n / 6) ** (1 / d)), 2)
    rippled = 0.55 * (1 if kernel == "gaussian" else (d + 6) ** 0.5)
    return {
        "plain": Case(X, h),
        "huge bandwidth": Case(X, 1e4 * h),
        "tiny bandwidth": Case(X, h / 100),
        "wide weights": Case(X, h, 10 ** random.uniform(-15, 15, n)),
        "one heavy row": Case(X, h, np.r_[1e12, np.ones(n - 1)]),
        "zero weights": Case(X, h, 1.0 * (X[:, 0] > np.median(X[:, 0]))),
        "offset": Case(X + 1.7e9, h),
        "outliers": Case(np.vstack([np.full(d, 1e30), np.full(d, -1e9), X[2:]]), h),
        "heavy tails": Case(random.standard_t(2, (n, d)), h),
        "rounded": Case(X.round(), 0.9 * h),
        "integers": Case(random.integers(0, levels, (n, d)).astype(float), rippled),
        "repeats": Case(X[(random.zipf(1.2, n) - 1) % n], h),
        "curve": Case(curve + 0.1 * random.normal(size=(n, d)), h),
    }[kind]


SCALES = ["tenfold", "two", "far apart"]


def with_scales(kind, n, d):
    """Three normal groups, and a scale for each row."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, d)) + 4 * rng.integers(0, 3, (n, 1))
    if kind == "tenfold":
        return X, 10 ** rng.uniform(0, 1, n)
    if kind == "two":
        return X, np.where(X[:, 0] > 2, 0.7, 1.66)
    sizes = 1e4 ** rng.integers(0, 3, (n, 1))  # each part lies on the slope of the next
    return (X + 3 * (sizes > 1)) * sizes, sizes[:, 0] * rng.uniform(1, 2, n)
