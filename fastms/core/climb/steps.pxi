# One step of a climb on a smooth density: a mean-shift step, or many short ones extrapolated.
#
# With shift m and its Jacobian J, N steps of the linearised iteration move a point by
# (1 + A + ... + A^(N - 1)) m, where A = 1 + J. N doubles while the move stays within a trust
# radius. This follows the plain iteration's path, and becomes Newton's step at a mode. Without a
# Jacobian, steps that keep their direction are summed as a geometric series.
#
# A leap may also be corrected, as in Hochbruck, Ostermann and Schweitzer's exponential Rosenbrock
# methods. The shift at its end misses the linear prediction by a defect, which grew as the square
# of the way. So the leap missed by about N / 3 steps of that defect. The size of this error also
# sets the next trust radius.
# Requires: base

# A corrected leap's trust radius: over the usual one, and over the last.
cdef double LEAST_TRUST = 0.7, MOST_TRUST = 3, TRUST_GROWTH = 1.5
cdef double SAFE_LEAP = 3  # steps, that miss by little whatever the radius
cdef double SLOW_SHIFT = 1.2  # of the usual radius; below it, such leaps repay the Jacobian
cdef double MOST_CORRECTION = 0.3  # of a leap's length; a larger error is not known well enough

cpdef enum Pace:
    GOING
    SLOW  # extrapolation with the Jacobian would pay
    ARRIVED

JACOBIAN_FEATURES, NEIGHBOURHOOD_FEATURES = MOST_JACOBIAN_FEATURES, MOST_ISOLATED_FEATURES

cdef struct History:
    double leap_steps, leap_length  # of the last leap, if it is to be corrected; otherwise 0
    double trust  # for the next such leap, or 0 for the usual radius
    double steps  # that the last shift stood for, or 0 after using the Jacobian
    double log_height
    double damping  # divides the trust radius
    double rate  # of contraction

HISTORY_VALUES = sizeof(History) // 8

cdef struct AdvanceJob:
    double* points
    double* memory  # for each, the last shift or the prediction of the next, then a `History`
    const double* log_heights
    const double* shifts
    const double* rate_bounds
    const double* jacobians
    uint8_t* paces
    Size m, d
    double trust, tolerance, stall, height_noise
    double leap_error  # that is aimed at before correction, or 0 for no correction


cdef inline void start_power(double* power, const double* jacobian, Size d) noexcept nogil:
    cdef Size k
    for k in range(d * d):
        power[k] = jacobian[k]
    for k in range(d):
        power[k * d + k] += 1


cdef inline double square_power(double* power, Size d) noexcept nogil:
    """Square a symmetric matrix in place, and return its trace."""
    cdef double[MOST_JACOBIAN_FEATURES * MOST_JACOBIAN_FEATURES] square
    cdef double trace = 0
    cdef Size j, k
    for k in range(d):
        for j in range(k + 1):
            square[k * d + j] = square[j * d + k] = dot(power + k * d, power + j * d, d)
        trace += square[k * d + k]
    for k in range(d * d):
        power[k] = square[k]
    return trace


cdef inline bint lengthen(
    double* move, const double* power, const double* part, double share, Size d, double trust
) noexcept nogil:
    """Add a share of `power` times `part`, if the move then stays within the trust radius."""
    cdef double[MOST_JACOBIAN_FEATURES] longer
    cdef Size k
    for k in range(d):
        longer[k] = move[k] + share * dot(power + k * d, part, d)
    if not dot(&longer[0], &longer[0], d) <= trust * trust:
        return False
    for k in range(d):
        move[k] = longer[k]
    return True


cdef inline double extrapolate(
    double* move, const double* jacobian, Size d, double trust, double* n_steps
) noexcept nogil:
    """Lengthen the shift in `move`. Return the rate of contraction, or 1 if it found no limit.

    Unless `n_steps` is NULL, N may also grow by a last half, and is stored there.
    """
    cdef double[MOST_JACOBIAN_FEATURES * MOST_JACOBIAN_FEATURES] power
    cdef double[MOST_JACOBIAN_FEATURES] half, whole
    cdef double largest = 1, steps = 1
    cdef Size k
    start_power(&power[0], jacobian, d)
    for k in range(d):
        whole[k] = move[k]
    while steps < 1e12 and 1e-6 <= largest <= 1e12:
        if not lengthen(move, &power[0], move, 1, d, trust):
            if n_steps and steps > 1 and lengthen(move, &power[0], &half[0], 1, d, trust):
                steps *= 1.5
            break
        for k in range(d):
            half[k], whole[k] = whole[k], move[k]
        largest, steps = square_power(&power[0], d), 2 * steps
    if n_steps:
        n_steps[0] = steps
    return pow(largest, 1 / steps) if largest < 1e-6 else 1


