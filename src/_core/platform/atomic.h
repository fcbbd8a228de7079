/* Counters and flags shared by threads, and a clock. Locks order everything else. */
#ifndef NEARWISE_ATOMIC_H
#define NEARWISE_ATOMIC_H

#include <stdint.h>
#include <time.h>

#ifdef _MSC_VER
#include <intrin.h>
#define shared_add(counter, n) _InterlockedExchangeAdd64(counter, n)
#define shared_read(counter) (*(volatile int64_t *)(counter))
#else
#define shared_add(counter, n) __atomic_fetch_add(counter, n, __ATOMIC_RELAXED)
#define shared_read(counter) __atomic_load_n(counter, __ATOMIC_RELAXED)
#endif

#if defined(__x86_64__) && defined(__GNUC__)
#define relax_cpu() __builtin_ia32_pause()
#else
#define relax_cpu() ((void)0)
#endif

static inline double clock_seconds(void) {
    struct timespec now;
#ifdef _WIN32
    timespec_get(&now, TIME_UTC);
#else
    clock_gettime(CLOCK_MONOTONIC, &now);
#endif
    return now.tv_sec + 1e-9 * now.tv_nsec;
}

#endif
