# The flat climb of every pixel: to the mean of its window, until a step is within the tolerance.
#
# Adjacent pixels climb together, one in each lane. A climb that has ended keeps the sums of its
# last window, and so stays where it is while the others go on. A window that is not one ball
# need not raise any density, so a few climbs go round in a cycle. Such a climb ends when it
# returns to a point that was noted earlier.
# Requires: base, window

cdef enum:
    STEPS_BETWEEN_NOTES = 16

cdef struct FilterJob:
    PixelGrid grid
    void* values  # (pixels, channels)
    bint in_floats, gives_floats, has_long_steps
    Size first_row, max_steps
    double tolerance2, unit, absent
    int64_t unfinished


cdef inline unsigned lanes_above(vec values, double limit) noexcept nogil:
    if vec is vf:
        return le_f(values, splat_f(<float>limit)) ^ ((1u << LANES_F) - 1)
    else:
        return le_d(values, splat_d(limit)) ^ ALL_LANES


cdef inline unsigned move_climbs(
    const FilterJob* job, vec* points, const vec* totals, Size channels
) noexcept nogil:
    """Move each lane to its window's mean. Return the lanes whose step was over the tolerance."""
    cdef vec mean, across = constant(points, 0), along = constant(points, 0)
    cdef Size k
    for k in range(3 + channels):
        mean = totals[k + 1] / totals[0]
        if k < 3:
            across = across + squared_gaps(mean, points[k], job.grid.spacing[k])
        else:
            along = along + squared_gaps(mean, points[k], 1)
        points[k] = mean
    across = across / constant(points, job.grid.spatial2)
    return lanes_above(across + along / constant(points, job.grid.range2), job.tolerance2)


cdef inline unsigned lanes_apart(const vec* points, const vec* others, Size size) noexcept nogil:
    cdef vec gaps2 = constant(points, 0)
    cdef Size k
    for k in range(size):
        gaps2 = gaps2 + squared_gaps(points[k], others[k], 1)
    return lanes_above(gaps2, 0)


cdef inline void write_ends(
    const FilterJob* job, Size first, unsigned lanes, const vec* points, Size channels
) noexcept nogil:
    cdef Size k, lane, i
    cdef double value
    while lanes:
        lane = lowest_bit(lanes)
        i, lanes = first + lane, lanes & (lanes - 1)
        for k in range(channels):
            value = get(points + 3 + k, lane) * job.unit
            if job.gives_floats:
                (<float*>job.values)[i * channels + k] = <float>value
            else:
                (<double*>job.values)[i * channels + k] = value


