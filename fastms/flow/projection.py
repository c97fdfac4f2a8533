"""The metric projection onto a level set.

For a small move, the foot of the normal is the only candidate (Proposition 4.4 of Arias-Castro
and Qiao). A larger one may have several feet, or none on its own hill. Then the search starts
again from every side: from the summits that are high enough, and along rays.
"""

import numpy as np

from fastms._types import Floats
from fastms.densities.protocol import Local
from fastms.flow.summits import Summits, directions
from fastms.flow.surface import RAY_SAMPLES, first_crossings, land, slide
from fastms.flow.terrain import Terrain, batches, norms

# A foot needs no rivals if the level set bends, and the move leaps, by less than these.
SURE_BEND, SURE_LEAP = 0.5, 0.25
N_RAYS = 24
RAY_LENGTH = 1.3  # times the best distance so far: a ray seldom hits the nearest point itself
KEPT_RAYS = 4
SAME_SIDE = 0.8  # the cosine within which two rays lead to one foot
MOST_DOUBLINGS = 200


class Projector:
    """Projects points near `starts`, and keeps what it learns of the summits for later calls."""

    def __init__(self, terrain: Terrain, starts: Floats) -> None:
        self.terrain = terrain
        self._summits = Summits(terrain, starts)

    def project(self, points: Floats, local: Local, log_levels: Floats) -> Floats:
        """The nearest point of each level, or NaN. `local` is the density at `points`."""
        terrain = self.terrain
        feet, bends = slide(terrain, points, land(terrain, points, log_levels, local), log_levels)
        leaps = terrain.leaps(points, local.shift, np.nan_to_num(feet - points))
        unsure = (bends > SURE_BEND) | (leaps > SURE_LEAP)
        rising = log_levels > local.log_density
        values_each = N_RAYS * RAY_SAMPLES * terrain.d
        for rows in batches(np.flatnonzero(unsure & rising), values_each):
            feet[rows] = self._up(
                points[rows], local.log_density[rows], log_levels[rows], feet[rows]
            )
        for rows in batches(np.flatnonzero(unsure & ~rising), values_each):
            feet[rows] = self._down(points[rows], log_levels[rows], feet[rows])
        return feet

    def _up(self, points: Floats, floors: Floats, log_levels: Floats, feet: Floats) -> Floats:
        found = np.full_like(points, np.nan)
        summits = self._summits.above(points, floors, log_levels)
        rows = np.flatnonzero(~np.isnan(summits[:, 0, 0]))
        if not len(rows):
            return found
        points, floors, log_levels = points[rows], floors[rows], log_levels[rows]
        summits = summits[rows]
        flanks = self._cast(summits, points[:, None] - summits, log_levels)
        flanks = np.where(np.isnan(flanks), summits, flanks)  # a summit that only grazes the level
        rivals = np.hstack([feet[rows, None], self._slide(points, flanks, log_levels)])
        # The first summit lies in the component, so it bounds the search.
        radii = norms(rivals[:, 1] - points)
        rivals = self._keep_connected(points, floors, rivals, radii)
        radii = np.fmin(norms(_nearest(points, rivals) - points), radii)
        others = self._from_rays(points, RAY_LENGTH * radii, log_levels)
        others = self._keep_connected(points, floors, others, radii * (1 - 1e-9))
        found[rows] = _nearest(points, np.hstack([rivals, others]))
        return found

    def _down(self, points: Floats, log_levels: Floats, feet: Floats) -> Floats:
        radii = np.nan_to_num(RAY_LENGTH * norms(feet - points), nan=1)
        rows = np.arange(len(points))
        for _ in range(MOST_DOUBLINGS):
            rivals = self._from_rays(points[rows], radii[rows], log_levels[rows])
            feet[rows] = _nearest(points[rows], np.hstack([feet[rows, None], rivals]))
            # The rays have to reach well beyond the best foot, or a nearer one may lie between.
            wanted = RAY_LENGTH * norms(feet[rows] - points[rows])
            short = ~(wanted <= radii[rows])
            rows = rows[short]
            radii[rows] = np.where(np.isnan(wanted[short]), 2 * radii[rows], wanted[short])
            if not len(rows):
                break
        return feet

    def _keep_connected(
        self, points: Floats, floors: Floats, rivals: Floats, radii: Floats
    ) -> Floats:
        """The rivals within the radius that lie in their point's component; NaN for the rest."""
        rows, columns = np.nonzero(norms(rivals - points[:, None]) <= radii[:, None])
        kept = np.full_like(rivals, np.nan)
        if len(rows):
            joined = self._summits.connected(points[rows], rivals[rows, columns], floors[rows])
            kept[rows[joined], columns[joined]] = rivals[rows[joined], columns[joined]]
        return kept

    def _from_rays(self, points: Floats, lengths: Floats, log_levels: Floats) -> Floats:
        """The feet to which the shortest rays on different sides lead, (n, KEPT_RAYS, d)."""
        rays = directions(N_RAYS, self.terrain.d)
        spans = lengths[:, None, None] * rays
        hits = self._cast(np.broadcast_to(points[:, None], spans.shape), spans, log_levels)
        distances = np.nan_to_num(norms(hits - points[:, None]), nan=np.inf, posinf=np.inf)
        same_side = np.einsum("ai,bi->ab", rays, rays) > SAME_SIDE
        kept = np.full((len(points), KEPT_RAYS, self.terrain.d), np.nan)
        for column in range(KEPT_RAYS):
            rows = np.flatnonzero(distances.min(axis=1) < np.inf)
            best = distances[rows].argmin(axis=1)
            kept[rows, column] = hits[rows, best]
            distances[rows] = np.where(same_side[best], np.inf, distances[rows])
        return self._slide(points, kept, log_levels)

    def _cast(self, starts: Floats, spans: Floats, log_levels: Floats) -> Floats:
        """Where each of the (n, k) segments first crosses its level, or NaN."""
        rows, columns = np.nonzero(~np.isnan(starts[:, :, 0]))
        starts, hits, spans = (
            starts[rows, columns],
            np.full(spans.shape, np.nan),
            spans[rows, columns],
        )
        shares = first_crossings(self.terrain, starts, spans, log_levels[rows])
        hits[rows, columns] = starts + np.where(shares < np.inf, shares, np.nan)[:, None] * spans
        return hits

    def _slide(self, points: Floats, hits: Floats, log_levels: Floats) -> Floats:
        rows, columns = np.nonzero(~np.isnan(hits[:, :, 0]))
        starts, feet = hits[rows, columns], np.full_like(hits, np.nan)
        landed = land(self.terrain, starts, log_levels[rows])
        starts = np.where(np.isnan(landed), starts, landed)
        feet[rows, columns] = slide(self.terrain, points[rows], starts, log_levels[rows])[0]
        return feet


def _nearest(points: Floats, rivals: Floats) -> Floats:
    distances = np.nan_to_num(norms(rivals - points[:, None]), nan=np.inf, posinf=np.inf)
    return rivals[np.arange(len(points)), distances.argmin(axis=1)]
