# The lowest point of a Gaussian sum f on a segment, by branch and bound.
#
# log f + |x|^2 / 2 is convex, so each sample gives a parabola of curvature -1 that lies below
# log f. Between two samples, log f is at least the value at which their parabolas cross.
# Requires: base, local

cdef enum:
    MOST_VALLEY_SAMPLES = 400  # a level stretch needs many, and has no deeper valley to find

cdef double ROUGH_VALLEY = 0.01  # a valley that is sought more closely is reported

cdef struct LineSample:
    double at, value, slope  # the distance from the start, and the log sum with its derivative

cdef struct Valley:
    LocalSum* local
    double start[MOST_SADDLE_FEATURES]
    double direction[MOST_SADDLE_FEATURES]
    double tolerance
    double rounding  # of a point on the segment
    double enough  # once a sample is lower, the search ends
    bint reported  # as in `sum_at`
    Size n_samples
    LineSample lowest


cdef inline void place_on_segment(double* point, Valley* valley, double at) noexcept nogil:
    cdef Size k
    for k in range(valley.local.d):
        point[k] = valley.start[k] + at * valley.direction[k]


cdef LineSample sample_segment(Valley* valley, double at) noexcept nogil:
    cdef double[MOST_SADDLE_FEATURES + SLACK] point
    cdef LocalSum* local = valley.local
    cdef LineSample sample
    place_on_segment(&point[0], valley, at)
    sum_copy(local, &point[0], False)
    if not local.log_sum >= valley.lowest.value:  # otherwise a lower bound will do
        complete_sum(local, &point[0], False, valley.reported)
    sample.at, sample.value = at, local.log_sum
    sample.slope = dot(&local.shift[0], &valley.direction[0], local.d)
    valley.n_samples += 1
    if sample.value < valley.lowest.value:
        valley.lowest = sample
    return sample


cdef void search_between(Valley* valley, LineSample left, LineSample right) noexcept nogil:
    cdef double width = right.at - left.at
    cdef double step = left.value - right.value + (right.slope + width / 2) * width
    step /= right.slope - left.slope + width
    cdef double bound = left.value + (left.slope - step / 2) * step
    # Between very distant rows, the rounding of a point matters more than the tolerance.
    bound += valley.rounding * (fabs(left.slope) + fabs(right.slope))
    if not (0 < step < width and bound < valley.lowest.value - valley.tolerance):
        return
    if valley.lowest.value < valley.enough or valley.n_samples >= MOST_VALLEY_SAMPLES:
        return
    search_around(valley, left, sample_segment(valley, left.at + step), right)


cdef void search_around(
    Valley* valley, LineSample left, LineSample middle, LineSample right
) noexcept nogil:
    if middle.slope > 0:  # downhill first, so that the bound prunes the other side
        search_between(valley, left, middle)
        search_between(valley, middle, right)
    else:
        search_between(valley, middle, right)
        search_between(valley, left, middle)


cdef void find_valley(
    Valley* valley, const double* start, const double* end, double tolerance
) noexcept nogil:
    """Copy the rows around the segment, and set `lowest`."""
    cdef LocalSum* local = valley.local
    cdef double[MOST_SADDLE_FEATURES] middle
    cdef Size k, d = local.d
    cdef double length = sqrt(ordered_distance2(start, end, d))
    for k in range(d):
        valley.start[k], valley.direction[k] = start[k], (end[k] - start[k]) / max(length, 1e-300)
    place_on_segment(&middle[0], valley, length / 2)
    valley.rounding = 2e-15 * (sqrt(dot(start, start, d)) + length)
    local.crowded, valley.n_samples, valley.reported = False, 0, tolerance < ROUGH_VALLEY
    valley.lowest, local.n = LineSample(0, INFINITY, 0), 0
    # The floor holds if the ends are rows, as they mostly are. Each sum checks.
    copy_for(local, &middle[0], -length * length / 8, length / 2, valley.reported)
    cdef LineSample half = sample_segment(valley, length / 2)
    cdef LineSample left = sample_segment(valley, 0), right = sample_segment(valley, length)
    # A rough search comes first, so that a fine one spends its samples on the deepest valley.
    if valley.reported:
        valley.tolerance = ROUGH_VALLEY
        search_around(valley, left, half, right)
    valley.tolerance, valley.n_samples = tolerance, 0
    search_around(valley, left, half, right)
