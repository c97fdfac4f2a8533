"""The files that `python -m bench --data` reads, and those that it refuses."""

import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

pytest.importorskip("pandas")
from bench import own_data
from bench.__main__ import main

POINTS = [[1.5, -2.0], [3.0, 40.0]]


@pytest.mark.parametrize(
    ("text", "header"),
    [
        ("1.5,-2\n3,4e1", []),
        ("x,y\r\n1.5,-2\r\n\r\n3,40\r\n", ["x", "y"]),
        ("\ufeff1.5,-2\n3,40\n", []),
        ("\ufeffx;y, in m\n1.5;-2\n3;40\n", ["x", "y, in m"]),
        ("x pos\ty pos\n1.5\t-2\n3\t40\n", ["x pos", "y pos"]),
        ('"x", "y"\n"1.5", "-2"\n"3", "40"\n', ["x", "y"]),
        ("x;y;\n1.5;-2;\n3;40;\n", ["x", "y"]),
        ("# x y\n 1.5  -2\n 3.0  40\n", ["x", "y"]),
    ],
)
def test_text_is_read_whole(tmp_path, text, header):
    (path := tmp_path / "points.csv").write_bytes(text.encode())
    table = own_data.read(path)
    assert (table.X.tolist(), table.header) == (POINTS, header)


@pytest.mark.parametrize("shape", [(50,), (50, 1), (50, 3), (1, 3)], ids=str)
@pytest.mark.parametrize(("save", "name"), [(np.save, "X.npy"), (np.savetxt, "X.txt")])
def test_what_numpy_saves_is_read_to_the_bit(tmp_path, shape, save, name):
    X = np.random.default_rng(0).normal(size=shape)
    save(tmp_path / name, X)
    assert_array_equal(own_data.read(tmp_path / name).X, X.reshape(len(X), -1), strict=True)


@pytest.mark.parametrize(
    ("name", "contents", "cause"),
    [
        ("X.csv", b"1,2\n#N/A,4\n", "row 2, column 1 holds '#N/A'"),
        ("X.csv", b"#N/A,#N/A\n3,4\n", "row 1, column 1 holds '#N/A'"),
        ("X.csv", b"#DIV/0!,#VALUE!\n3,4\n", "row 1, column 1 holds '#DIV/0!'"),
        ("X.csv", b"inf\n3\n", "row 1, column 1 holds 'inf'"),
        ("X.csv", b"oops,2\n3,4\n", "row 1, column 1 holds 'oops'"),
        ("X.csv", b",x,y\n0,1,2\n", "row 1, column 1 holds ''"),
        ("X.csv", b"x;y\n1,5;2,5\n", "row 2, column 1 holds '1,5'"),
        ("X.csv", b"1,2\n3\n", "row 2, column 2 holds ''"),
        ("X.csv", b"x,y\n1,2,3\n", "Expected 2 fields in line 2, saw 3"),
        ("X.csv", b"x,y\n", "0 sample"),
        ("X.csv", b"", "No columns"),
        ("X.csv", "1,2\n".encode("utf-16"), "not UTF-8"),
        ("X.npy", b"1,2\n3,4\n5,6\n", "magic string"),
        ("X.npy", np.zeros((2, 2, 3)), r"shape \(2, 2, 3\)"),
        ("X.npy", np.array([1, np.nan]), "NaN"),
        ("X.npy", None, "No such file"),
    ],
)
def test_a_bad_file_ends_the_command_with_one_line(tmp_path, monkeypatch, name, contents, cause):
    path = tmp_path / name
    if isinstance(contents, bytes):
        path.write_bytes(contents)
    elif contents is not None:
        np.save(path, contents)
    monkeypatch.setattr(sys, "argv", ["bench", "--data", str(path)])
    with pytest.raises(SystemExit, match=cause) as stop:
        main()
    assert stop.value.code.startswith(str(path))
    assert "\n" not in stop.value.code


def test_the_command_prints_what_it_read(tmp_path, monkeypatch, capsys):
    (path := tmp_path / "X.csv").write_text("x,y\n1,2\n3,4\n5,6\n")
    monkeypatch.setattr(sys, "argv", ["bench", f"--data={path}", f"--json={tmp_path / 'out'}"])
    monkeypatch.setattr(pytest, "main", lambda arguments: 0)
    assert main() == 0
    assert "shape (3, 2), under the header ['x', 'y']" in capsys.readouterr().out
