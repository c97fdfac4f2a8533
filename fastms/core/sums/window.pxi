# Sums over the flat window |x - q| <= radius, and the mean-shift step that they give.
#
# `ordered_distance2` decides who is in a window, and sums are in float64, so integer data gives
# exact means. With many features a float32 pass decides all but the near ties.
# Requires: base, spatial/kdtree, spatial/shells, spatial/walk, spatial/polar

cdef struct WindowJob:
    Walk walk
    double radius
    double* sums  # (m, d + 1)

cdef double[8] ONES = [1, 1, 1, 1, 1, 1, 1, 1]


cdef Span window_reach(Walk* walk, Size node, Shell* _shell, Worker* _worker) noexcept nogil:
    cdef double radius = (<WindowJob*>walk).radius, spread = walk.queries.nodes[node].radius
    return Span(radius * (1 - MARGIN) - spread, radius * (1 + MARGIN) + spread)


cdef inline void add_if_inside(
    vd* total, const vd* rows, const vd* query, vd limit, Size d
) noexcept nogil:
    """Add (w x, w) of a vector of rows (x, w), in the lanes that are in the query's window."""
    cdef vd gap, gap2, weight
    cdef Size k
    for k in range(d):
        gap = rows[k] - query[k]
        gap2 = gap2 + gap * gap if k else gap * gap
    weight = if_le_d(gap2, limit, rows[d], splat_d(0))
    for k in range(d):
        total[k] = fma_d(weight, rows[k], total[k])
    total[d] = total[d] + weight


cdef inline void add_window_rows(
    WindowJob* job, Shell* shell, Size first, int count, Size d
) noexcept nogil:
    """Finish a few queries against a shell in columns."""
    cdef vd[4][FEW_FEATURES + 1] query, total
    cdef vd[FEW_FEATURES + 1] values
    cdef vd limit = splat_d(job.radius * job.radius)
    cdef Points* queries = job.walk.queries
    cdef const double* columns = shell.columns
    cdef double* out
    cdef Size i, k, q, stride = shell.stride, n_vectors = vectors_for(shell.n_points, LANES_D)
    cdef Size first_weighed = n_vectors - 1 if job.walk.unweighted else 0
    for q in range(count):
        for k in range(d + 1):
            query[q][k], total[q][k] = splat_d(queries.rows[(first + q) * (d + 1) + k]), splat_d(0)
    for i in range(n_vectors):
        for k in range(d):
            values[k] = load(columns + k * stride + i * LANES_D)
        values[d] = load(columns + d * stride + i * LANES_D if i >= first_weighed else &ONES[0])
        for q in range(count):
            add_if_inside(&total[q][0], &values[0], &query[q][0], limit, d)
    for q in range(count):
        out = job.sums + queries.origins[first + q] * (d + 1)
        for k in range(d + 1):
            out[k] = shell.inside[k] + sum_lanes(total[q][k])


cdef inline void add_window_in(
    WindowJob* job, Shell* shell, Size first, Size end, Size d
) noexcept nogil:
    cdef int together = (4 if d <= 2 else 2) if PANEL == 4 else (2 if d <= 2 else 1)
    while end - first >= together:
        add_window_rows(job, shell, first, together, d)
        first += together
    while first < end:
        add_window_rows(job, shell, first, 1, d)
        first += 1


cdef inline bint is_polar_window(Node* group, double size, double radius) noexcept nogil:
    """Whether a polar grid suits a group whose shell has `size` rows; see `suits_polar`."""
    return (
        0 < 3.01 * group.radius <= radius and size < 1 << 30
        and polar_pays(group.end - group.start, size)
    )


cdef bint takes_polar_window(Walk* walk, Node* group, Shell* parent) noexcept nogil:
    """Whether that also beats a split. A shell's size goes with its thickness."""
    cdef double size = parent.size * 2 * group.radius / (parent.span.outer - parent.span.inner)
    cdef double count = group.end - group.start
    return (
        is_polar_window(group, size / 2, (<WindowJob*>walk).radius)
        and count * count <= POLAR_WINDOW_SPLIT * size
    )


