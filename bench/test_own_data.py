"""Your data."""

from pathlib import Path

import pytest

import fastms
from bench import own_data
from bench.races import beside_numpy, race_flat, time_basins
from bench.workloads import Workload


@pytest.fixture(scope="module")
def own(pytestconfig):
    options = pytestconfig.option
    if not options.data:
        pytest.skip("no --data was given")
    X = own_data.read(Path(options.data)).X
    radius = options.radius or float(fastms.estimate_bandwidth(X, n_samples=10_000))
    if not radius:
        pytest.exit("The estimated radius is 0, as the rows are few or repeated. Pass --radius.")
    return Workload(X, radius, options.sigma or radius / 2)


def test_flat(row, own):
    race_flat(row, f"`MeanShift(bandwidth={own.radius:.4g})`", own.X, own.radius)


def test_gaussian(row, own):
    time_basins(row, f"`ModalClustering(bandwidth={own.sigma:.4g})`", own.X, own.sigma)
    beside_numpy(row, own.X, own.sigma)
