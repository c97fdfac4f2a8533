"""Saddles of the Epanechnikov estimate, which lie on kinks, where no gradient vanishes.

The estimate is the upper envelope of paraboloids, and a mean-shift step leads to the top of the
one at its start. The saddle between two paraboloids lies on the segment between their tops. So
step from both sides of a valley, find the valley between the two ends, and repeat while it rises.
The sides start far apart, to see past small kinks, and close in.
"""

import numpy as np

from fastms._types import Floats
from fastms.densities.standard import StandardDensity
from fastms.tree.newton import Refined
from fastms.tree.valleys import Valleys, lowest_points

MOST_STEPS = 40
TOLERANCE = 1e-9
LEAST_REACH = 1e-5


def kink_saddles(
    density: StandardDensity, valleys: Valleys, directions: Floats, reach: Floats
) -> Refined:
    """The saddle near each valley, which `directions` crosses with both sides within `reach`."""
    found = Refined(valleys.points.copy(), valleys.log_heights.copy(), directions.copy())
    frame, rows, reach = density.frame, np.arange(len(reach)), reach.copy()
    scales = density.local_scale(valleys.points)
    for _ in range(MOST_STEPS):
        if not len(rows):
            break
        offsets = reach[rows, None] * found.directions[rows]
        sides = frame.advance(np.tile(found.points[rows], (2, 1)), np.vstack([-offsets, offsets]))
        starts, ends = np.split(frame.advance(sides, density.evaluate(sides, 1).shift), 2)
        lowest = lowest_points(density, starts, ends, 0.25, TOLERANCE)
        lengths = np.linalg.norm(spans := frame.span(starts, ends), axis=1)
        offsets = frame.span(np.array([starts, ends]), lowest.points)
        from_ends = np.linalg.norm(offsets, axis=2).min(axis=0) / scales[rows]
        gains = np.where(from_ends > 1e-9, lowest.log_heights - found.log_heights[rows], -np.inf)
        # A valley that is level with the last one may still point in a better direction.
        taken = gains > -TOLERANCE
        found.points[rows[taken]] = lowest.points[taken]
        found.log_heights[rows[taken]] = lowest.log_heights[taken]
        found.directions[rows[taken]] = spans[taken] / lengths[taken, None]
        reach[rows[gains < 100 * TOLERANCE]] /= 8
        rows = rows[reach[rows] > LEAST_REACH * scales[rows]]
    return found
