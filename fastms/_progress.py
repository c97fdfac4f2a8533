"""The progress bar. Estimators open it, and whichever climb runs below them reports to it."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_bar: ContextVar[Any] = ContextVar("bar", default=None)


@contextmanager
def shown(verbose: bool | int, title: str) -> Iterator[None]:
    if not verbose:
        yield
        return
    from tqdm import tqdm

    class Bar(tqdm):
        monitor_interval = 0  # the monitor is a thread

    with Bar(desc=title, unit=" climbs", total=0) as bar:
        token = _bar.set(bar)
        try:
            yield
        finally:
            _bar.reset(token)


def expect(climbs: int) -> None:
    if (bar := _bar.get()) is not None:
        bar.total += climbs
        bar.refresh()


def tick() -> None:
    """Keep the bar's clock running while no climb ends."""
    finish(0)


def finish(climbs: int) -> None:
    if (bar := _bar.get()) is not None:
        bar.update(climbs)
