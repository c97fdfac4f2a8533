# Boruvka's rounds on labelled points: each group joins the nearest other, until one is left.
#
# A point's nearest outsider is the first of its neighbours in another group. Only a point whose
# neighbours have all joined it searches the tree, and only if it may beat its group's closest pair.
# Requires: base, kdtree, labelled

cdef struct Outsider:
    Size row  # -1 if it is not known
    Size rank  # of the first neighbour that may be an outsider
    double gap2  # to that row, or a lower bound

cdef struct BridgeJob:
    LabelJob search
    const double* points
    const int64_t* near  # (n, k), nearest first
    const int64_t* groups
    const double* reaches2  # of each group: how far its points search
    Outsider* outsiders
    uint8_t* searched  # whether this round's search found the outsider
    Size k
    double stretch2  # of a reach, beyond the nearest outsider so far


cdef inline void search_outsider(BridgeJob* job, Size i, double reach2) noexcept nogil:
    """For the tree's row i. It looks twice as far as it must, for a bound that lasts."""
    cdef Points* tree = job.search.tree
    cdef Size row = tree.origins[i]
    cdef Match best = Match(job.groups[row], 0, 4 * reach2, INFINITY, i, -1)
    search_labels(&job.search, 0, tree.rows + i * (tree.d + 1), &best)
    job.outsiders[row].gap2 = best.other2
    if best.other2 < reach2:
        job.outsiders[row].row, job.searched[row] = tree.origins[best.other_row], True


cdef void outsider_task(void* data, Size task, Worker* worker) noexcept nogil:
    """Along a run of one group's points, each search bounds the next points' gaps and reach."""
    cdef BridgeJob* job = <BridgeJob*>data
    cdef Points* tree = job.search.tree
    cdef Size i, row, d = tree.d, group = -1, last = 0
    cdef double bound, reach2 = 0, last_gap = 0
    cdef Outsider* outsider
    for i in range(task * STEPS_PER_TASK, min((task + 1) * STEPS_PER_TASK, tree.n)):
        row = tree.origins[i]
        outsider = job.outsiders + row
        if job.groups[row] != group:
            group, reach2, last_gap = job.groups[row], job.reaches2[job.groups[row]], 0
        if outsider.row >= 0 or not outsider.gap2 < reach2:
            continue
        bound = sqrt(ordered_distance2(tree.rows + i * (d + 1), tree.rows + last * (d + 1), d))
        bound = max(last_gap * (1 - MARGIN) - bound, 0.0)
        if bound * bound >= reach2:
            outsider.gap2 = bound * bound
            continue
        search_outsider(job, i, reach2)
        last, last_gap, reach2 = i, sqrt(outsider.gap2), min(reach2, outsider.gap2 * job.stretch2)
        if d > FEW_FEATURES and stopped(worker):
            return


cdef inline void update_outsider(BridgeJob* job, Size row, Size d) noexcept nogil:
    """After groups have joined, look farther down the point's neighbours."""
    cdef Outsider* outsider = job.outsiders + row
    cdef const int64_t* near = job.near + row * job.k
    if outsider.row >= 0 and job.groups[outsider.row] != job.groups[row]:
        return
    outsider.row = -1
    if outsider.rank == job.k:
        return
    while outsider.rank < job.k and job.groups[near[outsider.rank]] == job.groups[row]:
        outsider.rank += 1
    cdef Size other = near[min(outsider.rank, job.k - 1)]
    outsider.gap2 = ordered_distance2(job.points + row * d, job.points + other * d, d)
    if outsider.rank < job.k:
        outsider.row = other


cdef void choose_closest(BridgeJob* job, int64_t* closest, Size n_groups) noexcept nogil:
    """Each group's point with the nearest known outsider, or -1."""
    cdef Size row, best
    for row in range(n_groups):
        closest[row] = -1
    for row in range(job.search.tree.n):
        if job.outsiders[row].row >= 0:
            best = closest[job.groups[row]]
            if best < 0 or job.outsiders[row].gap2 < job.outsiders[best].gap2:
                closest[job.groups[row]] = row


def bridges(
    const double[:, ::1] points not None,
    const int64_t[::1] labels not None,
    const int64_t[:, ::1] near not None,
    Size few_groups,
    double stretch,
):
    """Pairs of points that, with the `near` ones, hold the shortest way to join all the labels.

    Once `few_groups` are left, they hold every point's nearest outsider up to `stretch` times as
    far as its group's nearest.
    """
    cdef Size i, row, group, n = points.shape[0], d = points.shape[1]
    if labels.shape[0] != n or near.shape[0] != n:
        raise ValueError("The labels and the neighbours do not match the points.")
    if min(np.min(labels, initial=0), np.min(near, initial=0)) < 0 or np.max(near, initial=0) >= n:
        raise ValueError("A label is negative, or a neighbour does not exist.")
    cdef LabelledPoints labelled = LabelledPoints(points, labels)
    cdef Points* tree = &labelled.points.tree
    cdef Size n_groups = np.max(labels) + 1
    cdef int64_t[::1] groups = np.array(labels), links = np.empty(n_groups, dtype=np.int64)
    cdef int64_t[::1] closest = np.empty(n_groups, dtype=np.int64)
    cdef double[::1] reaches2 = np.empty(n_groups)
    outsiders, searched = np.zeros((n, sizeof(Outsider) // 8), np.int64), np.zeros(n, np.uint8)
    outsiders[:, 0] = -1
    cdef BridgeJob job = BridgeJob(
        LabelJob(tree, &labelled.labels[0], NULL, NULL, 0, 0, INFINITY, INFINITY, NULL),
        &points[0, 0], <int64_t*>address(near), &groups[0], &reaches2[0],
        <Outsider*>address(outsiders), <uint8_t*>address(searched), near.shape[1], 1,
    )
    cdef list found = [np.empty((0, 2), dtype=np.int64)]
    cdef Size before = n_groups + 1
    while 1 < n_groups < before:
        for row in range(n):
            update_outsider(&job, row, d)
        choose_closest(&job, &closest[0], n_groups)
        for i in range(n):
            tree.columns[d * tree.column_stride + i] = groups[tree.origins[i]]
        label_nodes(tree, 0, &labelled.labels[0])
        job.stretch2 = stretch * stretch if n_groups <= few_groups else 1
        for group in range(n_groups):
            row = closest[group]
            reaches2[group] = job.outsiders[row].gap2 * job.stretch2 if row >= 0 else INFINITY
        run(outsider_task, &job, vectors_for(n, STEPS_PER_TASK), 50.0 * n * d)
        rows = np.flatnonzero(searched)
        searched[rows] = 0
        choose_closest(&job, &closest[0], n_groups)
        found.append(np.column_stack([rows, outsiders[rows, 0]]))
        for group in range(n_groups):
            links[group] = group
        for group in range(n_groups):
            if closest[group] >= 0:
                unite(&links[0], group, groups[job.outsiders[closest[group]].row])
        before, n_groups = n_groups, number_components(&links[0], n_groups)
        for row in range(n):
            groups[row] = links[groups[row]]
    return np.vstack(found)
