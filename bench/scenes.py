"""Generated images whose regions are known."""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

# Each kind's noise, the spread of its shading, and its blur in pixels.
KINDS = {
    "light noise": (5, 0, 0),
    "heavy noise": (25, 0, 0),
    "shading": (10, 12, 0),
    "blurred edges": (10, 0, 1.5),
}


def scene(kind: str, seed: int, side: int = 160, n_regions: int = 24):
    """An 8-bit colour image of cells with wavy borders and unequal sizes, and each pixel's cell."""
    noise, shading, blur = KINDS[kind]
    rng = np.random.default_rng(seed)

    def waves(length, count):
        field = ndimage.gaussian_filter(rng.normal(size=(side, side, count)), length, axes=(0, 1))
        return field / field.std()

    places = np.dstack(np.indices((side, side))) + 4 * waves(8, 2)
    regions = KDTree(side * rng.beta(1, 1.6, (n_regions, 2))).query(places)[1]
    clean = rng.uniform(50, 205, (n_regions, 3))[regions] + shading * waves(25, 1)
    image = ndimage.gaussian_filter(clean, blur, axes=(0, 1)) + rng.normal(0, noise, clean.shape)
    return image.clip(0, 255).round().astype(np.uint8), regions
