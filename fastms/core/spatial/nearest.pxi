# The nearest sources of each query. Ties go to the source that came first.
# Requires: base, kdtree, boxes, probe, shells, walk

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


cdef inline void rank_rows(
    NearestJob* job, Size i, Size end, const double* query, double* gaps2, int64_t* found, Size d
) noexcept nogil:
    """Insert these rows among a query's k nearest so far."""
    cdef Points* tree = job.walk.sources
    cdef Size k, at, lane, number, last = job.k - 1
    cdef double[8] lanes
    cdef double gap2
    cdef vd gap, total
    cdef unsigned chosen
    while i < end:
        for k in range(d):  # rounded as in the panels, so that ties fall alike
            gap = load(tree.columns + k * tree.column_stride + i) - splat_d(query[k])
            total = total + gap * gap if k else gap * gap
        chosen = le_d(total, splat_d(gaps2[last])) & first_bits(end - i)
        store(lanes, total)
        while chosen:
            lane, chosen = lowest_bit(chosen), chosen & (chosen - 1)
            gap2, number, at = lanes[lane], tree.origins[i + lane], last
            if gap2 > gaps2[at] or (gap2 == gaps2[at] and number > found[at]):
                continue
            while at and (
                gap2 < gaps2[at - 1] or (gap2 == gaps2[at - 1] and number < found[at - 1])
            ):
                gaps2[at], found[at], at = gaps2[at - 1], found[at - 1], at - 1
            gaps2[at], found[at] = gap2, number
        i += LANES_D


cdef inline Size least_lane(const double* values, unsigned chosen) noexcept nogil:
    """Values are not negative, so their bits order them. The last three name the lane."""
    cdef uint64_t lane, key, least = ~(<uint64_t>0)
    for lane in range(ARITY):
        key = (bits_of(values[lane]) & ~(<uint64_t>7)) | lane | (<uint64_t>(~chosen >> lane) << 63)
        least = min(least, key)
    return least & 7


cdef void rank_children(
    NearestJob* job, Size at, const double* query, double* gaps2, int64_t* found
) noexcept nogil:
    """Search the children of a wide node, nearest first."""
    cdef Points* tree = job.walk.sources
    cdef WideNode* wide = <WideNode*>tree.wide_nodes + at
    cdef vd[ARITY] to_boxes
    cdef Size lane
    cdef unsigned pending = (1u << wide.size) - 1
    box_distances(&to_boxes[0], tree, at, query)
    while pending:
        lane = least_lane(<double*>to_boxes, pending)
        pending ^= 1u << lane
        if get(&to_boxes[0], lane) > gaps2[job.k - 1] * (1 + MARGIN):
            break
        if wide.below[lane]:
            rank_children(job, wide.below[lane], query, gaps2, found)
        elif tree.d == 2:
            rank_rows(job, wide.starts[lane], wide.ends[lane], query, gaps2, found, 2)
        elif tree.d == 3:
            rank_rows(job, wide.starts[lane], wide.ends[lane], query, gaps2, found, 3)
        else:
            rank_rows(job, wide.starts[lane], wide.ends[lane], query, gaps2, found, tree.d)


cdef void nearest_singly(void* data, Size task, Worker* _worker) noexcept nogil:
    """The last query's neighbours bound the next one's, which saves most insertions."""
    cdef NearestJob* job = <NearestJob*>data
    cdef Points* queries = job.walk.queries
    cdef Size i, j, row, d = queries.d, k = job.k, last = -1
    cdef const double* query
    cdef double bound2
    for i in range(task * SEARCHES_PER_TASK, min((task + 1) * SEARCHES_PER_TASK, job.m)):
        query, row, bound2 = queries.rows + i * (d + 1), queries.origins[i], INFINITY
        if last >= 0:
            bound2 = sqrt(job.gaps[last * k + k - 1])
            bound2 += sqrt(ordered_distance2(query, query - d - 1, d))
            bound2 = bound2 * bound2 * (1 + MARGIN) + 1e-300
        for j in range(row * k, row * k + k):
            job.gaps[j], job.found[j] = bound2, job.walk.sources.n
        rank_children(job, 0, query, job.gaps + row * k, job.found + row * k)
        last = row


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
    cdef KDTree ordered
    cdef Size m = queries.shape[0], n = sources.tree.n, d = sources.tree.d
    found, gaps = np.empty((m, k), dtype=np.int64), np.empty((m, k))
    job.walk = new_walk(sources, nearest_reach, nearest_finish, 32 if d <= FEW_FEATURES else 128)
    job.m, job.k, job.within = m, k, within
    job.found, job.gaps = <int64_t*>address(found), <double*>address(gaps)
    if n * k <= FEW_PAIRS and m and queries.shape[1] == d:
        all_sources = np.arange(n, dtype=np.int64)
        job.points, job.all_sources = &queries[0, 0], <int64_t*>address(all_sources)
        run(nearest_of_few, &job, vectors_for(m, STEPS_PER_TASK), <double>m * (n + 8) * d)
    elif k > 1 and d <= MOST_RANKED_FEATURES and m and queries.shape[1] == d:
        sources.keep_columns()
        keep_boxes(sources)
        ordered = KDTree(queries, None, 8, summed=False)
        job.walk.queries = &ordered.tree
        run(nearest_singly, &job, vectors_for(m, SEARCHES_PER_TASK), 100.0 * m * k * d)
    else:
        if d > 3:
            allow_singly(&job.walk, sources, m)
        run_walk(&job.walk, queries, None)
    return found, gaps
