# Gaussian steps on a copy of the rows around a climb, as with Verlet's lists.
#
# The copy reaches a margin farther than a step needs, so it serves until the climb has moved that
# far, and then the next climb if that is close. What a step needs follows from the mass just
# beyond the copy, which is measured as the rows are chosen.
# Requires: base, spatial/kdtree, spatial/boxes, sums/kernels

cdef double USUAL_RIM_SHARE = 0.05  # of the mass searched; a first guess at the rim mass
cdef double RIM_SLACK = 0.0065  # see `choose_rows`

cdef struct Neighbourhood:
    Points rows  # only its columns, which in float32 are about the centre
    Runs search
    double centre[MOST_ISOLATED_FEATURES + SLACK]
    int64_t* chosen  # for each vector of sources with some of them: its start, then 16 bits
    Size n_chosen, most_rows
    double radius  # -1 if there is no copy
    double rim_mass  # that, on the rim, would add as much as the rows left out
    double log_excess  # the log of that, over the share that may be dropped
    double dropped, heaviest  # that share; the greatest weight
    bint precise


cdef bint open_neighbourhood(Neighbourhood* near, Worker* worker) noexcept nogil:
    """Give it the worker's memory. Return whether there was any."""
    cdef Points* sources = near.search.sources
    cdef Size d = sources.d, stride = (near.most_rows // 32 + 2) * 32 + 16
    near.rows.columns = <double*>reserve(
        worker, FOR_TILE, 8 * ((d + 2) * stride + sources.n_nodes + 2)
    )
    if near.rows.columns == NULL:
        return False
    near.rows.d, near.rows.column_stride, near.rows.centres = d, stride, &near.centre[0]
    near.chosen, near.radius = <int64_t*>near.rows.columns + (d + 1) * stride, -1
    near.search = new_runs(sources, near.chosen + stride)
    if not near.precise:
        near.search.log_heavy = log(sources.sums[d] / NODES_AT_THE_REACH)
    return True


cdef inline void choose_rows(const vec* columns, Neighbourhood* near, Size d) noexcept nogil:
    """Mark the rows of the runs that lie within the radius R, and weigh the others.

    One at a distance r weighs w exp(-u / 2), where u = r^2 - R^2. That is at most
    w ((1 - u / 12)+^4 + RIM_SLACK).
    """
    cdef Points* sources = near.search.sources
    cdef Size i, k, edge, end, n_chosen = 0, count = 0, stride = sources.column_stride
    cdef int64_t* chosen = near.chosen
    cdef vec[MOST_ISOLATED_FEATURES] centre
    cdef vec gap, gap2, share, radius2 = constant(columns, near.radius * near.radius)
    cdef vec zero = constant(columns, 0), edge2 = radius2 + constant(columns, 12), rim = zero
    cdef unsigned inside
    for k in range(d):
        centre[k] = constant(columns, near.centre[k] - (sources.centres[k] if vec is vf else 0))
    for edge in range(0, near.search.n_edges, 2):
        i, end = near.search.edges[edge], near.search.edges[edge + 1]
        while i < end and n_chosen <= near.most_rows:
            for k in range(d):
                gap = skip(columns, k * stride + i)[0] - centre[k]
                gap2 = multiply_add(gap, gap, gap2) if k else gap * gap
            if vec is vf:
                inside = le_f(gap2, radius2)
            else:
                inside = le_d(gap2, radius2)
            share = edge2 - lower(gap2, edge2)
            share = share * share
            gap = if_le(gap2, radius2, zero, skip(columns, d * stride + i)[0])
            rim = multiply_add(gap * share, share, rim)
            inside &= (1u << min(end - i, lanes_of(columns))) - 1
            chosen[n_chosen] = i << 16 | inside
            n_chosen, i = n_chosen + (inside != 0), i + lanes_of(columns)
    for i in range(n_chosen):
        count += count_bits(chosen[i] & 0xffff)
    near.n_chosen, near.rows.n = n_chosen, count
    near.rim_mass = total_of(rim) / 12.0 ** 4 + RIM_SLACK * near.search.size * near.heaviest


cdef inline bint copy_rows_from(
    const vec* columns, Neighbourhood* near, Size d, bint precise
) noexcept nogil:
    cdef Points* sources = near.search.sources
    cdef const int64_t* chosen = near.chosen
    cdef double* own = near.rows.columns
    cdef Size i, k, at, start, count = 0
    cdef Size stride = sources.column_stride, own_stride = near.rows.column_stride
    cdef vec[MOST_ISOLATED_FEATURES] centre
    cdef vec values
    cdef unsigned lanes
    choose_rows(columns, near, d)
    if not 0 < near.rows.n <= near.most_rows:
        return False
    for k in range(d):
        centre[k] = constant(columns, near.centre[k] - (sources.centres[k] if vec is vf else 0))
    for i in range(near.n_chosen):
        start, lanes = chosen[i] >> 16, chosen[i] & 0xffff
        for k in range(d + 1):
            at, values = k * own_stride + count, skip(columns, k * stride + start)[0]
            values = values - centre[k] if k < d else values
            if vec is vf:
                skip(<vf*>own, at)[0] = pack_lanes_f(lanes, values)
            elif precise:
                store(own + at, pack_lanes(lanes, values))
            else:
                store_as_floats(<float*>own + at, pack_lanes(lanes, values))
        count += count_bits(lanes)
    for k in range(d + 1):  # a sum's last vector reads past the end
        if precise:
            store(own + k * own_stride + count, splat_d(0))
        else:
            skip(<vf*>own, k * own_stride + count)[0] = splat_f(0)
    return True


cdef inline bint copy_rows_of(Neighbourhood* near, Size d) noexcept nogil:
    cdef Points* sources = near.search.sources
    if sources.float_columns and not near.precise:
        return copy_rows_from(<vf*>sources.float_columns, near, d, False)
    return copy_rows_from(<vd*>sources.columns, near, d, near.precise)


cdef bint copy_rows(Neighbourhood* near) noexcept nogil:
    """Copy the rows of the runs that lie within the radius. Return whether they found room."""
    cdef Size d = near.rows.d
    if d == 2:
        return copy_rows_of(near, 2)
    if d == 3:
        return copy_rows_of(near, 3)
    if d == 4:
        return copy_rows_of(near, 4)
    return copy_rows_of(near, 5) if d == 5 else copy_rows_of(near, d)


cdef inline double reach_for(Neighbourhood* near, double mass, double log_floor) noexcept nogil:
    """The distance beyond which this mass may be dropped."""
    return sqrt(2 * max(log(mass / near.dropped) - log_floor, 0.0))


cdef inline bint covers(Neighbourhood* near, const double* point, double log_floor) noexcept nogil:
    """Whether the copy has the rows that matter at the point, where the sum is above the floor."""
    cdef double room = near.radius - sqrt(distance2(point, &near.centre[0], near.rows.d))
    return room > 0 and room * room >= 2 * (near.log_excess - log_floor)


cdef bint gather(Neighbourhood* near, const double* point, double log_floor) noexcept nogil:
    """Make the copy cover the point. Return whether its rows found room."""
    cdef double margin = POLISH_MARGIN if near.precise else CLIMB_MARGIN
    cdef double total = near.search.sources.sums[near.rows.d]
    cdef double share, reach = reach_for(near, total, log_floor)
    memcpy(&near.centre[0], point, 8 * near.rows.d)
    # Each node may drop its own share, and few of them lie in the direction of the climb.
    find_runs(&near.search, &near.centre[0], reach + (margin if near.precise else margin / 2))
    cdef double mass = (near.search.size + 1) * near.heaviest
    if near.search.size <= SEARCHED_PER_KEPT * near.most_rows:
        for share in (1.0 if near.precise else USUAL_RIM_SHARE, 1.0):
            near.radius = min(reach_for(near, share * mass, log_floor), reach) + margin
            if not copy_rows(near):
                break
            near.log_excess = log(min(near.rim_mass, total) / near.dropped)
            if share == 1 or covers(near, point, log_floor):
                return True
    near.radius = -1
    return False


cdef inline double step_in(
    const vec* columns, Neighbourhood* near, const double* point, double* shift, double* jacobian,
    double* rate_bound, Size d,
) noexcept nogil:
    """A block at a time, in stages: together they are too long a chain for a core to overlap."""
    cdef vec[MOST_ISOLATED_FEATURES] query, first
    cdef vec[MOST_ISOLATED_FEATURES][MOST_ISOLATED_FEATURES] second
    cdef vec[BLOCK] gaps2, factors
    cdef vec gap, gap2, term, scale = constant(columns, TO_BASE_TWO)
    cdef vec total = constant(columns, 0), scatter = total
    cdef Size i, j, k, size, stride = near.rows.column_stride // lanes_of(columns)
    cdef Size left = vectors_for(near.rows.n, lanes_of(columns))
    for k in range(d):
        query[k], first[k] = constant(columns, point[k] - near.centre[k]), total
        for j in range(k + 1):
            second[k][j] = total
    while left:
        size = min(left, <Size>BLOCK)
        for i in range(size):
            for k in range(d):
                gap = columns[k * stride + i] - query[k]
                gap2 = multiply_add(gap, gap, gap2) if k else gap * gap
            gaps2[i] = gap2 * scale
        for i in range(size):
            factors[i] = power_of_two(gaps2[i], False)
        for i in range(size):
            term = factors[i] = factors[i] * columns[d * stride + i]
            total, scatter = total + term, multiply_add(term, gaps2[i], scatter)
            for k in range(d):
                first[k] = multiply_add(term, columns[k * stride + i], first[k])
        for i in range(size if jacobian else 0):
            for k in range(d):
                term = factors[i] * columns[k * stride + i]
                for j in range(k + 1):
                    second[k][j] = multiply_add(term, columns[j * stride + i], second[k][j])
        columns, left = columns + size, left - size
    cdef double[MOST_ISOLATED_FEATURES] mean
    cdef double mass = total_of(total), inverse = 1 / mass
    rate_bound[0] = total_of(scatter) * inverse / TO_BASE_TWO
    for k in range(d):
        mean[k] = total_of(first[k]) * inverse
        shift[k] = mean[k] - (point[k] - near.centre[k])
    for k in range(d if jacobian else 0):
        for j in range(k + 1):
            jacobian[k * d + j] = total_of(second[k][j]) * inverse - mean[k] * mean[j] - (j == k)
            jacobian[j * d + k] = jacobian[k * d + j]
    return mass


cdef double step_on_copy(
    const vec* columns, Neighbourhood* near, const double* point, double* shift, double* jacobian,
    double* rate_bound,
) noexcept nogil:
    """Return the sum. The Jacobian of the shift is set unless it is NULL."""
    cdef Size d = near.rows.d
    if d == 1:
        return step_in(columns, near, point, shift, jacobian, rate_bound, 1)
    if d == 2:
        return step_in(columns, near, point, shift, jacobian, rate_bound, 2)
    if d == 3:
        return step_in(columns, near, point, shift, jacobian, rate_bound, 3)
    if d == 4:
        return step_in(columns, near, point, shift, jacobian, rate_bound, 4)
    if d == 5:
        return step_in(columns, near, point, shift, jacobian, rate_bound, 5)
    if d == 6:
        return step_in(columns, near, point, shift, jacobian, rate_bound, 6)
    if d == 7:
        return step_in(columns, near, point, shift, jacobian, rate_bound, 7)
    return step_in(columns, near, point, shift, jacobian, rate_bound, 8)
