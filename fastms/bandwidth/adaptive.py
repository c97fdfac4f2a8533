"""The adaptive rule: row i's kernel is (f(xᵢ) / f₀)^(−1/2) times as wide as a common bandwidth.

This is Abramson's (1982) square-root law, with f from a smoother pilot estimate.
"""

import math
from copy import copy
from typing import Any

import numpy as np

from fastms._types import Floats
from fastms._validation import check_positive
from fastms.bandwidth.local import LocalBandwidth
from fastms.bandwidth.pilot import pilot_sample
from fastms.bandwidth.plugin import plugin_bandwidth
from fastms.data.dataset import Dataset
from fastms.data.sample import Sample
from fastms.densities.estimate import KernelEstimate
from fastms.densities.space import Space
from fastms.densities.stored import restored_estimate
from fastms.engines.kernels import GAUSSIAN

POWER = 0.5
# In plug-in bandwidths. These gave the least squared error on the mixtures of bench/mixtures.py.
PILOT_WIDTH, TYPICAL_WIDTH = 2.5, 1.2
WIDEST = 8.0  # times the narrowest kernel
TOP = 0.98  # the quantile of the pilot's heights from which kernels narrow no further


class AdaptiveBandwidth(LocalBandwidth):
    """What `bandwidth="adaptive"` chose: a bandwidth, and a scale for every place.

    `bandwidth=` accepts it. `np.asarray` gives the typical bandwidth, and a multiple of it smooths
    more or less.
    """

    _private = ("_pilot", "_log_levels")

    def __init__(
        self, typical: Any, pilot: KernelEstimate, log_levels: tuple[float, float, float]
    ) -> None:
        """The scale is 1 at the middle one of the pilot's levels, and fixed beyond the others."""
        self.typical, self._pilot, self._log_levels = typical, pilot, log_levels

    def __repr__(self) -> str:
        most, _, least = self._scales_at(np.array(self._log_levels))
        typical = np.array2string(np.asarray(self), precision=4, separator=", ").replace("\n", "")
        return f"AdaptiveBandwidth({typical}, scaled by {least:.3g} to {most:.3g})"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.typical, dtype)

    __array_ufunc__ = None  # so that a NumPy number on the left multiplies as a float does

    def __mul__(self, factor: float) -> AdaptiveBandwidth:
        factor, other = check_positive("A bandwidth's factor", factor), copy(self)
        other.typical = self.typical * (factor**2 if np.ndim(self.typical) == 2 else factor)
        return other

    __rmul__ = __mul__

    def _check_space(self, space: Space) -> None:
        own = self._pilot.frame.space
        if (own.metric, own.n_features) != (space.metric, space.n_features):
            raise ValueError(
                f"This adaptive bandwidth was chosen for {own.n_features} features with "
                f"metric={own.metric!r}, but X has {space.n_features} with {space.metric!r}."
            )

    def _applied(self, dataset: Dataset) -> Dataset:
        return Dataset(dataset.source.transformed(self._with_scales))

    def _with_scales(self, block: Sample) -> Sample:
        scales = self._scales_at(_log_heights(self._pilot, block.points))
        return block.with_scales(scales if block.scales is None else scales * block.scales)

    def _scales_at(self, log_heights: Floats) -> Floats:
        lowest, middle, highest = self._log_levels
        return np.exp(POWER * (middle - log_heights.clip(lowest, highest)))

    def _export(self) -> dict[str, Any]:
        return {"pilot": self._pilot.exported(), "log_levels": self._log_levels}

    def _import(self, model: dict[str, Any]) -> None:
        self._pilot, self._log_levels = restored_estimate(model["pilot"]), model["log_levels"]


def adaptive_rule(dataset: Dataset, space: Space) -> AdaptiveBandwidth:
    sample = pilot_sample(dataset, space)
    plugin, d = plugin_bandwidth(sample, space, 0), space.dimension
    power = 2 if np.ndim(plugin) == 2 else 1
    widening = PILOT_WIDTH * (sample.n_all / sample.n) ** (1 / (d + 4))
    wide = plugin * widening**power
    pilot = KernelEstimate.fit(sample.dataset(), wide, GAUSSIAN, False, space)
    heights = _log_heights(pilot, sample.rows.points[sample.drawn(4096)])
    highest = float(np.quantile(heights, TOP))
    lowest = highest - math.log(WIDEST) / POWER
    middle = float(highest + np.log(np.exp(heights.clip(lowest, highest) - highest).mean()))
    found = AdaptiveBandwidth(plugin, pilot, (lowest, middle, highest))
    return found * TYPICAL_WIDTH


def _log_heights(pilot: KernelEstimate, X: np.ndarray) -> Floats:
    """From one engine, however the rows are cut into blocks."""
    return pilot.engines.choose(2**20).log_heights(pilot.frame.to_standard(X))
