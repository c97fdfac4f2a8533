/* Vector and CPU primitives. Every loop over data is in the Cython sources.
 *
 * vd and vf hold as many doubles and floats as the compiler's target has room for, or one where
 * the compiler has no vector types. They need no alignment. A comparison gives one bit a lane.
 * min and max give their second operand if the first is NaN. If the second is, they give either.
 */
#ifndef FASTMS_SIMD_H
#define FASTMS_SIMD_H

#include <stdint.h>
#include <string.h>
#include <math.h>

/* clang-cl has GCC's extensions but not its macro. */
#if (defined(__GNUC__) || defined(__clang__)) && !defined(FASTMS_ONE_LANE)
#  if defined(__AVX512F__)
#    define VECTOR_BYTES 64
#    define X86(name) _mm512_##name
#  elif defined(__AVX2__)
#    define VECTOR_BYTES 32
#    define X86(name) _mm256_##name
#  else
#    define VECTOR_BYTES 16
#    ifdef __SSE2__
#      define X86(name) _mm_##name
#    elif defined(__aarch64__)
#      include <arm_neon.h>
#      define NEON(name, s) NEON_##s(name)
#      define NEON_d(name) v##name##q_f64
#      define NEON_s(name) v##name##q_f32
#    endif
#  endif
#  ifdef X86
#    include <immintrin.h>
#  endif
#  define VECTOR __attribute__((vector_size(VECTOR_BYTES), aligned(4), may_alias))
#  define LANES_D (VECTOR_BYTES / 8)
#  define LANES_F (VECTOR_BYTES / 4)
#  define ALL_ONES(comparison) (comparison)
#else
#  define VECTOR_BYTES 0
#  define VECTOR
#  define LANES_D 1
#  define LANES_F 1
#  define ALL_ONES(comparison) (-(comparison))
#endif

/* Vectors of queries held in registers at once: more where there are 32 registers. */
#if VECTOR_BYTES == 64 || defined(NEON)
#  define PANEL 4
#else
#  define PANEL 2
#endif

typedef double vd VECTOR;
typedef float vf VECTOR;
typedef int64_t bits_d VECTOR;
typedef uint32_t bits_f VECTOR;

#if defined(_MSC_VER) && !defined(__clang__)
#  include <intrin.h>
#  define PRIMITIVE static __forceinline
PRIMITIVE int lowest_bit(uint64_t m) { unsigned long i; _BitScanForward64(&i, m); return i; }
#  define fetch_add(p, n) _InterlockedExchangeAdd64((volatile int64_t *)(p), n)
#  define prefetch(p) ((void)0)
PRIMITIVE int count_bits(uint64_t m) { int n = 0; for (; m; m &= m - 1) n++; return n; }
#else
#  define PRIMITIVE static inline __attribute__((always_inline))
#  define lowest_bit __builtin_ctzll
#  define fetch_add(p, n) __atomic_fetch_add(p, n, __ATOMIC_ACQ_REL)
#  define prefetch __builtin_prefetch
#  define count_bits __builtin_popcountll
#endif
#define read_shared(p) (*(volatile int64_t *)(p))

#ifdef _WIN32
__declspec(dllimport) int __stdcall SwitchToThread(void);
#  define yield_core SwitchToThread
#else
#  include <sched.h>
#  define yield_core sched_yield
#endif

#ifdef _OPENMP
#  include <omp.h>
#  define HAS_OPENMP 1
#else
#  define omp_get_max_threads() 1
#  define HAS_OPENMP 0
#endif

#if VECTOR_BYTES == 64
#  define LE_BITS(s, a, b) return _mm512_cmp_p##s##_mask(a, b, _CMP_LE_OQ);
#elif defined(X86)
#  define LE_BITS(s, a, b) return X86(movemask_p##s)((__typeof__(a))(a <= b));
#elif defined(NEON)
#  define LE_BITS(s, a, b) return MASK_##s(a <= b);
#  define MASK_d(lanes) vaddvq_u64((uint64x2_t)(lanes) & (uint64x2_t){1, 2})
#  define MASK_s(lanes) vaddvq_u32((uint32x4_t)(lanes) & (uint32x4_t){1, 2, 4, 8})
#else
#  define LE_BITS(s, a, b) unsigned m = 0; \
    for (unsigned i = 0; i < sizeof a / sizeof *x; i++) m |= (unsigned)(x[i] <= y[i]) << i; \
    return m;
