"""`KernelDensity`: its rules, its grid, and other spaces."""

from functools import partial

import numpy as np
import pytest
from scipy.stats import gaussian_kde, gmean
from sklearn import neighbors

import fastms
from bench import mixtures, workloads
from fastms.densities.directions import EARTH_RADIUS


def error(mixture, X, rule, shape, reach):
    kde = fastms.KernelDensity(rule).fit(X)
    return mixtures.squared_error(mixture, *kde.grid(shape, [(-reach, reach)] * X.shape[1]))


@pytest.mark.parametrize("rule", ["plugin", "adaptive"])
@pytest.mark.parametrize(("n", "repeats"), [(1000, 4), (100_000, 1)])
def test_marron_and_wand(row, pytestconfig, n, repeats, rule):
    kdepy, rng = pytest.importorskip("KDEpy"), np.random.default_rng(pytestconfig.option.seed)
    cases = [(each, mixtures.draw(each, n, rng)) for each in mixtures.marron_wand() * repeats]
    ours = row.time(
        f'{len(cases)} samples of {n:,} from Marron and Wand\'s mixtures, `"{rule}"`',
        lambda: [error(*case, rule, 4096, 7) for case in cases],
    )
    axis = np.linspace(-7, 7, 4096)
    theirs = [
        mixtures.squared_error(mixture, [axis], kdepy.FFTKDE(bw="ISJ").fit(X).evaluate(axis))
        for mixture, X in cases
    ]
    row.note(f"{gmean(ours) / gmean(theirs):.2f} of the squared error of KDEpy's ISJ")


@pytest.mark.parametrize("rule", ["plugin", "adaptive"])
@pytest.mark.parametrize("n", [1000, 100_000])
@pytest.mark.parametrize(("d", "shape"), [(2, 200), (3, 80)])
def test_unequal_widths(row, pytestconfig, d, shape, n, rule):
    rng = np.random.default_rng(pytestconfig.option.seed)
    cases = [
        (each := mixtures.unequal_widths(d, rng), mixtures.draw(each, n, rng)) for _ in range(4)
    ]
    ours = row.time(
        f'4 mixtures of unequal widths, {n:,} × {d}, `"{rule}"`',
        lambda: [error(*case, rule, shape, 6) for case in cases],
    )
    # SciPy's own sums would take hours, so ours stand in, at its bandwidth.
    theirs = [error(mixture, X, gaussian_kde(X.T).covariance, shape, 6) for mixture, X in cases]
    row.note(f"{gmean(ours) / gmean(theirs):.2f} of the squared error at SciPy's bandwidth")


@pytest.mark.parametrize("d", [1, 2])
def test_grid_beside_kdepy(row, load, d):
    X, _, sigma = load("blobs-1e6x2")
    X = np.ascontiguousarray(X[:, :d])
    row.time(
        f"blobs-1e6x{d}, the default rule and `grid(1024)`",
        lambda: fastms.KernelDensity().fit(X).grid(1024),
    )

    def kdepy():
        from KDEpy import FFTKDE

        return FFTKDE(bw="ISJ" if d == 1 else sigma).fit(X).evaluate(1024)

    row.peer("KDEpy" + ", with ISJ" * (d == 1), kdepy, needs="KDEpy", target=2)


def fit_and_ask(X, bandwidth, **space):
    return fastms.KernelDensity(bandwidth, **space).fit(X).density(X)


def cluster(X, bandwidth, **space):
    return fastms.ModalClustering(bandwidth, **space).fit(X)


@pytest.mark.parametrize("call", [cluster, fit_and_ask])
def test_cities_beside_the_plane(row, call):
    X = workloads.cities()
    row.time(f"cities at 15 km, {call.__name__}", partial(call, X, 15, metric="geographic"))
    row.peer("fastms, on the plane", partial(call, X, np.degrees(15 / EARTH_RADIUS)), target=0.5)


@pytest.mark.parametrize(
    ("call", "walls"), [(cluster, "period"), (fit_and_ask, "period"), (fit_and_ask, "bounds")]
)
def test_walls_beside_the_plane(row, load, call, walls):
    X, _, sigma = load("blobs-1e6x2")
    low, high = np.quantile(X, [0.02, 0.98], axis=0)
    X = (X - low) % (high - low)  # so that the walls cut through blobs
    space = {walls: high - low if walls == "period" else [(0, width) for width in high - low]}
    row.time(f"blobs-1e6x2 with `{walls}`, {call.__name__}", partial(call, X, sigma, **space))
    row.peer("fastms, on the plane", partial(call, X, sigma), target=0.5)


def test_cities_beside_scikit_learn(row):
    X = workloads.cities()
    Q = X[np.random.default_rng(0).choice(len(X), 100_000, replace=False)]
    row.time(
        "cities at 15 km, `score_samples` at 100,000",
        lambda: fastms.KernelDensity(15, metric="geographic").fit(X).score_samples(Q),
    )
    peer = neighbors.KernelDensity(bandwidth=15 / EARTH_RADIUS, metric="haversine", rtol=1e-4)
    peer.fit(np.radians(X[:, ::-1]))
    some = np.radians(Q[:1000, ::-1])
    row.peer("scikit-learn, `rtol=1e-4`", lambda: peer.score_samples(some), target=100, scale=100)
