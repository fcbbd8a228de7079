"""The frame in which rows are screened: centred, and scaled so that a typical row is 1 away.

With x' = (x - centre) * scale in real arithmetic, a row's image is x' clamped to +-2^40 and
rounded to float32: once, or three times by ``turn_into_images``. Clamping brings no two values
further apart, so a bound on the distance of images needs only allow for the rounding, and no float32
sum can overflow. Here x is the row as mapped by its metric. All arrays here are padded with zeros to
a multiple of PADDING.
"""

from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from kernels.exact cimport Point, pair_key, point_scratch_bytes
from kernels.mapping cimport mapped
from kernels.matrix cimport Matrix, address
from kernels.metric cimport EUCLIDEAN, UNMAPPED, Metric, make_metric, root_of, two_to
from kernels.ranking cimport Pairs, order
from kernels.reading cimport read_row
from kernels.types cimport Frame
from kernels.vectors cimport lane_sum, store
from kernels.worker cimport PADDING, Worker, padded, take, take_zeroed
from platform.simd cimport *


cdef enum:
    CLAMP_EXPONENT = 40
    MEDIAN_LEVELS = 4  # 81 rows, of which 16 must be outliers to move the centre
    SPREAD_SAMPLES = 15


cdef inline bint is_clamped(double squared_norm) noexcept nogil:
    """True of every row whose image was clamped."""
    return not squared_norm < two_to(2 * CLAMP_EXPONENT)


cdef inline double write_image(
    const Frame* frame, const double* values, Py_ssize_t columns, float* image
) noexcept nogil:
    """Write the image of mapped values, and return the squared norm of its x'."""
    cdef f64v value, total = splat_f64(0), clamp = splat_f64(two_to(CLAMP_EXPONENT))
    cdef Py_ssize_t j
    for j from 0 <= j < padded(columns) by F64_LANES:
        value = (load_f64(values + j) - load_f64(frame.centre + j)) * splat_f64(frame.scale)
        total = fma_f64(value, value, total)
        store_narrowed(image + j, max_f64(min_f64(value, clamp), -clamp))
    return lane_sum(total)


cdef inline bint suits_float32(const Frame* frame) noexcept nogil:
    """Its scale is an ordinary float32, and a difference that overflows would be clamped anyway."""
    return two_to(-80) < frame.scale < two_to(80)


cdef inline void turn_into_images(const Frame* frame, f32v* panel, Py_ssize_t columns) noexcept nogil:
    """For float32 rows. Their medians are float32 too, so a value is rounded by the difference, scale and product."""
    cdef f32v value, centre, scale = splat_f32(<float>frame.scale), clamp = splat_f32(<float>two_to(CLAMP_EXPONENT))
    cdef Py_ssize_t j
    cdef int v
    for j in range(columns):
        centre = splat_f32(<float>frame.centre[j])
        for v in range(PANEL_VECTORS):
            value = (panel[j * PANEL_VECTORS + v] - centre) * scale
            panel[j * PANEL_VECTORS + v] = max_f32(min_f32(value, clamp), -clamp)


cdef inline size_t mapping_bytes(const Metric* metric) noexcept nogil:
    return (padded(metric.image_columns) + metric.columns) * sizeof(double)


cdef inline void read_mapped(const Metric* metric, const Matrix* matrix, Py_ssize_t row, double* values) noexcept nogil:
    """Into ``mapping_bytes`` of memory, whose padding is left alone."""
    cdef double* raw = values if metric.mapping == UNMAPPED else values + padded(metric.image_columns)
    read_row(matrix, row, raw)
    mapped(metric, raw, values)


cdef inline void read_sample(
    const Metric* metric, const Matrix* matrix, Py_ssize_t number, double* values
) noexcept nogil:
    """Read a row from a golden-ratio sequence, which spreads evenly and follows no period."""
    cdef double place = 0.6180339887498949 * (number + 1)
    read_mapped(metric, matrix, <Py_ssize_t>((place - <int>place) * matrix.rows), values)


cdef inline void write_median(
    const Metric* metric, const Matrix* matrix, int level, Py_ssize_t number, double* stack
) noexcept nogil:
    """Put the median of three medians of the level below at the start of the stack of rows."""
    cdef Py_ssize_t j, width = padded(metric.image_columns)
    cdef f64v a, b
    cdef int i
    if level == 0:
        read_sample(metric, matrix, number, stack)
        return
    for i in range(3):
        write_median(metric, matrix, level - 1, 3 * number + i, stack + i * width)
    for j from 0 <= j < width by F64_LANES:
        a, b = load_f64(stack + j), load_f64(stack + width + j)
        store(stack + j, max_f64(min_f64(a, b), min_f64(max_f64(a, b), load_f64(stack + 2 * width + j))))


cdef inline void find_frame(const Metric* metric, const Matrix* matrix, Frame* frame, Worker* worker) noexcept nogil:
    """Medians throughout, so that outliers move neither the centre nor the scale."""
    cdef Py_ssize_t i, width = padded(metric.image_columns)
    cdef double* stack = <double*>take_zeroed(&worker.scratch, (2 * MEDIAN_LEVELS + 2) * width * sizeof(double))
    cdef double* scratch = <double*>take(&worker.scratch, point_scratch_bytes(width))
    cdef Metric euclidean = make_metric(EUCLIDEAN, 2, metric.image_columns)
    cdef Point centre = Point(frame.centre, NULL, 0, scratch)
    cdef int64_t[SPREAD_SAMPLES + PADDING] keys
    cdef int64_t[SPREAD_SAMPLES + PADDING] numbers
    cdef Pairs spreads = Pairs(&keys[0], &numbers[0], 0)
    cdef double spread = 1
    if worker.scratch.exhausted:
        return
    write_median(metric, matrix, MEDIAN_LEVELS, 0, stack)
    memset(frame.centre, 0, width * sizeof(double))
    memcpy(frame.centre, stack, metric.image_columns * sizeof(double))
    for i in range(SPREAD_SAMPLES):
        read_sample(metric, matrix, i, stack)
        keys[spreads.count], numbers[spreads.count] = pair_key(&euclidean, &centre, stack), i
        spreads.count += root_of(&euclidean, keys[spreads.count]) > 0
    if spreads.count > 0:
        order(spreads, spreads.count // 2, spreads.count // 2 + 1, worker)
        spread = root_of(&euclidean, keys[spreads.count // 2])
    frame.scale = 1 / max(spread, two_to(-1000))


cdef inline double between_images(double reach, double query_norm) noexcept nogil:
    """How far apart two images can be whose x' are within the reach, in whatever norm both are given.

    An image differs from x' by under 2^-22 of each value, and the row's |x'| <= |q'| + reach.
    """
    return reach + (query_norm + reach) * two_to(-21) + two_to(-100)


cdef inline void write_images_of(
    const Metric* metric, const Frame* frame, const Matrix* rows, const Matrix* images, Worker* worker
) noexcept nogil:
    cdef double* values = <double*>take_zeroed(&worker.scratch, mapping_bytes(metric))
    cdef float* image = <float*>take(&worker.scratch, padded(images.columns) * sizeof(float))
    cdef Py_ssize_t row
    if worker.scratch.exhausted:
        return
    for row in range(rows.rows):
        read_mapped(metric, rows, row, values)
        write_image(frame, values, images.columns, image)
        memcpy(address(images, row, 0), image, images.columns * sizeof(float))
