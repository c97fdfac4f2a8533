import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastms import select_bandwidth
from fastms.core import tuning
from fastms.data.dataset import Dataset
from fastms.data.source import ArraySource, HeldSource
from fastms.engines.kernels import KERNELS
from fastms.selection import resolve_bandwidth, summary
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


def test_cutting_the_slices_again_bounds_what_is_collected_and_changes_nothing(monkeypatch):
    collected, finish = [], summary.finish

    def counting(parts, *rest):
        collected.append(parts.n)
        return finish(parts, *rest)

    expected = summary.summarise(Dataset(HeldSource(X, COUNTS)), 100)
    monkeypatch.setattr(summary, "SLICES", 64)
    monkeypatch.setattr(summary, "MOST_COLLECTED", 500)
    monkeypatch.setattr(summary, "finish", counting)
    found = summary.summarise(Dataset(ArraySource(X, COUNTS)), 100)
    assert collected[0] <= 500
    for part, expected_part in zip(found, expected, strict=True):
        assert_allclose(part, expected_part, rtol=1e-12)


@pytest.mark.parametrize("rule", ["normal", "rate"])
def test_rules_read_blocks_of_objects(rule):
    """A Dask frame with a column of truth values beside numbers gives such blocks."""
    dataset = Dataset(ArraySource(X.astype(object)))
    found = resolve_bandwidth(rule, dataset, KERNELS["gaussian"])
    assert_allclose(found, select_bandwidth(X, rule), rtol=1e-9)
