"""`sample_scale` through the climbs, the tree, the flows and the estimators' conventions."""

import pickle

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import solve_ivp
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastms
from fastms import KernelDensity, ModalClustering
from fastms.modes import find_basins
from tests import reference
from tests.samples import SCALES, public, with_scales

every_kernel = pytest.mark.parametrize("kernel", reference.POWERS)
both = pytest.mark.parametrize("estimator", [KernelDensity, ModalClustering])


def share_at_their_modes(model, X, scales, n):
    """Of the first n rows, to a hundredth of the width of the nearest row's kernel."""
    ends = reference.climb(X, X[:n], model.bandwidth_, model.kernel, scales=scales)
    nearest = sklearn.metrics.pairwise_distances_argmin(ends, X, metric="chebyshev")
    gaps = np.linalg.norm(model.modes_[model.basins_[:n]] - ends, axis=1)
    return np.mean(gaps < 1e-2 * model.bandwidth_ * scales[nearest])


@pytest.mark.parametrize("kind", SCALES)
@pytest.mark.parametrize("d", [1, 2, 6])
@every_kernel
def test_rows_reach_the_modes_of_plain_mean_shift(kernel, d, kind):
    X, scales = with_scales(kind, 600, d)
    h = 0.2 * d**0.7 * (1 if kernel == "gaussian" else 3)
    model = ModalClustering(h, kernel).fit(X, sample_scale=scales)
    assert share_at_their_modes(model, X, scales, 600) >= (0.999 if d <= 3 else 0.995)
    assert_array_equal(model.predict(X), model.labels_)


@pytest.mark.parametrize("kind", SCALES)
@pytest.mark.parametrize(("d", "h"), [(1, 0.15), (2, 0.25), (3, 1.2)])
def test_climbs_on_the_lattice_keep_the_contract(d, h, kind):
    X, scales = with_scales(kind, 15_000, d)
    model = ModalClustering(h).fit(X, sample_scale=scales)
    engines = model.density_.standardised().engines
    assert engines.choose(len(X), climbs=True) is not engines.kdtree
    exact = KernelDensity(h, exact=True).fit(X, sample_scale=scales).standardised()
    found = find_basins(exact, exact.frame.to_standard(X[:1000]))
    ends = exact.frame.points(found.modes)[found.labels]
    gaps = np.linalg.norm(model.modes_[model.basins_[:1000]] - ends, axis=1)
    assert np.mean(gaps < 1e-2 * h * scales[:1000]) >= 0.999


def test_localisations_cluster_at_their_own_precisions():
    data = public("real/smlm_thunderstorm3d")
    order = np.random.default_rng(0).permutation(len(data["X"]))
    X, scales = data["X"][order].astype(float), data["sigma_xy"][order].astype(float)
    model = ModalClustering(5.0).fit(X, sample_scale=scales)
    exact = KernelDensity(5.0, exact=True).fit(X, sample_scale=scales)
    ends = fastms.gradient_lines(exact, X).ends  # plain mean shift, from every row
    assert_allclose(ends[:50], reference.climb(X, X[:50], 5.0, scales=scales), rtol=0, atol=1e-2)
    assert np.mean(np.linalg.norm(model.modes_[model.basins_] - ends, axis=1) < 0.05) >= 0.999
    expected = reference.values(X, X[:50], 5.0, scales=scales).log_density
    assert_allclose(model.density_.score_samples(X)[:50], expected, rtol=0, atol=1e-4)


def twice(kernel, ratio):
    """A model of a group, and one of that group beside a copy that is `ratio` times as large."""
    rng = np.random.default_rng(1)
    X, scales = (
        rng.normal(size=(100, 2)) + [3, 0] * rng.integers(0, 2, (100, 1)),
        1 + rng.random(100),
    )
    model = ModalClustering(0.3 if kernel == "gaussian" else 1.0, kernel)
    alone = sklearn.clone(model).fit(X, sample_scale=scales)
    model.fit(np.vstack([X, (X + 40) * ratio]), sample_scale=np.append(scales, scales * ratio))
    return X, alone, model


@pytest.mark.parametrize("ratio", [10, 1e6, 1e9])
@every_kernel
def test_a_group_has_the_same_tree_at_any_scale(kernel, ratio):
    _, alone, model = twice(kernel, ratio)
    small, tree, k = alone.tree_, model.tree_, len(alone.modes_)
    assert_array_equal(model.basins_, np.append(alone.basins_, alone.basins_ + k))
    assert_allclose(tree.modes[k:] / ratio - 40, small.modes, atol=1e-7)
    if kernel != "epanechnikov":  # whose saddles depend on the landmarks, at any one scale too
        saddles = tree.log_saddle_heights[k + 1 :] + np.log(2 * ratio**2)
        assert_allclose(saddles, small.log_saddle_heights[1:], rtol=0, atol=1e-6)
        assert_allclose(tree.significances[k + 1 :], small.significances[1:], atol=1e-5)


@pytest.mark.parametrize("ratio", [30, 1e3, 1e6])
@every_kernel
def test_a_narrow_peak_on_a_wide_slope_has_its_saddle_at_its_foot(kernel, ratio):
    X, scales = np.array([[0, 0], [0.3 * ratio, 0.5 * ratio]]), np.array([ratio, 1])
    tree = ModalClustering(1.0, kernel).fit(X, sample_scale=scales).tree_
    line = X[1] * (1 - np.geomspace(0.5 / ratio, 20 / ratio, 2000))[:, None]
    lowest = reference.values(X, line, 1.0, kernel, scales=scales).log_density.min()
    assert tree.log_saddle_heights[1] == pytest.approx(lowest, abs=2e-4)


