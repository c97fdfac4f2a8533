"""Draw the README's first picture and those of docs/cuts.md: python docs/scripts/tree.py"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_moons

import fastms

FIGURES = Path(__file__).parents[1] / "figures"


def default():
    X, _ = make_moons(100_000, noise=0.1, random_state=0)
    figure, ax = plt.subplots(figsize=(5.6, 3.6), layout="constrained")
    fastms.plot.basins(fastms.ModalClustering().fit(X), ax).set_aspect("equal")
    figure.savefig(FIGURES / "default.png", dpi=90)


def cuts():
    rng = np.random.default_rng(0)
    centres = np.repeat([[0, 0], [4, 0], [2, 7], [11, 4]], [900, 700, 400, 200], axis=0)
    X = centres + rng.normal(size=centres.shape)
    model = fastms.ModalClustering(bandwidth=0.25, n_clusters=4).fit(X)
    figure, (left, middle, right) = plt.subplots(1, 3, figsize=(10, 3.2), layout="constrained")
    fastms.plot.basins(model, left)
    fastms.plot.tree(model.tree_, middle)
    fastms.plot.persistence(model.tree_, right, by="significance")
    figure.savefig(FIGURES / "cuts.png", dpi=90)


if __name__ == "__main__":
    plt.rcParams.update({"font.size": 9, "axes.titlesize": 10})
    default()
    cuts()
