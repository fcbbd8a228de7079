"""Finding the nearest centres of wide points by measuring every pair, for jobs too small to repay the screen."""

from libc.stdint cimport INT64_MAX, int32_t, int64_t

from kernels.cluster_types cimport Assignment
from kernels.exact cimport MOST_MEASURED, Point, measure, point_scratch_bytes
from kernels.matrix cimport Matrix
from kernels.metric cimport SQEUCLIDEAN, Metric, make_metric
from kernels.reading cimport read_row
from kernels.worker cimport Worker, take
from platform.simd cimport F64_LANES


cdef inline void label_by_measuring(
    Assignment* assignment, Py_ssize_t start, Py_ssize_t stop, Worker* worker
) noexcept nogil:
    """The distance is symmetric, so each point may be a query among the centres, or each centre among the points."""
    cdef const Matrix* centres = &assignment.codebook.centres
    cdef const Matrix* points = &assignment.points.rows
    cdef bint points_ask = min(stop - start, <Py_ssize_t>F64_LANES) <= centres.rows
    cdef const Matrix* queries = points if points_ask else centres
    cdef Metric metric = make_metric(SQEUCLIDEAN, 2, centres.columns)
    cdef double* values = <double*>take(&worker.scratch, centres.columns * sizeof(double))
    cdef Point point = Point(values, NULL, 0, <double*>take(&worker.scratch, point_scratch_bytes(centres.columns)))
    cdef int64_t* best = <int64_t*>take(&worker.scratch, (stop - start) * sizeof(int64_t))
    cdef int64_t[MOST_MEASURED] keys
    cdef int32_t[MOST_MEASURED] rows
    cdef Py_ssize_t i, first, query, size, place, last_row = centres.rows if points_ask else stop
    cdef int32_t* labels = assignment.labels
    cdef bint is_better
    if worker.scratch.exhausted:
        return
    for i in range(stop - start):
        best[i], labels[start + i] = INT64_MAX, 0
    for query in range(start if points_ask else 0, stop if points_ask else centres.rows):
        read_row(queries, query, values)
        for first from (0 if points_ask else start) <= first < last_row by MOST_MEASURED:
            size = min(last_row - first, <Py_ssize_t>MOST_MEASURED)
            for i in range(MOST_MEASURED):
                rows[i] = <int32_t>(first + i)
            measure(&metric, &point, centres if points_ask else points, rows, size, keys)
            for i in range(size):  # centres come in order either way, so the first of equally near ones stays
                place = query if points_ask else first + i
                is_better = keys[i] < best[place - start]
                best[place - start] = min(keys[i], best[place - start])
                labels[place] += <int32_t>((first + i if points_ask else query) - labels[place]) * is_better
