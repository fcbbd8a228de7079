/* Vector types, and the operations on them that C's operators cannot spell.
 *
 * The compiler's flags choose the instruction set. Each simd_*.h supplies its widths and its
 * intrinsics; simd_lanes.h supplies what GCC and Clang can derive from the types alone.
 * simd.pxd documents every operation, and simd_one_lane.h shows them all in plain C.
 */
#ifndef NEARWISE_SIMD_H
#define NEARWISE_SIMD_H

#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if defined(NEARWISE_ONE_LANE) || !defined(__GNUC__)
#include "simd_one_lane.h"
#elif defined(__x86_64__)
#include "simd_x86.h"
#elif defined(__aarch64__)
#include "simd_neon.h"
#else
#include "simd_one_lane.h"
#endif

#ifndef count_if_less
#define count_if_less(counts, a, b) ((counts) - is_less(a, b))
#endif

#ifndef pick_by_at_most
#define pick_by_at_most(a, b, yes, no) (((yes) & ~is_less(b, a)) | ((no) & is_less(b, a)))
#define min_if_above(a, b, least) f32_of_bits(pick_by_at_most(a, b, bits_of_f32(least), bits_of_f32(min_f32(a, least))))
#endif

#define CODE_RUN (SUMS_IN_HALVES ? 16 : 8192)

static inline f32v load_f32(const void *from) { f32v v; memcpy(&v, from, sizeof v); return v; }
static inline f64v load_f64(const void *from) { f64v v; memcpy(&v, from, sizeof v); return v; }
static inline i32v load_i32(const void *from) { i32v v; memcpy(&v, from, sizeof v); return v; }
static inline i64v load_i64(const void *from) { i64v v; memcpy(&v, from, sizeof v); return v; }

static inline f32v splat_f32(float x) { f32v zero = {0}; return x - zero; }
static inline f64v splat_f64(double x) { f64v zero = {0}; return x - zero; }
static inline i32v splat_i32(int32_t x) { i32v zero = {0}; return x - zero; }
static inline i64v splat_i64(int64_t x) { i64v zero = {0}; return x - zero; }

static inline i32v last_bytes_set(int count) {
    static const int64_t clear_then_set[16] = {0, 0, 0, 0, 0, 0, 0, 0, -1, -1, -1, -1, -1, -1, -1, -1};
    return load_i32((const char *)(clear_then_set + 8) - sizeof(i32v) + count);
}

#ifndef store_first
static inline void store_first(void *to, f64v v, ptrdiff_t count) {
    for (int i = 0; i < F64_LANES; i++)
        if (i < count) memcpy((double *)to + i, (const double *)&v + i, sizeof(double));
}
#endif

static inline i32v bits_of_f32(f32v v) { return load_i32(&v); }
static inline i64v bits_of_f64(f64v v) { return load_i64(&v); }
static inline f32v f32_of_bits(i32v v) { return load_f32(&v); }
static inline f64v f64_of_bits(i64v v) { return load_f64(&v); }

#endif
