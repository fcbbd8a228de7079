"""Measuring shortlists by the user's own compiled function, on all threads."""

import numpy as np

from cpython.pycapsule cimport PyCapsule_GetContext, PyCapsule_GetName, PyCapsule_GetPointer
from libc.stdint cimport int64_t

from boundary.buffers cimport data_of, view
from boundary.tasks cimport Pool, import_pool
from kernels.matrix cimport Matrix
from kernels.reading cimport prefetch_row, read_row
from kernels.worker cimport Worker, divide_up, take
from platform.atomic cimport shared_add


ctypedef double (*PlainDistance)(const double*, const double*, int64_t) noexcept nogil
ctypedef double (*DistanceWithData)(const double*, const double*, int64_t, void*) noexcept nogil

cdef enum:
    GUESSED_CYCLES = 5000  # for a pair, beyond reading it: its cost is unknown, and may be anything
    CHUNKS_PER_THREAD = 64

cdef const Pool* pool = import_pool()


cdef struct Reranking:
    Matrix rows
    Matrix queries
    const int64_t* candidates
    Py_ssize_t width
    Py_ssize_t chunk_pairs
    void* function
    bint takes_data
    void* data
    double* distances
    int64_t done


cdef void measure_chunk(void* job, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Reranking task = (<Reranking*>job)[0]
    cdef Py_ssize_t pair, start = chunk * task.chunk_pairs, columns = task.rows.columns
    cdef Py_ssize_t stop = min(start + task.chunk_pairs, task.queries.rows * task.width)
    cdef double* query = <double*>take(&worker.scratch, columns * sizeof(double))
    cdef double* row = <double*>take(&worker.scratch, columns * sizeof(double))
    for pair in range(start, stop):
        if worker.should_stop(worker):
            return
        if task.candidates[pair] == task.rows.rows:
            continue
        if pair + 1 < stop and task.candidates[pair + 1] < task.rows.rows:
            prefetch_row(&task.rows, task.candidates[pair + 1])
        read_row(&task.queries, pair // task.width, query)  # each time, since the function could write to it
        read_row(&task.rows, task.candidates[pair], row)
        if task.takes_data:
            task.distances[pair] = (<DistanceWithData>task.function)(query, row, columns, task.data)
        else:
            task.distances[pair] = (<PlainDistance>task.function)(query, row, columns)
    shared_add(&(<Reranking*>job).done, stop - start)


def open_capsule(capsule):
    """Return its name, and the addresses of its function and of its context."""
    cdef const char* name = PyCapsule_GetName(capsule)
    signature = name.decode() if name else ""
    return signature, <size_t>PyCapsule_GetPointer(capsule, name), <size_t>PyCapsule_GetContext(capsule)


def measure_candidates(rows, queries, candidates, size_t function, bint takes_data, size_t data, n_jobs, progress):
    """A candidate is a row's number, or one past the last row for none, whose distance is 0."""
    distances = np.zeros(candidates.shape)
    cdef Py_ssize_t pairs = candidates.size
    cdef int threads = pool.threads_for(n_jobs, <double>pairs * (GUESSED_CYCLES + rows.shape[1]))
    cdef Reranking task = Reranking(
        view(rows), view(queries), <int64_t*>data_of(candidates), candidates.shape[1],
        pairs // (CHUNKS_PER_THREAD * threads) + 1, <void*>function, takes_data, <void*>data,
        <double*>data_of(distances), 0,
    )
    pool.run(measure_chunk, &task, divide_up(pairs, task.chunk_pairs), threads, progress, &task.done)
    return distances
