"""Each cluster's mean, from sums that only the points that moved update.

A segment's rows enter its table in their order, and tables are added in theirs, so no sum depends on
threads or vectors. A point that leaves takes its value with it, but not the rounding errors that it
caused. Those are small beside the cluster unless far more weight, or mass,
has left than remains; then the tables are made afresh.
"""

from libc.math cimport sqrt
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy, memset

from kernels.cluster_types cimport DEPARTED_MASS, DEPARTED_WEIGHT, MASS, WEIGHT, Ledger, Points, ledger_width, weight_of
from kernels.exact cimport Point, pair_key, point_scratch_bytes
from kernels.mapping cimport mapped
from kernels.matrix cimport Matrix, address
from kernels.metric cimport SQEUCLIDEAN, UNMAPPED, Metric, make_metric, two_to
from kernels.points cimport read_points, square_in_units
from kernels.sums cimport fold, sum_of_squares
from kernels.terms cimport Squares, Values
from kernels.vectors cimport append_slots, lanes_before, store, unequal_lanes
from kernels.worker cimport PADDING, Worker, divide_up, share_start, take, take_zeroed
from platform.simd cimport *


cdef enum:
    MOST_DEPARTED = 32  # times what remains
    BATCH_VALUES = 2048  # read at once, in the L1 cache
    MOST_BATCH_ROWS = 128
    BATCH_ROOM = MOST_BATCH_ROWS + PADDING


cdef inline Py_ssize_t rows_in_batch(Py_ssize_t columns) noexcept nogil:
    return min(divide_up(BATCH_VALUES, columns), <Py_ssize_t>MOST_BATCH_ROWS)


cdef inline double* account_of(const Ledger* ledger, Py_ssize_t segment, Py_ssize_t cluster) noexcept nogil:
    return ledger.tables + (segment * ledger.clusters + cluster) * ledger_width(ledger.points.rows.columns)


cdef inline always_inlined write_entries(
    const Ledger* ledger, Py_ssize_t columns, const double* values, Py_ssize_t count, double* entries
) noexcept nogil:
    """What each point adds to an account for each unit of its weight, but for signs."""
    cdef const double* origin = ledger.origin
    cdef double unit = ledger.points.unit
    cdef double* entry
    cdef Py_ssize_t i, j
    for i in range(count):
        entry = entries + i * ledger_width(columns)
        for j in range(columns):
            entry[j] = (values[i * columns + j] - origin[j]) * unit
        entry[columns + WEIGHT] = entry[columns + DEPARTED_WEIGHT] = 1
        entry[columns + MASS] = entry[columns + DEPARTED_MASS] = sum_of_squares(entry, columns)


cdef inline always_inlined add_entry(
    double* account, const double* entry, const double* signs, double weight, Py_ssize_t width
) noexcept nogil:
    cdef Py_ssize_t j
    for j from 0 <= j < width by F64_LANES:
        store(
            account + j, <f64v>(load_f64(account + j) + load_f64(entry + j) * (load_f64(signs + j) * splat_f64(weight)))
        )


cdef inline void enter_rows(
    const Ledger* shared, Py_ssize_t segment, const int64_t* rows, Py_ssize_t count, double* values, double* entries,
    const double* signs,
) noexcept nogil:
    """The signs of an arrival are followed by those of a departure."""
    cdef Ledger ledger = shared[0]
    cdef Py_ssize_t i, columns = ledger.points.rows.columns, width = ledger_width(columns)
    cdef double* table = account_of(&ledger, segment, 0)
    cdef double weight
    read_points(ledger.points, rows, count, values)
    if columns == 2:  # constant widths unroll
        write_entries(&ledger, 2, values, count, entries)
    elif columns == 3:
        write_entries(&ledger, 3, values, count, entries)
    else:
        write_entries(&ledger, columns, values, count, entries)
    for i in range(count):
        weight = weight_of(ledger.points, rows[i])
        add_entry(table + ledger.labels[rows[i]] * width, entries + i * width, signs, weight, width)
        if not ledger.starts_afresh:
            add_entry(table + ledger.entered[rows[i]] * width, entries + i * width, signs + width, weight, width)
        ledger.entered[rows[i]] = ledger.labels[rows[i]]


