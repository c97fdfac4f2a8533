import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn.exceptions import NotFittedError

from fastms import ModalClustering, plot


@pytest.fixture
def ax():
    return Figure().subplots()


def blobs(d, n=900):
    return np.random.default_rng(0).normal(size=(n, d)) + 9 * (np.arange(n) % 3)[:, None]


def test_points_take_their_clusters_colours(ax):
    model = ModalClustering().fit(blobs(2, 30_000))
    assert plot.basins(model, ax, max_points=500) is ax
    points = ax.collections[1]
    labels = model.predict(np.asarray(points.get_offsets()))
    assert len(labels) == 500
    assert len(np.unique(np.c_[labels, points.get_facecolors()], axis=0)) == 3
    assert_allclose(ax.collections[-1].get_offsets(), model.cluster_centers_)


def test_a_line_shows_its_density(ax):
    model = ModalClustering().fit(blobs(1))
    xs, ys = plot.basins(model, ax).lines[0].get_data()
    assert_allclose(ys, model.density_.density(xs[:, None]), rtol=1e-4)
    assert len(ax.collections[0].get_paths()) == 3


def test_a_far_outlier_stays_outside_the_view(ax):
    model = ModalClustering(1.0).fit(np.vstack([blobs(2), [1e9, 1e9]]))
    assert plot.basins(model, ax).get_xlim()[1] < 30


@pytest.mark.filterwarnings("error")
def test_a_data_frame_draws_without_warnings(ax):
    frame = pd.DataFrame(blobs(2), columns=["a", "b"])
    assert plot.basins(ModalClustering().fit(frame), ax, X=frame[:50]).get_title() == "3 clusters"


def test_more_dimensions_are_told_what_to_do(ax):
    with pytest.raises(ValueError, match=r"has 3 features. Use fastms.plot.tree"):
        plot.basins(ModalClustering(1.0).fit(blobs(3)), ax)


def test_wrong_arguments_are_named(ax):
    with pytest.raises(NotFittedError):
        plot.basins(ModalClustering(), ax)
    for draw in (plot.tree, plot.persistence):
        with pytest.raises(TypeError, match=r"such as model.tree_"):
            draw(ModalClustering(), ax)


@pytest.mark.parametrize("kernel", ["gaussian", "biweight"])
def test_a_level_meets_one_stem_for_each_cluster(ax, kernel):
    tree = ModalClustering(0.4 if kernel == "gaussian" else 1.2, kernel).fit(blobs(2)).tree_
    stems = np.array(plot.tree(tree, ax, max_modes=100).collections[0].get_segments())
    assert len(np.unique(stems[:, 0, 0])) == len(stems)
    for level in np.array([0.03, 0.4, 0.9]) * tree.heights[0]:
        met = (stems[:, 0, 1] < level) & (level <= stems[:, 1, 1])
        assert met.sum() == tree.cut(level=level).max() + 1


def test_underflowing_densities_are_drawn_as_logarithms(ax):
    tree = ModalClustering(30.0).fit(blobs(400, 60) * 20).tree_
    assert plot.tree(tree, ax).get_ylabel() == "log density"
    assert ax.get_ylim()[0] < tree.log_heights[0] < ax.get_ylim()[1]


@pytest.mark.parametrize("by", ["prominence", "significance"])
def test_the_suggested_threshold_gives_the_clusters(ax, by):
    tree = ModalClustering(0.4).fit(blobs(2)).tree_
    threshold = plot.persistence(tree, ax, by=by).lines[0].get_ydata()[0]
    assert tree.cut(**{by: threshold}).max() == 2


@pytest.mark.parametrize("draw", [plot.tree, plot.persistence])
def test_a_single_mode_can_be_drawn(ax, draw):
    draw(ModalClustering(1.0).fit([[0.0]]).tree_, ax).figure.canvas.draw()
    assert [text.get_text() for text in ax.texts] == ["1"]
