"""Costs and tuning constants: they trade time and memory, within the accuracy contract.

The core's own are in `base/tuning.pxi`. No choice reads a clock or the thread count. A size in
values counts float64 numbers.
"""

# The share of a sum that a k-d tree may drop. From 1e-6 up it may also work in float32.
EXACT_TOLERANCE = 1e-14
VALUE_TOLERANCE = 2e-5
STEP_TOLERANCE = 3e-3
FINE_STEP_TOLERANCE = 1e-3  # in runs of steps up to three dimensions, where the contract is tighter
# The share by which a coreset or a moment summary may miss. With a tree's, it is under 1e-4.
APPROXIMATION_TOLERANCE = 7e-5

# Choosing an engine. A small problem takes the direct float64 sum.
SMALL_ROWS = 2048
SMALL_CLIMB_ROWS = 256
SMALL_PAIRS = 2**24
PROBE_ROWS = 4096
CROWDED_WINDOW = 2000  # rows, from which moments beat the tile for a compact kernel
CROWDED_SMOOTH_BALL = 8000  # the same for higher powers in three dimensions, where rims are dear
# The sums that a climb takes: if unknown, and at the least and the most that a pilot may find.
STEPS_A_CLIMB, FEWEST_STEPS, MOST_STEPS = 12, 0.5, 100
PILOT_LIMITS = 0.1, 0.05, 1e-6, 0.0  # of its steps, as in `Limits`
# So many climbs get no shortcut. The others take this share of their steps for each, up to a bound.
UNAIDED_CLIMBS, SHARE_A_STEP, MOST_SHARE = 4000, 1 / 40, 0.45
LEAST_SWEEPS = 4  # an estimate is asked for values again and again
LEAST_CLIMBS_A_CELL = 0.25  # below it, labelling the lattice's cells does not pay
MANY_BRICKS, LEAST_CLIMBS_A_BRICK = 1000, 400  # with fewer climbs, a coarser lattice costs less
SOME_BRICKS, FEW_CLIMBS_A_BRICK = 150, 200  # likewise for a smaller lattice
MOST_SUBSPACE_AXES = 16
MOST_IMAGES = 10**5  # of a row, beyond the walls of periods and bounds
TIER_OCTAVES = 4  # of scales that share a lattice, and the tolerances of the narrowest
# Nanoseconds on one core with AVX-512; only their ratios matter. The tables go by dimension.
TREE_QUERY, TREE_PAIR, LATTICE_START = 200, 0.4, 4e5
ROUGH_STEP_ROWS = 200  # that a tree would sum in the time of a step on the coarse lattice
SPREAD_ROW = {1: 4, 2: 8, 3: 45}
SMOOTH_BRICK = {1: 1e3, 2: 2e4, 3: 8e5}
BRICKS_IN_REACH = {1: 2.2, 2: 4, 3: 6}
LEAST_LATTICE_BYTES, MOST_LATTICE_BYTES = 2**27, 2**30

# Temporary arrays.
CACHE_VALUES = 2**17  # stay in the cache
BATCH_VALUES = 2**22  # repay a call, and still bound the memory
SLICE_VALUES = 2**20  # of a lattice, that are filtered together
LATTICE_QUERIES = 2**17
HESSIAN_VALUES = 2**20
SADDLE_VALUES = 2**16
BOX_ROWS, BOX_PAIRS = 2**14, 2**12
MIXTURE_ROWS = 128  # so that a product with a large matrix repays reading it

