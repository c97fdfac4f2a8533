# Smooth sums by the tile. Points are relative to their group's centre, and blocks add in float64.
#
# Near the centre, the Gaussian has a cheaper *expanded* form: r^2 = |q|^2 + |x|^2 - 2 q.x, in
# float32 and never rescaled.
# Requires: base, spatial/kdtree, spatial/probe, spatial/shells, spatial/walk, kernels

cdef double LEAST_FLOAT_KERNEL = 2e-12  # on average; the floor of `exp2_f` is 1e-7 of it


cdef inline vec* shape_of(vec* shape, const vec* shapes, Size i) noexcept nogil:
    """Row i of a block's shapes, in every lane; NULL if there are none."""
    if not shapes:
        return NULL
    shape[0], shape[1] = broadcast(shapes, 2 * i), broadcast(shapes, 2 * i + 1)
    return shape


cdef inline void update_nearest(
    vec* nearest, vec* rescale, const vec* gaps2, Size count, int width
) noexcept nogil:
    """`rescale` moves the sums so far to the new `nearest`."""
    cdef vec least
    cdef vec[ROWS_AT_ONCE] lows
    cdef Size i, r, v
    for v in range(width):
        for r in range(ROWS_AT_ONCE):
            lows[r] = nearest[v]
        for i in range(vectors_for(count, ROWS_AT_ONCE)):
            for r in range(ROWS_AT_ONCE):
                lows[r] = lower(lows[r], gaps2[(i * ROWS_AT_ONCE + r) * width + v])
        least = lower(lower(lows[0], lows[1]), lower(lows[2], lows[3]))
        rescale[v] = power_of_two((nearest[v] - least) * constant(gaps2, TO_BASE_TWO), False)
        nearest[v] = least


