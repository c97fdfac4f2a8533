# A shell in the plane, sorted by sector and then by ring around its group's centre.
#
# In the direction e from the centre, the disc of radius r around the query at offset v ends at
# e.v + sqrt(r^2 - |v|^2 + (e.v)^2). That changes little across a sector, so running totals give the
# rings below it, and only a short run of each sector is left to test. A query then costs about the
# square root of the shell's size.
# Requires: base, kdtree, shells

cdef struct Polar:
    double* columns  # (3, stride); each sector ends with a vector of no weight
    double* totals  # (n_sectors, n_rings + 1): the weight of the rings before
    int32_t* starts  # (n_sectors, n_rings + 1) and one more: each ring's first row
    const double* centre
    Size stride, n_sectors, n_rings
    double least2, per_area  # rings have equal areas, from this squared distance on
    double directions[2][MOST_SECTORS + 1]  # of the sectors' edges

cdef struct Rim:
    double inside  # the weight of the rows that are surely nearer
    int32_t edges[2 * MOST_SECTORS]  # the start and end of each run that may be near the rim
    Size n_edges


cdef inline bint suits_polar(Node* group, Shell* shell) noexcept nogil:
    """The bounds of `find_rim` need the queries within half a radius of their centre."""
    return (
        0 < 2 * group.radius <= shell.span.inner and shell.size < 1 << 30
        and polar_pays(group.end - group.start, shell.size)
    )


cdef bint is_polar_group(Node* group, Shell* shell) noexcept nogil:
    return suits_polar(group, shell) and not polar_split_pays(group.end - group.start, shell.size)


cdef inline int32_t ring_of(Polar* polar, double gap2) noexcept nogil:
    cdef double ring = (gap2 - polar.least2) * polar.per_area, last = polar.n_rings - 1
    ring = ring if ring < last else last
    return <int32_t>(ring if ring > 0 else 0)


cdef void place_rows(Polar* polar, Shell* shell, int32_t* cells) noexcept nogil:
    """Sectors cut the square |x| + |y| = 1 evenly, which needs no arctangent."""
    cdef const double* columns = shell.columns
    cdef double x, y, turn, per_side = polar.n_sectors / 4.0, last = polar.n_sectors - 1
    cdef double x0 = polar.centre[0], y0 = polar.centre[1]
    cdef int32_t width = polar.n_rings + 1
    cdef Size i, stride = shell.stride
    for i in range(shell.n_points):
        x, y = columns[i] - x0, columns[stride + i] - y0
        turn = (2 - copysign(1 - y / (fabs(x) + fabs(y)), x)) * per_side
        cells[i] = <int32_t>(turn if turn < last else last) * width + ring_of(polar, x * x + y * y)
    for i in range(polar.n_sectors + 1):
        turn = i / per_side - 2
        y = 1 - fabs(turn)
        x = copysign(1 - fabs(y), -turn)
        polar.directions[0][i] = x / sqrt(x * x + y * y)
        polar.directions[1][i] = y / sqrt(x * x + y * y)


cdef void total_rings(Polar* polar, double far) noexcept nogil:
    """Fill in the running totals, and each sector's last vector with rows at x = `far`."""
    cdef double* columns = polar.columns
    cdef Size _sector, _ring, i, cell = 0, stride = polar.stride
    cdef double mass
    for _sector in range(polar.n_sectors):
        mass = 0
        for _ring in range(polar.n_rings):
            polar.totals[cell] = mass
            for i in range(polar.starts[cell], polar.starts[cell + 1]):
                mass += columns[2 * stride + i]
            cell += 1
        for i in range(polar.starts[cell], polar.starts[cell + 1]):
            columns[i], columns[stride + i], columns[2 * stride + i] = far, polar.centre[1], 0
        cell += 1


cdef bint sort_shell(
    Polar* polar, Shell* shell, const double* centre, Worker* worker
) noexcept nogil:
    """Sort a shell in columns that has no nodes, into acquired memory that starts at `columns`."""
    cdef Size i, at, n = shell.n_points, stride = shell.stride
    polar.centre, polar.n_sectors = centre, sectors_for(n)
    polar.n_rings = n // (RING_ROWS * polar.n_sectors) + 1
    polar.stride = padded_stride(n + LANES_D * polar.n_sectors)
    polar.least2 = shell.span.inner * shell.span.inner
    polar.per_area = polar.n_rings / (shell.span.outer * shell.span.outer - polar.least2)
    cdef Size width = polar.n_rings + 1, n_cells = polar.n_sectors * width
    cdef double* columns = <double*>acquire(
        worker, 8 * (3 * polar.stride + n_cells) + 4 * (n_cells + 2 + n)
    )
    if columns == NULL:
        return False
    polar.columns, polar.totals = columns, columns + 3 * polar.stride
    polar.starts = <int32_t*>(polar.totals + n_cells)
    cdef int32_t* starts = polar.starts
    cdef int32_t* cells = starts + n_cells + 2
    place_rows(polar, shell, cells)

    # A counting sort. Counts begin two places on, so that filling a cell leaves the next's start.
    memset(starts, 0, 4 * (n_cells + 2))
    for i in range(n):
        starts[cells[i] + 2] += 1
    for i in range(polar.n_sectors):
        starts[(i + 1) * width + 1] = LANES_D
    for i in range(n_cells):
        starts[i + 2] += starts[i + 1]
    for i in range(n):
        at = starts[cells[i] + 1]
        starts[cells[i] + 1] = at + 1
        columns[at], columns[polar.stride + at] = shell.columns[i], shell.columns[stride + i]
        columns[2 * polar.stride + at] = shell.columns[2 * stride + i]
    for i in range(polar.n_sectors):
        starts[(i + 1) * width] += LANES_D
    total_rings(polar, centre[0] + 4 * shell.span.outer)
    return True


cdef void find_rim(
    Rim* rim, Polar* polar, const double* query, double low, double high
) noexcept nogil:
    """Weigh rows that are within `low` of the query. The runs hold all others within `high`."""
    cdef double[MOST_SECTORS + 1] ends
    cdef int32_t[MOST_SECTORS] firsts, lasts
    cdef double x = query[0] - polar.centre[0], y = query[1] - polar.centre[1]
    cdef double along, near, far, offset2 = x * x + y * y, rest = low * low - offset2
    cdef Size i, cell, n_edges = 0, n = polar.n_sectors, width = polar.n_rings + 1
    # A sector spans at most 8 / n radians, and the end's second derivative is under 2 |v|.
    cdef double below = 16 * sqrt(offset2) / (n * n) + high * MARGIN
    cdef double above = below + (high - low) * low / sqrt(rest)
    for i in range(n + 1):
        along = polar.directions[0][i] * x + polar.directions[1][i] * y
        ends[i] = along + sqrt(rest + along * along)
    for i in range(n):
        near, far = min(ends[i], ends[i + 1]) - below, max(ends[i], ends[i + 1]) + above
        firsts[i], lasts[i] = ring_of(polar, near * near), ring_of(polar, far * far)
    cdef double mass = 0
    for i in range(n):
        cell = i * width + firsts[i]
        mass += polar.totals[cell]
        rim.edges[n_edges] = polar.starts[cell]
        rim.edges[n_edges + 1] = polar.starts[i * width + lasts[i] + 1]
        n_edges += 2 * (rim.edges[n_edges] < rim.edges[n_edges + 1])
    rim.inside, rim.n_edges = mass, n_edges
