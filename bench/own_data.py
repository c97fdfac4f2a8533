"""Read the file given to --data: every row of it, or an error of one line."""

from functools import cache
from io import StringIO
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from fastms._validation import check_points

# Values that are missing, infinite or a spreadsheet's errors. They are no names for columns.
BAD_VALUE = r"(?i)\s*(|n/?a|null|none|[+-]?(nan|inf|infinity)|#n/a|#\S+[!?])\s*"


class Table(NamedTuple):
    X: np.ndarray
    header: list[str]

    def __str__(self) -> str:
        header = f", under the header {self.header}" if self.header else ""
        return f"an array of shape {self.X.shape}{header}"


@cache
def read(path: Path) -> Table:
    """The points in a .npy or text file. A ValueError names the file and what is wrong with it."""
    try:
        X, header = read_npy(path) if path.suffix.lower() == ".npy" else read_text(path)
        return Table(check_points(X), header)
    except UnicodeDecodeError:
        raise ValueError(f"{path}: not UTF-8 text; save it as UTF-8 CSV or as .npy.") from None
    except (OSError, TypeError, ValueError) as error:
        raise ValueError(f"{path}: {str(error).splitlines()[0]}") from None


def read_npy(path: Path) -> Table:
    with path.open("rb") as file:
        X = np.lib.format.read_array(file)
    return Table(X[:, None] if X.ndim == 1 else X, [])


def read_text(path: Path) -> Table:
    # np.savetxt puts "# " before a header.
    text = path.read_text("utf-8-sig").removeprefix("# ")
    # pandas's own guess would split a single column at a digit or at the decimal point.
    first_line = text.lstrip().partition("\n")[0]
    separator = next((mark for mark in "\t;," if mark in first_line), r"\s+")
    cells = pd.read_csv(
        StringIO(text),
        sep=separator,
        header=None,
        dtype=str,
        na_filter=False,
        skipinitialspace=True,
    )
    if cells.shape[1] > 1 and (cells.iloc[:, -1] == "").all():  # each line ends in a separator
        cells = cells.iloc[:, :-1]
    is_number = np.isfinite(cells.apply(pd.to_numeric, errors="coerce").to_numpy(float))
    names = cells.iloc[0]
    has_header = not (is_number[0] | names.str.fullmatch(BAD_VALUE)).any()
    is_number[0] |= has_header
    if not is_number.all():
        row, column = np.argwhere(~is_number)[0]
        raise ValueError(
            f"row {row + 1}, column {column + 1} holds {cells.iat[row, column]!r}, which is not a "
            "finite number. Only a header that names every column may hold anything else."
        )
    # to_numeric can lose the last bit.
    X = cells.iloc[int(has_header) :].to_numpy(object).astype(float)
    return Table(X, list(names) if has_header else [])
