"""How well `ModalClustering()` clusters with no arguments, beside peers that need none either.

    FASTMS_DATA=folder python -m bench.quality [--no-peers] [--each] [--publish]

Peers are scored with their noise as a class, and again with each such point in the cluster of the
nearest labelled one. The better mean counts.
"""

import argparse
import os
import warnings
from collections.abc import Callable

import numpy as np
from sklearn.cluster import HDBSCAN, KMeans
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import KNeighborsClassifier

import fastms
from bench import peers, suites
from bench.report import ROOT, markdown, replace_between_markers

# From the rows and the true number of clusters to labels, and the points in which they were found.
Method = Callable[[np.ndarray, int], tuple[np.ndarray, np.ndarray]]
TARGETS = {"labelled": 0.77, "shapes": 0.88, "noisy": 0.90, "measured": 0.58}


def _on_rows(labels: Callable[[np.ndarray], np.ndarray]) -> Method:
    return lambda X, k: (labels(X), X)


def _isosplit(X: np.ndarray) -> np.ndarray:
    """It never ends on some data with repeated rows, so they are moved slightly apart."""
    return peers.isosplit_labels(
        X + np.random.default_rng(0).normal(0, 1e-3, X.shape) * X.std(axis=0)
    )


def _umap_then_plscan(X: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    points = peers.umap_points(X)
    return peers.plscan_labels(points), points


OURS: dict[str, Method] = {
    "fastms": _on_rows(lambda X: fastms.ModalClustering().fit_predict(X)),
    "fastms, told the count": lambda X, k: (fastms.ModalClustering(n_clusters=k).fit_predict(X), X),
}
PEERS: dict[str, Method] = {
    "k-means, told the count": lambda X, k: (KMeans(k, random_state=0).fit_predict(X), X),
    "HDBSCAN(15)": _on_rows(lambda X: HDBSCAN(15, copy=True).fit_predict(X)),
    "PLSCAN": _on_rows(peers.plscan_labels),
    "ISO-SPLIT": _on_rows(_isosplit),
}
FOR_MANY_FEATURES: dict[str, Method] = {
    "15 neighbours and Leiden": _on_rows(peers.leiden_labels),
    "UMAP, then PLSCAN": _umap_then_plscan,
}


def without_noise(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    if not (placed := labels >= 0).any():
        return labels
    return KNeighborsClassifier(1).fit(points[placed], labels[placed]).predict(points)


def scores(suite: str, method: Method, may_drop_noise: bool) -> np.ndarray:
    """True noise is a class in the noisy suite, and is left out of the others."""
    found = []
    for name in suites.names(suite):
        X, y = suites.read(name)
        labels, points = method(X, len(np.unique(y[y > 0])))
        counted = y >= (suite != "noisy")
        options = [labels, without_noise(points, labels)] if may_drop_noise else [labels]
        found.append([adjusted_rand_score(y[counted], each[counted]) for each in options])
    return np.array(found)[:, np.mean(found, axis=0).argmax()]


def tables(suite: str, with_peers: bool, each: bool) -> str:
    methods = OURS | (
        PEERS | (FOR_MANY_FEATURES if suite == "measured" else {}) if with_peers else {}
    )
    table = np.array([scores(suite, method, name not in OURS) for name, method in methods.items()])
    names = suites.names(suite)
    held = np.isin(names, list(suites.held_out()))
    groups = {"All": held | ~held, "Tuned on": ~held, "Held out": held}
    rows = [
        (f"{title} ({some.sum()} sets)", table[:, some].mean(axis=1))
        for title, some in groups.items()
    ]
    if each:
        rows += [
            (name.partition("/")[2], column) for name, column in zip(names, table.T, strict=True)
        ]
    lines = [[title, *(f"{score:z.2f}" for score in row)] for title, row in rows]
    return markdown([f"`{suite}` (target {TARGETS[suite]:.2f})", *methods], lines)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--no-peers", action="store_true", help="score fastms alone")
    parser.add_argument("--each", action="store_true", help="list the synthetic sets too")
    parser.add_argument("--publish", action="store_true", help="write the tables to the manual")
    options = parser.parse_args()
    if "FASTMS_DATA" not in os.environ:
        parser.error("set FASTMS_DATA to the folder that holds the suites")
    text = []
    for suite in TARGETS:
        with warnings.catch_warnings(action="ignore"):
            text.append(tables(suite, not options.no_peers, options.each or suite == "measured"))
        print(text[-1], end="\n\n", flush=True)
    if options.publish:
        replace_between_markers(ROOT / "docs/quality.md", "\n\n".join(text))


if __name__ == "__main__":
    main()
