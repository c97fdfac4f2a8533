# Spreading: a node's mass is the sum over rows of w B(node - x), where B is the B-spline.
#
# A row's kernel may have a variance a little off that of the filter, by e. Its B is then diffused
# by as much: B + (e / 2) B'' + ..., to the sixth derivative, which keeps seven moments right.
# Requires: base, bricks

cdef struct Slab:
    Index index
    double* masses
    uint8_t* occupied
    bint overflowed

cdef struct SpreadJob:
    const double* points
    const double* weights
    const double* excesses
    Size n, d, n_slabs
    Slab* slabs
    bint marks_only


cdef inline void diffuse_weights(double* weights, double within, double excess) noexcept nogil:
    cdef Size p, v, width = TAPS // LANES_D
    cdef vd t = splat_d(within), total, term
    cdef vd* table
    cdef int k
    for v in range(width):
        total = splat_d(0)
        for k in range(3, 0, -1):
            table = <vd*>(SPLINE + (SIXTH if k == 3 else FOURTH if k == 2 else 2)) + v
            term = table[(TAPS - 1 - 2 * k) * width]
            for p in range(TAPS - 2 - 2 * k, -1, -1):
                term = fma_d(term, t, table[p * width])
            total = (total + term) * splat_d(excess * (0.5 / k))
        store(weights + v * LANES_D, load(weights + v * LANES_D) + total)


cdef inline void spread_rows(
    SpreadJob* job, Slab* slab, Size first, Size end, Size d, bint diffused
) noexcept nogil:
    cdef Places places
    cdef double[3][TAPS] taps
    cdef double* nodes
    cdef double* row
    cdef double weight
    cdef vd last, plane
    cdef Size at, i, j, k, v
    # Copies, which the compiler knows that no store below can change.
    cdef vd[TAPS * TAPS] table
    cdef double* masses = slab.masses
    cdef uint8_t* occupied = slab.occupied
    cdef const double* weights = job.weights
    cdef bint marks_only = diffused and job.marks_only
    for i in range(TAPS * TAPS // LANES_D):
        table[i] = (<vd*>SPLINE)[i]
    if not place(&places, &slab.index, job.points + first * d, end - first, d, True):
        slab.overflowed = True
        return
    for at in range(end - first):
        weight = weights[first + at] if weights else 1
        if weight == 0 or places.nodes[at] < 0:
            continue
        occupied[places.nodes[at]] = 1
        if marks_only:
            continue
        nodes = masses + places.nodes[at]
        for k in range(d):
            spline_weights(&taps[k][0], &table[0], places.within[at * d + k])
            if diffused:
                diffuse_weights(&taps[k][0], places.within[at * d + k], job.excesses[first + at])
        for v in range(TAPS // LANES_D):
            last = load(&taps[d - 1][v * LANES_D]) * splat_d(weight)
            for i in range(TAPS if d == 3 else 1):
                plane = last * splat_d(taps[0][i]) if d == 3 else last
                for j in range(TAPS if d > 1 else 1):
                    row = nodes + (i * SIDE + j) * SIDE + v * LANES_D
                    store(row, fma_d(plane, splat_d(taps[d - 2][j] if d > 1 else 1), load(row)))


cdef inline void spread_rows_in(
    SpreadJob* job, Slab* slab, Size first, Size end, Size d
) noexcept nogil:
    if job.excesses or job.marks_only:
        spread_rows(job, slab, first, end, d, True)
    else:
        spread_rows(job, slab, first, end, d, False)


cdef void spread_task(void* data, Size task, Worker* worker) noexcept nogil:
    cdef SpreadJob* job = <SpreadJob*>data
    cdef Slab slab = job.slabs[task]
    cdef Size last, first = job.n * task // job.n_slabs, end = job.n * (task + 1) // job.n_slabs
    while first < end and not slab.overflowed and (first // BATCH % 128 or not stopped(worker)):
        last = min(first + BATCH, end)
        if job.d == 1:
            spread_rows_in(job, &slab, first, last, 1)
        elif job.d == 2:
            spread_rows_in(job, &slab, first, last, 2)
        else:
            spread_rows_in(job, &slab, first, last, 3)
        first = last
    job.slabs[task] = slab


def spread(
    const double[:, ::1] points not None,
    const double[::1] weights,
    Size n_slabs,
    Size room,
    const double[::1] excesses=None,
    bint marks_only=False,
):
    """For each of `n_slabs` runs of rows: its bricks' keys, masses, and occupied cells.

    It returns None if a run needs more than `room` bricks. With `marks_only`, the masses stay 0.
    """
    cdef Size i, n = points.shape[0], d = points.shape[1]
    cdef Slab[64] slabs
    if n == 0 or not 1 <= n_slabs <= 64:
        raise ValueError("Spreading needs some points, and 1 to 64 slabs.")
    indexes = [Bricks(np.empty((0, d)), room) for i in range(n_slabs)]
    masses = [np.zeros((room, brick_size(d))) for i in range(n_slabs)]
    occupied = [np.zeros((room, brick_size(d)), dtype=bool) for i in range(n_slabs)]
    for i in range(n_slabs):
        slabs[i] = Slab(
            (<Bricks>indexes[i]).index, <double*>address(masses[i]),
            <uint8_t*>address(occupied[i]), False,
        )
    cdef SpreadJob job = SpreadJob(
        &points[0, 0], optional(weights, n), optional(excesses, n), n, d, n_slabs, &slabs[0],
        marks_only,
    )
    run(spread_task, &job, n_slabs, 20.0 * n * d * d)
    parts = []
    for i in range(n_slabs):
        if slabs[i].overflowed:
            return None
        n = slabs[i].index.count
        parts.append(((<Bricks>indexes[i]).all_keys[:n], masses[i][:n], occupied[i][:n]))
    return parts


def add_bricks(
    double[:, ::1] masses not None,
    uint8_t[:, ::1] occupied not None,
    const int64_t[::1] places not None,
    const double[:, ::1] more_masses not None,
    const uint8_t[:, ::1] more_occupied not None,
):
    """Add brick i of the second lattice to brick `places[i]` of the first."""
    cdef Size i, k, size = masses.shape[1]
    cdef const uint8_t* flags
    cdef uint8_t* all_flags
    with nogil:
        for i in range(places.shape[0]):
            for k in range(size):
                masses[places[i], k] += more_masses[i, k]
            flags, all_flags = &more_occupied[i, 0], &occupied[places[i], 0]
            for k in range(size):
                all_flags[k] |= flags[k]
