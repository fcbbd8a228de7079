"""The exact distance: one float64 formula, summed in one order on every processor.

Column j of each whole group of eight joins partial sum j % 8. The partial sums are added as
((0 + 1) + (2 + 3)) + ((4 + 5) + (6 + 7)), and the remaining columns then follow one by one.
Nothing is fused, so vectors of any width round alike.
"""

from libc.math cimport fabs, floor, pow, sqrt
from libc.stdint cimport int32_t, int64_t, uint8_t

from kernels.matrix cimport *
from kernels.metric cimport *
from kernels.reading cimport *
from kernels.terms cimport *
from kernels.vectors cimport *
from platform.simd cimport *


cdef enum:
    PARTIAL_SUMS = 8
    PARTIAL_VECTORS = PARTIAL_SUMS // F64_LANES
    WIDEST_BYTE_ROW = 32768  # 255^2 times this fits int32
    PREFETCH_DISTANCE = 3  # rows

# A query, ready to be measured against rows.
cdef struct Point:
    const double* values
    const uint8_t* bytes  # the same values where all are bytes, else NULL
    double squared_norm  # set for cosine and inner product
    double* scratch  # point_scratch_bytes of it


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


cdef inline double sum_of_squares(const double* values, Py_ssize_t count) noexcept nogil:
    return fold(<OwnSquares*>NULL, values, values, count)


cdef inline int32_t byte_squares(const uint8_t* a, const uint8_t* b, Py_ssize_t count) noexcept nogil:
    """What ``fold`` gives for Squares, since integers this small never round."""
    cdef int32_t total = 0
    cdef short gap
    cdef Py_ssize_t j
    for j in range(count):
        gap = a[j] - b[j]
        total += gap * gap
    return total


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


cdef inline void write_gaps(
    const Point* point, const fast_element* row, Py_ssize_t count, double unit
) noexcept nogil:
    cdef Py_ssize_t j
    read_fast(row, sizeof(fast_element), count, point.scratch)
    for j in range(count):
        point.scratch[j] = fabs(point.values[j] - point.scratch[j])
    if unit != 1:
        for j in range(count):
            point.scratch[j] /= unit


cdef inline int64_t scaled_key(const Metric* metric, const Point* point, const fast_element* row) noexcept nogil:
    """Measure in units of the largest gap, so that no power that matters leaves float64's range."""
    cdef double total, unit = fold(<LargestGap*>NULL, point.values, row, metric.columns)
    if unit == 0:
        return key_of_root(metric, 0)
    write_gaps(point, row, metric.columns, unit)
    total = sum_of_powers(point.scratch, metric.columns, metric.p)
    return key_of_root(metric, unit * (sqrt(total) if metric.p == 2 else pow(total, 1 / metric.p)))


cdef inline double cosine_distance(double product, double squared_norms) noexcept nogil:
    return 1 if squared_norms == 0 else min(max(1 - product / sqrt(squared_norms), 0.0), 2.0)


cdef inline int64_t pair_key(const Metric* metric, const Point* point, const fast_element* row) noexcept nogil:
    cdef const double* query = point.values
    cdef Py_ssize_t count = metric.columns
    cdef double total = 0
    if metric.kind in (EUCLIDEAN, SQEUCLIDEAN):
        if fast_element is uint8_t and point.bytes != NULL:
            total = byte_squares(point.bytes, <const uint8_t*>row, count)
        else:
            total = fold(<Squares*>NULL, query, row, count)
    elif metric.kind == MINKOWSKI:
        if metric.p <= GREATEST_PLAIN_POWER:
            write_gaps(point, row, count, 1)
            total = sum_of_powers(point.scratch, count, metric.p)
    elif metric.kind == MANHATTAN:
        total = fold(<Gaps*>NULL, query, row, count)
    elif metric.kind == CHEBYSHEV:
        total = fold(<LargestGap*>NULL, query, row, count)
    elif metric.kind == HAMMING:
        total = fold(<Mismatches*>NULL, query, row, count)
    else:
        total = fold(<Products*>NULL, query, row, count)
        if metric.kind == COSINE:
            total = cosine_distance(total, point.squared_norm * fold(<OwnSquares*>NULL, query, row, count))
        else:
            total = -total
    if metric.least_sum <= total <= metric.greatest_sum:
        return key_of(total)
    return scaled_key(metric, point, row)


cdef inline void measure_in_place(
    const fast_element* dtype, const Metric* metric, const Point* point, const Matrix* matrix,
    const int32_t* rows, Py_ssize_t count, int64_t* keys,
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(min(count, <Py_ssize_t>PREFETCH_DISTANCE)):
        prefetch_row(matrix, rows[i])
    for i in range(count):
        if i + PREFETCH_DISTANCE < count:
            prefetch_row(matrix, rows[i + PREFETCH_DISTANCE])
        keys[i] = pair_key(metric, point, <const fast_element*>address(matrix, rows[i], 0))


cdef inline void measure(
    const Metric* metric, const Point* point, const Matrix* matrix,
    const int32_t* rows, Py_ssize_t count, int64_t* keys,
) noexcept nogil:
    """The key of each listed row."""
    cdef double* widened = point.scratch + metric.columns + F64_LANES
    cdef Py_ssize_t i
    if has_dense_rows(matrix, FLOAT32):
        measure_in_place(<float*>NULL, metric, point, matrix, rows, count, keys)
    elif has_dense_rows(matrix, FLOAT64):
        measure_in_place(<double*>NULL, metric, point, matrix, rows, count, keys)
    elif has_dense_rows(matrix, FLOAT16):
        measure_in_place(<half*>NULL, metric, point, matrix, rows, count, keys)
    elif has_dense_rows(matrix, UINT8):
        measure_in_place(<uint8_t*>NULL, metric, point, matrix, rows, count, keys)
    else:
        for i in range(count):
            read_row(matrix, rows[i], widened)
            keys[i] = pair_key(metric, point, widened)


cdef inline size_t point_scratch_bytes(Py_ssize_t columns) noexcept nogil:
    return 2 * (columns + F64_LANES) * sizeof(double)


cdef inline bint write_bytes(const double* values, Py_ssize_t count, uint8_t* out) noexcept nogil:
    """Whether every value is a byte; if so, they are in ``out``."""
    cdef int32_t whole, lost = 0
    cdef Py_ssize_t j
    for j in range(count):
        whole = <int32_t>min(max(values[j], 0.0), 255.0)
        out[j] = <uint8_t>whole
        lost |= whole != values[j]
    return not lost


cdef inline Point make_point(
    const Metric* metric, const double* values, uint8_t* byte_buffer, double* scratch
) noexcept nogil:
    """Pass a ``byte_buffer`` where the rows are bytes, and ``point_scratch_bytes`` of scratch."""
    cdef Point point = Point(values, NULL, 0, scratch)
    if metric.kind in (COSINE, INNER_PRODUCT):
        point.squared_norm = sum_of_squares(values, metric.columns)
    elif byte_buffer != NULL and metric.columns <= WIDEST_BYTE_ROW:
        if write_bytes(values, metric.columns, byte_buffer):
            point.bytes = byte_buffer
    return point
