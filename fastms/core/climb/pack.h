/* As pack_lanes, for floats. */
#include "../base/simd.h"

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
