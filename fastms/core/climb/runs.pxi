# Runs of Gaussian steps, one climb at a time, so that what a step reads is still in the cache.
#
# A step is read from a coarse lattice if there is one, and is otherwise summed over a copy of the
# rows nearby. A climb whose copy would be too large is left to the batched sums.
# Requires: base, spatial/kdtree, spatial/boxes, spatial/probe, sums/isolated, lattice/bricks,
#   lattice/interpolate, spaces, steps, neighbourhoods

cdef struct RunJob:
    AdvanceJob rules  # with the points, memory and paces of all the climbs
    Neighbourhood near  # that each task starts from
    Spline coarse  # with no values if there is none
    double deviation  # of the kernel, in the coarse lattice's coordinates
    const int64_t* rows  # of the climbs that go on
    const int64_t* order  # of those, with neighbours together; or NULL
    double* log_heights  # at the last step, or -inf before the first
    double* rate_bounds
    int32_t* steps  # one for each of `rows`
    double log_normaliser
    Size least_steps, most_steps
    Confines space


cdef inline double step_on_lattice(
    RunJob* job, const double* point, double* shift, double* jacobian, int order
) noexcept nogil:
    """Return the sum, or 0 where the lattice cannot be trusted."""
    cdef Places places
    cdef Derivatives found
    cdef Taps taps
    cdef double[3] scaled
    cdef Size k
    for k in range(3):
        scaled[k] = job.deviation * point[k]
    place(&places, job.coarse.index, &scaled[0], 1, 3, False)
    if places.nodes[0] < 0:
        return 0
    find_taps(&taps, &places.within[0], 3, order, 1)
    if not read_log(&found, &job.coarse, places.nodes[0], &places.within[0], &taps, 3, order):
        return 0
    for k in range(3):
        shift[k] = job.deviation * found.gradient[k]
    for k in range(9 if order == 2 else 0):
        jacobian[k] = job.deviation * job.deviation * found.hessian[k]
    return found.total


