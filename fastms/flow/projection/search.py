"""The metric projection onto a level set.

For a small move, the foot of the normal is the only candidate (Proposition 4.4 of Arias-Castro
and Qiao). A larger one may have several feet, or none on its own hill. Then the search starts
again from every side: from the modes that are high enough, and along rays.
"""

import numpy as np

from fastms._types import Floats
from fastms.densities.vectors import norms
from fastms.engines.base import Local
from fastms.flow.arrays import batches
from fastms.flow.projection.components import Components
from fastms.flow.projection.rays import N_RAYS, aimed, fanned
from fastms.flow.projection.surface import RAY_SAMPLES, cast, distances, land, nearest, slide
from fastms.flow.rescaled import Rescaled

# No other foot can be nearer if the level set's curvature and the move's reach are under these.
SURE_CURVATURE, SURE_REACH = 0.5, 0.25
KINKED_REACH = 0.01  # the curvature does not show the creases of an Epanechnikov level
RAY_LENGTH = 1.3  # times the best distance so far: a ray seldom hits the nearest point itself
KEPT_HITS = 8
SAME_PLACE = 0.1  # hits closer together than this share of their distance lead to one foot
REAIM = 0.95  # a foot this much nearer than expected starts the search again
FIRST_REACH = 4.0  # in length scales
MOST_DOUBLINGS = 200


class Projector:
    """Projects points near `starts`, and keeps what it learns of the modes for later calls."""

    def __init__(self, density: Rescaled, starts: Floats) -> None:
        self.density = density
        self._components = Components(density, starts)

    def project(self, points: Floats, local: Local, log_levels: Floats) -> Floats:
        """The nearest point of each level, or NaN. `local` is the density at `points`."""
        density = self.density
        feet, curvatures = slide(
            density, points, land(density, points, log_levels, local), log_levels
        )
        reach_shares = density.overreach(points, local.shift, np.nan_to_num(feet - points))
        unsure = (curvatures > SURE_CURVATURE) | (
            reach_shares > (KINKED_REACH if density.kinked else SURE_REACH)
        )
        rising = log_levels > local.log_density
        values_each = N_RAYS * (RAY_SAMPLES if density.d <= 2 else 2) * density.d
        for rows in batches(np.flatnonzero(unsure & rising), values_each):
            feet[rows] = self._up(
                points[rows], local.log_density[rows], log_levels[rows], feet[rows]
            )
        for rows in batches(np.flatnonzero(unsure & ~rising), values_each):
            feet[rows] = self._down(points[rows], log_levels[rows], feet[rows])
        return feet

    def _up(self, points: Floats, floors: Floats, log_levels: Floats, feet: Floats) -> Floats:
        found = np.full_like(points, np.nan)
        modes = self._components.above(points, floors, log_levels)
        rows = np.flatnonzero(~np.isnan(modes[:, 0, 0]))
        if not len(rows):
            return found
        points, floors, log_levels = points[rows], floors[rows], log_levels[rows]
        modes = modes[rows]
        flanks = self._flanks(points, modes, log_levels)
        candidates = np.hstack([feet[rows, None], self._slide(points, flanks, log_levels)])
        # The first mode lies in the component, so it bounds the search.
        radii = norms(candidates[:, 1] - points)
        candidates = self._keep_connected(points, floors, candidates, radii)
        radii = np.fmin(norms(nearest(points, candidates) - points), radii)
        others = self._from_rays(points, RAY_LENGTH * radii, log_levels, 1)
        others = self._keep_connected(points, floors, others, radii * (1 - 1e-9))
        found[rows] = nearest(points, np.hstack([candidates, others]))
        return found

    def _flanks(self, points: Floats, modes: Floats, log_levels: Floats) -> Floats:
        """Where the way from each mode to its point first falls through the level."""
        flanks, spans = modes.copy(), points[:, None] - modes
        lengths, reach = np.maximum(norms(spans), 1e-300), FIRST_REACH
        waiting = ~np.isnan(lengths)
        while waiting.any():
            starts = np.where(waiting[:, :, None], modes, np.nan)
            hits = self._cast(
                starts, spans / np.maximum(lengths / reach, 1)[:, :, None], log_levels
            )
            found = ~np.isnan(hits[:, :, 0])
            flanks[found] = hits[found]
            # A mode that only grazes the level has no crossing, and is its own flank.
            waiting &= ~found & (lengths > reach)
            reach *= RAY_SAMPLES / 2
        return flanks

    def _down(self, points: Floats, log_levels: Floats, feet: Floats) -> Floats:
        radii = np.nan_to_num(RAY_LENGTH * norms(feet - points), nan=1)
        rows = np.arange(len(points))
        for _ in range(MOST_DOUBLINGS):
            candidates = self._from_rays(points[rows], radii[rows], log_levels[rows], -1)
            feet[rows] = nearest(points[rows], np.hstack([feet[rows, None], candidates]))
            # The rays have to reach well beyond the best foot, or a nearer one may lie between.
            wanted = RAY_LENGTH * norms(feet[rows] - points[rows])
            short = ~(wanted <= radii[rows])
            if self.density.d > 2:  # they were aimed at the wrong sphere
                short |= wanted < REAIM * radii[rows]
            rows = rows[short]
            radii[rows] = np.where(np.isnan(wanted[short]), 2 * radii[rows], wanted[short])
            if not len(rows):
                break
        return feet

    def _keep_connected(
        self, points: Floats, floors: Floats, candidates: Floats, radii: Floats
    ) -> Floats:
        """The candidates within the radius and their point's component; NaN for the rest."""
        rows, columns = np.nonzero(norms(candidates - points[:, None]) <= radii[:, None])
        kept = np.full_like(candidates, np.nan)
        if len(rows):
            joined = self._components.connected(
                points[rows], candidates[rows, columns], floors[rows]
            )
            kept[rows[joined], columns[joined]] = candidates[rows[joined], columns[joined]]
        return kept

    def _from_rays(self, points: Floats, lengths: Floats, log_levels: Floats, sign: int) -> Floats:
        """The feet to which the nearest hits in different places lead, (n, KEPT_HITS, d)."""
        d = self.density.d
        if d <= 2:
            spans = fanned(lengths, d)
        else:
            spans = lengths[:, None, None] * aimed(self.density, points, lengths / RAY_LENGTH, sign)
        starts = np.where(np.isnan(spans), np.nan, points[:, None])
        hits = self._cast(starts, spans, log_levels)
        kept = np.empty((len(points), KEPT_HITS, d))
        for column in range(KEPT_HITS):
            kept[:, column] = best = nearest(points, hits)
            hits[distances(best, hits) < SAME_PLACE * norms(best - points)[:, None]] = np.nan
        return self._slide(points, kept, log_levels)

    def _cast(self, starts: Floats, spans: Floats, log_levels: Floats) -> Floats:
        """`cast` for (n, k) segments, some of them NaN."""
        hits, at = np.full(spans.shape, np.nan), np.nonzero(~np.isnan(starts[:, :, 0]))
        hits[at] = cast(self.density, starts[at], spans[at], log_levels[at[0]])
        return hits

    def _slide(self, points: Floats, hits: Floats, log_levels: Floats) -> Floats:
        rows, columns = np.nonzero(~np.isnan(hits[:, :, 0]))
        starts, feet = hits[rows, columns], np.full_like(hits, np.nan)
        landed = land(self.density, starts, log_levels[rows])
        starts = np.where(np.isnan(landed), starts, landed)
        feet[rows, columns] = slide(self.density, points[rows], starts, log_levels[rows])[0]
        return feet