cdef inline void gaussian_factors(
    vec* factors, vec* h_terms, const vec* weights, const vec* shapes, Size count, int width,
    const vec* nearest, bint expanded, vec* sums,
) noexcept nogil:
    """Turn squared distances or, if `expanded`, exponents of two into w g.

    `h_terms` is set only if there are shapes, as w h is otherwise the same.
    """
    cdef vec least, factor, h_term, scale = constant(factors, TO_BASE_TWO)
    cdef vec[N_SUMS] totals
    cdef vec[2] shape
    cdef vec[ROWS_AT_ONCE] kernels
    cdef vec* at
    cdef Size i, r, v
    for v in range(width):
        least, i, at = nearest[v], 0, factors + v
        for r in range(N_SUMS):
            totals[r] = constant(factors, 0)
        while i < count:
            for r in range(ROWS_AT_ONCE):
                kernels[r] = at[r * width] if expanded else (at[r * width] - least) * scale
            powers_of_two(&kernels[0], ROWS_AT_ONCE, False)
            for r in range(ROWS_AT_ONCE):
                factor = broadcast(weights, i + r)
                add_gaussian(
                    &totals[0], at[r * width], kernels[r], &factor, &h_term,
                    shape_of(&shape[0], shapes, i + r),
                )
                at[r * width] = factor
                if shapes:
                    h_terms[(i + r) * width + v] = h_term
            i, at = i + ROWS_AT_ONCE, at + ROWS_AT_ONCE * width
        if not shapes:
            totals[SUM_K] = totals[SUM_G]
        if expanded:
            totals[SUM_GRR] = totals[SUM_GRR] * constant(factors, 1 / TO_BASE_TWO)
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
    """Add a block's sums to the totals, once those are rescaled if `rescale` is given."""
    cdef Size c, v, at, lanes = width * lanes_of(part)
    cdef vd scale
    if not rescale:
        for c in range(columns * width):
            for v in range(lanes_of(part) // LANES_D):
                at = c * lanes_of(part) + v * LANES_D
                store(totals + at, load(totals + at) + widened(part, at))
        return
    for v in range(lanes // LANES_D):
        scale = widened(rescale, v * LANES_D)
        for c in range(columns):
            at = c * lanes + v * LANES_D
            store(totals + at, fma_d(load(totals + at), scale, widened(part, at)))


cdef inline Size total_columns(SmoothJob* job) noexcept nogil:
    cdef Size d = job.walk.sources.d
    return N_SUMS + (d if job.order >= 1 else 0) + (d * (d + 3) // 2 if job.order == 2 else 0)


cdef void add_block(
    SmoothJob* job, double* totals, vec* nearest, const vec* panel, int width, const vec* block,
    const vec* weights, const vec* shapes, const vec* expansion, const vec* offsets, Size count,
    vec* scratch,
) noexcept nogil:
    """Add one block of sources to the totals of one panel. With `offsets`, by the expanded form."""
    cdef Size i, k, v, d = job.walk.sources.d, lanes = width * lanes_of(panel)
    cdef vec* factors = scratch
    cdef vec* h_terms = factors + BLOCK * PANEL
    cdef vec* h_gaps = h_terms + BLOCK * PANEL
    cdef vec* part = h_gaps + BLOCK * PANEL
    cdef vec[4] scales, squares
    cdef vec* rescale = NULL if job.power or offsets else &scales[0]
    if offsets:
        inner_products(factors, expansion, skip(block, 1), offsets, count, d, width)
    else:
        distances(factors, width, panel, skip(block, 1), count, d, width)
    if shapes:
        for i in range(vectors_for(count, ROWS_AT_ONCE) * ROWS_AT_ONCE):
            for v in range(width):
                factors[i * width + v] = factors[i * width + v] * broadcast(shapes, 2 * i)
    if rescale:
        update_nearest(nearest, rescale, factors, count, width)
        for v in range(width):
            squares[v] = rescale[v] * rescale[v]
    # With a literal NULL, the loops are compiled without shapes.
    if job.power and shapes:
        compact_factors(factors, h_terms, weights, shapes, count, width, job.power, part)
    elif job.power:
        compact_factors(factors, h_terms, weights, <vec*>NULL, count, width, job.power, part)
    elif shapes:
        gaussian_factors(factors, h_terms, weights, shapes, count, width, nearest, False, part)
    elif vec is vf and offsets:
        h_terms = factors
        gaussian_factors(factors, h_terms, weights, <vec*>NULL, count, width, nearest, True, part)
    else:
        h_terms = factors
        gaussian_factors(factors, h_terms, weights, <vec*>NULL, count, width, nearest, False, part)
    for k in range(N_SUMS):
        add_columns(
            totals + k * lanes, part + k * width,
            &squares[0] if rescale and k == SUM_KK else rescale, 1, width,
        )
    if job.order == 0:
        return
    products(part, factors, skip(block, 1), count, d + 1, d, width)
    add_columns(totals + N_SUMS * lanes, part, rescale, d, width)
    totals += (N_SUMS + d) * lanes
    # Row k of the second moment: the sums of w h (x - q)[k] times 1, x[0], ..., x[k].
    for k in range(d if job.order == 2 else 0):
        for i in range(count):
            for v in range(width):
                h_gaps[i * width + v] = h_terms[i * width + v] * (
                    broadcast(block, i * (d + 1) + 1 + k) - panel[k * width + v]
                )
        products(part, h_gaps, block, count, d + 1, k + 2, width)
        add_columns(totals, part, rescale, k + 2, width)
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
    if totals[SUM_GRR * lanes] < 0:  # by cancellation
        job.scalars[row * (N_SUMS + 1) + SUM_GRR] = 0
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


cdef inline double mean_square(SmoothJob* job, Size row) noexcept nogil:
    """Of the distances in a sum that was not rescaled; infinite if it is too small for that."""
    cdef const double* sums = job.scalars + row * (N_SUMS + 1)
    if sums[SUM_G] >= LEAST_FLOAT_KERNEL * job.walk.sources.sums[job.walk.sources.d]:
        return sums[SUM_GRR] / sums[SUM_G]
    return INFINITY


cdef double sum_group(
    vec* kind, SmoothJob* job, Shell* shell, const double* centre, Size first, Size count,
    bint expanded, Worker* worker,
) noexcept nogil:
    """Finish `count` queries in the precision of `kind`.

    Return their greatest `nearest` or, if `expanded`, their greatest `mean_square`.
    """
    cdef Points* queries = job.walk.queries
    cdef Size d = queries.d, columns = total_columns(job), lanes = lanes_of(kind)
    cdef Size n_vectors = vectors_for(count, lanes), n_panels = vectors_for(n_vectors, PANEL)
    cdef Size n_shapes = 2 * BLOCK if job.walk.sources.shapes else 0
    cdef Size n_held = n_vectors * (d + 1) + BLOCK + block_vectors(kind, d) + n_shapes
    n_held += BLOCK + n_vectors * (d + 1) if expanded else 0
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
    cdef vec* offsets = block + block_vectors(kind, d) if expanded else NULL
    cdef vec* expansions = offsets + BLOCK if expanded else panels
    cdef const double* rows
    cdef Size i, at, size, width, start = 0
    cdef double farthest = 0

    memset(totals, 0, totals_size)
    for i in range(n_vectors):
        nearest[i] = constant(kind, 0 if job.power or expanded else 1e37 if vec is vf else 1e307)
    for i in range(n_panels):
        at = i * PANEL
        width, rows = min(PANEL, n_vectors - at), queries.rows + (first + at * lanes) * (d + 1)
        fill_panel(panels + at * d, width, rows, NULL, count - at * lanes, d + 1, d, centre)
        if expanded:
            expand_panel(expansions + at * (d + 1), panels + at * d, d, width, TO_BASE_TWO)
    while start < shell.n_points and (start % (8 * BLOCK) or not stopped(worker)):
        size = min(<Size>BLOCK, shell.n_points - start)
        fill_block(block, weights, job.walk.sources.rows, shell.points + start, size, d, centre)
        if shapes:
            fill_shapes(shapes, job.walk.sources, shell.points + start, size)
        if expanded:
            fill_norms(offsets, skip(block, 1), size, d, TO_BASE_TWO)
        for i in range(n_panels):
            at = i * PANEL
            add_block(
                job, totals + at * lanes * columns, nearest + at, panels + at * d,
                <int>min(PANEL, n_vectors - at), block, weights, shapes, expansions + at * (d + 1),
                offsets, size, panels + n_held,
            )
        start += BLOCK
    for i in range(count):
        at = i // (PANEL * lanes) * PANEL
        width = min(PANEL, n_vectors - at)
        write_query(
            job, queries.origins[first + i], totals + at * lanes * columns + i - at * lanes,
            skip(panels + at * d, i - at * lanes), width * lanes, get(nearest, i),
        )
        farthest = max(
            farthest, mean_square(job, queries.origins[first + i]) if expanded else get(nearest, i)
        )
    return farthest


cdef inline bint expansion_suffices(SmoothJob* job, double radius, double gap2) noexcept nogil:
    """Each of its d additions rounds a total as large as a source's squared norm."""
    cdef double norm = radius + sqrt(gap2 + 9)
    return floats_allow(job, 6.5e-8 * norm * norm * (2 + sqrt(job.walk.sources.d)))


cdef inline bint expansion_pays(
    SmoothJob* job, double radius, Shell* shell, Size first, Size count
) noexcept nogil:
    """Whether there is enough work, and the first query suggests that the form will suffice."""
    cdef Points* sources = job.walk.sources
    if job.power or sources.shapes or count < LEAST_EXPANDED or shell.n_points < 4 * BLOCK:
        return False
    cdef double gap = probe(sources, job.walk.queries.rows + first * (sources.d + 1), -1).gap
    return gap < 5 and expansion_suffices(job, radius, gap * gap + 16)


cdef void smooth_finish(Walk* walk, Size number, Shell* shell, Worker* worker) noexcept nogil:
    """By the cheapest arithmetic that suffices, which only its result can confirm."""
    cdef SmoothJob* job = <SmoothJob*>walk
    cdef Node* node = walk.queries.nodes + number
    cdef const double* centre = walk.queries.centres + number * walk.queries.d
    cdef Size count, first = node.start
    cdef double gap2
    cdef bint done
    while first < node.end:
        count, done = min(walk.group_size, node.end - first), False
        if expansion_pays(job, node.radius, shell, first, count):
            gap2 = sum_group(<vf*>NULL, job, shell, centre, first, count, True, worker)
            done = expansion_suffices(job, node.radius, gap2)
        if not done and floats_suffice(job, node.radius, 0):
            gap2 = sum_group(<vf*>NULL, job, shell, centre, first, count, False, worker)
            done = floats_suffice(job, node.radius, gap2)
        if not done:
            sum_group(<vd*>NULL, job, shell, centre, first, count, False, worker)
        first += count
