# The core's costs and tuning constants. Lengths are in bandwidths.
# Requires: nothing

cdef enum:
    FEW_FEATURES = 6  # up to here, loops over features are unrolled and shells are held in columns
    MOST_ISOLATED_FEATURES = 8  # beyond it, one query's moments no longer fit in registers
    MOST_JACOBIAN_FEATURES = 12  # beyond it, squaring a Jacobian costs more than the steps it saves
    MOST_EIGEN_FEATURES = 5  # beyond it, LAPACK is about as fast as Jacobi's method
    MOST_RANKED_FEATURES = 8  # beyond it, boxes prune too little to repay searching singly
    BLOCK = 64  # rows a pass of the tile: their distances to a panel stay in the first cache
    ROWS_AT_ONCE = 4  # with PANEL vectors each, their totals fill the registers
    BATCH = 64  # points placed on the lattice together, so that their loads overlap
    HASH_AHEAD = 32  # rows whose hash slots are prefetched together
    QUERIES_PER_PASS = 4  # share one read of a shell, in the search for radii
    # Sizes of tasks: long enough to hide the cost of starting one, short enough to share out.
    ROWS_PER_TASK = 8192  # of a few operations each
    READS_PER_TASK = 2048  # of the lattice
    STEPS_PER_TASK = 512  # of climbs, or of searches among few sources
    PIXELS_PER_TASK = 512  # that climb; a multiple of any number of lanes
    LONG_PIXEL_STEP = 20000  # values in a window, from which each step looks for Ctrl-C
    SEARCHES_PER_TASK = 64  # of a tree
    MOST_QUERIES_PER_TASK = 4096  # of a walk
    HUGE_PAGE = 1 << 18  # doubles; a task that fills one waits for no other's page fault
    NODES_PER_CLAIM = 64  # a thread takes node numbers in runs, to touch the counter seldom
    RUN_ROWS = 64  # a node this small costs less to scan than to search
    OPENED_ROWS = 96  # the same, when its rows are copied into columns
    MOST_GROUP_SIZE = 256  # queries that share one shell; their totals stay in the second cache
    RADIUS_SAMPLE = 1024  # sources that guess a radius, to a few percent of their shell's width
    MOST_SECTORS = 256  # of a polar grid
    RING_ROWS = 2  # in each of its cells, on average
    LEAST_PANEL_QUERIES = 8  # fewer leave most lanes of a panel empty
    NODES_AT_THE_REACH = 20  # about so many nodes share the error allowed in a mean-shift step
    SEARCHED_PER_KEPT = 16  # rows, beyond which a neighbourhood is taken to be too large
    USUAL_ROWS = 64  # in a copy near a saddle, until one shows that there are more
    SPARSE_COPY = 16  # rows searched for each one kept, from which a second copy does not pay
    POLAR_WINDOW_SPLIT = 30  # queries squared over sources, from which a split beats a polar grid
    LEAST_EXPANDED = 32  # queries, to repay finding the norms that `inner_products` needs
    FEW_PAIRS = 256  # sources times neighbours, below which a tree of the queries does not pay
    # The cost of a query searched singly, in sources of a panel: to start, and for each source.
    SINGLE_START = 800
    SINGLE_SOURCE = 12
    SHELL_PARTS = 4  # a flow's shell is this many times as thick as the next
    FEW_SHELL_ROWS = 48  # a flow's shell this small is not worth thinning

