# Exact gradient lines of an Epanechnikov estimate. A line that moves by t can cross only the rims
# within t of it, so their rows are kept in nested shells, each rebuilt from the next wider one.
# Requires: base, spatial/kdtree, spatial/boxes, line, polyline, crossings


cdef inline double shell_margin(double length) noexcept nogil:
    return 1.01 * length + THINNEST_SHELL


cdef inline void thin_shell(
    Line* line, RimShell* shell, RimShell* thinner, double length, Size d
) noexcept nogil:
    cdef double margin = shell_margin(length)
    cdef vd gap, gap2, low = splat_d((1 - margin) ** 2), high = splat_d((1 + margin) ** 2)
    cdef Size i = 0, k, count = 0, stride = shell.stride, thinner_stride = thinner.stride
    cdef const double* source = shell.columns
    cdef double* target = thinner.columns
    cdef unsigned chosen
    while i < shell.count:
        gap2 = column_distance2(source + i, stride, line.offset, d)
        chosen = le_d(low, gap2) & le_d(gap2, high) & first_bits(shell.count - i)
        for k in range(d + 1 if chosen or d <= 3 else 0):
            gap = pack_lanes(chosen, load(source + k * stride + i))
            store(target + k * thinner_stride + count, gap)
        count += count_lanes(chosen)
        i += LANES_D
    close_shell(thinner, count, d)


cdef inline bint open_shell(Line* line, RimShell* shell, Size most_rows) noexcept nogil:
    """There is a column to spare, for the rows' sides."""
    shell.stride = padded_stride(most_rows)
    shell.columns = <double*>acquire(line.worker, 8 * (line.job.sources.d + 2) * shell.stride)
    return shell.columns != NULL


cdef inline void close_shell(RimShell* shell, Size count, Size d) noexcept nogil:
    cdef Size k
    shell.count = count
    for k in range(d + 2):
        store(shell.columns + k * shell.stride + count, splat_d(0))


cdef inline Ending go_through_in(Line* line, RimShell* shell, double length, Size d) noexcept nogil:
    if shell.count <= FEW_SHELL_ROWS or length < THINNEST_SHELL:
        return step_through(line, shell, shell.columns + (d + 1) * shell.stride, length, d)
    cdef RimShell thinner
    cdef Ending ending = UNDER_WAY
    cdef Size _
    if not open_shell(line, &thinner, shell.count):
        return OUT_OF_STEPS
    for _ in range(SHELL_PARTS):
        thin_shell(line, shell, &thinner, length / SHELL_PARTS, d)
        ending = go_through(line, &thinner, length / SHELL_PARTS)
        if ending != UNDER_WAY:
            break
    release(line.worker, thinner.columns)
    return ending


cdef Ending go_through(Line* line, RimShell* shell, double length) noexcept nogil:
    """Go a distance, given every row that is within it of its rim."""
    cdef Size d = line.job.sources.d
    if d == 2:
        return go_through_in(line, shell, length, 2)
    if d == 3:
        return go_through_in(line, shell, length, 3)
    return go_through_in(line, shell, length, d)


cdef void recount(Line* line, Runs* runs, RimShell* shell, bint known) noexcept nogil:
    """Sum the window afresh and fill the widest shell. Rows on their rims keep `known` sides."""
    cdef Size edge, i, k, count = 0, d = line.job.sources.d
    cdef double gap, gap2, margin = shell_margin(WIDEST_SHELL)
    cdef const double* row
    line.mass = line.height = 0
    memset(line.moment, 0, 8 * d)
    for edge in range(0, runs.n_edges, 2):
        for i in range(runs.edges[edge], runs.edges[edge + 1]):
            row, gap2 = line.job.sources.rows + i * (d + 1), 0
            for k in range(d):
                gap = offset_of(line, row, k)
                gap2 += gap * gap
            if not (known and fabs(gap2 - 1) < THINNEST_SHELL):
                line.sides[i] = INSIDE if gap2 <= line.job.rim else OUTSIDE
            if line.sides[i] == INSIDE:
                count_row(line, i, 1, d)
            if (1 - margin) ** 2 <= gap2 <= (1 + margin) ** 2:
                for k in range(d):
                    shell.columns[k * shell.stride + count] = row[k] - line.start[k]
                shell.columns[d * shell.stride + count] = i
                count += 1
    line.most_mass = line.mass
    close_shell(shell, count, d)


