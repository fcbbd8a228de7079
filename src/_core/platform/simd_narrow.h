/* Lane-by-lane forms that serve both 16-byte instruction sets, SSE2 and NEON. */

static inline f64v widen_u8(const uint8_t *from) { return (f64v){from[0], from[1]}; }

static inline f64v widen_f16(const uint16_t *from) {
    return (f64v){float_of_half(from[0]), float_of_half(from[1])};
}

static inline void store_bytes(void *to, i32v v) {
    for (int i = 0; i < F32_LANES; i++) ((uint8_t *)to)[i] = (uint8_t)v[i];
}

static inline i32v compress(i32v v, unsigned mask) {
    static const uint8_t set_lanes[16][3] = {
        {0}, {0}, {1}, {0, 1}, {2}, {0, 2}, {1, 2}, {0, 1, 2},
        {3}, {0, 3}, {1, 3}, {0, 1, 3}, {2, 3}, {0, 2, 3}, {1, 2, 3}, {0, 1, 2}};
    return (i32v){v[set_lanes[mask][0]], v[set_lanes[mask][1]], v[set_lanes[mask][2]], v[3]};
}
