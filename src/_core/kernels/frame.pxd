"""The frame in which rows are screened: centred, and scaled so that a typical row is 1 away.

With x' = (x - centre) * scale in real arithmetic, a row's image is x' clamped to +-2^40 and
rounded to float32. Clamping brings no two values further apart, so a bound on the distance of
images needs only allow for the rounding, and no float32 sum can overflow. Under cosine, x is the
row scaled to unit length. All arrays here are padded with zeros to a multiple of PADDING.
"""

from libc.math cimport sqrt
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from kernels.exact cimport Point, pair_key, point_scratch_bytes
from kernels.matrix cimport Matrix
from kernels.metric cimport COSINE, EUCLIDEAN, Metric, make_metric, root_of, two_to
from kernels.ranking cimport Pairs, order
from kernels.reading cimport read_row
from kernels.sums cimport sum_of_squares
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


cdef inline double unit_factor(double squared_norm) noexcept nogil:
    return 1 / sqrt(squared_norm) if squared_norm > 0 else 1


cdef inline double write_image(
    const Frame* frame, const double* values, double factor, Py_ssize_t columns, float* image
) noexcept nogil:
    """Write the image of ``values * factor``, and return the squared norm of its x'."""
    cdef f64v value, total = splat_f64(0), clamp = splat_f64(two_to(CLAMP_EXPONENT))
    cdef Py_ssize_t j
    for j from 0 <= j < padded(columns) by F64_LANES:
        value = (load_f64(values + j) * splat_f64(factor) - load_f64(frame.centre + j)) * splat_f64(frame.scale)
        total = fma_f64(value, value, total)
        store_narrowed(image + j, max_f64(min_f64(value, clamp), -clamp))
    return lane_sum(total)


cdef inline double read_with_factor(
    const Metric* metric, const Matrix* matrix, Py_ssize_t row, double* values
) noexcept nogil:
    """Read a row, and return what it must be multiplied by before it enters the frame."""
    read_row(matrix, row, values)
    return unit_factor(sum_of_squares(values, matrix.columns)) if metric.kind == COSINE else 1


cdef inline void read_sample(
    const Metric* metric, const Matrix* matrix, Py_ssize_t number, double* values
) noexcept nogil:
    """Read a row from a golden-ratio sequence, which spreads evenly and follows no period."""
    cdef double place = 0.6180339887498949 * (number + 1)
    cdef double factor = read_with_factor(metric, matrix, <Py_ssize_t>((place - <int>place) * matrix.rows), values)
    cdef Py_ssize_t j
    if factor != 1:
        for j in range(matrix.columns):
            values[j] *= factor


cdef inline void write_median(
    const Metric* metric, const Matrix* matrix, int level, Py_ssize_t number, double* stack
) noexcept nogil:
    """Put the median of three medians of the level below at the start of the stack of rows."""
    cdef Py_ssize_t j, width = padded(matrix.columns)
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
    cdef Py_ssize_t i, width = padded(matrix.columns)
    cdef double* stack = <double*>take_zeroed(&worker.scratch, (2 * MEDIAN_LEVELS + 1) * width * sizeof(double))
    cdef double* scratch = <double*>take(&worker.scratch, point_scratch_bytes(width))
    cdef Metric euclidean = make_metric(EUCLIDEAN, 2, matrix.columns)
    cdef Point centre = Point(frame.centre, NULL, 0, scratch)
    cdef int64_t[SPREAD_SAMPLES + PADDING] keys
    cdef int64_t[SPREAD_SAMPLES + PADDING] numbers
    cdef Pairs spreads = Pairs(&keys[0], &numbers[0], 0)
    cdef double spread = 1
    if worker.scratch.exhausted:
        return
    write_median(metric, matrix, MEDIAN_LEVELS, 0, stack)
    memcpy(frame.centre, stack, width * sizeof(double))
    for i in range(SPREAD_SAMPLES):
        read_sample(metric, matrix, i, stack)
        keys[spreads.count], numbers[spreads.count] = pair_key(&euclidean, &centre, stack), i
        spreads.count += root_of(&euclidean, keys[spreads.count]) > 0
    if spreads.count > 0:
        order(spreads, spreads.count // 2, spreads.count // 2 + 1, worker)
        spread = root_of(&euclidean, keys[spreads.count // 2])
    frame.scale = 1 / max(spread, two_to(-1000))
