# Smooth sums as a job of the walk. What it drops is less than `tolerance` times the sum.
# Requires: base, spatial/kdtree, spatial/boxes, spatial/probe, spatial/shells, spatial/walk,
#   kernels, panels, isolated


cdef Span smooth_reach(Walk* walk, Size number, Shell* shell, Worker* _worker) noexcept nogil:
    cdef SmoothJob* job = <SmoothJob*>walk
    cdef Node* node = walk.queries.nodes + number
    if job.power:
        return Span(-1, 1 + 2 * MARGIN + node.radius)
    cdef Size i, d = walk.sources.d
    cdef double log_floor = INFINITY, mass = 0
    if job.has_floors:
        for i in range(node.start, node.end):
            log_floor = min(log_floor, walk.queries.rows[i * (d + 1) + d])
    else:
        log_floor = probe(walk.sources, walk.queries.centres + number * d, node.radius).log_sum
    if job.even_weights:
        mass = shell.size * job.heaviest
    else:
        for i in range(shell.n_nodes):
            mass += walk.sources.sums[shell.nodes[i] * (d + 1) + d]
        for i in range(shell.n_points):
            mass += walk.sources.rows[shell.points[i] * (d + 1) + d]
    return Span(-1, gaussian_reach(job, mass, log_floor) + node.radius)


def smooth_sums(
    KDTree sources not None,
    const double[:, ::1] queries not None,
    int power,
    int order,
    double tolerance,
    const double[::1] log_floors=None,
):
    """The five scalars of each query, and its first and second moments as far as `order`.

    `log_floors`, if known, are lower bounds on the logarithms of the Gaussian sums.
    """
    cdef SmoothJob job
    cdef Size m = queries.shape[0], d = sources.tree.d
    cdef Size group_size = 64 if d <= FEW_FEATURES else MOST_GROUP_SIZE
    if order == 2 and d > 16:
        group_size = 8  # each lane holds d^2 / 2 totals
    scalars = np.empty((m, N_SUMS + 1))
    first = np.empty((m, d if order >= 1 else 0))
    second = np.empty((m, d, d if order == 2 else 0))
    job.walk = new_walk(sources, smooth_reach, smooth_finish, group_size)
    job.walk.tight_radius = TIGHT_COMPACT_GROUP if power else TIGHT_GAUSSIAN_GROUP
    if d <= MOST_ISOLATED_FEATURES:
        sources.keep_columns()
        keep_boxes(sources)
        if tolerance >= STEP_TOLERANCE:
            keep_float_columns(sources)
        job.walk.bypass = sum_isolated
    else:
        allow_singly(&job.walk, sources, m)
    job.walk.largest_radius = WIDEST_GROUP
    job.power, job.order, job.tolerance = power, order, tolerance
    job.has_floors, job.heaviest = log_floors is not None, sources.heaviest
    job.even_weights = sources.heaviest <= 2 * sources.lightest
    job.floats_hold_weights = sources.lightest >= 0.5 and sources.heaviest <= 1e9
    job.scalars, job.first = <double*>address(scalars), <double*>address(first)
    job.second = <double*>address(second)
    run_walk(&job.walk, queries, log_floors)
    return scalars, first, second
