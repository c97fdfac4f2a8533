import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastms import select_bandwidth
from fastms.core import tuning
from fastms.data.dataset import Dataset
from fastms.data.source import ArraySource
from fastms.engines.kernels import KERNELS
from fastms.selection import resolve_bandwidth
from tests.data.examples import blobs

X = blobs(20_000) * [1, 30] + 1e7
COUNTS = np.random.default_rng(1).integers(0, 4, len(X)).astype(float)


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(tuning, "BLOCK_VALUES", 2**12)


@pytest.mark.parametrize("weights", [None, COUNTS, COUNTS / 7], ids=["none", "counts", "fractions"])
@pytest.mark.parametrize("rule", ["normal", "rate", "auto"])
def test_rules_give_what_they_give_in_memory(rule, weights):
    dataset = Dataset(ArraySource(X, weights))
    expected = select_bandwidth(X, rule, kernel="biweight", sample_weight=weights)
    assert_allclose(resolve_bandwidth(rule, dataset, KERNELS["biweight"]), expected, rtol=1e-9)


@pytest.mark.parametrize("rule", ["normal", "rate", "auto"])
def test_rules_read_blocks_of_objects(rule):
    """A Dask frame with a column of truth values beside numbers gives such blocks."""
    dataset = Dataset(ArraySource(X.astype(object)))
    found = resolve_bandwidth(rule, dataset, KERNELS["gaussian"])
    assert_allclose(found, select_bandwidth(X, rule), rtol=1e-9)
