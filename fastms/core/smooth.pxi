# Sums of a kernel of bandwidth 1, and the moments that give its derivatives.
#
# With r = |x - q| and a = (1 - r^2)+, the three factors of a source of weight w are
#
#              k (density)    g (first moment)   h (second moment)
#   Gaussian   exp(-r^2 / 2)  the same           the same
#   power p    a^p            a^(p - 1)          a^(p - 2), or 0 for p = 1
#
# Gaussian sums are divided by exp(-nearest / 2), where `nearest` is the least r^2 or 0, so that
# they never underflow. Points are relative to their group's centre, and blocks add in float64.

cdef enum:
    # Columns of the result, and the first totals of a panel.
    SUM_K = 0  # sum of w k
    SUM_G = 1  # sum of w g
    SUM_KK = 2  # sum of w k^2
    SUM_GRR = 3  # sum of w g r^2
    NEAREST = 4
    N_SUMS = 4
    MOST_GROUP_SIZE = 256

cdef double TO_BASE_TWO = -0.7213475204444817  # exp(-x / 2) = 2^(TO_BASE_TWO x)

cdef struct SmoothJob:
    Walk walk
    int power  # 0 for the Gaussian
    int order
    double tolerance  # relative; it bounds what is dropped, and chooses the precision
    bint has_floors, even_weights, floats_hold_weights
    double heaviest
    double* scalars  # (m, 5)
    double* first  # (m, d): sum of w g (x - q)
    double* second  # (m, d, d): sum of w h (x - q)(x - q)'


cdef inline double gaussian_reach(SmoothJob* job, double mass, double log_floor) noexcept nogil:
    """Beyond it, this much mass adds a smaller share than the tolerance to a sum over the floor."""
    return sqrt(max(2 * (log(mass / job.tolerance) - log_floor), 0.0)) * (1 + MARGIN)


cdef Span smooth_reach(Walk* walk, Size number, Shell* shell, Worker* _worker) noexcept nogil:
    cdef SmoothJob* job = <SmoothJob*>walk
    cdef Node* node = walk.queries.nodes + number
    if job.power:
        return Span(-1, 1 + 2 * MARGIN + node.radius)
    cdef Size i, d = walk.sources.d
    cdef double log_floor = INFINITY, mass = 0
    if job.has_floors:
        for i in range(node.start, node.end):
            log_floor = min(log_floor, walk.queries.rows[i * (d + 1) + d])
    else:
        log_floor = probe(walk.sources, walk.queries.centres + number * d, node.radius).log_sum
    if job.even_weights:
        mass = shell.size * job.heaviest
    else:
        for i in range(shell.n_nodes):
            mass += walk.sources.sums[shell.nodes[i] * (d + 1) + d]
        for i in range(shell.n_points):
            mass += walk.sources.rows[shell.points[i] * (d + 1) + d]
    return Span(-1, gaussian_reach(job, mass, log_floor) + node.radius)


cdef inline void gaussian_factors(
    vec* factors, const vec* weights, Size count, int width, vec* nearest, vec* keep, vec* sums
) noexcept nogil:
    """Turn squared distances into w g. `keep` rescales the sums so far to the new `nearest`."""
    cdef vec least, gap2, kernel, factor, total, squares, spread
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
        keep[v] = power_of_two((nearest[v] - least) * scale, False)
        nearest[v] = least
        total = squares = spread = constant(factors, 0)
        for i in range(count):
            gap2 = factors[i * width + v]
            kernel = power_of_two((gap2 - least) * scale, False)
            factor = factors[i * width + v] = kernel * broadcast(weights, i)
            total = total + factor
            squares = multiply_add(factor, kernel, squares)
            spread = multiply_add(factor, gap2, spread)
        sums[SUM_K * width + v] = sums[SUM_G * width + v] = total
        sums[SUM_KK * width + v], sums[SUM_GRR * width + v] = squares, spread


