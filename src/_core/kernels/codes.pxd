"""Rounding float32 rows to 8-bit codes, each row with a step of its own and a bound on its error."""

from libc.math cimport fabs, sqrt
from libc.stdint cimport int32_t

from kernels.metric cimport two_to
from kernels.vectors cimport absolute, lane_max, lane_sum, store, swap_lanes
from kernels.worker cimport PADDING, divide_up, padded
from platform.simd cimport *


cdef enum:
    CODE_PRODUCTS = 4  # see write_codes
    QUERY_CODE_LIMIT = 127
    # Rounding the 2 * CODE_RUN codes of a half adds under 3 to their norm, and 131 * 249 < 2^15. So by
    # Cauchy-Schwarz the half's true sum fits 16 bits, and wrapping on the way there does no harm.
    ROW_HALF_NORM = 128
    QUERY_HALF_NORM = 246

# A vector z is approximated by Z = step * codes.
cdef struct Code:
    double step
    double norm  # at least |Z|
    double error  # at least |z - Z|
    double skew  # at least z.(z - Z), which the choice of step makes nearly 0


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


cdef inline Code fit_step(double step, double cc, double cr, double rr, Py_ssize_t width) noexcept nogil:
    """Stretch the step until the error is at right angles to the vector.

    The vector is ``step * (c + r)`` for codes c, and these are the products of c and r. Each was
    summed to within ``rounding`` times the product of the two norms. And r is known only to within
    127 * 2^-23 a value, which with the rounding of the new step makes ``blur``.
    """
    cdef double rounding = (width + 16) * two_to(-23), blur = sqrt(width) * two_to(-15)
    cdef double stretch = (cr + rr) / (cc + cr) if cc > 0 else 0
    cdef double c = sqrt(cc) * (1 + rounding), r = sqrt(rr) * (1 + rounding), spread = r + fabs(stretch) * c
    cdef double error = sqrt(max(rr - 2 * stretch * cr + stretch * stretch * cc, 0.0) + rounding * spread * spread)
    cdef double skew = (rounding * spread + blur) * (c + r + blur) + blur * error if cc > 0 else (r + blur) ** 2
    return Code(step * (1 + stretch), step * (1 + stretch) * c, step * (error + blur), step * step * skew)


cdef inline float choose_step(const float* values, Py_ssize_t width, bint is_query) noexcept nogil:
    """Here and below, the width is padded."""
    cdef f32v in_step, greatest = splat_f32(0)
    cdef Py_ssize_t j
    cdef int i
    for j from 0 <= j < width by PADDING:
        in_step = absolute(load_f32(values + j))
        for i from F32_LANES <= i < PADDING by F32_LANES:
            in_step = max_f32(absolute(load_f32(values + j + i)), in_step)
        greatest = max_f32(in_step, greatest)
    cdef float step = <float>max(
        lane_max(greatest) * (1.0 / (QUERY_CODE_LIMIT if is_query else ROW_CODE_LIMIT)), two_to(-60)
    )
    if SUMS_IN_HALVES:
        return max(step, <float>(greatest_half_norm(values, width) / (QUERY_HALF_NORM if is_query else ROW_HALF_NORM)))
    return step


cdef inline always_inlined write_codes(
    const float* values, Py_ssize_t width, float step, bint is_query, void* out, f32v* products
) noexcept nogil:
    """The values are ``step * (c + r)`` for codes c. Lane by lane, the products are c.c, c.r, r.r and
    the values' own squares, whose waits overlap. Those that a caller ignores take no time.
    """
    cdef f32v value, c, r, scaled, per_step = splat_f32(1 / step)
    cdef f32v cc = splat_f32(0), cr = splat_f32(0), rr = splat_f32(0), own = splat_f32(0)
    cdef i32v codes
    cdef Py_ssize_t j
    for j from 0 <= j < width by F32_LANES:
        value = load_f32(values + j)
        scaled, own = value * per_step, fma_f32(value, value, own)
        codes = round_f32(scaled)
        c = f32_of_i32(codes)
        r = scaled - c
        cc, cr, rr = fma_f32(c, c, cc), fma_f32(c, r, cr), fma_f32(r, r, rr)
        store_bytes(<char*>out + j, codes + splat_i32(0 if is_query else ROW_CODE_OFFSET))
    products[0], products[1], products[2], products[3] = cc, cr, rr, own


cdef inline Code encode(const float* values, Py_ssize_t width, bint is_query, void* out) noexcept nogil:
    """Write a byte for each of the values, padding included."""
    cdef float step = choose_step(values, padded(width), is_query)
    cdef f32v[CODE_PRODUCTS] products
    write_codes(values, padded(width), step, is_query, out, products)
    return fit_step(step, lane_sum(products[0]), lane_sum(products[1]), lane_sum(products[2]), padded(width))


cdef inline void allow_for_drift(Code* code, double drift, double shortfall) noexcept nogil:
    """Make the bounds hold for any x within ``drift`` of z, whose squared norm exceeds z's by at most ``shortfall``.

    With d = x - z, x.(x - Z) = z.(z - Z) + d.(z - Z) + x.d, and 2 x.d = |x|^2 - |z|^2 + |d|^2.
    """
    code.skew += drift * code.error + 0.5 * (shortfall + drift * drift)
    code.error += drift


cdef inline void append_run_starts(int32_t* out, Py_ssize_t width) noexcept nogil:
    """After a query's words, write what ``code_tile`` starts each run from."""
    cdef Py_ssize_t start, j, words = code_words(width)
    cdef int32_t[F32_LANES] lane_values
    cdef i32v excess, offsets = splat_i32(<int32_t>(ROW_CODE_OFFSET * 0x01010101U))
    for start from 0 <= start < words by CODE_RUN:
        excess = splat_i32(0)
        for j in range(start, min(start + CODE_RUN, words)):
            excess = dot_bytes(excess, offsets, splat_i32(out[j]))
        store(lane_values, negate_sums(excess))
        out[words + start // CODE_RUN] = lane_values[0]
