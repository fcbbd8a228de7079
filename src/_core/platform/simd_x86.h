/* SSE2, AVX2 with FMA and F16C, and AVX-512 with VNNI. */
#include <immintrin.h>

#if defined(__AVX512VNNI__)
#define VECTOR_BYTES 64
#define PANEL_VECTORS 4
#define X86(name) _mm512_##name
#elif defined(__AVX2__)
#define VECTOR_BYTES 32
#define PANEL_VECTORS 2
#define X86(name) _mm256_##name
#else
#define VECTOR_BYTES 16
#define PANEL_VECTORS 2
#define X86(name) _mm_##name
#endif

#include "simd_lanes.h"

#define min_f32 X86(min_ps)
#define min_f64 X86(min_pd)
#define max_f32 X86(max_ps)
#define max_f64 X86(max_pd)
#define sqrt_f32 X86(sqrt_ps)
#define sqrt_f64 X86(sqrt_pd)
#define round_f32(v) ((i32v)X86(cvtps_epi32)(v))

static inline i32v squared_byte_gaps(i32v a, i32v b) {
    typedef long long bytes __attribute__((vector_size(VECTOR_BYTES)));
    bytes gaps = X86(subs_epu8)((bytes)a, (bytes)b) | X86(subs_epu8)((bytes)b, (bytes)a);
    bytes even = gaps & 0x00ff00ff00ff00ff, odd = X86(srli_epi16)(gaps, 8);
    return (i32v)X86(madd_epi16)(even, even) + (i32v)X86(madd_epi16)(odd, odd);
}

#if VECTOR_BYTES > 16
#define fma_f32 X86(fmadd_ps)
#define fma_f64 X86(fmadd_pd)
#define product_error(a, b) X86(fmsub_pd)(a, b, (a) * (b))
#define float_of_half(bits) _cvtsh_ss(bits)
#define widen_i32(from) ((i64v)X86(cvtepi32_epi64)(load_half_integers((const void *)(from))))
#define widen_f32(from) X86(cvtps_pd)(load_half_vector(from))
#endif

#if VECTOR_BYTES == 64 /* ------------------------------------------------------------ AVX-512 */

#define ROW_CODE_OFFSET 128
#define ROW_CODE_LIMIT 127
#define SUMS_IN_HALVES 0

#define load_half_vector _mm256_loadu_ps
#define load_half_integers _mm256_loadu_si256
#define at_most_f32(a, b) ((unsigned)_mm512_cmp_ps_mask(a, b, _CMP_LE_OQ))
#define at_most_f64(a, b) ((unsigned)_mm512_cmp_pd_mask(a, b, _CMP_LE_OQ))
#define compress(v, mask) ((i32v)_mm512_mask_compress_epi32((__m512i)(v), mask, (__m512i)(v)))
#define count_if_less(counts, a, b) \
    ((i32v)_mm512_mask_add_epi32((__m512i)(counts), _mm512_cmplt_ps_mask(a, b), (__m512i)(counts), _mm512_set1_epi32(1)))
#define equal_lanes(a, b) ((unsigned)_mm512_cmpeq_epi64_mask((__m512i)(a), (__m512i)(b)))
#define less_lanes(a, b) ((unsigned)_mm512_cmplt_epi64_mask((__m512i)(a), (__m512i)(b)))
#define pick_by_less(a, b, yes, no) ((i64v)_mm512_mask_blend_epi64(less_lanes(a, b), (__m512i)(no), (__m512i)(yes)))
#define pick_by_at_most(a, b, yes, no) \
    ((i32v)_mm512_mask_blend_epi32(_mm512_cmp_ps_mask(a, b, _CMP_LE_OQ), (__m512i)(no), (__m512i)(yes)))
#define min_if_above(a, b, least) _mm512_mask_min_ps(least, _mm512_cmp_ps_mask(a, b, _CMP_GT_OQ), a, least)
#define compress_i64(v, mask) ((i64v)_mm512_mask_compress_epi64((__m512i)(v), mask, (__m512i)(v)))
#define store_first(to, v, count) _mm512_mask_storeu_pd(to, (count) < 8 ? (1 << (count)) - 1 : 255, v)
#define widen_u8(from) _mm512_cvtepi64_pd(_mm512_cvtepu8_epi64(_mm_loadu_si64(from)))
#define widen_f16(from) _mm512_cvtps_pd(_mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)(from))))
#define store_bytes(to, v) _mm_storeu_si128((__m128i *)(to), _mm512_cvtepi32_epi8((__m512i)(v)))

static inline i32v dot_bytes(i32v sums, i32v rows, i32v query) {
    return (i32v)_mm512_dpbusd_epi32((__m512i)sums, (__m512i)rows, (__m512i)query);
}

#elif VECTOR_BYTES == 32 /* ------------------------------------------------------------- AVX2 */

/* Seven bits, so that vpmaddubsw's pair of products, 2 * 127 * 127 at most, cannot saturate. */
#define ROW_CODE_OFFSET 64
#define ROW_CODE_LIMIT 63
#define SUMS_IN_HALVES 1

