# A gradient line of S(y) = sum of w (1 - |y - x|^2)+, and the sums over its window, which are
# updated as it crosses rims. Positions are offsets from the start, to keep small moves exact.
# Requires: base, spatial/kdtree

cpdef enum Timing:
    UNTIMED  # only the end is kept
    GRADIENT_TIME  # the integral of 1 / W
    LOG_GRADIENT_TIME  # of S / W
    LEVEL_TIME  # the gain in S

cpdef enum Ending:
    UNDER_WAY
    AT_REST
    AT_TARGET
    NO_HEIGHT  # S is 0 at the start
    OUT_OF_STEPS
    TO_BE_RECOUNTED  # the window has lost so much weight that its sums have lost their digits

cdef enum Side:
    INSIDE = -1
    ACTIVE = 0
    OUTSIDE = 1

cdef struct Polyline:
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
    double overstep, chord_error
    Size n_moving  # a later axis only holds rows off the lines, which narrows their kernels
    double* ends  # (m, d + 1): a point and S there
    uint8_t* endings
    Polyline* polylines

cdef struct Line:
    RimJob* job
    Worker* worker
    Polyline* polyline
    const double* start
    double* offset  # relative to the start
    double* moment  # W (m - y)
    double* velocity
    double* accel
    double* move
    double* least_slopes  # of the segments that pass near every step since the last vertex
    double* most_slopes
    double mass, most_mass, height, first_height, target, time
    double marked_height  # where the line last crossed a rim, `steps` ago
    Size steps, all_steps
    signed char* sides  # of each row of the tree that is in the widest shell
    Size n_active
    int64_t* active
    double* parts  # the part of each active row's weight that counts
    double* normals  # (n_active, d): from the line to each
    double* factor  # (n_active, d): Cholesky's, of their products under R
    double* amounts  # (3, d): of each normal; see `constrain`


cdef inline double offset_of(Line* line, const double* row, Size k) noexcept nogil:
    return (row[k] - line.start[k]) - line.offset[k]


cdef inline void count_row(Line* line, Size number, double sign, Size d) noexcept nogil:
    """Add a row to the window's sums, or take it out."""
    cdef const double* row = line.job.sources.rows + number * (d + 1)
    cdef double offset, gap2 = 0, weight = sign * row[d]
    cdef Size k
    for k in range(d):
        offset = offset_of(line, row, k)
        if k < line.job.n_moving:
            line.moment[k] += weight * offset
        gap2 += offset * offset
    line.mass += weight
    line.height += weight * (1 - gap2)
