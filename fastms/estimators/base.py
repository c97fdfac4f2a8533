"""What every estimator shares: threads, progress, and a fit that happens whole or not at all."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning

from fastms import _progress
from fastms._stored import Stored
from fastms._validation import is_dask
from fastms._warnings import warn
from fastms.core import threads


class Estimator(Stored, BaseEstimator):
    n_jobs: int | None
    verbose: bool | int
    _on_demand: frozenset[str] = frozenset()

    def __dir__(self) -> list[str]:
        """Notebooks read every name that is listed, so results built on demand are left out."""
        names = set(object.__dir__(self)) - self._on_demand
        return [name for name in names if hasattr(self, name)]

    def __getstate__(self) -> dict[str, Any]:
        """Lazy results stay behind: they would tie a pickle to the data and to the cluster."""
        state = super().__getstate__()
        state["attributes"] = {
            k: value for k, value in state["attributes"].items() if not is_dask(value)
        }
        return state

    @contextmanager
    def _fitting(self) -> Iterator[None]:
        earlier = dict(vars(self))
        try:
            with (
                threads.limit(self.n_jobs),
                _progress.shown(self.verbose, type(self).__name__, threads.requested() != 1),
            ):
                yield
        except BaseException:
            self.__dict__ = earlier
            raise


def warn_unconverged(max_iter: int) -> None:
    warn(
        f"Some points were still moving after max_iter={max_iter} iterations, so one cluster may "
        "appear as several. Raise max_iter.",
        ConvergenceWarning,
    )
