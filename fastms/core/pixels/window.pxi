# Sums over a flat window on the pixel grid: a ball in position times a ball in value.
#
# A window is a few runs of each channel's rows, so it needs no search. Padding and masked pixels
# hold a value that no window reaches. Positions count from the pixel at which a climb began, so
# its bits do not depend on where that lies in the image.
# Requires: base

PIXEL_LANES = {np.float32: LANES_F, np.float64: LANES_D}

cdef enum:
    MOMENTS = 4  # a window's sums are Σ 1, Σ position for three axes, and Σ value for each channel

cdef struct Chord:
    int64_t z, across, half  # it reaches `half` pixels each way

cdef struct PixelGrid:
    const void* planes  # (depth, height, channels, stride), with a margin at each end of a row
    Size shape[3]
    Size channels, margin, stride
    double spacing[3]
    double spatial2, range2  # the squared radii
    const Chord* runs  # along x: exactly the ball around a pixel
    const Chord* strips  # along y, a vector wide: they cover any ball within half a pixel of it
    Size n_runs, n_strips, tallest


cdef inline const vec* pixel_at(
    const vec* _kind, const PixelGrid* grid, Size z, Size y, Size x
) noexcept nogil:
    """In the first channel. Each of the others is `stride` farther on."""
    cdef Size row = z * grid.shape[1] + y
    return skip(<const vec*>grid.planes, row * grid.channels * grid.stride + grid.margin + x)


cdef inline vec range_distance2(
    const vec* pixels, Size stride, const vec* centre, Size channels
) noexcept nogil:
    cdef vec gap = pixels[0] - centre[0], total = gap * gap
    cdef Size k
    for k in range(1, channels):
        gap = skip(pixels, k * stride)[0] - centre[k]
        total = multiply_add(gap, gap, total)
    return total


cdef inline vec whole(const vec* _kind, Size number) noexcept nogil:
    """As `constant`, without a detour through a double."""
    if vec is vf:
        return splat_f(<float>number)
    else:
        return splat_d(<double>number)


cdef inline double lane_of(vec value, Size lane) noexcept nogil:
    """It reads a copy, so that the original can stay in a register."""
    return get(&value, lane)


cdef inline vec lane_numbers(const vec* kind) noexcept nogil:
    cdef vec numbers = constant(kind, 0)
    cdef Size lane
    for lane in range(lanes_of(kind)):
        put(&numbers, lane, lane)
    return numbers


cdef inline void sum_around_pixels(
    const PixelGrid* grid, const Size* pixel, const vec* centre, vec* sums, Size channels
) noexcept nogil:
    """The windows of a vector of adjacent pixels, one in each lane, which share their shape."""
    cdef const vec* at
    cdef vec zero = constant(centre, 0), one = constant(centre, 1)
    cdef vec limit = constant(centre, grid.range2), inside, gap, count, running
    cdef Size i, k, z, y, _, stride = grid.stride
    cdef Chord chord
    for k in range(MOMENTS + channels):
        sums[k] = zero
    for i in range(grid.n_runs):
        chord = grid.runs[i]
        z, y = pixel[0] + chord.z, pixel[1] + chord.across
        if not (0 <= z < grid.shape[0] and 0 <= y < grid.shape[1]):
            continue
        at = pixel_at(centre, grid, z, y, pixel[2] - chord.half)
        count = running = zero
        for _ in range(2 * chord.half + 1):
            inside = if_le(range_distance2(at, stride, centre, channels), limit, one, zero)
            for k in range(channels):
                gap = skip(at, k * stride)[0] - centre[k]
                sums[MOMENTS + k] = multiply_add(inside, gap, sums[MOMENTS + k])
            # The sum of running counts weighs each pixel by its distance from the chord's end.
            count = count + inside
            running = running + count
            at = skip(at, 1)
        sums[0] = sums[0] + count
        sums[1] = multiply_add(count, whole(centre, chord.z), sums[1])
        sums[2] = multiply_add(count, whole(centre, chord.across), sums[2])
        sums[3] = multiply_add(count, whole(centre, chord.half + 1), sums[3] - running)
    for k in range(channels):
        sums[MOMENTS + k] = multiply_add(sums[0], centre[k], sums[MOMENTS + k])


cdef inline vec squared_gaps(vec places, vec centre, double spacing) noexcept nogil:
    cdef vec gaps = (places - centre) * constant(&places, spacing)
    return gaps * gaps


cdef inline void sum_around_point(
    const PixelGrid* grid, const Size* pixel, const vec* point, vec* sums, vec* heights2,
    Size channels,
) noexcept nogil:
    """One window anywhere. Every lane of `point` has its position and value.

    The caller adds up the lanes of `sums`. `heights2` is room for a value a row of the window.
    """
    cdef const vec* at
    cdef const vec* centre = point + 3
    cdef vec zero = constant(point, 0), one = constant(point, 1), lane = lane_numbers(point)
    cdef vec limit = constant(point, grid.range2), inside, count, running, columns, slack
    cdef Size i, k, z, x, y, first, end, lanes = lanes_of(point), stride = grid.stride
    cdef Size[3] nearest
    cdef Chord strip
    for k in range(3):
        nearest[k] = <Size>rint(lane_of(point[k], 0))
    cdef Size top = nearest[1] - grid.tallest
    for k in range(vectors_for(2 * grid.tallest + 1, lanes)):
        heights2[k] = squared_gaps(lane + whole(point, top + k * lanes), point[1], grid.spacing[1])
    for k in range(MOMENTS + channels):
        sums[k] = zero
    for i in range(grid.n_strips):
        strip = grid.strips[i]
        z, x = nearest[0] + strip.z, nearest[2] + strip.across
        if not 0 <= pixel[0] + z < grid.shape[0]:
            continue
        first = max(nearest[1] - strip.half, -pixel[1])
        end = min(nearest[1] + strip.half + 1, grid.shape[1] - pixel[1])
        columns = lane + whole(point, x)
        slack = constant(point, grid.spatial2) - squared_gaps(columns, point[2], grid.spacing[2])
        slack = slack - squared_gaps(whole(point, z), point[0], grid.spacing[0])
        at = pixel_at(point, grid, pixel[0] + z, pixel[1] + first, pixel[2] + x)
        count = running = zero
        for y in range(first - top, end - top):
            inside = if_le(broadcast(heights2, y), slack, one, zero)
            inside = if_le(range_distance2(at, stride, centre, channels), limit, inside, zero)
            # Values, and not gaps from the centre, so that one window always has one mean.
            for k in range(channels):
                sums[MOMENTS + k] = multiply_add(inside, skip(at, k * stride)[0], sums[MOMENTS + k])
            count = count + inside
            running = running + count
            at = skip(at, channels * stride)
        sums[0] = sums[0] + count
        sums[1] = multiply_add(count, whole(point, z), sums[1])
        sums[2] = multiply_add(count, whole(point, end), sums[2] - running)
        sums[3] = multiply_add(count, columns, sums[3])
