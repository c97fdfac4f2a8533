# The radius of the smallest ball around each query that holds a given weight.
#
# That radius is 1-Lipschitz in the query. So once it is known at the centre of a group of radius
# s, only the sources within 2 s of it can decide it for the group. Within a group it is nearly
# linear, so each query selects among the few sources in a thin band around a guess.
# Requires: base, kdtree, shells, walk

cdef struct Band:
    double low2, high2  # squared radii
    double below  # the weight within the lower one
    uint8_t* marks  # for each vector of the shell, its lanes in the band

cdef struct RadiusJob:
    Walk walk
    double weight
    double* radii


cdef const double* list_distances(
    Walk* walk, Shell* shell, const double* centre, double* values, double* room
) noexcept nogil:
    """Write the shell's squared distances. Return its weights, which may be put in `room`."""
    cdef const double* row
    cdef Size i, d = walk.sources.d, stride = shell.stride
    if not walk.in_columns:
        for i in range(shell.n_points):
            row = walk.sources.rows + shell.points[i] * (d + 1)
            values[i], room[i] = distance2(row, centre, d), row[d]
        return room
    row = shell.columns
    for i in range(vectors_for(shell.n_points, LANES_D)):
        store(values + i * LANES_D, column_distance2(row + i * LANES_D, stride, centre, d))
    return row + d * stride


cdef Span radius_reach(Walk* walk, Size number, Shell* shell, Worker* worker) noexcept nogil:
    cdef Size d = walk.sources.d, room = shell.n_points + SLACK
    cdef double* values = <double*>reserve(worker, FOR_TILE, 24 * room)
    if values == NULL:
        return Span(-1, 0)
    cdef const double* weights = list_distances(
        walk, shell, walk.queries.centres + number * d, values, values + 2 * room
    )
    cdef double wanted = (<RadiusJob*>walk).weight - shell.inside[d]
    cdef double radius = select_near(
        values, weights, values + room, shell.n_points, wanted,
        (shell.span.outer + shell.span.inner) / 2, (shell.span.outer - shell.span.inner) / 5
    )
    cdef double error = 2 * walk.queries.nodes[number].radius + radius * MARGIN
    return Span(radius - error if radius > error else -1, radius + error)


cdef inline double likely_change(Points* queries, Size row, Size first) noexcept nogil:
    """How far this query's radius is likely to lie from that of the row before."""
    cdef Size d = queries.d
    cdef const double* point = queries.rows + row * (d + 1)
    return 0 if row == first else sqrt(distance2(point, point - d - 1, d) / d)


cdef inline void mark_bands_in(
    Band* bands, Shell* shell, const double* rows, Size d
) noexcept nogil:
    cdef vd[QUERIES_PER_PASS] low2, high2, below
    cdef double[QUERIES_PER_PASS][FEW_FEATURES] centres
    cdef uint8_t* marks[QUERIES_PER_PASS]
    cdef const double* columns = shell.columns
    cdef Size i, k, q, stride = shell.stride
    cdef vd weight
    cdef vd[QUERIES_PER_PASS] gaps2
    for q in range(QUERIES_PER_PASS):
        low2[q], high2[q] = splat_d(bands[q].low2), splat_d(bands[q].high2)
        below[q], marks[q] = splat_d(0), bands[q].marks
        for k in range(d):
            centres[q][k] = rows[q * FEW_FEATURES + k]
    for i in range(vectors_for(shell.n_points, LANES_D)):
        weight = load(columns + d * stride + i * LANES_D)
        for q in range(QUERIES_PER_PASS):
            gaps2[q] = column_distance2(columns + i * LANES_D, stride, &centres[q][0], d)
        for q in range(QUERIES_PER_PASS):
            below[q] = below[q] + if_le_d(gaps2[q], low2[q], weight, splat_d(0))
            marks[q][i] = between_d(low2[q], gaps2[q], high2[q])
    for q in range(QUERIES_PER_PASS):
        bands[q].below = sum_lanes(below[q])


cdef void mark_bands(Band* bands, Shell* shell, const double* rows, Size d) noexcept nogil:
    """One pass over the shell for a few queries, whose rows are FEW_FEATURES apart."""
    if d == 1:
        mark_bands_in(bands, shell, rows, 1)
    elif d == 2:
        mark_bands_in(bands, shell, rows, 2)
    elif d == 3:
        mark_bands_in(bands, shell, rows, 3)
    else:
        mark_bands_in(bands, shell, rows, d)


cdef inline uint64_t word_of(const uint8_t* b) noexcept nogil:
    """Eight bytes, the first lowest. Compilers make this one load."""
    return (
        <uint64_t>b[0] | <uint64_t>b[1] << 8 | <uint64_t>b[2] << 16 | <uint64_t>b[3] << 24
        | <uint64_t>b[4] << 32 | <uint64_t>b[5] << 40 | <uint64_t>b[6] << 48 | <uint64_t>b[7] << 56
    )