cdef inline void correct_leap(
    AdvanceJob* job, double* point, double* shift, const double* jacobian, const double* predicted,
    History* memory, Size d,
) noexcept nogil:
    """Move the point by the last leap's error, with its shift, and set the next trust radius."""
    cdef double[MOST_JACOBIAN_FEATURES * MOST_JACOBIAN_FEATURES] power
    cdef double[MOST_JACOBIAN_FEATURES] error
    cdef double steps = 1, wanted = memory.leap_steps / 3 - 0.45
    cdef Size k
    start_power(&power[0], jacobian, d)
    for k in range(d):
        error[k] = min(wanted, 1.0) * (shift[k] - predicted[k])
    while steps < wanted:
        lengthen(&error[0], &power[0], &error[0], min(wanted / steps - 1, 1.0), d, INFINITY)
        # Where the iteration diverges, the defect too came late.
        if 2 * steps >= wanted or square_power(&power[0], d) > d:
            break
        steps *= 2
    cdef double size = sqrt(dot(&error[0], &error[0], d)), leap = memory.leap_length
    cdef double trust = leap * pow(job.leap_error / max(size, 1e-30), 1.0 / 3)
    trust = min(trust, TRUST_GROWTH * (memory.trust or job.trust), MOST_TRUST * job.trust)
    memory.trust = max(trust, LEAST_TRUST * job.trust)
    for k in range(d if size < MOST_CORRECTION * leap else 0):
        point[k] += error[k]
        shift[k] += dot(jacobian + k * d, &error[0], d)


cdef inline Pace advance(AdvanceJob* job, Size i, Size d) noexcept nogil:
    cdef double[MOST_JACOBIAN_FEATURES] move
    cdef double* point = job.points + i * d
    cdef double* last = job.memory + i * (d + sizeof(History) // 8)
    cdef History* memory = <History*>(last + d)
    cdef double[MOST_JACOBIAN_FEATURES] own
    cdef const double* jacobian = job.jacobians + i * d * d if job.jacobians else NULL
    cdef double* shift = <double*>job.shifts + i * d
    if jacobian:  # only then is the shift changed, and d small enough for a copy
        shift = <double*>memcpy(&own[0], shift, 8 * d)
    if job.leap_error and jacobian and memory.leap_steps > 1:
        correct_leap(job, point, shift, jacobian, last, memory, d)
    memory.leap_steps = 0
    cdef double length = sqrt(dot(shift, shift, d)), before = sqrt(dot(last, last, d))
    cdef double rounding = 4e-16 * sqrt(dot(point, point, d)), rate = memory.rate, steps = 1
    cdef double n_steps = 0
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
    if jacobian:
        if job.leap_error:
            trust = max(memory.trust or job.trust, min(SAFE_LEAP * length, MOST_TRUST * job.trust))
            trust /= memory.damping
        memcpy(&move[0], shift, 8 * d)
        rate = extrapolate(&move[0], jacobian, d, trust, &n_steps if job.leap_error else NULL)
        steps = 0
        if arrived and rate == 1:
            memcpy(&move[0], shift, 8 * d)
        memory.leap_steps, memory.leap_length = n_steps, sqrt(dot(&move[0], &move[0], d))
        arrived |= rate < 1 and memory.leap_length <= job.tolerance
        for k in range(d):
            point[k] += move[k]
        for k in range(d if n_steps > 1 else 0):
            shift[k] += dot(jacobian + k * d, &move[0], d)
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
    cdef double brief = SLOW_SHIFT * job.trust if job.leap_error else min(job.trust / 2, 0.05)
    return SLOW if length < brief and (rate > 0.5 or job.jacobians) else GOING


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
    cdef Size width = d + HISTORY_VALUES
    if (memory.shape[0], memory.shape[1], shifts.shape[0], shifts.shape[1]) != (m, width, m, d):
        raise ValueError("The memory and the shifts do not match the points.")
    paces = np.empty(m, dtype=np.uint8)
    if m == 0:
        return paces
    cdef AdvanceJob job = AdvanceJob(
        &points[0, 0], &memory[0, 0], optional(log_heights, m), &shifts[0, 0],
        optional(rate_bounds, m), NULL, <uint8_t*>address(paces), m, d, trust, tolerance, stall,
        height_noise, 0,
    )
    if jacobians is not None:
        if d > MOST_JACOBIAN_FEATURES or jacobians.size != m * d * d:
            raise ValueError("The Jacobians do not match the points.")
        job.jacobians = &jacobians[0, 0, 0]
    cdef double work = 10.0 * m * d * (d * d if job.jacobians else 1)
    run(advance_task, &job, vectors_for(m, STEPS_PER_TASK), work)
    return paces
