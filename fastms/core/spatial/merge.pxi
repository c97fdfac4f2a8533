# Greedy merging: the best remaining point takes every other within a radius, until none remain.
#
# Each node of a tree keeps its best remaining point, so nothing is sorted. Better means a greater
# score, and then greater coordinates, first feature first.
# Requires: base, kdtree

cdef struct MergeJob:
    Points* tree
    double radius
    int64_t* best  # a row for each node, or -1
    int64_t* groups  # in input order; -1 while a point remains
    int64_t* leaders
    Size n_groups


cdef inline Size better(Points* tree, Size a, Size b) noexcept nogil:
    if a < 0 or b < 0:
        return max(a, b)
    cdef Size k, d = tree.d
    cdef const double* first = tree.rows + a * (d + 1)
    cdef const double* second = tree.rows + b * (d + 1)
    if first[d] != second[d]:
        return a if first[d] > second[d] else b
    for k in range(d):
        if first[k] != second[k]:
            return a if first[k] > second[k] else b
    return a


cdef inline bint lies_within(
    const double* a, const double* b, Size d, double limit2
) noexcept nogil:
    if d > FEW_FEATURES and (
        (d > 32 and distance2(a, b, 16) > limit2 * (1 + MARGIN))
        or distance2(a, b, d) > limit2 * (1 + MARGIN)
    ):
        return False
    return ordered_distance2(a, b, d) <= limit2


cdef void take_around(MergeJob* job, Size number, const double* leader) noexcept nogil:
    """Add the leader's neighbours to the newest group, and update `best`. NULL only updates."""
    cdef Points* tree = job.tree
    cdef Node* node = tree.nodes + number
    cdef Size i, d = tree.d, best = -1
    cdef double side, reach = job.radius * (1 + MARGIN) + node.radius
    if leader and (
        job.best[number] < 0 or distance2(tree.centres + number * d, leader, d) > reach * reach
    ):
        return
    if node.child:
        side = leader[node.axis] - tree.centres[number * d + node.axis] if leader else 0
        if side <= job.radius * (1 + MARGIN):
            take_around(job, node.child, leader)
        if -side <= job.radius * (1 + MARGIN):
            take_around(job, node.child + 1, leader)
        best = better(tree, job.best[node.child], job.best[node.child + 1])
    else:
        for i in range(node.start, node.end):
            if job.groups[tree.origins[i]] >= 0:
                continue
            if leader and lies_within(tree.rows + i * (d + 1), leader, d, job.radius * job.radius):
                job.groups[tree.origins[i]] = job.n_groups
            else:
                best = better(tree, best, i)
    job.best[number] = best


cdef void merge_task(void* data, Size _task, Worker* worker) noexcept nogil:
    cdef MergeJob* job = <MergeJob*>data
    take_around(job, 0, NULL)
    while job.best[0] >= 0 and not stopped(worker):
        job.leaders[job.n_groups] = job.tree.origins[job.best[0]]
        job.groups[job.leaders[job.n_groups]] = job.n_groups
        take_around(job, 0, job.tree.rows + job.best[0] * (job.tree.d + 1))
        job.n_groups += 1


def merge_within(const double[:, ::1] points not None, const double[::1] scores, double radius):
    """The rows that lead a group, best first, and each row's group."""
    cdef Size n = points.shape[0]
    groups, leaders = np.full(n, -1, dtype=np.int64), np.empty(n, dtype=np.int64)
    if n == 0:
        return leaders, groups
    cdef KDTree tree = KDTree(points, scores, 16, INFINITY, False)
    best = np.empty(tree.tree.n_nodes, dtype=np.int64)
    cdef MergeJob job = MergeJob(
        &tree.tree, radius, <int64_t*>address(best), <int64_t*>address(groups),
        <int64_t*>address(leaders), 0,
    )
    run(merge_task, &job, 1, 0)
    return leaders[:job.n_groups].copy(), groups
