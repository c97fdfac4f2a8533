import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastms
from tests.geometry.direct import places

Figure = pytest.importorskip("matplotlib.figure").Figure


def test_one_feature_is_a_curve_within_its_bounds():
    kde = fastms.KernelDensity(0.1, bounds=[(0, 1)]).fit([[0.1], [0.9]])
    ax = fastms.plot.density(kde, Figure().subplots(), color="red")
    x, y = ax.lines[0].get_data()
    assert ax.get_xlim() == (0, 1)
    assert_allclose(y, kde.density(x[:, None]), atol=1e-5)


def test_two_features_are_a_heat_map_with_the_first_across():
    kde = fastms.KernelDensity(500, metric="geographic").fit(places(100))
    ax = fastms.plot.density(kde, Figure().subplots(), shape=(30, 20))
    assert_allclose(ax.collections[0].get_array(), kde.grid((30, 20))[1].T)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("longitude", "latitude")


def test_basins_and_lines_are_drawn_on_the_globe():
    X = places(200)
    model = fastms.ModalClustering(500, metric="geographic").fit(X)
    ax = fastms.plot.basins(model, Figure().subplots())
    assert (ax.get_xlim(), ax.get_ylim()[1]) == ((-180, 180), 90)
    lines = fastms.gradient_lines(model.density_, X[:40], "log_gradient")
    ax = fastms.plot.lines(lines, Figure().subplots(), density=model.density_)
    steps = [np.diff(path.vertices[:, 0]) for path in ax.collections[0].get_paths()]
    assert np.nanmax(np.abs(np.concatenate(steps))) <= 180


def test_refusals():
    with pytest.raises(ValueError, match="3 features"):
        fastms.plot.density(fastms.KernelDensity(1).fit(np.eye(3)))
    with pytest.raises(TypeError, match="density_"):
        fastms.plot.density(fastms.ModalClustering())
