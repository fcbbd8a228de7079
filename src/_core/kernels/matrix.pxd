"""A view of a two-dimensional array of any real dtype and any strides."""

from libc.string cimport memcpy


cdef enum Dtype:
    UINT8
    INT8
    UINT16
    INT16
    UINT32
    INT32
    UINT64
    INT64
    FLOAT16
    FLOAT32
    FLOAT64

cdef struct Matrix:
    char* data
    Py_ssize_t rows
    Py_ssize_t columns
    Py_ssize_t row_stride  # in bytes, like the next two
    Py_ssize_t column_stride
    Py_ssize_t itemsize
    Dtype dtype


cdef inline char* address(const Matrix* matrix, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    return matrix.data + row * matrix.row_stride + column * matrix.column_stride


cdef inline bint has_dense_rows(const Matrix* matrix, Dtype dtype) noexcept nogil:
    return matrix.dtype == dtype and matrix.column_stride == matrix.itemsize


cdef inline Matrix block_of(
    const Matrix* matrix, Py_ssize_t row, Py_ssize_t rows, Py_ssize_t column, Py_ssize_t columns
) noexcept nogil:
    """Up to so many rows and columns from a corner."""
    cdef Matrix block = matrix[0]
    block.data = address(matrix, row, column)
    block.rows, block.columns = min(rows, matrix.rows - row), min(columns, matrix.columns - column)
    return block


cdef inline void copy_item(char* to, const char* source, Py_ssize_t itemsize) noexcept nogil:
    """Each branch is one move, where a size unknown to the compiler would be a call."""
    if itemsize == 8:
        memcpy(to, source, 8)
    elif itemsize == 4:
        memcpy(to, source, 4)
    elif itemsize == 2:
        memcpy(to, source, 2)
    else:
        to[0] = source[0]


cdef inline Matrix transposed(const Matrix* m) noexcept nogil:
    return Matrix(m.data, m.columns, m.rows, m.column_stride, m.row_stride, m.itemsize, m.dtype)


cdef inline Matrix flattened(Matrix matrix) noexcept nogil:
    """As one row, if its rows follow one another evenly."""
    if matrix.row_stride == matrix.columns * matrix.column_stride:
        matrix.columns *= matrix.rows
        matrix.rows = 1
    return matrix
