import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastms import select_bandwidth
from fastms.bandwidth.summary import summarise
from fastms.blocks import bandwidth, source
from fastms.blocks.dataset import Dataset
from tests.blocks.examples import blobs

X = blobs(20_000) * [1, 30] + 1e7
COUNTS = np.random.default_rng(1).integers(0, 4, len(X)).astype(float)


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(source, "BLOCK_VALUES", 2**12)


@pytest.mark.parametrize("weights", [None, COUNTS, COUNTS / 7], ids=["none", "counts", "fractions"])
@pytest.mark.parametrize("rule", ["normal", "rate", "auto"])
def test_rules_give_what_they_give_in_memory(rule, weights):
    dataset = Dataset(source.MappedSource(X, weights))
    expected = select_bandwidth(X, rule, kernel="biweight", sample_weight=weights)
    assert_allclose(bandwidth.resolve_bandwidth(rule, dataset, 2), expected, rtol=1e-9)


def test_cutting_the_slices_again_bounds_what_is_collected_and_changes_nothing(monkeypatch):
    monkeypatch.setattr(bandwidth, "SLICES", 64)
    monkeypatch.setattr(bandwidth, "MOST_COLLECTED", 500)
    collected, finish = [], bandwidth.summary.finish

    def counting(parts, *rest):
        collected.append(sum(len(points) for points, _ in parts))
        return finish(parts, *rest)

    expected = summarise(X, COUNTS, 100)
    monkeypatch.setattr(bandwidth.summary, "finish", counting)
    found = bandwidth.summarise(Dataset(source.MappedSource(X, COUNTS)), 100)
    assert collected[0] <= 500
    for part, expected_part in zip(found, expected, strict=True):
        assert_allclose(part, expected_part, rtol=1e-12)
