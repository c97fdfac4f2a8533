# The smooth kernels at bandwidth 1. With r = |x - q| and a = (1 - r^2)+, a source's factors are
#
#              k (density)    g (first moment)   h (second moment)
#   Gaussian   exp(-r^2 / 2)  the same           the same
#   power p    a^p            a^(p - 1)          a^(p - 2), or 0 for p = 1
#
# Gaussian sums are divided by exp(-nearest / 2), where `nearest` is the least r^2 or 0, so that
# they never underflow. A compact kernel's rim is the sphere r = 1.
#
# A source may have a shape: a precision c >= 1 that makes its kernel narrower, so that every bound
# on the reach still holds. Then r^2 = c |x - q|^2, and g and h carry the factors c and c^2. Its
# weight includes its kernel's height, which the sum of squares takes a second time.
# Requires: base, spatial/walk

cdef enum:
    # Columns of the result, and the first totals of a panel.
    SUM_K = 0  # sum of w k
    SUM_G = 1  # sum of w g
    SUM_KK = 2  # sum of w k^2
    SUM_GRR = 3  # sum of w g r^2
    NEAREST = 4
    N_SUMS = 4

cdef double TO_BASE_TWO = -0.7213475204444817  # exp(-x / 2) = 2^(TO_BASE_TWO x)

cdef struct SmoothJob:
    Walk walk
    int power  # 0 for the Gaussian
    int order
    double tolerance  # relative; it bounds what is dropped, and chooses the precision
    bint has_floors, even_weights, floats_hold_weights
    double heaviest
    double* scalars  # (m, 5)
    double* first  # (m, d): sum of w g (x - q)
    double* second  # (m, d, d): sum of w h (x - q)(x - q)'


cdef inline double gaussian_reach(SmoothJob* job, double mass, double log_floor) noexcept nogil:
    """The distance beyond which `mass` adds less than tolerance * exp(log_floor)."""
    return sqrt(max(2 * (log(mass / job.tolerance) - log_floor), 0.0)) * (1 + MARGIN)


cdef inline void add_compact(
    vec* sums, vec gap2, vec* factor, vec* h_term, int power, const vec* shape
) noexcept nogil:
    """Add sources to the scalar sums. `factor` comes as w and leaves as w g; `h_term` gets w h."""
    cdef vec zero = constant(sums, 0), one = constant(sums, 1)
    # A point on the rim stays in the window however its coordinates were rounded.
    cdef vec g_term = if_le(gap2, constant(sums, 1 + 2 * MARGIN), factor[0], zero)
    gap2 = lower(gap2, one)
    cdef vec rest = one - gap2, kernel = rest
    h_term[0] = zero
    if power >= 2:
        h_term[0], g_term, kernel = g_term, g_term * rest, kernel * rest
    if power == 3:
        h_term[0], g_term, kernel = g_term, g_term * rest, kernel * rest
    sums[SUM_K] = multiply_add(g_term, rest, sums[SUM_K])
    sums[SUM_KK] = multiply_add(g_term * rest, kernel * shape[1] if shape else kernel, sums[SUM_KK])
    if shape:
        g_term, h_term[0] = g_term * shape[0], h_term[0] * shape[0] * shape[0]
    factor[0], sums[SUM_G] = g_term, sums[SUM_G] + g_term
    sums[SUM_GRR] = multiply_add(g_term, gap2, sums[SUM_GRR])


cdef inline void add_gaussian(
    vec* sums, vec gap2, vec kernel, vec* factor, vec* h_term, const vec* shape
) noexcept nogil:
    """As `add_compact`, given k. Without a shape, SUM_K is left out: it equals SUM_G."""
    factor[0] = h_term[0] = factor[0] * kernel
    sums[SUM_KK] = multiply_add(factor[0], kernel * shape[1] if shape else kernel, sums[SUM_KK])
    if shape:
        sums[SUM_K], factor[0] = sums[SUM_K] + factor[0], factor[0] * shape[0]
        h_term[0] = factor[0] * shape[0]
    sums[SUM_G] = sums[SUM_G] + factor[0]
    sums[SUM_GRR] = multiply_add(factor[0], gap2, sums[SUM_GRR])


cdef inline bint floats_allow(SmoothJob* job, double error) noexcept nogil:
    """Whether float32 may serve, if it puts so much error in the exponents that matter."""
    # Near its rim a compact kernel's relative error has no bound, which only a step tolerates.
    return (
        job.floats_hold_weights and error < min(3 * job.tolerance, 1e-3)
        and (job.power == 0 or job.tolerance >= STEP_TOLERANCE)
    )


cdef inline bint floats_suffice(SmoothJob* job, double radius, double nearest) noexcept nogil:
    cdef double reach = sqrt(nearest + 9) if job.power == 0 else 1
    radius *= sqrt(job.walk.sources.steepest)
    cdef double error = 1.3e-7 * (radius + reach) * reach * (1 + sqrt(job.walk.sources.d) / 10)
    return floats_allow(job, error)
