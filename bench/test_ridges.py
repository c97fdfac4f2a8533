"""`ridges`: the fit of the density, every point's climb, and the curves."""

import io
from contextlib import redirect_stdout

import numpy as np
import pytest

import fastms

SIGMA, PEER_STARTS = 0.08, 100


def spiral(n, d, seed):
    rng = np.random.default_rng(seed)
    radii = np.sqrt(rng.uniform(0.3**2, 1.5**2, n))
    curve = np.c_[radii * np.cos(10 * radii), radii * np.sin(10 * radii), radii][:, :d]
    return curve + rng.normal(0, 0.05, (n, d))


def time_ridges(row, title, X):
    def find():
        found = fastms.ridges(fastms.KernelDensity(SIGMA).fit(X), X)
        return found.points, found.curves()

    points, curves = row.time(title, find)
    row.note(f"curves found: {len(curves)}")
    return points


def test_beside_sconce(row, pytestconfig):
    X = spiral(10_000, 2, pytestconfig.option.seed)
    ours = time_ridges(row, "spiral 1e4 × 2", X)[:PEER_STARTS]

    def theirs():
        from sconce.EucSCMS import SCMSLog

        with redirect_stdout(io.StringIO()):  # it stops at the tolerance that fastms has
            paths = SCMSLog(X[:PEER_STARTS], X, h=SIGMA, eps=1e-5 * SIGMA, stop_cri="pts_diff")
        return paths[..., -1]

    scale = len(X) / PEER_STARTS
    ends = row.peer("sconce-scms", theirs, needs="sconce.EucSCMS", target=1000, scale=scale)
    if ends is not None:
        row.agrees((np.linalg.norm(ours - ends, axis=1) < 0.01 * SIGMA).mean())


@pytest.mark.parametrize(("power", "d"), [(6, 2), (5, 3)])
def test_many_points(row, pytestconfig, power, d):
    time_ridges(row, f"spiral 1e{power} × {d}", spiral(10**power, d, pytestconfig.option.seed))
