/* 64-bit Arm, with and without the dot-product extension. */
#include <arm_neon.h>

#define VECTOR_BYTES 16
#define PANEL_VECTORS 4
#define ROW_CODE_OFFSET 0
#define ROW_CODE_LIMIT 127
#define SUMS_IN_HALVES 0

static inline float float_of_half(uint16_t bits) {
    __fp16 half;
    memcpy(&half, &bits, sizeof bits);
    return half;
}

#include "simd_lanes.h"
#include "simd_narrow.h"

#define min_f32 vminnmq_f32
#define min_f64 vminnmq_f64
#define max_f32 vmaxnmq_f32
#define max_f64 vmaxnmq_f64
#define sqrt_f32 vsqrtq_f32
#define sqrt_f64 vsqrtq_f64
#define round_f32 vcvtnq_s32_f32
#define fma_f32(a, b, c) vfmaq_f32(c, a, b)
#define fma_f64(a, b, c) vfmaq_f64(c, a, b)
#define product_error(a, b) vfmaq_f64(-(a) * (b), a, b)
#define widen_f32(from) vcvt_f64_f32(vld1_f32(from))
#define widen_sums(v) (v)
#define negate_sums(v) (-(v))

static inline unsigned at_most_f32(f32v a, f32v b) {
    return vaddvq_u32(vcleq_f32(a, b) & (uint32x4_t){1, 2, 4, 8});
}

static inline unsigned at_most_f64(f64v a, f64v b) {
    return (unsigned)vaddvq_u64(vcleq_f64(a, b) & (uint64x2_t){1, 2});
}

static inline i32v dot_bytes(i32v sums, i32v rows, i32v query) {
    int8x16_t a = (int8x16_t)rows, b = (int8x16_t)query;
#ifdef __ARM_FEATURE_DOTPROD
    return vdotq_s32(sums, a, b);
#else /* A pair of products, 2 * 127 * 127 at most, fits 16 bits. */
    return vpadalq_s16(sums, vpaddq_s16(vmull_s8(vget_low_s8(a), vget_low_s8(b)), vmull_high_s8(a, b)));
#endif
}

static inline i32v squared_byte_gaps(i32v a, i32v b) {
    uint8x16_t gaps = vabdq_u8((uint8x16_t)a, (uint8x16_t)b);
    uint16x8_t low = vmull_u8(vget_low_u8(gaps), vget_low_u8(gaps)), high = vmull_high_u8(gaps, gaps);
    return (i32v)vpaddq_u32(vpaddlq_u16(low), vpaddlq_u16(high));
}