#endif
#ifdef X86
#  define LOWER(t, s, a, b) X86(min_p##s)(a, b)
#  define HIGHER(t, s, a, b) X86(max_p##s)(a, b)
#elif defined(NEON)
#  define LOWER(t, s, a, b) NEON(minnm, s)(a, b)
#  define HIGHER(t, s, a, b) NEON(maxnm, s)(a, b)
#else
#  define LOWER(t, s, a, b) if_le_##t(a, b, a, b)
#  define HIGHER(t, s, a, b) if_le_##t(b, a, a, b)
#endif
#if defined(X86) && VECTOR_BYTES > 16
#  define MULTIPLY_ADD(s, a, b, c) X86(fmadd_p##s)(a, b, c)
#elif defined(NEON)
#  define MULTIPLY_ADD(s, a, b, c) NEON(fma, s)(c, a, b)
#else
#  define MULTIPLY_ADD(s, a, b, c) a * b + c
#endif

#define PRIMITIVES(t, s, real) \
  PRIMITIVE bits_##t to_bits_##t(v##t a) { bits_##t b; memcpy(&b, &a, sizeof a); return b; } \
  PRIMITIVE v##t from_bits_##t(bits_##t b) { v##t a; memcpy(&a, &b, sizeof a); return a; } \
  PRIMITIVE v##t splat_##t(real x) { v##t zero = {0}; return x - zero; } \
  PRIMITIVE v##t fma_##t(v##t a, v##t b, v##t c) { return MULTIPLY_ADD(s, a, b, c); } \
  PRIMITIVE unsigned le_##t(v##t a, v##t b) { \
    const real *x = (const real *)&a, *y = (const real *)&b; (void)x; (void)y; \
    LE_BITS(s, a, b) } \
  PRIMITIVE v##t if_le_##t(v##t a, v##t b, v##t yes, v##t no) { SELECT(t, s) } \
  PRIMITIVE v##t min_##t(v##t a, v##t b) { return LOWER(t, s, a, b); } \
  PRIMITIVE v##t max_##t(v##t a, v##t b) { return HIGHER(t, s, a, b); }
#if VECTOR_BYTES == 64
#  define SELECT(t, s) return _mm512_mask_mov_p##s(no, le_##t(a, b), yes);
#else
#  define SELECT(t, s) bits_##t m = (bits_##t)ALL_ONES(a <= b); \
    return from_bits_##t((to_bits_##t(yes) & m) | (to_bits_##t(no) & ~m));
#endif
PRIMITIVES(d, d, double)
PRIMITIVES(f, s, float)

/* Lanes in all, and set among, a comparison of doubles. */
#define ALL_LANES ((1u << LANES_D) - 1)
#if VECTOR_BYTES > 16
#  define count_lanes __builtin_popcount
#else
#  define count_lanes(m) (((m) & 1) + ((m) >> 1))
#endif

/* The lanes with low < a <= high. */
PRIMITIVE unsigned between_d(vd low, vd a, vd high) {
#if VECTOR_BYTES == 64
  return _mm512_mask_cmp_pd_mask(le_d(a, high), low, a, _CMP_LT_OQ);
#elif defined(NEON)
  return MASK_d((a <= high) & (low < a));
#else
  return le_d(a, high) & ~le_d(a, low);
#endif
}

#if VECTOR_BYTES == 64
#  define sum_lanes _mm512_reduce_add_pd
#  define sum_lanes_f _mm512_reduce_add_ps
#elif defined(NEON)
#  define sum_lanes vaddvq_f64
#  define sum_lanes_f vaddvq_f32
#else
#  define SUM_LANES(real, n) \
    real sum = 0; for (int i = 0; i < n; i++) sum += ((real *)&a)[i]; return sum;
