"""`fastms.image`: photographs, at radii of 10 pixels and 20 levels."""

from functools import partial

import numpy as np
import pytest

from fastms.image import mean_shift_filter, segment

data = pytest.importorskip("skimage.data")
segmentation = pytest.importorskip("skimage.segmentation")


def opencv_filter(photo, **options):
    import cv2

    return cv2.pyrMeanShiftFiltering(photo, 10, 20, **options)


def described(name):
    photo = getattr(data, name)()
    return photo, f"{name}, {photo[..., 0].size / 1e6:.2g} megapixels"


@pytest.mark.parametrize(
    ("name", "target"),
    [
        pytest.param("astronaut", 10, marks=pytest.mark.headline),
        ("coffee", 10),
        ("rocket", 10),
        ("immunohistochemistry", 10),
        ("retina", 4),
    ],
)
def test_filter(row, name, target):
    photo, title = described(name)
    found = row.time(f"{title}, filter", partial(mean_shift_filter, photo, 10, 20))
    errors = np.linalg.norm(found - mean_shift_filter(photo, 10, 20, exact=True), axis=-1)
    row.agrees((errors < 1e-4 * 20).mean())
    row.peer("OpenCV", partial(opencv_filter, photo, maxLevel=0), needs="cv2", target=target)
    row.peer("OpenCV with its pyramid", partial(opencv_filter, photo), needs="cv2", target=2)


@pytest.mark.parametrize("name", ["astronaut", "coffee", "rocket"])
def test_segment(row, name):
    photo, title = described(name)
    labels = row.time(f"{title}, `segment`", partial(segment, photo, 10, 20))
    row.note(f"{labels.max():,} segments; the peers have their defaults")
    for peer, target in ("quickshift", 10), ("slic", 1), ("felzenszwalb", None):
        row.peer(f"`{peer}`", partial(getattr(segmentation, peer), photo), target=target)