cdef double select_in_band(
    Band* band, Shell* shell, const double* query, Size d, double wanted, double* room
) noexcept nogil:
    """The radius that holds `wanted`, or -1 if it lies outside the band."""
    cdef double* weights = room + shell.n_points + 2 * SLACK
    cdef const double* columns
    cdef Size word, lane, count = 0
    cdef uint64_t marks
    cdef unsigned chosen
    cdef vd gaps2, weight, total = splat_d(0)
    wanted -= band.below
    for word in range(vectors_for(shell.n_points, 8 * LANES_D) if wanted > 0 else 0):
        marks = word_of(band.marks + 8 * word)
        while marks:
            lane = lowest_bit(marks) // 8
            chosen, marks = <uint8_t>(marks >> (8 * lane)), marks & ~(<uint64_t>255 << (8 * lane))
            columns = shell.columns + (8 * word + lane) * LANES_D
            weight = load(columns + d * shell.stride)
            gaps2 = column_distance2(columns, shell.stride, query, d)
            store(room + count, pack_lanes(chosen, gaps2))
            store(weights + count, pack_lanes(chosen, weight))
            total, count = total + keep_lanes(chosen, weight), count + count_lanes(chosen)
    if not 0 < wanted <= sum_lanes(total):
        return -1
    cdef double width = band.high2 - band.low2, error = width / sqrt(count)
    cdef double guess = band.low2 + width * wanted / sum_lanes(total)
    return sqrt(select_by_weight(room, weights, room, count, wanted, guess - error, guess + error))


cdef void mean_of_columns(double* mean, Shell* shell, Size d) noexcept nogil:
    cdef Size i, k
    cdef vd weight, total, mass
    for k in range(d):
        total = mass = splat_d(0)
        for i in range(vectors_for(shell.n_points, LANES_D)):
            weight = load(shell.columns + d * shell.stride + i * LANES_D)
            total = fma_d(load(shell.columns + k * shell.stride + i * LANES_D), weight, total)
            mass = mass + weight
        mean[k] = sum_lanes(total) / sum_lanes(mass)


cdef void radii_in_columns(Walk* walk, Size number, Shell* shell, Worker* worker) noexcept nogil:
    cdef RadiusJob* job = <RadiusJob*>walk
    cdef Points* queries = walk.queries
    cdef Node* node = queries.nodes + number
    cdef Size k, q, first = node.start, d = queries.d, room = shell.n_points + 2 * SLACK
    cdef Size n_marks = 8 * vectors_for(shell.n_points, 8 * LANES_D)
    cdef double* values = <double*>reserve(
        worker, FOR_TILE, 24 * room + QUERIES_PER_PASS * n_marks
    )
    if values == NULL:
        return
    cdef Band[QUERIES_PER_PASS] bands
    cdef double[QUERIES_PER_PASS][FEW_FEATURES] rows
    cdef double[QUERIES_PER_PASS] guesses
    cdef double[FEW_FEATURES] gradient
    cdef const double* known = queries.centres + number * d
    cdef const double* weights
    cdef double wanted = job.weight - shell.inside[d], radius = shell.span.outer - 2 * node.radius
    cdef double mean_error = node.radius * (0.01 + 1 / sqrt(room))
    # The radius's gradient points from the mean of the sources at that radius to the query.
    mean_of_columns(&gradient[0], shell, d)
    for k in range(d):
        gradient[k] = (known[k] - gradient[k]) / shell.span.outer
    memset(values + 3 * room, 0, QUERIES_PER_PASS * n_marks)
    while first < node.end:
        for q in range(QUERIES_PER_PASS):
            guesses[q] = radius
            for k in range(d):
                rows[q][k] = queries.rows[min(first + q, node.end - 1) * (d + 1) + k]
                guesses[q] += gradient[k] * (rows[q][k] - known[k])
            bands[q] = Band(
                max(guesses[q] - 3.5 * mean_error, 0.0) ** 2, (guesses[q] + 3.5 * mean_error) ** 2,
                0, <uint8_t*>(values + 3 * room) + q * n_marks,
            )
        mark_bands(&bands[0], shell, &rows[0][0], d)
        for q in range(min(<Size>QUERIES_PER_PASS, node.end - first)):
            known = queries.rows + (first + q) * (d + 1)
            radius = select_in_band(&bands[q], shell, known, d, wanted, values)
            if radius < 0:
                weights = list_distances(walk, shell, known, values, NULL)
                radius = select_near(
                    values, weights, values + room, shell.n_points, wanted, guesses[q],
                    10 * mean_error,
                )
            job.radii[queries.origins[first + q]] = radius
            mean_error += (fabs(radius - guesses[q]) - mean_error) / 8
        first += QUERIES_PER_PASS


cdef void radius_finish(Walk* walk, Size number, Shell* shell, Worker* worker) noexcept nogil:
    cdef RadiusJob* job = <RadiusJob*>walk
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
    cdef vd* unused = panel + d * PANEL
    cdef vd* block = unused + BLOCK
    cdef int64_t[BLOCK] chosen
    cdef Size i, at, count, first = node.start
    cdef double radius = 0
    for i in range(n):
        weights[i] = walk.sources.rows[shell.points[i] * (d + 1) + d]
    while first < node.end and not stopped(worker):
        count = min(batch, node.end - first)
        for i in range(count):
            chosen[i] = first + i
        fill_block(block, unused, queries.rows, chosen, count, d, NULL)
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
                likely_change(queries, first + i, node.start),
            )
        first += count


def enclosing_radii(KDTree sources not None, const double[:, ::1] queries not None, double weight):
    """For each query, the least distance within which the sources weigh at least `weight`."""
    cdef RadiusJob job
    radii = np.empty(queries.shape[0])
    job.walk = new_walk(sources, radius_reach, radius_finish, 64)
    job.walk.needs_points = True
    use_columns(&job.walk, sources)
    if job.walk.in_columns:
        job.walk.finish = radii_in_columns
    job.weight, job.radii = weight, <double*>address(radii)
    run_walk(&job.walk, queries, None)
    return radii
