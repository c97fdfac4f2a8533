# A sum that holds NaN or infinity is not finite, so one sum checks many values.
# Requires: tuning, vectors, parallel

cdef struct FiniteJob:
    const double* values
    Size n
    int64_t failures


cdef void finite_task(void* data, Size task, Worker* _worker) noexcept nogil:
    cdef FiniteJob* job = <FiniteJob*>data
    cdef Size i = task * 16 * ROWS_PER_TASK, end = min(i + 16 * ROWS_PER_TASK, job.n)
    cdef vd total = splat_d(0)
    cdef double rest = 0
    while i + LANES_D <= end:
        total, i = total + load(job.values + i), i + LANES_D
    for i in range(i, end):
        rest += job.values[i]
    if not fabs(sum_lanes(total) + rest) < INFINITY:
        fetch_add(&job.failures, 1)


def sums_are_finite(const double[::1] values not None):
    """True only if every value is finite. Huge values may overflow, and give False too."""
    cdef FiniteJob job = FiniteJob(optional(values, values.shape[0]), values.shape[0], 0)
    run(finite_task, &job, vectors_for(job.n, 16 * ROWS_PER_TASK), job.n / 4.0)
    return job.failures == 0
