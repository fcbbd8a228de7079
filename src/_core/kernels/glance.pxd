"""A glance at float32 rows as they lie, in float32, which rules most out in a third of the exact distance's time.

Rounding moves the query by at most ``drift`` in any p-norm. So a row within the reach of the query is within their sum
of the rounded one. The rows are exact, so a float32 sum exceeds the true one by under ``rough_rounding`` of it, or by
what underflowed. It overflows only if the true one is beyond the cutoff.
"""

from libc.float cimport FLT_MAX
from libc.stdint cimport int32_t, int64_t

from kernels.exact cimport Listed, gather_rows, listed_in
from kernels.mapping cimport exact_rounding, reach_within
from kernels.matrix cimport FLOAT32, Matrix, has_dense_rows
from kernels.metric cimport CHEBYSHEV, EUCLIDEAN, MANHATTAN, SQEUCLIDEAN, UNMAPPED, Metric, two_to
from kernels.sums cimport fold
from kernels.terms cimport Gaps, LargestGap, Squares, add_term_quickly, combine
from kernels.tile cimport rough_rounding
from kernels.vectors cimport lanes_before, store
from platform.simd cimport *


cdef enum:
    GROUP = F32_LANES - F32_LANES // 16 * 8  # rows at once: more streams would defeat the prefetcher

ctypedef fused GlanceTerm:
    Squares
    Gaps
    LargestGap

cdef struct Glance:
    float* query
    double drift  # negative until the query has been rounded


cdef inline bint allows_glances(const Metric* metric, const Matrix* rows) noexcept nogil:
    if metric.kind not in (EUCLIDEAN, SQEUCLIDEAN, MANHATTAN, CHEBYSHEV) or metric.mapping != UNMAPPED:
        return False
    return has_dense_rows(rows, FLOAT32) and rows.columns >= F32_LANES > 1


cdef inline void round_query(Glance* glance, const double* values, Py_ssize_t columns) noexcept nogil:
    cdef float* query = glance.query
    cdef Py_ssize_t j
    for j in range(columns):
        query[j] = <float>values[j]
    glance.drift = fold(<Gaps*>NULL, values, query, columns) * (1 + exact_rounding(columns))


cdef inline never_inlined keep_within(
    const GlanceTerm* term, const float* query, const Listed* given, float cutoff, int32_t* kept, Py_ssize_t* count
) noexcept nogil:
    cdef Listed listed = given[0]
    cdef const void* rows[GROUP]
    cdef f32v[F32_LANES] sums
    cdef Py_ssize_t first, j, last = (listed.columns - 1) // F32_LANES * F32_LANES, found = 0
    cdef Py_ssize_t overlapping = listed.columns - F32_LANES
    cdef i32v evens = lane_numbers_i32() * 2, is_new = last_bytes_set(4 * (listed.columns - last))
    cdef f32v values, zeros = splat_f32(0)
    cdef unsigned mask
    cdef int r, level
    for first from 0 <= first < listed.count by GROUP:
        gather_rows(query, &listed, first, GROUP, rows)
        for r in range(GROUP):
            values = load_f32(query + overlapping) - load_f32(<const float*>rows[r] + overlapping)
            sums[r] = add_term_quickly(term, zeros, f32_of_bits(bits_of_f32(values) & is_new), zeros)
        for j from 0 <= j < last by F32_LANES:
            for r in range(GROUP):
                sums[r] = add_term_quickly(term, sums[r], load_f32(query + j), load_f32(<const float*>rows[r] + j))
        for level in range(1, 5):
            for r in range(max(GROUP >> level, 1) if F32_LANES >> level else 0):
                sums[r] = combine(
                    term, shuffle_f32(sums[2 * r], sums[2 * r + 1], evens),
                    shuffle_f32(sums[2 * r], sums[2 * r + 1], evens + 1),
                )
        mask = at_most_f32(sums[0], splat_f32(cutoff)) & lanes_before(min(listed.count - first, <Py_ssize_t>GROUP))
        store(kept + found, compress(load_i32(listed.rows + first), mask))
        found += count_bits(mask)
    count[0] = found


cdef inline bint take_glance(
    Glance* glance, const Metric* metric, const double* values, int64_t limit, const Matrix* matrix,
    const int32_t* rows, Py_ssize_t* count, int32_t* kept,
) noexcept nogil:
    """Keep the rows whose key may be within the limit. False if float32 cannot tell. Both lists need a spare vector."""
    cdef double bound
    if glance.drift < 0:
        round_query(glance, values, matrix.columns)
    bound = reach_within(metric, limit, glance.drift)
    bound *= (1 if metric.kind in (MANHATTAN, CHEBYSHEV) else bound) * (1 + rough_rounding(matrix.columns))
    if not bound < FLT_MAX / 2:
        return False
    cdef Listed listed = listed_in(matrix, rows, count[0])
    cdef float cutoff = <float>(bound + two_to(-100))
    if metric.kind == MANHATTAN:
        keep_within(<Gaps*>NULL, glance.query, &listed, cutoff, kept, count)
    elif metric.kind == CHEBYSHEV:
        keep_within(<LargestGap*>NULL, glance.query, &listed, cutoff, kept, count)
    else:
        keep_within(<Squares*>NULL, glance.query, &listed, cutoff, kept, count)
    return True
