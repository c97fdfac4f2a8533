"""From vertices that are recorded round by round to one run of vertices for each line."""

from collections.abc import Sequence

import numpy as np

from fastms._types import Floats, Indices


class Ledger:
    """`rounds` holds, for each round, which of the n lines got a vertex."""

    def __init__(self, n: int, rounds: Sequence[Indices]) -> None:
        counts = np.ones(n, np.int64)
        numbers = []
        for rows in rounds:
            numbers.append(counts[rows])
            counts[rows] += 1
        self.bounds = np.append(0, counts.cumsum())
        self.places = [self.bounds[rows] + k for rows, k in zip(rounds, numbers, strict=True)]
        self._order = np.empty(self.bounds[-1], np.int64)
        self._order[np.concatenate([self.bounds[:-1], *self.places])] = np.arange(self.bounds[-1])

    def arrange(self, at_starts: Floats, by_round: Sequence[Floats]) -> Floats:
        return np.concatenate([at_starts, *by_round]).take(self._order, axis=0)

    def accumulate(self, values: Floats) -> Floats:
        """Running sums within each line."""
        sums = values.copy()
        for places in self.places:
            sums[places] += sums[places - 1]
        return sums
