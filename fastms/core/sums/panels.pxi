# Smooth sums by the tile. Points are relative to their group's centre, and blocks add in float64.
# Requires: base, spatial/kdtree, spatial/shells, spatial/walk, kernels


cdef inline vec* shape_of(vec* shape, const vec* shapes, Size i) noexcept nogil:
    """Row i of a block's shapes, in every lane; NULL if there are none."""
    if not shapes:
        return NULL
    shape[0], shape[1] = broadcast(shapes, 2 * i), broadcast(shapes, 2 * i + 1)
    return shape


cdef inline void gaussian_factors(
    vec* factors, vec* h_terms, const vec* weights, const vec* shapes, Size count, int width,
    vec* nearest, vec* rescale, vec* sums,
) noexcept nogil:
    """Turn squared distances into w g. `rescale` moves the sums so far to the new `nearest`.

    `h_terms` is set only if there are shapes, as w h is otherwise the same.
    """
    cdef vec least, gap2, kernel, factor, h_term
    cdef vec[N_SUMS] totals
    cdef vec[2] shape
    cdef vec scale = constant(factors, TO_BASE_TWO)
    cdef vec[4] lows
    cdef Size i, r, v
    for v in range(width):
        for r in range(4):
            lows[r] = nearest[v]
        for i in range(vectors_for(count, ROWS_AT_ONCE)):
            for r in range(ROWS_AT_ONCE):
                lows[r] = lower(lows[r], factors[(i * ROWS_AT_ONCE + r) * width + v])
        least = lower(lower(lows[0], lows[1]), lower(lows[2], lows[3]))
        rescale[v] = power_of_two((nearest[v] - least) * scale, False)
        nearest[v] = least
        for r in range(N_SUMS):
            totals[r] = constant(factors, 0)
        for i in range(count):
            gap2 = factors[i * width + v]
            kernel = power_of_two((gap2 - least) * scale, False)
            factor = broadcast(weights, i)
            add_gaussian(&totals[0], gap2, kernel, &factor, &h_term, shape_of(&shape[0], shapes, i))
            factors[i * width + v] = factor
            if shapes:
                h_terms[i * width + v] = h_term
        if not shapes:
            totals[SUM_K] = totals[SUM_G]
        for r in range(N_SUMS):
            sums[r * width + v] = totals[r]


cdef inline void compact_factors(
    vec* factors, vec* h_terms, const vec* weights, const vec* shapes, Size count, int width,
    int power, vec* sums,
) noexcept nogil:
    """Turn squared distances into w g, and set `h_terms` to w h."""
    cdef vec[N_SUMS] totals
    cdef vec[2] shape
    cdef vec factor, h_term
    cdef Size i, v
    for v in range(width):
        for i in range(N_SUMS):
            totals[i] = constant(factors, 0)
        for i in range(count):
            factor = broadcast(weights, i)
            add_compact(
                &totals[0], factors[i * width + v], &factor, &h_term, power,
                shape_of(&shape[0], shapes, i),
            )
            factors[i * width + v], h_terms[i * width + v] = factor, h_term
        for i in range(N_SUMS):
            sums[i * width + v] = totals[i]


cdef inline void add_columns(
    double* totals, const vec* part, const vec* rescale, Size columns, int width
) noexcept nogil:
    cdef Size c, v, lane, at, lanes = lanes_of(part)
    for c in range(columns):
        for v in range(width):
            at = (c * width + v) * lanes
            for lane in range(lanes):
                totals[at + lane] = (
                    totals[at + lane] * get(rescale + v, lane) + get(part, at + lane)
                )


