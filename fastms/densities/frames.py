"""The one place where a space gets its frame, at a fit and from a pickle."""

from typing import Any

from fastms._types import Floats
from fastms.densities.directions import Directions
from fastms.densities.folded import FoldedFrame
from fastms.densities.frame import Frame, frame_for
from fastms.densities.space import Space
from fastms.densities.spaces import restored_space
from fastms.densities.sphere import SphereFrame
from fastms.engines.kernels import Kernel, kernel_named


def frame_on(space: Space, probe: Floats, bandwidth: Any, factor: float, kernel: Kernel) -> Frame:
    """For rows of which `probe` holds some, at `factor` bandwidths."""
    if isinstance(space, Directions):
        return SphereFrame(space, bandwidth * factor, kernel)
    flat = frame_for(probe, bandwidth, factor)
    if space.is_plain:
        return flat
    return FoldedFrame(flat.origin, flat.scale, space, space.seams(probe))


def restored_frame(stored: tuple) -> Frame:
    origin, scale, *geometry = stored
    if not geometry:
        return Frame(origin, scale)
    space = restored_space(*geometry[0])
    if isinstance(space, Directions):
        return SphereFrame(space, float(scale[0]), kernel_named(geometry[1]))
    return FoldedFrame(origin, scale, space, geometry[1])
