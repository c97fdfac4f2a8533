import numpy as np
import pytest


@pytest.fixture
def mapped(tmp_path):
    def write(array, mode="r"):
        np.save(path := tmp_path / f"{len(list(tmp_path.iterdir()))}.npy", array)
        return np.load(path, mmap_mode=mode)

    return write