cdef double MARGIN = 1e-11  # bounds are widened by this share, far more than their rounding
cdef double SECONDS_BETWEEN_SIGNAL_CHECKS = 0.04  # too short for a user to notice
# In arithmetic operations. Below the first, waking threads costs more than they save. Below the
# second, a job runs on one thread for a while after threads have had to wait for a busy core.
cdef double LEAST_SHARED_WORK = 1e5, SHORT_WORK = 1e8
cdef double STEP_TOLERANCE = 1e-3  # sums this rough serve only for steps, and may use float32
cdef double LEAST_UNSCALED_LOG_SUM = -100  # below it, Gaussian sums must be rescaled
cdef double LEAST_FLOAT_LOG_SUM = -15  # below it, unscaled sums need float64
cdef double CLIMB_MARGIN = 0.8, POLISH_MARGIN = 0.1  # of a neighbourhood, beyond a step's reach
cdef double SADDLE_MARGIN = 0.5  # of a copy, beyond a sum's reach
# In bandwidths. Splitting a group of queries this narrow drops few sources.
cdef double TIGHT_GAUSSIAN_GROUP = 1.2, TIGHT_COMPACT_GROUP = 0.25
cdef double WIDEST_GROUP = 1e4  # offsets from a group's centre lose four digits at this radius
# Each isolated query reads its sources anew. Beyond the second cache that is up to three times as
# slow while other programs use the memory, which hardly slows a panel.
cdef double CACHED_VALUES = 2e5, UNCACHED_PANEL_SHARE = 0.4
# Epanechnikov flows, in bandwidths or as ratios.
cdef double WIDEST_SHELL = 0.25, THINNEST_SHELL = 1e-6  # the latter is far above rounding
cdef double OVERSTEP = 1e-9  # how far a step may carry a line past a rim
cdef double REST_SHIFT = 1e-9  # a line with a shorter mean shift is at rest
cdef double CHORD_ERROR = 1e-5  # of a step from its chord; it may be twice as far from the polyline
cdef double DOWNHILL_CHANGE = 1e-3  # of the velocity in one step, so that two Taylor terms suffice
cdef double GRAZING_ANGLE = 1e-5  # a rim met at a smaller angle gives an ill-conditioned constraint


cdef inline double column_split_cost(double n_points, double n_nodes) noexcept nogil:
    """Of pruning a shell in columns once more, in pairs of a query and a source."""
    return 6 * n_points + 100 * n_nodes + 2000


cdef inline bint polar_pays(double count, double size) noexcept nogil:
    """Sorting a source costs as much as testing it for a few dozen queries."""
    return count >= 64 and size >= 1500


cdef inline bint polar_split_pays(double count, double size) noexcept nogil:
    """A split sorts 1.4 times as many sources, and saves each query a sixth of its time."""
    return count * count > 300 * size


cdef inline int sectors_for(double size) noexcept nogil:
    """A query pays for each sector, and tests about one sector's worth of sources."""
    return 4 * <int>min(2 + sqrt(size) / 16, MOST_SECTORS / 4.0)


cdef inline bint wide_split_pays(double count, double kept) noexcept nogil:
    """With many features, gathering a source costs as much as 40 lanes."""
    return not count * (1 - kept) < 40


cdef inline bint split_pays(double count, double size, double kept, int d) noexcept nogil:
    """With few features: if the shell is large for the queries, and the last split shrank it."""
    return not (size < 256 * count or (d > 4 and kept > 0.75))


cdef inline double pair_cost(int d, int order) noexcept nogil:
    """Nanoseconds for one query and one source in float64."""
    return 0.5 + 0.05 * d * order * order


cdef inline double isolated_cost(double sources, int d, int order, bint floats) noexcept nogil:
    """Nanoseconds for one query. The last term is for sources beyond the second cache."""
    cdef double pair = pair_cost(d, order) * (0.45 if floats else 1)
    return 200 + sources * (0.15 + pair) + 0.08 * max(sources * d - 2e5, 0.0)


cdef inline double panel_cost(double lanes, int d, int order, bint floats) noexcept nogil:
    """Nanoseconds for one source: to gather it, and for every lane, used or not."""
    return 5 + pair_cost(d, order) * (0.4 if floats else 1) * lanes


cdef inline bint dense_sum_pays(long long pairs, long long lanes, long long d) noexcept nogil:
    """Whether a product over all lanes costs less than adding each pair in a window singly."""
    return pairs * (d + 40) > lanes * (d + 4) // 3
