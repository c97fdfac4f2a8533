# A shell in the plane, sorted by sector and then by ring around its group's centre.
#
# In the direction e from the centre, the disc of radius r around the query at offset v ends at
# e.v + sqrt(r^2 - |v|^2 + (e.v)^2). That changes little across a sector, so running totals give the
# rings below it, and only a short run of each sector is left to test. A query then costs about the
# square root of the shell's size.
# Requires: base, kdtree, shells

cdef struct Polar:
    double* columns  # (3, stride); far rows fill each sector's last vector
    double* totals  # (vectors, 1 or 4): w, or (w, w x, w y, 0), over those before in the sector
    uint32_t* starts  # (n_sectors, n_rings + 1) and one more: each ring's first row
    uint32_t* vectors  # room to list those of a rim
    const double* centre
    Size stride, n_sectors, n_rings
    double least2, per_area  # rings have equal areas, from this squared distance on
    double directions[2][MOST_SECTORS + 1]  # of the sectors' edges

cdef struct Rim:
    double[4 + SLACK] inside  # the totals of the rows that are surely nearer
    Size n_vectors  # that hold the other rows near the rim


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


cdef void place_rows(Polar* polar, Shell* shell, uint32_t* cells) noexcept nogil:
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


cdef inline void total_vectors(Polar* polar, int n_totals) noexcept nogil:
    cdef const double* at
    cdef double* totals = polar.totals
    cdef Size i, sector, stride = polar.stride, width = polar.n_rings + 1
    cdef vd mass, x, y, weight
    for sector in range(polar.n_sectors):
        mass = x = y = splat_d(0)
        for i in range(
            polar.starts[sector * width] // LANES_D, polar.starts[(sector + 1) * width] // LANES_D
        ):
            at = polar.columns + i * LANES_D
            totals[i * n_totals], weight = sum_lanes(mass), load(at + 2 * stride)
            mass = mass + weight
            if n_totals > 1:
                totals[4 * i + 1], totals[4 * i + 2] = sum_lanes(x), sum_lanes(y)
                totals[4 * i + 3] = 0
                x, y = fma_d(weight, load(at), x), fma_d(weight, load(at + stride), y)


cdef inline bint sort_shell(
    Polar* polar, Shell* shell, const double* centre, Size n_sectors, int n_totals, bint unweighted,
    Worker* worker,
) noexcept nogil:
    """Sort a shell in columns that has no nodes, into acquired memory that starts at `columns`.

    `n_totals` is 1 or 4. If `unweighted`, the shell's weights are taken to be 1.
    """
    cdef Size i, sector, at, n = shell.n_points, stride = shell.stride
    polar.centre, polar.n_sectors = centre, n_sectors
    polar.n_rings = n // (RING_ROWS * n_sectors) + 1
    polar.stride = padded_stride(n + LANES_D * n_sectors)
    polar.least2 = shell.span.inner * shell.span.inner
    polar.per_area = polar.n_rings / (shell.span.outer * shell.span.outer - polar.least2)
    cdef Size width = polar.n_rings + 1, n_cells = n_sectors * width, room = polar.stride
    cdef Size n_totalled = (room // LANES_D) * n_totals + SLACK
    cdef double* columns = <double*>acquire(
        worker, 8 * (3 * room + n_totalled) + 4 * (n_cells + 2 + room + 2 * LANES_F)
    )
    if columns == NULL:
        return False
    polar.columns, polar.totals = columns, columns + 3 * room
    polar.starts = <uint32_t*>(polar.totals + n_totalled)
    cdef const double* unsorted = shell.columns
    cdef uint32_t* starts = polar.starts
    cdef uint32_t* cells = starts + n_cells + 2
    cdef uint32_t total = 0
    polar.vectors = cells
    place_rows(polar, shell, cells)

    # A counting sort. Counts begin two places on, so that filling a cell leaves the next's start.
    memset(starts, 0, 4 * (n_cells + 2))
    for i in range(n):
        starts[cells[i] + 2] += 1
    for sector in range(n_sectors):
        for i in range(sector * width + 2, (sector + 1) * width + 1):
            total += starts[i]
            starts[i] = total
        starts[(sector + 1) * width + 1] = total = (total // LANES_D + 1) * LANES_D
    for sector in range(n_sectors):
        at = starts[(sector + 1) * width + 1] - LANES_D
        store(columns + at, splat_d(centre[0] + 4 * shell.span.outer))
        store(columns + room + at, splat_d(centre[1]))
        store(columns + 2 * room + at, splat_d(0))
    for i in range(total if unweighted else 0):  # the far rows too, which no total includes
        columns[2 * room + i] = 1
    for i in range(n):
        at = starts[cells[i] + 1]
        starts[cells[i] + 1] = at + 1
        columns[at], columns[room + at] = unsorted[i], unsorted[stride + i]
        if not unweighted:
            columns[2 * room + at] = unsorted[2 * stride + i]
    for sector in range(1, n_sectors + 1):
        starts[sector * width] = (starts[sector * width] // LANES_D + 1) * LANES_D
    total_vectors(polar, n_totals)
    return True


cdef inline void find_rim(
    Rim* rim, Polar* polar, const double* query, double low, double high, int n_totals
) noexcept nogil:
    """Total rows that are within `low` of the query. The vectors hold all others within `high`."""
    cdef double[MOST_SECTORS + 4] ends
    cdef int32_t[MOST_SECTORS] firsts, lasts
    cdef double x = query[0] - polar.centre[0], y = query[1] - polar.centre[1]
    cdef double along, near, far, offset2 = x * x + y * y, rest = low * low - offset2
    cdef Size i, k, n = polar.n_sectors, width = polar.n_rings + 1
    # A sector spans at most 8 / n radians, and the end's second derivative is under 2 |v|.
    cdef double below = 16 * sqrt(offset2) / (n * n) + high * MARGIN
    cdef double above = below + (high - low) * low / sqrt(rest)
    for i in range(n):
        along = polar.directions[0][i] * x + polar.directions[1][i] * y
        ends[i] = along + sqrt(rest + along * along)
    ends[n] = ends[0]
    for i in range(n):
        near, far = min(ends[i], ends[i + 1]) - below, max(ends[i], ends[i + 1]) + above
        firsts[i], lasts[i] = ring_of(polar, near * near), ring_of(polar, far * far)
    # One list for all the sectors, as a loop for each would end on a mispredicted branch.
    cdef const uint32_t* starts = polar.starts
    cdef const double* totals = polar.totals
    cdef uint32_t* listed = polar.vectors
    cdef uint32_t first, count, done
    cdef double mass = 0
    cdef vd[4] inside
    for k in range(vectors_for(4, LANES_D)):
        inside[k] = splat_d(0)
    for i in range(n):
        first = starts[firsts[i]] // <uint32_t>LANES_D
        count = (starts[lasts[i] + 1] + LANES_D - 1) // <uint32_t>LANES_D - first
        if n_totals == 1:
            mass += totals[first]
        else:
            for k in range(vectors_for(4, LANES_D)):
                inside[k] = inside[k] + load(totals + 4 * <Size>first + k * LANES_D)
        count_from(listed, first)
        count_from(listed + LANES_F, first + LANES_F)
        done = 2 * LANES_F
        while done < count:
            count_from(listed + done, first + done)
            done += LANES_F
        listed, starts = listed + count, starts + width
    for k in range(vectors_for(4, LANES_D)):
        store(rim.inside + k * LANES_D, inside[k] if n_totals > 1 else splat_d(mass))
    rim.n_vectors = listed - polar.vectors
