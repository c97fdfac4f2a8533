"""Your data."""

from pathlib import Path

import numpy as np
import pytest

import fastms
from bench.races import beside_numpy, race_flat, time_basins
from bench.workloads import Workload


@pytest.fixture(scope="module")
def own(pytestconfig):
    options = pytestconfig.option
    if not options.data:
        pytest.skip("no --data was given")
    path = Path(options.data)
    X = np.load(path) if path.suffix == ".npy" else np.loadtxt(path, delimiter=",", ndmin=2)
    radius = options.radius or float(fastms.estimate_bandwidth(X, n_samples=10_000))
    return Workload(np.ascontiguousarray(X, np.float64), radius, options.sigma or radius / 2)


def test_flat(row, own):
    race_flat(row, f"`MeanShift(bandwidth={own.radius:.4g})`", own.X, own.radius)


def test_gaussian(row, own):
    time_basins(row, f"`ModalClustering(bandwidth={own.sigma:.4g})`", own.X, own.sigma)
    beside_numpy(row, own.X, own.sigma)
