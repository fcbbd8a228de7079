"""Views of NumPy arrays, which must be aligned, in native byte order, and kept alive by the caller."""

from cpython.buffer cimport PyBUF_RECORDS_RO, PyBuffer_Release, PyObject_GetBuffer
from libc.string cimport strchr, strlen

from kernels.matrix cimport FLOAT16, INT8, UINT8, Dtype, Matrix


cdef inline Dtype dtype_of(char code, Py_ssize_t itemsize) noexcept:
    cdef int doublings = (itemsize > 1) + (itemsize > 2) + (itemsize > 4)
    if strchr(b"efd", code):
        return <Dtype>(FLOAT16 + doublings - 1)
    return <Dtype>((INT8 if strchr(b"bhilq", code) else UINT8) + 2 * doublings)


cdef inline Matrix view(object array) except *:
    """A one-dimensional array becomes one row."""
    cdef Py_buffer buffer
    cdef Matrix matrix
    PyObject_GetBuffer(array, &buffer, PyBUF_RECORDS_RO)
    matrix.data = <char*>buffer.buf
    matrix.itemsize = buffer.itemsize
    matrix.dtype = dtype_of(buffer.format[strlen(buffer.format) - 1], buffer.itemsize)
    matrix.rows = buffer.shape[0] if buffer.ndim == 2 else 1
    matrix.row_stride = buffer.strides[0]
    matrix.columns = buffer.shape[buffer.ndim - 1]
    matrix.column_stride = buffer.strides[buffer.ndim - 1] if matrix.columns > 1 else buffer.itemsize
    PyBuffer_Release(&buffer)
    return matrix


cdef inline void* data_of(object array) except? NULL:
    """The start of a dense array, or NULL for None."""
    return NULL if array is None else view(array).data
