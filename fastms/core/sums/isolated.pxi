# Smooth sums for an isolated query, which would leave a panel nearly empty: the sources take the
# lanes instead. These sums are not rescaled, so a query in the far tail is left to the panels.
# Requires: base, spatial/kdtree, spatial/boxes, spatial/probe, spatial/walk, kernels


cdef inline void sum_runs_in(
    const vec* columns, SmoothJob* job, Runs* runs, const double* query, Size row, Size d,
    int order, bint shaped,
) noexcept nogil:
    cdef vec[MOST_ISOLATED_FEATURES] centre, gap, first
    cdef vec[MOST_ISOLATED_FEATURES][MOST_ISOLATED_FEATURES] second
    cdef vec[N_SUMS] sums
    cdef vec gap2, kernel, factor, h_term, h_gap, left, numbers, zero = constant(columns, 0)
    cdef Size i, j, k, edge, end, stride = runs.sources.column_stride
    cdef int power = job.power
    cdef vec[2] shape
    cdef const vec* shapes = <vec*>runs.sources.shapes
    if vec is vf:
        shapes = <vec*>runs.sources.float_shapes
    cdef bint rough = job.tolerance >= 1e-5
    for k in range(lanes_of(columns)):
        put(&numbers, k, k + 1)
    for k in range(N_SUMS):
        sums[k] = zero
    for k in range(d):
        centre[k] = constant(columns, query[k] - runs.sources.centres[k] if vec is vf else query[k])
        first[k] = zero
        for j in range(k + 1):
            second[k][j] = zero
    for edge in range(0, runs.n_edges, 2):
        i, end = runs.edges[edge], runs.edges[edge + 1]
        left = constant(columns, end - i) - numbers
        while i < end:
            for k in range(d):
                gap[k] = skip(columns, k * stride + i)[0] - centre[k]
                gap2 = multiply_add(gap[k], gap[k], gap2) if k else gap[k] * gap[k]
            factor = if_le(zero, left, skip(columns, d * stride + i)[0], zero)
            if shaped:
                shape[0], shape[1] = skip(shapes, i)[0], skip(shapes, stride + i)[0]
                gap2 = gap2 * shape[0]
            if power:
                add_compact(&sums[0], gap2, &factor, &h_term, power, &shape[0] if shaped else NULL)
            else:
                kernel = power_of_two(gap2 * constant(columns, TO_BASE_TWO), rough)
                add_gaussian(
                    &sums[0], gap2, kernel, &factor, &h_term, &shape[0] if shaped else NULL
                )
            for k in range(d):
                first[k], h_gap = multiply_add(factor, gap[k], first[k]), h_term * gap[k]
                for j in range(k + 1 if order == 2 else 0):
                    second[k][j] = multiply_add(h_gap, gap[j], second[k][j])
            i, left = i + lanes_of(columns), left - constant(columns, lanes_of(columns))
    if not power and not shaped:
        sums[SUM_K] = sums[SUM_G]
    for k in range(N_SUMS):
        job.scalars[row * (N_SUMS + 1) + k] = total_of(sums[k])
    job.scalars[row * (N_SUMS + 1) + NEAREST] = 0
    cdef double* out = job.second + row * d * d
    for k in range(d):
        if job.order:
            job.first[row * d + k] = total_of(first[k])
        for j in range(k + 1 if order == 2 else 0):
            out[k * d + j] = out[j * d + k] = total_of(second[k][j])


cdef inline void sum_runs_of(
    const vec* columns, SmoothJob* job, Runs* runs, const double* query, Size row, Size d,
    bint shaped,
) noexcept nogil:
    if job.order == 2:
        sum_runs_in(columns, job, runs, query, row, d, 2, shaped)
    else:
        sum_runs_in(columns, job, runs, query, row, d, 1, shaped)


cdef inline void sum_runs_as(
    const vec* columns, SmoothJob* job, Runs* runs, const double* query, Size row, bint shaped
) noexcept nogil:
    cdef Size d = runs.sources.d
    if d == 1:
        sum_runs_of(columns, job, runs, query, row, 1, shaped)
    elif d == 2:
        sum_runs_of(columns, job, runs, query, row, 2, shaped)
    elif d == 3:
        sum_runs_of(columns, job, runs, query, row, 3, shaped)
    elif d == 4:
        sum_runs_of(columns, job, runs, query, row, 4, shaped)
    elif d == 5:
        sum_runs_of(columns, job, runs, query, row, 5, shaped)
    elif d == 6:
        sum_runs_of(columns, job, runs, query, row, 6, shaped)
    elif d == 7:
        sum_runs_of(columns, job, runs, query, row, 7, shaped)
    else:
        sum_runs_of(columns, job, runs, query, row, 8, shaped)


cdef void sum_shaped_runs(
    const vec* columns, SmoothJob* job, Runs* runs, const double* query, Size row
) noexcept nogil:
    """A function of its own: in one with the plain loops, it made those slower."""
    sum_runs_as(columns, job, runs, query, row, True)


