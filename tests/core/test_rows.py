import numpy as np
import pytest

from fastms.core import compiled


@pytest.mark.parametrize("d", [1, 2, 3, 5])
def test_rows_group_in_order_of_appearance(d):
    X = np.random.default_rng(0).normal(size=(5000, d)) * 2
    keys, places = compiled.group_rows(X, 1.5)
    np.testing.assert_array_equal(keys[places], np.rint(X / 1.5))
    assert len(keys) == len(np.unique(np.rint(X / 1.5) + 0.0, axis=0))
    assert (np.diff(np.unique(places, return_index=True)[1]) > 0).all()


def test_unwanted_rows_join_no_group():
    X = np.array([[0.0], [7.0], [-0.0], [3.0]])
    keys, places = compiled.group_rows(X, 0, np.array([True, False, True, True]))
    assert keys.tolist() == [[0], [3]]
    assert places.tolist() == [0, -1, 0, 1]


def test_hashes_of_a_grid_are_uniform_and_follow_their_rows():
    X = np.indices((200, 200)).reshape(2, -1).T.astype(float, order="C")
    draws = compiled.hash_rows(X)
    assert np.abs(np.sort(draws) - np.linspace(0, 1, len(X))).max() < 0.01
    np.testing.assert_array_equal(compiled.hash_rows(X[::-1].copy()), draws[::-1])


@pytest.mark.parametrize("d", [1, 2, 3, 4, 37])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("order", ["C", "F"])
def test_affine_takes_any_layout(d, dtype, order):
    rng = np.random.default_rng(0)
    X = np.array(rng.normal(size=(1001, d)), dtype, order=order)[::-2]
    origin, matrix = rng.normal(size=d), rng.normal(size=(d, d))
    for factor, expected in (matrix, (X - origin) @ matrix), (matrix[0], (X - origin) * matrix[0]):
        found = compiled.affine(X, origin, factor, 2.0)
        np.testing.assert_allclose(found, expected.clip(-2, 2), atol=1e-13)


def test_relabel_keeps_noise():
    assert compiled.relabel(np.array([5, -1]), np.array([0, -1, 1, 0])).tolist() == [5, -1, -1, 5]


def test_a_leap_stays_on_the_path_of_the_linear_iteration():
    jacobian, shift = np.array([[-0.5, 0.02], [0.02, -0.001]]), np.array([0.003, 0.001])
    path = [np.zeros(2)]
    for _ in range(1000):
        path.append(path[-1] + shift + jacobian @ path[-1])
    point = np.zeros((1, 2))
    memory, one = np.zeros((1, 2 + compiled.HISTORY_VALUES)), np.ones(1)
    compiled.advance_climbs(point, memory, one, shift[None], one, jacobian[None], 0.1, 0, 0, 0)
    assert 0.05 < np.linalg.norm(point) <= 0.1
    assert np.linalg.norm(path - point, axis=1).min() < 1e-14
