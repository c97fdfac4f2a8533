import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

from fastms import KernelDensity, plot, ridges
from tests.flow.ridge_examples import noisy


def drawn(shape, dimension=1, **options):
    X = noisy(shape, background=500)
    found = ridges(density := KernelDensity(0.08).fit(X), X, dimension)
    if options.get("density"):
        options["density"] = density
    return found, plot.ridges(found, Figure().subplots(), **options)


def test_curves_junctions_weak_points_and_level_sets_are_drawn():
    found, ax = drawn("crossing", density=True, levels=3)
    curves, junctions, contours = ax.collections
    assert_array_equal(np.vstack(curves.get_segments()), np.vstack(found.curves()))
    assert_allclose(junctions.get_offsets(), [[0, 0]], atol=0.05)
    assert_array_equal(ax.lines[0].get_xydata(), found.points[found.converged & ~found.strong])
    assert len(contours.levels) == 3


def test_threshold_may_leave_no_curve():
    found, ax = drawn("ring", min_strength=np.inf)
    assert not ax.collections and len(ax.lines[0].get_xdata()) == found.converged.sum()


def test_sheets_are_points_in_the_chosen_plane():
    found, ax = drawn("helix", 2, features=(2, 0))
    assert_array_equal(ax.lines[1].get_xydata(), found.points[found.strong][:, [2, 0]])


def test_bad_input_is_refused_with_its_cause():
    with pytest.raises(ValueError, match="These ridges have 3 features"):
        drawn("helix")
    with pytest.raises(TypeError, match=r"must come from fastms\.ridges"):
        plot.ridges(np.zeros((3, 2)))
    with pytest.raises(ValueError, match="one feature"):
        plot.ridges(ridges(KernelDensity(1).fit([[0]]), [[1]], 0))
