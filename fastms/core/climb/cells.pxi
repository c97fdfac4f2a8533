# Basins on the lattice: a cell whose corners share a label gives that label to what enters it.
#
# A corner's label is stored at the first node that its cell touches; -1 is no label yet.
# Requires: base, lattice/bricks, lattice/interpolate, spaces, steps

cdef struct CellJob:
    Spline spline
    const int32_t* corners
    double* points
    int64_t* labels
    int32_t* steps
    int64_t* counts  # for each task, one a label after that of -1
    uint8_t* missed  # one a point
    Size m, max_steps, rows_per_task, n_counts
    double trust
    const double* profile  # the sum of w g, if the kernels differ in width
    Confines space


cdef inline Size shared_label(const int32_t* corner, Size d) noexcept nogil:
    cdef Size i, j
    cdef int32_t label = corner[0], differ = 0
    for i in range(2 if d == 3 else 1):
        for j in range(2 if d > 1 else 1):
            differ |= corner[(i * SIDE + j) * SIDE] ^ label
            differ |= corner[(i * SIDE + j) * SIDE + 1] ^ label
    return -1 if differ else label


cdef inline void climb_cells(CellJob* job, Size first, Size end, Size d) noexcept nogil:
    """Climbs take their steps in turn, so that the processor can overlap them."""
    cdef Places places
    cdef Derivatives found, profile
    cdef Taps taps
    cdef const double* within
    cdef double[3 * BATCH] points
    cdef Size[BATCH] rows
    cdef uint8_t[BATCH] slow
    cdef Size i, k, row, node, n_going, n_active = end - first, step = 0
    cdef double length2, rate, variance
    cdef bint trusted
    cdef bint confined = job.space.radius != 0 or job.space.walls != NULL
    for i in range(first, end if confined else first):
        confine(job.points + i * d, &job.space, d)
    memcpy(points, job.points + first * d, 8 * n_active * d)
    for i in range(n_active):
        rows[i], slow[i] = first + i, False
    while n_active:
        place(&places, job.spline.index, points, n_active, d, False)
        n_going = 0
        for i in range(n_active):
            row, node = rows[i], places.nodes[i]
            job.labels[row] = shared_label(job.corners + node, d) if node >= 0 else -1
            job.steps[row] = step
            if node < 0 or job.labels[row] >= 0 or step == job.max_steps:
                continue
            within = &places.within[i * d]
            if slow[i]:
                find_taps(&taps, within, d, 2, 1)
                trusted = read_log(&found, &job.spline, node, within, &taps, d, 2)
            else:
                find_taps(&taps, within, d, 1, 1)
                trusted = read_log(&found, &job.spline, node, within, &taps, d, 1)
            if trusted and job.profile:
                read_derivatives(&profile, job.profile + node, &taps, d, 0)
                variance, trusted = found.total / profile.total, profile.total > 0
                for k in range(d):
                    found.gradient[k] *= variance
                for k in range(d * d if slow[i] else 0):
                    found.hessian[k] *= variance
            if trusted and job.space.radius:
                step_on_sphere(
                    &found.gradient[0], &found.hessian[0] if slow[i] else NULL,
                    job.points + row * d, job.space.radius, d,
                )
            length2, rate = dot(&found.gradient[0], &found.gradient[0], d), 1
            if not trusted or length2 < 1e-22:
                continue
            if slow[i]:
                rate = extrapolate(&found.gradient[0], &found.hessian[0], d, job.trust, NULL)
            for k in range(d):
                job.points[row * d + k] += found.gradient[k]
            if confined:
                confine(job.points + row * d, &job.space, d)
            for k in range(d):
                points[n_going * d + k] = job.points[row * d + k]
            rows[n_going], slow[n_going] = row, 4 * length2 < job.trust * job.trust
            n_going += rate == 1 or dot(&found.gradient[0], &found.gradient[0], d) > 1e-7
        n_active, step = n_going, step + 1


