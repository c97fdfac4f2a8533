# Gradient lines of S(y) = sum of w (1 - |y - x|^2)+, followed from rim to rim.
#
# While the window holds the same rows, of weight W and mean m, the line solves y' = R (m - y) for
# a diagonal R of rates: each coordinate decays towards m. A step is the longest in which no row can
# be over OVERSTEP past its rim, so steps close in on a crossing as Newton's method does. Only rows
# near their rim are looked at, through nested shells that are sifted again as the line moves on.
#
# Rims are valleys. An uphill line crosses them, but a downhill line, y' = R (y - m), may be held by
# some and slide along them. A held row pulls with the part of its weight that keeps the line on its
# rim (Filippov's solution), and lets go when that part reaches 0 or all of it.

from libc.math cimport expm1

cdef enum:
    SHELL_PARTS = 4  # a shell serves for this many of the next thinner one
    FEW_SHELL_ROWS = 48

cdef enum Timing:
    UNTIMED  # only the end is kept
    GRADIENT_TIME  # the integral of 1 / W
    LOG_GRADIENT_TIME  # of S / W
    LEVEL_TIME  # the gain in S

cdef enum Ending:
    UNDER_WAY
    AT_REST
    AT_TARGET
    NO_HEIGHT  # S is 0 at the start
    OUT_OF_STEPS
    TO_BE_RECOUNTED  # the window has lost so much weight that its sums have lost their digits

cdef enum Side:
    INSIDE = -1
    HELD = 0
    OUTSIDE = 1

cdef double OVERSTEP = 1e-9
cdef double STILL = 1e-9  # the shift at which a line rests
cdef double WIDEST_SHELL = 0.25, THINNEST_SHELL = 1e-6
cdef double SAG = 1e-5  # of a step from its chord; steps stray twice as far from the polygon
cdef double DOWNHILL_TURN = 1e-3  # the relative change of velocity in one step
cdef double GLANCING = 1e-5  # the angle below which a rim is too nearly tangent to hold a line

cdef struct Polygon:
    double* vertices  # (count, d + 1): a point and its time
    Size count, capacity

cdef struct RimJob:
    Points* sources
    const double* rates
    const double* starts
    const double* targets
    bint downhill
    Timing timing
    Size max_steps
    double rim  # the squared radius of the window
    double overstep
    double* ends  # (m, d + 1): a point and S there
    uint8_t* endings
    Polygon* polygons

cdef struct RimShell:
    double* columns  # (d + 1, stride): points relative to the start, and their rows in the tree
    Size count, stride

cdef struct Line:
    RimJob* job
    Worker* worker
    Polygon* polygon
    const double* start
    double* place  # relative to the start
    double* pull  # W (m - y)
    double* velocity
    double* turn  # the acceleration
    double* move
    double* least_slopes  # of a side of the polygon that passes near every step since its vertex
    double* most_slopes
    double mass, most_mass, height, first_height, target, time
    double marked_height  # where the line last crossed a rim, `steps` ago
    Size steps, all_steps
    signed char* sides  # of each row of the tree that is in the widest shell
    Size n_held
    int64_t* held
    double* parts  # the weights with which the held rows pull
    double* normals  # (n_held, d): from the line to each
    double* factor  # (n_held, d): Cholesky's, of their products under R
    double* amounts  # (3, d): of each normal; see `constrain`


cdef inline double offset_of(Line* line, const double* row, Size k) noexcept nogil:
    return (row[k] - line.start[k]) - line.place[k]


cdef inline void count_row(Line* line, Size number, double sign, Size d) noexcept nogil:
    """Add a row to the window's sums, or take it out."""
    cdef const double* row = line.job.sources.rows + number * (d + 1)
    cdef double offset, gap2 = 0, weight = sign * row[d]
    cdef Size k
    for k in range(d):
        offset = offset_of(line, row, k)
        line.pull[k] += weight * offset
        gap2 += offset * offset
    line.mass += weight
    line.height += weight * (1 - gap2)


# The polygon


cdef bint add_vertex(Line* line, Size d) noexcept nogil:
    cdef Polygon* polygon = line.polygon
    cdef double* vertex
    cdef Size k
    if polygon.count == polygon.capacity:
        polygon.capacity = 2 * polygon.capacity + 64
        vertex = <double*>allocate(line.worker, 8 * polygon.capacity * (d + 1))
        if vertex == NULL:
            return False
        if polygon.count:
            memcpy(vertex, polygon.vertices, 8 * polygon.count * (d + 1))
        free(polygon.vertices)
        polygon.vertices = vertex
    vertex = polygon.vertices + polygon.count * (d + 1)
    for k in range(d):
        vertex[k], line.least_slopes[k], line.most_slopes[k] = line.place[k], -INFINITY, INFINITY
    vertex[d] = line.time
    polygon.count += 1
    return True