#define load_half_vector _mm_loadu_ps
#define load_half_integers _mm_loadu_si128
#define at_most_f32(a, b) ((unsigned)_mm256_movemask_ps(_mm256_cmp_ps(a, b, _CMP_LE_OQ)))
#define at_most_f64(a, b) ((unsigned)_mm256_movemask_pd(_mm256_cmp_pd(a, b, _CMP_LE_OQ)))
#define widen_u8(from) _mm256_cvtepi32_pd(_mm_cvtepu8_epi32(_mm_loadu_si32(from)))
#define widen_f16(from) _mm256_cvtps_pd(_mm_cvtph_ps(_mm_loadu_si64(from)))
#define widen_sums(v) ((i32v)_mm256_madd_epi16((__m256i)(v), _mm256_set1_epi16(1)))
#define negate_sums(v) ((i32v)_mm256_sub_epi16(_mm256_setzero_si256(), (__m256i)(v)))

static inline i32v dot_bytes(i32v sums, i32v rows, i32v query) {
    return (i32v)_mm256_add_epi16((__m256i)sums, _mm256_maddubs_epi16((__m256i)rows, (__m256i)query));
}

static inline void store_bytes(void *to, i32v v) {
    __m256i low = (__m256i)(v & 255);
    __m128i words = _mm_packs_epi32(_mm256_castsi256_si128(low), _mm256_extracti128_si256(low, 1));
    _mm_storeu_si64(to, _mm_packus_epi16(words, words));
}

/* For each mask, the numbers of its set lanes, a byte each. */
#define LANE(m, i) ((m) >> (i) & 1 ? (uint64_t)(i) << 8 * count_bits((m) & ((1 << (i)) - 1)) : 0)
#define SET_LANES(m) (LANE(m, 1) | LANE(m, 2) | LANE(m, 3) | LANE(m, 4) | LANE(m, 5) | LANE(m, 6) | LANE(m, 7))
#define MASKS_4(m) SET_LANES(m), SET_LANES(m + 1), SET_LANES(m + 2), SET_LANES(m + 3)
#define MASKS_16(m) MASKS_4(m), MASKS_4(m + 4), MASKS_4(m + 8), MASKS_4(m + 12)
#define MASKS_64(m) MASKS_16(m), MASKS_16(m + 16), MASKS_16(m + 32), MASKS_16(m + 48)

static inline i32v compress(i32v v, unsigned mask) {
    static const uint64_t lanes_in[256] = {MASKS_64(0), MASKS_64(64), MASKS_64(128), MASKS_64(192)};
    __m256i from = _mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)(lanes_in + mask)));
    return (i32v)_mm256_permutevar8x32_epi32((__m256i)v, from);
}

#define equal_lanes(a, b) ((unsigned)_mm256_movemask_pd((__m256d)((a) == (b))))
#define less_lanes(a, b) ((unsigned)_mm256_movemask_pd((__m256d)((a) < (b))))
#define pick_by_less(a, b, yes, no) ((i64v)_mm256_blendv_pd((__m256d)(no), (__m256d)(yes), (__m256d)((a) < (b))))

static inline i64v compress_i64(i64v v, unsigned mask) {
    static const uint8_t doubled[16] = {0, 3, 12, 15, 48, 51, 60, 63, 192, 195, 204, 207, 240, 243, 252, 255};
    return (i64v)compress((i32v)v, doubled[mask]);
}

#else /* -------------------------------------------------------------------------------- SSE2 */

#define ROW_CODE_OFFSET 128
#define ROW_CODE_LIMIT 127
#define SUMS_IN_HALVES 0

#include "simd_half.h"
#include "simd_narrow.h"

#undef count_bits /* A library call without POPCNT; masks have four bits here. */
#define count_bits(mask) (int)(0x4332322132212110 >> 4 * (mask) & 15)
#define fma_f32(a, b, c) ((a) * (b) + (c))
#define fma_f64(a, b, c) ((a) * (b) + (c))
#define at_most_f32(a, b) ((unsigned)_mm_movemask_ps(_mm_cmple_ps(a, b)))
#define at_most_f64(a, b) ((unsigned)_mm_movemask_pd(_mm_cmple_pd(a, b)))
#define widen_f32(from) _mm_cvtps_pd(_mm_castsi128_ps(_mm_loadu_si64(from)))

static inline f64v product_error(f64v a, f64v b) {
    return (f64v){fma(a[0], b[0], -a[0] * b[0]), fma(a[1], b[1], -a[1] * b[1])};
}

static inline i32v dot_bytes(i32v sums, i32v rows, i32v query) {
    __m128i even = _mm_madd_epi16((__m128i)(rows & 0xff00ff), _mm_srai_epi16(_mm_slli_epi16((__m128i)query, 8), 8));
    __m128i odd = _mm_madd_epi16(_mm_srli_epi16((__m128i)rows, 8), _mm_srai_epi16((__m128i)query, 8));
    return sums + (i32v)even + (i32v)odd;
}

#endif

#if !SUMS_IN_HALVES
#define widen_sums(v) (v)
#define negate_sums(v) (-(v))
#endif
