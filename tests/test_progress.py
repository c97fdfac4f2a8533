"""The bar of `verbose=True` moves until the fit ends."""

import sys
import threading

import numpy as np
import pytest
from tqdm import tqdm

import fastms
from fastms import _progress
from fastms.core import compiled, threads
from tests.estimators.parity import blobs


@pytest.fixture
def redraws(monkeypatch):
    """For each redraw, the files of the Python calls that were under way."""
    found = []

    def note(bar, *_, **__):
        frame, files = sys._getframe(), ""
        while frame:
            frame, files = frame.f_back, files + frame.f_code.co_filename.replace("\\", "/")
        found.append(files)

    monkeypatch.setattr(tqdm, "display", note)
    monkeypatch.setattr(_progress, "SECONDS_BETWEEN_TICKS", 0)
    return found


def test_one_thread_redraws_in_every_phase(redraws, monkeypatch):
    monkeypatch.setattr(threading.Thread, "start", lambda _: pytest.fail("a thread was started"))
    fastms.ModalClustering(n_jobs=1, verbose=True).fit(blobs(3000, 2))
    fastms.ModalClustering(0.5, n_clusters=2, n_jobs=1, verbose=True).fit(blobs(3000, 2))
    for phase in ("selection/search.py", "modes/ascent.py", "tree/saddles.py"):
        assert any(f"fastms/{phase}" in files for files in redraws), phase


def test_one_thread_redraws_in_passes_over_blocks(redraws):
    da = pytest.importorskip("dask.array")
    import dask

    with dask.config.set(scheduler="sync"):
        X = da.from_array(blobs(20_000, 2), (5000, 2))
        fastms.KernelDensity(1, n_jobs=1, verbose=True).fit(X)
    assert any("fastms/data/source.py" in files for files in redraws)


def test_a_long_compiled_call_redraws_and_an_error_in_the_redraw_ends_it(monkeypatch):
    X = blobs(100_000, 40)
    tree, ticks = compiled.KDTree(X), []

    def tick():
        ticks.append(None)
        if len(ticks) == 5:
            raise KeyboardInterrupt

    monkeypatch.setattr(_progress, "tick", tick)
    with threads.limit(1), pytest.raises(KeyboardInterrupt):
        compiled.smooth_sums(tree, X, 0, 8, 1e-4)
    assert len(ticks) == 5


def test_the_bar_moves_while_the_fit_waits_for_dask(monkeypatch):
    da = pytest.importorskip("dask.array")
    redrawn = threading.Semaphore(0)
    monkeypatch.setattr(tqdm, "display", lambda *_, **__: redrawn.release())

    def read_slowly(chunk):
        while redrawn.acquire(blocking=False):
            pass
        assert all(redrawn.acquire(timeout=60) for _ in range(2))
        return chunk

    X = da.from_array(blobs(2000, 2), -1).map_blocks(read_slowly, meta=np.empty((0, 2)))
    assert fastms.KernelDensity(1, verbose=True).fit(X).n_features_in_ == 2


def test_a_failed_fit_leaves_no_thread():
    before = set(threading.enumerate())
    with pytest.raises(ValueError, match="NaN"):
        fastms.MeanShift(verbose=True).fit([[np.nan]])
    assert set(threading.enumerate()) <= before