cdef inline bint extend_polygon(Line* line, double time, Size d) noexcept nogil:
    """Stretch the last side to the end of the coming move, or begin a new side."""
    cdef const double* vertex = line.polygon.vertices + (line.polygon.count - 1) * (d + 1)
    cdef double way, span = time - vertex[d], play = 2 * SAG / sqrt(d)
    cdef bint strays = False
    cdef Size k
    for k in range(d):
        way = line.place[k] + line.move[k] - vertex[k]
        strays |= (way < span * line.least_slopes[k]) | (way > span * line.most_slopes[k])
    if strays:
        if not add_vertex(line, d):
            return False
        vertex, span = line.place, time - line.time
    cdef double inverse = 1 / span
    for k in range(d if span > 0 else 0):
        way = line.place[k] + line.move[k] - vertex[k]
        line.least_slopes[k] = max(line.least_slopes[k], (way - play) * inverse)
        line.most_slopes[k] = min(line.most_slopes[k], (way + play) * inverse)
    line.time = time
    return True


# Sliding


cdef bint factor_normals(Line* line) noexcept nogil:
    """Return whether the held rims are independent."""
    cdef Size i, j, k, d = line.job.sources.d
    cdef double total
    for i in range(line.n_held):
        for k in range(d):
            line.normals[i * d + k] = offset_of(
                line, line.job.sources.rows + line.held[i] * (d + 1), k
            )
        for j in range(i + 1):
            total = -dot(line.factor + i * d, line.factor + j * d, j)
            for k in range(d):
                total += line.normals[i * d + k] * line.job.rates[k] * line.normals[j * d + k]
            if j == i and not total > 0:
                return False
            line.factor[i * d + j] = total / line.factor[j * d + j] if j < i else sqrt(total)
    return True


cdef void constrain(Line* line, double* vector) noexcept nogil:
    """Add R times normals to a vector, until its products with them are the first `amounts`.

    The second `amounts` are then the multiples. A second pass regains what unequal rates cancel.
    """
    cdef Size i, j, k, _, n = line.n_held, d = line.job.sources.d
    cdef double* multiples = line.amounts + d
    cdef double* more = multiples + d
    memset(multiples, 0, 8 * n)
    for _ in range(2):
        for i in range(n):
            more[i] = line.amounts[i] - dot(line.normals + i * d, vector, d)
            more[i] = (more[i] - dot(line.factor + i * d, more, i)) / line.factor[i * d + i]
        for i in range(n - 1, -1, -1):
            for j in range(i + 1, n):
                more[i] -= line.factor[j * d + i] * more[j]
            more[i] /= line.factor[i * d + i]
            multiples[i] += more[i]
            for k in range(d):
                vector[k] += more[i] * line.job.rates[k] * line.normals[i * d + k]


cdef inline double held_weight(Line* line, Size i) noexcept nogil:
    return line.job.sources.rows[(line.held[i] + 1) * (line.job.sources.d + 1) - 1]


cdef void hold(Line* line, Size number) noexcept nogil:
    cdef Size i = line.n_held
    line.held[i], line.parts[i], line.n_held = number, 0, i + 1
    if line.sides[number] == INSIDE:
        line.parts[i] = held_weight(line, i)
        count_row(line, number, -1, line.job.sources.d)
    line.sides[number] = HELD


