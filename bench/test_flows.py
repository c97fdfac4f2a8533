"""Gradient lines, level sets and `BlurringMeanShift`."""

from functools import partial

import numpy as np
import pytest
from scipy.integrate import solve_ivp

import fastms
from bench.agreement import matched_share, shuffled

ACCURACY = 1e-4  # of the length scale, along the whole line
CHECKED_LINES = 4
MIXTURE = fastms.MixtureDensity([0.7, 0.3], [[0, 0], [3, 0]], [[1, 1], [1.5**2, 0.5**2]])


def direct_log_gradient(X, sigma):
    """∇ log f of the Gaussian estimate at one point, in as few passes as NumPy allows."""
    columns = np.ascontiguousarray(X.T) / sigma
    halves = (columns**2).sum(axis=0) / 2

    def field(_, x):
        z = x / sigma
        weights = z @ columns
        weights -= halves
        weights -= z @ z / 2
        np.exp(weights, out=weights)
        return (columns @ weights / weights.sum() - z) / sigma

    return field


def mixture_log_gradient(_, x):
    pulls = (MIXTURE.means - x) / MIXTURE.covariances
    shares = MIXTURE.weights * np.exp(((x - MIXTURE.means) * pulls).sum(axis=1) / 2)
    shares /= np.sqrt(MIXTURE.covariances.prod(axis=1))
    return shares @ pulls / shares.sum()


def beside_solve_ivp(row, lines, field, scale, target=None):
    """The peer gets the loosest tolerance at which it meets the accuracy that fastms promises."""
    rows = range(CHECKED_LINES)
    times = [np.linspace(0, lines.times(i)[-1] ** 0.5, 40) ** 2 for i in rows]

    def solve(tolerance):
        options = {"rtol": 1e-13, "atol": tolerance * scale}
        return np.array(
            [
                solve_ivp(field, times[i][[0, -1]], lines[i][0], t_eval=times[i], **options).y.T
                for i in rows
            ]
        )

    exact = solve(1e-8)

    def errors(curves):
        return np.linalg.norm(curves - exact, axis=2).max(axis=1) / scale

    ours = errors(np.array([[lines.at(t)[i] for t in times[i]] for i in rows]))
    row.agrees(np.mean(ours <= ACCURACY))
    for tolerance in ACCURACY / 2.0 ** np.arange(12):
        if (theirs := errors(solve(tolerance)).max()) <= ACCURACY:
            break
    row.note(f"error {ours.max():.0e} length scales; `solve_ivp` {theirs:.0e}")
    share = len(lines) / CHECKED_LINES
    row.peer("`solve_ivp` on NumPy", partial(solve, tolerance), target=target, scale=share)


@pytest.mark.parametrize(
    ("name", "n_lines", "target"), [("blobs-1e5x2", 10_000, 1000), ("blobs-1e5x8", 200, None)]
)
def test_flow_of_an_estimate(row, load, name, n_lines, target):
    X, _, sigma = load(name)
    starts = X[shuffled(len(X))[:n_lines]]
    lines = row.time(
        f"{name}, fit and {n_lines:,} adaptive lines",
        lambda: fastms.gradient_lines(fastms.KernelDensity(sigma).fit(X), starts, "log_gradient"),
    )
    beside_solve_ivp(row, lines, direct_log_gradient(X, sigma), sigma, target)


@pytest.mark.parametrize(("name", "n_lines"), [("blobs-1e5x2", 1000), ("blobs-1e6x2", 100)])
def test_flow_of_an_epanechnikov_estimate(row, load, name, n_lines):
    X, radius, _ = load(name)
    density, starts = fastms.KernelDensity(radius, "epanechnikov"), X[shuffled(len(X))[:n_lines]]
    lines = row.time(
        f"{name}, Epanechnikov, fit and {n_lines:,} exact lines",
        lambda: fastms.gradient_lines(density.fit(X), starts, "log_gradient"),
    )
    row.agrees(np.mean(np.linalg.norm(density.shift(lines.ends), axis=1) <= 1e-6 * radius))


def test_flow_of_a_mixture(row):
    starts = np.random.default_rng(0).uniform([-3, -2], [6, 2], (10_000, 2))
    follow = partial(fastms.gradient_lines, MIXTURE, starts, "log_gradient")
    lines = row.time("2-D mixture, 10,000 adaptive lines", follow)
    beside_solve_ivp(row, lines, mixture_log_gradient, MIXTURE.length_scale)


@pytest.mark.parametrize("flow", ["mean_shift", "gradient", "level"])
def test_other_flows(row, load, flow):
    X, _, sigma = load("blobs-1e5x2")
    follow = partial(fastms.gradient_lines, fastms.KernelDensity(sigma).fit(X), X[:10_000], flow)
    row.time(f'blobs-1e5x2, 10,000 lines, `flow="{flow}"`', follow)


@pytest.mark.parametrize("move", ["climb_to_level", "project_to_level"])
def test_moving_to_a_level(row, load, move):
    X, _, sigma = load("blobs-1e5x2")
    density = fastms.KernelDensity(sigma).fit(X)
    level = np.median(density.density(X))
    call = partial(getattr(fastms, move), density, X[:10_000], level)
    moved = row.time(f"blobs-1e5x2, `{move}` on 10,000", call)
    exact = fastms.KernelDensity(sigma, exact=True).fit(X).density(moved[:1000])
    row.agrees(np.mean(np.abs(exact / level - 1) <= 1e-6))


@pytest.mark.parametrize(
    ("name", "target"), [("blobs-1e4x2", None), ("blobs-1e6x2", 1 / 20), ("blobs-2e4x8", None)]
)
def test_blurring(row, load, name, target):
    X, _, sigma = load(name)
    model = row.time(f"{name}, `BlurringMeanShift`", lambda: fastms.BlurringMeanShift(sigma).fit(X))
    row.note(f"{len(model.cluster_centers_)} clusters in {model.n_iter_} rounds")
    if len(X) <= 20_000:
        exact = fastms.BlurringMeanShift(sigma, exact=True).fit(X)
        row.agrees(matched_share(model.labels_, exact.labels_))
    row.peer("`ModalClustering`", lambda: fastms.ModalClustering(sigma).fit(X), target=target)
