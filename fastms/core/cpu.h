/* Which wider instruction sets the processor and the operating system both support. */
#if defined(__GNUC__) && defined(__x86_64__)
#  define HAS(feature) (__builtin_cpu_init(), __builtin_cpu_supports(feature))
#else
#  define HAS(feature) 0
#endif
#define has_avx2() (HAS("avx2") && HAS("fma") && HAS("bmi2") && HAS("popcnt"))
#define has_avx512() \
  (has_avx2() && HAS("avx512f") && HAS("avx512dq") && HAS("avx512bw") && HAS("avx512vl"))
