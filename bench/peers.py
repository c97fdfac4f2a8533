"""Other software's answers to the same questions. Each optional peer is imported on use."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy.ndimage import map_coordinates
from sklearn.decomposition import PCA
from sklearn.neighbors import NearestNeighbors
from threadpoolctl import threadpool_limits

QUERY_BLOCK, SOURCE_BLOCK = 192, 1024


def mlpack_labels(X: np.ndarray, radius: float) -> np.ndarray:
    """Flat-window mean shift, which mlpack runs from bin seeds only."""
    import mlpack

    return mlpack.mean_shift(input_=X, radius=radius, labels_only=True)["output"].ravel()


def tomato_labels(X: np.ndarray, n_clusters: int) -> np.ndarray:
    from gudhi.clustering.tomato import Tomato

    return Tomato(k=30, n_clusters=n_clusters, n_jobs=-1).fit_predict(X)


def isosplit_labels(X: np.ndarray) -> np.ndarray:
    from isosplit6 import isosplit6

    return isosplit6(_leading_components(X, 16)) - 1


def plscan_labels(X: np.ndarray) -> np.ndarray:
    from fast_hdbscan import PLSCAN

    return PLSCAN().fit_predict(X)


def umap_points(X: np.ndarray) -> np.ndarray:
    from umap import UMAP

    return UMAP(n_components=min(5, X.shape[1]), random_state=0, n_jobs=1).fit_transform(X)


def leiden_labels(X: np.ndarray) -> np.ndarray:
    """Communities of the graph of 15 neighbours."""
    import igraph

    near = NearestNeighbors(n_neighbors=15, n_jobs=-1).fit(_leading_components(X, 50))
    links = np.column_stack(near.kneighbors_graph().nonzero())
    graph = igraph.Graph(len(X), links).simplify()
    return np.array(graph.community_leiden("modularity").membership)


def _leading_components(X: np.ndarray, most: int) -> np.ndarray:
    return PCA(most, random_state=0).fit_transform(X) if X.shape[1] > most else X


def kdepy_density(X: np.ndarray, sigma: float) -> np.ndarray:
    """The density at each row of 2-D data, interpolated from KDEpy's grid."""
    from KDEpy import FFTKDE

    side = 512  # its default of 32 is off by a tenth
    grid, values = FFTKDE(bw=sigma).fit(X).evaluate(side)
    places = (X - grid[0]) / (grid[-1] - grid[0]) * (side - 1)
    return map_coordinates(values.reshape(side, side), places.T, order=1)


def numpy_ends(X: np.ndarray, sigma: float, starts: np.ndarray) -> np.ndarray:
    """Gaussian mean shift as BLAS does it best: cache-sized float32 blocks, a thread a core."""
    origin = X.mean(axis=0)
    sources, points = (X - origin) / sigma, (starts - origin) / sigma
    ones = np.ones(len(X))
    right = np.c_[sources, ones, -0.5 * (sources**2).sum(axis=1)].astype("f4")
    values = np.c_[sources, ones].astype("f4")
    blocks = [
        (right[j : j + SOURCE_BLOCK].T.copy(), values[j : j + SOURCE_BLOCK])
        for j in range(0, len(X), SOURCE_BLOCK)
    ]

    def means(queries: np.ndarray) -> np.ndarray:
        left = np.c_[queries, -0.5 * (queries**2).sum(axis=1), np.ones(len(queries))].astype("f4")
        total = np.zeros((len(left), values.shape[1]), "f4")
        for block, block_values in blocks:
            weights = left @ block
            np.maximum(weights, -60, out=weights)  # subnormal results are very slow
            total += np.exp(weights, out=weights) @ block_values
        return total[:, :-1] / total[:, -1:]

    moving = np.arange(len(points))
    with threadpool_limits(1), ThreadPoolExecutor(os.cpu_count()) as pool:
        for _ in range(300):
            before = points[moving]
            parts = np.split(before, range(QUERY_BLOCK, len(before), QUERY_BLOCK))
            points[moving] = after = np.concatenate(list(pool.map(means, parts)))
            moving = moving[np.linalg.norm(after - before, axis=1) > 1e-3]
            if not len(moving):
                break
    return points * sigma + origin
