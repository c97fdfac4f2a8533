# The radius of the smallest ball around each query that holds a given weight.
#
# That radius is 1-Lipschitz in the query. So once it is known at the centre of a group of radius
# s, only the sources within 2 s of it can decide it for the group.

cdef struct RankJob:
    Walk walk
    double weight
    double* radii


cdef inline Size keep_between(
    const double* values, const double* weights, Size count, double low, double high,
    double* kept_values, double* kept_weights, double* wanted,
) noexcept nogil:
    """Keep the values in (low, high], and take the weight of the lower ones off `wanted`."""
    cdef Size i = 0, n_kept = 0
    cdef vd value, weight, below = splat_d(0)
    cdef unsigned chosen
    while i < count:
        value, weight = load(values + i), keep_lanes(first_bits(count - i), load(weights + i))
        below = below + if_le_d(value, splat_d(low), weight, splat_d(0))
        chosen = between_d(splat_d(low), value, splat_d(high)) & first_bits(count - i)
        compress(kept_values + n_kept, chosen, value)
        compress(kept_weights + n_kept, chosen, weight)
        n_kept += count_lanes(chosen)
        i += LANES_D
    wanted[0] -= sum_lanes(below)
    return n_kept


cdef inline double weight_up_to(
    const double* values, const double* weights, Size count, double low, double high,
    double* up_to_high,
) noexcept nogil:
    cdef Size i = 0
    cdef vd value, weight, zero = splat_d(0), lower_sum = zero, upper_sum = zero
    while i < count:
        value, weight = load(values + i), keep_lanes(first_bits(count - i), load(weights + i))
        lower_sum = lower_sum + if_le_d(value, splat_d(low), weight, zero)
        upper_sum = upper_sum + if_le_d(value, splat_d(high), weight, zero)
        i += LANES_D
    up_to_high[0] = sum_lanes(upper_sum)
    return sum_lanes(lower_sum)


