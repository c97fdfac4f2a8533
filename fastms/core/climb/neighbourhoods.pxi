# Runs of Gaussian steps, each on a copy of the rows around the climb, as with Verlet's lists.
#
# The copy reaches a margin farther than a step needs, so it serves until the climb has moved that
# far, and then the next climb if that is close. A climb whose copy would be too large is left to
# the batched sums.
# Requires: base, spatial/kdtree, spatial/boxes, spatial/probe, sums/kernels,
#   sums/isolated, spaces, steps

cdef struct ClimbJob:
    AdvanceJob rules  # with the points, memory and paces of all the climbs
    Points* sources
    const int64_t* order  # of the climbs, with neighbours together
    double* log_sums  # at the last step, or -inf before the first
    double* rate_bounds
    int32_t* steps
    double dropped, heaviest  # the share of a sum that may be dropped; the greatest weight
    Size max_steps, most_rows
    bint precise
    Confines space

cdef struct Neighbourhood:
    Points rows  # only its columns, which in float32 are about the centre
    double centre[MOST_ISOLATED_FEATURES]
    int64_t* chosen  # their places among the sources
    double radius  # -1 if there is no copy
    double log_excess  # log of the mass that was searched, over the share that may be dropped


cdef inline Size choose_rows(
    Neighbourhood* near, Runs* runs, Size most_rows, Size d
) noexcept nogil:
    """List the rows of the runs that lie within the radius, until they are too many."""
    cdef const double* columns = runs.sources.columns
    cdef Size i, lane, edge, end, count = 0, stride = runs.sources.column_stride
    cdef int64_t* chosen = near.chosen
    cdef vd radius2 = splat_d(near.radius * near.radius)
    cdef unsigned inside
    for edge in range(0, runs.n_edges, 2):
        i, end = runs.edges[edge], runs.edges[edge + 1]
        while i < end and count <= most_rows:
            inside = le_d(column_distance2(columns + i, stride, runs.centre, d), radius2)
            inside &= first_bits(end - i)
            for lane in range(LANES_D):
                chosen[count] = i + lane
                count += inside >> lane & 1
            i += LANES_D
    return count


cdef bint gather(
    vec* columns, Neighbourhood* near, ClimbJob* job, Runs* runs, const double* point,
    double log_floor,
) noexcept nogil:
    """Copy the rows that matter around the point. Return whether they found room."""
    cdef Points* sources = job.sources
    cdef Size i, k, count, d = sources.d, own_stride = near.rows.column_stride
    cdef const int64_t* chosen = near.chosen
    cdef const double* column
    cdef vec* own
    cdef double margin = POLISH_MARGIN if job.precise else CLIMB_MARGIN
    cdef double origin, log_excess = log(sources.sums[d] / job.dropped)
    memcpy(&near.centre[0], point, 8 * d)
    find_runs(runs, point, sqrt(2 * max(log_excess - log_floor, 0.0)) + margin)
    if runs.size > SEARCHED_PER_KEPT * job.most_rows:
        return False
    near.log_excess = min(log_excess, log((runs.size + 1) * job.heaviest / job.dropped))
    near.radius = sqrt(2 * max(near.log_excess - log_floor, 0.0)) + margin
    if d == 2:
        count = choose_rows(near, runs, job.most_rows, 2)
    elif d == 3:
        count = choose_rows(near, runs, job.most_rows, 3)
    else:
        count = choose_rows(near, runs, job.most_rows, d)
    if not 0 < count <= job.most_rows:
        return False
    for k in range(d + 1):
        column = sources.columns + k * sources.column_stride
        own = <vec*>skip(columns, k * own_stride)
        origin = point[k] if vec is vf and k < d else 0
        for i in range(count):
            put(own, i, column[chosen[i]] - origin)
        for i in range(count, count + lanes_of(columns)):  # the last vector reads past the end
            put(own, i, 0)
    near.rows.n = count
    return True


