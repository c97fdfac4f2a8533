"""From vertices that are recorded round by round to one run of vertices for each line."""

from collections.abc import Sequence

import numpy as np

from fastms._types import Floats, Indices


class RaggedLayout:
    """`rounds` holds, for each round, which of the n lines got a vertex."""

    def __init__(self, n: int, rounds: Sequence[Indices]) -> None:
        counts = np.ones(n, np.int64)
        numbers = []
        for rows in rounds:
            numbers.append(counts[rows])
            counts[rows] += 1
        self.bounds = np.append(0, counts.cumsum())
        self.places = [self.bounds[rows] + k for rows, k in zip(rounds, numbers, strict=True)]

    def arrange(self, at_starts: Floats, by_round: Sequence[Floats]) -> Floats:
        arranged = np.empty((self.bounds[-1], *at_starts.shape[1:]))
        # As single items, rows move several times faster.
        item = np.dtype((np.void, arranged[0].nbytes))
        items = arranged.reshape(-1).view(item)
        items[self.bounds[:-1]] = at_starts.ravel().view(item)
        for places, part in zip(self.places, by_round, strict=True):
            items[places] = part.ravel().view(item)
        return arranged

    def accumulate(self, values: Floats) -> Floats:
        """Running sums within each line."""
        sums = values.copy()
        for places in self.places:
            sums[places] += sums[places - 1]
        return sums
