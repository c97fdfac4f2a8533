"""The bandwidth rules, from passes over the blocks. They give what they give in memory."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from fastms._types import Floats, Indices, Mask
from fastms.bandwidth import auto, summary
from fastms.bandwidth.moments import Moments, add_moments, moments_about
from fastms.bandwidth.resolve import SCALE_RULES, check_bandwidth, check_rule
from fastms.bandwidth.scale_rules import for_kernel
from fastms.blocks.dataset import Dataset
from fastms.blocks.source import Block, MappedSource, concatenated, total

SLICES = 2**20
# The rows that are collected must not grow with n, so many rows get their slices cut again.
MOST_COLLECTED = 2**20
FINER = 32


def resolve_bandwidth(bandwidth: Any, dataset: Dataset, power: int | None) -> float | Floats:
    if not isinstance(bandwidth, str):
        return check_bandwidth(bandwidth, dataset.d)
    if check_rule(bandwidth) == "auto":
        return choose(dataset, power, None)[0]
    of_block = partial(_moments, dataset.count_weight, dataset.pivot)
    scale = SCALE_RULES[bandwidth](dataset.source.reduce(of_block, add_moments))
    return for_kernel(scale, dataset.d, power)


def choose(
    dataset: Dataset, power: int | None, n_clusters: int | None
) -> tuple[float | Floats, float]:
    return auto.choose_from(summarise(dataset, auto.sample_size(dataset.d)), power, n_clusters)


def summarise(dataset: Dataset, size: int) -> summary.Summary:
    """`size` observations, in two passes; in one more for each further factor of FINER in n."""
    source, unit = dataset.source, dataset.count_weight
    excess = dataset.n * size / SLICES / MOST_COLLECTED
    slices = _NestedSlices(dataset, max(math.ceil(math.log(excess, FINER)), 0))
    while True:
        totals = source.reduce(partial(_slice_counts, unit, slices), total, SLICES)
        wanted = summary.wanted_slices(totals, size)
        if len(slices.firsts) == slices.depth:
            break
        slices.cut(wanted)
    parts = source.reduce(partial(_collect, unit, slices, wanted), concatenated)
    return summary.finish(parts, slices, totals, size)


class _NestedSlices(summary.Slices):
    """Slices of which chosen ones can be cut into FINER, `depth` times over."""

    def __init__(self, dataset: Dataset, depth: int) -> None:
        probe = dataset.probe[:: 1 + len(dataset.probe) // 512]
        super().__init__(probe, min(dataset.n, SLICES))
        self.finest = summary.Slices(probe, 1)
        self.finest.count = self.count * FINER**depth
        self.depth = depth
        self.firsts: list[Indices] = []  # for each cut, the new number of each slice's first part

    def cut(self, chosen: Mask) -> None:
        self.firsts.append(np.append(0, np.cumsum(np.where(chosen, FINER, 1))))
        self.count = int(self.firsts[-1][-1])

    def of(self, rows: np.ndarray) -> Indices:
        finest = self.finest.of(rows)
        numbers = finest // FINER**self.depth
        for level, firsts in enumerate(self.firsts, 1):
            part = finest // FINER ** (self.depth - level) % FINER
            numbers = np.minimum(firsts[numbers] + part, firsts[numbers + 1] - 1)
        return numbers


def _counts(unit: float, block: Block) -> Floats | None:
    return None if block.weights is None else block.weights / unit


def _moments(unit: float, pivot: Floats, block: Block) -> Moments:
    return moments_about(pivot, block.X, _counts(unit, block))


def _slice_counts(unit: float, slices: summary.Slices, block: Block) -> Floats:
    totals = np.zeros(slices.count)
    for piece in _pieces(block):
        summary.add_slice_counts(totals, slices, piece.X, _counts(unit, piece))
    return totals


def _collect(
    unit: float, slices: summary.Slices, wanted: Mask, block: Block
) -> list[tuple[Floats, Floats]]:
    return [summary.collect(slices, wanted, each.X, _counts(unit, each)) for each in _pieces(block)]


def _pieces(block: Block) -> Iterator[Block]:
    """Small enough for the cache."""
    return MappedSource(block.X, block.weights, block_values=summary.BLOCK_VALUES).batches()
