import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastms
from fastms import MixtureDensity, ModalClustering
from tests.geometry.direct import places

Path = pytest.importorskip("matplotlib.path").Path


def area(ring):
    x, y = (ring - ring[0]).T
    return (x[:-1] @ y[1:] - x[1:] @ y[:-1]) / 2


def labels_by(polygons, X):
    labels = np.full(len(X), -1)
    for polygon in polygons:
        for rings in polygon.parts:
            inside = np.sum([Path(ring).contains_points(X) for ring in rings], axis=0) == 1
            assert (labels[inside] == -1).all()
            labels[inside] = polygon.label
    return labels


@pytest.mark.parametrize("radius", [0.01, 1, 6])
def test_a_normal_density_gives_its_circle(radius):
    normal = MixtureDensity([1], [[5.0, 7.0]], [1.0])
    (polygon,) = fastms.cluster_tree(normal, [[5, 6]]).polygons(
        normal.density([[5 + radius, 7]])[0]
    )
    ((ring,),) = polygon.parts
    assert_allclose(np.hypot(*(ring - [5, 7]).T), radius, rtol=0.01)
    assert_allclose(area(ring), np.pi * radius**2, rtol=0.02)


@pytest.mark.parametrize("kernel", ["gaussian", "biweight"])
def test_a_ring_has_a_hole_with_another_cluster_in_it(kernel):
    rng = np.random.default_rng(0)
    angles = rng.uniform(0, 2 * np.pi, 3000)
    X = np.column_stack([np.cos(angles), np.sin(angles)]) * np.repeat([0, 4], [300, 2700])[:, None]
    X += rng.normal(0, 0.2, X.shape)
    polygons = (
        ModalClustering(0.3 if kernel == "gaussian" else 0.8, kernel).fit(X).tree_.polygons(0.01)
    )
    assert [[np.sign(area(ring)) for ring in p.parts[0]] for p in polygons] == [[1], [1, -1]]
    feature = json.loads(json.dumps(polygons[1].__geo_interface__))
    assert feature["properties"] == {"label": 1, "level": pytest.approx(0.01)}
    assert feature["geometry"]["type"] == "Polygon"
    assert all(ring[0] == ring[-1] for ring in feature["geometry"]["coordinates"])


@pytest.mark.parametrize(
    ("options", "X"),
    [
        ({"bandwidth": 150, "metric": "geographic"}, places(2000)),
        ({"bandwidth": 0.04, "period": [1, 1]}, np.random.default_rng(0).random((1000, 2))),
        ({"bandwidth": 0.1}, np.random.default_rng(0).normal(size=(1000, 2))),
    ],
)
@pytest.mark.parametrize("share", [0.1, 0.6])
def test_polygons_hold_the_rows_of_the_level_set(options, X, share):
    model = ModalClustering(**options).fit(X)
    logs = model.density_.score_samples(X)
    log_level = np.quantile(logs, share)
    clear = np.abs(logs - log_level) > 0.02
    found = labels_by(model.tree_.polygons(log_level=log_level), X)
    assert_array_equal(found[clear], model.tree_.level_set(log_level=log_level)[clear])


def test_clusters_just_apart_do_not_overlap():
    pair = MixtureDensity([0.55, 0.45], [[0.0, 0.0], [2.7, 1.1]], [1.0, 1.0])
    tree = fastms.cluster_tree(pair, pair.means)
    polygons = tree.polygons(tree.saddle_heights[1] * (1 + 1e-6))
    assert_array_equal(labels_by(polygons, tree.modes), [0, 1])


def test_the_date_line_cuts_a_cluster_in_two():
    tree = ModalClustering(100, metric="geographic").fit([[179.9, 0.0]]).tree_
    (polygon,) = tree.polygons(tree.heights[0] / 2)
    assert polygon.__geo_interface__["geometry"]["type"] == "MultiPolygon"
    assert sorted(np.abs(rings[0][:, 0]).max() for rings in polygon.parts) == [180, 180]
    assert tree.polygons(2 * tree.heights[0]) == []


def test_refusals():
    with pytest.raises(ValueError, match="two features"):
        ModalClustering(1).fit([[0.0]]).tree_.polygons(0.1)
    with pytest.raises(ValueError, match="above 0"):
        ModalClustering(1).fit([[0.0, 0]]).tree_.polygons(0)