cdef bint steer_downhill(Line* line) noexcept nogil:
    """Set the velocity and the turn, letting go of rows that cannot hold. Return if it can move.

    The parts solve a least-squares problem in a box, by the active-set method. Here time runs at
    the pace of `most_mass`, as the rows inside may weigh nothing.
    """
    cdef Size i, k, first, d = line.job.sources.d
    cdef double* wanted = line.amounts + d
    cdef double share, limit, least, mass, speed2
    while True:
        if not factor_normals(line):
            return False
        for k in range(d):
            line.velocity[k] = -line.job.rates[k] * line.pull[k] / line.most_mass
        memset(line.amounts, 0, 8 * line.n_held)
        constrain(line, line.velocity)
        first, least = -1, 1
        for i in range(line.n_held):
            wanted[i] *= -line.most_mass
            limit = min(max(wanted[i], 0.0), held_weight(line, i))
            if limit != wanted[i]:
                share = (limit - line.parts[i]) / (wanted[i] - line.parts[i])
                if share <= least:
                    first, least = i, share
        for i in range(line.n_held):
            line.parts[i] += least * (wanted[i] - line.parts[i])
        if first < 0:
            break
        line.sides[line.held[first]] = INSIDE if wanted[first] > 0 else OUTSIDE
        if wanted[first] > 0:
            count_row(line, line.held[first], 1, d)
        line.n_held -= 1
        line.held[first], line.parts[first] = line.held[line.n_held], line.parts[line.n_held]
    mass, speed2 = line.mass, dot(line.velocity, line.velocity, d)
    for i in range(line.n_held):
        mass += line.parts[i]
        line.amounts[i] = speed2
    for k in range(d):
        line.turn[k] = line.job.rates[k] * line.velocity[k] * (mass / line.most_mass)
    constrain(line, line.turn)
    return line.n_held < d


cdef void move_downhill(Line* line, double step) noexcept nogil:
    """By Taylor's series, keeping the distances to the held rows."""
    cdef Size i, k, d = line.job.sources.d
    for k in range(d):
        line.move[k] = step * (line.velocity[k] + step / 2 * line.turn[k])
    for i in range(line.n_held):
        line.amounts[i] = dot(line.move, line.move, d) / 2
    constrain(line, line.move)
    for k in range(d):
        line.height += line.move[k] * (2 * line.pull[k] - line.mass * line.move[k])
        line.pull[k] -= line.mass * line.move[k]
        line.place[k] += line.move[k]


# Steps


cdef inline bint move_uphill(Line* line, double step, Size d) noexcept nogil:
    cdef const double* rates = line.job.rates
    cdef double shift, decay = 0, lack = 0, rise = 0, lag = 0, time, inverse = 1 / line.mass
    cdef Size k
    for k in range(d):
        if k == 0 or rates[k] != rates[k - 1]:
            decay = -expm1(-rates[k] * step)
        shift = line.pull[k] * inverse
        line.move[k] = decay * shift
        lack = line.move[k] * shift * (2 - decay)
        rise += lack
        lag += step * shift * shift - lack / (2 * rates[k])
        line.pull[k] -= decay * line.pull[k]
    if line.job.timing == GRADIENT_TIME:
        time = line.time + step * inverse
    elif line.job.timing == LOG_GRADIENT_TIME:
        time = line.time + step * line.height * inverse + lag
    else:
        time = line.height + rise * line.mass - line.first_height
    line.height += rise * line.mass
    if line.job.timing != UNTIMED and not extend_polygon(line, max(time, line.time), d):
        return False
    for k in range(d):
        line.place[k] += line.move[k]
    return True


cdef inline double first_root(double room, double slope, double bend) noexcept nogil:
    """The positive t at which room + slope t - bend t^2 is 0."""
    cdef double root = sqrt(slope * slope + 4 * bend * room)
    return 2 * room / (root - slope) if slope <= 0 else (root + slope) / (2 * bend)


cdef inline Size look_ahead(
    Line* line, RimShell* shell, const double* sides, double* step, double speed, double turn,
    Size d,
) noexcept nogil:
    """Return a row of the shell that has passed its rim, or shorten the step to a safe one.

    The row that the step ends on comes as -2 - its number, and -1 stands for none.
    """
    cdef Size i = 0, k, lane, nearest = -1
    cdef double root, bend = speed * speed + 1.5 * turn
    cdef double crossing = -GLANCING * speed if line.job.downhill else INFINITY
    cdef vd gap, side, room, slope, steps = splat_d(step[0]), zero = splat_d(0)
    cdef double[8] rooms, slopes
    cdef unsigned chosen
    while i < shell.count:
        room, slope, side = splat_d(-line.job.rim), zero, load(sides + i)
        for k in range(d):
            gap = splat_d(line.place[k]) - load(shell.columns + k * shell.stride + i)
            room, slope = fma_d(gap, gap, room), fma_d(gap, splat_d(2 * line.velocity[k]), slope)
        room, slope = room * side, slope * side
        chosen = (ALL_LANES ^ le_d(zero, room)) & le_d(slope, splat_d(crossing))
        if chosen:
            return i + lowest_bit(chosen)
        room = max_d(room, zero) + splat_d(line.job.overstep)
        chosen = le_d(fma_d(steps, slope - steps * splat_d(bend), room), zero)
        chosen &= le_d(splat_d(1), side * side)
        if chosen:
            store(rooms, room)
            store(slopes, slope)
            while chosen:
                lane, chosen = lowest_bit(chosen), chosen & (chosen - 1)
                root = first_root(rooms[lane], slopes[lane], bend)
                if root < step[0]:
                    step[0], nearest = root, -2 - i - lane
            steps = splat_d(step[0])
        i += LANES_D
    return nearest


