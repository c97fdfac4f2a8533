from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.mixture import GaussianMixture

from fastms import KernelDensity, ModalClustering, cluster_tree, gradient_lines, project_to_level
from fastms.densities.adapter import as_density
from tests.flow.examples import PLANE, PLANE_MODES, PLANE_SADDLE, PLANE_STARTS


def own_density(*optional, **replaced):
    names = ["n_features_in_", "length_scale", "score_samples", "gradient", *optional]
    return SimpleNamespace(**{name: getattr(PLANE, name) for name in names} | replaced)


def test_a_density_passes_through():
    assert as_density(PLANE) is PLANE


def test_an_unfitted_estimate_is_refused():
    with pytest.raises(NotFittedError):
        as_density(KernelDensity())


def test_other_objects_are_told_what_they_lack():
    with pytest.raises(TypeError, match="lacks n_features_in_, length_scale, score_samples"):
        as_density(PLANE_STARTS)
    with pytest.raises(TypeError, match="from_sklearn"):
        as_density(GaussianMixture().fit(PLANE_STARTS))


@pytest.mark.parametrize("function", [cluster_tree, gradient_lines])
def test_a_clustering_is_told_to_pass_its_density(function):
    with pytest.raises(TypeError, match=r"Pass model\.density_"):
        function(ModalClustering(1.0).fit(PLANE_STARTS), PLANE_STARTS)


@pytest.mark.parametrize("optional", [(), ("hessian", "shift")])
def test_public_methods_give_the_derivatives_of_the_logarithm(optional):
    local = as_density(own_density(*optional)).evaluate(PLANE_STARTS, 2)
    expected = PLANE.evaluate(PLANE_STARTS, 2)
    assert_allclose(local.gradient, expected.gradient, rtol=1e-12)
    assert_allclose(local.hessian, expected.hessian, atol=1e-7)


def test_the_supplied_shift_climbs_even_if_the_length_scale_is_too_long():
    density = as_density(own_density(length_scale=20.0))
    assert (
        PLANE.density(PLANE_STARTS + density.shift(PLANE_STARTS)) > PLANE.density(PLANE_STARTS)
    ).all()


@pytest.mark.parametrize("flow", ["mean_shift", "level"])
def test_lines_reach_the_modes(flow):
    ends = gradient_lines(own_density(), PLANE_STARTS, flow).ends
    assert_allclose(ends, PLANE_MODES[[0, 0, 1, 1, 0]], atol=2e-6)


def test_the_tree_finds_the_saddle():
    assert_allclose(cluster_tree(own_density(), PLANE_STARTS).saddles[1], PLANE_SADDLE, atol=1e-5)


def test_projection_finds_a_hill_that_no_point_stands_on():
    expected = project_to_level(PLANE, [[4.0, 0.2]], 0.1)
    assert_allclose(project_to_level(own_density(), [[4.0, 0.2]], 0.1), expected, atol=1e-7)


def test_a_gradient_that_underflows_is_no_critical_point():
    with pytest.warns(ConvergenceWarning, match="underflows"):
        assert not gradient_lines(own_density(), [[0, 60]], "log_gradient").converged[0]


@pytest.mark.parametrize(
    ("replaced", "message"),
    [
        ({"length_scale": 0}, "length_scale must be a positive"),
        ({"n_features_in_": 2.5}, "n_features_in_ must be an integer"),
        ({"gradient": lambda X: X[:, 0]}, "gradient gave shape"),
        ({"gradient": lambda X: X * np.nan}, "gradient gave NaN"),
        ({"score_samples": lambda X: X[:, 0] * np.nan}, "score_samples gave NaN"),
    ],
)
def test_faults_of_the_object_are_named(replaced, message):
    with pytest.raises(ValueError, match=message):
        gradient_lines(own_density(**replaced), PLANE_STARTS)
