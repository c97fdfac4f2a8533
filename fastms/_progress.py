"""The progress bar. Estimators open it, climbs report to it, and the core keeps its clock going."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar, copy_context
from threading import Event, Thread
from time import monotonic
from typing import Any

SECONDS_BETWEEN_TICKS = 0.1

_bar: ContextVar[Any] = ContextVar("bar", default=None)


@contextmanager
def shown(verbose: bool | int, title: str, may_start_thread: bool) -> Iterator[None]:
    if not verbose:
        yield
        return
    from tqdm import tqdm

    class Bar(tqdm):
        monitor_interval = 0  # the monitor is a thread
        next_tick = 0.0

    with Bar(desc=title, unit=" climbs", total=0) as bar:
        token = _bar.set(bar)
        try:
            with _ticking() if may_start_thread else nullcontext():
                yield
        finally:
            _bar.reset(token)


@contextmanager
def _ticking() -> Iterator[None]:
    """Tick from a thread, as the core cannot while the fit waits for Dask or for a disk."""
    done = Event()

    def tick_until_done() -> None:
        while not done.wait(SECONDS_BETWEEN_TICKS):
            tick()

    thread = Thread(target=copy_context().run, args=[tick_until_done], daemon=True)
    try:
        thread.start()
        yield
    finally:
        done.set()
        if thread.is_alive():
            thread.join()


def tick() -> None:
    """Redraw the bar if it is time to. The core calls this whenever it looks for Ctrl-C."""
    if (bar := _bar.get()) is not None and (now := monotonic()) >= bar.next_tick:
        bar.next_tick = now + SECONDS_BETWEEN_TICKS
        bar.refresh(nolock=True)  # Ctrl-C during a redraw can leave tqdm's lock held


def expect(climbs: int) -> None:
    if (bar := _bar.get()) is not None:
        bar.total += climbs
        bar.refresh()


def finish(climbs: int) -> None:
    if (bar := _bar.get()) is not None:
        bar.update(climbs)
