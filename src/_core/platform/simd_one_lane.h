/* Plain C, for MSVC and for processors without a header of their own: right, but slow. */
#include "simd_half.h"

#define F32_LANES 1
#define F64_LANES 1
#define PANEL_VECTORS 2
#define ROW_CODE_OFFSET 128
#define ROW_CODE_LIMIT 127
#define SUMS_IN_HALVES 0

typedef float f32v;
typedef double f64v;
typedef int32_t i32v;
typedef int64_t i64v;

static inline float min_f32(float a, float b) { return a < b ? a : b; }
static inline float max_f32(float a, float b) { return a > b ? a : b; }
static inline double min_f64(double a, double b) { return a < b ? a : b; }
static inline double max_f64(double a, double b) { return a > b ? a : b; }

#define sqrt_f32 sqrtf
#define sqrt_f64 sqrt
#define fma_f32(a, b, c) ((a) * (b) + (c))
#define fma_f64(a, b, c) ((a) * (b) + (c))
#define product_error(a, b) fma(a, b, -(a) * (b))
#define round_f32(v) ((int32_t)lrintf(v))
#define truncate_f32(v) ((int32_t)(v))
#define f32_of_i32(v) ((float)(v))
#define is_less(a, b) (-((a) < (b)))
#define is_unequal(a, b) (-((a) != (b)))
#define at_most_f32(a, b) ((unsigned)((a) <= (b)))
#define at_most_f64(a, b) ((unsigned)((a) <= (b)))
#define count_bits(mask) (mask)
#define equal_lanes(a, b) ((unsigned)((a) == (b)))
#define less_lanes(a, b) ((unsigned)((a) < (b)))
#define pick_by_less(a, b, yes, no) ((a) < (b) ? (yes) : (no))
#define compress(v, mask) (v)
#define compress_i64(v, mask) (v)
#define widen_i32(from) ((int64_t)*(from))
#define shuffle(a, b, from) ((from) ? (b) : (a))
#define lane_numbers_i32() 0
#define lane_numbers_i64() 0
#define widen_u8(from) ((double)*(from))
#define widen_f16(from) ((double)float_of_half(*(from)))
#define widen_f32(from) ((double)*(from))
#define store_narrowed(to, v) (*(to) = (float)(v))
#define store_bytes(to, v) (*(uint8_t *)(to) = (uint8_t)(v))
#define widen_sums(v) (v)
#define negate_sums(v) (-(v))
#define always_inlined void
#define never_inlined void
#define prefetch(address) ((void)(address))
#define opaque(pointer) (pointer)

static inline int32_t dot_bytes(int32_t sums, int32_t rows, int32_t query) {
    for (int shift = 0; shift < 32; shift += 8) sums += (uint8_t)(rows >> shift) * (int8_t)(query >> shift);
    return sums;
}

static inline int32_t squared_byte_gaps(int32_t a, int32_t b) {
    int32_t total = 0;
    for (int shift = 0; shift < 32; shift += 8) {
        int32_t gap = (uint8_t)(a >> shift) - (uint8_t)(b >> shift);
        total += gap * gap;
    }
    return total;
}

static inline int lowest_bit(unsigned long long mask) {
    int bit = 0;
    while (!(mask >> bit & 1)) bit++;
    return bit;
}

static inline int count_wide_bits(unsigned long long mask) { return mask ? 1 + count_wide_bits(mask & (mask - 1)) : 0; }

static inline int highest_bit(unsigned long long mask) { return mask > 1 ? 1 + highest_bit(mask >> 1) : 0; }
