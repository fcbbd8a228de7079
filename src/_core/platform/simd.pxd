"""The vector operations of simd.h.

Cython is told that each vector type is its scalar, so it emits ``+ - *`` unchanged and the C
compiler applies them lane by lane. Dereference a vector pointer only where it is aligned.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t


cdef extern from "platform/simd.h" nogil:
    ctypedef float f32v
    ctypedef double f64v
    ctypedef int32_t i32v
    ctypedef int64_t i64v

    # Return types that are `void` and say where a function's code must go.
    ctypedef void always_inlined
    ctypedef void never_inlined

    enum:
        F32_LANES
        F64_LANES
        PANEL_VECTORS  # a tile's width: as many vectors as the register file allows
        ROW_CODE_LIMIT  # a row's codes lie within plus and minus this...
        ROW_CODE_OFFSET  # ...and are stored with this added
        SUMS_IN_HALVES  # whether dot_bytes keeps two wrapping 16-bit sums in each lane
        CODE_RUN  # the most words that dot_bytes may sum before widen_sums

    f32v load_f32(const void*)
    f64v load_f64(const void*)
    i32v load_i32(const void*)
    i64v load_i64(const void*)
    f32v splat_f32(float)
    f64v splat_f64(double)
    i32v splat_i32(int32_t)
    i64v splat_i64(int64_t)
    i32v lane_numbers_i32()
    i64v lane_numbers_i64()
    i32v last_bytes_set(int count)
    void prefetch(const void*)
    void* opaque(void*)  # its argument, though the optimiser cannot tell

    # The same bits under another type.
    i32v bits_of_f32(f32v)
    i64v bits_of_f64(f64v)
    f32v f32_of_bits(i32v)
    f64v f64_of_bits(i64v)

    # Conversions. The widening loads and store_narrowed move F64_LANES values.
    float float_of_half(uint16_t)
    f64v widen_u8(const uint8_t*)
    f64v widen_f16(const uint16_t*)
    f64v widen_f32(const float*)
    i64v widen_i32(const int32_t*)
    void store_narrowed(float*, f64v)
    void store_first(void*, f64v, Py_ssize_t count)  # no more lanes than that, which is at least 1
    void store_bytes(void*, i32v)  # the low byte of each lane
    f32v f32_of_i32(i32v)
    i32v round_f32(f32v)
    i32v truncate_f32(f32v)

    # Minimum and maximum return the second operand if the first is a quiet NaN.
    f32v min_f32(f32v, f32v)
    f64v min_f64(f64v, f64v)
    f32v max_f32(f32v, f32v)
    f64v max_f64(f64v, f64v)
    f32v sqrt_f32(f32v)
    f64v sqrt_f64(f64v)

    # a * b + c, rounded once or twice: never for the exact distance.
    f32v fma_f32(f32v a, f32v b, f32v c)
    f64v fma_f64(f64v a, f64v b, f64v c)
    f64v product_error(f64v a, f64v b)  # exactly what rounding takes from a * b

    # Comparisons: -1 in each lane where it holds...
    i32v unequal_f32 "is_unequal"(f32v, f32v)
    i64v unequal_f64 "is_unequal"(f64v, f64v)
    i32v count_if_less(i32v counts, f32v a, f32v b)
    i64v pick_by_less(i64v a, i64v b, i64v if_less, i64v otherwise)
    i32v pick_by_at_most(f32v a, f32v b, i32v if_at_most, i32v otherwise)  # neither is NaN
    f32v min_if_above(f32v a, f32v b, f32v least)  # the lesser of a and least where a > b, else least
    # ...or a bit for each.
    unsigned at_most_f32(f32v, f32v)
    unsigned at_most_f64(f64v, f64v)
    int count_bits(unsigned mask)  # of one vector
    int count_wide_bits(unsigned long long mask)
    int lowest_bit(unsigned long long mask)  # the number of the lowest one that is set
    unsigned equal_lanes(i64v, i64v)
    unsigned less_lanes(i64v, i64v)
    int highest_bit(unsigned long long mask)
    i32v compress(i32v, unsigned mask)  # the lanes whose bit is set come first
    i64v compress_i64(i64v, unsigned mask)

    # Lane i of the result is lane source[i] of a followed by b.
    f32v shuffle_f32 "shuffle"(f32v a, f32v b, i32v source)
    i64v shuffle_i64 "shuffle"(i64v a, i64v b, i64v source)
    f64v shuffle_f64 "shuffle"(f64v a, f64v b, i64v source)

    # Each lane gains the four products of its stored row codes with its signed query codes.
    i32v dot_bytes(i32v sums, i32v rows, i32v query)
    i32v squared_byte_gaps(i32v a, i32v b)  # each lane sums (a - b)^2 over its four unsigned bytes
    i32v negate_sums(i32v sums)
    i32v widen_sums(i32v sums)  # dot_bytes' sums as plain 32-bit integers
