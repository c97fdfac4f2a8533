"""The tree against values in the papers, and against components of level sets on a fine grid."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import pdist, squareform

from fastms import KernelDensity, MixtureDensity, ModalClustering, cluster_tree


def test_line_mixture_has_the_published_levels():
    mixture = MixtureDensity([0.7, 0.3], [[0.0], [3.0]], [[[1.0]], [[0.09]]])
    tree = cluster_tree(mixture, [[-1.0], [1.8], [3.5]])
    assert_allclose(tree.modes[:, 0], [2.997888, 0], atol=1e-6)
    assert_allclose(tree.heights, [0.402054, 0.279260], atol=1e-6)
    assert_allclose(tree.saddles[:, 0], [np.nan, 2.136638], atol=1e-6)
    assert_allclose(tree.saddle_heights, [0, 0.034835], atol=1e-6)
    assert_array_equal(tree.parents, [-1, 0])
    assert_array_equal(tree.sizes, [1, 2])


def test_plane_mixture_has_the_published_levels():
    mixture = MixtureDensity([0.7, 0.3], [[0, 0], [3, 0]], [np.eye(2), np.diag([2.25, 0.25])])
    tree = cluster_tree(mixture, [[1.8, -1], [5, 0.7]])
    assert_allclose(tree.modes, [[0.116159, 0], [2.749278, 0]], atol=1e-6)
    assert_allclose(tree.heights, [0.120688, 0.065323], atol=1e-6)
    assert_allclose(tree.saddles[1], [2.333123, 0], atol=1e-6)
    assert_allclose(tree.saddle_heights[1], 0.064998, atol=1e-6)


def clumps(seed, d, n=150):
    rng = np.random.default_rng(seed)
    return rng.uniform(0, 5, (5, d))[rng.integers(0, 5, n)] + rng.normal(0, 0.7, (n, d))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("kernel", "bandwidth", "slack"),
    [
        ("gaussian", 0.25, 2e-3),
        ("triweight", 0.8, 2e-3),
        ("biweight", 0.7, 2e-3),
        ("epanechnikov", 0.7, 2e-2),  # a grid resolves a kink to first order only
    ],
)
@pytest.mark.parametrize(("d", "side"), [(1, 20_000), (2, 600)])
def test_modes_share_a_cluster_where_they_share_a_grid_component(
    seed, kernel, bandwidth, slack, d, side
):
    X = clumps(seed, d)
    model = ModalClustering(bandwidth / 3 ** (2 - d), kernel).fit(X)
    tree = model.tree_
    low, high = X.min() - 1, X.max() + 1
    grid = np.stack(np.meshgrid(*[np.linspace(low, high, side)] * d, indexing="ij"), -1)
    values = model.density_.density(grid.reshape(-1, d)).reshape(grid.shape[:-1])
    nodes = tuple(np.rint((tree.modes.T - low) / (high - low) * (side - 1)).astype(int))
    firsts = np.unique(tree.basins, return_index=True)[1]

    def together(level):
        labels = ndimage.label(values >= level, np.ones((3,) * d))[0][nodes]
        return (labels[:, None] == labels) & (labels > 0)

    margin = slack * tree.heights[0]
    for level in np.linspace(0.03, 0.97, 30) * tree.heights[0]:
        labels = tree.cut(level=level)[firsts]
        ours = (labels[:, None] == labels) & (labels >= 0)
        assert (together(level + margin) <= ours).all()
        assert (ours <= together(level - margin)).all()


@pytest.mark.parametrize(("d", "bandwidth"), [(2, 0.3), (3, 0.4), (6, 0.8), (30, 1.6)])
def test_saddles_are_critical_points_with_one_rising_direction(d, bandwidth):
    model = ModalClustering(bandwidth, exact=True).fit(clumps(0, d, 300))
    tree = model.tree_
    assert len(tree.modes) >= 4
    local = model.density_.evaluate(tree.saddles[1:], 2)
    assert np.abs(local.gradient).max() * bandwidth < 1e-6
    assert_array_equal((np.linalg.eigvalsh(local.hessian) > 0).sum(axis=1), 1)
    assert_allclose(local.log_density, tree.log_saddle_heights[1:], atol=1e-9)


def test_lone_points_merge_along_their_spanning_tree_where_densities_underflow():
    X = np.random.default_rng(0).normal(size=(80, 400)) * 50
    tree = ModalClustering(20.0).fit(X).tree_
    lengths = minimum_spanning_tree(squareform(pdist(X / 20))).data
    assert tree.heights.max() == 0
    falls = tree.log_heights[0] - tree.log_saddle_heights[1:]
    assert_allclose(np.sort(falls), np.sort(lengths**2 / 8 - np.log(2)), atol=0.05)
    assert tree.cut(n_clusters=3).max() == 2


def test_a_pass_may_lead_over_a_mode_that_no_point_climbs_to():
    means = [[0, 0], [3, 3], [6, 0]]
    mixture = MixtureDensity([0.4, 0.3, 0.3], means, [np.eye(2)] * 3)
    full, partial = cluster_tree(mixture, means), cluster_tree(mixture, means[::2])
    assert len(partial.modes) == 2
    assert_allclose(partial.saddle_heights[1], full.saddle_heights[1:].min())


def test_separate_supports_are_separate_roots():
    tree = cluster_tree(KernelDensity(1, "biweight").fit([[0], [0.1], [5]]), [[0], [5], [9]])
    assert_array_equal(tree.parents, [-1, -1])
    assert np.isnan(tree.saddles).all()
    assert_array_equal(tree.saddle_heights, 0)
    assert_array_equal(tree.cut(), [0, 1, -1])


def test_row_order_does_not_change_the_tree():
    X = clumps(0, 2, 3000)
    tree, other = (ModalClustering(0.12).fit(rows).tree_ for rows in (X, X[::-1]))
    assert_array_equal(tree.parents, other.parents)
    assert_allclose(tree.saddles, other.saddles, atol=1e-4)


def test_thousands_of_modes_form_one_tree():
    X = np.random.default_rng(0).uniform(0, 400, (6000, 2))
    tree = ModalClustering(1.0).fit(X).tree_
    rows = np.arange(1, len(tree.modes))
    assert len(rows) > 4000
    assert ((tree.parents[1:] >= 0) & (tree.parents[1:] < rows)).all()
    assert (tree.log_saddle_heights <= tree.log_heights).all()