cdef inline void add_window_polar(
    WindowJob* job, Shell* shell, Size number, bint unweighted, Worker* worker
) noexcept nogil:
    """In the plane, a query tests only the rows next to its rim."""
    cdef Points* queries = job.walk.queries
    cdef Polar polar
    cdef Rim rim
    cdef Size n_sectors = sectors_for(2.5 * shell.n_points)
    if not sort_shell(
        &polar, shell, queries.centres + 2 * number, n_sectors, 4, unweighted, worker
    ):
        return
    cdef const double* columns = polar.columns
    cdef const uint32_t* vectors = polar.vectors
    cdef const double* query
    cdef double* out
    cdef vd[3] point, values, total
    cdef vd limit = splat_d(job.radius * job.radius)
    cdef Size i, k, row, stride = polar.stride
    for row in range(queries.nodes[number].start, queries.nodes[number].end):
        query, out = queries.rows + 3 * row, job.sums + 3 * queries.origins[row]
        prefetch(out)
        find_rim(&rim, &polar, query, job.radius, job.radius, 4)
        for k in range(3):
            point[k], total[k] = splat_d(query[k]), splat_d(0)
        for i in range(rim.n_vectors):
            for k in range(3):
                values[k] = load(columns + k * stride + <Size>vectors[i] * LANES_D)
            if unweighted:
                values[2] = splat_d(1)
            add_if_inside(&total[0], &values[0], &point[0], limit, 2)
        for k in range(3):
            out[k] = shell.inside[k] + rim.inside[(k + 1) % 3] + sum_lanes(total[k])
    release(worker, polar.columns)


cdef void add_hits_densely(
    double* totals, const uint64_t* hits, const int64_t* chosen, Size count, Points* sources,
    Size n_lanes, vd* scratch,
) noexcept nogil:
    """Add each source to the lanes whose windows hold it. `totals` has d + 1 columns a panel."""
    cdef Size i, v, at, d = sources.d
    cdef vd* factors = scratch
    cdef vd* weights = factors + BLOCK * PANEL
    cdef vd* part = weights + BLOCK
    cdef vd* block = part + (d + 1) * PANEL
    cdef unsigned bits
    fill_block(block, weights, sources.rows, chosen, count, d, NULL)
    for at in range(vectors_for(n_lanes, PANEL * LANES_D)):
        for i in range(count):
            for v in range(PANEL):
                bits = hits[i] >> ((at * PANEL + v) * LANES_D) & ALL_LANES
                factors[i * PANEL + v] = keep_lanes(bits, broadcast(weights, i))
        products(part, factors, block, count, d + 1, d + 1, PANEL)
        for i in range((d + 1) * PANEL):
            store(totals, load(totals) + part[i])
            totals += LANES_D


cdef inline uint64_t lanes_within(const vf* gaps2, int width, vf limit) noexcept nogil:
    """A bit for each lane of a whole panel. A narrower one repeats its last vector."""
    cdef uint64_t lanes = 0
    cdef int v
    for v in range(PANEL):
        lanes |= <uint64_t>le_f(gaps2[min(v, width - 1)], limit) << (v * LANES_F)
    return lanes


cdef inline Size list_near(
    int64_t* near, const vf* gaps2, Size count, int width, vf limit
) noexcept nogil:
    """List the rows that are within the limit for some lane, and return how many they are."""
    cdef Size i, n_near = 0
    cdef int v
    cdef vf least
    for i in range(count):
        least = limit + limit
        for v in range(PANEL):  # in this order, a lane that is NaN hides no other
            least = lower(gaps2[i * width + min(v, width - 1)], least)
        near[n_near] = i
        n_near += le_f(least, limit) != 0
    return n_near