cdef inline void add_compact(vec* sums, vec gap2, vec* factor, vec* bend, int power) noexcept nogil:
    """Add sources to the scalar sums. `factor` comes as w and leaves as w g; `bend` gets w h."""
    cdef vec zero = constant(sums, 0), one = constant(sums, 1)
    # A point on the rim stays in the window however its coordinates were rounded.
    cdef vec slope = if_le(gap2, constant(sums, 1 + 2 * MARGIN), factor[0], zero)
    gap2 = lower(gap2, one)
    cdef vec rest = one - gap2, kernel = rest
    bend[0] = zero
    if power >= 2:
        bend[0], slope, kernel = slope, slope * rest, kernel * rest
    if power == 3:
        bend[0], slope, kernel = slope, slope * rest, kernel * rest
    factor[0] = slope
    sums[SUM_K], sums[SUM_G] = multiply_add(slope, rest, sums[SUM_K]), sums[SUM_G] + slope
    sums[SUM_KK] = multiply_add(slope * rest, kernel, sums[SUM_KK])
    sums[SUM_GRR] = multiply_add(slope, gap2, sums[SUM_GRR])


cdef inline void compact_factors(
    vec* factors, vec* bends, const vec* weights, Size count, int width, int power, vec* sums
) noexcept nogil:
    """Turn squared distances into w g, and set `bends` to w h."""
    cdef vec[N_SUMS] totals
    cdef vec factor, bend
    cdef Size i, v
    for v in range(width):
        for i in range(N_SUMS):
            totals[i] = constant(factors, 0)
        for i in range(count):
            factor = broadcast(weights, i)
            add_compact(&totals[0], factors[i * width + v], &factor, &bend, power)
            factors[i * width + v], bends[i * width + v] = factor, bend
        for i in range(N_SUMS):
            sums[i * width + v] = totals[i]


cdef inline void add_columns(
    double* totals, const vec* part, const vec* keep, Size columns, int width
) noexcept nogil:
    cdef Size c, v, lane, at, lanes = lanes_of(part)
    for c in range(columns):
        for v in range(width):
            at = (c * width + v) * lanes
            for lane in range(lanes):
                totals[at + lane] = (
                    totals[at + lane] * get(keep + v, lane) + get(part, at + lane)
                )


