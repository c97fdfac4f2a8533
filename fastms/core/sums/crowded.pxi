# Biweight and triweight sums in crowded windows. Only sources near the rim are summed one by one.
#
# With a source at y and a query at v from a group's centre, 1 - r^2 = c . z, where
# z = (1, y, |y|^2) and c = (1 - |v|^2, 2 v, -1). So the moments of z up to the kernel's power give
# the sums over the sources that lie in all the group's windows. Each level of the walk takes those
# that its parent left, about its own centre, so that the terms stay near 1.
# Requires: base, spatial/kdtree, spatial/boxes, spatial/shells, spatial/walk, kernels, isolated

cdef enum:
    MOST_CROWDED_FEATURES = 3
    TERMS = MOST_CROWDED_FEATURES + 2

# Moments serve up to here. A kernel is then over 1e-5, so their cancellation leaves ten digits.
cdef double MOMENTS_REACH = 0.98765

cdef struct Moments:
    double of[TERMS][TERMS][TERMS]  # sums of w z z z; for the biweight, only those with z[0]


cdef inline void take_moments_in(
    Moments* moments, Shell* rows, const double* centre, Size d, int power
) noexcept nogil:
    cdef vd[TERMS][TERMS][TERMS] totals
    cdef vd[TERMS] z
    cdef vd weight, factor
    cdef double total
    cdef Size i, j, k, at, n_first = d + 2 if power == 3 else 1
    memset(totals, 0, sizeof(totals))
    z[0] = splat_d(1)
    for at in range(vectors_for(rows.n_points, LANES_D)):
        weight = load(rows.columns + d * rows.stride + at * LANES_D)
        # The lanes after the last row are at the origin, from which powers may overflow.
        for k in range(d):
            z[k + 1] = load(rows.columns + k * rows.stride + at * LANES_D) - splat_d(centre[k])
            z[k + 1] = if_le_d(weight, splat_d(0), splat_d(0), z[k + 1])
            z[d + 1] = fma_d(z[k + 1], z[k + 1], z[d + 1]) if k else z[1] * z[1]
        for i in range(n_first):
            for j in range(i, d + 2):
                factor = weight * z[i] * z[j]
                for k in range(j, d + 2):
                    totals[i][j][k] = fma_d(factor, z[k], totals[i][j][k])
    for i in range(n_first):
        for j in range(i, d + 2):
            for k in range(j, d + 2):
                total = sum_lanes(totals[i][j][k])
                moments.of[i][j][k] = moments.of[j][k][i] = moments.of[k][i][j] = total
                moments.of[i][k][j] = moments.of[j][i][k] = moments.of[k][j][i] = total


cdef inline void add_moments_in(
    SmoothJob* job, Moments* moments, const double* query, const double* centre, Size row, Size d,
    int power,
) noexcept nogil:
    cdef double[TERMS][TERMS] of_h  # sums of w h z z
    cdef double[TERMS] c, of_g  # sums of w g z
    cdef double[TERMS] v
    cdef Size j, k
    for k in range(d):
        v[k] = query[k] - centre[k]
        c[k + 1] = 2 * v[k]
    c[0], c[d + 1] = 1 - dot(v, v, d), -1
    for j in range(d + 2):
        for k in range(j + 1):
            of_h[j][k] = dot(moments.of[j][k], c, d + 2) if power == 3 else moments.of[0][j][k]
            of_h[k][j] = of_h[j][k]
    for j in range(d + 2):
        of_g[j] = dot(of_h[j], c, d + 2)
    cdef double* scalars = job.scalars + row * (N_SUMS + 1)
    scalars[SUM_K] += dot(of_g, c, d + 2)
    scalars[SUM_G] += of_g[0]
    for k in range(d if job.order else 0):
        job.first[row * d + k] += of_g[k + 1] - v[k] * of_g[0]
        for j in range(d if job.order == 2 else 0):
            job.second[(row * d + k) * d + j] += (
                of_h[j + 1][k + 1] + v[j] * v[k] * of_h[0][0]
                - (v[j] * of_h[0][k + 1] + v[k] * of_h[0][j + 1])
            )


