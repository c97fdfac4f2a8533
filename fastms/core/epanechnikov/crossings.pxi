# The steps of a line from rim to rim, given the shell of rows that are near theirs.
#
# While the window holds the same rows, of weight W and mean m, the line solves y' = R (m - y) for
# a diagonal R of rates: each coordinate decays towards m. A step is the longest in which no row can
# be over `overstep` past its rim, so steps close in on a crossing as Newton's method does.
# Requires: base, line, polyline, sliding

cdef struct RimShell:
    double* columns  # (d + 1, stride): points relative to the start, and their rows in the tree
    Size count, stride


cdef inline bint move_uphill(Line* line, double step, Size d) noexcept nogil:
    cdef const double* rates = line.job.rates
    cdef double shift, decay = 0, gain = 0, rise = 0, lag = 0, time, inverse = 1 / line.mass
    cdef Size k
    for k in range(d):
        if k == 0 or rates[k] != rates[k - 1]:
            decay = -expm1(-rates[k] * step)
        shift = line.moment[k] * inverse
        line.move[k] = decay * shift
        gain = line.move[k] * shift * (2 - decay)
        rise += gain
        lag += step * shift * shift - gain / (2 * rates[k])
        line.moment[k] -= decay * line.moment[k]
    if line.job.timing == GRADIENT_TIME:
        time = line.time + step * inverse
    elif line.job.timing == LOG_GRADIENT_TIME:
        time = line.time + step * line.height * inverse + lag
    else:
        time = line.height + rise * line.mass - line.first_height
    line.height += rise * line.mass
    if line.job.timing != UNTIMED and not extend_polyline(line, max(time, line.time), d):
        return False
    for k in range(d):
        line.offset[k] += line.move[k]
    return True


cdef inline double first_root(double room, double slope, double quadratic) noexcept nogil:
    """The positive t at which room + slope t - quadratic t^2 is 0."""
    cdef double root = sqrt(slope * slope + 4 * quadratic * room)
    return 2 * room / (root - slope) if slope <= 0 else (root + slope) / (2 * quadratic)


cdef inline Size limit_step(
    Line* line, RimShell* shell, const double* sides, double* step, double speed, double accel,
    Size d,
) noexcept nogil:
    """Return a row of the shell that has passed its rim, or shorten the step to a safe one.

    The row that the step ends on comes as -2 - its number, and -1 stands for none.
    """
    cdef Size i = 0, k, lane, nearest = -1
    cdef double root, quadratic = speed * speed + 1.5 * accel
    cdef double crossing = -GRAZING_ANGLE * speed if line.job.downhill else INFINITY
    cdef vd gap, side, room, slope, steps = splat_d(step[0]), zero = splat_d(0)
    cdef double[8] rooms, slopes
    cdef unsigned chosen
    while i < shell.count:
        room, slope, side = splat_d(-line.job.rim), zero, load(sides + i)
        for k in range(d):
            gap = splat_d(line.offset[k]) - load(shell.columns + k * shell.stride + i)
            room, slope = fma_d(gap, gap, room), fma_d(gap, splat_d(2 * line.velocity[k]), slope)
        room, slope = room * side, slope * side
        chosen = (ALL_LANES ^ le_d(zero, room)) & le_d(slope, splat_d(crossing))
        if chosen:
            return i + lowest_bit(chosen)
        room = max_d(room, zero) + splat_d(line.job.overstep)
        chosen = le_d(fma_d(steps, slope - steps * splat_d(quadratic), room), zero)
        chosen &= le_d(splat_d(1), side * side)
        if chosen:
            store(rooms, room)
            store(slopes, slope)
            while chosen:
                lane, chosen = lowest_bit(chosen), chosen & (chosen - 1)
                root = first_root(rooms[lane], slopes[lane], quadratic)
                if root < step[0]:
                    step[0], nearest = root, -2 - i - lane
            steps = splat_d(step[0])
        i += LANES_D
    return nearest


cdef inline bint is_past(Line* line, RimShell* shell, double side, Size i, Size d) noexcept nogil:
    cdef double gap, room = -line.job.rim
    cdef Size k
    for k in range(d):
        gap = line.offset[k] - shell.columns[k * shell.stride + i]
        room += gap * gap
    return room * side < -1e-14  # beyond rounding, so that `limit_step` agrees


cdef inline Ending step_through(
    Line* line, RimShell* shell, double* sides, double length, Size d
) noexcept nogil:
    """Go a distance within which only the shell's rows can meet their rims."""
    cdef const double* rates = line.job.rates
    cdef const double* numbers = shell.columns + d * shell.stride
    cdef double shift, shift2, speed, accel, rise, step, room, rest, inverse, quadratic
    cdef double sign = -1 if line.job.downhill else 1
    cdef Size i, k, n_active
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
            n_active = line.n_active
            if not solve_downhill(line):
                return AT_REST
            stale |= line.n_active != n_active
        for i in range(shell.count if stale else 0):
            sides[i] = line.sides[<Size>numbers[i]]
        stale, inverse = False, 1 / line.mass
        shift2 = speed = accel = rise = 0
        for k in range(d):
            if line.job.downhill:
                shift = line.velocity[k] / rates[k]
            else:
                shift = line.moment[k] * inverse
                line.velocity[k] = rates[k] * shift
                line.accel[k] = -rates[k] * line.velocity[k]
            shift2 += shift * shift
            speed += line.velocity[k] * line.velocity[k]
            accel += line.accel[k] * line.accel[k]
            rise += 2 * line.moment[k] * line.velocity[k]
        if shift2 <= REST_SHIFT * REST_SHIFT:
            return AT_REST
        speed, accel = sqrt(speed), sqrt(accel)

        step = length / speed
        if line.job.downhill:
            step = min(step, DOWNHILL_CHANGE * speed / accel)
        elif line.job.timing != UNTIMED:
            # The chord error comes from the acceleration, and from the changing rate of time.
            quadratic = 3 * accel + speed * rise / max(line.height, 1e-16 * line.mass)
            step = min(step, sqrt(8 * line.job.chord_error / quadratic))
        room = sign * (line.target - line.height)
        if line.job.downhill and line.target <= 1e-13 * line.mass:
            room = INFINITY  # the target is below rounding until the heavy rows have left
        if room < INFINITY:
            quadratic = speed * speed + sqrt(dot(line.moment, line.moment, d)) * inverse * accel
            rest = max(room * inverse, 0.0) + 1e-16
            step = min(step, first_root(rest, -sign * rise * inverse, quadratic))
        i = limit_step(line, shell, sides, &step, speed, accel, d)
        if i < 0:
            if room <= 1e-13 * line.height:
                return AT_TARGET
            if line.job.downhill:
                move_downhill(line, step)
            elif not move_uphill(line, step, d):
                return OUT_OF_STEPS
            length -= step * speed
            if length <= 1e-9 * THINNEST_SHELL:
                return UNDER_WAY
            i = -2 - i
            if i < 0 or line.job.downhill or not is_past(line, shell, sides[i], i, d):
                continue
        if line.job.downhill:
            activate(line, <Size>numbers[i])
            sides[i] = <int>ACTIVE
        else:
            count_row(line, <Size>numbers[i], sides[i], d)
            sides[i] = -sides[i]
            line.sides[<Size>numbers[i]] = <signed char>sides[i]
        if sign * (line.height - line.marked_height) > 0:
            line.marked_height, line.steps = line.height, 0