cdef Size climb_one(RunJob* job, Neighbourhood* near, Size row) noexcept nogil:
    """Return the steps taken. Beyond the least, a run goes on while its copy serves."""
    cdef Size d = job.rules.d, n_steps = 0
    cdef double[MOST_ISOLATED_FEATURES + SLACK] padded
    cdef double[MOST_ISOLATED_FEATURES] shift
    cdef double[MOST_ISOLATED_FEATURES * MOST_ISOLATED_FEATURES] square
    cdef double* point = &padded[0]
    cdef double* jacobian
    cdef double* bound = job.rate_bounds + row
    cdef const double* copy = near.rows.columns
    cdef AdvanceJob step = job.rules
    memset(point, 0, sizeof(padded))
    memcpy(point, job.rules.points + row * d, 8 * d)
    step.points, step.shifts = point, &shift[0]
    step.memory += row * (d + sizeof(History) // 8)
    step.log_heights, step.rate_bounds = job.log_heights + row, bound
    cdef double total, log_floor, last2, tighter
    cdef Pace pace = <Pace>step.paces[row]
    confine(point, &job.space, d)
    while pace != ARRIVED and n_steps < job.most_steps:
        jacobian, total = &square[0] if pace == SLOW else NULL, 0
        if job.coarse.values and jacobian:
            total = step_on_lattice(job, point, &shift[0], jacobian, 2)
        elif job.coarse.values:
            total = step_on_lattice(job, point, &shift[0], NULL, 1)
        if total:
            bound[0] = INFINITY
        else:
            log_floor = job.log_heights[row] + job.log_normaliser - 0.1  # a leap may lose a little
            last2 = 0 if near.precise else dot(step.memory, step.memory, d)
            # Where steps are short, less may be dropped.
            tighter = log_below(min(max(25 * last2, 1e-4), 1.0)) / 2 if last2 else 0
            if log_floor == -INFINITY:
                log_floor = probe(near.search.sources, point, 0).log_sum
            if log_floor < LEAST_FLOAT_LOG_SUM:
                break
            if not covers(near, point, log_floor + tighter):
                if n_steps >= job.least_steps or not gather(near, point, log_floor + tighter):
                    break
            if near.precise:
                total = step_on_copy(<vd*>copy, near, point, &shift[0], jacobian, bound)
            else:
                total = step_on_copy(<vf*>copy, near, point, &shift[0], jacobian, bound)
        job.log_heights[row], step.jacobians = log(total) - job.log_normaliser, jacobian
        if job.space.radius:
            bound[0] *= step_on_sphere(&shift[0], jacobian, point, job.space.radius, d)
        pace = advance_any(&step, 0)
        confine(point, &job.space, d)
        # Shrinking steps may hide a slow direction, which only the Jacobian shows.
        if pace == ARRIVED and not (jacobian or near.precise) and bound[0] > 1:
            pace = SLOW
        n_steps += 1
    memcpy(job.rules.points + row * d, point, 8 * d)
    step.paces[row] = pace
    return n_steps


cdef void climb_task(void* data, Size task, Worker* worker) noexcept nogil:
    cdef RunJob* job = <RunJob*>data
    cdef Neighbourhood near = job.near
    cdef Size i, at
    if not open_neighbourhood(&near, worker):
        return
    for i in range(task * SEARCHES_PER_TASK, min((task + 1) * SEARCHES_PER_TASK, job.rules.m)):
        at = job.order[i] if job.order else i
        job.steps[at] = climb_one(job, &near, job.rows[at])


def climb_in_runs(
    KDTree sources not None,
    climbs,
    const int64_t[::1] rows not None,
    plan,
    (double, double, double, double) limits,
    double log_normaliser,
    double dropped,
    Size most_rows,
    double radius=0,
    coarse=None,
):
    """Take these rows of `climbs` on, in place, and return the steps that each took.

    `plan` is a `Run`, and `limits` are the last four arguments of `advance_climbs`. A climb stops
    early where it needs more than `most_rows` rows, and does not start in the far tail or on
    extreme weights. With a `radius`, it keeps to that sphere. `coarse` gives a lattice's bricks,
    values and limits, and the kernel's deviation there.
    """
    cdef double[:, ::1] points = climbs.points, memory = climbs.memory
    cdef double[::1] log_heights = climbs.log_heights, rate_bounds = climbs.rate_bounds
    cdef uint8_t[::1] paces = climbs.paces
    cdef Size m = rows.shape[0], n = points.shape[0], d = points.shape[1]
    if d != sources.tree.d or d > MOST_ISOLATED_FEATURES or sources.tree.shapes or most_rows < 1:
        raise ValueError("These sources have no neighbourhoods for these starts.")
    if {len(part) for part in climbs} != {n} or memory.shape[1] != d + HISTORY_VALUES:
        raise ValueError("The state of the climbs does not match their points.")
    steps = np.zeros(m, dtype=np.int32)
    if not m or sources.lightest < 0.5 or sources.heaviest > 1e9:
        return steps
    if np.min(rows) < 0 or np.max(rows) >= n:
        raise ValueError("The rows are not those of the climbs.")
    cdef RunJob job
    memset(&job, 0, sizeof(RunJob))
    job.rules = AdvanceJob(
        &points[0, 0], &memory[0, 0], NULL, NULL, NULL, NULL, &paces[0], m, d, limits[0], limits[1],
        limits[2], limits[3], plan.leap_error,
    )
    job.near.search.sources, job.near.most_rows = &sources.tree, most_rows
    job.near.dropped, job.near.heaviest = dropped, sources.heaviest
    job.near.precise = dropped < STEP_TOLERANCE
    job.rows, job.steps, job.log_normaliser = &rows[0], <int32_t*>address(steps), log_normaliser
    job.log_heights, job.rate_bounds, job.space.radius = &log_heights[0], &rate_bounds[0], radius
    job.least_steps, job.most_steps = plan.least_steps, plan.most_steps
    sources.keep_columns()
    keep_boxes(sources)
    cdef KDTree order
    if coarse is not None:
        if d != 3:
            raise ValueError("A coarse lattice has three features.")
        job.coarse, job.deviation = spline_of(coarse[0], coarse[1], d, coarse[2]), coarse[3]
    else:
        if not job.near.precise:
            keep_float_columns(sources)
        order = KDTree(climbs.points.take(rows, axis=0), None, 8, INFINITY, False)
        job.order = order.tree.origins
    run(climb_task, &job, vectors_for(m, SEARCHES_PER_TASK), 5e3 * m * d)
    return steps