cdef void sum_runs(
    const vec* columns, SmoothJob* job, Runs* runs, const double* query, Size row
) noexcept nogil:
    if runs.sources.shapes:
        sum_shaped_runs(columns, job, runs, query, row)
    else:
        sum_runs_as(columns, job, runs, query, row, False)


cdef int keep_float_columns(KDTree sources) except -1:
    """Only for steps, where rounding by 1e-5 of a bandwidth does no harm."""
    cdef Points* tree = &sources.tree
    cdef Size i, k, stride = tree.column_stride
    if (
        tree.float_columns or tree.nodes[0].radius > 300 or tree.n > 1 << 24
        or sources.lightest < 0.5 or sources.heaviest > 1e9
    ):
        return 0
    cdef float* columns = <float*>sources.own((tree.d + 1) * stride // 2)
    memset(columns + (tree.d + 1) * stride, 0, 8 * SLACK)
    for k in range(tree.d + 1):
        for i in range(k * stride, (k + 1) * stride):
            columns[i] = <float>(tree.columns[i] - (tree.centres[k] if k < tree.d else 0))
    tree.float_columns = columns
    return 0


cdef bint fills_a_panel(Walk* walk, Size number) noexcept nogil:
    """Whether enough of a node's queries lie close together."""
    cdef Node* node = walk.queries.nodes + number
    if node.end - node.start < LEAST_PANEL_QUERIES:
        return False
    return node.radius <= walk.tight_radius or (
        node.child != 0 and (fills_a_panel(walk, node.child) or fills_a_panel(walk, node.child + 1))
    )


cdef Plan sum_isolated(Walk* walk, Size number, Worker* worker) noexcept nogil:
    """Finish a node's queries one by one, if that is cheaper than a panel."""
    cdef SmoothJob* job = <SmoothJob*>walk
    cdef Node* node = walk.queries.nodes + number
    cdef Size i, row, d = walk.sources.d, count = node.end - node.start
    if count > walk.group_size:
        return UNDECIDED
    cdef Runs runs = new_runs(walk.sources, NULL)
    if job.tolerance >= STEP_TOLERANCE and not job.power:
        # A step needs no strict bound, so each node may drop a fixed share of the tolerance.
        runs.log_heavy = log(walk.sources.sums[d] / NODES_AT_THE_REACH)
    runs.edges = <int64_t*>reserve(worker, FOR_TILE, 8 * (walk.sources.n_nodes + 2))
    if runs.edges == NULL:
        return FINISHED
    cdef const double* rows = walk.queries.rows + node.start * (d + 1)
    cdef double[MOST_GROUP_SIZE] reaches
    cdef double log_floor, own, shared, lanes
    cdef bint in_floats = job.tolerance >= STEP_TOLERANCE and walk.sources.float_columns != NULL
    for i in range(count):
        reaches[i] = 1 + 2 * MARGIN
        if not job.power:
            log_floor = rows[i * (d + 1) + d]
            if not job.has_floors:
                log_floor = probe(walk.sources, rows + i * (d + 1), 0).log_sum
            if log_floor < LEAST_UNSCALED_LOG_SUM + log_below(max(job.heaviest, 1.0)):
                return UNDECIDED
            in_floats &= log_floor > LEAST_FLOAT_LOG_SUM
            reaches[i] = gaussian_reach(job, walk.sources.sums[d], log_floor)
        if i == 0 and count > 2:
            own = find_runs(&runs, rows, reaches[0])
            shared = find_runs(&runs, walk.queries.centres + number * d, reaches[0] + node.radius)
            lanes = vectors_for(count, LANES_F) * LANES_F
            shared *= panel_cost(lanes, d, job.order, floats_suffice(job, node.radius, 0))
            if count >= LEAST_EXPANDED and own * d > CACHED_VALUES:
                shared *= UNCACHED_PANEL_SHARE
            own = isolated_cost(own, d, job.order, in_floats)
            if count * own > shared and node.radius <= walk.largest_radius:
                return TOGETHER
            if node.radius > walk.tight_radius and count > 32 and fills_a_panel(walk, number):
                return SPLIT
    # Queries that nearly coincide share one search.
    cdef double covered = 0, close = 0.15 if job.power else 0.5
    cdef const double* query
    for i in range(count):
        query, row = rows + i * (d + 1), walk.queries.origins[node.start + i]
        if i == 0 or sqrt(distance2(query, runs.centre, d)) + reaches[i] > covered:
            covered = reaches[i]
            if i + 1 < count and distance2(query, query + d + 1, d) < close * close:
                covered += close
            find_runs(&runs, query, covered)
        if runs.size > 10000 and stopped(worker):
            break
        if in_floats:
            sum_runs(<vf*>walk.sources.float_columns, job, &runs, query, row)
        else:
            sum_runs(<vd*>walk.sources.columns, job, &runs, query, row)
    return FINISHED
