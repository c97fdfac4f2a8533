# Climbs on a copy of the rows, from points near the boundary between two known modes.
# Requires: base, spatial/kdtree, climb/steps, local

cdef enum:
    MOST_SIDE_STEPS = 200

cdef double SIDE_TOLERANCE = 0.01  # how near its limit a climb ends, in bandwidths
cdef double SIDE_CAPTURE = 0.1  # of 1 - rate: a climb this near a mode is sure to reach it

cdef struct SideJob:
    LocalSum blank
    double* points  # (m, d)
    const double* modes  # (m, 2, d)
    int64_t* reached
    Size m
    double trust


cdef Size climb_side(
    LocalSum* local, double* point, const double* modes, double trust
) noexcept nogil:
    """Climb until one of the two modes captures the point, and return which. Otherwise -1."""
    cdef double[2 * MOST_SADDLE_FEATURES] memory  # a shift, then a `History`
    cdef double[MOST_SADDLE_FEATURES] stepped
    cdef Size k, side, _, d = local.d
    cdef AdvanceJob step
    cdef Pace pace = GOING
    cdef double before, after
    cdef bint curved
    memset(&step, 0, sizeof(AdvanceJob))
    step.points, step.memory, step.shifts = point, &memory[0], &local.shift[0]
    step.log_heights, step.rate_bounds, step.d = &local.log_sum, &local.scatter, d
    step.trust, step.tolerance, step.stall = trust, SIDE_TOLERANCE, 1e-6
    memset(&memory[0], 0, 8 * d + sizeof(History))
    cdef History* history = <History*>&memory[d]
    history.log_height, history.damping, history.rate = -INFINITY, 1, 1
    for _ in range(MOST_SIDE_STEPS):
        curved = pace == SLOW and d <= MOST_JACOBIAN_FEATURES
        if pace == ARRIVED or not sum_at(local, point, curved, False):
            break
        for k in range(d):
            stepped[k] = point[k] + local.shift[k]
        for side in range(2):
            after = ordered_distance2(&stepped[0], modes + side * d, d)
            if after < SIDE_CAPTURE * SIDE_CAPTURE:
                before = sqrt(ordered_distance2(point, modes + side * d, d))
                if sqrt(after) * (before + SIDE_CAPTURE) <= SIDE_CAPTURE * before:
                    return side
        for k in range(d if curved else 0):
            local.covariance[k * d + k] -= 1
        step.jacobians = &local.covariance[0] if curved else NULL
        pace = advance_any(&step, 0)
    return -1


cdef void side_task(void* data, Size task, Worker* worker) noexcept nogil:
    cdef SideJob* job = <SideJob*>data
    cdef double[MOST_SADDLE_FEATURES + SLACK] point
    cdef LocalSum local = job.blank
    cdef Size i, d = local.d
    if not find_room(&local, worker):
        return
    for i in range(task * SEARCHES_PER_TASK, min((task + 1) * SEARCHES_PER_TASK, job.m)):
        memcpy(&point[0], job.points + i * d, 8 * d)
        job.reached[i] = climb_side(&local, &point[0], job.modes + 2 * d * i, job.trust)
        memcpy(job.points + i * d, &point[0], 8 * d)
        if local.crowded:
            local.crowded, local.radius = False, 0
        if local.search.size * d > 20000 and stopped(worker):
            return


def climb_sides(
    KDTree sources not None,
    const double[:, ::1] starts not None,
    const double[:, :, ::1] modes not None,
    double dropped,
    double trust,
    Size most_rows,
):
    """Where each climb ended, and which of its two `modes` it reached, or -1.

    A climb stops early where it needs more than `most_rows` rows.
    """
    cdef Size m = starts.shape[0], d = sources.tree.d
    if (starts.shape[1], modes.shape[0], modes.shape[1], modes.shape[2]) != (d, m, 2, d):
        raise ValueError("The starts do not match the sources, or their modes.")
    points, reached = np.array(starts), np.empty(m, dtype=np.int64)
    cdef SideJob job
    prepare_sums(&job.blank, sources, dropped, most_rows)
    if m:
        job.points, job.reached = <double*>address(points), <int64_t*>address(reached)
        job.modes, job.m, job.trust = &modes[0, 0, 0], m, trust
        run(side_task, &job, vectors_for(m, SEARCHES_PER_TASK), 2e3 * m * d)
    return points, reached