cdef void trace_task(void* data, Size task, Worker* worker) noexcept nogil:
    cdef RimJob* job = <RimJob*>data
    cdef Points* sources = job.sources
    cdef Size k, d = sources.d, n_edges = sources.n_nodes + 2
    cdef Size n_values = 13 * d + SLACK + (2 * d * d if job.downhill else 0)
    cdef double* point = <double*>reserve(worker, FOR_TILE, 8 * (n_values + n_edges) + sources.n)
    if point == NULL:
        return
    memset(point, 0, 8 * (13 * d + SLACK))
    cdef Line line
    memset(&line, 0, sizeof(Line))
    line.job, line.worker, line.polyline = job, worker, job.polylines + task
    line.start, line.target = job.starts + task * d, job.targets[task]
    line.offset, line.moment, line.velocity = point + d, point + 2 * d, point + 3 * d
    line.accel, line.move, line.least_slopes = point + 4 * d, point + 5 * d, point + 6 * d
    line.most_slopes, line.parts, line.amounts = point + 7 * d, point + 8 * d, point + 9 * d
    line.active, line.normals = <int64_t*>point + 12 * d, point + 13 * d
    line.factor = line.normals + (d * d if job.downhill else 0)
    cdef Runs runs = new_runs(sources, <int64_t*>point + n_values)
    line.sides = <signed char*>(runs.edges + n_edges)
    if job.timing != UNTIMED and not add_vertex(&line, d):
        return

    cdef RimShell shell
    cdef Ending ending = UNDER_WAY
    cdef bint known = False
    while ending == UNDER_WAY or ending == TO_BE_RECOUNTED:
        for k in range(d):
            point[k] = line.start[k] + line.offset[k]
        if not open_shell(&line, &shell, find_runs(&runs, point, 1 + shell_margin(WIDEST_SHELL))):
            return
        recount(&line, &runs, &shell, known)
        if not known:
            line.first_height = line.marked_height = line.height
        ending = go_through(&line, &shell, WIDEST_SHELL) if known or line.height > 0 else NO_HEIGHT
        known = True
        release(worker, shell.columns)
    if job.timing != UNTIMED and dot(line.offset, line.offset, d) > 0:
        add_vertex(&line, d)
    for k in range(d):
        job.ends[task * (d + 1) + k] = line.offset[k]
    job.ends[task * (d + 1) + d], job.endings[task] = line.height, ending


def trace_rims(
    KDTree sources not None,
    const double[::1] rates not None,
    const double[:, ::1] starts not None,
    const double[::1] targets not None,
    bint downhill,
    int timing,
    Size max_steps,
    double narrowest=1,
):
    """Follow lines until S reaches their targets, or for `max_steps` after the last rim.

    Return each line's whole move with S at its end, its `Ending`, and its number of vertices; then
    all vertices, as moves from their starts with their times. Only uphill lines can be timed.

    If the `narrowest` kernel has a radius under 1, lines do not move along the last axis.
    """
    cdef Size i, first = 0, m = starts.shape[0], d = sources.tree.d
    if m == 0 or starts.shape[1] != d:
        raise ValueError("The starts do not match the sources.")
    keep_boxes(sources)
    ends, endings = np.empty((m, d + 1)), np.empty(m, dtype=np.uint8)
    polylines = np.zeros((m, sizeof(Polyline) // sizeof(Size)), dtype=np.intp)
    # An overstep along a slow axis is a long time for a fast one. Sliding never makes one up.
    cdef double overstep = OVERSTEP * narrowest * narrowest * np.min(rates) / np.max(rates)
    overstep = max(0 if downhill else overstep, 1e-13)
    # Uphill, a start on a rim is inside it, as it is for `smooth_sums`.
    cdef double rim = 1 if downhill else 1 + 2 * MARGIN
    cdef RimJob job = RimJob(
        &sources.tree, optional(rates, d), &starts[0, 0], optional(targets, m), downhill,
        <Timing>timing, max_steps, rim, overstep, CHORD_ERROR * narrowest, d - (narrowest < 1),
        <double*>address(ends), <uint8_t*>address(endings), <Polyline*>address(polylines),
    )
    cdef double* out
    try:
        run(trace_task, &job, m, m * d * (1e4 + 100.0 * sources.tree.n))
        counts = polylines[:, 1].astype(np.int64)
        vertices = np.empty((counts.sum(), d + 1))
        out = <double*>address(vertices)
        for i in range(m if timing != UNTIMED else 0):
            memcpy(out + first, job.polylines[i].vertices, 8 * job.polylines[i].count * (d + 1))
            first += job.polylines[i].count * (d + 1)
    finally:
        for i in range(m):
            free(job.polylines[i].vertices)
    return ends, endings, counts, vertices
