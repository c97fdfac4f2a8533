# A Gaussian sum and its derivatives near one place, from a copy of the rows within a radius of it.
#
# Sums are rescaled by the nearest row's kernel, so they hold far out in the tails. The copy's sum
# is a lower bound on the whole, so it shows whether the copy reaches far enough; if not, the rows
# are copied again around the query.
# Requires: base, spatial/kdtree, spatial/boxes, spatial/probe, sums/kernels

cdef enum:
    MOST_SADDLE_FEATURES = 32  # the second moments, one vector each, are kept on the stack
    MOST_SECOND_MOMENTS = 16 * 33  # the lower triangle at that size

cdef double SEARCH_TOLERANCE = 3e-3  # the share that a sum may drop if its value is not reported

cdef struct LocalSum:
    Runs search
    double* columns  # (d + 2, stride): the rows, their weights, and room for squared distances
    Size d, n, stride, most_rows
    double centre[MOST_SADDLE_FEATURES]
    double radius, heaviest
    double log_excess  # log of all the mass, over the share that a reported sum may drop
    double log_rough_excess  # the same for a search
    bint rough  # whether exponentials may be off by 2e-7
    bint sparse  # whether the last wide copy cost more to find than to sum
    bint crowded  # a copy found no room, and nothing since then is valid
    # At the last query. The Hessian of the log is the covariance, less the identity.
    double log_sum, scatter
    double shift[MOST_SADDLE_FEATURES]
    double covariance[MOST_SADDLE_FEATURES * MOST_SADDLE_FEATURES]


cdef int prepare_sums(LocalSum* local, KDTree sources, double dropped, Size most_rows) except -1:
    """An empty copy, for each task to start from. `dropped` is the share of a reported sum."""
    cdef Points* tree = &sources.tree
    if tree.d > MOST_SADDLE_FEATURES or tree.shapes or not tree.sums or most_rows < 1:
        raise ValueError("These sources have no local sums.")
    sources.keep_columns()
    keep_boxes(sources)
    memset(local, 0, sizeof(LocalSum))
    local.search, local.d = new_runs(tree, NULL), tree.d
    local.most_rows = min(most_rows, tree.n)
    local.stride = padded_stride(local.most_rows + SLACK)
    local.heaviest, local.rough = sources.heaviest, dropped >= 1e-5
    local.log_excess = log(tree.sums[tree.d]) - log(dropped)
    return 0


cdef bint find_room(LocalSum* local, Worker* worker) noexcept nogil:
    cdef Size size = (local.d + 2) * local.stride
    local.columns = <double*>reserve(
        worker, FOR_TILE, 8 * (size + local.search.sources.n_nodes + 2)
    )
    if local.columns:
        local.search.edges = <int64_t*>local.columns + size
    return local.columns != NULL


cdef inline Size copy_within(LocalSum* local, Size d) noexcept nogil:
    """Copy the rows of the runs that lie within the radius, until they are too many."""
    cdef Runs* runs = &local.search
    cdef const double* columns = runs.sources.columns
    cdef double* own = local.columns
    cdef Size i, k, edge, end, count = 0, most = local.most_rows
    cdef Size stride = runs.sources.column_stride, own_stride = local.stride
    cdef vd radius2 = splat_d(runs.reach2)
    cdef unsigned inside
    for edge in range(0, runs.n_edges, 2):
        i, end = runs.edges[edge], runs.edges[edge + 1]
        while i < end and count <= most:
            inside = le_d(column_distance2(columns + i, stride, runs.centre, d), radius2)
            inside &= first_bits(end - i)
            if inside:
                for k in range(d + 1):
                    store(
                        own + k * own_stride + count,
                        pack_lanes(inside, load(columns + k * stride + i)),
                    )
                count += count_lanes(inside)
            i += LANES_D
    return count


cdef void copy_around(LocalSum* local, const double* point, double radius) noexcept nogil:
    cdef Size k, count, d = local.d
    memcpy(&local.centre[0], point, 8 * d)
    find_runs(&local.search, point, radius)
    if d == 2:
        count = copy_within(local, 2)
    elif d == 3:
        count = copy_within(local, 3)
    elif d == 5:
        count = copy_within(local, 5)
    else:
        count = copy_within(local, d)
    local.crowded |= count > local.most_rows
    local.n, local.radius = 0 if local.crowded else count, radius
    for k in range(d + 1):  # the last vector is filled with weightless copies of the first row
        store(
            local.columns + k * local.stride + local.n,
            splat_d(local.columns[k * local.stride] if k < d else 0),
        )


cdef inline double reach_of_sum(double log_excess, double log_floor) noexcept nogil:
    return sqrt(2 * max(log_excess - log_floor, 0.0)) * (1 + MARGIN)


