"""One pass over incoming rows that finds their magnitudes and, if asked, copies them."""

from libc.stdint cimport INT64_MAX, int64_t, uint8_t
from libc.string cimport memcpy

from kernels.exact cimport write_bytes
from kernels.matrix cimport *
from kernels.reading cimport read_span
from kernels.types cimport Magnitudes


cdef enum:
    SPAN = 1024  # values read at once


cdef inline int64_t greatest_magnitude(const double* values, Py_ssize_t count) noexcept nogil:
    """As bits, which order as magnitudes do, with NaN above infinity."""
    cdef int64_t bits, greatest = 0
    cdef Py_ssize_t j
    for j in range(count):
        memcpy(&bits, values + j, sizeof(bits))
        greatest = max(greatest, bits & INT64_MAX)
    return greatest


cdef inline bint write_floats(const double* values, Py_ssize_t count, float* out) noexcept nogil:
    cdef int lost = 0
    cdef Py_ssize_t j
    for j in range(count):
        out[j] = <float>values[j]
        lost |= out[j] != values[j]
    return not lost


cdef inline void copy_items(const char* source, Py_ssize_t stride, size_t size, Py_ssize_t count, char* out) noexcept nogil:
    cdef Py_ssize_t j
    if stride == <Py_ssize_t>size:
        memcpy(out, source, count * size)
    else:
        for j in range(count):
            copy_item(out + j * size, source + j * stride, size)


cdef inline bint write_span(
    const Matrix* source, const Matrix* copy, Py_ssize_t row, Py_ssize_t column, const double* values, Py_ssize_t count
) noexcept nogil:
    """Whether every value survived. The copy is dense: uint8, float32 or of the source's dtype."""
    cdef char* out = address(copy, row, column)
    if copy.dtype == FLOAT32:
        return write_floats(values, count, <float*>out)
    if copy.dtype == FLOAT64:
        memcpy(out, values, count * sizeof(double))
    elif copy.dtype == source.dtype:
        copy_items(address(source, row, column), source.column_stride, source.itemsize, count, out)
    else:
        return write_bytes(values, count, <uint8_t*>out)
    return True


cdef inline Magnitudes take_in(const Matrix* source, const Matrix* copy) noexcept nogil:
    cdef double[SPAN] values
    cdef int64_t in_row, greatest = 0, least_row = INT64_MAX
    cdef Py_ssize_t row, column, count
    cdef bint lost = False
    for row in range(source.rows):
        in_row = 0
        for column from 0 <= column < source.columns by SPAN:
            count = min(source.columns - column, <Py_ssize_t>SPAN)
            read_span(source, row, column, count, values)
            in_row = max(in_row, greatest_magnitude(values, count))
            if copy != NULL and not lost:
                lost = not write_span(source, copy, row, column, values, count)
        greatest = max(greatest, in_row)
        if in_row > 0:
            least_row = min(least_row, in_row)
    return Magnitudes(greatest, least_row, lost)
