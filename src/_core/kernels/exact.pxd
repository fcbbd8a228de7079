"""The exact distance, the only arithmetic that decides an answer. docs/exactness.md has the formulas."""

from libc.math cimport fabs, pow, sqrt
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memset

from kernels.mapping cimport haversine, map_gaps
from kernels.matrix cimport FLOAT16, FLOAT32, FLOAT64, UINT8, Matrix, has_dense_rows
from kernels.metric cimport (
    ARC, CHEBYSHEV, COSINE, EUCLIDEAN, GREATEST_PLAIN_POWER, HAMMING, INNER_PRODUCT, MANHATTAN, MINKOWSKI, SQEUCLIDEAN,
    TO_UNIT_LENGTH, UNMAPPED, Metric, key_of, key_of_root,
)
from kernels.reading cimport fast_element, half, prefetch_row, prefetch_span, read_row, value_at, vector_at, write_bytes
from kernels.sums cimport (
    VECTOR_BYTES, WIDEST_BYTE_ROW, byte_squares, fold, fold_together, sum_of_powers, sum_of_squares,
)
from kernels.terms cimport Gaps, LargestGap, Mismatches, OwnSquares, Products, Squares, Term
from kernels.vectors cimport absolute, store
from platform.simd cimport F64_LANES, always_inlined, f64v, load_f64, never_inlined


cdef enum:
    MOST_MEASURED = 64  # rows in one call
    PREFETCH_DISTANCE = 3  # rows
    EARLY_BYTES = 512  # prefetched of each row of the next group: the hardware follows its streams from there
    CACHED_BYTES = 1 << 20  # rows that take less need no prefetching

# A query, ready to be measured against rows.
cdef struct Point:
    const double* values
    const uint8_t* bytes  # the same values where squares or products can be summed as integers, else NULL
    double squared_norm  # set for cosine and inner product
    double* scratch  # point_scratch_bytes of it

# Some dense rows of a matrix.
cdef struct Listed:
    const char* data
    Py_ssize_t stride
    Py_ssize_t columns
    const int32_t* rows
    Py_ssize_t count
    Py_ssize_t prefetched  # all of them or none


cdef inline Listed listed_in(const Matrix* matrix, const int32_t* rows, Py_ssize_t count) noexcept nogil:
    """Starts to fetch the first of them, if they are scattered."""
    cdef Listed listed = Listed(matrix.data, matrix.row_stride, matrix.columns, rows, count, 0)
    cdef Py_ssize_t i
    if rows[count - 1] - rows[0] != count - 1 and matrix.rows * matrix.columns * matrix.itemsize > CACHED_BYTES:
        listed.prefetched = count
        for i in range(min(count, <Py_ssize_t>PREFETCH_DISTANCE)):
            prefetch_row(matrix, rows[i])
    return listed


cdef inline const fast_element* listed_row(
    const fast_element* dtype, const Listed* listed, Py_ssize_t i
) noexcept nogil:
    if i + PREFETCH_DISTANCE < listed.prefetched:
        prefetch_span(
            listed.data + listed.rows[i + PREFETCH_DISTANCE] * listed.stride, listed.columns * sizeof(fast_element)
        )
    return <const fast_element*>(listed.data + listed.rows[i] * listed.stride)


cdef inline always_inlined gather_rows(
    const fast_element* dtype, const Listed* listed, Py_ssize_t first, int size, const void** rows
) noexcept nogil:
    """A group of rows, whose spare places the last one fills. The next group is prefetched."""
    cdef int r
    for r in range(size):
        rows[r] = listed.data + listed.rows[min(first + r, listed.count - 1)] * listed.stride
        if first + r + size < listed.prefetched:
            prefetch_span(
                listed.data + listed.rows[first + r + size] * listed.stride,
                min(listed.columns * <Py_ssize_t>sizeof(fast_element), <Py_ssize_t>EARLY_BYTES),
            )


cdef inline never_inlined fold_rows(
    const Term* term, const fast_element* dtype, const double* query, Listed* listed, double* totals
) noexcept nogil:
    cdef Listed rows = listed[0]
    cdef const void* together[F64_LANES]
    cdef Py_ssize_t i = 0
    while F64_LANES > 2 and 4 * (rows.count - i) >= 3 * F64_LANES:
        gather_rows(dtype, &rows, i, F64_LANES, together)
        fold_together(term, dtype, query, together, rows.columns, totals + i)
        i += F64_LANES
    for i in range(i, rows.count):
        totals[i] = fold(term, query, listed_row(dtype, &rows, i), rows.columns)


