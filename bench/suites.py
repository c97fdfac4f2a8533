"""Labelled public sets, read from the folder that FASTMS_DATA names. docs/quality.md lists them."""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np

MOST_ROWS = {"labelled": 4000, "shapes": 4000, "real/cyto_hipc_1228": 8000}
MORE_MEASURED = "real/digits_usps", "real/cyto_hipc_1228", "labelled/uci_wdbc", "labelled/uci_yeast"


class Labelled(NamedTuple):
    X: np.ndarray
    y: np.ndarray  # 0 is noise


def read(name: str) -> Labelled:
    with np.load(Path(os.environ["FASTMS_DATA"], f"{name}.npz")) as stored:
        X, y = stored["X"].astype(np.float64), stored["y"].astype(np.int64)
    most = MOST_ROWS.get(name) or MOST_ROWS.get(name.partition("/")[0], 10_000)
    rows = np.random.default_rng(0).permutation(len(X))[:most]
    return Labelled(X[rows], y[rows] + (name == "real/digits_usps"))  # there, 0 is a digit


def names(suite: str) -> list[str]:
    if suite == "noisy":
        synthetic = names("labelled") + names("shapes")
        return [name for name in synthetic if np.mean(read(name).y == 0) > 0.02]
    paths = sorted(Path(os.environ["FASTMS_DATA"], suite).glob("*.npz"))
    return [f"{suite}/{path.stem}" for path in paths] + [*MORE_MEASURED] * (suite == "measured")


def held_out() -> set[str]:
    """Every third set of each suite. No constant of the default was chosen by looking at these."""
    return {name for suite in ("labelled", "shapes", "measured") for name in names(suite)[2::3]}