cdef void add_window_screened(
    WindowJob* job, Shell* shell, Size number, Size first, Size count, Worker* worker
) noexcept nogil:
    """Add the shell to queries of one node, whose sums already hold the inside."""
    cdef Points* sources = job.walk.sources
    cdef Points* queries = job.walk.queries
    cdef Size d = sources.d, lanes = PANEL * LANES_F, n_vectors = vectors_for(count, LANES_F)
    cdef Size n_totals = vectors_for(count, lanes) * lanes * (d + 1)
    cdef Size n_held = n_vectors * (d + 1) + BLOCK * (PANEL + 2) + block_vectors(<vf*>NULL, d)
    cdef Size n_dense = BLOCK * (PANEL + 1) + (d + 1) * PANEL + block_vectors(<vd*>NULL, d)
    n_held += n_held % 2
    cdef vf* panels = <vf*>reserve(
        worker, FOR_TILE, sizeof(vf) * n_held + 8 * n_totals + sizeof(vd) * n_dense
    )
    if panels == NULL:
        return
    cdef vf* gaps = panels + n_vectors * (d + 1)
    cdef vf* weights = gaps + BLOCK * PANEL
    cdef vf* norms = weights + BLOCK
    cdef vf* block = norms + BLOCK
    cdef const double* centre = queries.centres + number * d
    cdef const double* rows = queries.rows + first * (d + 1)
    cdef const double* source
    cdef Size i, j, v, lane, at, size, start = 0, n_hit, n_pairs
    cdef double* out
    cdef double* totals = <double*>(panels + n_held)
    memset(totals, 0, 8 * n_totals)
    cdef int width
    cdef uint64_t sure, possible, present
    cdef uint64_t[BLOCK] hits
    cdef int64_t[BLOCK] chosen, near

    # Rounding moves a point by 6e-8 of its distance from the centre, and each addition rounds.
    cdef double limit2 = job.radius * job.radius
    cdef double error = 2e-7 * (job.radius + 2 * queries.nodes[number].radius)
    cdef double least = max(job.radius - error, 0), most = job.radius + error
    # In `inner_products` each rounds a larger total, which leaves a wide group too many ties.
    cdef double rounding = 1.3e-7 * (d + 4) * (job.radius + 2 * queries.nodes[number].radius) ** 2
    cdef bint expanded = count >= LEAST_EXPANDED and rounding < 1e-3 * limit2
    if not expanded:
        rounding = 7e-8 * (d + 4) * most * most
    cdef vf sure_limit = splat_f(least * least - rounding - 1e-36)
    cdef vf possible_limit = splat_f(most * most + rounding + 1e-36)
    cdef vf* panel

    for at in range(vectors_for(count, lanes)):
        size = min(lanes, count - at * lanes)
        panel, width = panels + at * PANEL * (d + 1), vectors_for(size, LANES_F)
        fill_panel(panel, width, rows + at * lanes * (d + 1), NULL, size, d + 1, d, centre)
        if expanded:
            expand_panel(panel, panel, d, width, 1)
    while start < shell.n_points and not stopped(worker):
        size = min(<Size>BLOCK, shell.n_points - start)
        fill_block(block, weights, sources.rows, shell.points + start, size, d, centre)
        if expanded:
            fill_norms(norms, skip(block, 1), size, d, 1)
        for at in range(vectors_for(count, lanes)):
            panel, width = panels + at * PANEL * (d + 1), min(PANEL, n_vectors - at * PANEL)
            present = ~(<uint64_t>0) >> (64 - min(lanes, count - at * lanes))
            if expanded:
                inner_products(gaps, panel, skip(block, 1), norms, size, d, width)
            else:
                distances(gaps, width, panel, skip(block, 1), size, d, width)
            n_hit = n_pairs = 0
            for j in range(list_near(near, gaps, size, width, possible_limit)):
                i = near[j]
                sure = lanes_within(gaps + i * width, width, sure_limit)
                possible = lanes_within(gaps + i * width, width, possible_limit)
                chosen[n_hit], possible = shell.points[start + i], (possible ^ sure) & present
                while possible:
                    lane, source = lowest_bit(possible), sources.rows + chosen[n_hit] * (d + 1)
                    possible &= possible - 1
                    if ordered_distance2(rows + (at * lanes + lane) * (d + 1), source, d) <= limit2:
                        sure |= <uint64_t>1 << lane
                hits[n_hit] = sure & present
                n_pairs += count_bits(sure & present)
                n_hit += (sure & present) != 0
            if n_hit and dense_sum_pays(n_pairs, n_hit * width * LANES_F, d):
                add_hits_densely(
                    totals + at * lanes * (d + 1), hits, chosen, n_hit, sources, width * LANES_F,
                    <vd*>(totals + n_totals),
                )
                continue
            for i in range(n_hit):
                source = sources.rows + chosen[i] * (d + 1)
                while hits[i]:
                    v = first + at * lanes + lowest_bit(hits[i])
                    hits[i] &= hits[i] - 1
                    add_weighted(job.sums + queries.origins[v] * (d + 1), source, d)
        start += BLOCK
    lanes = PANEL * LANES_D
    for i in range(count):
        out = job.sums + queries.origins[first + i] * (d + 1)
        source = totals + i // lanes * lanes * (d + 1) + i % lanes
        out[d] += source[0]
        for v in range(d):
            out[v] += source[(v + 1) * lanes]