cdef inline Size total_columns(SmoothJob* job) noexcept nogil:
    cdef Size d = job.walk.sources.d
    return N_SUMS + (d if job.order >= 1 else 0) + (d * (d + 3) // 2 if job.order == 2 else 0)


cdef void add_block(
    SmoothJob* job, double* totals, vec* nearest, const vec* panel, int width, const vec* block,
    const vec* weights, Size count, vec* scratch,
) noexcept nogil:
    """Add one block of sources to the totals of one panel."""
    cdef Size i, k, v, d = job.walk.sources.d, lanes = width * lanes_of(panel)
    cdef vec* factors = scratch
    cdef vec* bends = factors + BLOCK * PANEL
    cdef vec* levers = bends + BLOCK * PANEL
    cdef vec* part = levers + BLOCK * PANEL
    cdef vec[4] keep, keep_twice
    distances(factors, width, panel, skip(block, 1), count, d, width)
    if job.power:
        compact_factors(factors, bends, weights, count, width, job.power, part)
    else:
        gaussian_factors(factors, weights, count, width, nearest, &keep[0], part)
        bends = factors
    for v in range(width):
        if job.power:
            keep[v], nearest[v] = constant(panel, 1), constant(panel, 0)
        keep_twice[v] = keep[v] * keep[v]
    for k in range(N_SUMS):
        add_columns(
            totals + k * lanes, part + k * width, &keep_twice[0] if k == SUM_KK else &keep[0], 1,
            width,
        )
    if job.order == 0:
        return
    products(part, factors, skip(block, 1), count, d + 1, d, width)
    add_columns(totals + N_SUMS * lanes, part, &keep[0], d, width)
    totals += (N_SUMS + d) * lanes
    # Row k of the second moment: the sums of w h (x - q)[k] times 1, x[0], ..., x[k].
    for k in range(d if job.order == 2 else 0):
        for i in range(count):
            for v in range(width):
                levers[i * width + v] = bends[i * width + v] * (
                    broadcast(block, i * (d + 1) + 1 + k) - panel[k * width + v]
                )
        products(part, levers, block, count, d + 1, k + 2, width)
        add_columns(totals, part, &keep[0], k + 2, width)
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


cdef double sum_group(
    vec* kind, SmoothJob* job, Shell* shell, const double* centre, Size first, Size count,
    Worker* worker,
) noexcept nogil:
    """Finish `count` queries in the precision of `kind`. Return their greatest `nearest`."""
    cdef Points* queries = job.walk.queries
    cdef Size d = queries.d, columns = total_columns(job), lanes = lanes_of(kind)
    cdef Size n_vectors = vectors_for(count, lanes), n_panels = vectors_for(n_vectors, PANEL)
    cdef Size n_held = n_vectors * (d + 1) + BLOCK + block_vectors(kind, d)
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
        fill_block(block, weights, job.walk.sources, shell.points + start, size, centre)
        for i in range(n_panels):
            at = i * PANEL
            add_block(
                job, totals + at * lanes * columns, nearest + at, panels + at * d,
                <int>min(PANEL, n_vectors - at), block, weights, size, panels + n_held,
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


cdef inline bint floats_suffice(SmoothJob* job, double radius, double nearest) noexcept nogil:
    """Whether float32 keeps the exponents that matter within three times the tolerance."""
    cdef double reach = sqrt(nearest + 9) if job.power == 0 else 1
    cdef double error = 1.3e-7 * (radius + reach) * reach * (1 + sqrt(job.walk.sources.d) / 10)
    # Near its rim a compact kernel's relative error has no bound, which only a step can bear.
    return (
        job.floats_hold_weights and error < min(3 * job.tolerance, 1e-3)
        and (job.power == 0 or job.tolerance >= 1e-3)
    )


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


def smooth_sums(
    Tree sources not None,
    const double[:, ::1] queries not None,
    int power,
    int order,
    double tolerance,
    const double[::1] log_floors=None,
):
    """The five scalars of each query, and its first and second moments as far as `order`.

    `log_floors`, if known, are lower bounds on the logarithms of the Gaussian sums.
    """
    cdef SmoothJob job
    cdef Size m = queries.shape[0], d = sources.tree.d
    cdef Size group_size = 64 if d <= 6 else MOST_GROUP_SIZE
    if order == 2 and d > 16:
        group_size = 8  # each lane holds d^2 / 2 totals
    scalars = np.empty((m, N_SUMS + 1))
    first = np.empty((m, d if order >= 1 else 0))
    second = np.empty((m, d, d if order == 2 else 0))
    job.walk = new_walk(sources, smooth_reach, smooth_finish, group_size)
    job.walk.tight_radius = 0.25 if power else 1.2
    if d <= MOST_ALONE_FEATURES:
        sources.keep_columns()
        keep_boxes(sources)
        if tolerance >= 1e-3:
            keep_float_columns(sources)
        job.walk.bypass = smooth_alone
    else:
        allow_parting(&job.walk, sources, m)
    job.walk.largest_radius = 1e4  # the moments lose this many digits to the common centre
    job.power, job.order, job.tolerance = power, order, tolerance
    job.has_floors, job.heaviest = log_floors is not None, sources.heaviest
    job.even_weights = sources.heaviest <= 2 * sources.lightest
    job.floats_hold_weights = sources.lightest >= 0.5 and sources.heaviest <= 1e9
    job.scalars, job.first = <double*>address(scalars), <double*>address(first)
    job.second = <double*>address(second)
    run_walk(&job.walk, queries, log_floors)
    return scalars, first, second
