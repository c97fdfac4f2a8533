# Eigenvalues and eigenvectors of many small symmetric matrices, by Jacobi's rotations.
# At these sizes, a call to LAPACK for each costs several times its arithmetic.
# Requires: tuning, vectors, parallel

from libc.math cimport copysign

EIGEN_FEATURES = MOST_EIGEN_FEATURES

cdef struct EigenJob:
    const double* matrices
    double* values
    double* axes
    Size n, d


cdef inline void rotate_pair(double* a, double* b, double cosine, double sine) noexcept nogil:
    a[0], b[0] = cosine * a[0] - sine * b[0], sine * a[0] + cosine * b[0]


cdef inline bint annihilate(double* a, double* axes, Size p, Size q, Size d) noexcept nogil:
    """Rotate so that entry (p, q) becomes 0, unless it is negligible. Return whether it was not."""
    cdef double entry = a[p * d + q]
    if not fabs(entry) > 1e-17 * (fabs(a[p * d + p]) + fabs(a[q * d + q])):
        return False
    cdef double ratio = (a[q * d + q] - a[p * d + p]) / (2 * entry)
    cdef double tangent = copysign(1.0, ratio) / (fabs(ratio) + sqrt(ratio * ratio + 1))
    cdef double cosine = 1 / sqrt(tangent * tangent + 1), sine = tangent * cosine
    cdef Size k
    a[p * d + p] -= tangent * entry
    a[q * d + q] += tangent * entry
    a[p * d + q] = a[q * d + p] = 0
    for k in range(d):
        if k != p and k != q:
            rotate_pair(a + k * d + p, a + k * d + q, cosine, sine)
            a[p * d + k], a[q * d + k] = a[k * d + p], a[k * d + q]
        rotate_pair(axes + k * d + p, axes + k * d + q, cosine, sine)
    return True


cdef inline void diagonalise(const EigenJob* job, Size i, Size d) noexcept nogil:
    cdef double[MOST_EIGEN_FEATURES * MOST_EIGEN_FEATURES] a, axes
    cdef Size p, q, rank, _
    cdef bint rotated
    for p in range(d):
        for q in range(d):
            a[p * d + q] = job.matrices[(i * d + max(p, q)) * d + min(p, q)]
            axes[p * d + q] = p == q
    for _ in range(30):  # convergence is quadratic, so a handful of sweeps suffice
        rotated = False
        for p in range(d):
            for q in range(p + 1, d):
                rotated |= annihilate(a, axes, p, q, d)
        if not rotated:
            break
    for p in range(d):
        rank = 0
        for q in range(d):
            rank += a[q * d + q] <= a[p * d + p] if q < p else a[q * d + q] < a[p * d + p]
        job.values[i * d + rank] = a[p * d + p]
        for q in range(d):
            job.axes[(i * d + q) * d + rank] = axes[q * d + p]


cdef void eigen_task(void* data, Size task, Worker* _worker) noexcept nogil:
    cdef EigenJob* job = <EigenJob*>data
    cdef Size i
    for i in range(task * STEPS_PER_TASK, min((task + 1) * STEPS_PER_TASK, job.n)):
        if job.d == 2:
            diagonalise(job, i, 2)
        elif job.d == 3:
            diagonalise(job, i, 3)
        else:
            diagonalise(job, i, job.d)


def small_eigen(const double[:, :, ::1] matrices not None):
    """As `numpy.linalg.eigh`, which also reads the lower triangles."""
    cdef Size n = matrices.shape[0], d = matrices.shape[1]
    if matrices.shape[2] != d or d > MOST_EIGEN_FEATURES:
        raise ValueError("The matrices are not square, or not small.")
    values, axes = np.full((n, d), NAN), np.zeros((n, d, d))
    cdef EigenJob job = EigenJob(NULL, <double*>address(values), <double*>address(axes), n, d)
    if n * d:
        job.matrices = &matrices[0, 0, 0]
        run(eigen_task, &job, vectors_for(n, STEPS_PER_TASK), 20.0 * n * d * d * d)
    return values, axes
