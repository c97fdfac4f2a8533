"""`python -m bench.billion`: 10⁹ × 2 generated points (16 GB) through two workers of 1 GB each."""

from time import perf_counter

import dask.array as da
import numpy as np

import fastms
from bench.clusters import lazy_blobs, local_client
from bench.measure import peak_resident_bytes
from bench.workloads import BLOB_SCALES, N_BLOBS, blob_centres

SIGMA = BLOB_SCALES[2][2]
CHECKED_ROWS = 100_000


def agreement(model: fastms.ModalClustering, X: np.ndarray, labels: np.ndarray) -> float:
    """With the basins of the estimate's expected value, from which 10⁹ points hardly stray."""
    covariances = np.tile((1 + SIGMA**2) * np.eye(2), (N_BLOBS, 1, 1))
    expected = fastms.MixtureDensity(np.full(N_BLOBS, 1 / N_BLOBS), blob_centres(2), covariances)
    ends = fastms.gradient_lines(expected, X).ends
    return float(np.mean(np.linalg.norm(model.cluster_centers_[labels] - ends, axis=1) < 0.1))


def main() -> None:
    X = lazy_blobs(10**9)
    with local_client(2, memory_limit="1GB") as client:
        workers = set(client.nthreads())
        start = perf_counter()
        model = fastms.ModalClustering(SIGMA).fit(X)
        print(f"fit: {perf_counter() - start:.0f} s")
        start = perf_counter()
        sizes = da.bincount(model.labels_, minlength=len(model.modes_)).compute()
        print(f"labels: {perf_counter() - start:.0f} s, {sizes.sum():,} in clusters of {sizes}")
        print(f"peak memory of the client and scheduler: {peak_resident_bytes() / 1e6:.0f} MB")
        peaks = client.run(peak_resident_bytes)
        print(f"of the workers: {[round(peak / 1e6) for peak in peaks.values()]} MB")
        print(f"workers restarted: {len(workers - peaks.keys())}")
        checked = da.compute(X[-CHECKED_ROWS:], model.labels_[-CHECKED_ROWS:])
    print(f"agreement on {CHECKED_ROWS:,} rows: {agreement(model, *checked):.3%}")


if __name__ == "__main__":
    main()
