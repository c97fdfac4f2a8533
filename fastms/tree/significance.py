"""How surely a mode of a kernel estimate stands above its saddle.

With kᵢ the kernel's value for point i, scaled to 1 at its centre, S = Σ wᵢkᵢ counts the points
nearby and V = Σ wᵢkᵢ² is the variance of that count. Then

    z = (S_mode − S_saddle) / √(V_mode + V_saddle).

A parent is given at least its children's z, so that a threshold always cuts the tree cleanly.
"""

from typing import Any

import numpy as np

from fastms._types import Floats
from fastms.tree.merges import Merges


def significances(field: Any, modes: Floats, merges: Merges) -> Floats:
    """z for each mode. `field.counts` gives log S and log V."""
    children = np.flatnonzero(merges.parents >= 0)
    sums, variances = np.exp(field.counts(np.vstack([modes, merges.saddles[children]])))
    m = len(modes)
    sums[children] -= sums[m:]
    variances[children] += variances[m:]
    z = (sums[:m].clip(0) / np.sqrt(variances[:m])).tolist()
    for child, parent in zip(
        children[::-1].tolist(), merges.parents[children[::-1]].tolist(), strict=True
    ):
        z[parent] = max(z[parent], z[child])
    return np.array(z)