#  if VECTOR_BYTES == 32
PRIMITIVE double sum_lanes(vd a) {
  __m128d sum = _mm256_castpd256_pd128(a) + _mm256_extractf128_pd(a, 1);
  return sum[0] + sum[1];
}
PRIMITIVE float sum_lanes_f(vf a) {
  __m128 sum = _mm256_castps256_ps128(a) + _mm256_extractf128_ps(a, 1);
  sum += _mm_movehl_ps(sum, sum);
  return sum[0] + sum[1];
}
#  else
PRIMITIVE double sum_lanes(vd a) { SUM_LANES(double, LANES_D) }
PRIMITIVE float sum_lanes_f(vf a) { SUM_LANES(float, LANES_F) }
#  endif
#endif

/* The chosen lanes, and zeros in the others. */
PRIMITIVE vd keep_lanes(unsigned chosen, vd a) {
#if VECTOR_BYTES == 64
  return _mm512_maskz_mov_pd(chosen, a);
#else
  static const int64_t bits[] = {1, 2, 4, 8};
  bits_d lanes;
  memcpy(&lanes, bits, sizeof lanes);
  return from_bits_d(to_bits_d(a) & ALL_ONES((lanes & (int64_t)chosen) == lanes));
#endif
}

/* The chosen lanes side by side. The lanes after them hold any of the values. */
PRIMITIVE vd pack_lanes(unsigned chosen, vd a) {
#if VECTOR_BYTES == 64
  return _mm512_mask_compress_pd(a, chosen, a);
#elif VECTOR_BYTES == 32
  /* For each choice, the halves of lanes to take, a hexadecimal digit each. */
  static const int32_t orders[] = {
      0x10101010, 0x10101010, 0x10101032, 0x10103210, 0x10101054, 0x10105410, 0x10105432, 0x10543210,
      0x10101076, 0x10107610, 0x10107632, 0x10763210, 0x10107654, 0x10765410, 0x10765432, 0x76543210};
  __m256i digits = _mm256_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28);
  __m256i order = _mm256_srlv_epi32(_mm256_set1_epi32(orders[chosen]), digits);
  return (vd)_mm256_permutevar8x32_ps((__m256)a, order);
#elif defined(NEON)
  /* The bytes to take if the first lane is not chosen, and if it is. */
  static const uint64x2_t orders[] = {{0x0f0e0d0c0b0a0908, 0x0f0e0d0c0b0a0908},
                                      {0x0706050403020100, 0x0f0e0d0c0b0a0908}};
  return (vd)vqtbl1q_u8((uint8x16_t)a, (uint8x16_t)orders[chosen & 1]);
#else
  ((double *)&a)[0] = ((double *)&a)[~chosen & (LANES_D - 1)];
  return a;
#endif
}

/* Write the chosen lanes side by side, and nothing beyond them. */
PRIMITIVE void compress(double *out, unsigned chosen, vd a) {
  a = pack_lanes(chosen, a);
#if VECTOR_BYTES == 64
  _mm512_mask_storeu_pd(out, (1u << count_lanes(chosen)) - 1, a);
#elif VECTOR_BYTES == 32
  __m256i count = _mm256_set1_epi64x(count_lanes(chosen));
  _mm256_maskstore_pd(out, _mm256_cmpgt_epi64(count, _mm256_setr_epi64x(0, 1, 2, 3)), a);
#else
  /* The other lanes go to a spare place: a branch would be mispredicted, and a loop calls memcpy. */
  double spare[LANES_D], *places[] = {spare, out};
  for (int i = 0; i < LANES_D; i++) places[i < (int)count_lanes(chosen)][i] = ((double *)&a)[i];
#endif
}

PRIMITIVE void store_as_floats(float *out, vd a) {
#if VECTOR_BYTES == 64
  _mm256_storeu_ps(out, _mm512_cvtpd_ps(a));
#elif defined(NEON)
  vst1_f32(out, vcvt_f32_f64(a));
#else
  for (int i = 0; i < LANES_D; i++) out[i] = (float)((double *)&a)[i];
#endif
}

