import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn.exceptions import NotFittedError
from sklearn.neighbors import KNeighborsClassifier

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
    assert len(np.unique(np.c_[labels, points.get_facecolors()][labels >= 0], axis=0)) == 3
    assert_allclose(ax.collections[-1].get_offsets(), model.cluster_centers_)


def test_a_line_shows_its_density(ax):
    model = ModalClustering(cluster_all=True).fit(blobs(1))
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


@pytest.mark.parametrize("bandwidth", ["auto", 3.0])
@pytest.mark.parametrize(("d", "count"), [(3, 3), (8, 2), (8, 6), (60, 4)])
def test_more_dimensions_are_drawn_in_a_plane_that_parts_the_clusters(ax, d, count, bandwidth):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(900, d)) + 20 * np.eye(count, d)[np.arange(900) % count]
    model = ModalClustering(bandwidth).fit(X)
    points = plot.basins(model, ax).collections[0]
    hues = np.unique(points.get_facecolors(), axis=0, return_inverse=True)[1]
    assert (
        KNeighborsClassifier().fit(points.get_offsets(), hues).score(points.get_offsets(), hues)
        > 0.95
    )
    assert ax.get_title() == f"{count} clusters in {d} features"
    assert [text.get_text() for text in ax.texts] == [str(label) for label in range(count)]


def test_the_plane_names_the_feature_that_parts_the_clusters(ax):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(600, 5)), columns=list("vwxyz"))
    frame.loc[::2, "y"] += 12
    plot.basins(ModalClustering().fit(frame), ax)
    assert ax.get_xlabel().startswith("discriminant, led by\ny and")
    assert ax.get_ylabel().startswith("principal axis")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("X", [np.ones((1, 5)), np.ones((9, 3)), np.eye(3, 40), blobs(4, 12)])
@pytest.mark.parametrize("parameters", [{}, {"bandwidth": 0.1}, {"min_cluster_size": 99}])
def test_a_few_rows_of_many_features_can_be_drawn(ax, X, parameters):
    model = ModalClustering(**parameters).fit(X)
    for draw, drawn in [
        (plot.basins, model),
        (plot.tree, model.tree_),
        (plot.persistence, model.tree_),
    ]:
        draw(drawn, ax).figure.canvas.draw()


@pytest.mark.parametrize("d", [2, 6])
def test_noise_is_grey(ax, d):
    model = ModalClustering().fit(np.vstack([blobs(d), np.full(d, -25)]))
    hues = plot.basins(model, ax).collections[-3].get_facecolors()
    assert np.sum(np.ptp(hues[:, :3], axis=1) == 0) == np.sum(model.labels_ < 0) > 0
    assert ax.get_legend().texts[0].get_text() == "noise"


@pytest.mark.parametrize("draw", [plot.tree, plot.persistence])
@pytest.mark.parametrize("parameters", [{}, {"bandwidth": 0.4, "n_clusters": 5}])
def test_a_models_tree_shows_its_own_clusters_and_labels(ax, draw, parameters):
    X = np.vstack([blobs(2), blobs(2, 200)[::3] - 9, blobs(2, 200)[::3] + 27])
    model = pickle.loads(pickle.dumps(ModalClustering(**parameters).fit(X)))
    heights = model.density_.density(model.cluster_centers_)
    assert len(heights) == 5
    marks = sorted((int(text.get_text()), text.xy) for text in draw(model.tree_, ax).texts)
    assert [label for label, _ in marks] == list(range(5))
    found = np.array([place[draw is plot.tree] for _, place in marks])
    assert_allclose(found / found[0], heights / heights[0], rtol=1e-3)
    if draw is plot.persistence:
        assert "keeps 5 of" in ax.get_legend().texts[0].get_text()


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