cdef inline void enter_moves(const Ledger* ledger, Py_ssize_t segment, Worker* worker) noexcept nogil:
    cdef Py_ssize_t columns = ledger.points.rows.columns, width = ledger_width(columns), batch = rows_in_batch(columns)
    cdef Py_ssize_t i, row, count = 0, stop = share_start(
        ledger.points.rows.rows, segment + 1, ledger.segments
    )
    cdef double* values = <double*>take(&worker.scratch, batch * columns * sizeof(double))
    cdef double* entries = <double*>take_zeroed(&worker.scratch, batch * width * sizeof(double))
    cdef double* signs = <double*>take(&worker.scratch, 2 * width * sizeof(double))
    cdef int32_t[BATCH_ROOM] offsets
    cdef int64_t[BATCH_ROOM] rows
    cdef unsigned moved
    if worker.scratch.exhausted:
        return
    for i in range(width):
        signs[i], signs[width + i] = (1, -1) if i < columns + DEPARTED_WEIGHT else (0, 1)
    if ledger.starts_afresh:
        memset(account_of(ledger, segment, 0), 0, ledger.clusters * width * sizeof(double))
    for row from share_start(ledger.points.rows.rows, segment, ledger.segments) <= row < stop by F32_LANES:
        moved = lanes_before(stop - row)
        if not ledger.starts_afresh:
            moved &= unequal_lanes(load_i32(ledger.labels + row), load_i32(ledger.entered + row))
        count = append_slots(offsets, count, row, moved)
        if count >= MOST_BATCH_ROWS - F32_LANES or row + F32_LANES >= stop:
            for i in range(count):
                rows[i] = offsets[i]
            for i from 0 <= i < count by batch:
                enter_rows(ledger, segment, rows + i, min(count - i, batch), values, entries, signs)
            count = 0
            if worker.should_stop(worker):
                return


cdef inline bint write_mean(
    const Ledger* ledger, Py_ssize_t cluster, const double* old, double* mean, double* account, double* length_out
) noexcept nogil:
    """Add up a cluster's accounts, and return whether they are sound. Without a mean, it keeps its old centre.

    Also writes the length that the mean had before it was mapped, or 1.
    """
    cdef Py_ssize_t j, segment, columns = ledger.points.rows.columns, width = ledger_width(columns)
    cdef const double* part
    cdef double length = 1, per_unit = 1 / ledger.points.unit
    memset(account, 0, width * sizeof(double))
    for segment in range(ledger.segments):
        part = account_of(ledger, segment, cluster)
        for j in range(width):
            account[j] += part[j]
    cdef double weight = account[columns + WEIGHT], mass = account[columns + MASS]
    if weight > 0:
        for j in range(columns):
            mean[j] = ledger.origin[j] + account[j] / weight * per_unit
        if ledger.points.metric.mapping != UNMAPPED:
            length = sum_of_squares(mean, columns)
            mapped(&ledger.points.metric, mean, mean)
    if not (weight > 0 and length > two_to(-900)):
        memcpy(mean, old, columns * sizeof(double))
    length_out[0] = sqrt(length)
    if account[columns + DEPARTED_WEIGHT] > MOST_DEPARTED * weight:
        return False
    return account[columns + DEPARTED_MASS] <= MOST_DEPARTED * mass


cdef inline always_inlined write_squares(
    Py_ssize_t columns, const double* values, const double* centres, const int32_t* labels, Py_ssize_t count,
    double* out,
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        out[i] = fold(<Squares*>NULL, values + i * columns, centres + labels[i] * columns, columns)


cdef inline double sum_errors(
    const Points* points, const Matrix* centres, const int32_t* labels, Py_ssize_t start, Py_ssize_t stop,
    double* errors, Worker* worker,
) noexcept nogil:
    """The weighted sum of some points' squared distances to their centres, in units. ``errors`` may take each."""
    cdef Py_ssize_t i, first, count, columns = centres.columns, batch = rows_in_batch(columns)
    cdef double* values = <double*>take(&worker.scratch, batch * columns * sizeof(double))
    cdef Point point = Point(NULL, NULL, 0, <double*>take(&worker.scratch, point_scratch_bytes(columns)))
    cdef Metric metric = make_metric(SQEUCLIDEAN, 2, columns)
    cdef double[MOST_BATCH_ROWS] squares
    cdef int64_t[MOST_BATCH_ROWS] rows
    cdef double total = 0, unit = points.unit
    if not worker.scratch.exhausted:
        for first from start <= first < stop by batch:
            count = min(stop - first, batch)
            for i in range(count):
                rows[i] = first + i
            read_points(points, rows, count, values)
            if columns == 2:
                write_squares(2, values, <double*>centres.data, labels + first, count, squares)
            elif columns == 3:
                write_squares(3, values, <double*>centres.data, labels + first, count, squares)
            else:
                write_squares(columns, values, <double*>centres.data, labels + first, count, squares)
            for i in range(count):
                squares[i] = squares[i] * unit * unit
            if unit > two_to(600):  # such small data has squares that underflow
                for i in range(count):
                    point.values = values + i * columns
                    squares[i] = square_in_units(
                        points, pair_key(&metric, &point, <double*>address(centres, labels[first + i], 0))
                    )
            if errors != NULL:
                memcpy(errors + first, squares, count * sizeof(double))
            if points.weights != NULL:
                for i in range(count):
                    squares[i] *= points.weights[first + i]
            total += sum_masses(squares, count)
    return total


cdef inline double sum_masses(const double* masses, Py_ssize_t count) noexcept nogil:
    return fold(<Values*>NULL, masses, masses, count)
