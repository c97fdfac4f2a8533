import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning

from fastms import gradient_lines, plot
from tests.flow.examples import LINE, PLANE, PLANE_STARTS, plane_starts, random_mixture


@pytest.fixture
def ax():
    return Figure().subplots()


def test_lines_that_share_a_mode_share_a_colour(ax):
    lines = gradient_lines(PLANE, PLANE_STARTS)
    assert plot.lines(lines, ax) is ax
    drawn = ax.collections[0]
    assert_array_equal(drawn.get_segments()[2], lines[2])
    colours = drawn.get_colors()
    assert_array_equal((colours == colours[0]).all(axis=1), [True, True, False, False, True])


def test_unfinished_lines_are_grey(ax):
    with pytest.warns(ConvergenceWarning):
        plot.lines(gradient_lines(PLANE, PLANE_STARTS, max_iter=2), ax)
    assert np.ptp(ax.collections[0].get_colors()[:, :3]) == 0


@pytest.mark.parametrize("features", [None, (1, 0)])
def test_level_sets_lie_at_their_levels(ax, features):
    plot.lines(
        gradient_lines(PLANE, PLANE_STARTS), ax, density=PLANE, levels=[0.03], features=features
    )
    contour = ax.collections[-1].get_paths()[0].vertices
    assert_allclose(PLANE.density(contour[:, features or (0, 1)]), 0.03, rtol=0.01)


def test_in_one_dimension_lines_run_along_the_density_or_the_steps(ax):
    lines = gradient_lines(LINE, [[1.8]], "log_gradient", 0.1)
    along = plot.lines(lines, ax, density=LINE).collections[0].get_segments()[0]
    assert_allclose(along[:, 1], LINE.density(lines[0]))
    against = plot.lines(lines, Figure().subplots()).collections[0].get_segments()[0]
    assert_allclose(against[:, 1], np.arange(len(lines[0])))


def test_many_lines_are_thinned(ax):
    plot.lines(gradient_lines(PLANE, plane_starts(2000), "level"), ax, max_lines=50)
    assert len(ax.collections[0].get_segments()) == 50


def test_more_dimensions_need_a_choice_of_plane(ax):
    mixture = random_mixture(0, d=4)
    lines = gradient_lines(mixture, mixture.means + 0.1)
    with pytest.raises(ValueError, match=r"features=\(0, 1\)"):
        plot.lines(lines, ax)
    with pytest.raises(ValueError, match="two different columns"):
        plot.lines(lines, ax, features=(0, 4))
    drawn = plot.lines(lines, ax, features=(3, 1)).collections[0]
    assert_array_equal(drawn.get_segments()[0], lines[0][:, [3, 1]])