cdef void climb_cells_task(void* data, Size task, Worker* _worker) noexcept nogil:
    cdef CellJob* job = <CellJob*>data
    cdef Size first = task * job.rows_per_task, end = min(first + job.rows_per_task, job.m)
    if job.spline.d == 1:
        climb_cells(job, first, end, 1)
    elif job.spline.d == 2:
        climb_cells(job, first, end, 2)
    else:
        climb_cells(job, first, end, 3)


def climb_lattice(
    Bricks bricks not None,
    const double[:, ::1] values not None,
    limits,
    const int32_t[::1] corners not None,
    double[:, ::1] points not None,
    double trust,
    Size max_steps,
    const double[:, ::1] profile=None,
    double radius=0,
    const double[:, ::1] walls=None,
):
    """Move `points` until each enters a labelled cell. Return the labels and the steps taken.

    A climb that ends, leaves the trusted lattice or runs out of steps first gets -1.
    """
    cdef Size m = points.shape[0], d = points.shape[1]
    bricks.check(d, corners.shape[0])
    labels, steps = np.empty(m, dtype=np.int64), np.empty(m, dtype=np.int32)
    cdef CellJob job
    if m:
        job = CellJob(
            spline_of(bricks, values, d, limits), &corners[0], &points[0, 0],
            <int64_t*>address(labels), <int32_t*>address(steps), NULL, NULL, m, max_steps, BATCH,
            0, trust, NULL, Confines(radius, NULL),
        )
        if walls is not None:
            if walls.shape[0] != d or walls.shape[1] != 3:
                raise ValueError("walls must have three values for each axis")
            job.space.walls = &walls[0, 0]
        if profile is not None:
            job.profile = spline_of(bricks, profile, d, limits).values
        run(climb_cells_task, &job, vectors_for(m, BATCH), 200.0 * m * d * d)
    return labels, steps


cdef inline void look_up_rows(CellJob job, Size first, Size end, Size d) noexcept nogil:
    cdef Places places
    cdef Size i, node, label, count
    cdef int64_t* counts = job.counts + first // job.rows_per_task * job.n_counts
    while first < end:
        count = min(end - first, BATCH)
        place(&places, job.spline.index, job.points + first * d, count, d, False)
        for i in range(count):
            node = places.nodes[i]
            label = job.labels[first + i] = shared_label(job.corners + node, d) if node >= 0 else -1
            job.missed[first + i] = label < 0
            counts[label + 1] += 1
        first += count


cdef void look_up_task(void* data, Size task, Worker* _worker) noexcept nogil:
    cdef CellJob* job = <CellJob*>data
    cdef Size first = task * job.rows_per_task, end = min(first + job.rows_per_task, job.m)
    if job.spline.d == 1:
        look_up_rows(job[0], first, end, 1)
    elif job.spline.d == 2:
        look_up_rows(job[0], first, end, 2)
    else:
        look_up_rows(job[0], first, end, 3)


def look_up_cells(
    Bricks bricks not None,
    const int32_t[::1] corners not None,
    Size n_labels,
    const double[:, ::1] points not None,
):
    """The label of each point's cell or -1, the count of each label, and the rows of -1."""
    cdef Size m = points.shape[0], d = points.shape[1]
    bricks.check(d, corners.shape[0])
    cdef CellJob job
    job.rows_per_task = max(1024, n_labels, min(m // 8, <Size>HUGE_PAGE))
    job.n_counts = n_labels + 9  # so that no two tasks share a cache line
    counts = np.zeros((vectors_for(m, job.rows_per_task), job.n_counts), dtype=np.int64)
    labels, missed = np.empty(m, dtype=np.int64), np.empty(m, dtype=bool)
    if m:
        job.spline.index, job.spline.d, job.corners = &bricks.index, d, &corners[0]
        job.points, job.labels, job.m = <double*>&points[0, 0], <int64_t*>address(labels), m
        job.counts, job.missed = <int64_t*>address(counts), <uint8_t*>address(missed)
        run(look_up_task, &job, len(counts), 5.0 * m * d)
    return labels, counts.sum(axis=0)[1 : n_labels + 1], np.flatnonzero(missed)
