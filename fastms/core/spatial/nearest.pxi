# The nearest sources of each query. Ties go to the source that came first.
# Requires: base, kdtree, probe, shells, walk

cdef struct NearestJob:
    Walk walk
    double within
    Size k  # sources a query
    int64_t* found  # (m, k)
    double* gaps  # squared
    const double* points  # the queries, where they have no tree
    const int64_t* all_sources
    Size m


cdef Span nearest_reach(Walk* walk, Size number, Shell* _shell, Worker* _worker) noexcept nogil:
    cdef NearestJob* job = <NearestJob*>walk
    cdef double gap, radius = walk.queries.nodes[number].radius
    cdef const double* centre = walk.queries.centres + number * walk.queries.d
    if job.k == 1:
        gap = probe(walk.sources, centre, -1).gap
    else:
        gap = gap_to_several(walk.sources, centre, job.k)
    return Span(-1, min(gap + radius, job.within) * (1 + MARGIN) + radius)


cdef double gap_to_several(Points* tree, const double* point, Size k) noexcept nogil:
    """A distance within which lie k sources: that of the k rows around the point's leaf."""
    cdef Size i, first, d = tree.d, number = 0
    cdef Node* node = tree.nodes
    cdef double farthest2 = 0
    while node.child:
        number = node.child + (point[node.axis] > tree.centres[number * d + node.axis])
        if tree.nodes[number].end - tree.nodes[number].start < k:
            break
        node = tree.nodes + number
    first = min(tree.nodes[number].start, node.end - k)
    for i in range(first, first + k):
        farthest2 = max(farthest2, distance2(tree.rows + i * (d + 1), point, d))
    return sqrt(farthest2)


cdef inline vd nearer_number(vd gap, vd number, vd best, vd found) noexcept nogil:
    return if_le_d(gap, best, if_le_d(best, gap, min_d(found, number), number), found)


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
            found[v] = nearer_number(gap, number, best[v], found[v])
            best[v] = min_d(best[v], gap)
    for v in range(PANEL):
        state[v], state[PANEL + v] = best[v], found[v]


cdef inline void keep_several(
    vd* state, const vd* gaps, Size count, const double* numbers, Size k
) noexcept nogil:
    """The same for k ranks, nearest first. An insertion sort in each lane."""
    cdef vd gap, number, best, found, lesser
    cdef vd* rank
    cdef Size i, j, v
    for i in range(count):
        for v in range(PANEL):
            gap, number = gaps[i * PANEL + v], splat_d(numbers[i])
            for j in range(k if le_d(gap, state[2 * (k - 1) * PANEL + v]) else 0):
                rank = state + 2 * j * PANEL + v
                best, found = rank[0], rank[PANEL]
                lesser = nearer_number(gap, number, best, found)
                rank[0], rank[PANEL] = min_d(gap, best), lesser
                gap, number = max_d(gap, best), (found - lesser) + number


cdef void find_nearest(
    NearestJob* job, const int64_t* chosen, Size n_chosen, const double* rows, Size stride,
    Size count, const int64_t* origins, Size first, Worker* worker,
) noexcept nogil:
    cdef Points* sources = job.walk.sources
    cdef Size d = sources.d, lanes = PANEL * LANES_D, n_panels = vectors_for(count, lanes)
    cdef Size held = PANEL * (d + 2 * job.k)  # a panel, then its state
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
    cdef Size i, j, at, row, size, start = 0
    for at in range(n_panels):
        fill_panel(
            panels + at * held, PANEL, rows + at * lanes * stride, NULL, count - at * lanes, stride,
            d, NULL,
        )
        for i in range(2 * job.k * PANEL):
            panels[at * held + PANEL * d + i] = splat_d(sources.n if i // PANEL % 2 else INFINITY)
    while start < n_chosen and not stopped(worker):
        size = min(<Size>BLOCK, n_chosen - start)
        fill_block(block, weights, sources.rows, chosen + start, size, d, NULL)
        for i in range(size):
            numbers[i] = sources.origins[chosen[start + i]]
        for at in range(n_panels):
            state = panels + at * held + PANEL * d
            distances_in(gaps, PANEL, panels + at * held, skip(block, 1), size, d, PANEL, False)
            if job.k == 1:
                keep_nearest(state, gaps, size, numbers)
            else:
                keep_several(state, gaps, size, numbers, job.k)
        start += BLOCK
    for i in range(count):
        state = skip(panels + i // lanes * held + PANEL * d, i % lanes)
        row = origins[first + i] if origins else first + i
        for j in range(job.k):
            job.found[row * job.k + j] = <int64_t>get(state, (2 * j + 1) * lanes) if start else -1
            job.gaps[row * job.k + j] = get(state, 2 * j * lanes)


cdef void nearest_finish(Walk* walk, Size number, Shell* shell, Worker* worker) noexcept nogil:
    cdef Node* node = walk.queries.nodes + number
    cdef Size stride = walk.queries.d + 1
    find_nearest(
        <NearestJob*>walk, shell.points, shell.n_points, walk.queries.rows + node.start * stride,
        stride, node.end - node.start, walk.queries.origins, node.start, worker,
    )


cdef void nearest_of_few(void* data, Size task, Worker* worker) noexcept nogil:
    cdef NearestJob* job = <NearestJob*>data
    cdef Size d = job.walk.sources.d, first = task * STEPS_PER_TASK
    find_nearest(
        job, job.all_sources, job.walk.sources.n, job.points + first * d, d,
        min(STEPS_PER_TASK, job.m - first), NULL, first, worker,
    )


def nearest(KDTree sources not None, const double[:, ::1] queries not None, double within=INFINITY):
    """Each query's nearest source, and the squared distance to it.

    If that is farther than `within`, the answer may be any other, or -1 at infinity.
    """
    found, gaps = search_nearest(sources, queries, 1, within)
    return found.ravel(), gaps.ravel()


def neighbours(KDTree sources not None, const double[:, ::1] queries not None, Size count):
    """Each query's `count` nearest sources, or all if they are fewer, and the squared distances."""
    return search_nearest(sources, queries, max(min(count, sources.tree.n), 1), INFINITY)


cdef search_nearest(KDTree sources, const double[:, ::1] queries, Size k, double within):
    cdef NearestJob job
    cdef Size m = queries.shape[0], n = sources.tree.n, d = sources.tree.d
    found, gaps = np.empty((m, k), dtype=np.int64), np.empty((m, k))
    job.walk = new_walk(sources, nearest_reach, nearest_finish, 32 if d <= FEW_FEATURES else 128)
    job.m, job.k, job.within = m, k, within
    job.found, job.gaps = <int64_t*>address(found), <double*>address(gaps)
    if n * k <= FEW_PAIRS and m and queries.shape[1] == d:
        all_sources = np.arange(n, dtype=np.int64)
        job.points, job.all_sources = &queries[0, 0], <int64_t*>address(all_sources)
        run(nearest_of_few, &job, vectors_for(m, STEPS_PER_TASK), <double>m * (n + 8) * d)
    else:
        if d > 3:
            allow_singly(&job.walk, sources, m)
        run_walk(&job.walk, queries, None)
    return found, gaps
