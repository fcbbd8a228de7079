"""Vector operations for float32 and float64 alike, so that a kernel is written once for both.

Where no operand fixes the type, a ``vector*`` argument does; it is never read.
"""

from libc.stdint cimport int32_t
from libc.string cimport memcpy

from platform.simd cimport *


ctypedef fused vector:
    f32v
    f64v

ctypedef fused any_vector:
    f32v
    f64v
    i32v
    i64v


cdef inline int lanes(const vector* like) noexcept nogil:
    return F32_LANES if vector is f32v else F64_LANES


cdef inline vector splat(const vector* like, double value) noexcept nogil:
    if vector is f32v:
        return splat_f32(<float>value)
    else:
        return splat_f64(value)


cdef inline vector splat_element(const vector* values, Py_ssize_t i) noexcept nogil:
    """Scalar number ``i`` in every lane; ``values`` need only be aligned as scalars are."""
    if vector is f32v:
        return splat_f32((<const float*>values)[i])
    else:
        return splat_f64((<const double*>values)[i])


cdef inline void store(void* to, any_vector v) noexcept nogil:
    memcpy(to, &v, sizeof(v))


cdef inline vector smaller(vector a, vector b) noexcept nogil:
    if vector is f32v:
        return min_f32(a, b)
    else:
        return min_f64(a, b)


cdef inline vector larger(vector a, vector b) noexcept nogil:
    if vector is f32v:
        return max_f32(a, b)
    else:
        return max_f64(a, b)


cdef inline vector absolute(vector v) noexcept nogil:
    if vector is f32v:
        return f32_of_bits(bits_of_f32(v) & ~bits_of_f32(splat_f32(-0.0)))
    else:
        return f64_of_bits(bits_of_f64(v) & ~bits_of_f64(splat_f64(-0.0)))


cdef inline vector root(vector v) noexcept nogil:
    if vector is f32v:
        return sqrt_f32(v)
    else:
        return sqrt_f64(v)


cdef inline vector multiply_add(vector a, vector b, vector c) noexcept nogil:
    if vector is f32v:
        return fma_f32(a, b, c)
    else:
        return fma_f64(a, b, c)


cdef inline vector one_if_unequal(vector a, vector b) noexcept nogil:
    if vector is f32v:
        return f32_of_bits(unequal_f32(a, b) & bits_of_f32(splat_f32(1)))
    else:
        return f64_of_bits(unequal_f64(a, b) & bits_of_f64(splat_f64(1)))


cdef inline unsigned at_most(vector a, vector b) noexcept nogil:
    if vector is f32v:
        return at_most_f32(a, b)
    else:
        return at_most_f64(a, b)


cdef inline vector swap_lanes(vector v, int distance) noexcept nogil:
    """Lane i trades places with lane ``i ^ distance``."""
    if vector is f32v:
        return shuffle_f32(v, v, lane_numbers_i32() ^ distance)
    else:
        return shuffle_f64(v, v, lane_numbers_i64() ^ distance)


cdef inline vector interleave(vector a, vector b, bint upper) noexcept nogil:
    """The lower or upper half of a0 b0 a1 b1 ..."""
    cdef i32v narrow = lane_numbers_i32() + upper * F32_LANES
    cdef i64v wide = lane_numbers_i64() + upper * F64_LANES
    if vector is f32v:
        return shuffle_f32(a, b, (narrow >> 1) + (narrow & 1) * F32_LANES)
    else:
        return shuffle_f64(a, b, (wide >> 1) + (wide & 1) * F64_LANES)


cdef inline double first_lane(vector v) noexcept nogil:
    cdef float[F32_LANES] narrow
    cdef double[F64_LANES] wide
    if vector is f32v:
        store(narrow, v)
        return narrow[0]
    else:
        store(wide, v)
        return wide[0]


cdef inline double lane_sum(vector v) noexcept nogil:
    cdef int level
    for level in range(4):
        if 1 << level < lanes(&v):
            v = v + swap_lanes(v, 1 << level)
    return first_lane(v)


cdef inline int32_t integer_lane_sum(i32v v) noexcept nogil:
    cdef int32_t[F32_LANES] values
    cdef int level
    for level in range(4):
        if 1 << level < F32_LANES:
            v = v + bits_of_f32(swap_lanes(f32_of_bits(v), 1 << level))
    store(values, v)
    return values[0]


cdef inline double lane_max(vector v) noexcept nogil:
    cdef int level
    for level in range(4):
        if 1 << level < lanes(&v):
            v = larger(v, swap_lanes(v, 1 << level))
    return first_lane(v)


cdef inline double lane_min(vector v) noexcept nogil:
    cdef int level
    for level in range(4):
        if 1 << level < lanes(&v):
            v = smaller(v, swap_lanes(v, 1 << level))
    return first_lane(v)


cdef inline f32v coarse_values(const f64v* values, int v) noexcept nogil:
    """Vector ``v`` of float32 stand-ins, in the same order, for values that are not negative: their upper halves."""
    if F32_LANES == 1:
        return load_f32(<const float*>(values + v) + 1)
    return shuffle_f32(load_f32(values + 2 * v), load_f32(values + 2 * v + 1), lane_numbers_i32() * 2 + 1)


cdef inline always_inlined transpose(vector* square) noexcept nogil:
    """Transpose as many vectors as one has lanes, by log2(lanes) perfect shuffles."""
    cdef vector[F32_LANES] shuffled
    cdef int level, i, size = lanes(square)
    for level in range(4):
        if 1 << level < size:
            for i in range(size):
                shuffled[i] = interleave(square[i >> 1], square[(i + size) >> 1], i & 1)
            for i in range(size):
                square[i] = shuffled[i]


cdef inline vector load_vector(const vector* unaligned) noexcept nogil:
    if vector is f32v:
        return load_f32(unaligned)
    else:
        return load_f64(unaligned)


cdef inline any_vector* kept_in_memory(any_vector* array) noexcept nogil:
    """The same array, hidden from the optimiser so that it takes no registers from a hot loop."""
    return <any_vector*>opaque(array)


cdef inline unsigned unequal_lanes(i32v a, i32v b) noexcept nogil:
    """For integers that are not negative."""
    return at_most_f32(splat_f32(1), f32_of_i32(a ^ b))


cdef inline Py_ssize_t append_slots(int32_t* slots, Py_ssize_t count, Py_ssize_t first, unsigned mask) noexcept nogil:
    """List the lanes in the mask, counted from ``first``, and return the new count. Writes a whole vector."""
    store(slots + count, compress(lane_numbers_i32() + <int32_t>first, mask))
    return count + count_bits(mask)


cdef inline unsigned lanes_before(Py_ssize_t count) noexcept nogil:
    return (1u << min(count, <Py_ssize_t>F32_LANES)) - 1
