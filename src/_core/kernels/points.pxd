"""Reading the points of k-means: as float64 rows, as axis-major blocks, and as records for the screen."""

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from kernels.cluster_types cimport CODE_RECORDS, Points, point_record_bytes
from kernels.codes cimport CODE_PRODUCTS, choose_step, write_codes
from kernels.frame cimport CLAMP_EXPONENT, mapping_bytes, read_mapped, write_image
from kernels.mapping cimport mapped
from kernels.matrix cimport Matrix, address, transposed
from kernels.metric cimport EUCLIDEAN, UNMAPPED, Metric, key_of, make_metric, root_of, two_to, value_of
from kernels.reading cimport prefetch_row, read_row, read_rows, read_span
from kernels.tree_layout cimport block_at
from kernels.types cimport LEAF_BLOCK
from kernels.vectors cimport lane_sum, store
from kernels.worker cimport Arena, Worker, divide_up, padded, take, take_zeroed
from platform.simd cimport *


cdef enum:
    LEAST_VECTOR_ROW = 8  # columns; shorter rows are read value by value
    POINTS_AHEAD = 3  # prefetched
    ENCODED_VALUES = 2048  # at once, in the L1 cache
    MOST_ENCODED = 32  # rows

# The header of a code's record. A float32 record is the image alone.
cdef struct PointHeader:
    float squared_norm
    float step
    float squared_residual  # in steps


cdef inline void read_points(const Points* points, const int64_t* rows, Py_ssize_t count, double* out) noexcept nogil:
    cdef Py_ssize_t i, columns = points.rows.columns
    if columns < LEAST_VECTOR_ROW:
        read_rows(&points.rows, rows, count, out)
    else:
        for i in range(count):
            if i + POINTS_AHEAD < count:
                prefetch_row(&points.rows, rows[i + POINTS_AHEAD])
            read_row(&points.rows, rows[i], out + i * columns)
    if points.metric.mapping != UNMAPPED:
        for i in range(count):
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


cdef inline always_inlined image_floats(const Points* points, const float* row, float* image) noexcept nogil:
    """What ``write_image`` gives, in a quarter of the operations. It reads on to the padded width."""
    cdef f32v scale = splat_f32(<float>points.frame.scale), clamp = splat_f32(<float>two_to(CLAMP_EXPONENT))
    cdef const float* centre = points.narrow_centre
    cdef Py_ssize_t j, columns = points.rows.columns
    cdef i32v bits
    for j from 0 <= j < padded(columns) by F32_LANES:
        bits = bits_of_f32(max_f32(min_f32((load_f32(row + j) - load_f32(centre + j)) * scale, clamp), -clamp))
        if j + F32_LANES > columns:
            bits &= (lane_numbers_i32() + <int32_t>(j - columns)) >> 31
        store(image + j, bits)


cdef inline always_inlined write_point_image(
    const Points* points, Py_ssize_t row, double* values, float* image
) noexcept nogil:
    """``values`` is ``mapping_bytes`` of scratch."""
    if row < points.narrow_rows:
        image_floats(points, <const float*>address(&points.rows, row, 0), image)
    else:
        read_mapped(&points.metric, &points.rows, row, values)
        write_image(&points.frame, values, points.rows.columns, image)


cdef inline float rough_squared_norm(const float* image, Py_ssize_t width) noexcept nogil:
    """To within ``rough_rounding`` of itself, over the padded width."""
    cdef f32v total = splat_f32(0)
    cdef Py_ssize_t j
    for j from 0 <= j < width by F32_LANES:
        total = fma_f32(load_f32(image + j), load_f32(image + j), total)
    return <float>lane_sum(total)


cdef inline void encode_points(const float* images, Py_ssize_t width, char** records, Py_ssize_t count) noexcept nogil:
    """In two loops, whose short iterations the processor can overlap."""
    cdef PointHeader* header
    cdef f32v[CODE_PRODUCTS] products
    cdef Py_ssize_t i
    for i in range(count):
        (<PointHeader*>records[i]).step = choose_step(images + i * width, width, False)
    for i in range(count):
        header = <PointHeader*>records[i]
        write_codes(images + i * width, width, header.step, False, header + 1, products)
        header.squared_residual, header.squared_norm = <float>lane_sum(products[2]), <float>lane_sum(products[3])


cdef inline void write_point_records(
    const Points* shared, Py_ssize_t first_row, const int32_t* slots, Py_ssize_t count, char* records, Arena* arena
) noexcept nogil:
    """For some slots, or else the first so many. Slots are counted from ``first_row``, and from ``records``."""
    cdef Points points = shared[0]
    cdef Py_ssize_t i, first, slot, width = padded(points.rows.columns), size = point_record_bytes(&points)
    cdef Py_ssize_t batch = min(divide_up(ENCODED_VALUES, width), <Py_ssize_t>MOST_ENCODED)
    cdef double* values = <double*>take_zeroed(arena, mapping_bytes(&points.metric))
    cdef float* images = <float*>take(arena, batch * width * sizeof(float))
    cdef char* chosen[MOST_ENCODED]
    cdef bint coded = points.form == CODE_RECORDS
    if arena.exhausted:
        return
    for first from 0 <= first < count by batch:
        for i in range(min(count - first, batch)):
            slot = first + i if slots == NULL else slots[first + i]
            chosen[i] = records + slot * size
            write_point_image(&points, first_row + slot, values, images + i * width if coded else <float*>chosen[i])
        if coded:
            encode_points(images, width, chosen, min(count - first, batch))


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
