# The primitives of simd.h, and forms of them that serve both precisions.
#
# Inline functions are always inlined, so one that is called with a literal size is compiled for
# that size, with its small arrays in registers.
# Requires: tuning

cimport cython
from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBuffer_Release, PyObject_GetBuffer
from libc.math cimport INFINITY, NAN, copysign, expm1, fabs, floor, log, nextafter, pow, rint, sqrt
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset

from math import comb, factorial

import numpy as np

cdef extern from "base/simd.h" nogil:
    ctypedef double vd
    ctypedef float vf
    const int LANES_D, LANES_F, PANEL, HAS_OPENMP
    const unsigned ALL_LANES
    vd splat_d(double)
    vf splat_f(float)
    vd fma_d(vd, vd, vd)
    vf fma_f(vf, vf, vf)
    vd min_d(vd, vd)
    vf min_f(vf, vf)
    vd max_d(vd, vd)
    vd if_le_d(vd, vd, vd, vd)
    vf if_le_f(vf, vf, vf, vf)
    unsigned le_d(vd, vd)
    unsigned between_d(vd, vd, vd)
    unsigned le_f(vf, vf)
    void exp2_d(vd*, int, bint)
    void exp2_f(vf*, int)
    double sum_lanes(vd)
    float sum_lanes_f(vf)
    int count_lanes(unsigned)
    int count_bits(uint64_t)
    int lowest_bit(uint64_t)
    vd keep_lanes(unsigned, vd)
    vd pack_lanes(unsigned, vd)
    void compress(double*, unsigned, vd)
    void store_as_floats(float*, vd)
    vf pack_lanes_f(unsigned, vf)
    void count_from(uint32_t*, uint32_t)
    vd load_floats(const float*)
    void prefetch(const void*)
    int64_t fetch_add(int64_t*, int64_t)
    int64_t read_shared(int64_t*)
    void yield_core()
    int omp_get_max_threads()

ctypedef Py_ssize_t Size

ctypedef fused vec:
    vf
    vd

cdef enum:
    # Doubles of room after an array whose last vector is read or written whole.
    SLACK = 8

cdef double[8] LANE_NUMBERS = [0, 1, 2, 3, 4, 5, 6, 7]


cdef inline vd load(const double* at) noexcept nogil:
    return (<const vd*>at)[0]


cdef inline void store(double* at, vd value) noexcept nogil:
    (<vd*>at)[0] = value


cdef inline vd first_lanes(vd value, Size count) noexcept nogil:
    """`value`, with zeros from lane `count` on."""
    return if_le_d(load(LANE_NUMBERS), splat_d(count - 1), value, splat_d(0))


cdef inline unsigned first_bits(Size count) noexcept nogil:
    return (1u << min(count, LANES_D)) - 1


cdef inline Size vectors_for(Size count, Size lanes) noexcept nogil:
    return (count + lanes - 1) // lanes


cdef inline Size padded_stride(Size count) noexcept nogil:
    """Room for a column of doubles: an odd number of cache lines, so that columns share no set."""
    return 8 * (vectors_for(count + SLACK, 8) | 1)


cdef inline Size lanes_of(const vec* _kind) noexcept nogil:
    return LANES_F if vec is vf else LANES_D


cdef inline double get(const vec* values, Size i) noexcept nogil:
    """Element i of an array of scalars in the precision of `vec`."""
    if vec is vf:
        return (<const float*>values)[i]
    else:
        return (<const double*>values)[i]


cdef inline void put(vec* values, Size i, double value) noexcept nogil:
    if vec is vf:
        (<float*>values)[i] = <float>value
    else:
        (<double*>values)[i] = value


cdef inline vd widened(const vec* values, Size i) noexcept nogil:
    """Elements from i on, as one vector of doubles."""
    if vec is vf:
        return load_floats(<const float*>values + i)
    else:
        return load(<const double*>values + i)


cdef inline vec* skip(const vec* values, Size count) noexcept nogil:
    """The address `count` scalars on."""
    return <vec*>(<char*>values + count * (4 if vec is vf else 8))


cdef inline vec constant(const vec* _kind, double value) noexcept nogil:
    if vec is vf:
        return splat_f(<float>value)
    else:
        return splat_d(value)


