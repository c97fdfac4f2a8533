"""`python -m fastms`: cluster a million generated points, by the default and by `MeanShift`."""

from time import perf_counter

import numpy as np

from fastms import MeanShift, ModalClustering, show_config


def main() -> None:
    rng = np.random.default_rng(0)
    centres = 8.0 * np.indices((4, 2)).reshape(2, -1).T
    X = rng.choice(centres, 1_000_000) + rng.normal(size=(1_000_000, 2))

    models = {
        "ModalClustering() with no parameters": ModalClustering(),
        "The drop-in MeanShift(bandwidth=1.5)": MeanShift(bandwidth=1.5),
    }
    for name, model in models.items():
        start = perf_counter()
        model.fit(X)
        seconds = perf_counter() - start

        centres, (n_noise, *sizes) = model.cluster_centers_, np.bincount(model.labels_ + 1)
        print(f"{name} on {len(X):,} points: {len(centres)} clusters in {seconds:.2f} s\n")
        for (x, y), size in zip(centres, sizes, strict=True):
            print(f"  ({x:6.2f}, {y:6.2f})  {size:9,} points")
        print(f"  {'noise':16}  {n_noise:9,} points\n" if n_noise else "")
    show_config()


if __name__ == "__main__":
    main()
