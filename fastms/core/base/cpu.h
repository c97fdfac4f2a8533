/* Which wider instruction sets the processor and the operating system both support.
 *
 * It asks the processor, because __builtin_cpu_supports needs a library that Windows does not link.
 */
#if (defined(__GNUC__) || defined(__clang__)) && defined(__x86_64__)
#  include <cpuid.h>
#  define ALL_OF(word, bits) (((word) & (bits)) == (bits))

/* Bits of XCR0: the registers that the operating system keeps when it switches threads. */
enum { YMM_STATE = 0x06, ZMM_STATE = 0xe6 };

/* AVX2 and its companions, with further features from leaf 7 of cpuid. */
static int supports(unsigned state, unsigned features) {
  unsigned a, b, c, d;
  __cpuid(1, a, b, c, d);
  if (!ALL_OF(c, bit_OSXSAVE | bit_AVX | bit_FMA | bit_POPCNT)) return 0;
  __asm__ volatile("xgetbv" : "=a"(a), "=d"(d) : "c"(0));
  return ALL_OF(a, state) && __get_cpuid_count(7, 0, &a, &b, &c, &d)
      && ALL_OF(b, bit_AVX2 | bit_BMI | bit_BMI2 | features);
}
#else
#  define supports(state, features) 0
#endif
#define has_avx2() supports(YMM_STATE, 0)
#define has_avx512() supports(ZMM_STATE, bit_AVX512F | bit_AVX512DQ | bit_AVX512BW | bit_AVX512VL)
