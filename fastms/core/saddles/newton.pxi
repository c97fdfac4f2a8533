# From a valley of a Gaussian sum f to its saddle, by Newton's method on log f in a trust radius.
#
# With the Hessian H and a direction u of curvature c > 0, the matrix M = 2 c u u' - H is positive
# definite near a saddle. Its Cholesky factor and the Sherman-Morrison formula then give Newton's
# step, though u is only roughly an eigenvector. Elsewhere M is damped, so that steps rise across u.
# Requires: base, local

cdef enum:
    MOST_NEWTON_STEPS = 60
    MOST_POWER_STEPS = 16

# In bandwidths, for a reported saddle and for a search. The last step is taken too, and leaves an
# error of about its square.
cdef double LAST_NEWTON_STEP = 1e-5, LAST_ROUGH_STEP = 0.05
cdef double NEWTON_STALL = 1e-4  # steps this short that no longer shrink are rounding noise


cdef inline double top_curvature(const double* covariance, double* axis, Size d) noexcept nogil:
    """Turn `axis` towards the top eigenvector. Return the curvature of log f along it."""
    cdef double[MOST_SADDLE_FEATURES] image
    cdef double variance = 0, length2, inverse
    cdef Size k, step
    for step in range(1, MOST_POWER_STEPS + 1):
        for k in range(d):
            image[k] = dot(covariance + k * d, axis, d)
        variance, length2 = dot(&image[0], axis, d), dot(&image[0], &image[0], d)
        if step == MOST_POWER_STEPS or length2 - variance * variance <= 1e-3 * fabs(variance - 1):
            break
        inverse = 1 / sqrt(length2)
        for k in range(d):
            axis[k] = image[k] * inverse
    return variance - 1


cdef inline bint factorise(double* matrix, Size d) noexcept nogil:
    """Cholesky's factor in the lower triangle, with its diagonal inverted. False if it has none."""
    cdef Size j, k
    cdef double rest
    for k in range(d):
        for j in range(k):
            rest = matrix[k * d + j] - dot(matrix + k * d, matrix + j * d, j)
            matrix[k * d + j] = rest * matrix[j * d + j]
        rest = matrix[k * d + k] - dot(matrix + k * d, matrix + k * d, k)
        if not rest > 0:
            return False
        matrix[k * d + k] = 1 / sqrt(rest)
    return True


cdef inline void solve_factorised(
    double* out, const double* factor, const double* values, Size d
) noexcept nogil:
    cdef Size j, k
    for k in range(d):
        out[k] = (values[k] - dot(factor + k * d, out, k)) * factor[k * d + k]
    for k in range(d - 1, -1, -1):
        out[k] *= factor[k * d + k]
        for j in range(k):
            out[j] -= factor[k * d + j] * out[k]


cdef inline bint saddle_step(
    double* step, LocalSum* local, const double* axis, double curvature, Size d
) noexcept nogil:
    cdef double[MOST_SADDLE_FEATURES * MOST_SADDLE_FEATURES] matrix
    cdef double[MOST_SADDLE_FEATURES] image
    cdef double damping = 0
    cdef Size j, k
    while True:
        for k in range(d):
            for j in range(k + 1):
                matrix[k * d + j] = (2 * curvature - damping) * axis[k] * axis[j]
                matrix[k * d + j] -= local.covariance[k * d + j]
            matrix[k * d + k] += 1 + damping
        if factorise(&matrix[0], d):
            break
        damping = max(4 * damping, curvature / 8)
        if not damping < 1e3 * (1 + curvature):
            return False
    solve_factorised(step, &matrix[0], &local.shift[0], d)
    solve_factorised(&image[0], &matrix[0], axis, d)
    cdef double along = dot(axis, step, d) / (0.5 / curvature - dot(axis, &image[0], d))
    for k in range(d):
        step[k] += along * image[k]
    return True


cdef inline double refine_in(
    LocalSum* local, double* point, double* axis, double* curvature, bint reported, Size d
) noexcept nogil:
    cdef double[MOST_SADDLE_FEATURES + SLACK] trial, move, step, turned
    cdef double length, top, shrink, last = 0, radius = 0.5
    cdef Size k, _
    cdef bint stalled
    for k in range(d):
        move[k] = 0
    for _ in range(MOST_NEWTON_STEPS):
        for k in range(d):
            trial[k], turned[k] = point[k] + move[k], axis[k]
        if not sum_at(local, &trial[0], True, reported):
            break
        top = top_curvature(&local.covariance[0], &turned[0], d)
        if top > 0 and saddle_step(&step[0], local, &turned[0], top, d):
            for k in range(d):
                point[k], axis[k] = trial[k], turned[k]
            length, curvature[0] = sqrt(dot(&step[0], &step[0], d)), top
            stalled = 0 < last < 2 * length < 2 * NEWTON_STALL
            if stalled or length * (1 + top) < (LAST_NEWTON_STEP if reported else LAST_ROUGH_STEP):
                for k in range(d):
                    point[k] += step[k]
                return local.log_sum + dot(&local.shift[0], &step[0], d) / 2
            if dot(&step[0], &move[0], d) < 0 and length > last / 2:
                radius = last / 2
            else:
                radius = max(radius, 1.5 * last)
            last = min(length, radius)
            shrink = last / length
            for k in range(d):
                move[k] = shrink * step[k]
        else:
            length, radius, last = 1, last / 2, last / 2
            for k in range(d):
                move[k] /= 2
        if not radius > 10 * NEWTON_STALL * min(length, 1.0):
            break
    return -INFINITY


cdef double refine_saddle(
    LocalSum* local, double* point, double* axis, double* curvature, bint reported
) noexcept nogil:
    """Move `point` to the saddle and turn `axis` across it. Return its log sum, or -inf."""
    if local.d == 2:
        return refine_in(local, point, axis, curvature, reported, 2)
    if local.d == 3:
        return refine_in(local, point, axis, curvature, reported, 3)
    return refine_in(local, point, axis, curvature, reported, local.d)
