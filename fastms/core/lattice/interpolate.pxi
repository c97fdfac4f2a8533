# A Gaussian sum and its derivatives, from spline coefficients on the lattice.
#
# The spline's error follows the sum's high derivatives, which grow against the sum in its tails.
# So a value far below the peak is trusted only if its sixth derivatives are small enough.
# Requires: base, bricks

cdef struct Spline:
    Index* index
    const double* values
    Size d
    double high  # above this, a reading needs no check
    double low  # below this, the bricks that were left out of the smoothing may matter
    double roughest  # the limit on the sixth derivatives over the sum

cdef struct Taps:
    double at[3][3][TAPS]  # by derivative, and by axis, counted so that the last is 2

cdef struct Derivatives:
    double total
    double gradient[3]
    double hessian[9]


cdef inline void find_taps(
    Taps* taps, const double* within, Size d, int order, int first_table
) noexcept nogil:
    """Weights for each derivative up to `order`. The first's come from SPLINE[first_table]."""
    cdef Size k
    cdef int p
    for k in range(d):
        for p in range(order + 1):
            spline_weights(
                &taps.at[p][3 - d + k][0], <vd*>(SPLINE + (first_table if p == 1 else p)), within[k]
            )


cdef inline void read_derivatives(
    Derivatives* out, const double* nodes, const Taps* taps, Size d, int order
) noexcept nogil:
    """The sum and its derivatives up to `order`."""
    cdef vd[3][3][3] total
    cdef vd[3][3] volume
    cdef vd[3] plane
    cdef vd row
    cdef int p, q, r, most_p = order if d == 3 else 0, most_q = order if d > 1 else 0
    cdef Size i, j, k, v
    for p in range(3):
        for q in range(3):
            for r in range(3):
                total[p][q][r] = splat_d(0)
    for v in range(TAPS // LANES_D):
        for p in range(3):
            for q in range(3):
                volume[p][q] = splat_d(0)
        for i in range(TAPS if d == 3 else 1):
            for q in range(3):
                plane[q] = splat_d(0)
            for j in range(TAPS if d > 1 else 1):
                row = load(nodes + (i * SIDE + j) * SIDE + v * LANES_D)
                for q in range(most_q + 1):
                    plane[q] = fma_d(row, splat_d(taps.at[q][1][j]), plane[q]) if d > 1 else row
            for p in range(most_p + 1):
                for q in range(most_q + 1 - p):
                    if d == 3:
                        volume[p][q] = fma_d(plane[q], splat_d(taps.at[p][0][i]), volume[p][q])
                    else:
                        volume[p][q] = plane[q]
        for p in range(3):
            for q in range(3):
                for r in range(3):
                    if p + q + r <= order:
                        row = load(&taps.at[r][2][v * LANES_D])
                        total[p][q][r] = fma_d(volume[p][q], row, total[p][q][r])
    out.total = sum_lanes(total[0][0][0])
    for i in range(3 - d, 3 if order >= 1 else 0):
        out.gradient[i + d - 3] = sum_lanes(total[i == 0][i == 1][i == 2])
        for j in range(i, 3 if order == 2 else 0):
            p, q = <int>(i == 0) + <int>(j == 0), <int>(i == 1) + <int>(j == 1)
            k, v = i + d - 3, j + d - 3
            out.hessian[k * d + v] = out.hessian[v * d + k] = sum_lanes(total[p][q][2 - p - q])


cdef inline bint read_log(
    Derivatives* out, Spline* spline, Size node, const double* within, Taps* taps, Size d, int order
) noexcept nogil:
    """Read the sum and the derivatives of its logarithm. Return whether they can be trusted.

    `taps` are those of `within`, and may be overwritten.
    """
    cdef Derivatives sixth
    cdef double roughness = 0
    cdef Size j, k
    read_derivatives(out, spline.values + node, taps, d, order)
    if out.total < spline.high:
        find_taps(taps, within, d, 1, SIXTH)
        read_derivatives(&sixth, spline.values + node, taps, d, 1)
        for k in range(d):
            roughness += fabs(sixth.gradient[k])
        if not (out.total > spline.low and roughness <= spline.roughest * out.total):
            return False
    cdef double inverse = 1 / out.total
    for k in range(d if order >= 1 else 0):
        out.gradient[k] *= inverse
    for k in range(d if order == 2 else 0):
        for j in range(d):
            out.hessian[k * d + j] *= inverse
            out.hessian[k * d + j] -= out.gradient[k] * out.gradient[j]
    return True


cdef Spline spline_of(
    Bricks bricks, const double[:, ::1] values, Size d, (double, double, double) limits
) except *:
    bricks.check(d, values.shape[0] * values.shape[1])
    return Spline(&bricks.index, &values[0, 0], d, limits[0], limits[1], limits[2])


cdef struct ReadJob:
    Spline spline
    const double* points
    Size m
    int order
    double* totals
    double* gradients
    double* hessians


cdef inline void read_rows(ReadJob job, Size task, Size d, int order) noexcept nogil:
    cdef Places places
    cdef Derivatives found
    cdef Size i, k, node, count
    cdef const double* within
    cdef Taps[BATCH] taps
    for i in range(task * READS_PER_TASK, min((task + 1) * READS_PER_TASK, job.m)):
        if i % BATCH == 0:
            count = min(job.m - i, BATCH)
            place(&places, job.spline.index, job.points + i * d, count, d, False)
            for k in range(count):  # apart from the readings, so that the processor overlaps more
                find_taps(&taps[k], &places.within[k * d], d, order, 1)
        node, within = places.nodes[i % BATCH], &places.within[i % BATCH * d]
        if node < 0 or not read_log(
            &found, &job.spline, node, within, &taps[i % BATCH], d, order
        ):
            job.totals[i] = NAN
            continue
        job.totals[i] = found.total
        for k in range(d if order >= 1 else 0):
            job.gradients[i * d + k] = found.gradient[k]
        for k in range(d * d if order == 2 else 0):
            job.hessians[i * d * d + k] = found.hessian[k]


cdef inline void read_rows_in(ReadJob* job, Size task, Size d) noexcept nogil:
    if job.order == 0:
        read_rows(job[0], task, d, 0)
    elif job.order == 1:
        read_rows(job[0], task, d, 1)
    else:
        read_rows(job[0], task, d, 2)


cdef void read_task(void* data, Size task, Worker* _worker) noexcept nogil:
    cdef ReadJob* job = <ReadJob*>data
    if job.spline.d == 1:
        read_rows_in(job, task, 1)
    elif job.spline.d == 2:
        read_rows_in(job, task, 2)
    else:
        read_rows_in(job, task, 3)


def read_lattice(
    Bricks bricks not None,
    const double[:, ::1] values not None,
    limits,
    const double[:, ::1] points not None,
    int order,
):
    """The sums, NaN where untrusted, and the gradients and Hessians of their logarithms.

    `limits` is (high, low, roughest), as in `Spline`.
    """
    cdef Size m = points.shape[0], d = points.shape[1]
    totals, gradients = np.empty(m), np.empty((m, d if order >= 1 else 0))
    hessians = np.empty((m, d, d if order == 2 else 0))
    cdef ReadJob job
    if m:
        job = ReadJob(
            spline_of(bricks, values, d, limits), &points[0, 0], m, order,
            <double*>address(totals), <double*>address(gradients), <double*>address(hessians),
        )
        run(read_task, &job, vectors_for(m, READS_PER_TASK), 20.0 * m * d * d)
    return totals, gradients, hessians