cdef inline bint is_past(Line* line, RimShell* shell, double side, Size i, Size d) noexcept nogil:
    cdef double gap, room = -line.job.rim
    cdef Size k
    for k in range(d):
        gap = line.place[k] - shell.columns[k * shell.stride + i]
        room += gap * gap
    return room * side < -1e-14  # beyond rounding, so that `look_ahead` agrees


cdef inline Ending step_through(
    Line* line, RimShell* shell, double* sides, double way, Size d
) noexcept nogil:
    """Go a distance within which only the shell's rows can meet their rims."""
    cdef const double* rates = line.job.rates
    cdef const double* numbers = shell.columns + d * shell.stride
    cdef double shift, shift2, speed, turn, rise, step, room, inverse, bend
    cdef double sign = -1 if line.job.downhill else 1
    cdef Size i, k, n_held
    cdef bint stale = True
    while True:
        if line.mass < 1e-4 * line.most_mass:
            return TO_BE_RECOUNTED
        if line.mass == 0:
            return AT_TARGET
        line.most_mass = max(line.most_mass, line.mass)
        line.steps, line.all_steps = line.steps + 1, line.all_steps + 1
        if line.steps > line.job.max_steps or (line.all_steps % 256 == 0 and stopped(line.worker)):
            return OUT_OF_STEPS
        if line.job.downhill:
            n_held = line.n_held
            if not steer_downhill(line):
                return AT_REST
            stale |= line.n_held != n_held
        for i in range(shell.count if stale else 0):
            sides[i] = line.sides[<Size>numbers[i]]
        stale, inverse = False, 1 / line.mass
        shift2 = speed = turn = rise = 0
        for k in range(d):
            if line.job.downhill:
                shift = line.velocity[k] / rates[k]
            else:
                shift = line.pull[k] * inverse
                line.velocity[k] = rates[k] * shift
                line.turn[k] = -rates[k] * line.velocity[k]
            shift2 += shift * shift
            speed += line.velocity[k] * line.velocity[k]
            turn += line.turn[k] * line.turn[k]
            rise += 2 * line.pull[k] * line.velocity[k]
        if shift2 <= STILL * STILL:
            return AT_REST
        speed, turn = sqrt(speed), sqrt(turn)

        step = way / speed
        if line.job.downhill:
            step = min(step, DOWNHILL_TURN * speed / turn)
        elif line.job.timing != UNTIMED:
            # Besides the turn, the paces of the level's clock and the logarithm's change.
            bend = 3 * turn + speed * rise / max(line.height, 1e-16 * line.mass)
            step = min(step, sqrt(8 * SAG / bend))
        # A target that is lost in the sum's rounding waits until the heavy rows have left.
        room = sign * (line.target - line.height) if line.target > 1e-13 * line.mass else INFINITY
        if room < INFINITY:
            bend = speed * speed + sqrt(dot(line.pull, line.pull, d)) * inverse * turn
            step = min(
                step, first_root(max(room * inverse, 0.0) + 1e-16, -sign * rise * inverse, bend)
            )
        i = look_ahead(line, shell, sides, &step, speed, turn, d)
        if i < 0:
            if room <= 1e-13 * line.height:
                return AT_TARGET
            if line.job.downhill:
                move_downhill(line, step)
            elif not move_uphill(line, step, d):
                return OUT_OF_STEPS
            way -= step * speed
            if way <= 1e-9 * THINNEST_SHELL:
                return UNDER_WAY
            i = -2 - i
            if i < 0 or line.job.downhill or not is_past(line, shell, sides[i], i, d):
                continue
        if line.job.downhill:
            hold(line, <Size>numbers[i])
            sides[i] = <int>HELD
        else:
            count_row(line, <Size>numbers[i], sides[i], d)
            sides[i] = -sides[i]
            line.sides[<Size>numbers[i]] = <signed char>sides[i]
        if sign * (line.height - line.marked_height) > 0:
            line.marked_height, line.steps = line.height, 0


