"""Checksums at the speed of memory: zlib's would take longer than building the index again."""

import zlib

from libc.stdint cimport uint64_t
from libc.string cimport memcpy, memset

from boundary.buffers cimport allocate_part, data_of
from boundary.tasks cimport Pool, import_pool
from kernels.worker cimport Worker, divide_up


import numpy as np


# Both are part of the file format: see docs/storage.md.
cdef enum:
    PIECE_BYTES = 1 << 21
    SUMMED_LANES = 8

cdef enum:
    RUN_BYTES = 16 << 10  # copied, and then summed while in the cache
    LINE_BYTES = SUMMED_LANES * 8

cdef const Pool* pool = import_pool()


cdef struct Summing:
    const char* source
    char* copy  # or NULL
    Py_ssize_t size
    uint64_t* sums


cdef void add_lines(const char* lines, Py_ssize_t size, uint64_t* sums) noexcept nogil:
    cdef uint64_t[SUMMED_LANES] totals
    cdef uint64_t[SUMMED_LANES] running_totals
    cdef uint64_t word
    cdef Py_ssize_t offset, lane
    memcpy(totals, sums, LINE_BYTES)
    memcpy(running_totals, sums + SUMMED_LANES, LINE_BYTES)
    for offset from 0 <= offset < size by LINE_BYTES:
        for lane in range(SUMMED_LANES):
            memcpy(&word, lines + offset + 8 * lane, 8)
            totals[lane] += word
            running_totals[lane] += totals[lane]
    memcpy(sums, totals, LINE_BYTES)
    memcpy(sums + SUMMED_LANES, running_totals, LINE_BYTES)


cdef void sum_piece(void* job, Py_ssize_t piece, Worker* worker) noexcept nogil:
    cdef Summing task = (<Summing*>job)[0]
    cdef Py_ssize_t start, size, whole, stop = min((piece + 1) * PIECE_BYTES, task.size)
    cdef const char* summed = task.source if task.copy == NULL else task.copy
    cdef uint64_t* sums = task.sums + 2 * SUMMED_LANES * piece
    cdef char[LINE_BYTES] last_line
    for start from piece * PIECE_BYTES <= start < stop by RUN_BYTES:
        size = min(stop - start, <Py_ssize_t>RUN_BYTES)
        whole = size - size % LINE_BYTES
        if task.copy != NULL:
            memcpy(task.copy + start, task.source + start, size)
        add_lines(summed + start, whole, sums)
        if whole < size:
            memcpy(memset(last_line, 0, LINE_BYTES), summed + start + whole, size - whole)
            add_lines(last_line, LINE_BYTES, sums)


def aligned_bytes(Py_ssize_t size):
    """Uninitialised, as the core's own arrays are laid out."""
    return allocate_part(size, np.empty)


def checksum(source, copy, n_jobs):
    """Of a dense array's bytes, which it also copies unless that is None."""
    sums = np.zeros((divide_up(source.nbytes, PIECE_BYTES), 2, SUMMED_LANES), np.uint64)
    cdef Summing task = Summing(<char*>data_of(source), <char*>data_of(copy), source.nbytes, <uint64_t*>data_of(sums))
    pool.run(sum_piece, &task, len(sums), pool.threads_for(n_jobs, task.size / 8.0), None, NULL)
    return zlib.crc32(sums)
