/* Lane-by-lane forms that serve both 16-byte instruction sets, SSE2 and NEON. */

static inline f64v widen_u8(const uint8_t *from) { return (f64v){from[0], from[1]}; }

static inline f64v widen_f16(const uint16_t *from) {
    return (f64v){float_of_half(from[0]), float_of_half(from[1])};
}

static inline void store_bytes(void *to, i32v v) {
    for (int i = 0; i < F32_LANES; i++) ((uint8_t *)to)[i] = (uint8_t)v[i];
}

static inline i32v compress(i32v v, unsigned mask) {
    static const uint8_t lanes_in[16][3] = {
        {0}, {0}, {1}, {0, 1}, {2}, {0, 2}, {1, 2}, {0, 1, 2},
        {3}, {0, 3}, {1, 3}, {0, 1, 3}, {2, 3}, {0, 2, 3}, {1, 2, 3}, {0, 1, 2}};
    return (i32v){v[lanes_in[mask][0]], v[lanes_in[mask][1]], v[lanes_in[mask][2]], v[3]};
}

static inline unsigned equal_lanes(i64v a, i64v b) { return (a[0] == b[0]) | (a[1] == b[1]) << 1; }

static inline unsigned less_lanes(i64v a, i64v b) { return (a[0] < b[0]) | (a[1] < b[1]) << 1; }

static inline i64v pick_by_less(i64v a, i64v b, i64v yes, i64v no) { return (yes & (a < b)) | (no & ~(a < b)); }

static inline i64v compress_i64(i64v v, unsigned mask) { return (i64v){mask & 1 ? v[0] : v[1], v[1]}; }

static inline i64v widen_i32(const int32_t *from) { return (i64v){from[0], from[1]}; }
