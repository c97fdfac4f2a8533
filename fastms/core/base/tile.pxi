# The one tile: a panel of points held in vector lanes, against rows broadcast one at a time.
#
# No sum runs across lanes, so a lane's result does not depend on its neighbours. A panel is
# `width` vectors wide, at most PANEL, and stores feature k at vectors [k * width, (k + 1) * width).
# Requires: tuning, vectors


cdef inline void fill_panel(
    vec* panel, Size width, const double* rows, const int64_t* chosen, Size count, Size stride,
    Size d, const double* centre,
) noexcept nogil:
    """Put rows, less `centre` if given, in the lanes. Spare lanes repeat the last row."""
    cdef Size i, k, lane, lanes = width * lanes_of(panel)
    for lane in range(lanes):
        i = min(lane, count - 1)
        i = (chosen[i] if chosen else i) * stride
        for k in range(d):
            put(panel, k * lanes + lane, rows[i + k] - centre[k] if centre else rows[i + k])


cdef inline void fill_block(
    vec* block, vec* weights, const double* rows, const int64_t* chosen, Size count, Size d,
    const double* centre,
) noexcept nogil:
    """Copy rows (x, w) as (1, x - centre), repeating the last up to a whole ROWS_AT_ONCE."""
    cdef Size i, k
    cdef const double* row
    cdef vd part
    for i in range(vectors_for(count, ROWS_AT_ONCE) * ROWS_AT_ONCE):
        row = rows + chosen[min(i, count - 1)] * (d + 1)
        put(block, i * (d + 1), 1)
        put(weights, i, row[d])
        k = 0
        while k < d:
            part = load(row + k) - load(centre + k) if centre else load(row + k)
            if vec is vf:
                store_as_floats(<float*>block + i * (d + 1) + 1 + k, part)
            else:
                store(<double*>block + i * (d + 1) + 1 + k, part)
            k += LANES_D


cdef inline Size block_vectors(const vec* kind, Size d) noexcept nogil:
    return vectors_for(BLOCK * (d + 1) + SLACK, lanes_of(kind))


cdef inline void distances_in(
    vec* out, Size out_stride, const vec* panel, const vec* rows, Size count, Size d, int width,
    bint fused,
) noexcept nogil:
    cdef vec[ROWS_AT_ONCE][4] total
    cdef vec gap, value
    cdef Size i = 0, k
    cdef int r, v
    while i < count:
        for r in range(ROWS_AT_ONCE):
            value = broadcast(rows, (i + r) * (d + 1))
            for v in range(width):
                gap = panel[v] - value
                total[r][v] = gap * gap
        for k in range(1, d):
            for r in range(ROWS_AT_ONCE):
                value = broadcast(rows, (i + r) * (d + 1) + k)
                for v in range(width):
                    gap = panel[k * width + v] - value
                    if fused:
                        total[r][v] = multiply_add(gap, gap, total[r][v])
                    else:
                        total[r][v] = total[r][v] + gap * gap
        for r in range(ROWS_AT_ONCE):
            for v in range(width):
                out[(i + r) * out_stride + v] = total[r][v]
        i += ROWS_AT_ONCE


cdef void distances(
    vec* out, Size out_stride, const vec* panel, const vec* rows, Size count, Size d, int width
) noexcept nogil:
    """Squared distances from each row, of stride d + 1, to each lane."""
    if width == 1:
        distances_in(out, out_stride, panel, rows, count, d, 1, True)
    elif width == 2 or PANEL == 2:
        distances_in(out, out_stride, panel, rows, count, d, 2, True)
    elif width == 3:
        distances_in(out, out_stride, panel, rows, count, d, 3, True)
    else:
        distances_in(out, out_stride, panel, rows, count, d, 4, True)


cdef inline void products_in(
    vec* out, const vec* factors, const vec* rows, Size count, Size stride, int columns, int width
) noexcept nogil:
    cdef vec[4][4] total
    cdef vec value
    cdef Size i
    cdef int c, v
    for c in range(columns):
        for v in range(width):
            total[c][v] = constant(out, 0)
    for i in range(count):
        for c in range(columns):
            value = broadcast(rows, i * stride + c)
            for v in range(width):
                total[c][v] = multiply_add(factors[i * width + v], value, total[c][v])
    for c in range(columns):
        for v in range(width):
            out[c * width + v] = total[c][v]


cdef inline void products_of_width(
    vec* out, const vec* factors, const vec* rows, Size count, Size stride, Size columns, int width
) noexcept nogil:
    while columns >= 4:
        products_in(out, factors, rows, count, stride, 4, width)
        out, rows, columns = out + 4 * width, skip(rows, 4), columns - 4
    if columns == 3:
        products_in(out, factors, rows, count, stride, 3, width)
    elif columns == 2:
        products_in(out, factors, rows, count, stride, 2, width)
    elif columns == 1:
        products_in(out, factors, rows, count, stride, 1, width)


cdef void products(
    vec* out, const vec* factors, const vec* rows, Size count, Size stride, Size columns, int width
) noexcept nogil:
    """out[c] = the sum over rows i of factors[i] * rows[i, c], in every lane."""
    if width == 1:
        products_of_width(out, factors, rows, count, stride, columns, 1)
    elif width == 2 or PANEL == 2:
        products_of_width(out, factors, rows, count, stride, columns, 2)
    elif width == 3:
        products_of_width(out, factors, rows, count, stride, columns, 3)
    else:
        products_of_width(out, factors, rows, count, stride, columns, 4)
