"""Sums over a pair of rows in float64, in one order on every processor.

Column j of each whole group of eight joins partial sum j % 8. The partial sums are added as
((0 + 1) + (2 + 3)) + ((4 + 5) + (6 + 7)), and the remaining columns then follow one by one.
Nothing is fused, so vectors of any width round alike.
"""

from libc.math cimport fabs, floor, pow
from libc.stdint cimport int32_t, int64_t, uint8_t

from kernels.metric cimport GREATEST_PLAIN_POWER, two_to
from kernels.reading cimport fast_element, value_at, vector_at
from kernels.terms cimport OwnSquares, Term, Values, combine, exact_term
from kernels.vectors cimport first_lane, integer_lane_sum, store, swap_lanes
from platform.simd cimport *


cdef enum:
    PARTIAL_SUMS = 8
    PARTIAL_VECTORS = PARTIAL_SUMS // F64_LANES
    VECTOR_BYTES = 4 * F32_LANES
    WIDEST_BYTE_ROW = 32768  # 255^2 times this fits int32


cdef inline double fold(
    const Term* term, const double* a, const fast_element* b, Py_ssize_t count
) noexcept nogil:
    cdef f64v[PARTIAL_VECTORS] partial
    cdef f64v total = splat_f64(0)
    cdef Py_ssize_t j = 0
    cdef int i, level, span
    if count >= PARTIAL_SUMS:
        for i in range(PARTIAL_VECTORS):
            partial[i] = total
        while j + PARTIAL_SUMS <= count:
            for i in range(PARTIAL_VECTORS):
                partial[i] = combine(term, partial[i], exact_term(term, load_f64(a + j), vector_at(b + j)))
                j += F64_LANES
        for level in range(3):
            span = (1 << level) // F64_LANES
            for i in range(PARTIAL_VECTORS):
                if span == 0:
                    partial[i] = combine(term, partial[i], swap_lanes(partial[i], 1 << level))
                elif i % (2 * span) == 0:
                    partial[i] = combine(term, partial[i], partial[i + span])
        total = partial[0]
    while j < count:
        total = combine(term, total, exact_term(term, splat_f64(a[j]), splat_f64(value_at(b + j))))
        j += 1
    return first_lane(total)


cdef inline always_inlined fold_together(
    const Term* term, const fast_element* dtype, const double* a, const void** rows, Py_ssize_t count, double* totals
) noexcept nogil:
    """``fold`` for F64_LANES rows. Their waits overlap, and one tree of additions serves them all."""
    cdef f64v[PARTIAL_SUMS] partial
    cdef double[F64_LANES] column
    cdef i64v evens = lane_numbers_i64() * 2
    cdef f64v query
    cdef Py_ssize_t j = 0
    cdef int i, r, level
    for i in range(PARTIAL_SUMS):
        partial[i] = splat_f64(0)
    if count >= PARTIAL_SUMS:
        while j + PARTIAL_SUMS <= count:
            for i in range(PARTIAL_VECTORS):
                query = load_f64(a + j)
                for r in range(F64_LANES):
                    partial[r * PARTIAL_VECTORS + i] = combine(
                        term, partial[r * PARTIAL_VECTORS + i],
                        exact_term(term, query, vector_at(<const fast_element*>rows[r] + j)),
                    )
                j += F64_LANES
        for level in range(1, 4):
            for i in range(PARTIAL_SUMS >> level):
                partial[i] = combine(
                    term, shuffle_f64(partial[2 * i], partial[2 * i + 1], evens),
                    shuffle_f64(partial[2 * i], partial[2 * i + 1], evens + 1),
                )
    while j < count:
        for r in range(F64_LANES):
            column[r] = value_at(<const fast_element*>rows[r] + j)
        partial[0] = combine(term, partial[0], exact_term(term, splat_f64(a[j]), load_f64(column)))
        j += 1
    store(totals, partial[0])


cdef inline double sum_of_squares(const double* values, Py_ssize_t count) noexcept nogil:
    return fold(<OwnSquares*>NULL, values, values, count)


cdef inline int32_t byte_squares(const uint8_t* a, const uint8_t* b, Py_ssize_t count) noexcept nogil:
    """What ``fold`` gives for Squares, since integers this small never round. Rows fill a vector at least."""
    cdef i32v is_new, totals = splat_i32(0)
    cdef Py_ssize_t j = 0, last = count - VECTOR_BYTES
    while j < last:
        totals = totals + squared_byte_gaps(load_i32(a + j), load_i32(b + j))
        j += VECTOR_BYTES
    is_new = last_bytes_set(count - j)  # the last vector may overlap the one before
    totals = totals + squared_byte_gaps(load_i32(a + last) & is_new, load_i32(b + last) & is_new)
    return integer_lane_sum(totals)


cdef inline double sum_of_powers(double* values, Py_ssize_t count, double p) noexcept nogil:
    """Overwrites the values. Small whole powers are products, and need no maths library."""
    cdef f64v base, power
    cdef Py_ssize_t j
    cdef int _factor
    if p == floor(p) and p <= GREATEST_PLAIN_POWER:
        for j from 0 <= j < count by F64_LANES:
            power = base = load_f64(values + j)
            for _factor in range(1, <int>p):
                power = power * base
            store(values + j, power)
    else:
        for j in range(count):
            values[j] = pow(values[j], p)
    return fold(<Values*>NULL, values, values, count)


cdef inline bint has_tiny_values(const double* values, Py_ssize_t count) noexcept nogil:
    """Other values differ by 0 or by at least 2^-443, whose square is an ordinary sum (see metric.pxd)."""
    cdef int64_t found = 0
    cdef Py_ssize_t j
    for j in range(count):
        found |= (values[j] != 0) & (fabs(values[j]) < two_to(-390))
    return found
