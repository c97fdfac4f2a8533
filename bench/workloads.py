"""The named inputs: "blobs-1e5x2" and its like, "colours", "pixels" and "cytometry"."""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest


class Workload(NamedTuple):
    X: np.ndarray
    radius: float  # of the flat window
    sigma: float  # of the Gaussian kernel


# By dimension: the least distance between centres, the radius and sigma.
BLOB_SCALES = {2: (4.5, 1.5, 0.75), 8: (6, 3.0, 1.0), 32: (10, 7.5, 2.0), 128: (18, 15.5, 4.0)}
N_BLOBS = 8


def load(name: str, seed: int = 0, photo: str = "astronaut") -> Workload:
    if name.startswith("blobs-"):
        n, d = name.removeprefix("blobs-").split("x")
        return blobs(int(float(n)), int(d), seed)
    if name == "cytometry":
        return cytometry()
    return {"colours": colours, "pixels": pixels}[name](photo)


def blob_centres(d: int, seed: int = 0) -> np.ndarray:
    gap, rng = BLOB_SCALES[d][0], np.random.default_rng(seed)
    if d != 2:
        return np.linalg.qr(rng.normal(size=(d, N_BLOBS)))[0].T * gap / np.sqrt(2)
    centres = np.empty((0, 2))
    while len(centres) < N_BLOBS:
        centre = rng.uniform(0, 16, 2)
        if (np.linalg.norm(centres - centre, axis=1) >= gap).all():
            centres = np.vstack([centres, centre])
    return centres


def blobs(n: int, d: int, seed: int = 0) -> Workload:
    """Eight unit Gaussians that touch but can be told apart."""
    centres, (_, radius, sigma) = blob_centres(d, seed), BLOB_SCALES[d]
    rng = np.random.default_rng(seed + 1)
    return Workload(centres[rng.integers(0, N_BLOBS, n)] + rng.normal(size=(n, d)), radius, sigma)


def cubes(n: int, d: int, seed: int = 0) -> Workload:
    """Eight unit Gaussians on the corners of a cube of side 6, in three dimensions or more."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    X[:, :3] += 6 * rng.integers(0, 2, (n, 3))
    return Workload(X, 2.0, 1.0)


def lab_image(photo: str) -> np.ndarray:
    skimage = pytest.importorskip("skimage")
    return skimage.color.rgb2lab(getattr(skimage.data, photo)())


def colours(photo: str = "astronaut") -> Workload:
    """Each pixel's Lab colour: three features, with many repeats."""
    return Workload(lab_image(photo).reshape(-1, 3), 10.0, 5.0)


def pixels(photo: str = "astronaut") -> Workload:
    """Each pixel's position and Lab colour. The flat window's radius is 16 pixels."""
    image = lab_image(photo)
    rows, columns = np.indices(image.shape[:2]) * 10 / 16
    return Workload(np.dstack([columns, rows, image]).reshape(-1, 5), 10.0, 5.0)


def cytometry() -> Workload:
    """The HIPC T-cell panel of Finak et al. (2016), standardised: 31,342 × 7."""
    X = _public("real/cyto_hipc_1228")["X"].astype(float)
    return Workload((X - X.mean(axis=0)) / X.std(axis=0), 1.2, 0.45)


def localisations() -> tuple[np.ndarray, np.ndarray]:
    """Microscopy by C. Leterrier, 11,195 × 3, and each row's width: five times its precision."""
    data = _public("real/smlm_thunderstorm3d")
    return data["X"].astype(float), 5 * data["sigma_xy"].astype(float)


def cities() -> np.ndarray:
    """The 234,908 places of GeoNames, as longitudes and latitudes."""
    return _public("real/geo_cities500")["X"][:, ::-1].astype(float, order="C")


def _public(name: str) -> np.lib.npyio.NpzFile:
    if "FASTMS_DATA" not in os.environ:
        pytest.skip("FASTMS_DATA is not set")
    return np.load(Path(os.environ["FASTMS_DATA"], f"{name}.npz"))
