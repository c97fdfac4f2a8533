# A downhill line, y' = R (y - m), which may slide along rims, because they are valleys.
#
# Such a rim is an active constraint. Its row counts with the part of its weight that keeps the
# line on the rim (Filippov's solution), until that part reaches 0 or the whole weight.
# Requires: base, line


cdef bint factor_normals(Line* line) noexcept nogil:
    """Return whether the active constraints are independent."""
    cdef Size i, j, k, d = line.job.sources.d
    cdef double total
    for i in range(line.n_active):
        for k in range(d):
            line.normals[i * d + k] = (k < line.job.n_moving) * offset_of(
                line, line.job.sources.rows + line.active[i] * (d + 1), k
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
    cdef Size i, j, k, _, n = line.n_active, d = line.job.sources.d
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


cdef inline double active_weight(Line* line, Size i) noexcept nogil:
    return line.job.sources.rows[(line.active[i] + 1) * (line.job.sources.d + 1) - 1]


cdef void activate(Line* line, Size number) noexcept nogil:
    cdef Size i = line.n_active
    line.active[i], line.parts[i], line.n_active = number, 0, i + 1
    if line.sides[number] == INSIDE:
        line.parts[i] = active_weight(line, i)
        count_row(line, number, -1, line.job.sources.d)
    line.sides[number] = ACTIVE


cdef bint solve_downhill(Line* line) noexcept nogil:
    """Set the velocity and acceleration, dropping slack constraints. Return if it can move.

    The parts solve a least-squares problem in a box, by the active-set method. Time is scaled by
    `most_mass`, as the rows inside may weigh nothing.
    """
    cdef Size i, k, first, d = line.job.sources.d
    cdef double* wanted = line.amounts + d
    cdef double share, limit, least, mass, speed2
    while True:
        if not factor_normals(line):
            return False
        for k in range(d):
            line.velocity[k] = -line.job.rates[k] * line.moment[k] / line.most_mass
        memset(line.amounts, 0, 8 * line.n_active)
        constrain(line, line.velocity)
        first, least = -1, 1
        for i in range(line.n_active):
            wanted[i] *= -line.most_mass
            limit = min(max(wanted[i], 0.0), active_weight(line, i))
            if limit != wanted[i]:
                share = (limit - line.parts[i]) / (wanted[i] - line.parts[i])
                if share <= least:
                    first, least = i, share
        for i in range(line.n_active):
            line.parts[i] += least * (wanted[i] - line.parts[i])
        if first < 0:
            break
        line.sides[line.active[first]] = INSIDE if wanted[first] > 0 else OUTSIDE
        if wanted[first] > 0:
            count_row(line, line.active[first], 1, d)
        line.n_active -= 1
        line.active[first] = line.active[line.n_active]
        line.parts[first] = line.parts[line.n_active]
    mass, speed2 = line.mass, dot(line.velocity, line.velocity, d)
    for i in range(line.n_active):
        mass += line.parts[i]
        line.amounts[i] = speed2
    for k in range(d):
        line.accel[k] = line.job.rates[k] * line.velocity[k] * (mass / line.most_mass)
    constrain(line, line.accel)
    return line.n_active < line.job.n_moving


cdef void move_downhill(Line* line, double step) noexcept nogil:
    """By Taylor's series, keeping the distances to the active rows."""
    cdef Size i, k, d = line.job.sources.d
    for k in range(d):
        line.move[k] = step * (line.velocity[k] + step / 2 * line.accel[k])
    for i in range(line.n_active):
        line.amounts[i] = dot(line.move, line.move, d) / 2
    constrain(line, line.move)
    for k in range(d):
        line.height += line.move[k] * (2 * line.moment[k] - line.mass * line.move[k])
        line.moment[k] -= line.mass * line.move[k]
        line.offset[k] += line.move[k]
