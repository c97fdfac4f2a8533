# Climbs that keep to a sphere, or between walls that repeat or mirror the space.
#
# `densities/sphere.py` and `data/folds.py` give the formulas.
# Requires: base

cdef struct Confines:
    double radius  # of the sphere, or 0
    const double* walls  # for each axis its low end, its high end and whether they mirror; or NULL

cdef struct FoldJob:
    double* points
    double* signs
    const double* walls
    Size n, d


cdef inline double fold_value(double* value, const double* wall) noexcept nogil:
    """Move it between the walls. Return -1 if that flips the axis, and otherwise 1."""
    cdef double x = value[0], low = wall[0], high = wall[1], sign = 1
    cdef double turn = (high - low) * (1 + wall[2])
    if not (x < low or x > high):
        return 1
    if turn < INFINITY:
        x -= turn * floor((x - low) / turn)
    if wall[2] and (x < low or x > high):
        x, sign = 2 * (low if x < low else high) - x, -1
    value[0] = min(max(x, low), high)
    return sign


cdef inline void confine(double* point, const Confines* space, Size d) noexcept nogil:
    cdef double gain
    cdef Size k
    if space.radius:
        gain = space.radius / max(sqrt(dot(point, point, d)), 1e-100)
        for k in range(d):
            point[k] *= gain
    for k in range(d if space.walls else 0):
        fold_value(point + k, space.walls + 3 * k)


cdef void fold_task(void* data, Size task, Worker* _worker) noexcept nogil:
    cdef FoldJob job = (<FoldJob*>data)[0]
    cdef Size i, k
    cdef double sign
    for i in range(task * HUGE_PAGE // 16, min((task + 1) * HUGE_PAGE // 16, job.n)):
        for k in range(job.d):
            sign = fold_value(job.points + i * job.d + k, job.walls + 3 * k)
            if job.signs:
                job.signs[i * job.d + k] = sign


def fold(
    double[:, ::1] points not None, const double[:, ::1] walls not None, double[:, ::1] signs=None
):
    """Move the points between the walls, in place. `signs` get -1 where that flips an axis."""
    cdef Size n = points.shape[0], d = points.shape[1]
    if walls.shape[0] != d or walls.shape[1] != 3:
        raise ValueError("The points and the walls do not match.")
    if signs is not None and (signs.shape[0] != n or signs.shape[1] != d):
        raise ValueError("The points and the signs do not match.")
    cdef FoldJob job
    if n:
        job = FoldJob(&points[0, 0], NULL, &walls[0, 0], n, d)
        if signs is not None:
            job.signs = &signs[0, 0]
        run(fold_task, &job, vectors_for(n, HUGE_PAGE // 16), 3.0 * n * d)


cdef inline double step_on_sphere(
    double* shift, double* jacobian, const double* point, double radius, Size d
) noexcept nogil:
    """Make the shift end on the sphere, and the Jacobian, unless it is NULL, that shift's.

    Return the factor by which that lengthens the way along the sphere.
    """
    cdef double[MOST_ISOLATED_FEATURES] normal, image
    cdef double across, excess = 2 * dot(point, shift, d) + dot(shift, shift, d)
    cdef double length = sqrt(max(radius * radius + excess, 1e-200)), gain = radius / length
    cdef Size j, k
    for k in range(d):
        normal[k] = point[k] / radius
        shift[k] = gain * shift[k] - excess / (length * (length + radius)) * point[k]
    if not jacobian:
        return gain
    for k in range(d):
        jacobian[k * d + k] += 1
        image[k] = dot(jacobian + k * d, &normal[0], d)
    across = dot(&image[0], &normal[0], d)
    for j in range(d):
        for k in range(d):
            jacobian[j * d + k] += normal[j] * (across * normal[k] - image[k])
            jacobian[j * d + k] = gain * (jacobian[j * d + k] - image[j] * normal[k]) - (j == k)
    return gain
