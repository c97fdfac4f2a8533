"""`sample`, `leave_one_out` and `grid`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import kstest

from fastms import KernelDensity
from tests import reference
from tests.geometry import direct

SPACES = {
    "plane": {"bandwidth": [[0.02, 0.01], [0.01, 0.03]]},
    "walls": {"bandwidth": 0.2, "period": [1, None], "bounds": [None, (0, 1)]},
    "globe": {"bandwidth": 15, "metric": "geographic"},
}


def fitted(space, kernel="gaussian", n=40, exact=False):
    rng = np.random.default_rng(0)
    X, weights, scales = rng.beta(0.6, 2, (n, 2)), rng.random(n), rng.choice([1, 2.0], n)
    weights[0] = 0
    kde = KernelDensity(kernel=kernel, exact=exact, **SPACES[space])
    return kde.fit(X, None, weights, scales), X, weights, scales


@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov", "triweight"])
@pytest.mark.parametrize("space", SPACES)
def test_samples_follow_the_grid_which_integrates_to_one(space, kernel):
    kde = fitted(space, kernel)[0]
    axes, values = kde.grid((400, 500))
    if space == "globe":
        values = values * np.cos(np.radians(axes[1])) * np.radians(direct.RADIUS) ** 2
    drawn = kde.sample(20_000, random_state=0)
    for j, axis in enumerate(axes):
        marginal = np.trapezoid(values, axes[1 - j], axis=1 - j)
        totals = np.append(0, np.cumsum(np.diff(axis) * (marginal[1:] + marginal[:-1]) / 2))
        assert_allclose(totals[-1], 1, atol=1e-3)
        assert kstest(np.interp(drawn[:, j], axis, totals), "uniform").pvalue > 1e-3
    assert_array_equal(kde.sample(5, 1), kde.sample(5, np.random.default_rng(1)))


def test_samples_of_directions_have_the_kernels_mean_cosine():
    d, h = 300, 0.06
    drawn = KernelDensity(h, metric="cosine").fit(np.eye(d)[:1]).sample(4000, 0)
    assert_allclose(np.linalg.norm(drawn, axis=1), 1)
    expected = direct.ive(d / 2, h**-2) / direct.ive(d / 2 - 1, h**-2)
    assert_allclose(drawn[:, 0].mean(), expected, atol=2e-3)


@pytest.mark.parametrize("scaled", [False, True])
@pytest.mark.parametrize("space", SPACES)
def test_grid_holds_the_density(space, scaled):
    kde, X, weights, scales = fitted(space, n=20_000)
    scales = scales if scaled else None
    axes, values = kde.fit(X, None, weights, scales).grid((40, 50), [(-3, 3), (-2, 3)])
    nodes = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, 2)
    expected = kde.set_params(exact=True).fit(X, None, weights, scales).density(nodes)
    assert_allclose(values.ravel(), expected, 1e-4, 1e-6 * expected.max())


@pytest.mark.parametrize("kernel", ["gaussian", "biweight"])
@pytest.mark.parametrize("space", SPACES)
def test_leave_one_out_is_the_fit_without_the_row(space, kernel):
    kde, X, weights, scales = fitted(space, kernel, exact=True)
    found = kde.leave_one_out()
    for i in range(len(X)):
        kde.fit(np.delete(X, i, 0), None, np.delete(weights, i), np.delete(scales, i))
        assert_allclose(found[i], kde.score_samples(X[i : i + 1])[0], atol=1e-9)


@pytest.mark.parametrize(("n", "d", "h"), [(8000, 2, 0.02), (8000, 1, 0.05), (1500, 30, 0.2)])
def test_leave_one_out_is_right_where_a_rows_own_kernel_dwarfs_the_rest(n, d, h):
    X = np.random.default_rng(0).normal(size=(n, d))
    X[0], X[1] = 12, X[2]
    found = KernelDensity(h).fit(X).leave_one_out()
    for i in [*range(40), *np.argsort(found)[:20]]:
        expected = reference.values(np.delete(X, i, 0), X[i : i + 1], h).log_density[0]
        assert_allclose(found[i], expected, 0, 1e-4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda kde: kde.sample(0), "n_samples"),
        (lambda kde: kde.leave_one_out(), "two rows"),
        (lambda kde: kde.grid((4, 4, 4)), "shape"),
        (lambda kde: kde.grid(1), "shape"),
        (lambda kde: kde.grid(8, (0, 1, 0, 1)), "extent"),
        (lambda kde: kde.grid(8, [(0, 1), (1, 0)]), "extent"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call(KernelDensity(1).fit([[0, 0]]))