cdef inline Size total_columns(SmoothJob* job) noexcept nogil:
    cdef Size d = job.walk.sources.d
    return N_SUMS + (d if job.order >= 1 else 0) + (d * (d + 3) // 2 if job.order == 2 else 0)


cdef void add_block(
    SmoothJob* job, double* totals, vec* nearest, const vec* panel, int width, const vec* block,
    const vec* weights, const vec* shapes, Size count, vec* scratch,
) noexcept nogil:
    """Add one block of sources to the totals of one panel."""
    cdef Size i, k, v, d = job.walk.sources.d, lanes = width * lanes_of(panel)
    cdef vec* factors = scratch
    cdef vec* h_terms = factors + BLOCK * PANEL
    cdef vec* h_gaps = h_terms + BLOCK * PANEL
    cdef vec* part = h_gaps + BLOCK * PANEL
    cdef vec[4] rescale, rescale2
    distances(factors, width, panel, skip(block, 1), count, d, width)
    if shapes:
        for i in range(vectors_for(count, ROWS_AT_ONCE) * ROWS_AT_ONCE):
            for v in range(width):
                factors[i * width + v] = factors[i * width + v] * broadcast(shapes, 2 * i)
    # With a literal NULL, the loops are compiled without shapes.
    if job.power and shapes:
        compact_factors(factors, h_terms, weights, shapes, count, width, job.power, part)
    elif job.power:
        compact_factors(factors, h_terms, weights, <vec*>NULL, count, width, job.power, part)
    elif shapes:
        gaussian_factors(
            factors, h_terms, weights, shapes, count, width, nearest, &rescale[0], part
        )
    else:
        gaussian_factors(
            factors, h_terms, weights, <vec*>NULL, count, width, nearest, &rescale[0], part
        )
        h_terms = factors
    for v in range(width):
        if job.power:
            rescale[v], nearest[v] = constant(panel, 1), constant(panel, 0)
        rescale2[v] = rescale[v] * rescale[v]
    for k in range(N_SUMS):
        add_columns(
            totals + k * lanes, part + k * width, &rescale2[0] if k == SUM_KK else &rescale[0], 1,
            width,
        )
    if job.order == 0:
        return
    products(part, factors, skip(block, 1), count, d + 1, d, width)
    add_columns(totals + N_SUMS * lanes, part, &rescale[0], d, width)
    totals += (N_SUMS + d) * lanes
    # Row k of the second moment: the sums of w h (x - q)[k] times 1, x[0], ..., x[k].
    for k in range(d if job.order == 2 else 0):
        for i in range(count):
            for v in range(width):
                h_gaps[i * width + v] = h_terms[i * width + v] * (
                    broadcast(block, i * (d + 1) + 1 + k) - panel[k * width + v]
                )
        products(part, h_gaps, block, count, d + 1, k + 2, width)
        add_columns(totals, part, &rescale[0], k + 2, width)
        totals += (k + 2) * lanes


cdef void write_query(
    SmoothJob* job, Size row, const double* totals, const vec* query, Size lanes, double nearest
) noexcept nogil:
    """Write one lane's totals, with the moments moved from the group's centre to the query."""
    cdef Size j, k, d = job.walk.sources.d
    cdef double* second
    for k in range(N_SUMS):
        job.scalars[row * (N_SUMS + 1) + k] = totals[k * lanes]
    job.scalars[row * (N_SUMS + 1) + NEAREST] = nearest
    for k in range(d if job.order >= 1 else 0):
        job.first[row * d + k] = (
            totals[(N_SUMS + k) * lanes] - totals[SUM_G * lanes] * get(query, k * lanes)
        )
    if job.order == 2:
        second, totals = job.second + row * d * d, totals + (N_SUMS + d) * lanes
        for k in range(d):
            for j in range(k + 1):
                second[k * d + j] = second[j * d + k] = (
                    totals[(j + 1) * lanes] - totals[0] * get(query, j * lanes)
                )
            totals += (k + 2) * lanes


cdef inline void fill_shapes(
    vec* shapes, Points* sources, const int64_t* chosen, Size count
) noexcept nogil:
    """The shapes of the rows that `fill_block` copies."""
    cdef Size i, k, row
    for i in range(vectors_for(count, ROWS_AT_ONCE) * ROWS_AT_ONCE):
        row = chosen[min(i, count - 1)]
        for k in range(2):
            put(shapes, 2 * i + k, sources.shapes[k * sources.column_stride + row])


cdef double sum_group(
    vec* kind, SmoothJob* job, Shell* shell, const double* centre, Size first, Size count,
    Worker* worker,
) noexcept nogil:
    """Finish `count` queries in the precision of `kind`. Return their greatest `nearest`."""
    cdef Points* queries = job.walk.queries
    cdef Size d = queries.d, columns = total_columns(job), lanes = lanes_of(kind)
    cdef Size n_vectors = vectors_for(count, lanes), n_panels = vectors_for(n_vectors, PANEL)
    cdef Size n_shapes = 2 * BLOCK if job.walk.sources.shapes else 0
    cdef Size n_held = n_vectors * (d + 1) + BLOCK + block_vectors(kind, d) + n_shapes
    cdef Size totals_size = 8 * columns * n_vectors * lanes
    cdef double* totals = <double*>reserve(
        worker, FOR_TILE, totals_size + sizeof(vec) * (n_held + PANEL * (3 * BLOCK + d + N_SUMS))
    )
    if totals == NULL:
        return 0
    cdef vec* panels = <vec*>(<char*>totals + totals_size)
    cdef vec* nearest = panels + n_vectors * d
    cdef vec* weights = nearest + n_vectors
    cdef vec* block = weights + BLOCK
    cdef vec* shapes = block + block_vectors(kind, d) if n_shapes else NULL
    cdef Size i, at, size, width, start = 0
    cdef double farthest = 0

    memset(totals, 0, totals_size)
    for i in range(n_vectors):
        nearest[i] = constant(kind, 1e37 if vec is vf else 1e307)
    for i in range(n_panels):
        at = i * PANEL
        fill_panel(
            panels + at * d, min(PANEL, n_vectors - at),
            queries.rows + (first + at * lanes) * (d + 1), NULL, count - at * lanes, d + 1, d,
            centre,
        )
    while start < shell.n_points and (start % (8 * BLOCK) or not stopped(worker)):
        size = min(<Size>BLOCK, shell.n_points - start)
        fill_block(block, weights, job.walk.sources.rows, shell.points + start, size, d, centre)
        if shapes:
            fill_shapes(shapes, job.walk.sources, shell.points + start, size)
        for i in range(n_panels):
            at = i * PANEL
            add_block(
                job, totals + at * lanes * columns, nearest + at, panels + at * d,
                <int>min(PANEL, n_vectors - at), block, weights, shapes, size, panels + n_held,
            )
        start += BLOCK
    for i in range(count):
        at = i // (PANEL * lanes) * PANEL
        width = min(PANEL, n_vectors - at)
        write_query(
            job, queries.origins[first + i], totals + at * lanes * columns + i - at * lanes,
            skip(panels + at * d, i - at * lanes), width * lanes, get(nearest, i),
        )
        farthest = max(farthest, get(nearest, i))
    return farthest


cdef void smooth_finish(Walk* walk, Size number, Shell* shell, Worker* worker) noexcept nogil:
    cdef SmoothJob* job = <SmoothJob*>walk
    cdef Node* node = walk.queries.nodes + number
    cdef const double* centre = walk.queries.centres + number * walk.queries.d
    cdef Size count, first = node.start
    while first < node.end:
        count = min(walk.group_size, node.end - first)
        if not (
            floats_suffice(job, node.radius, 0)
            and floats_suffice(
                job, node.radius, sum_group(<vf*>NULL, job, shell, centre, first, count, worker)
            )
        ):
            sum_group(<vd*>NULL, job, shell, centre, first, count, worker)
        first += count
