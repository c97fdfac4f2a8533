import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastms import gradient_lines
from tests.flow.examples import FLOWS, PLANE, PLANE_STARTS


@pytest.mark.parametrize(("flow", "step"), [("mean_shift", None), ("log_gradient", 0.1)])
def test_at_is_the_polygonal_line(flow, step):
    lines = gradient_lines(PLANE, PLANE_STARTS, flow, step)
    expected = [0.75 * line[2] + 0.25 * line[3] for line in lines]
    assert_allclose(lines.at(2.25 * (step or 1)), expected, atol=1e-14)


@pytest.mark.parametrize("flow", ["mean_shift", *FLOWS])
def test_at_starts_at_the_start_and_stays_at_the_end(flow):
    lines = gradient_lines(PLANE, PLANE_STARTS, flow)
    assert_array_equal(lines.at(0), PLANE_STARTS)
    assert_array_equal(lines.at(1e9), lines.ends)
    assert_array_equal(lines.at(np.inf), [line[-1] for line in lines])


@pytest.mark.parametrize("flow", FLOWS)
def test_at_takes_one_time_for_each_line(flow):
    lines = gradient_lines(PLANE, PLANE_STARTS, flow)
    times = [lines.times(row)[row + 3] for row in range(len(lines))]
    assert_allclose(lines.at(times), [line[row + 3] for row, line in enumerate(lines)], atol=1e-12)


def test_curve_passes_through_the_vertices_and_keeps_rising():
    lines = gradient_lines(PLANE, PLANE_STARTS, "log_gradient")
    curve = lines.curve(0, pieces=4)
    assert_array_equal(curve[::4], lines[0])
    assert np.diff(PLANE.density(curve)).min() > -1e-12


def test_indexing_is_a_sequence_s():
    lines = gradient_lines(PLANE, PLANE_STARTS)
    assert len(lines) == len(list(lines)) == 5
    assert_array_equal(lines[-1], lines[np.int64(4)])
    assert_array_equal(lines.n_steps + 1, [len(line) for line in lines])
    with pytest.raises(IndexError, match="no line 5"):
        lines[5]


@pytest.mark.parametrize("flow", FLOWS)
def test_pickled_lines_give_the_same_positions(flow):
    lines = gradient_lines(PLANE, PLANE_STARTS, flow)
    assert_array_equal(pickle.loads(pickle.dumps(lines)).at(0.01), lines.at(0.01))


@pytest.mark.parametrize("t", [-1, np.nan, [1, 2], "soon", None])
def test_bad_times_are_refused(t):
    with pytest.raises(ValueError, match="t must"):
        gradient_lines(PLANE, PLANE_STARTS).at(t)