# Shells


cdef inline double shell_margin(double way) noexcept nogil:
    return 1.01 * way + THINNEST_SHELL


cdef inline void thin_shell(
    Line* line, RimShell* shell, RimShell* thinner, double way, Size d
) noexcept nogil:
    cdef double margin = shell_margin(way)
    cdef vd gap, gap2, low = splat_d((1 - margin) ** 2), high = splat_d((1 + margin) ** 2)
    cdef Size i = 0, k, count = 0, stride = shell.stride, thinner_stride = thinner.stride
    cdef const double* source = shell.columns
    cdef double* target = thinner.columns
    cdef unsigned chosen
    while i < shell.count:
        gap2 = splat_d(0)
        for k in range(d):
            gap = load(source + k * stride + i) - splat_d(line.place[k])
            gap2 = fma_d(gap, gap, gap2)
        chosen = le_d(low, gap2) & le_d(gap2, high) & first_bits(shell.count - i)
        for k in range(d + 1 if chosen or d <= 3 else 0):
            gap = pack_lanes(chosen, load(source + k * stride + i))
            store(target + k * thinner_stride + count, gap)
        count += count_lanes(chosen)
        i += LANES_D
    close_shell(thinner, count, d)


cdef inline bint open_shell(Line* line, RimShell* shell, Size most_rows) noexcept nogil:
    """There is a column to spare, for the rows' sides."""
    shell.stride = padded_stride(most_rows)
    shell.columns = <double*>borrow(line.worker, 8 * (line.job.sources.d + 2) * shell.stride)
    return shell.columns != NULL


cdef inline void close_shell(RimShell* shell, Size count, Size d) noexcept nogil:
    cdef Size k
    shell.count = count
    for k in range(d + 2):
        store(shell.columns + k * shell.stride + count, splat_d(0))


cdef inline Ending go_through_in(Line* line, RimShell* shell, double way, Size d) noexcept nogil:
    if shell.count <= FEW_SHELL_ROWS or way < THINNEST_SHELL:
        return step_through(line, shell, shell.columns + (d + 1) * shell.stride, way, d)
    cdef RimShell thinner
    cdef Ending ending = UNDER_WAY
    cdef Size _
    if not open_shell(line, &thinner, shell.count):
        return OUT_OF_STEPS
    for _ in range(SHELL_PARTS):
        thin_shell(line, shell, &thinner, way / SHELL_PARTS, d)
        ending = go_through(line, &thinner, way / SHELL_PARTS)
        if ending != UNDER_WAY:
            break
    give_back(line.worker, thinner.columns)
    return ending


cdef Ending go_through(Line* line, RimShell* shell, double way) noexcept nogil:
    """Go a distance, given every row that is within it of its rim."""
    cdef Size d = line.job.sources.d
    if d == 2:
        return go_through_in(line, shell, way, 2)
    if d == 3:
        return go_through_in(line, shell, way, 3)
    return go_through_in(line, shell, way, d)


cdef void recount(Line* line, Runs* runs, RimShell* shell, bint known) noexcept nogil:
    """Sum the window afresh and fill the widest shell. Rows on their rims keep `known` sides."""
    cdef Size edge, i, k, count = 0, d = line.job.sources.d
    cdef double gap, gap2, margin = shell_margin(WIDEST_SHELL)
    cdef const double* row
    line.mass = line.height = 0
    memset(line.pull, 0, 8 * d)
    for edge in range(0, runs.n_edges, 2):
        for i in range(runs.edges[edge], runs.edges[edge + 1]):
            row, gap2 = line.job.sources.rows + i * (d + 1), 0
            for k in range(d):
                gap = offset_of(line, row, k)
                gap2 += gap * gap
            if not (known and fabs(gap2 - 1) < THINNEST_SHELL):
                line.sides[i] = INSIDE if gap2 <= line.job.rim else OUTSIDE
            if line.sides[i] == INSIDE:
                count_row(line, i, 1, d)
            if (1 - margin) ** 2 <= gap2 <= (1 + margin) ** 2:
                for k in range(d):
                    shell.columns[k * shell.stride + count] = row[k] - line.start[k]
                shell.columns[d * shell.stride + count] = i
                count += 1
    line.most_mass = line.mass
    close_shell(shell, count, d)


