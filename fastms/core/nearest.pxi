# The nearest source of each query. Ties go to the source that came first.

cdef struct NearestJob:
    Walk walk
    double within
    int64_t* found
    double* gaps  # squared
    const double* points  # the queries, where they have no tree
    const int64_t* all_sources
    Size m


cdef Span nearest_reach(Walk* walk, Size number, Shell* _shell, Worker* _worker) noexcept nogil:
    cdef double radius = walk.queries.nodes[number].radius
    cdef double gap = probe(walk.sources, walk.queries.centres + number * walk.queries.d, -1).gap
    return Span(-1, min(gap + radius, (<NearestJob*>walk).within) * (1 + MARGIN) + radius)


cdef inline void keep_nearest(
    vd* state, const vd* gaps, Size count, const double* numbers
) noexcept nogil:
    """Update, for a full panel, the least distance and its source."""
    cdef vd[4] best, found
    cdef vd gap, number
    cdef Size i, v
    for v in range(PANEL):
        best[v], found[v] = state[v], state[PANEL + v]
    for i in range(count):
        number = splat_d(numbers[i])
        for v in range(PANEL):
            gap = gaps[i * PANEL + v]
            found[v] = if_le_d(
                gap, best[v], if_le_d(best[v], gap, min_d(found[v], number), number), found[v]
            )
            best[v] = min_d(best[v], gap)
    for v in range(PANEL):
        state[v], state[PANEL + v] = best[v], found[v]


cdef void find_nearest(
    NearestJob* job, const int64_t* chosen, Size n_chosen, const double* rows, Size stride,
    Size count, const int64_t* origins, Size first, Worker* worker,
) noexcept nogil:
    cdef Points* sources = job.walk.sources
    cdef Size d = sources.d, lanes = PANEL * LANES_D, n_panels = vectors_for(count, lanes)
    cdef Size held = PANEL * (d + 2)  # a panel, then its state
    cdef vd* panels = <vd*>reserve(
        worker, FOR_TILE,
        sizeof(vd) * (n_panels * held + BLOCK * (PANEL + 1) + block_vectors(<vd*>NULL, d)),
    )
    if panels == NULL:
        return
    cdef vd* gaps = panels + n_panels * held
    cdef vd* weights = gaps + BLOCK * PANEL
    cdef vd* block = weights + BLOCK
    cdef vd* state
    cdef double[BLOCK] numbers
    cdef Size i, at, row, size, start = 0
    for at in range(n_panels):
        fill_panel(
            panels + at * held, PANEL, rows + at * lanes * stride, NULL, count - at * lanes, stride,
            d, NULL,
        )
        for i in range(2 * PANEL):
            panels[at * held + PANEL * d + i] = splat_d(INFINITY)
    while start < n_chosen and not stopped(worker):
        size = min(<Size>BLOCK, n_chosen - start)
        fill_block(block, weights, sources, chosen + start, size, NULL)
        for i in range(size):
            numbers[i] = sources.origins[chosen[start + i]]
        for at in range(n_panels):
            state = panels + at * held + PANEL * d
            distances_in(gaps, PANEL, panels + at * held, skip(block, 1), size, d, PANEL, False)
            keep_nearest(state, gaps, size, numbers)
        start += BLOCK
    for i in range(count):
        state = skip(panels + i // lanes * held + PANEL * d, i % lanes)
        row = origins[first + i] if origins else first + i
        job.found[row] = <int64_t>get(state, lanes) if start else -1
        job.gaps[row] = get(state, 0)


cdef void nearest_finish(Walk* walk, Size number, Shell* shell, Worker* worker) noexcept nogil:
    cdef Node* node = walk.queries.nodes + number
    cdef Size stride = walk.queries.d + 1
    find_nearest(
        <NearestJob*>walk, shell.points, shell.n_points, walk.queries.rows + node.start * stride,
        stride, node.end - node.start, walk.queries.origins, node.start, worker,
    )


cdef void nearest_of_few(void* data, Size task, Worker* worker) noexcept nogil:
    cdef NearestJob* job = <NearestJob*>data
    cdef Size d = job.walk.sources.d, first = task * 512
    find_nearest(
        job, job.all_sources, job.walk.sources.n, job.points + first * d, d,
        min(512, job.m - first), NULL, first, worker,
    )


def nearest(Tree sources not None, const double[:, ::1] queries not None, double within=INFINITY):
    """Each query's nearest source, and the squared distance to it.

    If that is farther than `within`, the answer may be any other, or -1 at infinity.
    """
    cdef NearestJob job
    cdef Size m = queries.shape[0], n = sources.tree.n, d = sources.tree.d
    found, gaps = np.empty(m, dtype=np.int64), np.empty(m)
    job.walk = new_walk(sources, nearest_reach, nearest_finish, 32 if d <= 6 else 128)
    job.m, job.within = m, within
    job.found, job.gaps = <int64_t*>address(found), <double*>address(gaps)
    if n <= 256 and m and queries.shape[1] == d:  # cheaper than a tree of the queries
        all_sources = np.arange(n, dtype=np.int64)
        job.points, job.all_sources = &queries[0, 0], <int64_t*>address(all_sources)
        run(nearest_of_few, &job, vectors_for(m, 512), <double>m * (n + 8) * d)
    else:
        run_walk(&job.walk, queries, None)
    return found, gaps