/* As pack_lanes, for floats. */
PRIMITIVE vf pack_lanes_f(unsigned chosen, vf a) {
#if VECTOR_BYTES == 64
  return _mm512_mask_compress_ps(a, chosen, a);
#elif VECTOR_BYTES == 32
  /* For each choice among four lanes, those to take, a hexadecimal digit each. */
  static const uint32_t orders[] = {0, 0,    1,    0x10,  2,    0x20,  0x21,  0x210,
                                    3, 0x30, 0x31, 0x310, 0x32, 0x320, 0x321, 0x3210};
  unsigned low = chosen & 15, high = (orders[chosen >> 4] + 0x4444) << 4 * count_lanes(low);
  __m256i digits = _mm256_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28);
  __m256i order = _mm256_srlv_epi32(_mm256_set1_epi32(orders[low] | high), digits);
  return _mm256_permutevar8x32_ps(a, order);
#else
  float from[LANES_F], to[LANES_F];
  memcpy(from, &a, sizeof a);
  memcpy(to, &a, sizeof a);
  for (int i = 0, n = 0; i < LANES_F; n += chosen >> i++ & 1) to[n] = from[i];
  memcpy(&a, to, sizeof a);
  return a;
#endif
}

/* Write LANES_F consecutive numbers. */
PRIMITIVE void count_from(uint32_t *out, uint32_t first) {
  static const uint32_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  *(bits_f *)out = *(const bits_f *)numbers + first;
}

PRIMITIVE vd load_floats(const float *at) {
#if VECTOR_BYTES == 64
  return _mm512_cvtps_pd(_mm256_loadu_ps(at));
#elif VECTOR_BYTES == 32
  return _mm256_cvtps_pd(_mm_loadu_ps(at));
#else
  vd a;
  for (int i = 0; i < LANES_D; i++) ((double *)&a)[i] = at[i];
  return a;
#endif
}

/* Replace each of n <= 4 vectors x <= 0 by 2^x, as a whole power times a polynomial in the rest.
 * The floor keeps the result and its square normal, because subnormals are slow. Each stage is
 * written for all the vectors in turn, as one alone is too long a chain for a core to overlap. */
#define EACH for (int j = 0; j < n; j++)
PRIMITIVE void exp2_f(vf *x, int n) {
  static const float c[] = {1.326472638e-3f, 9.671512060e-3f, 5.550733581e-2f, 2.402224243e-1f,
                            6.931470037e-1f, 1.0f};
  vf rounded[4], p[4];
  EACH x[j] = max_f(x[j], splat_f(-62));
  EACH rounded[j] = x[j] + 12582912.0f;
  EACH x[j] -= rounded[j] - 12582912.0f, p[j] = splat_f(c[0]);
  for (int i = 1; i < 6; i++) EACH p[j] = fma_f(p[j], x[j], splat_f(c[i]));
  EACH x[j] = from_bits_f(to_bits_f(p[j]) + (to_bits_f(rounded[j]) << 23));
}

/* To the last digits or, if rough, to 2e-7. */
PRIMITIVE void exp2_d(vd *x, int n, int rough) {
  static const double c[] = {1. / 479001600, 1. / 39916800, 1. / 3628800, 1. / 362880, 1. / 40320,
                             1. / 5040, 1. / 720, 1. / 120, 1. / 24, 1. / 6, 1. / 2, 1, 1};
  vd rounded[4], p[4];
  EACH x[j] = max_d(x[j], splat_d(-500));
  EACH rounded[j] = x[j] + 6755399441055744.0;
  EACH x[j] = (x[j] - (rounded[j] - 6755399441055744.0)) * 0.6931471805599453;
  EACH p[j] = splat_d(c[rough ? 6 : 0]);
  if (!rough) for (int i = 1; i < 7; i++) EACH p[j] = fma_d(p[j], x[j], splat_d(c[i]));
  for (int i = 7; i < 13; i++) EACH p[j] = fma_d(p[j], x[j], splat_d(c[i]));
  EACH x[j] = from_bits_d(to_bits_d(p[j]) + ((to_bits_d(rounded[j]) & 0xfff) << 52));
}
#undef EACH

#endif
