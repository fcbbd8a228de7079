"""Reading any dtype and layout as float64, the one place that knows them all."""

from cython cimport floating
from libc.stdint cimport (
    INT32_MAX, INT64_MAX, int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t,
)
from libc.string cimport memcpy

from kernels.matrix cimport (
    FLOAT16, FLOAT32, FLOAT64, INT8, INT16, INT32, UINT8, UINT16, UINT32, UINT64, Matrix, address,
)
from kernels.metric cimport key_of
from kernels.vectors cimport store
from platform.simd cimport *


cdef struct half:
    uint16_t bits

# The dtypes with a widening vector load, which the exact distance reads in place.
ctypedef fused fast_element:
    uint8_t
    half
    float
    double

ctypedef fused other_element:
    int8_t
    uint16_t
    int16_t
    uint32_t
    int32_t
    uint64_t
    int64_t

cdef enum:
    CACHE_LINE = 64
    PREFETCHED_BYTES = 4096  # by then the hardware has seen the stream


cdef inline double value_at(const fast_element* values) noexcept nogil:
    if fast_element is half:
        return float_of_half(values.bits)
    else:
        return values[0]


cdef inline f64v vector_at(const fast_element* values) noexcept nogil:
    if fast_element is uint8_t:
        return widen_u8(values)
    elif fast_element is half:
        return widen_f16(&values.bits)
    elif fast_element is float:
        return widen_f32(values)
    else:
        return load_f64(values)


cdef inline void read_fast(
    const fast_element* values, Py_ssize_t stride, Py_ssize_t count, double* out
) noexcept nogil:
    cdef Py_ssize_t j = 0
    if stride == sizeof(fast_element):
        while j + F64_LANES <= count:
            store(out + j, vector_at(values + j))
            j += F64_LANES
    while j < count:
        out[j] = value_at(<const fast_element*>(<const char*>values + j * stride))
        j += 1


cdef inline void read_other(
    const other_element* values, Py_ssize_t stride, Py_ssize_t count, double* out
) noexcept nogil:
    cdef Py_ssize_t j
    if stride == sizeof(other_element):  # the compiler vectorises this one
        for j in range(count):
            out[j] = <double>values[j]
    else:
        for j in range(count):
            out[j] = <double>(<const other_element*>(<const char*>values + j * stride))[0]


cdef inline void read_span(
    const Matrix* matrix, Py_ssize_t row, Py_ssize_t column, Py_ssize_t count, double* out
) noexcept nogil:
    cdef const char* start = address(matrix, row, column)
    cdef Py_ssize_t stride = matrix.column_stride
    if matrix.dtype == FLOAT32:
        read_fast(<const float*>start, stride, count, out)
    elif matrix.dtype == FLOAT64:
        read_fast(<const double*>start, stride, count, out)
    elif matrix.dtype == FLOAT16:
        read_fast(<const half*>start, stride, count, out)
    elif matrix.dtype == UINT8:
        read_fast(<const uint8_t*>start, stride, count, out)
    elif matrix.dtype == INT8:
        read_other(<const int8_t*>start, stride, count, out)
    elif matrix.dtype == UINT16:
        read_other(<const uint16_t*>start, stride, count, out)
    elif matrix.dtype == INT16:
        read_other(<const int16_t*>start, stride, count, out)
    elif matrix.dtype == UINT32:
        read_other(<const uint32_t*>start, stride, count, out)
    elif matrix.dtype == INT32:
        read_other(<const int32_t*>start, stride, count, out)
    elif matrix.dtype == UINT64:
        read_other(<const uint64_t*>start, stride, count, out)
    else:
        read_other(<const int64_t*>start, stride, count, out)


cdef inline void read_row(const Matrix* matrix, Py_ssize_t row, double* out) noexcept nogil:
    read_span(matrix, row, 0, matrix.columns, out)


cdef inline void gather_fast(
    const fast_element* dtype, const Matrix* matrix, const int64_t* numbers, Py_ssize_t count, double* out
) noexcept nogil:
    cdef Matrix rows = matrix[0]
    cdef Py_ssize_t i, j
    for i in range(count):
        for j in range(rows.columns):
            out[i * rows.columns + j] = value_at(<const fast_element*>address(&rows, numbers[i] if numbers else i, j))


cdef inline void read_rows(const Matrix* matrix, const int64_t* numbers, Py_ssize_t count, double* out) noexcept nogil:
    """Those with the given numbers, or else the first ones. Short rows of floats take no call each."""
    cdef Py_ssize_t i
    if matrix.dtype == FLOAT64:
        gather_fast(<double*>NULL, matrix, numbers, count, out)
    elif matrix.dtype == FLOAT32:
        gather_fast(<float*>NULL, matrix, numbers, count, out)
    else:
        for i in range(count):
            read_row(matrix, numbers[i] if numbers else i, out + i * matrix.columns)


cdef inline always_inlined prefetch_span(const char* start, Py_ssize_t size) noexcept nogil:
    """Inlined by force: GCC takes a function that only prefetches for one that does nothing."""
    cdef Py_ssize_t offset
    size = min(size, <Py_ssize_t>PREFETCHED_BYTES)
    for offset from 0 <= offset < size by CACHE_LINE:
        prefetch(start + offset)
    prefetch(start + size - 1)


cdef inline always_inlined prefetch_row(const Matrix* matrix, Py_ssize_t row) noexcept nogil:
    prefetch_span(address(matrix, row, 0), matrix.columns * matrix.itemsize)


cdef inline int64_t greatest_magnitude(const floating* values, Py_ssize_t count) noexcept nogil:
    """As the bits of a float64. Bits order as magnitudes do, with NaN above infinity."""
    cdef int32_t narrow = 0
    cdef int64_t wide = 0
    cdef float magnitude
    cdef Py_ssize_t j
    if floating is double:
        for j in range(count):
            wide = max(wide, (<const int64_t*>values)[j] & INT64_MAX)
        return wide
    else:
        for j in range(count):
            narrow = max(narrow, <int32_t>((<const int32_t*>values)[j] & INT32_MAX))
        memcpy(&magnitude, &narrow, sizeof(narrow))
        return key_of(magnitude)


cdef inline bint write_bytes(const floating* values, Py_ssize_t count, uint8_t* out) noexcept nogil:
    """Whether every value is a byte; if so, they are in ``out``."""
    cdef int32_t whole, lost = 0
    cdef float shifted
    cdef Py_ssize_t j
    for j in range(count):
        shifted = <float>values[j] + <float>(1 << 23)  # a byte is now the lowest bits, with no branch on range
        memcpy(&whole, &shifted, sizeof(whole))
        out[j] = <uint8_t>whole
        lost |= <floating>(whole & 255) != values[j]
    return not lost


cdef inline bint write_floats(const floating* values, Py_ssize_t count, float* out) noexcept nogil:
    """Whether float32 holds every value."""
    cdef int lost = 0
    cdef Py_ssize_t j
    for j in range(count):
        out[j] = <float>values[j]
        lost |= <float>values[j] != values[j]
    return not lost
