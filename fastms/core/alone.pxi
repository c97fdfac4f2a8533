# The smooth sums for a query with no others near it, where a panel would be nearly empty.
#
# The sources go in the lanes instead, straight from the tree's columns, in float64. The sums are
# not rescaled, so a query in the far tail is left to the panels.

cdef enum:
    MOST_ALONE_FEATURES = 8
    RUN_ROWS = 32  # a node this small is taken whole
    LEAST_PANEL_QUERIES = 8

cdef double LEAST_ALONE_LOG_SUM = -100

cdef struct Runs:
    Points* sources
    const double* centre
    double reach
    int64_t* edges  # the start and end of each run of rows
    Size n_edges, size


cdef void add_runs(Runs* runs, Size number) noexcept nogil:
    cdef Size d = runs.sources.d
    cdef Node* node = runs.sources.nodes + number
    cdef double gap2 = distance2(runs.sources.centres + number * d, runs.centre, d)
    cdef double outer = runs.reach + node.radius, inner = runs.reach - 0.5 * node.radius
    if gap2 > outer * outer:
        return
    if node.child and node.end - node.start > RUN_ROWS and gap2 > inner * fabs(inner):
        add_runs(runs, node.child)
        add_runs(runs, node.child + 1)
        return
    runs.size += node.end - node.start
    add_run(runs.edges, &runs.n_edges, node)


cdef Size find_runs(Runs* runs, const double* centre, double reach) noexcept nogil:
    runs.centre, runs.reach, runs.n_edges, runs.size = centre, reach, 0, 0
    add_runs(runs, 0)
    return runs.size


cdef inline void sum_runs_in(
    SmoothJob* job, Runs* runs, Size row, Size d, int order
) noexcept nogil:
    cdef vd[MOST_ALONE_FEATURES] gap, first
    cdef vd[MOST_ALONE_FEATURES][MOST_ALONE_FEATURES] second
    cdef vd[N_SUMS] sums
    cdef vd gap2, kernel, factor, bend, lever
    cdef const double* columns = runs.sources.columns
    cdef Size i, j, k, edge, end, stride = runs.sources.column_stride
    cdef int power = job.power
    for k in range(N_SUMS):
        sums[k] = splat_d(0)
    for k in range(d):
        first[k] = splat_d(0)
        for j in range(k + 1):
            second[k][j] = splat_d(0)
    for edge in range(0, runs.n_edges, 2):
        i, end = runs.edges[edge], runs.edges[edge + 1]
        while i < end:
            for k in range(d):
                gap[k] = load(columns + k * stride + i) - splat_d(runs.centre[k])
                gap2 = fma_d(gap[k], gap[k], gap2) if k else gap[k] * gap[k]
            factor = first_lanes(load(columns + d * stride + i), end - i)
            if power:
                add_compact(&sums[0], gap2, &factor, &bend, power)
            else:
                kernel = exp2_d(gap2 * splat_d(TO_BASE_TWO))
                factor = bend = factor * kernel
                sums[SUM_G] = sums[SUM_G] + factor
                sums[SUM_KK] = fma_d(factor, kernel, sums[SUM_KK])
                sums[SUM_GRR] = fma_d(factor, gap2, sums[SUM_GRR])
            for k in range(d):
                first[k], lever = fma_d(factor, gap[k], first[k]), bend * gap[k]
                for j in range(k + 1 if order == 2 else 0):
                    second[k][j] = fma_d(lever, gap[j], second[k][j])
            i += LANES_D
    if not power:
        sums[SUM_K] = sums[SUM_G]
    for k in range(N_SUMS):
        job.scalars[row * (N_SUMS + 1) + k] = sum_lanes(sums[k])
    job.scalars[row * (N_SUMS + 1) + NEAREST] = 0
    cdef double* out = job.second + row * d * d
    for k in range(d):
        if job.order:
            job.first[row * d + k] = sum_lanes(first[k])
        for j in range(k + 1 if order == 2 else 0):
            out[k * d + j] = out[j * d + k] = sum_lanes(second[k][j])


cdef inline void sum_runs_of(SmoothJob* job, Runs* runs, Size row, Size d) noexcept nogil:
    if job.order == 2:
        sum_runs_in(job, runs, row, d, 2)
    else:
        sum_runs_in(job, runs, row, d, 1)


cdef void sum_runs(SmoothJob* job, Runs* runs, Size row) noexcept nogil:
    cdef Size d = runs.sources.d
    if d == 1:
        sum_runs_of(job, runs, row, 1)
    elif d == 2:
        sum_runs_of(job, runs, row, 2)
    elif d == 3:
        sum_runs_of(job, runs, row, 3)
    elif d == 4:
        sum_runs_of(job, runs, row, 4)
    elif d == 5:
        sum_runs_of(job, runs, row, 5)
    elif d == 6:
        sum_runs_of(job, runs, row, 6)
    elif d == 7:
        sum_runs_of(job, runs, row, 7)
    else:
        sum_runs_of(job, runs, row, 8)


cdef bint fills_a_panel(Walk* walk, Size number) noexcept nogil:
    """Whether enough of a node's queries lie close together."""
    cdef Node* node = walk.queries.nodes + number
    if node.end - node.start < LEAST_PANEL_QUERIES:
        return False
    return node.radius <= walk.tight_radius or (
        node.child != 0 and (fills_a_panel(walk, node.child) or fills_a_panel(walk, node.child + 1))
    )


cdef bint smooth_alone(Walk* walk, Size number, Worker* worker) noexcept nogil:
    """Finish a node's queries one by one, if that is cheaper than a panel."""
    cdef SmoothJob* job = <SmoothJob*>walk
    cdef Node* node = walk.queries.nodes + number
    cdef Size i, d = walk.sources.d, count = node.end - node.start
    if count > walk.group_size or (node.radius > walk.tight_radius and fills_a_panel(walk, number)):
        return False
    cdef Runs runs = Runs(walk.sources, NULL, 0, NULL, 0, 0)
    runs.edges = <int64_t*>reserve(worker, FOR_TILE, 8 * (walk.sources.n_nodes + 2))
    if runs.edges == NULL:
        return True
    cdef const double* rows = walk.queries.rows + node.start * (d + 1)
    cdef double[MOST_GROUP_SIZE] reaches
    cdef double log_floor, own, shared, pair = 0.5 + 0.05 * d * job.order * job.order
    for i in range(count):
        reaches[i] = 1 + 2 * MARGIN
        if not job.power:
            log_floor = rows[i * (d + 1) + d]
            if not job.has_floors:
                log_floor = probe(walk.sources, rows + i * (d + 1), 0).log_sum
            if log_floor < LEAST_ALONE_LOG_SUM:
                return False
            reaches[i] = gaussian_reach(job, walk.sources.sums[d], log_floor)
        if i == 0 and count > 2:
            # In nanoseconds: a panel pays to gather each source, and for its empty lanes.
            own = count * (200 + pair * find_runs(&runs, rows, reaches[0]))
            shared = find_runs(&runs, walk.queries.centres + number * d, reaches[0] + node.radius)
            pair *= 0.35 if floats_suffice(job, node.radius, 0) else 0.9
            if own > shared * (4 + pair * vectors_for(count, LANES_F) * LANES_F):
                return False
    for i in range(count):
        if find_runs(&runs, rows + i * (d + 1), reaches[i]) > 10000 and stopped(worker):
            break
        sum_runs(job, &runs, walk.queries.origins[node.start + i])
    return True
