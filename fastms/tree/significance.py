"""How surely a mode of a kernel estimate stands above its saddle.

With kᵢ the kernel's value for point i, scaled to 1 at its centre, S = Σ wᵢkᵢ counts the points
nearby and V = Σ wᵢkᵢ² is the variance of that count. Counts at a distance of r standard deviations
of the kernel share points, and have the correlation ρ = exp(−r²/4). So the drop is

    z = (S_mode − S_saddle) / √(V_mode + V_saddle − 2ρ √(V_mode V_saddle))

standard errors. That is at most √m for m points, however wide the empty gap around them, so z² is
multiplied by log(1 + F) / (1 − exp(−F)), with F = log(S_mode / S_saddle): 1 for a shallow dip, and
up to 4 across a gap. It is also multiplied by 1 − 1 / S_mode², since a lone point is always a mode.
A parent is given at least its children's significance, so that a threshold cuts the tree cleanly.

With a scale for each row, kᵢ also has the height of its kernel, against that of the mean kernel at
the mode, and r is in that kernel's deviations.
"""

from collections.abc import Callable

import numpy as np

from fastms._types import Floats
from fastms.densities.frame import Frame
from fastms.tree.merges import Merges

# From points to the rows log S and log V, and the kernel's standard deviation.
Counts = Callable[[Floats], tuple[Floats, float]]

# In log S. A Gaussian falls this far in ten standard deviations.
DEEPEST_FALL = 50


def significances(
    counts: Counts,
    modes: Floats,
    merges: Merges,
    scales: float | Floats = 1.0,
    frame: Frame | None = None,
) -> Floats:
    """`scales` are those of the kernels at the modes."""
    m, d = modes.shape
    frame = frame or Frame.identity(d)
    children = np.flatnonzero(merges.parents >= 0)
    saddles = merges.saddles[children]
    logs, deviation = counts(np.vstack([modes, saddles]))
    at_saddles, squared_spans = np.full((2, m), -np.inf), np.full(m, np.inf)
    at_saddles[:, children] = logs[:, m:]
    squared_spans[children] = np.square(frame.span(modes[children], saddles) / deviation).sum(
        axis=1
    )
    # On a sphere, each weight already holds a factor of about its scale.
    log_volumes = np.log(scales) * np.array([[frame.dimension], [frame.dimension + d]])
    logs, at_saddles = logs[:, :m] + log_volumes, at_saddles + log_volumes
    squared_spans /= scales**2

    z = standard_errors(logs, at_saddles, squared_spans).tolist()
    parents = merges.parents.tolist()
    for child in children[::-1].tolist():
        z[parents[child]] = max(z[parents[child]], z[child])
    return np.array(z)


def standard_errors(at_modes: Floats, at_saddles: Floats, squared_spans: Floats) -> Floats:
    """z, from the rows log S and log V at some modes and at their saddles."""
    count = np.exp(at_modes[0])
    fall = np.clip(at_modes[0] - at_saddles[0], 1e-12, DEEPEST_FALL)
    depth = -np.expm1(-fall)
    top, bottom = np.exp(at_modes[1] / 2), np.exp(at_saddles[1] / 2)
    variance = (top - bottom) ** 2 - 2 * np.expm1(-squared_spans / 4) * top * bottom
    gap = np.log1p(fall) / depth * (1 - np.maximum(count, 1) ** -2)
    return count * depth * np.sqrt(gap / np.maximum(variance, 1e-6 * top**2))
