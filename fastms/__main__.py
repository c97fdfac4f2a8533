"""`python -m fastms`: cluster a million generated points."""

from time import perf_counter

import numpy as np

from fastms import MeanShift, show_config


def main() -> None:
    rng = np.random.default_rng(0)
    centres = 8.0 * np.indices((4, 2)).reshape(2, -1).T
    X = rng.choice(centres, 1_000_000) + rng.normal(size=(1_000_000, 2))

    start = perf_counter()
    model = MeanShift(bandwidth=1.5).fit(X)
    seconds = perf_counter() - start

    n_clusters = len(model.cluster_centers_)
    print(f"Exact mean shift on {len(X):,} points: {n_clusters} clusters in {seconds:.2f} s\n")
    for (x, y), size in zip(model.cluster_centers_, np.bincount(model.labels_), strict=True):
        print(f"  ({x:6.2f}, {y:6.2f})  {size:9,} points")
    print()
    show_config()


if __name__ == "__main__":
    main()
