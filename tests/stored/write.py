"""Store one small model of each estimator, and a tree: `python -m tests.stored.write`.

Run it once for each new format number. The folders of earlier formats stay as they are.
"""

import pickle
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from sklearn import config_context

from fastms import BlurringMeanShift, KernelDensity, MeanShift, ModalClustering
from fastms._stored import FORMAT
from tests.estimators.every import answers
from tests.samples import mixture


def tree_answers(tree):
    """The tree's arrays and cuts, as one vector. The last two need its density."""
    arrays = tree.modes, tree.saddles, tree.parents, tree.sizes, tree.to_linkage()
    cuts = tree.cut(n_clusters=3), tree.cut(significance=1), tree.level_set(tree.heights[0] / 2)
    return np.concatenate([np.ravel(part) for part in (*arrays, *cuts)])


def store(folder, model, *checks, name=None):
    # Protocol 3 names modules in plain text. Every NumPy reads the name that NumPy 1 gave.
    stored = pickle.dumps((model, *checks), protocol=3).replace(b"cnumpy._core.", b"cnumpy.core.")
    (folder / f"{name or type(model).__name__}.pickle").write_bytes(stored)


def store_digest(folder):
    """A model of a memory map with too many rows to keep."""
    with TemporaryDirectory() as scratch, config_context(working_memory=1):
        np.save(path := Path(scratch, "X.npy"), np.random.default_rng(0).random((2**21, 1)))
        model = KernelDensity(0.1).fit(np.load(path, mmap_mode="r"))
        queries = np.array([[0.5], [1.1], [2], [-30], [100]])
        store(folder, model, queries, model.score_samples(queries), name="digest")


def main():
    folder = Path(__file__).with_name(f"format{FORMAT}")
    folder.mkdir()
    X, weights = mixture(60, 2), 1 + np.arange(60) % 3
    queries = X[:20] + 0.1
    for model in (
        MeanShift(bandwidth=1.5),
        KernelDensity(kernel="biweight"),
        ModalClustering(0.6, n_clusters=3),
        BlurringMeanShift(0.6),
    ):
        model.fit(X, sample_weight=weights)
        store(folder, model, queries, answers(model, queries))
    tree = ModalClustering(0.6).fit(X, sample_weight=weights).tree_
    store(folder, tree, tree_answers(tree))
    store_digest(folder)


if __name__ == "__main__":
    main()