cdef inline vec broadcast(const vec* values, Size i) noexcept nogil:
    return constant(values, get(values, i))


cdef inline vec multiply_add(vec a, vec b, vec c) noexcept nogil:
    if vec is vf:
        return fma_f(a, b, c)
    else:
        return fma_d(a, b, c)


cdef inline vec lower(vec a, vec b) noexcept nogil:
    if vec is vf:
        return min_f(a, b)
    else:
        return min_d(a, b)


cdef inline vec if_le(vec a, vec b, vec yes, vec no) noexcept nogil:
    if vec is vf:
        return if_le_f(a, b, yes, no)
    else:
        return if_le_d(a, b, yes, no)


cdef inline void powers_of_two(vec* exponents, int count, bint rough) noexcept nogil:
    """In place, of up to four vectors."""
    if vec is vf:
        exp2_f(exponents, count)
    else:
        exp2_d(exponents, count, rough)


cdef inline vec power_of_two(vec exponent, bint rough) noexcept nogil:
    powers_of_two(&exponent, 1, rough)
    return exponent


cdef inline double total_of(vec value) noexcept nogil:
    if vec is vf:
        return sum_lanes_f(value)
    else:
        return sum_lanes(value)


cdef inline uint64_t bits_of(double value) noexcept nogil:
    cdef uint64_t bits
    memcpy(&bits, &value, 8)
    return bits


cdef inline double log_below(double value) noexcept nogil:
    """At most the logarithm of a normal number, and within 0.07 of it."""
    return (<int64_t>bits_of(value) * 2.220446049250313e-16 - 1023.001) * 0.6931471805599453


cdef inline double ordered_distance2(const double* a, const double* b, Size d) noexcept nogil:
    """The squared distance, summed feature by feature: this one decides who is in a window."""
    cdef double total = (a[0] - b[0]) * (a[0] - b[0])
    cdef Size k
    for k in range(1, d):
        total += (a[k] - b[k]) * (a[k] - b[k])
    return total


cdef inline double distance2(const double* a, const double* b, Size d) noexcept nogil:
    """The squared distance, for bounds. Both arrays need SLACK."""
    if d <= 3 or d <= FEW_FEATURES > LANES_D:
        return ordered_distance2(a, b, d)
    cdef vd gap, total = splat_d(0)
    cdef Size k = 0
    while k + LANES_D < d:
        gap = load(a + k) - load(b + k)
        total = fma_d(gap, gap, total)
        k += LANES_D
    gap = first_lanes(load(a + k) - load(b + k), d - k)
    return sum_lanes(fma_d(gap, gap, total))


cdef inline vd column_distance2(
    const double* columns, Size stride, const double* centre, Size d
) noexcept nogil:
    """Squared distances from a point to one vector of rows that are stored by column."""
    cdef vd gap, total = splat_d(0)
    cdef Size k
    for k in range(d):
        gap = load(columns + k * stride) - splat_d(centre[k])
        total = fma_d(gap, gap, total) if k else gap * gap
    return total


cdef inline double dot(const double* a, const double* b, Size d) noexcept nogil:
    cdef double total = 0
    cdef Size k
    for k in range(d):
        total += a[k] * b[k]
    return total


cdef inline void add_weighted(double* sums, const double* row, Size d) noexcept nogil:
    """Add (w x, w) of a row (x, w)."""
    cdef Size k = 0
    cdef double weight = row[d]
    while k + LANES_D <= d:
        store(sums + k, fma_d(load(row + k), splat_d(weight), load(sums + k)))
        k += LANES_D
    while k < d:
        sums[k] += weight * row[k]
        k += 1
    sums[d] += weight


cdef inline void* aligned(const void* memory) noexcept nogil:
    return <void*>((<size_t>memory + 63) & ~(<size_t>63))


cdef void* address(array) except? NULL:
    """The data of a C-ordered array that the caller made and keeps alive."""
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_C_CONTIGUOUS)
    cdef void* data = view.buf
    PyBuffer_Release(&view)
    return data


cdef const double* optional(const double[::1] values, Size count) except? NULL:
    """One value a row, or NULL for None."""
    if values is None:
        return NULL
    if values.shape[0] != count:
        raise ValueError(f"Expected {count} values, got {values.shape[0]}.")
    return &values[0] if count else NULL