cdef inline void add_inside_as(
    SmoothJob* job, Size number, Shell* rows, Size d, int power
) noexcept nogil:
    cdef Points* queries = job.walk.queries
    cdef const double* centre = queries.centres + number * d
    cdef Moments moments
    cdef Size i
    take_moments_in(&moments, rows, centre, d, power)
    for i in range(queries.nodes[number].start, queries.nodes[number].end):
        add_moments_in(
            job, &moments, queries.rows + i * (d + 1), centre, queries.origins[i], d, power
        )


cdef inline void add_inside_in(SmoothJob* job, Size number, Shell* rows, Size d) noexcept nogil:
    if job.power == 2:
        add_inside_as(job, number, rows, d, 2)
    else:
        add_inside_as(job, number, rows, d, 3)


cdef Span crowded_reach(Walk* walk, Size number, Shell* parent, Worker* worker) noexcept nogil:
    """Add the sources that are inside, which the walk then leaves out."""
    cdef Size d = walk.sources.d
    cdef double spread = walk.queries.nodes[number].radius
    cdef Span span = Span(MOMENTS_REACH - spread, 1 + 2 * MARGIN + spread)
    cdef Shell rows
    cdef Prune prune = Prune(
        walk.sources, walk.queries.centres + number * d, Span(-1, span.inner), -1, True, &rows,
        NULL, 0, 0, False, NULL, 0,
    )
    if not (span.inner > 0 and narrow(&prune, parent, worker)):
        return Span(-1, span.outer)
    if d == 1:
        add_inside_in(<SmoothJob*>walk, number, &rows, 1)
    elif d == 2:
        add_inside_in(<SmoothJob*>walk, number, &rows, 2)
    else:
        add_inside_in(<SmoothJob*>walk, number, &rows, 3)
    release(worker, rows.inside)
    return span


cdef void crowded_finish(Walk* walk, Size number, Shell* shell, Worker* _worker) noexcept nogil:
    cdef SmoothJob* job = <SmoothJob*>walk
    cdef Size i, k, row, d = walk.sources.d
    cdef double[N_SUMS + 1] sums
    cdef double[MOST_CROWDED_FEATURES] first
    cdef double[MOST_CROWDED_FEATURES * MOST_CROWDED_FEATURES] second
    cdef SmoothJob one = job[0]
    one.scalars, one.first, one.second = &sums[0], &first[0], &second[0]
    cdef Points rim = walk.sources[0]
    rim.column_stride = shell.stride
    cdef int64_t[2] edges = [0, shell.n_points]
    cdef Runs runs = Runs(&rim, NULL, 0, 0, &edges[0], 2, 0)
    for i in range(walk.queries.nodes[number].start, walk.queries.nodes[number].end):
        sum_runs(<vd*>shell.columns, &one, &runs, walk.queries.rows + i * (d + 1), 0)
        row = walk.queries.origins[i]
        job.scalars[row * (N_SUMS + 1) + SUM_K] += sums[SUM_K]
        job.scalars[row * (N_SUMS + 1) + SUM_G] += sums[SUM_G]
        for k in range(d if job.order else 0):
            job.first[row * d + k] += first[k]
        for k in range(d * d if job.order == 2 else 0):
            job.second[row * d * d + k] += second[k]


def crowded_sums(
    KDTree sources not None, const double[:, ::1] queries not None, int power, int order
):
    """As `smooth_sums`, but the sums of w k^2 and of w g r^2 are NaN."""
    cdef SmoothJob job
    cdef Size m = queries.shape[0], d = sources.tree.d
    if d > MOST_CROWDED_FEATURES or sources.tree.shapes or power not in (2, 3):
        raise ValueError("Moments serve the powers 2 and 3 at one width, in up to 3 dimensions.")
    scalars = np.zeros((m, N_SUMS + 1))
    scalars[:, [SUM_KK, SUM_GRR]] = NAN
    first = np.zeros((m, d if order >= 1 else 0))
    second = np.zeros((m, d, d if order == 2 else 0))
    job.walk = new_walk(sources, crowded_reach, crowded_finish, MOST_GROUP_SIZE)
    use_columns(&job.walk, sources)
    job.walk.opens_nodes = True  # a node that stayed in a shell would have rows counted twice
    job.power, job.order, job.tolerance = power, order, 0
    job.scalars, job.first = <double*>address(scalars), <double*>address(first)
    job.second = <double*>address(second)
    run_walk(&job.walk, queries, None)
    return scalars, first, second
