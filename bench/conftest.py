import contextlib
import io
from functools import partial

import pytest

import fastms
from bench import workloads
from bench.row import Row


def pytest_addoption(parser):
    add = parser.getgroup("fastms benchmarks").addoption
    add("--seed", type=int, default=0, help="of the generated workloads")
    add("--photo", default="astronaut", help="the scikit-image photograph for colours and pixels")
    add("--no-peers", action="store_true", help="time fastms alone")
    add("--peer-seconds", type=float, default=20, help="a peer slower than this is extrapolated")
    add("--data", help="your own array")
    add("--radius", type=float, help="MeanShift's bandwidth for --data; by default, estimated")
    add("--sigma", type=float, help="the Gaussian's bandwidth for --data; by default, radius / 2")


def pytest_configure(config):
    config.addinivalue_line("markers", "headline: the README's table shows this row")


def pytest_benchmark_update_machine_info(machine_info):
    with contextlib.redirect_stdout(io.StringIO()) as shown:
        fastms.show_config()
    lines = shown.getvalue().splitlines()
    machine_info["fastms"] = dict(line.strip().split(": ", 1) for line in lines)


@pytest.fixture
def load(pytestconfig):
    """From a workload's name to its (X, radius, sigma)."""
    return partial(workloads.load, seed=pytestconfig.option.seed, photo=pytestconfig.option.photo)


@pytest.fixture
def row(benchmark, request):
    """This test's row, in the table that its module's docstring names."""
    benchmark.group = request.module.__doc__.splitlines()[0].rstrip(".")
    benchmark.extra_info["headline"] = bool(request.node.get_closest_marker("headline"))
    options = request.config.option
    return Row(benchmark, with_peers=not options.no_peers, peer_seconds=options.peer_seconds)
