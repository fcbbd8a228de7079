"""Rounding float32 rows to 8-bit codes, each row with a step of its own and a bound on its error."""

from libc.math cimport ldexp, sqrt
from libc.stdint cimport int32_t

from kernels.vectors cimport *
from kernels.worker cimport divide_up, padded
from platform.simd cimport *


cdef enum:
    QUERY_CODE_LIMIT = 127
    # Rounding the 2 * CODE_RUN codes of a half adds at most 4 to their norm, and 181^2 < 2^15. So by
    # Cauchy-Schwarz the half's true sum fits 16 bits, and wrapping on the way there does no harm.
    HALF_NORM_LIMIT = 176

# The vector z is approximated by step * codes.
cdef struct Code:
    double step
    double squared_norm  # of step * codes
    double error  # at least |z - step * codes|


cdef inline Py_ssize_t code_words(Py_ssize_t width) noexcept nogil:
    return divide_up(width, 4)


cdef inline double greatest_half_norm(const float* values, Py_ssize_t width) noexcept nogil:
    """Over each run of words, of the values that meet in the same half of a lane."""
    cdef f32v total, value, greatest = splat_f32(0)
    cdef Py_ssize_t start, j
    for start from 0 <= start < width by 4 * CODE_RUN:
        total = splat_f32(0)
        for j from start <= j < min(start + 4 * CODE_RUN, width) by F32_LANES:
            value = load_f32(values + j)
            total = fma_f32(value, value, total)
        total = total + swap_lanes(total, 1)
        greatest = max_f32(total + swap_lanes(total, 4), greatest)
    return sqrt(lane_max(greatest))


cdef inline Code encode(const float* values, Py_ssize_t width, int limit, int offset, void* out) noexcept nogil:
    """Write a byte for each of the values, padding included, within ``offset +- limit``."""
    cdef f32v scaled, rounded, greatest = splat_f32(0), errors = splat_f32(0), squares = splat_f32(0)
    cdef i32v codes
    cdef Py_ssize_t j
    cdef double squared_norm = 0
    cdef float step, per_step
    width = padded(width)
    for j from 0 <= j < width by F32_LANES:
        greatest = max_f32(absolute(load_f32(values + j)), greatest)
    step = <float>max(lane_max(greatest) * (1.0 / limit), ldexp(1, -60))
    if SUMS_IN_HALVES:
        step = max(step, <float>(greatest_half_norm(values, width) * (1.0 / HALF_NORM_LIMIT)))
    per_step = 1 / step
    for j from 0 <= j < width by F32_LANES:
        scaled = load_f32(values + j) * splat_f32(per_step)
        codes = round_f32(scaled)
        rounded = f32_of_i32(codes)
        errors = fma_f32(scaled - rounded, scaled - rounded, errors)
        squares = fma_f32(rounded, rounded, squares)
        store_bytes(<char*>out + j, codes + offset)
        if (j + F32_LANES) % 1024 == 0:  # 1024 squares of codes still sum exactly in float32
            squared_norm += lane_sum(squares)
            squares = splat_f32(0)
    squared_norm += lane_sum(squares)
    # `scaled` is within 127 * 2^-23 < 2^-16 of value / step, and `errors` rounds at most `width` times.
    return Code(
        step,
        squared_norm * step * step,
        step * (sqrt(lane_sum(errors) * (1 + ldexp(width, -22))) + sqrt(width) * ldexp(1, -16)),
    )


cdef inline Code encode_query(const float* values, Py_ssize_t width, int32_t* out) noexcept nogil:
    """Write the words, and after them what ``code_tile`` starts each run from."""
    cdef Code code = encode(values, width, QUERY_CODE_LIMIT, 0, out)
    cdef Py_ssize_t start, j, words = code_words(width)
    cdef int32_t[F32_LANES] lane_values
    cdef i32v excess, offsets = splat_i32(<int32_t>(ROW_CODE_OFFSET * 0x01010101U))
    for start from 0 <= start < words by CODE_RUN:
        excess = splat_i32(0)
        for j in range(start, min(start + CODE_RUN, words)):
            excess = dot_bytes(excess, offsets, splat_i32(out[j]))
        store(lane_values, negate_sums(excess))
        out[words + start // CODE_RUN] = lane_values[0]
    return code
