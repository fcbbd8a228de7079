"""Products to twice float64's precision, for matrix entries in which nearly everything cancels."""

from libc.math cimport fma, sqrt

from kernels.exact cimport cosine_distance
from kernels.metric cimport two_to
from kernels.vectors cimport first_lane, swap_lanes
from platform.simd cimport F64_LANES, f64v, load_f64, product_error, splat_f64


cdef struct Precise:
    double high
    double low


cdef inline f64v sum_error(f64v a, f64v b) noexcept nogil:
    """Exactly what rounding takes from a + b (Knuth's two-sum)."""
    cdef f64v b_part = (a + b) - a
    return (a - ((a + b) - b_part)) + (b - b_part)


cdef inline Precise precise_product(const double* x, const double* y, Py_ssize_t count) noexcept nogil:
    """Both rows are padded with zeros to whole vectors."""
    cdef f64v a, b, high = splat_f64(0), low = splat_f64(0)
    cdef Py_ssize_t j
    cdef int level
    for j from 0 <= j < count by F64_LANES:
        a, b = load_f64(x + j), load_f64(y + j)
        low = low + (product_error(a, b) + sum_error(high, a * b))
        high = high + a * b
    for level in range(3):
        if 1 << level < F64_LANES:
            a = swap_lanes(high, 1 << level)
            low = low + swap_lanes(low, 1 << level) + sum_error(high, a)
            high = high + a
    return Precise(first_lane(<f64v>(high + low)), first_lane(sum_error(high, low)))


cdef inline double precise_cosine_distance(const double* x, const double* y, Py_ssize_t count) noexcept nogil:
    """1 - cos = sin^2 / (1 + cos), with |x|^2 |y|^2 sin^2 = |x|^2 |y|^2 - (x.y)^2 taken precisely."""
    cdef Precise xx = precise_product(x, x, count), yy = precise_product(y, y, count), xy = precise_product(x, y, count)
    cdef double norms = xx.high * yy.high, square = xy.high * xy.high, area
    if xy.high <= 0:
        return cosine_distance(xy.high, norms)
    area = (norms - square) + (fma(xx.high, yy.high, -norms) - fma(xy.high, xy.high, -square))
    area += xx.high * yy.low + xx.low * yy.high - 2 * xy.high * xy.low
    if area <= norms * two_to(-96):  # what rounding may leave of parallel rows'
        return 0
    return area / (norms + sqrt(norms) * xy.high)