cdef void trace_task(void* data, Size task, Worker* worker) noexcept nogil:
    cdef RimJob* job = <RimJob*>data
    cdef Points* sources = job.sources
    cdef Size k, d = sources.d, n_edges = sources.n_nodes + 2
    cdef Size n_values = 13 * d + SLACK + (2 * d * d if job.downhill else 0)
    cdef double* point = <double*>reserve(worker, FOR_TILE, 8 * (n_values + n_edges) + sources.n)
    if point == NULL:
        return
    memset(point, 0, 8 * (13 * d + SLACK))
    cdef Line line
    memset(&line, 0, sizeof(Line))
    line.job, line.worker, line.polygon = job, worker, job.polygons + task
    line.start, line.target = job.starts + task * d, job.targets[task]
    line.place, line.pull, line.velocity = point + d, point + 2 * d, point + 3 * d
    line.turn, line.move, line.least_slopes = point + 4 * d, point + 5 * d, point + 6 * d
    line.most_slopes, line.parts, line.amounts = point + 7 * d, point + 8 * d, point + 9 * d
    line.held, line.normals = <int64_t*>point + 12 * d, point + 13 * d
    line.factor = line.normals + (d * d if job.downhill else 0)
    cdef Runs runs = Runs(sources, NULL, 0, -INFINITY, <int64_t*>point + n_values, 0, 0)
    line.sides = <signed char*>(runs.edges + n_edges)
    if job.timing != UNTIMED and not add_vertex(&line, d):
        return

    cdef RimShell shell
    cdef Ending ending = UNDER_WAY
    cdef bint known = False
    while ending == UNDER_WAY or ending == TO_BE_RECOUNTED:
        for k in range(d):
            point[k] = line.start[k] + line.place[k]
        if not open_shell(&line, &shell, find_runs(&runs, point, 1 + shell_margin(WIDEST_SHELL))):
            return
        recount(&line, &runs, &shell, known)
        if not known:
            line.first_height = line.marked_height = line.height
        ending = go_through(&line, &shell, WIDEST_SHELL) if known or line.height > 0 else NO_HEIGHT
        known = True
        give_back(worker, shell.columns)
    if job.timing != UNTIMED and dot(line.place, line.place, d) > 0:
        add_vertex(&line, d)
    for k in range(d):
        job.ends[task * (d + 1) + k] = line.place[k]
    job.ends[task * (d + 1) + d], job.endings[task] = line.height, ending


def trace_rims(
    Tree sources not None,
    const double[::1] rates not None,
    const double[:, ::1] starts not None,
    const double[::1] targets not None,
    bint downhill,
    int timing,
    Size max_steps,
):
    """Follow lines until S reaches their targets, or for `max_steps` after the last rim.

    Return each line's whole move with S at its end, its `Ending`, and its number of vertices; then
    all vertices, as moves from their starts with their times. Only uphill lines can be timed.
    """
    cdef Size i, first = 0, m = starts.shape[0], d = sources.tree.d
    if m == 0 or starts.shape[1] != d:
        raise ValueError("The starts do not match the sources.")
    keep_boxes(sources)
    ends, endings = np.empty((m, d + 1)), np.empty(m, dtype=np.uint8)
    polygons = np.zeros((m, sizeof(Polygon) // sizeof(Size)), dtype=np.intp)
    # A late crossing on a slow axis puts a fast one far off its time, and a held row stays late.
    cdef double overstep = max(0 if downhill else OVERSTEP * np.min(rates) / np.max(rates), 1e-13)
    # Uphill, the side of a start on a rim decides its line, so it is that of the smooth sums.
    cdef double rim = 1 if downhill else 1 + 2 * MARGIN
    cdef RimJob job = RimJob(
        &sources.tree, optional(rates, d), &starts[0, 0], optional(targets, m), downhill,
        <Timing>timing, max_steps, rim, overstep, <double*>address(ends),
        <uint8_t*>address(endings), <Polygon*>address(polygons),
    )
    cdef double* out
    try:
        run(trace_task, &job, m, m * d * (1e4 + 100.0 * sources.tree.n))
        counts = polygons[:, 1].astype(np.int64)
        vertices = np.empty((counts.sum(), d + 1))
        out = <double*>address(vertices)
        for i in range(m if timing != UNTIMED else 0):
            memcpy(out + first, job.polygons[i].vertices, 8 * job.polygons[i].count * (d + 1))
            first += job.polygons[i].count * (d + 1)
    finally:
        for i in range(m):
            free(job.polygons[i].vertices)
    return ends, endings, counts, vertices
