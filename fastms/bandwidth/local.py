"""A bandwidth that varies from place to place."""

from abc import ABC, abstractmethod
from typing import Any

from fastms._stored import Stored
from fastms.data.dataset import Dataset
from fastms.densities.space import Space


class LocalBandwidth(Stored, ABC):
    """Each row's kernel is the `typical` one, times the scale of its place."""

    typical: Any

    @abstractmethod
    def _check_space(self, space: Space) -> None:
        """Refuse a space other than the one for which it was chosen."""

    @abstractmethod
    def _applied(self, dataset: Dataset) -> Dataset:
        """The same rows, each with the scale of its place times any that it had."""