cdef inline void climb_run(
    FilterJob* job, Size task, Worker* worker, vec* point, vec* sums, Size channels
) noexcept nogil:
    """Of one row. `point` and `sums` are room for one window's centre and sums."""
    cdef const PixelGrid* grid = &job.grid
    cdef Size lanes = lanes_of(point), runs = vectors_for(grid.shape[2], PIXELS_PER_TASK)
    cdef Size row = job.first_row + task // runs, x = task % runs * PIXELS_PER_TASK
    cdef Size end = min(x + PIXELS_PER_TASK, grid.shape[2]), size = MOMENTS + channels
    cdef Size k, lane, step
    cdef Size[3] pixel = [row // grid.shape[1], row % grid.shape[1], x]
    cdef unsigned present, going, left
    cdef vec* points = <vec*>reserve(worker, FOR_WALK, 3 * (size + grid.tallest) * sizeof(vec))
    if points == NULL:
        return
    cdef vec* noted = points + size
    cdef vec* totals = noted + size
    cdef const vec* at
    while x < end and not (job.has_long_steps and stopped(worker)):
        pixel[2], at = x, pixel_at(point, grid, pixel[0], pixel[1], x)
        for k in range(3):
            points[k] = constant(point, 0)
        for k in range(channels):
            points[3 + k] = point[3 + k] = skip(at, k * grid.stride)[0]
        present = lanes_above(constant(point, job.absent) - at[0], 0)
        if present:
            sum_around_pixels(grid, pixel, point + 3, sums, channels)
            for k in range(size):
                totals[k] = sums[k]
            going = present & move_climbs(job, points, totals, channels)
            for step in range(1, job.max_steps):
                if not going or (job.has_long_steps and stopped(worker)):
                    break
                if step % STEPS_BETWEEN_NOTES == 0:
                    memcpy(noted, points, (3 + channels) * sizeof(vec))
                left = going
                while left:
                    lane, left = lowest_bit(left), left & (left - 1)
                    pixel[2] = x + lane
                    for k in range(3 + channels):
                        point[k] = broadcast(points + k, lane)
                    sum_around_point(grid, pixel, point, sums, totals + size, channels)
                    # The mean of a window may even have an empty window of its own.
                    if total_of(sums[0]):
                        for k in range(size):
                            put(totals + k, lane, total_of(sums[k]))
                going &= move_climbs(job, points, totals, channels)
                if step >= STEPS_BETWEEN_NOTES:
                    going &= lanes_apart(points, noted, 3 + channels)
            write_ends(job, row * grid.shape[2] + x, present, points, channels)
            if going:
                fetch_add(&job.unfinished, count_bits(going))
        x += lanes


cdef inline void climb_run_in(
    const vec* _kind, FilterJob* job, Size task, Worker* worker
) noexcept nogil:
    cdef vec[MOMENTS + 3] point, sums
    cdef Size channels = job.grid.channels
    cdef vec* room
    if channels == 1:
        climb_run(job, task, worker, &point[0], &sums[0], 1)
    elif channels == 3:
        climb_run(job, task, worker, &point[0], &sums[0], 3)
    else:
        room = <vec*>reserve(worker, FOR_TILE, 2 * (MOMENTS + channels) * sizeof(vec))
        if room:
            climb_run(job, task, worker, room, room + MOMENTS + channels, channels)


cdef void filter_task(void* data, Size task, Worker* worker) noexcept nogil:
    cdef FilterJob* job = <FilterJob*>data
    if job.in_floats:
        climb_run_in(<vf*>NULL, job, task, worker)
    else:
        climb_run_in(<vd*>NULL, job, task, worker)


def climb_pixels(
    planes,
    double absent,
    double unit,
    const int64_t[:, ::1] runs not None,
    const int64_t[:, ::1] strips not None,
    double spatial_radius,
    double range_radius,
    tuple spacing not None,
    Size first_row,
    Size end_row,
    double tolerance,
    Size max_steps,
    values,
):
    """Climb from these rows of a volume. Return how many climbs were cut short.

    Each end's value, times `unit`, goes into `values`. Pixels whose first channel is `absent` are
    passed over.
    """
    cdef FilterJob job
    depth, height, width, channels = values.shape
    lanes, margin = PIXEL_LANES[planes.dtype.type], (planes.shape[3] - width) // 2
    if (
        planes.shape[:3] != (depth, height, channels)
        or margin < max(np.max(runs[:, 2]), np.abs(strips[:, 1]).max()) + lanes
        or values.dtype.type not in PIXEL_LANES
        or not 0 <= first_row <= end_row <= depth * height
    ):
        raise ValueError("The planes, the window and the results do not match.")
    for k in range(3):
        job.grid.shape[k], job.grid.spacing[k] = values.shape[k], spacing[k]
    job.grid.planes, job.grid.channels = address(planes), channels
    job.grid.margin, job.grid.stride = margin, planes.shape[3]
    job.grid.spatial2, job.grid.range2 = spatial_radius**2, range_radius**2
    job.grid.runs, job.grid.n_runs = <const Chord*>&runs[0, 0], runs.shape[0]
    job.grid.strips, job.grid.n_strips = <const Chord*>&strips[0, 0], strips.shape[0]
    job.grid.tallest = np.max(strips[:, 2])
    job.values = address(values)
    job.in_floats, job.gives_floats = planes.itemsize == 4, values.itemsize == 4
    job.first_row, job.max_steps, job.unfinished = first_row, max_steps, 0
    job.tolerance2, job.unit, job.absent = tolerance * tolerance, unit, absent
    cdef double step_work = (2.0 * np.sum(runs[:, 2]) + runs.shape[0]) * channels
    job.has_long_steps = step_work > LONG_PIXEL_STEP
    cdef Size rows = end_row - first_row
    run(filter_task, &job, rows * vectors_for(width, PIXELS_PER_TASK), step_work * rows * width)
    return job.unfinished
