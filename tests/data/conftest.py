import numpy as np
import pytest

from fastms.core import tuning


@pytest.fixture(autouse=True)
def maps_stay_on_disk(monkeypatch):
    """However small they are, if the fit can read them in passes."""
    monkeypatch.setattr(tuning, "EASILY_LOADED", 0)


@pytest.fixture(autouse=True)
def chunks_stay_apart(monkeypatch, request):
    """However few the rows are, unless the test asks for them to be `loaded`."""
    if "loaded" not in request.fixturenames:
        monkeypatch.setattr("fastms.core.tuning.LOADED_BYTES", 0)


@pytest.fixture
def loaded():
    """Small Dask arrays are loaded for climbs, as they are outside the tests."""


@pytest.fixture
def mapped(tmp_path):
    def write(array, mode="r"):
        np.save(path := tmp_path / f"{len(list(tmp_path.iterdir()))}.npy", array)
        return np.load(path, mmap_mode=mode)

    return write