cdef inline void write_gaps(
    const Point* point, const fast_element* row, Py_ssize_t count, double unit
) noexcept nogil:
    cdef Py_ssize_t j
    cdef const double* query = point.values
    cdef double* gaps = point.scratch
    for j from 0 <= j <= count - F64_LANES by F64_LANES:
        store(gaps + j, absolute(<f64v>(load_f64(query + j) - vector_at(row + j))))
    for j in range(count - count % F64_LANES, count):
        gaps[j] = fabs(query[j] - value_at(row + j))
    if unit != 1:
        for j in range(count):
            gaps[j] /= unit


cdef inline int64_t scaled_key(const Metric* metric, const Point* point, const fast_element* row) noexcept nogil:
    """Measure in units of the largest gap, so that no power that matters leaves float64's range."""
    cdef double total, unit = fold(<LargestGap*>NULL, point.values, row, metric.columns)
    if unit == 0:
        return key_of_root(metric, 0)
    write_gaps(point, row, metric.columns, unit)
    total = sum_of_powers(point.scratch, metric.columns, metric.p)
    return key_of_root(metric, unit * (sqrt(total) if metric.p == 2 else pow(total, 1 / metric.p)))


cdef inline bint is_angular(const Metric* metric) noexcept nogil:
    return metric.kind in (COSINE, INNER_PRODUCT)


cdef inline double cosine_distance(double product, double squared_norms) noexcept nogil:
    return 1 if squared_norms == 0 else min(max(1 - product / sqrt(squared_norms), 0.0), 2.0)


cdef inline void multiply_bytes(
    const Point* point, Listed* listed, double* products, double* squared_norms
) noexcept nogil:
    """These integers never round, so the product that follows from three sums of squares is the one ``fold`` gives."""
    cdef const uint8_t* zeros = <const uint8_t*>memset(point.scratch, 0, listed.columns)
    cdef const uint8_t* row
    cdef Py_ssize_t i
    for i in range(listed.count):
        row = listed_row(zeros, listed, i)
        squared_norms[i] = byte_squares(zeros, row, listed.columns)
        products[i] = (point.squared_norm + squared_norms[i] - byte_squares(point.bytes, row, listed.columns)) / 2


cdef inline void sum_angular_rows(
    const fast_element* dtype, const Metric* metric, const Point* point, Listed* listed, double* totals
) noexcept nogil:
    cdef double[MOST_MEASURED] squared_norms
    cdef Py_ssize_t i
    if fast_element is uint8_t and point.bytes != NULL:
        multiply_bytes(point, listed, totals, squared_norms)
    else:
        fold_rows(<Products*>NULL, dtype, point.values, listed, totals)
        if metric.kind == COSINE:
            listed.prefetched = 0
            fold_rows(<OwnSquares*>NULL, dtype, point.values, listed, squared_norms)
    if metric.kind == COSINE:
        for i in range(listed.count):
            totals[i] = cosine_distance(totals[i], point.squared_norm * squared_norms[i])
    else:
        for i in range(listed.count):
            totals[i] = -totals[i]


cdef inline void sum_rows(
    const fast_element* dtype, const Metric* metric, const Point* point, Listed* listed, double* totals
) noexcept nogil:
    """Each distance before its root."""
    cdef Py_ssize_t i
    if is_angular(metric):
        sum_angular_rows(dtype, metric, point, listed, totals)
    elif fast_element is uint8_t and point.bytes != NULL:
        for i in range(listed.count):
            totals[i] = byte_squares(point.bytes, <const uint8_t*>listed_row(dtype, listed, i), listed.columns)
    elif metric.kind in (EUCLIDEAN, SQEUCLIDEAN):
        fold_rows(<Squares*>NULL, dtype, point.values, listed, totals)
    elif metric.kind == MANHATTAN:
        fold_rows(<Gaps*>NULL, dtype, point.values, listed, totals)
    elif metric.kind == CHEBYSHEV:
        fold_rows(<LargestGap*>NULL, dtype, point.values, listed, totals)
    elif metric.kind == HAMMING:
        fold_rows(<Mismatches*>NULL, dtype, point.values, listed, totals)
    elif metric.kind == MINKOWSKI:
        for i in range(listed.count):
            totals[i] = 0
            if metric.p <= GREATEST_PLAIN_POWER:
                write_gaps(point, listed_row(dtype, listed, i), listed.columns, 1)
                totals[i] = sum_of_powers(point.scratch, listed.columns, metric.p)


