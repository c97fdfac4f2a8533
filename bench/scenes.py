"""Segments of generated images whose regions are known: python -m bench.scenes [KIND ...]

Each method gets the setting from its grid that has the best mean adjusted Rand index on a kind.
"""

import sys

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree
from skimage.segmentation import felzenszwalb, quickshift
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import ParameterGrid

from bench.report import markdown
from fastms.image import segment

SEEDS = 2, 3, 4  # `segment`'s thresholds were chosen on 0 and 1
GRIDS = {
    segment: {
        "spatial_radius": [4, 8],
        "range_radius": [12, 20, 32, 50],
        "min_size": [20, 50, 150],
    },
    felzenszwalb: {
        "scale": [10, 30, 60, 100, 200, 400, 800],
        "sigma": [0, 0.2, 0.4, 0.6, 0.8, 1.2],
        "min_size": [20, 50, 150],
    },
    quickshift: {
        "ratio": [0.5, 1],
        "kernel_size": [3, 5, 8],
        "max_dist": [10, 16, 24],
        "sigma": [0, 1],
    },
}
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


def best_score(method, kind: str) -> str:
    scenes = [scene(kind, seed) for seed in SEEDS]

    def score(setting):
        pairs = [(regions.ravel(), method(image, **setting).ravel()) for image, regions in scenes]
        return np.mean([adjusted_rand_score(*pair) for pair in pairs])

    return f"{max(map(score, ParameterGrid(GRIDS[method]))):.3f}"


if __name__ == "__main__":
    lines = [[kind, *(best_score(each, kind) for each in GRIDS)] for kind in sys.argv[1:] or KINDS]
    print(markdown(["Images", *(f"`{method.__name__}`" for method in GRIDS)], lines))
