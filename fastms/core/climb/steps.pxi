# One step of a climb on a smooth density: a mean-shift step, or many short ones extrapolated.
#
# With shift m and its Jacobian J, N steps of the linearised iteration move a point by
# (1 + A + ... + A^(N - 1)) m, where A = 1 + J. N doubles while the move stays within a trust
# radius. This follows the plain iteration's path, and becomes Newton's step at a mode. Without a
# Jacobian, steps that keep their direction are summed as a geometric series.
# Requires: base

cpdef enum Pace:
    GOING
    SLOW  # extrapolation with the Jacobian would pay
    ARRIVED

JACOBIAN_FEATURES, NEIGHBOURHOOD_FEATURES = MOST_JACOBIAN_FEATURES, MOST_ISOLATED_FEATURES

cdef struct History:
    double steps  # that the last shift stood for, or 0 after using the Jacobian
    double log_height
    double damping  # divides the trust radius
    double rate  # of contraction

cdef struct AdvanceJob:
    double* points
    double* memory  # (m, d + 4): the last shift, then a `History`
    const double* log_heights
    const double* shifts
    const double* rate_bounds
    const double* jacobians
    uint8_t* paces
    Size m, d
    double trust, tolerance, stall, height_noise


cdef inline double extrapolate(
    double* move, const double* jacobian, Size d, double trust
) noexcept nogil:
    """Lengthen the shift in `move`. Return the rate of contraction, or 1 if it found no limit."""
    cdef double[MOST_JACOBIAN_FEATURES * MOST_JACOBIAN_FEATURES] power, square
    cdef double[MOST_JACOBIAN_FEATURES] longer
    cdef double largest, steps = 1
    cdef Size j, k
    for k in range(d * d):
        power[k] = jacobian[k]
    for k in range(d):
        power[k * d + k] += 1
    while steps < 1e12:
        for k in range(d):
            longer[k] = move[k] + dot(&power[k * d], move, d)
        if not dot(&longer[0], &longer[0], d) <= trust * trust:
            break
        largest, steps = 0, 2 * steps
        for k in range(d):
            move[k] = longer[k]
            for j in range(k + 1):
                square[k * d + j] = square[j * d + k] = dot(&power[k * d], &power[j * d], d)
            largest += square[k * d + k]
        if largest < 1e-6:
            return pow(largest, 1 / steps)
        if largest > 1e12:
            break
        for k in range(d * d):
            power[k] = square[k]
    return 1


cdef inline Pace advance(AdvanceJob* job, Size i, Size d) noexcept nogil:
    cdef double[MOST_JACOBIAN_FEATURES] move
    cdef double* point = job.points + i * d
    cdef double* last = job.memory + i * (d + 4)
    cdef History* memory = <History*>(last + d)
    cdef const double* shift = job.shifts + i * d
    cdef double length = sqrt(dot(shift, shift, d)), before = sqrt(dot(last, last, d))
    cdef double rounding = 4e-16 * sqrt(dot(point, point, d)), rate = memory.rate, steps = 1
    cdef bint arrived = length <= job.stall + rounding
    cdef Size k
    # Mean-shift steps never descend. Longer ones can, across a kink, and are then shortened.
    if memory.steps != 1 and job.log_heights[i] <= memory.log_height - job.height_noise:
        memory.damping *= 2
    else:
        memory.damping = max(memory.damping / 1.15, 1.0)
    memory.log_height = job.log_heights[i]
    cdef double trust = job.trust / memory.damping
    arrived |= trust < job.tolerance / 20
    if job.jacobians:
        memcpy(&move[0], shift, 8 * d)
        rate, steps = extrapolate(&move[0], job.jacobians + i * d * d, d, trust), 0
        if arrived and rate == 1:
            memcpy(&move[0], shift, 8 * d)
        arrived |= rate < 1 and sqrt(dot(&move[0], &move[0], d)) <= job.tolerance
        for k in range(d):
            point[k] += move[k]
    else:
        if memory.steps == 1 and not arrived:
            rate = length / before
            if 2 * length < trust and dot(shift, last, d) > 0.999 * length * before:
                steps = 1 / max(1 - rate, length / trust)
        rate = min(rate, job.rate_bounds[i])
        arrived |= rate < 1 and length <= job.tolerance * (1 - rate) * (1 - rate)
        for k in range(d):
            point[k] += steps * shift[k]
    memcpy(last, shift, 8 * d)
    memory.steps, memory.rate = steps, rate
    if arrived:
        return ARRIVED
    return SLOW if length < min(job.trust / 2, 0.05) and (rate > 0.5 or job.jacobians) else GOING


cdef Pace advance_any(AdvanceJob* job, Size i) noexcept nogil:
    if job.d == 2:
        return advance(job, i, 2)
    return advance(job, i, 3) if job.d == 3 else advance(job, i, job.d)


cdef void advance_task(void* data, Size task, Worker* _worker) noexcept nogil:
    cdef AdvanceJob* job = <AdvanceJob*>data
    cdef Size i
    for i in range(task * STEPS_PER_TASK, min((task + 1) * STEPS_PER_TASK, job.m)):
        job.paces[i] = advance_any(job, i)


def advance_climbs(
    double[:, ::1] points not None,
    double[:, ::1] memory not None,
    const double[::1] log_heights not None,
    const double[:, ::1] shifts not None,
    const double[::1] rate_bounds not None,
    const double[:, :, ::1] jacobians,
    double trust,
    double tolerance,
    double stall,
    double height_noise,
):
    """Move `points` and update `memory`, in place. Return each climb's `Pace`.

    A climb arrives within about `tolerance` of its limit, or with a shift of at most `stall`.
    """
    cdef Size m = points.shape[0], d = points.shape[1]
    if (memory.shape[0], memory.shape[1], shifts.shape[0], shifts.shape[1]) != (m, d + 4, m, d):
        raise ValueError("The memory and the shifts do not match the points.")
    paces = np.empty(m, dtype=np.uint8)
    if m == 0:
        return paces
    cdef AdvanceJob job = AdvanceJob(
        &points[0, 0], &memory[0, 0], optional(log_heights, m), &shifts[0, 0],
        optional(rate_bounds, m), NULL, <uint8_t*>address(paces), m, d, trust, tolerance, stall,
        height_noise,
    )
    if jacobians is not None:
        if d > MOST_JACOBIAN_FEATURES or jacobians.size != m * d * d:
            raise ValueError("The Jacobians do not match the points.")
        job.jacobians = &jacobians[0, 0, 0]
    cdef double work = 10.0 * m * d * (d * d if job.jacobians else 1)
    run(advance_task, &job, vectors_for(m, STEPS_PER_TASK), work)
    return paces