# Rows in blocks. Dask's workers free memory at once, so small blocks would cause page faults.
BLOCK_VALUES, DASK_BLOCK_VALUES = 2**20, 2**23
# A batch of climbs costs many rounds, so it is a chunk or this share of the rows, up to a bound.
DASK_BATCH_SHARE, DASK_BATCH_VALUES = 1 / 4, 2**19
DASK_FAN_IN = 4
# What rows and their k-d tree may take: of scikit-learn's `working_memory` for a memory map, of
# one process for Dask, or of a cluster's memory.
EASILY_LOADED, MOST_LOADED = 0.5, 4
LOCAL_BYTES, CLUSTER_SHARE = 2**28, 0.4
LOADED_BYTES = 2**27  # up to which climbs load a Dask array that has no workers
SUBSAMPLED_VALUES = 2**23
GATHERED_VALUES = 2**25  # for the flows of an Epanechnikov estimate
QUANTILE_ROWS, QUANTILE_VALUES = 2**16, 2**21  # for MeanShift's default bandwidth
CORESET_ROWS = 2**18
MOST_STORED_BYTES = 2**28
PICKLED_MAP_BYTES = 2**32  # of rows and their k-d tree, whatever `working_memory` is
SUMMARY_BYTES = 2**27  # beyond what the widest boxes take
SUMMARY_BOXES = 2**20  # counted in one pass
SUMMARY_RUN_ROWS = 2**23

# The plug-in rules read at most this many rows, by dimension, and draw this many from a pilot.
PLUGIN_ROWS, PLUGIN_ROWS_ABOVE = {1: 2**16, 2: 2**15, 3: 2**15}, 2**13
PLUGIN_QUERIES = 2**12
DIRECT_ROWS = 256  # whose sums without themselves are taken pair by pair
OUTLINE_NODES = 2048  # the most along one side of a cluster's grid

# Climbs.
FIRST_BAND, BANDS = 256, 12  # of the lattice's corners
PILOT_CLIMBS = 64
# Climbs run one by one if a typical row has so few within five bandwidths, while they copy so few.
RUN_WINDOW, MOST_COPIED_ROWS = 4000, 16_000
WINDOW_PROBES = 32
RUN_STEPS = 2, 12  # the fewest and the most of such steps between looks for a shortcut
RUN_EXTRA_STEPS = 8  # the most by which a run goes on while it needs no new search of the rows
LATTICE_STEPS_A_LOOK = 5  # a search of the trajectory cache costs several steps on a lattice
LEAST_PILOT_PAIRS = 2**20
NEIGHBOURING_STARTS = 4.0  # the side, in bandwidths, of the cells by which a batch is sorted
BATCH_GROWTH = 3
LEAST_SAVING = 0.15  # of the steps, to repay searching the trajectory cache
MOST_SEARCHED_FEATURES = 50  # beyond it, a search of that cache reads all of it
SUBSAMPLE_RATIO, LEAST_SUBSAMPLE = 4, 500
LEAST_SUBSAMPLE_YIELD = 0.25
MOST_RETRIES = 4  # of a subsample, by a climb that it left in doubt
RETRY_SHARE = 0.08  # of the rows; on more, a retry's steps would cost half as much as a full one
MANY_FLAT_CLIMBS = 4096  # from here on, not every step looks for climbs that have met
MANY_BLURRED = 2**15  # from here on, points merge by grid cells
# Beyond these dimensions, Hessians are measured along a few directions only.
SADDLE_HESSIAN_FEATURES, FLOW_HESSIAN_FEATURES = 12, 16

# Saddles are sought on a copy of the rows nearby. Beyond this size, batches of sums cost less.
MOST_COPIED_VALUES = 2**16
# The cost of copies grows with the rows, and that of a search on the lattice with the modes.
LEAST_LATTICE_ROWS, ROWS_A_MODE = 2**14, 24

# The default rule. It takes every distinct row up to the first number, and otherwise a sample. That
# grows while it has too few landmarks for each cluster that it shows.
WHOLE_ROWS, LANDMARKS = 12_000, 6000
LANDMARKS_A_CLUSTER, LANDMARK_GROWTH = 150, 6
MOST_LANDMARKS, MOST_GRAPH_LANDMARKS = 2**19, 2**15
COORDINATE_ROWS, DENSE_PLACES = 3000, 256

# Images. Sums are in float32 up to this: the largest value in radii, times √(pixels in a window).
FLOAT32_WINDOW = 4096
BAND_PIXELS = 2**17  # that climb between reports to the progress bar

# Ridges.
RIDGE_VALUES = 2**19  # in the Hessians of the points that climb together
