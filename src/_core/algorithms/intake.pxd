"""One pass over incoming rows that finds their magnitudes and, if asked, copies them."""

from cython cimport floating
from libc.stdint cimport INT64_MAX, int64_t, uint8_t
from libc.string cimport memcpy

from kernels.matrix cimport FLOAT32, FLOAT64, Matrix, address, copy_item, has_dense_rows
from kernels.reading cimport greatest_magnitude, read_span, write_bytes, write_floats
from kernels.types cimport Magnitudes


cdef enum:
    SPAN = 1024  # values handled at once, in the L1 cache


cdef inline void copy_items(const Matrix* source, const char* start, Py_ssize_t count, char* out) noexcept nogil:
    cdef Py_ssize_t j, size = source.itemsize, stride = source.column_stride
    if stride == size:
        memcpy(out, start, count * size)
    else:
        for j in range(count):
            copy_item(out + j * size, start + j * stride, size)


cdef inline int64_t take_in_span(
    const Matrix* source, const Matrix* copy, Py_ssize_t row, Py_ssize_t column, const floating* values,
    Py_ssize_t count, bint* lost,
) noexcept nogil:
    """The copy is dense, and is uint8, float32 or of the source's dtype."""
    cdef int64_t greatest = greatest_magnitude(values, count)
    if copy == NULL or lost[0]:
        return greatest
    if copy.dtype == source.dtype:
        copy_items(source, address(source, row, column), count, address(copy, row, column))
    elif copy.dtype == FLOAT32:
        lost[0] = not write_floats(values, count, <float*>address(copy, row, column))
    else:
        lost[0] = not write_bytes(values, count, <uint8_t*>address(copy, row, column))
    return greatest


cdef inline Magnitudes take_in(const Matrix* source, const Matrix* copy) noexcept nogil:
    cdef Magnitudes found = Magnitudes(0, INT64_MAX, False)
    cdef double[SPAN] widened
    cdef const char* start
    cdef int64_t in_span, in_row
    cdef Py_ssize_t row, column, count
    for row in range(source.rows):
        in_row = 0
        for column from 0 <= column < source.columns by SPAN:
            start, count = address(source, row, column), min(source.columns - column, <Py_ssize_t>SPAN)
            if has_dense_rows(source, FLOAT32):
                in_span = take_in_span(source, copy, row, column, <const float*>start, count, &found.lost)
            else:
                if not has_dense_rows(source, FLOAT64):
                    read_span(source, row, column, count, widened)
                    start = <const char*>widened
                in_span = take_in_span(source, copy, row, column, <const double*>start, count, &found.lost)
            in_row = max(in_row, in_span)
        found.greatest = max(found.greatest, in_row)
        if in_row > 0:
            found.least_row = min(found.least_row, in_row)
    return found
