"""Views of NumPy arrays, which must be aligned, in native byte order, and kept alive by the caller."""

from cpython.buffer cimport PyBUF_RECORDS_RO, PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.object cimport PyObject
from libc.stdint cimport uintptr_t
from libc.string cimport strchr, strlen

from kernels.matrix cimport FLOAT16, INT8, UINT8, Dtype, Matrix
from kernels.metric cimport EUCLIDEAN, UNMAPPED, Mapping, Metric, MetricKind, make_metric
from kernels.types cimport Frame
from kernels.worker cimport ALIGNMENT, round_up


# How an ndarray begins, which NumPy's ABI fixes: PyArray_DATA compiles to the same.
cdef struct ArrayHead:
    PyObject head
    void* data


cdef inline Dtype dtype_of(char code, Py_ssize_t itemsize) noexcept:
    cdef int doublings = (itemsize > 1) + (itemsize > 2) + (itemsize > 4)
    if strchr(b"efd", code):
        return <Dtype>(FLOAT16 + doublings - 1)
    return <Dtype>((INT8 if strchr(b"bhilq", code) else UINT8) + 2 * doublings)


cdef inline Matrix matrix_in(const Py_buffer* buffer) noexcept:
    """A one-dimensional array becomes one row."""
    cdef Matrix matrix
    matrix.data = <char*>buffer.buf
    matrix.itemsize = buffer.itemsize
    matrix.dtype = dtype_of(buffer.format[strlen(buffer.format) - 1], buffer.itemsize)
    matrix.rows = buffer.shape[0] if buffer.ndim == 2 else 1
    matrix.row_stride = buffer.strides[0]
    matrix.columns = buffer.shape[buffer.ndim - 1]
    matrix.column_stride = buffer.strides[buffer.ndim - 1] if matrix.columns > 1 else buffer.itemsize
    return matrix


cdef inline Matrix view(object array) except *:
    cdef Py_buffer buffer
    PyObject_GetBuffer(array, &buffer, PyBUF_RECORDS_RO)
    cdef Matrix matrix = matrix_in(&buffer)
    PyBuffer_Release(&buffer)
    return matrix


cdef inline int view_plain_numbers(object array, Matrix* matrix) except -1:
    """For an unchecked array: the dimensions of native, aligned rows of numbers, and 0 for anything else."""
    cdef Py_buffer buffer
    cdef int dimensions = 0
    try:
        PyObject_GetBuffer(array, &buffer, PyBUF_RECORDS_RO)
    except ValueError:  # dates have no buffer
        return 0
    if buffer.format[0] in b"fdeBbHhIiLlQq" and 0 < buffer.ndim <= 2:
        matrix[0], dimensions = matrix_in(&buffer), buffer.ndim
    PyBuffer_Release(&buffer)
    return dimensions


cdef inline void* data_of(object array) except? NULL:
    """The start of a dense array, or NULL for None."""
    cdef Py_buffer buffer
    if array is None:
        return NULL
    PyObject_GetBuffer(array, &buffer, PyBUF_SIMPLE)
    PyBuffer_Release(&buffer)
    return buffer.buf


cdef inline void* data_of_new(object array) noexcept:
    """The same for what ``np.empty`` returned, whose first buffer would take as long to make as it did."""
    return (<ArrayHead*><PyObject*>array).data


cdef inline Metric metric_of(object source, Py_ssize_t columns) except *:
    """From a nearwise._metrics.Metric, whose arrays it points into."""
    cdef Metric metric = make_metric(<MetricKind><int>source.kind, source.p, columns)
    metric.mapping = <Mapping><int>source.mapping
    if metric.mapping != UNMAPPED:
        metric.parameters, metric.gains = <double*>data_of(source.parameters), <double*>data_of(source.gains)
        metric.amplification, metric.image_kind = source.amplification, EUCLIDEAN
        metric.image_columns = source.image_columns(columns)
    return metric


cdef inline Frame frame_of(object frame) except *:
    """From a centre and a scale. None gives one without a centre."""
    return Frame(NULL, 1) if frame is None else Frame(<double*>data_of(frame[0]), frame[1])


cdef inline void* allocate(list owner, Py_ssize_t size, object make) except NULL:
    """Aligned bytes from ``np.empty`` or ``np.zeros``, which ask for huge pages. The list keeps them."""
    owner.append(make(size + 2 * ALIGNMENT, "u1"))
    return <void*>round_up(<uintptr_t>data_of(owner[len(owner) - 1]), ALIGNMENT)


cdef inline object allocate_part(Py_ssize_t size, object make):
    """The same, as an array of just those bytes."""
    memory = make(size + 2 * ALIGNMENT, "u1")
    cdef Py_ssize_t start = -<uintptr_t>data_of(memory) % ALIGNMENT
    return memory[start:start + size]


cdef inline void* part_of(dict parts, str name, Py_ssize_t size, object make) except NULL:
    """Memory that a file may hold: the part of that name if there is one, and else a new one."""
    if name not in parts:
        parts[name] = allocate_part(size, make)
    cdef void* memory = data_of(parts[name])
    if parts[name].nbytes != size or <uintptr_t>memory % ALIGNMENT:
        raise ValueError(f"its {name} have the wrong size or alignment")
    return memory
