# The radius of the smallest ball around each query that holds a given weight.
#
# That radius is 1-Lipschitz in the query. So once it is known at the centre of a group of radius
# s, only the sources within 2 s of it can decide it for the group. Within a group it is nearly
# linear, so each query selects among the few sources in a thin band around a guess. In the
# plane, a polar grid finds that band without reading the whole shell.
# Requires: base, kdtree, shells, walk, polar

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


cdef double sampled_radius(
    const double* values, const double* weights, Size count, double wanted, double* room
) noexcept nogil:
    """A guess, from squared distances. They are in the tree's order, which stratifies a sample."""
    cdef Size i, every = count // RADIUS_SAMPLE
    cdef double* drawn = room + RADIUS_SAMPLE + SLACK
    for i in range(RADIUS_SAMPLE):
        room[i] = values[i * count // RADIUS_SAMPLE + every // 2]
        drawn[i] = weights[i * count // RADIUS_SAMPLE + every // 2]
    return select_near(room, drawn, room, RADIUS_SAMPLE, wanted * RADIUS_SAMPLE / count, 0, 0)


cdef Span radius_reach(Walk* walk, Size number, Shell* shell, Worker* worker) noexcept nogil:
    cdef Size d = walk.sources.d, room = shell.n_points + SLACK
    cdef double* values = <double*>reserve(worker, FOR_TILE, 24 * room)
    if values == NULL:
        return Span(-1, 0)
    cdef const double* weights = list_distances(
        walk, shell, walk.queries.centres + number * d, values, values + 2 * room
    )
    cdef double wanted = (<RadiusJob*>walk).weight - shell.inside[d]
    cdef double width = shell.span.outer - shell.span.inner
    cdef double radius = shell.span.outer - width / 2, error = width / 5
    if shell.n_points > 8 * RADIUS_SAMPLE:
        radius = sampled_radius(values, weights, shell.n_points, wanted, values + room)
        error = (width or radius) / 25
    radius = select_near(values, weights, values + room, shell.n_points, wanted, radius, error)
    error = 2 * walk.queries.nodes[number].radius + radius * MARGIN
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


cdef inline double select_kept(
    Band* band, double* values, const double* weights, Size count, double wanted, double total
) noexcept nogil:
    """Select among the band's squared distances, which weigh `total`; -1 if none will do."""
    if not 0 < wanted <= total:
        return -1
    cdef double width = band.high2 - band.low2, error = width / sqrt(count)
    cdef double guess = band.low2 + width * wanted / total
    return sqrt(
        select_by_weight(values, weights, values, count, wanted, guess - error, guess + error)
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
    return select_kept(band, room, weights, count, wanted, sum_lanes(total))


cdef double select_on_rim(
    Polar* polar, const double* query, double low, double high, double wanted, double* room
) noexcept nogil:
    """The radius that holds `wanted`, or -1 if it is not between `low` and `high`."""
    cdef Band band = Band(low * low, high * high, 0, NULL)
    cdef Rim rim
    cdef const double* columns = polar.columns
    cdef double[2] point = [query[0], query[1]]
    cdef const double* at
    cdef Size i, count = 0, stride = polar.stride
    cdef double* weights = room + stride + SLACK
    cdef unsigned chosen
    cdef vd gaps2, weight, zero = splat_d(0), below = zero, total = zero
    cdef vd low2 = splat_d(band.low2), high2 = splat_d(band.high2)
    cdef const uint32_t* vectors = polar.vectors
    find_rim(&rim, polar, query, low, high, 1)
    for i in range(rim.n_vectors):
        at = columns + <Size>vectors[i] * LANES_D
        gaps2, weight = column_distance2(at, stride, &point[0], 2), load(at + 2 * stride)
        chosen = between_d(low2, gaps2, high2)
        below = below + if_le_d(gaps2, low2, weight, zero)
        total = total + if_le_d(gaps2, high2, weight, zero)
        store(room + count, pack_lanes(chosen, gaps2))
        store(weights + count, pack_lanes(chosen, weight))
        count += count_lanes(chosen)
    wanted -= rim.inside[0] + sum_lanes(below)
    return select_kept(&band, room, weights, count, wanted, sum_lanes(total - below))


cdef void radius_gradient(
    double* gradient, Shell* shell, const double* centre, Size d
) noexcept nogil:
    """It points from the mean of the sources at that radius to the query."""
    cdef Size i, k
    cdef vd weight, total, mass
    for k in range(d):
        total = mass = splat_d(0)
        for i in range(vectors_for(shell.n_points, LANES_D)):
            weight = load(shell.columns + d * shell.stride + i * LANES_D)
            total = fma_d(load(shell.columns + k * shell.stride + i * LANES_D), weight, total)
            mass = mass + weight
        gradient[k] = (centre[k] - sum_lanes(total) / sum_lanes(mass)) / shell.span.outer


cdef void radii_in_polar(Walk* walk, Size number, Shell* shell, Worker* worker) noexcept nogil:
    """The group is wide, so each radius corrects the gradient that guesses the next."""
    cdef RadiusJob* job = <RadiusJob*>walk
    cdef Points* queries = walk.queries
    cdef Node* node = queries.nodes + number
    cdef const double* known = queries.centres + 2 * number
    cdef const double* query
    cdef const double* weights
    cdef Polar polar
    cdef Size row
    cdef double[2] gradient
    cdef double wanted = job.weight - shell.inside[2], radius = shell.span.outer - 2 * node.radius
    cdef double x, y, guess, error, miss, step, stretch, usual_step = node.radius / 4
    cdef double mean_error = node.radius / sqrt(shell.n_points)
    if not sort_shell(&polar, shell, known, sectors_for(shell.n_points), 1, False, worker):
        return
    cdef double* values = <double*>reserve(worker, FOR_TILE, 24 * (polar.stride + SLACK))
    radius_gradient(&gradient[0], shell, known, 2)
    for row in range(node.start, node.end if values else 0):
        query = queries.rows + 3 * row
        x, y = query[0] - known[0], query[1] - known[1]
        guess, step = radius + gradient[0] * x + gradient[1] * y, sqrt(x * x + y * y)
        if not shell.span.inner + node.radius <= guess <= shell.span.outer - node.radius:
            guess = radius
        stretch = (1 + step / (usual_step + MARGIN * node.radius)) / 2
        radius, error = -1, 2.5 * mean_error * stretch + MARGIN * guess
        while radius < 0 and error < node.radius:
            radius = select_on_rim(&polar, query, guess - error, guess + error, wanted, values)
            error *= 4
        if radius < 0:
            weights = list_distances(walk, shell, query, values, NULL)
            radius = select_near(
                values, weights, values + polar.stride, shell.n_points, wanted, guess, node.radius
            )
        job.radii[queries.origins[row]], known, miss = radius, query, radius - guess
        mean_error += (fabs(miss) / stretch - mean_error) / 8
        usual_step += (step - usual_step) / 8
        miss /= step * step + 8 * usual_step * usual_step + mean_error * mean_error
        gradient[0], gradient[1] = gradient[0] + miss * x, gradient[1] + miss * y
    release(worker, polar.columns)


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
    radius_gradient(&gradient[0], shell, known, d)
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


cdef void columns_finish(Walk* walk, Size number, Shell* shell, Worker* worker) noexcept nogil:
    if walk.accept and suits_polar(walk.queries.nodes + number, shell):
        radii_in_polar(walk, number, shell, worker)
    else:
        radii_in_columns(walk, number, shell, worker)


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
    job.walk.opens_nodes = job.walk.needs_points = True
    use_columns(&job.walk, sources)
    if job.walk.in_columns:
        job.walk.finish = columns_finish
    if sources.tree.d == 2:
        job.walk.accept = is_polar_group
    job.weight, job.radii = weight, <double*>address(radii)
    run_walk(&job.walk, queries, None)
    return radii
