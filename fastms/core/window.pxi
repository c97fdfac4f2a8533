# Sums over the flat window |x - q| <= radius, and the mean-shift step that they give.
#
# The rim is decided by `ordered_distance2` in the given coordinates, and sums are in float64, so
# integer data gives exact means. With many features a float32 pass settles all but the near ties.

cdef struct WindowJob:
    Walk walk
    double radius
    double* sums  # (m, d + 1)


cdef Span window_reach(Walk* walk, Size node, Shell* _shell, Worker* _worker) noexcept nogil:
    cdef double radius = (<WindowJob*>walk).radius, spread = walk.queries.nodes[node].radius
    return Span(radius * (1 - MARGIN) - spread, radius * (1 + MARGIN) + spread)


cdef inline void add_window_lanes(
    WindowJob* job, Shell* shell, Size first, Size count, Size d, int width
) noexcept nogil:
    """Add the shell to up to `width` vectors of queries, all held in registers."""
    cdef vd[FEW_FEATURES * 4] panel
    cdef vd[(FEW_FEATURES + 1) * 4] total, lanes
    cdef vd gap, gap2, weight, limit = splat_d(job.radius * job.radius)
    cdef Points* queries = job.walk.queries
    cdef const double* row
    cdef double* out
    cdef Size i, k, v
    fill_panel(&lanes[0], width, queries.rows + first * (d + 1), NULL, count, d + 1, d, NULL)
    for k in range(d * width):
        panel[k] = lanes[k]
    for k in range((d + 1) * width):
        total[k] = splat_d(0)
    for i in range(shell.n_points):
        row = job.walk.sources.rows + shell.points[i] * (d + 1)
        for v in range(width):
            gap = panel[v] - splat_d(row[0])
            gap2 = gap * gap
            for k in range(1, d):
                gap = panel[k * width + v] - splat_d(row[k])
                gap2 = gap2 + gap * gap
            weight = if_le_d(gap2, limit, splat_d(row[d]), splat_d(0))
            for k in range(d):
                total[k * width + v] = fma_d(weight, splat_d(row[k]), total[k * width + v])
            total[d * width + v] = total[d * width + v] + weight
    for k in range((d + 1) * width):
        lanes[k] = total[k]
    for i in range(count):
        out = job.sums + queries.origins[first + i] * (d + 1)
        for k in range(d + 1):
            out[k] = shell.inside[k] + get(&lanes[0], k * width * LANES_D + i)


cdef inline void add_window_in(
    WindowJob* job, Shell* shell, Size first, Size end, Size d
) noexcept nogil:
    while end - first > LANES_D:
        add_window_lanes(job, shell, first, min(end - first, 2 * LANES_D), d, 2)
        first += 2 * LANES_D
    if first < end:
        add_window_lanes(job, shell, first, end - first, d, 1)


cdef void add_window_screened(
    WindowJob* job, Shell* shell, Size number, Size first, Size count, Worker* worker
) noexcept nogil:
    """Add the shell to queries of one node, whose sums already hold the inside."""
    cdef Points* sources = job.walk.sources
    cdef Points* queries = job.walk.queries
    cdef Size d = sources.d, lanes = PANEL * LANES_F, n_vectors = vectors_for(count, LANES_F)
    cdef vf* panels = <vf*>reserve(
        worker, FOR_TILE,
        sizeof(vf) * (n_vectors * d + BLOCK * (PANEL + 1) + block_vectors(<vf*>NULL, d)),
    )
    if panels == NULL:
        return
    cdef vf* gaps = panels + n_vectors * d
    cdef vf* weights = gaps + BLOCK * PANEL
    cdef vf* block = weights + BLOCK
    cdef const double* centre = queries.centres + number * d
    cdef const double* rows = queries.rows + first * (d + 1)
    cdef const double* source
    cdef Size i, v, lane, at, size, start = 0, n_hit
    cdef int width
    cdef uint64_t sure, present
    cdef uint64_t[BLOCK] possible
    cdef int64_t[BLOCK] hit

    # Rounding moves a point by 6e-8 of its distance from the centre, and each addition rounds.
    cdef double limit2 = job.radius * job.radius
    cdef double doubt = 2e-7 * (job.radius + 2 * queries.nodes[number].radius)
    cdef double least = max(job.radius - doubt, 0), most = job.radius + doubt
    cdef vf sure_limit = splat_f(least * least * (1 - 7e-8 * (d + 4)) - 1e-36)
    cdef vf possible_limit = splat_f(most * most * (1 + 7e-8 * (d + 4)) + 1e-36)

    for at in range(vectors_for(count, lanes)):
        size = min(lanes, count - at * lanes)
        fill_panel(
            panels + at * PANEL * d, vectors_for(size, LANES_F), rows + at * lanes * (d + 1), NULL,
            size, d + 1, d, centre,
        )
    while start < shell.n_points and not stopped(worker):
        size = min(<Size>BLOCK, shell.n_points - start)
        fill_block(block, weights, sources, shell.points + start, size, centre)
        for at in range(vectors_for(count, lanes)):
            width = min(PANEL, n_vectors - at * PANEL)
            present = ~(<uint64_t>0) >> (64 - min(lanes, count - at * lanes))
            distances(gaps, width, panels + at * PANEL * d, skip(block, 1), size, d, width)
            n_hit = 0
            for i in range(size):
                sure = 0
                for v in range(width):
                    sure |= <uint64_t>le_f(gaps[i * width + v], possible_limit) << (v * LANES_F)
                possible[n_hit], hit[n_hit] = sure & present, i
                n_hit += (sure & present) != 0
            for i in range(n_hit):
                source = sources.rows + shell.points[start + hit[i]] * (d + 1)
                while possible[i]:
                    lane = lowest_bit(possible[i])
                    possible[i] &= possible[i] - 1
                    v = at * lanes + lane
                    if (
                        get(gaps + hit[i] * width, lane) <= get(&sure_limit, 0)
                        or ordered_distance2(rows + v * (d + 1), source, d) <= limit2
                    ):
                        add_weighted(job.sums + queries.origins[first + v] * (d + 1), source, d)
        start += BLOCK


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


def window_sums(Tree sources not None, const double[:, ::1] queries not None, double radius):
    """Rows (sum of w x, sum of w) over the sources within `radius` of each query."""
    cdef WindowJob job
    cdef Size d = sources.tree.d
    sums = np.empty((queries.shape[0], d + 1))
    job.walk = new_walk(sources, window_reach, window_finish, 64 if d <= 16 else 192)
    if d > FEW_FEATURES:
        job.walk.largest_radius = 1e4 * radius  # beyond it, float32 settles nothing
    job.radius, job.sums = radius, <double*>address(sums)
    run_walk(&job.walk, queries, None)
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
            # w x / w can miss x by a rounding, which would leave a window narrower than that.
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
