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


cdef inline void expand_panel(
    vec* expansion, const vec* panel, Size d, Size width, double scale
) noexcept nogil:
    """Make the panel, of d + 1 features, whose `inner_products` are `scale` times its distances."""
    cdef Size k, v
    cdef vec value, total
    for v in range(width):
        total = constant(panel, 0)
        for k in range(d):
            value = panel[k * width + v]
            expansion[k * width + v] = value * constant(panel, -2 * scale)
            total = multiply_add(value, value, total)
        expansion[d * width + v] = total * constant(panel, scale)


cdef inline void fill_block(
    vec* block, vec* weights, const double* rows, const int64_t* chosen, Size count, Size d,
    const double* centre,
) noexcept nogil:
    """Copy rows (x, w) as (1, x - centre). The last repeats, with w = 0, to fill ROWS_AT_ONCE."""
    cdef Size i, k
    cdef const double* row
    cdef vd part
    for i in range(vectors_for(count, ROWS_AT_ONCE) * ROWS_AT_ONCE):
        row = rows + chosen[min(i, count - 1)] * (d + 1)
        put(block, i * (d + 1), 1)
        put(weights, i, row[d] if i < count else 0)
        k = 0
        while k < d:
            part = load(row + k) - load(centre + k) if centre else load(row + k)
            if vec is vf:
                store_as_floats(<float*>block + i * (d + 1) + 1 + k, part)
            else:
                store(<double*>block + i * (d + 1) + 1 + k, part)
            k += LANES_D


cdef inline void fill_norms(
    vec* norms, const vec* rows, Size count, Size d, double scale
) noexcept nogil:
    """`scale` times the squared norms of a block's rows, as `distances` takes them."""
    cdef Size i, k, lanes = lanes_of(rows), whole = (d - 1) // lanes * lanes
    cdef vec part, total, numbers, zero = constant(rows, 0)
    for k in range(lanes):
        put(&numbers, k, whole + k + 1)
    for i in range(vectors_for(count, ROWS_AT_ONCE) * ROWS_AT_ONCE):
        part = if_le(numbers, constant(rows, d), skip(rows, i * (d + 1) + whole)[0], zero)
        total = part * part
        for k in range(whole // lanes):
            part = skip(rows, i * (d + 1))[k]
            total = multiply_add(part, part, total)
        put(norms, i, scale * total_of(total))


cdef inline Size block_vectors(const vec* kind, Size d) noexcept nogil:
    return vectors_for(BLOCK * (d + 1) + SLACK, lanes_of(kind)) + 1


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
    vec* out, const vec* factors, const vec* rows, const vec* offsets, Size count, Size stride,
    Size step, int columns, int width, bint has_offsets,
) noexcept nogil:
    """`stride` leads to the next term of a sum, and `step` to the next sum."""
    cdef vec[6][4] total
    cdef vec value
    cdef Size i
    cdef int c, v
    for c in range(columns):
        for v in range(width):
            total[c][v] = constant(out, 0)
            if has_offsets:
                total[c][v] = factors[count * width + v] + broadcast(offsets, c)
    for i in range(count):
        for c in range(columns):
            value = broadcast(skip(rows, c * step), i * stride)
            for v in range(width):
                total[c][v] = multiply_add(factors[i * width + v], value, total[c][v])
    for c in range(columns):
        for v in range(width):
            out[c * width + v] = total[c][v]


cdef inline void products_of_width(
    vec* out, const vec* factors, const vec* rows, const vec* offsets, Size count, Size stride,
    Size step, Size columns, int width, bint has_offsets,
) noexcept nogil:
    cdef Size taken
    while columns:
        # Six columns keep the multipliers busy, four just do, and fewer do not.
        taken = 6 if columns >= 6 and columns != 8 else min(columns, 4)
        if taken == 6:
            products_in(out, factors, rows, offsets, count, stride, step, 6, width, has_offsets)
        elif taken == 4:
            products_in(out, factors, rows, offsets, count, stride, step, 4, width, has_offsets)
        elif taken == 3:
            products_in(out, factors, rows, offsets, count, stride, step, 3, width, has_offsets)
        elif taken == 2:
            products_in(out, factors, rows, offsets, count, stride, step, 2, width, has_offsets)
        else:
            products_in(out, factors, rows, offsets, count, stride, step, 1, width, has_offsets)
        out, rows, columns = out + taken * width, skip(rows, taken * step), columns - taken
        if has_offsets:
            offsets = skip(offsets, taken)


cdef inline void products_as(
    vec* out, const vec* factors, const vec* rows, const vec* offsets, Size count, Size stride,
    Size step, Size columns, int width, bint has_offsets,
) noexcept nogil:
    if width == 1:
        products_of_width(out, factors, rows, offsets, count, stride, step, columns, 1, has_offsets)
    elif width == 2 or PANEL == 2:
        products_of_width(out, factors, rows, offsets, count, stride, step, columns, 2, has_offsets)
    elif width == 3:
        products_of_width(out, factors, rows, offsets, count, stride, step, columns, 3, has_offsets)
    else:
        products_of_width(out, factors, rows, offsets, count, stride, step, columns, 4, has_offsets)


cdef void products(
    vec* out, const vec* factors, const vec* rows, Size count, Size stride, Size columns, int width
) noexcept nogil:
    """out[c] = the sum over rows i of factors[i] * rows[i, c], in every lane."""
    products_as(out, factors, rows, rows, count, stride, 1, columns, width, False)


cdef void inner_products(
    vec* out, const vec* panel, const vec* rows, const vec* offsets, Size count, Size d, int width
) noexcept nogil:
    """Of each row, of stride d + 1, and each lane, plus the row's offset and the lane's.

    A lane's offset is its feature d. This gives squared distances in half the operations of
    `distances`, but with cancellation.
    """
    cdef Size padded = vectors_for(count, ROWS_AT_ONCE) * ROWS_AT_ONCE
    products_as(out, panel, rows, offsets, d, 1, d + 1, padded, width, True)
