"""One row of a table: fastms on one workload, and the peers beside it.

pytest-benchmark times fastms. Everything else goes into its record's `extra_info`.
"""

from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from bench.measure import Run, first_run, projected_run, rounds_after, typical_run

Agreement = Callable[[Any], float]


class Row:
    def __init__(self, benchmark: Any, *, with_peers: bool, peer_seconds: float) -> None:
        self.benchmark = benchmark
        self.with_peers = with_peers
        self.peer_seconds = peer_seconds
        self.info = benchmark.extra_info
        self.info.update(peers=[], notes=[], agreement=None)

    def time(self, title: str, call: Callable[[], Any]) -> Any:
        """Time fastms, once for each row, and return what `call` returns."""
        first = first_run(call)
        self.benchmark.pedantic(call, rounds=rounds_after(first))
        self.info.update(title=title, peak_bytes=first.peak_bytes)
        return first.result

    @property
    def seconds(self) -> float:
        return self.benchmark.stats.stats.median

    def agrees(self, share: float) -> None:
        """Record the share of fastms's result that equals the exact answer."""
        self.info["agreement"] = float(share)

    def note(self, text: str) -> None:
        self.info["notes"].append(text)

    def plot(self, series: str, n: int) -> None:
        """Show this row and its peers in the scaling plot's panel `series`."""
        self.info.update(series=series, n=n)

    def peer(
        self,
        name: str,
        call: Callable[[], Any],
        *,
        needs: str = "numpy",
        target: float | None = None,
        agreement: Agreement | None = None,
        scale: float = 1,
    ) -> Any:
        """Time a peer, if the module `needs` is installed, and return its result or None.

        `target` is the least ratio of its time to ours. `agreement` scores its result. If `call`
        does 1 / `scale` of the job, its time is multiplied and marked as extrapolated.
        """
        if not self.with_peers or not find_spec(needs.partition(".")[0]):
            return None
        import_module(needs)  # outside the measurement
        run = typical_run(call)
        if scale != 1:
            run = Run(run.result, run.seconds * scale, None)
        return self._add(name, run, target, agreement, extrapolated=scale != 1)

    def slow_peer(
        self,
        name: str,
        variants: Sequence[Callable[[int], Any]],
        total: int,
        *,
        least: int = 4,
        target: float | None = None,
        agreement: Agreement | None = None,
    ) -> Any:
        """As `peer`, for the fastest of `variants`, each of which takes a number of starts.

        It runs on all `total` starts if that fits the time allowed, and otherwise on a part.
        """
        if not self.with_peers:
            return None
        projections = {call: projected_run(call, total, least) for call in variants}
        call, run = min(projections.items(), key=lambda item: item[1].seconds)
        extrapolated = run.seconds > self.peer_seconds
        if not extrapolated:
            run = typical_run(partial(call, total))
        return self._add(name, run, target, agreement, extrapolated=extrapolated)

    def _add(
        self, name: str, run: Run, target: float | None, score: Agreement | None, extrapolated: bool
    ) -> Any:
        self.info["peers"].append(
            {
                "name": name,
                "seconds": run.seconds,
                "peak_bytes": run.peak_bytes,
                "extrapolated": extrapolated,
                "target": target,
                "agreement": score and float(score(run.result)),
            }
        )
        return run.result
