"""Working on a thread that belongs to someone else's compiled code: no pool, no GIL, and no exceptions."""

from libc.math cimport INFINITY, fmod
from libc.stdint cimport uint64_t, uintptr_t

from boundary.table cimport Kernels
from boundary.tasks cimport ChunkFunction, Crew
from kernels.matrix cimport FLOAT16, FLOAT64, UINT8, Dtype, Matrix, flattened
from kernels.metric cimport value_of
from kernels.reading cimport read_row
from kernels.worker cimport Arena, Worker, recycle, release, take
from platform.cpu cimport begin_ieee_arithmetic, end_ieee_arithmetic
from nearwise.capi cimport *


cdef enum:
    KEPT_WORKSPACE_BYTES = 16 << 20

cdef struct Guest:
    Crew crew
    Worker worker
    Arena call_scratch  # lasts for a whole call, where the worker's lasts for a chunk
    uint64_t arithmetic


cdef inline bint stop_if_exhausted(Worker* worker) noexcept nogil:
    return worker.scratch.exhausted


cdef inline bint run_alone(Crew* crew, ChunkFunction do_chunk, void* job, Py_ssize_t chunks) noexcept nogil:
    cdef Worker* worker = &(<Guest*>crew).worker
    cdef Py_ssize_t chunk = 0
    while chunk < chunks and not worker.scratch.exhausted:
        do_chunk(job, chunk, worker)
        recycle(&worker.scratch)
        chunk += 1
    return not worker.scratch.exhausted


cdef inline Guest* begin_call(nw_workspace* workspace) noexcept nogil:
    (<Guest*>workspace).arithmetic = begin_ieee_arithmetic()
    return <Guest*>workspace


cdef inline bint tidy_arena(Arena* arena) noexcept nogil:
    """Returns whether it had run out."""
    cdef bint was_exhausted = arena.exhausted
    recycle(arena)
    if arena.slab != NULL and arena.slab.size > KEPT_WORKSPACE_BYTES:
        release(arena)
    arena.exhausted = False
    return was_exhausted


cdef inline nw_status end_call(Guest* guest, nw_status status) noexcept nogil:
    end_ieee_arithmetic(guest.arithmetic)
    return NW_NO_MEMORY if tidy_arena(&guest.worker.scratch) | tidy_arena(&guest.call_scratch) else status


cdef inline bint as_matrix(const nw_matrix* given, Matrix* matrix) noexcept nogil:
    """Returns whether it is sound."""
    if given == NULL or not NW_UINT8 <= given.dtype <= NW_FLOAT64 or given.rows < 0 or given.columns < 1:
        return False
    cdef Py_ssize_t size = 1 << (given.dtype - NW_UINT8)
    matrix[0] = Matrix(
        <char*>given.data, given.rows, given.columns, given.row_stride,
        given.column_stride if given.columns > 1 else size,
        size, UINT8 if given.dtype == NW_UINT8 else <Dtype>(FLOAT16 + (given.dtype - NW_FLOAT16)),
    )
    cdef uintptr_t offsets = <uintptr_t>given.data | <uintptr_t>(given.row_stride | matrix.column_stride)
    return offsets & (size - 1) == 0 and (given.data != NULL or given.rows == 0)


cdef inline double greatest_in(const Kernels* kernels, Matrix matrix) noexcept nogil:
    """NaN if any value is."""
    matrix = flattened(matrix)
    return value_of(kernels.take_in(&matrix, NULL).greatest)


cdef inline Matrix wrapped_into_box(const Matrix* queries, const double* periods, Arena* arena) noexcept nogil:
    """As ``nearwise._rows.wrapped``. It has no data if memory ran out."""
    cdef Py_ssize_t i, j, columns = queries.columns
    cdef double* values = <double*>take(arena, queries.rows * columns * sizeof(double))
    cdef double value
    if values:
        for i in range(queries.rows):
            read_row(queries, i, values + i * columns)
            for j in range(columns):
                if periods[j] < INFINITY:
                    value = fmod(values[i * columns + j], periods[j])
                    value += periods[j] if value < 0 else 0
                    values[i * columns + j] = value if value < periods[j] else 0
    return Matrix(
        <char*>values, queries.rows, columns, columns * sizeof(double), sizeof(double), sizeof(double), FLOAT64
    )
