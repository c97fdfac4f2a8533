from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastms._types import Floats, Indices, Mask

JACOBIAN_FEATURES: int
NEIGHBOURHOOD_FEATURES: int
EIGEN_FEATURES: int
SADDLE_FEATURES: int
HISTORY_VALUES: int
BRICK_CELLS: int
BRICK_SIDE: int
CELLS_PER_BANDWIDTH: int
PIXEL_LANES: dict[type, int]

class Pace(IntEnum):
    GOING = 0
    SLOW = 1
    ARRIVED = 2

class Timing(IntEnum):
    UNTIMED = 0
    GRADIENT_TIME = 1
    LOG_GRADIENT_TIME = 2
    LEVEL_TIME = 3

class Ending(IntEnum):
    UNDER_WAY = 0
    AT_REST = 1
    AT_TARGET = 2
    NO_HEIGHT = 3
    OUT_OF_STEPS = 4
    TO_BE_RECOUNTED = 5

def openmp_threads() -> int: ...
def affine(rows: NDArray[Any], origin: Floats, factor: Floats, limit: float) -> Floats: ...
def sums_are_finite(values: Floats) -> bool: ...
def hash_rows(points: Floats) -> Floats: ...
def hash_magnitudes(points: Floats) -> Floats: ...
def group_rows(
    points: Floats, bin_size: float = 0, wanted: Mask | None = None
) -> tuple[Floats, Indices]: ...
def relabel(table: Indices, labels: Indices, out: Indices | None = None) -> Indices: ...
def best_in_runs(keys: Indices, order: Indices, scores: Floats, count: int) -> Indices: ...
def join_pairs(pairs: Indices, n: int) -> tuple[Indices, Indices]: ...
def small_eigen(matrices: Floats) -> tuple[Floats, Floats]: ...
def merge_within(
    points: Floats, scores: Floats | None, radius: float
) -> tuple[Indices, Indices]: ...

class KDTree:
    def __init__(
        self,
        points: Floats,
        weights: Floats | None = None,
        leaf_size: int = 16,
        leaf_radius: float = ...,
        summed: bool = True,
        most_bounded: int = 0,
        memory: list[Any] | None = None,
        shapes: Floats | None = None,
    ) -> None: ...

def window_sums(sources: KDTree, queries: Floats, radius: float) -> Floats: ...
def window_means(points: Floats, sums: Floats, tolerance: float) -> tuple[Floats, Mask]: ...
def smooth_sums(
    sources: KDTree,
    queries: Floats,
    power: int,
    order: int,
    tolerance: float,
    log_floors: Floats | None = None,
) -> tuple[Floats, Floats, Floats]: ...
def gaussian_floors(sources: KDTree, queries: Floats) -> Floats: ...
def nearest(sources: KDTree, queries: Floats, within: float = ...) -> tuple[Indices, Floats]: ...
def joining_rows(pairs: Indices, queries: Indices, n: int) -> Indices: ...
def bridges(
    points: Floats, labels: Indices, near: Indices, few_groups: int, stretch: float
) -> Indices: ...
def cross_segments(
    sources: KDTree,
    ends: Floats,
    modes: Floats | None,
    levels: Floats,
    gain: float,
    tolerance: float,
    dropped: float,
    trust: float,
    most_rows: int,
) -> tuple[Floats, Floats, Indices]: ...
def climb_sides(
    sources: KDTree, starts: Floats, modes: Floats, dropped: float, trust: float, most_rows: int
) -> tuple[Floats, Indices]: ...
def neighbours(sources: KDTree, queries: Floats, count: int) -> tuple[Indices, Floats]: ...
def crowded_sums(
    sources: KDTree, queries: Floats, power: int, order: int
) -> tuple[Floats, Floats, Floats]: ...
def enclosing_radii(sources: KDTree, queries: Floats, weight: float) -> Floats: ...
def advance_climbs(
    points: Floats,
    memory: Floats,
    log_heights: Floats,
    shifts: Floats,
    rate_bounds: Floats,
    jacobians: Floats | None,
    trust: float,
    tolerance: float,
    stall: float,
    height_noise: float,
) -> NDArray[np.uint8]: ...
def climb_in_runs(
    sources: KDTree,
    climbs: tuple[np.ndarray, ...],
    rows: Indices,
    plan: tuple[int, int, float],
    limits: tuple[float, float, float, float],
    log_normaliser: float,
    dropped: float,
    most_rows: int,
    radius: float = 0,
    coarse: tuple[object, ...] | None = None,
) -> NDArray[np.int32]: ...
def climb_pixels(
    planes: NDArray[Any],
    absent: float,
    unit: float,
    runs: Indices,
    strips: Indices,
    spatial_radius: float,
    range_radius: float,
    spacing: tuple[float, ...],
    first_row: int,
    end_row: int,
    tolerance: float,
    max_steps: int,
    values: NDArray[Any],
) -> int: ...
def label_regions(
    values: NDArray[Any], mask: Mask | None, join_gap: float, merge_gap: float, min_size: float
) -> Indices: ...
def trace_rims(
    sources: KDTree,
    rates: Floats,
    starts: Floats,
    targets: Floats,
    downhill: bool,
    timing: int,
    max_steps: int,
    narrowest: float = 1,
) -> tuple[Floats, NDArray[np.uint8], Indices, Floats]: ...

class LabelledPoints:
    def __init__(self, points: Floats, labels: Indices) -> None: ...
    def nearest(
        self, queries: Floats, reach: float, ratio: float, farthest: float
    ) -> tuple[Indices, Floats, Floats, Indices]: ...

class Bricks:
    def __init__(self, keys: Floats, spare: int = 0) -> None: ...
    def find(self, keys: Floats) -> Indices: ...

def spread(
    points: Floats,
    weights: Floats | None,
    n_slabs: int,
    room: int,
    excesses: Floats | None = None,
    marks_only: bool = False,
) -> list[tuple[Floats, Floats, Mask]] | None: ...
def add_bricks(
    masses: Floats, occupied: Mask, places: Indices, more_masses: Floats, more_occupied: Mask
) -> None: ...
def smooth_axis(values: Floats, neighbours: Indices, filters: Floats) -> Floats: ...
def read_lattice(
    bricks: Bricks, values: Floats, limits: tuple[float, float, float], points: Floats, order: int
) -> tuple[Floats, Floats, Floats]: ...
def fold(points: Floats, walls: Floats, signs: Floats | None = None) -> None: ...
def climb_lattice(
    bricks: Bricks,
    values: Floats,
    limits: tuple[float, float, float],
    corners: NDArray[np.int32],
    points: Floats,
    trust: float,
    max_steps: int,
    profile: Floats | None = None,
    radius: float = 0,
    walls: Floats | None = None,
) -> tuple[Indices, NDArray[np.int32]]: ...
def look_up_cells(
    bricks: Bricks, corners: NDArray[np.int32], n_labels: int, points: Floats
) -> tuple[Indices, Indices, Indices]: ...
