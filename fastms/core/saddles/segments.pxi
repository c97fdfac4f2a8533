# From a segment between two basins of a Gaussian sum to its valley, the saddle near that, and the
# modes on both sides of the saddle, all on one copy of the rows nearby.
# Requires: base, spatial/kdtree, local, valley, newton, sides

SADDLE_FEATURES = MOST_SADDLE_FEATURES

cdef double SIDE_OFFSET = 0.25  # how far from a saddle its climbs start, in bandwidths
cdef double ROUGH_SADDLE = 0.02  # in log f: how far a search may understate a saddle

cdef struct SegmentJob:
    LocalSum blank
    const int64_t* order  # of the segments, with neighbours together
    const double* ends  # (m, 2, d)
    const double* modes  # (m, 2, d), of the ends; NULL to find only the valleys
    const double* levels  # (m,), at which those modes are already joined
    double* points  # (m, 4, d): the valley, the saddle, and where its two climbs ended
    double* log_sums  # (m, 2): at the valley and at the saddle
    int64_t* reached  # (m, 2): which end's mode each climb reached, or -1
    Size m
    double tolerance, gain, trust


cdef void cross_segment(SegmentJob* job, Valley* valley, Size row) noexcept nogil:
    cdef LocalSum* local = valley.local
    cdef Size k, side, d = local.d
    cdef double[MOST_SADDLE_FEATURES + SLACK] saddle, point, axis
    cdef double* points = job.points + 4 * d * row
    cdef double* log_sums = job.log_sums + 2 * row
    cdef double offset, curvature = 0
    valley.enough = job.levels[row] - job.gain
    find_valley(valley, job.ends + 2 * d * row, job.ends + (2 * row + 1) * d, job.tolerance)
    place_on_segment(points, valley, valley.lowest.at)
    log_sums[0] = valley.lowest.value
    if job.modes == NULL or local.crowded:
        return
    if log_sums[0] < valley.enough:
        log_sums[0] = -INFINITY
        return
    memcpy(&saddle[0], points, 8 * d)
    memcpy(&axis[0], &valley.direction[0], 8 * d)
    cdef double roughly = refine_saddle(local, &saddle[0], &axis[0], &curvature, False)
    if not roughly + ROUGH_SADDLE > job.levels[row]:
        return
    log_sums[1] = refine_saddle(local, &saddle[0], &axis[0], &curvature, True)
    if not log_sums[1] > job.levels[row]:
        log_sums[1] = -INFINITY
        return
    memcpy(points + d, &saddle[0], 8 * d)
    cdef const double* modes = job.modes + 2 * d * row
    offset = min(SIDE_OFFSET, curvature / 2)  # a shallow saddle has a mode close by
    for side in range(2):
        offset = min(offset, sqrt(ordered_distance2(&saddle[0], modes + side * d, d)) / 3)
    for side in range(2):
        for k in range(d):
            point[k] = saddle[k] + (2 * side - 1) * offset * axis[k]
        job.reached[2 * row + side] = climb_side(local, &point[0], modes, job.trust)
        memcpy(points + (2 + side) * d, &point[0], 8 * d)


cdef void segment_task(void* data, Size task, Worker* worker) noexcept nogil:
    cdef SegmentJob* job = <SegmentJob*>data
    cdef LocalSum local = job.blank
    cdef Size i, d = local.d
    cdef Valley valley
    if not find_room(&local, worker):
        return
    valley.local = &local
    for i in range(task * SEARCHES_PER_TASK, min((task + 1) * SEARCHES_PER_TASK, job.m)):
        cross_segment(job, &valley, job.order[i])
        if local.crowded:
            job.log_sums[2 * job.order[i]], job.log_sums[2 * job.order[i] + 1] = NAN, -INFINITY
        if local.search.size * d > 20000 and stopped(worker):
            return


def cross_segments(
    KDTree sources not None,
    const double[:, :, ::1] ends not None,
    const double[:, :, ::1] modes,
    const double[::1] levels not None,
    double gain,
    double tolerance,
    double dropped,
    double trust,
    Size most_rows,
):
    """The `points`, `log_sums` and `reached` of `SegmentJob`. Without `modes`, only the valleys.

    A valley is found to within `tolerance`, and is NaN if over `most_rows` rows were needed. One
    that is `gain` below its level, and a saddle that is not above it, are -inf.
    """
    cdef Size m = ends.shape[0], d = sources.tree.d
    if (ends.shape[1], ends.shape[2], levels.shape[0]) != (2, d, m) or (
        modes is not None and (modes.shape[0], modes.shape[1], modes.shape[2]) != (m, 2, d)
    ):
        raise ValueError("The segments do not match the sources, or their modes and levels.")
    points, log_sums = np.zeros((m, 4, d)), np.full((m, 2), -INFINITY)
    reached = np.full((m, 2), -1, dtype=np.int64)
    cdef SegmentJob job
    cdef KDTree order
    prepare_sums(&job.blank, sources, dropped, most_rows)
    if m:
        order = KDTree(np.asarray(ends)[:, 0].copy(), None, 64, INFINITY, False)
        job.order, job.ends, job.levels = order.tree.origins, &ends[0, 0, 0], &levels[0]
        job.points, job.log_sums = <double*>address(points), <double*>address(log_sums)
        job.reached, job.m, job.modes = <int64_t*>address(reached), m, NULL
        job.tolerance, job.gain, job.trust = tolerance, gain, trust
        if modes is not None:
            job.modes = &modes[0, 0, 0]
        run(segment_task, &job, vectors_for(m, SEARCHES_PER_TASK), 5e3 * m * d)
    return points, log_sums, reached
