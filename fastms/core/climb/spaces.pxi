# Climbs on the lattice that keep to a sphere, or between walls that repeat or mirror the space.
#
# `densities/sphere.py` and `engines/folds.py` give the formulas.
# Requires: base

cdef struct Confines:
    double radius  # of the sphere, or 0
    const double* walls  # for each axis its low end, its high end and whether they mirror; or NULL


cdef inline void confine(double* point, const Confines* space, Size d) noexcept nogil:
    """Back on the space, from less than its own width away."""
    cdef const double* wall
    cdef double gain
    cdef Size k
    if space.radius:
        gain = space.radius / max(sqrt(dot(point, point, d)), 1e-300)
        for k in range(d):
            point[k] *= gain
    for k in range(d if space.walls else 0):
        wall = space.walls + 3 * k
        if point[k] < wall[0]:
            point[k] = 2 * wall[0] - point[k] if wall[2] else point[k] + (wall[1] - wall[0])
        elif point[k] > wall[1]:
            point[k] = 2 * wall[1] - point[k] if wall[2] else point[k] - (wall[1] - wall[0])


cdef inline void step_on_sphere(
    double* shift, double* jacobian, const double* point, double radius, Size d
) noexcept nogil:
    """Make the shift end on the sphere, and the Jacobian, unless it is NULL, that shift's."""
    cdef double[3] mean, normal, image
    cdef double gain, across
    cdef Size j, k
    for k in range(d):
        mean[k], normal[k] = point[k] + shift[k], point[k] / radius
    gain = radius / max(sqrt(dot(&mean[0], &mean[0], d)), 1e-100)
    for k in range(d):
        shift[k] = gain * mean[k] - point[k]
    if not jacobian:
        return
    for k in range(d):
        jacobian[k * d + k] += 1
        image[k] = dot(jacobian + k * d, &normal[0], d)
    across = dot(&image[0], &normal[0], d)
    for j in range(d):
        for k in range(d):
            jacobian[j * d + k] += normal[j] * (across * normal[k] - image[k])
            jacobian[j * d + k] = gain * (jacobian[j * d + k] - image[j] * normal[k]) - (j == k)
