"""Mean shift on images and volumes, with scikit-image's conventions."""

from fastms.image.filtering import mean_shift_filter, segment

__all__ = ["mean_shift_filter", "segment"]
