/* Products of bytes from registers alone, as fast as one core can issue them. test_roofline.py builds and times it. */
#include <platform/simd.h>

enum { CHAINS = 6 * PANEL_VECTORS };

/* Returns how many products it made. */
double multiply_bytes(int64_t rounds, int32_t *sink) {
    i32v sums[CHAINS], total = splat_i32(0), rows = splat_i32(*sink);
    for (int i = 0; i < CHAINS; i++) sums[i] = splat_i32(i);
    for (int64_t round = 0; round < rounds; round++) {
#pragma GCC unroll 32
        for (int i = 0; i < CHAINS; i++) {
            __asm__ volatile("" : "+v"(rows)); /* so that no product is shared */
            sums[i] = dot_bytes(sums[i], rows, rows);
        }
    }
    for (int i = 0; i < CHAINS; i++) total += sums[i];
    *sink = total[0];
    return (double)rounds * CHAINS * VECTOR_BYTES;
}
