"""Finding the nearest centres of points by measuring every pair, for jobs too small to repay the screen."""

from libc.stdint cimport INT64_MAX, int32_t, int64_t

from kernels.exact cimport MOST_MEASURED, Point, measure, point_scratch_bytes
from kernels.matrix cimport Matrix
from kernels.metric cimport SQEUCLIDEAN, Metric, key_of, make_metric, two_to
from kernels.reading cimport read_row
from kernels.worker cimport Worker, take
from platform.simd cimport F64_LANES


cdef enum:
    POLLED_ROWS = 16 * MOST_MEASURED


cdef inline bint label_by_measuring(
    const Matrix* points, const Matrix* centres, int32_t* labels, Worker* worker
) noexcept nogil:
    """False if some distance is huge or NaN: so beside ordinary points, the centres need no check of their own.

    The distance is symmetric, so each point may be a query among the centres, or each centre among the points.
    """
    cdef bint points_ask = min(points.rows, <Py_ssize_t>F64_LANES) <= centres.rows
    cdef const Matrix* queries = points if points_ask else centres
    cdef const Matrix* asked = centres if points_ask else points
    cdef Metric metric = make_metric(SQEUCLIDEAN, 2, centres.columns)
    cdef double* values = <double*>take(&worker.scratch, centres.columns * sizeof(double))
    cdef Point point = Point(values, NULL, 0, <double*>take(&worker.scratch, point_scratch_bytes(centres.columns)))
    cdef int64_t* best = <int64_t*>take(&worker.scratch, points.rows * sizeof(int64_t))
    cdef int64_t[MOST_MEASURED] keys
    cdef int32_t[MOST_MEASURED] rows
    cdef Py_ssize_t i, first, query, size, place
    cdef bint is_better, is_ordinary = True
    if worker.scratch.exhausted:
        return False
    for i in range(points.rows):
        best[i], labels[i] = INT64_MAX, 0
    for query in range(queries.rows):
        read_row(queries, query, values)
        for first from 0 <= first < asked.rows by MOST_MEASURED:
            if first and first % POLLED_ROWS == 0 and worker.should_stop(worker):
                return False
            size = min(asked.rows - first, <Py_ssize_t>MOST_MEASURED)
            for i in range(MOST_MEASURED):
                rows[i] = <int32_t>(first + i)
            measure(&metric, &point, asked, rows, size, keys)
            for i in range(size):  # centres come in order either way, so the first of equally near ones stays
                place = query if points_ask else first + i
                is_better, best[place] = keys[i] < best[place], min(keys[i], best[place])
                labels[place] += <int32_t>((first + i if points_ask else query) - labels[place]) * is_better
                is_ordinary &= (metric.low_shift <= keys[i]) & (keys[i] < key_of(two_to(200)))
    return is_ordinary
