"""Reading the points of k-means: as float64 rows, as axis-major blocks, and as records for the screen."""

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from kernels.cluster_types cimport FLOAT_RECORDS, Points, point_record_bytes
from kernels.codes cimport Code, encode
from kernels.frame cimport is_clamped, mapping_bytes, read_mapped, write_image
from kernels.mapping cimport mapped
from kernels.matrix cimport Matrix, transposed
from kernels.metric cimport EUCLIDEAN, UNMAPPED, Metric, key_of, make_metric, root_of, two_to, value_of
from kernels.reading cimport prefetch_row, read_row, read_rows, read_span
from kernels.tree_layout cimport block_at
from kernels.types cimport LEAF_BLOCK
from kernels.worker cimport Arena, Worker, padded, take, take_zeroed


cdef enum:
    LEAST_VECTOR_ROW = 8  # columns; shorter rows are read value by value
    POINTS_AHEAD = 3  # prefetched

# The header of a code's record. A float32 record is the image alone.
cdef struct PointHeader:
    float squared_norm
    float step
    float error


cdef inline void read_points(const Points* points, const int64_t* rows, Py_ssize_t count, double* out) noexcept nogil:
    cdef Py_ssize_t i, columns = points.rows.columns
    if columns < LEAST_VECTOR_ROW:
        read_rows(&points.rows, rows, count, out)
    else:
        for i in range(count):
            if i + POINTS_AHEAD < count:
                prefetch_row(&points.rows, rows[i + POINTS_AHEAD])
            read_row(&points.rows, rows[i], out + i * columns)
    for i in range(count if points.metric.mapping != UNMAPPED else 0):
        mapped(&points.metric, out + i * columns, out + i * columns)


cdef inline void read_block(const Points* points, Py_ssize_t slot, double* block) noexcept nogil:
    """LEAF_BLOCK points, axis-major. Lanes past the last point hold some other finite value."""
    cdef Py_ssize_t j, count = min(points.rows.rows - slot, <Py_ssize_t>LEAF_BLOCK)
    cdef Matrix source
    if points.tree != NULL:
        source = points.tree.blocks
        source.data = block_at(points.tree, slot)
        read_span(&source, 0, 0, points.rows.columns * LEAF_BLOCK, block)
        return
    source = transposed(&points.rows)
    if count < LEAF_BLOCK:
        memset(block, 0, source.rows * LEAF_BLOCK * sizeof(double))
    for j in range(source.rows):
        read_span(&source, j, slot, count, block + j * LEAF_BLOCK)


cdef inline double write_point_image(
    const Points* points, const double* values, float* image
) noexcept nogil:
    """From padded values. Returns the image's squared norm, to within 2^-22 of itself."""
    cdef double squared_norm = write_image(&points.frame, values, points.rows.columns, image)
    cdef Py_ssize_t j
    if is_clamped(squared_norm):
        squared_norm = 0
        for j in range(points.rows.columns):
            squared_norm += <double>image[j] * image[j]
    return squared_norm


cdef inline void write_point_records(
    const Points* points, Py_ssize_t first_row, const int32_t* slots, Py_ssize_t count, char* records, Arena* arena
) noexcept nogil:
    """For some slots, or else the first so many. Slots are counted from ``first_row``, and from ``records``."""
    cdef Py_ssize_t i, slot, columns = points.rows.columns, size = point_record_bytes(points)
    cdef double* values = <double*>take_zeroed(arena, mapping_bytes(&points.metric))
    cdef float* image = <float*>take(arena, padded(columns) * sizeof(float))
    cdef PointHeader* header
    cdef double squared_norm
    cdef Code code
    for i in range(0 if arena.exhausted else count):
        slot = i if slots == NULL else slots[i]
        read_mapped(&points.metric, &points.rows, first_row + slot, values)
        if points.form == FLOAT_RECORDS:
            write_image(&points.frame, values, columns, <float*>(records + slot * size))
        else:
            header, squared_norm = <PointHeader*>(records + slot * size), write_point_image(points, values, image)
            code = encode(image, columns, False, header + 1)
            header[0] = PointHeader(<float>squared_norm, <float>code.step, <float>code.error)


cdef inline const char* records_from(
    const Points* points, Py_ssize_t start, Py_ssize_t stop, const int32_t* slots, Py_ssize_t count, Arena* arena
) noexcept nogil:
    """The records of a range of rows, of which at least the given slots' are there."""
    if stop <= points.stored_rows:
        return points.records + start * point_record_bytes(points)
    cdef char* records = <char*>take(arena, (stop - start) * point_record_bytes(points))
    write_point_records(points, start, slots, count, records, arena)
    return records


cdef inline void store_point_records(
    const Points* points, Py_ssize_t start, Py_ssize_t stop, Worker* worker
) noexcept nogil:
    write_point_records(
        points, start, NULL, stop - start, points.records + start * point_record_bytes(points), &worker.scratch
    )


cdef inline double square_in_units(const Points* points, int64_t key) noexcept nogil:
    """The squared distance that a Euclidean key stands for."""
    cdef Metric metric
    if key >= key_of(two_to(-900)):
        return value_of(key) * points.unit * points.unit
    metric = make_metric(EUCLIDEAN, 2, 1)
    return (root_of(&metric, key) * points.unit) ** 2
