/* Which instruction sets this processor and its operating system can run, and how it rounds. */
#ifndef NEARWISE_CPU_H
#define NEARWISE_CPU_H

#include <stdint.h>

#if defined(__x86_64__) && defined(__GNUC__)
/* The builtin reads both CPUID and XGETBV. Every processor with AVX2 has F16C. */
#define cpu_has(feature) __builtin_cpu_supports(feature)
#else
#define cpu_has(feature) 0
#endif

#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#define cpu_has_dotprod() ((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0)
#elif defined(__aarch64__) && defined(__APPLE__)
#define cpu_has_dotprod() 1
#else
#define cpu_has_dotprod() 0
#endif

/* The levels that it runs, slowest first. setup.py has the flags of each. */
static inline const char *cpu_levels(void) {
    if (cpu_has_dotprod()) return "baseline dotprod";
    if (!(cpu_has("avx2") && cpu_has("fma") && cpu_has("bmi2"))) return "baseline";
    if (cpu_has("avx512f") && cpu_has("avx512bw") && cpu_has("avx512dq") && cpu_has("avx512vl") && cpu_has("avx512vnni"))
        return "baseline avx2 avx512";
    return "baseline avx2";
}

#ifdef __SANITIZE_ADDRESS__
#define CHECKS_ADDRESSES 1
#else
#define CHECKS_ADDRESSES 0
#endif

/* A library built with -ffast-math leaves threads flushing subnormal numbers to zero. These switch
 * the calling thread to IEEE arithmetic, and back. */
#if defined(__x86_64__) || defined(_M_X64)
#include <xmmintrin.h>
#define UNUSUAL_ARITHMETIC 0xe040u /* flush to zero, rounding mode, denormals are zero */
#define read_arithmetic() _mm_getcsr()
#define write_arithmetic(mode) _mm_setcsr((unsigned)(mode))
#elif defined(__aarch64__) && defined(__GNUC__)
#define UNUSUAL_ARITHMETIC 0x1c80000u /* flush to zero, for float16 too, and rounding mode */
static inline uint64_t read_arithmetic(void) { uint64_t mode; __asm__ volatile("mrs %0, fpcr" : "=r"(mode)); return mode; }
static inline void write_arithmetic(uint64_t mode) { __asm__ volatile("msr fpcr, %0" : : "r"(mode)); }
#else
#define UNUSUAL_ARITHMETIC 0u
#define read_arithmetic() 0u
#define write_arithmetic(mode) ((void)(mode))
#endif

static inline uint64_t begin_ieee_arithmetic(void) {
    uint64_t mode = read_arithmetic();
    if (mode & UNUSUAL_ARITHMETIC) write_arithmetic(mode & ~(uint64_t)UNUSUAL_ARITHMETIC);
    return mode;
}

static inline void end_ieee_arithmetic(uint64_t mode) {
    if (mode & UNUSUAL_ARITHMETIC) write_arithmetic(mode);
}

#endif
