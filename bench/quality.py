"""How well `ModalClustering()` clusters with no arguments.

    FASTMS_DATA=folder python -m bench.quality labelled [--drop-in] [--publish]
    python -m bench.quality featureless [--sizes 100 1000] [--seeds 5]

`labelled` scores every folder/labelled/*.npz (arrays X and y, with y = 0 for noise) beside
scikit-learn's defaults. `featureless` counts the normal and uniform samples that stay one cluster.
"""

import argparse
import os
import warnings
from itertools import product
from pathlib import Path

import numpy as np
from sklearn import cluster
from sklearn.metrics import adjusted_rand_score

import fastms
from bench.report import ROOT, markdown, replace_between_markers

MOST_POINTS = 4000
SIZES = [100, 300, 1000, 3000, 10_000, 30_000]
DIMENSIONS = [1, 2, 3, 5, 10, 20]


def labelled(seed: int, drop_in: bool) -> str:
    mean_shift = fastms.MeanShift() if drop_in else cluster.MeanShift(n_jobs=-1)
    models = [fastms.ModalClustering(), mean_shift, cluster.HDBSCAN(copy=True)]
    lines, scores = [], []
    for path in sorted(Path(os.environ["FASTMS_DATA"], "labelled").glob("*.npz")):
        data = np.load(path)
        rows = np.random.default_rng(seed).permutation(len(data["y"]))[:MOST_POINTS]
        X, y = data["X"][rows].astype(np.float64), data["y"][rows]
        found = [model.fit_predict(X) for model in models]
        scores.append([adjusted_rand_score(y[y > 0], labels[y > 0]) for labels in found])
        counts = f"{found[0].max() + 1} / {y.max()}"
        lines.append([path.stem, f"{len(X):,} × {X.shape[1]}", counts, *cells(scores[-1])])
    header = ["Set", "Size", "Clusters found / true", "fastms", "`MeanShift()`", "`HDBSCAN()`"]
    return markdown(header, [["**Mean**", "", "", *cells(np.mean(scores, axis=0))], *lines])


def cells(scores: list[float]) -> list[str]:
    """The best score is bold."""
    rounded = np.round(scores, 2) + 0.0
    return [f"**{s:.2f}**" if s == rounded.max() else f"{s:.2f}" for s in rounded]


def stays_whole(law: str, n: int, d: int, seed: int) -> bool:
    X = getattr(np.random.default_rng([seed, n, d]), law)(size=(n, d))
    labels = fastms.ModalClustering().fit(X).labels_
    return bool(np.bincount(labels + 1)[1:].max() >= 0.95 * n)


def featureless(sizes: list[int], seeds: range) -> str:
    trials = list(product(["normal", "uniform"], seeds))
    whole = np.array(
        [
            [sum(stays_whole(law, n, d, seed) for law, seed in trials) for d in DIMENSIONS]
            for n in sizes
        ]
    )
    lines = [
        [f"{n:,}", *(f"{count}/{len(trials)}" for count in counts)]
        for n, counts in zip(sizes, whole, strict=True)
    ]
    table = markdown(["n", *(f"d = {d}" for d in DIMENSIONS)], lines)
    return f"{table}\n\n{whole.mean() / len(trials):.1%} stay one cluster (target: 97%)."


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("what", choices=["labelled", "featureless"])
    add("--seed", type=int, default=0, help="of the subsamples, or of the first generated sample")
    add("--drop-in", action="store_true", help="take MeanShift's labels from fastms, for speed")
    add("--publish", action="store_true", help="write the labelled table to docs/quality.md")
    add("--sizes", type=int, nargs="+", default=SIZES)
    add("--seeds", type=int, default=5, help="samples for each law, size and dimension")
    options = parser.parse_args()
    if options.what == "featureless":
        print(featureless(options.sizes, range(options.seed, options.seed + options.seeds)))
        return
    if "FASTMS_DATA" not in os.environ:
        parser.error("set FASTMS_DATA to the folder that holds labelled/")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="sklearn")
        print(table := labelled(options.seed, options.drop_in))
    if options.publish:
        replace_between_markers(ROOT / "docs/quality.md", table)


if __name__ == "__main__":
    main()