cdef double select_by_weight(
    const double* values, const double* weights, double* room, Size count, double wanted,
    double low, double high,
) noexcept nogil:
    """The least value at which the weight so far reaches `wanted`. It likely is in (low, high].

    `room` holds twice `count` and SLACK.
    """
    cdef double a, b, c, below, up_to, left, pivot = 0
    cdef double* kept_weights = room + count + SLACK
    cdef Size before
    cdef bint at_pivot = False
    while count:
        if not low < high:
            a, b, c = values[count // 6], values[count // 2], values[count * 5 // 6]
            pivot = max(min(a, b), min(max(a, b), c))
            low, high, at_pivot = nextafter(pivot, -1), pivot, True
        below = weight_up_to(values, weights, count, low, high, &up_to)
        if below >= wanted:
            low, high = -1, low
        elif up_to < wanted:
            low, high = high, INFINITY
        elif at_pivot:
            break
        before, left = count, wanted
        count = keep_between(values, weights, count, low, high, room, kept_weights, &left)
        if count or at_pivot:
            values, weights, wanted = room, kept_weights, left
        else:
            count = before  # rounding put `wanted` past an end, and the pivots will find that end
        if count > 64 and 2 * count < before and low >= 0 and high < INFINITY and not at_pivot:
            # The values that are left are about evenly spread.
            a, b = low + (high - low) * wanted / (up_to - below), (high - low) * 1.5 / sqrt(count)
            low, high = a - b - 0.02 * (high - low), a + b + 0.02 * (high - low)
        else:
            low = high = 0
    return pivot


cdef inline void column_distances(
    Shell* shell, const double* centre, double* values, Size d
) noexcept nogil:
    cdef const double* columns = shell.columns
    cdef Size i, k, stride = shell.stride
    cdef vd gap, total
    for i in range(vectors_for(shell.n_points, LANES_D)):
        total = splat_d(0)
        for k in range(d):
            gap = load(columns + k * stride + i * LANES_D) - splat_d(centre[k])
            total = fma_d(gap, gap, total)
        store(values + i * LANES_D, total)


cdef const double* list_distances(
    Walk* walk, Shell* shell, const double* centre, double* values, double* room
) noexcept nogil:
    """Write the shell's squared distances. Return its weights, which may be put in `room`."""
    cdef const double* row
    cdef Size i, d = walk.sources.d
    if not walk.in_columns:
        for i in range(shell.n_points):
            row = walk.sources.rows + shell.points[i] * (d + 1)
            values[i], room[i] = distance2(row, centre, d), row[d]
        return room
    if d == 2:
        column_distances(shell, centre, values, 2)
    else:
        column_distances(shell, centre, values, d)
    return shell.columns + d * shell.stride


cdef inline double select_near(
    const double* values, const double* weights, double* room, Size count, double wanted,
    double guess, double doubt,
) noexcept nogil:
    """The radius that holds `wanted`, from squared distances; likely within `doubt` of `guess`."""
    cdef double low = max(guess - doubt, 0.0), high = guess + doubt
    return sqrt(select_by_weight(values, weights, room, count, wanted, low * low, high * high))


cdef Span rank_reach(Walk* walk, Size number, Shell* shell, Worker* worker) noexcept nogil:
    cdef Size d = walk.sources.d, room = shell.n_points + SLACK
    cdef double* values = <double*>reserve(worker, FOR_TILE, 24 * room)
    if values == NULL:
        return Span(-1, 0)
    cdef const double* weights = list_distances(
        walk, shell, walk.queries.centres + number * d, values, values + 2 * room
    )
    cdef double wanted = (<RankJob*>walk).weight - shell.inside[d]
    cdef double radius = select_near(
        values, weights, values + room, shell.n_points, wanted,
        (shell.span.outer + shell.span.inner) / 2, (shell.span.outer - shell.span.inner) / 5
    )
    cdef double doubt = 2 * walk.queries.nodes[number].radius + radius * MARGIN
    return Span(radius - doubt if radius > doubt else -1, radius + doubt)


cdef inline double doubt_after(Points* queries, Size row, Size first) noexcept nogil:
    """How far this query's radius is likely to lie from that of the row before."""
    cdef Size d = queries.d
    cdef const double* point = queries.rows + row * (d + 1)
    return 0 if row == first else sqrt(distance2(point, point - d - 1, d) / d)


cdef void rank_columns(Walk* walk, Size number, Shell* shell, Worker* worker) noexcept nogil:
    cdef RankJob* job = <RankJob*>walk
    cdef Points* queries = walk.queries
    cdef Node* node = queries.nodes + number
    cdef Size i, d = queries.d, room = shell.n_points + SLACK
    cdef double* values = <double*>reserve(worker, FOR_TILE, 24 * room)
    cdef const double* weights
    cdef double radius = 0
    for i in range(node.start, node.end if values else 0):
        weights = list_distances(walk, shell, queries.rows + i * (d + 1), values, NULL)
        radius = job.radii[queries.origins[i]] = select_near(
            values, weights, values + room, shell.n_points, job.weight - shell.inside[d], radius,
            doubt_after(queries, i, node.start),
        )


cdef void rank_finish(Walk* walk, Size number, Shell* shell, Worker* worker) noexcept nogil:
    cdef RankJob* job = <RankJob*>walk
    cdef Points* queries = walk.queries
    cdef Node* node = queries.nodes + number
    cdef Size d = queries.d, n = shell.n_points, lanes = PANEL * LANES_D
    cdef Size room = vectors_for(n + SLACK, lanes) * lanes
    # Sources go in the lanes here, so that each query's distances lie side by side.
    cdef Size batch = max(<Size>ROWS_AT_ONCE, min(max(4 * d, 16), 64, (1 << 22) // room // 4 * 4))
    cdef double* values = <double*>reserve(
        worker, FOR_TILE,
        8 * (room * (batch + 3) + d * lanes) + sizeof(vd) * (BLOCK + block_vectors(<vd*>NULL, d)),
    )
    if values == NULL:
        return
    cdef double* weights = values + room * batch
    cdef double* kept = weights + room
    cdef vd* panel = <vd*>(kept + 2 * room)
    cdef vd* tags = panel + d * PANEL
    cdef vd* block = tags + BLOCK
    cdef int64_t[BLOCK] chosen
    cdef Size i, at, count, first = node.start
    cdef double radius = 0
    for i in range(n):
        weights[i] = walk.sources.rows[shell.points[i] * (d + 1) + d]
    while first < node.end and not stopped(worker):
        count = min(batch, node.end - first)
        for i in range(count):
            chosen[i] = first + i
        fill_block(block, tags, queries, chosen, count, NULL)
        for at in range(vectors_for(n, lanes)):
            fill_panel(
                panel, PANEL, walk.sources.rows, shell.points + at * lanes, n - at * lanes, d + 1,
                d, NULL,
            )
            distances(
                <vd*>values + at * PANEL, room // LANES_D, panel, skip(block, 1), count, d, PANEL
            )
        for i in range(count):
            radius = job.radii[queries.origins[first + i]] = select_near(
                values + i * room, weights, kept, n, job.weight - shell.inside[d], radius,
                doubt_after(queries, first + i, node.start),
            )
        first += count


def enclosing_radii(Tree sources not None, const double[:, ::1] queries not None, double weight):
    """For each query, the least distance within which the sources weigh at least `weight`."""
    cdef RankJob job
    radii = np.empty(queries.shape[0])
    job.walk = new_walk(sources, rank_reach, rank_finish, 64)
    job.walk.needs_points = True
    use_columns(&job.walk, sources)
    if job.walk.in_columns:
        job.walk.finish = rank_columns
    job.weight, job.radii = weight, <double*>address(radii)
    run_walk(&job.walk, queries, None)
    return radii