cdef inline void sum_copy_in(
    LocalSum* local, const double* point, Size d, bint curved
) noexcept nogil:
    cdef vd[MOST_SADDLE_FEATURES] gap, first
    cdef vd[MOST_SECOND_MOMENTS] second
    cdef vd gap2, term, moment, least = splat_d(INFINITY), total = splat_d(0), scatter = total
    cdef const double* columns = local.columns
    cdef Size i = 0, j, k, n = local.n, stride = local.stride
    cdef double* gaps2 = local.columns + (d + 1) * stride
    cdef bint rough = local.rough
    while i < n:
        gap2 = column_distance2(columns + i, stride, point, d)
        store(gaps2 + i, gap2)
        least, i = min_d(least, gap2), i + LANES_D
    cdef double nearest = INFINITY
    for k in range(LANES_D):
        nearest = min(nearest, get(&least, k))
    for k in range(d):
        first[k] = total
    for k in range(d * (d + 1) // 2 if curved else 0):
        second[k] = total
    i = 0
    while i < n:
        gap2 = load(gaps2 + i)
        term = power_of_two((gap2 - splat_d(nearest)) * splat_d(TO_BASE_TWO), rough)
        term = term * load(columns + d * stride + i)
        total, scatter = total + term, fma_d(term, gap2, scatter)
        for k in range(d):
            gap[k] = load(columns + k * stride + i) - splat_d(point[k])
            moment = term * gap[k]
            first[k] = first[k] + moment
            for j in range(k + 1 if curved else 0):
                second[k * (k + 1) // 2 + j] = fma_d(moment, gap[j], second[k * (k + 1) // 2 + j])
        i += LANES_D
    cdef double mass = sum_lanes(total), inverse = 1 / mass
    local.log_sum, local.scatter = log(mass) - nearest / 2, sum_lanes(scatter) * inverse
    for k in range(d):
        local.shift[k] = sum_lanes(first[k]) * inverse
        for j in range(k + 1 if curved else 0):
            local.covariance[k * d + j] = local.covariance[j * d + k] = (
                sum_lanes(second[k * (k + 1) // 2 + j]) * inverse - local.shift[k] * local.shift[j]
            )


cdef inline void sum_copy_as(LocalSum* local, const double* point, bint curved) noexcept nogil:
    if local.d == 2:
        sum_copy_in(local, point, 2, curved)
    elif local.d == 3:
        sum_copy_in(local, point, 3, curved)
    elif local.d == 4:
        sum_copy_in(local, point, 4, curved)
    elif local.d == 5:
        sum_copy_in(local, point, 5, curved)
    else:
        sum_copy_in(local, point, local.d, curved)


cdef void sum_copy(LocalSum* local, const double* point, bint curved) noexcept nogil:
    if curved:
        sum_copy_as(local, point, True)
    else:
        sum_copy_as(local, point, False)


cdef inline double rough_excess(LocalSum* local, Size n_rows) noexcept nogil:
    """A search takes the rows just beyond a copy to be about as many as those in it."""
    return min(log_below(n_rows * local.heaviest / SEARCH_TOLERANCE), local.log_excess)


cdef void copy_for(
    LocalSum* local, const double* point, double log_floor, double travel, bint reported
) noexcept nogil:
    """A narrow copy serves a search. A wide one also serves reported sums, and climbs this long."""
    cdef double radius = reach_of_sum(rough_excess(local, max(local.n, USUAL_ROWS)), log_floor)
    if reported or local.sparse:
        travel += reach_of_sum(rough_excess(local, USUAL_ROWS), 0) if travel else 0
        radius = reach_of_sum(local.log_excess, log_floor)
        copy_around(local, point, max(radius + SADDLE_MARGIN, travel))
        local.sparse = SPARSE_COPY * local.n < local.search.size
    else:
        copy_around(local, point, radius + SADDLE_MARGIN)
    local.log_rough_excess = rough_excess(local, local.n + 1)


cdef bint complete_sum(
    LocalSum* local, const double* point, bint curved, bint reported
) noexcept nogil:
    """After `sum_copy`, copy and sum again if rows are missing. False if they are too many."""
    cdef double log_excess = local.log_excess if reported else local.log_rough_excess
    cdef double room = local.radius - sqrt(ordered_distance2(point, &local.centre[0], local.d))
    if local.crowded:
        return False
    if room > 0 and room * room >= 2 * (log_excess - local.log_sum):
        return True
    cdef double log_floor = local.log_sum
    if not log_floor > -2:
        log_floor = max(log_floor, probe(local.search.sources, point, 0).log_sum)
    copy_for(local, point, log_floor, 0, reported)
    sum_copy(local, point, curved)
    local.crowded |= not local.log_sum > -INFINITY
    return not local.crowded


cdef inline bint sum_at(
    LocalSum* local, const double* point, bint curved, bint reported
) noexcept nogil:
    """Sum at a point that has SLACK, with the covariance if `curved`. False if it is crowded."""
    sum_copy(local, point, curved)
    return complete_sum(local, point, curved, reported)
