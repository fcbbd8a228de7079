/* Which instruction sets this processor and its operating system can run. */
#ifndef NEARWISE_CPU_H
#define NEARWISE_CPU_H

#if defined(__x86_64__) && defined(__GNUC__)
/* The builtin reads both CPUID and XGETBV. Every processor with AVX2 has F16C. */
#define cpu_has(feature) __builtin_cpu_supports(feature)
#else
#define cpu_has(feature) 0
#endif

#define cpu_runs_avx2() (cpu_has("avx2") && cpu_has("fma") && cpu_has("bmi2"))
#define cpu_runs_avx512()                                                                  \
    (cpu_runs_avx2() && cpu_has("avx512f") && cpu_has("avx512bw") && cpu_has("avx512dq") && \
     cpu_has("avx512vl") && cpu_has("avx512vnni"))

#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#define cpu_runs_dotprod() ((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0)
#elif defined(__aarch64__) && defined(__APPLE__)
#define cpu_runs_dotprod() 1
#else
#define cpu_runs_dotprod() 0
#endif

#endif
