"""Passes over whole arrays: checking and copying rows, and finding repeated ones."""

from libc.stdint cimport INT64_MAX, uint16_t
from libc.stdlib cimport free, malloc
from libc.string cimport memset

from boundary.buffers cimport data_of, view
from boundary.table cimport Kernels, kernels_in
from boundary.tasks cimport Pool, import_pool
from kernels.matrix cimport Matrix, block_of, flattened
from kernels.metric cimport value_of
from kernels.types cimport Magnitudes
from kernels.worker cimport Worker, divide_up


cdef enum:
    INTAKE_BYTES = 2 << 20  # a huge page, so that two threads seldom fault on the same one
    BRIEF_VALUES = 4096

cdef const Pool* pool = import_pool()


cdef struct Intake:
    const Kernels* kernels
    Matrix source
    Matrix copy  # without data if none is wanted
    Py_ssize_t chunk_rows
    Py_ssize_t chunk_columns
    Magnitudes* found  # by each chunk


cdef void take_in_chunk(void* job, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Intake* intake = <Intake*>job
    cdef Py_ssize_t row = 0, column = 0
    cdef Matrix source, copy
    if intake.chunk_columns < intake.source.columns:
        column = chunk * intake.chunk_columns
    else:
        row = chunk * intake.chunk_rows
    source = block_of(&intake.source, row, intake.chunk_rows, column, intake.chunk_columns)
    if intake.copy.data != NULL:
        copy = block_of(&intake.copy, row, intake.chunk_rows, column, intake.chunk_columns)
    intake.found[chunk] = intake.kernels.take_in(&source, &copy if intake.copy.data != NULL else NULL)


def take_in(kernels, source, copy, bint by_row, n_jobs):
    """Return the greatest magnitude, the least nonzero row's (if ``by_row``), and whether the copy is exact."""
    cdef Intake intake
    cdef Magnitudes total = Magnitudes(0, INT64_MAX, False)
    cdef Py_ssize_t chunk, chunks, values
    memset(&intake, 0, sizeof(intake))
    intake.kernels, intake.source = kernels_in(kernels), view(source)
    if copy is not None:
        intake.copy = view(copy)
    values = intake.source.rows * intake.source.columns
    if values == 0:
        return 0.0, value_of(total.least_row), True
    intake.chunk_columns = INTAKE_BYTES // intake.source.itemsize
    if not by_row and intake.source.row_stride == intake.source.columns * intake.source.column_stride:
        intake.source, intake.copy, intake.chunk_rows = flattened(intake.source), flattened(intake.copy), 1
        chunks = divide_up(values, intake.chunk_columns)
    else:
        intake.chunk_rows = divide_up(intake.chunk_columns, intake.source.columns)
        intake.chunk_columns = intake.source.columns
        chunks = divide_up(intake.source.rows, intake.chunk_rows)
    if values < BRIEF_VALUES:
        intake.found = &total
        pool.run_briefly(take_in_chunk, &intake)
        return value_of(total.greatest), value_of(total.least_row), not total.lost
    intake.found = <Magnitudes*>malloc((chunks + 1) * sizeof(Magnitudes))
    if intake.found == NULL:
        raise MemoryError
    try:
        pool.run(take_in_chunk, &intake, chunks, pool.threads_for(n_jobs, values if chunks > 1 else 0), None, NULL)
        for chunk in range(chunks):
            total.greatest = max(total.greatest, intake.found[chunk].greatest)
            total.least_row = min(total.least_row, intake.found[chunk].least_row)
            total.lost |= intake.found[chunk].lost
    finally:
        free(intake.found)
    return value_of(total.greatest), value_of(total.least_row), not total.lost


cdef struct Census:
    const Kernels* kernels
    Matrix rows
    uint16_t* counts


cdef void take_census(void* job, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Census* census = <Census*>job
    census.kernels.count_earlier_copies(&census.rows, census.counts, worker)


def count_earlier_copies(kernels, rows, counts):
    cdef Census census = Census(kernels_in(kernels), view(rows), <uint16_t*>data_of(counts))
    pool.run(take_census, &census, 1, 1, None, NULL)
