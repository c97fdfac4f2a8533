"""Each kind of object that a user can store, and the answers by which it is known again."""

from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import dask.array as da
import numpy as np
import pandas as pd
from sklearn import config_context

import fastms
from fastms import MeanShift, MixtureDensity, ModalClustering
from tests.samples import mixture

X = mixture(60, 2)
WIDE = mixture(60, 5)
WEIGHTS = 1 + np.arange(60) % 3
MIXTURE = [1, 2], [[0, 0], [3, 1]], [[[1, 0.3], [0.3, 0.5]], [[0.4, 0], [0, 0.6]]]


class Ripples(fastms.Density):
    n_features_in_, length_scale = 1, 0.7

    def evaluate(self, points, order):
        gradient = -2 * np.sin(points) - points / 10
        hessian = (-2 * np.cos(points) - 1 / 10)[:, :, None]
        log_density = (2 * np.cos(points) - points**2 / 20)[:, 0]
        return fastms.Local(log_density, gradient / 2.1, gradient, hessian)


def by_methods(density):
    names = "n_features_in_", "length_scale", "score_samples", "gradient"
    return SimpleNamespace(**{name: getattr(density, name) for name in names})


def lazy(data):
    """From a plain graph, which every version of Dask reads."""
    halves = np.array_split(data, 2)
    name = f"rows-{data.ndim}"
    graph = {(name, k, *[0] * (data.ndim - 1)): half for k, half in enumerate(halves)}
    return da.Array(graph, name, (tuple(map(len, halves)), *zip(data.shape[1:])), data.dtype)


@contextmanager
def mapped(data):
    with TemporaryDirectory() as scratch, config_context(working_memory=0):
        np.save(path := Path(scratch, "X.npy"), data)
        yield np.load(path, mmap_mode="r")


def two_humps(n):
    return np.random.default_rng(0).normal(size=(n, 1)) + 6 * (np.arange(n)[:, None] % 2)


def examples():
    """Names and objects. A name that ends in "graph" is to be stored without its rows."""
    mix = MixtureDensity(*MIXTURE)
    yield "unfitted", ModalClustering(0.5, "biweight", n_clusters=2)
    yield "default", ModalClustering().fit(pd.DataFrame(X, columns=["x", "y"]))
    yield "matrix", ModalClustering([[1, 0.3], [0.3, 0.5]], exact=True).fit(X)
    yield "subspace", ModalClustering(0.7).fit(mixture(300, 2) @ np.eye(2, 4, 1))
    yield "mixture", mix
    yield "diagonal_mixture", MixtureDensity([1, 0, 2], X[:3], [0.5, 1, 0.3])
    yield "tree_of_mixture", fastms.cluster_tree(mix, X, WEIGHTS)
    yield "tree_of_methods", fastms.cluster_tree(by_methods(mix), X)
    yield "tree_of_subclass", fastms.cluster_tree(Ripples(), X[:, :1] * 2)
    for flow in "mean_shift", "gradient", "log_gradient", "level":
        yield f"lines_{flow}", fastms.gradient_lines(mix, X[:2] / 2, flow)
    yield "ridges", fastms.ridges(mix, np.c_[np.linspace(-2, 5, 40), np.zeros(40)])
    with mapped(two_humps(2**21)) as data:
        yield "map", (model := ModalClustering(0.4).fit(data))
        yield "map_tree", model.tree_
    yield "dask_summary", ModalClustering(0.4, n_clusters=2).fit(lazy(two_humps(2**19)))
    yield "dask_lattice", ModalClustering(0.4).fit(lazy(two_humps(600)))
    yield "dask_mean_shift", MeanShift(bandwidth=2).fit(lazy(X))
    for name in "dask_rounds", "dask_graph":
        model = ModalClustering(1.0, n_clusters=3).fit(lazy(WIDE), sample_weight=lazy(WEIGHTS))
        yield name, model
    yield "dask_tree_graph", model.tree_


def answers(stored):
    """What each public attribute and method gives, by name. One that raises gives nothing."""
    d = getattr(stored, "n_features_in_", 1)
    queries = np.vstack([3 * mixture(10, d) / 2, np.full(d, 30)])
    if hasattr(stored, "feature_names_in_"):
        queries = pd.DataFrame(queries, columns=stored.feature_names_in_)
    calls = dict.fromkeys(["predict", "score_samples", "hessian"], (queries,))
    calls |= {"cut": (0.01,), "level_set": (0.01,), "to_linkage": (), "at": (0.05,), "curve": (1,)}
    calls["curves"] = ()
    found = {}
    for name in {*dir(stored), "tree_"}:
        value = None
        with suppress(ValueError):
            value = None if name.startswith("_") else getattr(stored, name, None)
        if name in ("density_", "tree_") and value is not None:
            found |= {f"{name}.{key}": each for key, each in answers(value).items()}
        elif name in calls and callable(value):
            with suppress(ValueError):
                found[name] = _brief(value(*calls[name]))
        elif isinstance(value, np.ndarray | np.number | float | int | str):
            found[name] = _brief(value)
    return found


def _brief(value):
    value = np.asarray(value)
    return value[:: 1 + len(value) // 100].copy() if value.ndim else value
