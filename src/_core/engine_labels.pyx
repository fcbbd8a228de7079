"""Labelling points by measuring every pair, where the screen or even its plan would take longer."""

import numpy as np

from libc.stdint cimport int32_t, int64_t

from boundary.assigning cimport CACHED_CHUNK_BYTES, has_ordinary_values
from boundary.buffers cimport data_of_new, view, view_plain_numbers
from boundary.table cimport Kernels, kernels_in
from boundary.tasks cimport Pool, import_pool
from kernels.cluster_types cimport MOST_BLOCK_COLUMNS
from kernels.matrix cimport FLOAT16, Matrix, block_of
from kernels.worker cimport Worker, divide_up
from platform.atomic cimport shared_add


# Set by benchmarks.sweep.
cdef enum:
    BRIEF_CYCLES = 24000  # less than planning takes
    SETUP_CYCLES = 30000  # of the screen
    CACHED_CENTRE_VALUES = 1 << 17

cdef const Pool* pool = import_pool()
cdef object empty = np.empty, ndarray = np.ndarray, int32 = np.dtype(np.int32)


cdef struct Labelling:
    const Kernels* kernels
    Matrix rows
    Matrix centres
    Py_ssize_t chunk_rows
    int32_t* labels
    int64_t doubtful_chunks  # with a value that is huge or not finite


cdef void label_chunk(void* job, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Labelling* labelling = <Labelling*>job
    cdef Py_ssize_t start = chunk * labelling.chunk_rows
    cdef Matrix rows = block_of(&labelling.rows, start, labelling.chunk_rows, 0, labelling.rows.columns)
    if not (
        has_ordinary_values(labelling.kernels, rows)
        and labelling.kernels.label_by_measuring(&rows, &labelling.centres, labelling.labels + start, worker)
    ):
        shared_add(&labelling.doubtful_chunks, 1)


cdef double measuring_cycles(Matrix rows, double clusters) noexcept:
    return rows.rows * clusters * (8 + rows.columns / (6.0 if clusters * rows.columns < CACHED_CENTRE_VALUES else 2.0))


cdef double screening_cycles(Matrix rows, double clusters) noexcept:
    return SETUP_CYCLES + 4 * rows.columns * (clusters + 32) + rows.rows * (18 + rows.columns * (0.8 + clusters / 60))


def label_by_pairs(kernels, rows, centres, double slowdown, n_jobs):
    """None unless that pays, the centres are a plain array of floats, and all values are ordinary."""
    cdef Labelling labelling
    cdef Matrix points = view(rows)
    if type(centres) is not ndarray or view_plain_numbers(centres, &labelling.centres) != 2:
        return None
    if labelling.centres.dtype < FLOAT16:  # integers, which may be beyond float64
        return None
    cdef double cycles = measuring_cycles(points, labelling.centres.rows)
    if labelling.centres.columns != points.columns or cycles == 0:
        return None
    if cycles >= BRIEF_CYCLES and (
        points.columns <= MOST_BLOCK_COLUMNS or cycles * slowdown >= screening_cycles(points, labelling.centres.rows)
    ):
        return None
    labels = empty(points.rows, int32)
    labelling.kernels, labelling.rows, labelling.chunk_rows = kernels_in(kernels), points, points.rows
    labelling.labels, labelling.doubtful_chunks = <int32_t*>data_of_new(labels), 0
    cdef int threads = pool.threads_for(n_jobs, cycles)
    if cycles < BRIEF_CYCLES:
        pool.run_briefly(label_chunk, &labelling)
    else:
        labelling.chunk_rows = min(
            divide_up(CACHED_CHUNK_BYTES, points.columns * points.itemsize), divide_up(points.rows, threads)
        )
        pool.run(label_chunk, &labelling, divide_up(points.rows, labelling.chunk_rows), threads, None, NULL)
    return None if labelling.doubtful_chunks else labels
