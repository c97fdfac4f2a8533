# The Gaussian is separable, so masses become spline coefficients by one filter along each axis.
# Requires: base, bricks

cdef struct SmoothAxisJob:
    const double* values
    const int64_t* neighbours
    const double* panels  # (n_sides, SIDE / lanes, SIDE, lanes)
    double* out
    Size n, n_sides, size, per_task
    int width


cdef void smooth_axis_task(void* data, Size task, Worker* _worker) noexcept nogil:
    cdef SmoothAxisJob* job = <SmoothAxisJob*>data
    cdef vd[SIDE * 4] part
    cdef Size rest = job.size // SIDE, columns = min(rest, <Size>SIDE)
    cdef Size brick, source, chunk, side, panel, c, v, lanes = job.width * LANES_D
    cdef double* out
    cdef double* at
    for brick in range(task * job.per_task, min((task + 1) * job.per_task, job.n)):
        for chunk in range(rest // columns):
            out = job.out + brick * job.size + chunk * columns * SIDE
            memset(out, 0, 8 * columns * SIDE)
            for side in range(job.n_sides):
                source = job.neighbours[brick * job.n_sides + side]
                for panel in range(SIDE // lanes if source >= 0 else 0):
                    products(
                        &part[0], <const vd*>(job.panels + (side * SIDE + panel * lanes) * SIDE),
                        <const vd*>(job.values + source * job.size + chunk * columns), SIDE, rest,
                        columns, job.width,
                    )
                    for c in range(columns):
                        for v in range(job.width):
                            at = out + c * SIDE + panel * lanes + v * LANES_D
                            store(at, load(at) + part[c * job.width + v])


def smooth_axis(const double[:, ::1] values not None, const int64_t[:, ::1] neighbours, filters):
    """Filter along the bricks' first axis, which becomes their last.

    Row i of the result sums, over the bricks in `neighbours[i]` (-1 for none), that brick
    times its matrix in `filters`, which has a row for each node in and a column for each out.
    """
    cdef Size n = neighbours.shape[0], n_sides = neighbours.shape[1], size = values.shape[1]
    cdef int width = 3 if PANEL == 4 else 2
    out = np.empty((n, size))
    if n == 0:
        return out
    if n_sides != len(filters) or np.max(neighbours) >= values.shape[0]:
        raise ValueError("The neighbours do not match the bricks.")
    panels = filters.reshape(n_sides, SIDE, -1, width * LANES_D).swapaxes(1, 2).copy()
    cdef SmoothAxisJob job = SmoothAxisJob(
        &values[0, 0], &neighbours[0, 0], <double*>address(panels), <double*>address(out), n,
        n_sides, size, max(1, min(n // 8, HUGE_PAGE // size)), width,
    )
    run(smooth_axis_task, &job, vectors_for(n, job.per_task), 10.0 * n * size)
    return out
