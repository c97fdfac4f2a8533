# From a segment between two basins of a Gaussian sum to its valley, the saddle near that, and the
# modes on both sides of the saddle, all on one copy of the rows nearby.
# Requires: base, spatial/kdtree, spatial/boxes, climb/steps, local, valley, newton

include "local.pxi"
include "valley.pxi"
include "newton.pxi"

SADDLE_FEATURES = MOST_SADDLE_FEATURES

cdef enum:
    MOST_SIDE_STEPS = 200

# In bandwidths: how far from a saddle its climbs start, and how near their limits they end.
cdef double SIDE_OFFSET = 0.25, SIDE_TOLERANCE = 0.01
cdef double SIDE_CAPTURE = 0.1  # of 1 - rate: a climb this near a mode is sure to reach it
cdef double ROUGH_SADDLE = 0.02  # in log f: how far a search may understate a saddle

cdef struct SegmentJob:
    Points* sources
    const int64_t* order  # of the segments, with neighbours together
    const double* ends  # (m, 2, d)
    const double* modes  # (m, 2, d), of the ends
    const double* levels  # (m,), at which those modes are already joined
    double* points  # (m, 4, d): the valley, the saddle, and where its two climbs ended
    double* log_sums  # (m, 2): at the valley and at the saddle
    int64_t* reached  # (m, 2): which end's mode each climb reached, or -1
    Size m, most_rows
    double dropped, heaviest, tolerance, gain, trust
    bint valleys_only


cdef Size climb_side(
    LocalSum* local, double* point, const double* modes, double trust
) noexcept nogil:
    """Climb until one of the two modes captures the point, and return which. Otherwise -1."""
    cdef double[MOST_SADDLE_FEATURES + 4] memory
    cdef double[MOST_SADDLE_FEATURES] stepped
    cdef Size k, side, _, d = local.d
    cdef AdvanceJob step
    cdef Pace pace = GOING
    cdef double before, after
    cdef bint curved
    memset(&step, 0, sizeof(AdvanceJob))
    step.points, step.memory, step.shifts = point, &memory[0], &local.shift[0]
    step.log_heights, step.rate_bounds, step.d = &local.log_sum, &local.scatter, d
    step.trust, step.tolerance, step.stall = trust, SIDE_TOLERANCE, 1e-6
    memset(&memory[0], 0, 8 * d)
    (<History*>&memory[d])[0] = History(0, -INFINITY, 1, 1)
    for _ in range(MOST_SIDE_STEPS):
        curved = pace == SLOW and d <= MOST_JACOBIAN_FEATURES
        if pace == ARRIVED or not sum_at(local, point, curved, False):
            break
        for k in range(d):
            stepped[k] = point[k] + local.shift[k]
        for side in range(2):
            after = ordered_distance2(&stepped[0], modes + side * d, d)
            if after < SIDE_CAPTURE * SIDE_CAPTURE:
                before = sqrt(ordered_distance2(point, modes + side * d, d))
                if sqrt(after) * (before + SIDE_CAPTURE) <= SIDE_CAPTURE * before:
                    return side
        for k in range(d if curved else 0):
            local.covariance[k * d + k] -= 1
        step.jacobians = &local.covariance[0] if curved else NULL
        pace = advance_any(&step, 0)
    return -1


cdef void cross_segment(SegmentJob* job, Valley* valley, Size row) noexcept nogil:
    cdef LocalSum* local = valley.local
    cdef Size k, side, d = local.d
    cdef double[MOST_SADDLE_FEATURES + SLACK] saddle, point, axis
    cdef const double* modes = job.modes + 2 * d * row
    cdef double* points = job.points + 4 * d * row
    cdef double* log_sums = job.log_sums + 2 * row
    cdef double offset, curvature = 0
    valley.enough = job.levels[row] - job.gain
    find_valley(valley, job.ends + 2 * d * row, job.ends + (2 * row + 1) * d, job.tolerance)
    place_on_segment(points, valley, valley.lowest.at)
    log_sums[0] = valley.lowest.value
    if job.valleys_only or local.crowded:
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
    cdef Size i, d = job.sources.d, stride = padded_stride(job.most_rows + SLACK)
    cdef LocalSum local
    cdef Valley valley
    local.columns = <double*>reserve(
        worker, FOR_TILE, 8 * ((d + 2) * stride + job.sources.n_nodes + 2)
    )
    if local.columns == NULL:
        return
    local.search = new_runs(job.sources, <int64_t*>local.columns + (d + 2) * stride)
    local.d, local.stride, local.most_rows = d, stride, job.most_rows
    local.heaviest, local.rough = job.heaviest, job.dropped >= 1e-5
    local.log_excess = log(job.sources.sums[d]) - log(job.dropped)
    valley.local, local.sparse = &local, False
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
    if d > MOST_SADDLE_FEATURES or sources.tree.shapes or not sources.tree.sums or most_rows < 1:
        raise ValueError("These sources have no local sums.")
    if (ends.shape[1], ends.shape[2], levels.shape[0]) != (2, d, m) or (
        modes is not None and (modes.shape[0], modes.shape[1], modes.shape[2]) != (m, 2, d)
    ):
        raise ValueError("The segments do not match the sources, or their modes and levels.")
    points, log_sums = np.zeros((m, 4, d)), np.full((m, 2), -INFINITY)
    reached = np.full((m, 2), -1, dtype=np.int64)
    cdef SegmentJob job
    cdef KDTree order
    if m:
        sources.keep_columns()
        keep_boxes(sources)
        order = KDTree(np.asarray(ends)[:, 0].copy(), None, 64, INFINITY, False)
        job = SegmentJob(
            &sources.tree, order.tree.origins, &ends[0, 0, 0], NULL, &levels[0],
            <double*>address(points), <double*>address(log_sums), <int64_t*>address(reached), m,
            most_rows, dropped, sources.heaviest, tolerance, gain, trust, modes is None,
        )
        if modes is not None:
            job.modes = &modes[0, 0, 0]
        run(segment_task, &job, vectors_for(m, SEARCHES_PER_TASK), 5e3 * m * d)
    return points, log_sums, reached