cdef inline void measure_listed(
    const fast_element* dtype, const Metric* metric, const Point* point, Listed* listed, int64_t* keys
) noexcept nogil:
    cdef double[MOST_MEASURED] totals
    cdef double least = metric.least_sum, greatest = metric.greatest_sum
    cdef int64_t is_any_outside = 0
    cdef Py_ssize_t i
    sum_rows(dtype, metric, point, listed, totals)
    for i in range(listed.count):
        keys[i] = key_of(totals[i])
        is_any_outside |= (totals[i] < least) | (totals[i] > greatest)
    if is_any_outside:
        for i in range(listed.count):
            if not least <= totals[i] <= greatest:
                keys[i] = scaled_key(metric, point, listed_row(dtype, listed, i))


cdef inline int64_t pair_key(const Metric* metric, const Point* point, const double* row) noexcept nogil:
    cdef int32_t first = 0
    cdef int64_t key
    cdef Listed listed = Listed(<const char*>row, 0, metric.columns, &first, 1, 0)
    measure_listed(row, metric, point, &listed, &key)
    return key


cdef inline int64_t key_of_row(const Metric* metric, const Point* point, double* row) noexcept nogil:
    """Under any metric. May overwrite the row."""
    cdef double* gaps = point.scratch + 2 * (metric.columns + F64_LANES)
    cdef Point origin = Point(row, NULL, 0, point.scratch)
    if metric.kind == ARC:
        return key_of(haversine(metric, point.values, row))
    if metric.mapping in (UNMAPPED, TO_UNIT_LENGTH):
        return pair_key(metric, point, row)
    map_gaps(metric, point.values, row, gaps)
    memset(row, 0, metric.columns * sizeof(double))
    return pair_key(metric, &origin, gaps)


cdef inline void measure(
    const Metric* metric, const Point* point, const Matrix* matrix, const int32_t* rows, Py_ssize_t count, int64_t* keys
) noexcept nogil:
    """The keys of from 1 to MOST_MEASURED rows."""
    cdef Listed listed = listed_in(matrix, rows, count)
    cdef bint is_in_place = has_dense_rows(matrix, matrix.dtype) and metric.mapping in (UNMAPPED, TO_UNIT_LENGTH)
    cdef double* widened = point.scratch + metric.columns + F64_LANES
    cdef Py_ssize_t i
    if is_in_place and matrix.dtype == FLOAT32:
        measure_listed(<float*>NULL, metric, point, &listed, keys)
    elif is_in_place and matrix.dtype == FLOAT64:
        measure_listed(<double*>NULL, metric, point, &listed, keys)
    elif is_in_place and matrix.dtype == FLOAT16:
        measure_listed(<half*>NULL, metric, point, &listed, keys)
    elif is_in_place and matrix.dtype == UINT8:
        measure_listed(<uint8_t*>NULL, metric, point, &listed, keys)
    else:
        for i in range(count):
            read_row(matrix, rows[i], widened)
            keys[i] = key_of_row(metric, point, widened)


cdef inline size_t point_scratch_bytes(Py_ssize_t columns) noexcept nogil:
    return 3 * (columns + F64_LANES) * sizeof(double)


cdef inline Point make_point(
    const Metric* metric, const double* values, uint8_t* byte_buffer, double* scratch
) noexcept nogil:
    """Pass a ``byte_buffer`` where the rows are bytes, and ``point_scratch_bytes`` of scratch."""
    cdef Point point = Point(values, NULL, 0, scratch)
    cdef bint sums_squares = metric.kind in (EUCLIDEAN, SQEUCLIDEAN) and metric.mapping == UNMAPPED
    if is_angular(metric):
        point.squared_norm = sum_of_squares(values, metric.columns)
    if byte_buffer != NULL and (sums_squares or is_angular(metric)):
        if VECTOR_BYTES <= metric.columns <= WIDEST_BYTE_ROW and write_bytes(values, metric.columns, byte_buffer):
            point.bytes = byte_buffer
    return point
