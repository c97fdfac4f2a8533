# Rows in any layout and either precision, moved to (x - origin) A as C-ordered float64.
# Requires: tuning, vectors, parallel, tile

cdef struct AffineJob:
    const char* rows
    Size n, d, row_stride, feature_stride, rows_per_task
    bint single
    const double* origin
    const double* factor  # (d), or (d, d)
    bint is_matrix
    double limit
    double* out


cdef inline double centred(AffineJob* job, const char* row, Size k, bint single) noexcept nogil:
    cdef float narrow_value
    cdef double value
    if single:
        memcpy(&narrow_value, row + k * job.feature_stride, 4)
        value = narrow_value
    else:
        memcpy(&value, row + k * job.feature_stride, 8)
    return value - job.origin[k]


cdef inline double clipped(double value, double limit) noexcept nogil:
    value = limit if value > limit else value
    return -limit if value < -limit else value


cdef inline void move_rows(
    AffineJob job, Size first, Size end, Size d, bint single, bint is_matrix
) noexcept nogil:
    cdef Size i, j, k
    cdef const char* row
    cdef double total
    for i in range(first, end):
        row = job.rows + i * job.row_stride
        for k in range(d):
            if is_matrix:
                total = 0
                for j in range(d):
                    total += centred(&job, row, j, single) * job.factor[j * d + k]
            else:
                total = centred(&job, row, k, single) * job.factor[k]
            job.out[i * d + k] = clipped(total, job.limit)


cdef void move_wide_rows(AffineJob* job, Size first, Size end, Worker* worker) noexcept nogil:
    """A product with the matrix, by the tile: rows in the lanes."""
    cdef Size i, k, count, d = job.d, lanes = PANEL * LANES_D
    cdef vd* panel = <vd*>reserve(worker, FOR_TILE, 2 * sizeof(vd) * PANEL * d)
    if panel == NULL:
        return
    cdef vd* moved = panel + PANEL * d
    cdef const char* row
    while first < end:
        count = min(lanes, end - first)
        for i in range(lanes):
            row = job.rows + (first + min(i, count - 1)) * job.row_stride
            for k in range(d):
                put(panel, k * lanes + i, centred(job, row, k, job.single))
        products(moved, panel, <const vd*>job.factor, d, d, d, PANEL)
        for i in range(count):
            for k in range(d):
                job.out[(first + i) * d + k] = clipped(get(moved, k * lanes + i), job.limit)
        first += count


cdef void affine_task(void* data, Size task, Worker* worker) noexcept nogil:
    cdef AffineJob* job = <AffineJob*>data
    cdef Size first = task * job.rows_per_task, end = min(first + job.rows_per_task, job.n)
    if job.d == 2 and not job.single:
        move_rows(job[0], first, end, 2, False, job.is_matrix)
    elif job.is_matrix and job.d > 3:
        move_wide_rows(job, first, end, worker)
    else:
        move_rows(job[0], first, end, job.d, job.single, job.is_matrix)


def affine(rows, const double[::1] origin not None, factor, double limit):
    """(rows - origin) times `factor`, which is one number a feature or a matrix, within `limit`."""
    cdef Size n = len(rows), d = origin.shape[0]
    if rows.dtype != np.float32:
        rows = np.asarray(rows, dtype=np.float64)
    factor = np.ascontiguousarray(factor, dtype=np.float64)
    if rows.shape != (n, d) or factor.shape not in ((d,), (d, d)):
        raise ValueError("The rows, the origin and the factor do not match.")
    out = np.empty((n, d))
    cdef Size work = d * d if factor.ndim == 2 else d
    cdef Size rows_per_task = max(32, min(n // 8, HUGE_PAGE // d, (1 << 24) // work))
    cdef AffineJob job = AffineJob(
        <const char*><size_t>rows.__array_interface__["data"][0], n, d, rows.strides[0],
        rows.strides[1], rows_per_task, rows.itemsize == 4, &origin[0], <double*>address(factor),
        factor.ndim == 2, limit, <double*>address(out),
    )
    run(affine_task, &job, vectors_for(n, rows_per_task), <double>n * work)
    return out
