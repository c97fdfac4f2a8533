"""What runs in a task, and where a graph is computed from inside or outside one."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any
from uuid import uuid4

import dask
import dask.array as da
import numpy as np
from dask.base import get_scheduler
from dask.sizeof import sizeof

from fastms.core import threads, tuning
from fastms.data.sample import Sample

_in_task: ContextVar[bool] = ContextVar("in_task", default=False)


class Job:
    """A function that Dask does not look into, run on the one thread that a task is given."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def __call__(self, *arguments: Any) -> Any:
        token = _in_task.set(True)
        try:
            with threads.limit(1):
                return self.function(*arguments)
        finally:
            _in_task.reset(token)

    def shared(self) -> da.Array:
        """As an array of one chunk, so that it travels to each worker once."""
        return da.from_array(np.array([self]), 1, name=unique_name("job"))


def run(shared: list[np.ndarray], *arguments: Any) -> Any:
    return shared[0][0](*arguments)


def unique_name(stage: str) -> str:
    """Dask would otherwise hash the arguments, which may hold a whole lattice."""
    return f"fastms-{stage}-{uuid4().hex}"


def client_of(scheduler: Callable[..., Any] | None) -> Any:
    """The `distributed` client behind a scheduler, or None for a local one."""
    return getattr(scheduler, "__self__", None)


def has_workers() -> bool:
    return client_of(get_scheduler()) is not None


def is_on_cluster(*arrays: Any) -> bool:
    """Whether some chunks exist only as futures."""
    if not has_workers():
        return False
    from distributed import futures_of

    return bool(futures_of(arrays))


@contextmanager
def scheduler_for(on_cluster: bool) -> Iterator[Callable[..., Any] | None]:
    """The user's scheduler. A task reads the chunks itself, unless only the cluster has them."""
    if not _in_task.get():
        yield get_scheduler()
    elif not on_cluster:
        yield dask.get
    else:
        from distributed import worker_client

        # This frees the task's thread, so that the tasks it waits for can run.
        with worker_client() as client:
            yield client.get


def room() -> float:
    """The bytes that prepared blocks may take. What a task prepares serves its worker alone."""
    if _in_task.get() or (client := client_of(get_scheduler())) is None:
        return tuning.LOCAL_BYTES
    return tuning.CLUSTER_SHARE * client.run_on_scheduler(_cluster_memory)


def _cluster_memory(dask_scheduler: Any) -> int:
    return sum(
        worker.memory_limit or tuning.LOCAL_BYTES for worker in dask_scheduler.workers.values()
    )


@sizeof.register(Sample)
def _size_with_kdtree(sample: Sample) -> int:
    return 3 * sample.points.nbytes
