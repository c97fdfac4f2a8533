# Bounds from one descent of the tree: on the distance to the nearest source, and on a Gaussian sum.
# Requires: base, kdtree

cdef struct Probe:
    double gap  # to a source near the point, though perhaps not the nearest
    double log_sum  # a lower bound on the Gaussian sum anywhere within the given radius


cdef void descend(
    Probe* found, Points* tree, const double* point, double radius, bint by_planes
) noexcept nogil:
    """Improve the bounds by one descent: to the point's side of each split, or the nearer child."""
    cdef Size i, d = tree.d, number = 0, nearest = 0
    cdef double far, gap2, least2 = INFINITY
    cdef Node* node = tree.nodes
    while node.child:
        if by_planes:
            number = node.child + (point[node.axis] > tree.centres[number * d + node.axis])
        else:
            gap2 = distance2(tree.centres + node.child * d, point, d)
            number = node.child + (distance2(tree.centres + (node.child + 1) * d, point, d) < gap2)
        node = tree.nodes + number
        if radius >= 0 and node.radius < 8:
            far = sqrt(distance2(tree.centres + number * d, point, d)) + radius + node.radius
            far = log_below(tree.sums[number * (d + 1) + d]) - far * far * tree.steepest / 2
            found.log_sum = max(found.log_sum, far)
    for i in range(node.start, node.end):
        gap2 = distance2(tree.rows + i * (d + 1), point, d)
        if gap2 < least2:
            least2, nearest = gap2, i
    found.gap = min(found.gap, sqrt(least2))
    if radius >= 0:
        far = sqrt(least2) + radius
        far *= far * (tree.shapes[nearest] if tree.shapes else 1)
        far = log_below(tree.rows[nearest * (d + 1) + d]) - far / 2
        found.log_sum = max(found.log_sum, far)


cdef Probe probe(Points* tree, const double* point, double radius) noexcept nogil:
    """Descent by planes is exact at a source, and by nearer centres is better far from all."""
    cdef Probe found = Probe(INFINITY, -INFINITY)
    descend(&found, tree, point, radius, True)
    if found.gap > 0 and found.log_sum < -2:
        descend(&found, tree, point, radius, False)
    return found


cdef struct FloorJob:
    Points* sources
    const double* queries
    double* log_floors
    Size m


cdef void floor_task(void* data, Size task, Worker* _worker) noexcept nogil:
    cdef FloorJob* job = <FloorJob*>data
    cdef Size i
    for i in range(task * STEPS_PER_TASK, min((task + 1) * STEPS_PER_TASK, job.m)):
        job.log_floors[i] = probe(job.sources, job.queries + i * job.sources.d, 0).log_sum


def gaussian_floors(KDTree sources not None, const double[:, ::1] queries not None):
    """A lower bound on the logarithm of the Gaussian sum at each query."""
    cdef Size m = queries.shape[0], d = queries.shape[1]
    if d != sources.tree.d or sources.tree.sums == NULL:
        raise ValueError("The queries do not match the sources.")
    padded, log_floors = np.append(queries, np.zeros(SLACK)), np.empty(m)
    cdef FloorJob job = FloorJob(
        &sources.tree, <double*>address(padded), <double*>address(log_floors), m
    )
    if m:
        run(floor_task, &job, vectors_for(m, STEPS_PER_TASK), 100.0 * m * d)
    return log_floors
