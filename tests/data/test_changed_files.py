"""Whatever happens to a mapped file after the fit, a model gives its old answer or an error."""

import os
import pickle

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastms import KernelDensity, ModalClustering
from tests.data.examples import blobs

X = blobs(100_000)
FAR = [[50.0, 50]]
pytestmark = pytest.mark.skipif(os.name == "nt", reason="Windows locks a mapped file")


def edit_one_value(path, data):
    np.load(path, mmap_mode="r+").flat[-1] += 1


CHANGES = {
    "shorter": lambda path, data: np.save(path, data[:100]),
    "overwritten": lambda path, data: np.save(path, data + 1),
    "reordered": lambda path, data: np.save(path, np.roll(data, 1, axis=-1)),
    "one value": edit_one_value,
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_changed_rows_are_refused(mapped, change):
    data = mapped(X)
    model = ModalClustering(0.7).fit(data[10:])
    change(data.filename, X)
    for call in (
        lambda: model.density_.score_samples(FAR),
        lambda: model.tree_,
        lambda: pickle.dumps(model),
    ):
        with pytest.raises(ValueError, match="file behind X has changed"):
            call()


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
@pytest.mark.parametrize("lazy", [False, True])
def test_changed_weights_are_refused(mapped, change, lazy):
    weights = mapped(values := 1.0 + np.arange(len(X)) % 3)
    kde = KernelDensity(0.7).fit(da.from_array(X) if lazy else mapped(X), sample_weight=weights)
    change(weights.filename, values)
    with pytest.raises(ValueError, match="file behind sample_weight has changed"):
        kde.score_samples(FAR)


def test_removing_the_file_or_changing_weights_in_memory_changes_no_answer(mapped):
    data, weights = mapped(X), 1.0 + np.arange(len(X)) % 3
    expected = KernelDensity(0.7).fit(data, sample_weight=weights).score_samples(FAR)
    kde = KernelDensity(0.7).fit(data, sample_weight=weights)
    os.remove(data.filename)
    weights[:] = 1
    assert_array_equal(kde.score_samples(FAR), expected)


def test_map_that_fits_with_ease_is_copied(mapped, monkeypatch):
    monkeypatch.undo()
    data = mapped(X)
    kde = KernelDensity(0.7).fit(data)
    np.save(data.filename, X[:100])
    assert_array_equal(kde.score_samples(FAR), KernelDensity(0.7).fit(X).score_samples(FAR))


def test_map_of_a_truncated_or_closed_file_is_refused_as_input(mapped):
    data, kde = mapped(X), KernelDensity(0.7).fit(X)
    np.save(data.filename, X[:100])
    for call in kde.score_samples, kde.fit:
        for given in data, np.asarray(data):
            with pytest.raises(ValueError, match="shorter than when it was mapped"):
                call(given)
    data.base.close()
    with pytest.raises(ValueError, match="has been closed"):
        kde.score_samples(data)