cdef void climb_one(
    vec* columns, Neighbourhood* near, ClimbJob* job, Runs* search, Size row
) noexcept nogil:
    cdef Size j, k, d = job.sources.d
    cdef double[N_SUMS + 1] sums
    cdef double[MOST_ISOLATED_FEATURES] shift
    cdef double[MOST_ISOLATED_FEATURES * MOST_ISOLATED_FEATURES] jacobian
    cdef int64_t[2] edges
    cdef Runs own = Runs(&near.rows, NULL, 0, 0, &edges[0], 2, 0)
    cdef SmoothJob summing
    summing.power, summing.tolerance = 0, job.dropped
    summing.scalars, summing.first, summing.second = &sums[0], &shift[0], &jacobian[0]
    cdef AdvanceJob step = job.rules
    cdef double* point = step.points + row * d
    step.points, step.memory, step.shifts = point, step.memory + row * (d + 4), &shift[0]
    step.log_heights, step.rate_bounds = job.log_sums + row, job.rate_bounds + row
    cdef double inverse, room, log_floor, last2
    cdef Pace pace = <Pace>step.paces[row]
    cdef bint slow
    confine(point, &job.space, d)
    while pace != ARRIVED and job.steps[row] < job.max_steps:
        # A long step may lose a little height. Where steps are short, less may be dropped.
        log_floor, last2 = job.log_sums[row] - 0.1, dot(step.memory, step.memory, d)
        if log_floor == -INFINITY:
            log_floor = probe(job.sources, point, 0).log_sum
        if log_floor < LEAST_FLOAT_LOG_SUM:
            break
        if last2 and not job.precise:
            log_floor += log_below(min(max(25 * last2, 1e-4), 1.0)) / 2
        room = near.radius - sqrt(distance2(point, &near.centre[0], d))
        if not (room > 0 and room * room >= 2 * (near.log_excess - log_floor)):
            if not gather(columns, near, job, search, point, log_floor):
                near.radius = -1
                break
        slow = pace == SLOW
        edges[0], edges[1], summing.order = 0, near.rows.n, 1 + slow
        sum_runs(columns, &summing, &own, point, 0)
        inverse = 1 / sums[SUM_G]
        job.log_sums[row], job.rate_bounds[row] = log(sums[SUM_K]), sums[SUM_GRR] * inverse
        for k in range(d):
            shift[k] *= inverse
        for k in range(d if slow else 0):
            for j in range(d):
                jacobian[k * d + j] = jacobian[k * d + j] * inverse - shift[k] * shift[j]
            jacobian[k * d + k] -= 1
        step.jacobians = &jacobian[0] if slow else NULL
        if job.space.radius:
            job.rate_bounds[row] *= step_on_sphere(
                &shift[0], &jacobian[0] if slow else NULL, point, job.space.radius, d
            )
        pace = advance_any(&step, 0)
        confine(point, &job.space, d)
        # Shrinking steps may hide a slow direction, which only the Jacobian shows.
        if pace == ARRIVED and not (slow or job.precise) and job.rate_bounds[row] > 1:
            pace = SLOW
        job.steps[row] += 1
    step.paces[row] = pace


cdef void climb_task(void* data, Size task, Worker* worker) noexcept nogil:
    cdef ClimbJob* job = <ClimbJob*>data
    cdef Size i, d = job.sources.d, stride = (job.most_rows // 32 + 2) * 32 + 16
    cdef double* columns = <double*>reserve(
        worker, FOR_TILE, 8 * ((d + 2) * stride + job.sources.n_nodes + 2)
    )
    if columns == NULL:
        return
    cdef Runs search = new_runs(job.sources, <int64_t*>columns + (d + 2) * stride)
    cdef Neighbourhood near
    memset(&near, 0, sizeof(Neighbourhood))
    near.rows.d, near.rows.column_stride, near.rows.centres = d, stride, &near.centre[0]
    near.chosen, near.radius = <int64_t*>columns + (d + 1) * stride, -1
    if not job.precise:
        search.log_heavy = log(job.sources.sums[d] / NODES_AT_THE_REACH)
    for i in range(task * SEARCHES_PER_TASK, min((task + 1) * SEARCHES_PER_TASK, job.rules.m)):
        if job.precise:
            climb_one(<vd*>columns, &near, job, &search, job.order[i])
        else:
            climb_one(<vf*>columns, &near, job, &search, job.order[i])


def climb_neighbourhoods(
    KDTree sources not None,
    const double[:, ::1] starts not None,
    double[:, ::1] memory not None,
    uint8_t[::1] paces not None,
    double[::1] log_sums not None,
    Size max_steps,
    (double, double, double, double) limits,
    double dropped,
    Size most_rows,
    double radius=0,
):
    """Update `memory`, `paces` and `log_sums`. Return the ends, steps taken and last rate bounds.

    `limits` are the last four arguments of `advance_climbs`. A climb stops where it needs more
    than `most_rows` rows, and does not start in the far tail or on extreme weights. With a
    `radius`, it keeps to that sphere.
    """
    cdef Size m = starts.shape[0], d = starts.shape[1]
    if d != sources.tree.d or d > MOST_ISOLATED_FEATURES or sources.tree.shapes or most_rows < 1:
        raise ValueError("These sources have no neighbourhoods for these starts.")
    if (memory.shape[0], memory.shape[1], paces.shape[0], log_sums.shape[0]) != (m, d + 4, m, m):
        raise ValueError("The state of the climbs does not match their starts.")
    padded = np.append(starts, np.zeros(SLACK))
    steps, bounds = np.zeros(m, dtype=np.int32), np.ones(m)
    cdef ClimbJob job
    cdef KDTree order
    if m and sources.lightest >= 0.5 and sources.heaviest <= 1e9:
        sources.keep_columns()
        keep_boxes(sources)
        order = KDTree(starts, None, 8, INFINITY, False)
        job = ClimbJob(
            AdvanceJob(
                <double*>address(padded), &memory[0, 0], NULL, NULL, NULL, NULL, &paces[0], m, d,
                limits[0], limits[1], limits[2], limits[3],
            ),
            &sources.tree, order.tree.origins, &log_sums[0], <double*>address(bounds),
            <int32_t*>address(steps), dropped, sources.heaviest, max_steps, most_rows,
            dropped < STEP_TOLERANCE, Confines(radius, NULL),
        )
        run(climb_task, &job, vectors_for(m, SEARCHES_PER_TASK), 5e3 * m * d)
    return padded[: m * d].reshape(m, d), steps, bounds