@every_kernel
def test_flows_follow_the_gradient(kernel):
    X, scales = with_scales("tenfold", 25, 2)
    kde = KernelDensity([1.0, 1.5], kernel).fit(X, sample_scale=scales)

    def field(_time, point):
        local = reference.values(X, point[None], [1.0, 1.5], kernel, scales=scales)
        return local.gradient[0] / np.exp(local.log_density[0])

    lines = fastms.gradient_lines(kde, X[:3] + 0.4, flow="log_gradient")
    for start, found in zip(X[:3] + 0.4, lines.at(2.0), strict=True):
        expected = solve_ivp(field, (0, 2), start, rtol=1e-9, atol=1e-10, max_step=0.01).y[:, -1]
        assert_allclose(found, expected, rtol=0, atol=1e-4)


@every_kernel
def test_flows_are_the_same_at_any_scale(kernel):
    ratio = 300 if kernel == "epanechnikov" else 1e6
    X, alone, model = twice(kernel, ratio)
    small, large, starts = alone.density_, model.density_, (X[:5] + 40) * ratio
    for flow in "mean_shift", "level":
        ends = fastms.gradient_lines(large, starts, flow).ends
        assert_allclose(
            ends / ratio - 40, fastms.gradient_lines(small, X[:5], flow).ends, atol=1e-5
        )
    for move in fastms.climb_to_level, fastms.project_to_level:
        expected = move(small, X[:5], log_level=small.score_samples(X[:5]) - 0.1)
        found = move(large, starts, log_level=large.score_samples(starts) - 0.1)
        assert_allclose(found / ratio - 40, expected, atol=1e-4)


def test_epanechnikov_refuses_scales_that_it_would_round_away():
    X, scales = with_scales("far apart", 50, 2)
    kde = KernelDensity(1.0, "epanechnikov").fit(X, sample_scale=scales)
    with pytest.raises(ValueError, match="sample_scale to span at most a factor of 1000"):
        fastms.gradient_lines(kde, X, "gradient")
    X, scales = with_scales("far apart", 50, 100)
    with pytest.raises(ValueError, match="sample_scale spans too much"):
        ModalClustering(1.0, "epanechnikov").fit(X, sample_scale=scales)


def test_one_scale_for_all_rows_is_a_wider_bandwidth():
    X, _ = with_scales("two", 5000, 2)
    expected = ModalClustering(0.6, significance=2).fit(X)
    for scales in 2, np.full(len(X), 2.0):
        model = ModalClustering(0.3, significance=2).fit(X, sample_scale=scales)
        assert_array_equal(model.labels_, expected.labels_)
        assert_array_equal(model.modes_, expected.modes_)
        assert model.bandwidth_ == 0.3


def test_a_repeated_row_keeps_each_of_its_scales_and_weight_zero_has_none():
    X, scales = np.zeros((4, 1)), np.array([1, 3, 3, 1e-300])
    kde = KernelDensity(1.0).fit(X, sample_weight=[1, 1, 1, 0], sample_scale=scales)
    assert kde.density([[0]])[0] == pytest.approx((1 + 2 / 3) / 3 / np.sqrt(2 * np.pi))


def test_a_rule_takes_no_notice_of_scales():
    X, scales = with_scales("tenfold", 300, 2)
    found = KernelDensity().fit(X, sample_scale=scales).bandwidth_
    assert_array_equal(found, KernelDensity().fit(X).bandwidth_)


@pytest.mark.parametrize("kind", SCALES)
def test_results_are_the_same_on_any_threads_and_after_a_pickle(kind):
    X, scales = with_scales(kind, 8000, 2)
    model = ModalClustering(0.4, n_clusters=3).fit(X, sample_scale=scales)
    serial = ModalClustering(0.4, n_clusters=3, n_jobs=1).fit(X, sample_scale=scales)
    scales[:] = 1  # the model keeps its own
    for other in serial, pickle.loads(pickle.dumps(model)):
        assert_array_equal(other.predict(X[:500] + 0.01), model.predict(X[:500] + 0.01))
        assert_array_equal(other.density_.gradient(X), model.density_.gradient(X))
        assert_array_equal(other.tree_.significances, model.tree_.significances)


@both
@pytest.mark.parametrize(
    ("scales", "message"),
    [
        ([1, 0, 1], "must be positive"),
        (-2, "must be positive"),
        ([1, np.nan, 1], "NaN"),
        ([1, np.inf, 1], "infinity"),
        ([1, 1], r"expected \(3,\)"),
        (np.ones((3, 1)), r"expected \(3,\)"),
        ([1e-40, 1, 1e40], "at most 1e\\+50 times"),
        (1e-310, "underflows"),
    ],
)
def test_bad_scales_are_refused_by_name(estimator, scales, message):
    with pytest.raises(ValueError, match=f"sample_scale.*{message}"):
        estimator(1.0).fit([[0.0], [1.0], [2.0]], sample_scale=scales)


@both
def test_pipeline_routes_scales(estimator):
    X, scales = with_scales("tenfold", 200, 2)
    with sklearn.config_context(enable_metadata_routing=True):
        model = estimator(0.1).set_fit_request(sample_scale=True)
        make_pipeline(StandardScaler(), model).fit(X, sample_scale=scales)
    Z = StandardScaler().fit_transform(X)
    expected = reference.values(Z, Z[:5], 0.1, scales=scales).log_density
    assert_allclose(getattr(model, "density_", model).score_samples(Z[:5]), expected)