cdef void window_finish(Walk* walk, Size number, Shell* shell, Worker* worker) noexcept nogil:
    cdef WindowJob* job = <WindowJob*>walk
    cdef Node* node = walk.queries.nodes + number
    cdef Size i, d = walk.sources.d
    if shell.n_points == 0 or d > FEW_FEATURES:
        for i in range(node.start, node.end):
            memcpy(job.sums + walk.queries.origins[i] * (d + 1), shell.inside, 8 * (d + 1))
        if shell.n_points:
            add_window_screened(job, shell, number, node.start, node.end - node.start, worker)
    elif d == 1:
        add_window_in(job, shell, node.start, node.end, 1)
    elif d == 2 and is_polar_window(node, shell.n_points, job.radius):
        if walk.unweighted:
            add_window_polar(job, shell, number, True, worker)
        else:
            add_window_polar(job, shell, number, False, worker)
    elif d == 2:
        add_window_in(job, shell, node.start, node.end, 2)
    elif d == 3:
        add_window_in(job, shell, node.start, node.end, 3)
    elif d == 4:
        add_window_in(job, shell, node.start, node.end, 4)
    elif d == 5:
        add_window_in(job, shell, node.start, node.end, 5)
    else:
        add_window_in(job, shell, node.start, node.end, 6)


def window_sums(KDTree sources not None, const double[:, ::1] queries not None, double radius):
    """Rows (sum of w x, sum of w) over the sources within `radius` of each query."""
    cdef WindowJob job
    cdef Size d = sources.tree.d
    sums = np.empty((queries.shape[0], d + 1))
    job.walk = new_walk(sources, window_reach, window_finish, MOST_GROUP_SIZE)
    use_columns(&job.walk, sources)
    job.walk.unweighted = sources.lightest == sources.heaviest == 1
    if d == 2:
        job.walk.takes_whole = takes_polar_window
    if d > FEW_FEATURES:
        allow_singly(&job.walk, sources, queries.shape[0])
        job.walk.largest_radius = WIDEST_GROUP * radius
    job.radius, job.sums = radius, <double*>address(sums)
    # Taken away while in use, as another thread may be summing over the same sources.
    memory, sources.spare = sources.spare or [(), ()], None
    run_walk(&job.walk, queries, None, memory)
    sources.spare = memory
    return sums


cdef struct StepJob:
    const double* points
    const double* sums
    double* means
    uint8_t* moving
    Size m, d
    double tolerance


cdef void step_task(void* data, Size task, Worker* _worker) noexcept nogil:
    cdef StepJob* job = <StepJob*>data
    cdef Size i, k, d = job.d
    cdef double mass, mean, old, moved
    for i in range(task * ROWS_PER_TASK, end_row(task, job.m)):
        mass, moved = job.sums[i * (d + 1) + d], 0
        for k in range(d):
            old = job.points[i * d + k]
            mean = job.sums[i * (d + 1) + k] / mass if mass else old
            # w x / w can miss x by a rounding, and a window may be narrower than that.
            mean = old if fabs(mean - old) <= 2.3e-16 * fabs(old) else mean
            job.means[i * d + k] = mean
            moved += (mean - old) * (mean - old)
        job.moving[i] = sqrt(moved) > job.tolerance


def window_means(
    const double[:, ::1] points not None, const double[:, ::1] sums not None, double tolerance
):
    """The means, and which lie farther than `tolerance` from their points. Empty windows stay."""
    cdef Size m = points.shape[0], d = points.shape[1]
    if sums.shape[0] != m or sums.shape[1] != d + 1:
        raise ValueError("The sums do not match the points.")
    means, moving = np.empty((m, d)), np.empty(m, dtype=bool)
    cdef StepJob job
    if m:
        job = StepJob(
            &points[0, 0], &sums[0, 0], <double*>address(means), <uint8_t*>address(moving), m, d,
            tolerance,
        )
        run_rows(step_task, &job, m, 4 * d)
    return means, moving
