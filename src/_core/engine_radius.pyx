"""The searches whose answers grow as they are found: all rows within a radius."""

import numpy as np

from libc.stdint cimport int64_t
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memcpy

from boundary.batches cimport ROWS_UP_TO_OWN, Search, batch_count, execute, open_search, plan, query_at
from boundary.buffers cimport data_of
from boundary.sequence cimport MOST_SORTED_QUERIES, choose_sequence
from boundary.tasks cimport Pool, import_pool
from kernels.collector cimport BY_ROW, WITHIN, Order, discard
from kernels.ranking cimport Pairs
from kernels.types cimport Batch
from kernels.worker cimport Worker


cdef enum:
    WAVE_HITS = 4 << 20  # held outside the result at one time
    LEAST_WAVE = 768  # queries
    BRIEF_HITS = 4096
    WAVE_GROWTH = 64

cdef const Pool* pool = import_pool()
cdef object empty = np.empty, int64 = np.dtype(np.int64)


# The hits of one wave of queries, held until their number is known.
cdef struct Wave:
    const Search* search
    int64_t* offsets  # at first each query's count, one place late
    char** held  # for each batch, query after query: the rows and then, unless they are BY_ROW, their keys
    double* distances  # or NULL
    int64_t* indices
    bint writes_pairs  # (query, row), in place of the row alone


cdef void hold_hits(Search* search, const Batch* batch, Py_ssize_t number, Worker* worker) noexcept nogil:
    cdef Wave* wave = <Wave*>search.output
    cdef Py_ssize_t i, size, total = 0
    cdef Pairs found
    for i in range(batch.count):
        wave.offsets[batch.numbers[i] + 1] = batch.collectors[i].found.count
        total += batch.collectors[i].found.count
    cdef char* held = <char*>malloc((1 + (search.order != BY_ROW)) * total * sizeof(int64_t) + 1)
    wave.held[number] = held
    worker.scratch.exhausted |= held == NULL
    for i in range(batch.count if held else 0):
        found = batch.collectors[i].found
        size = found.count * sizeof(int64_t)
        if size:
            memcpy(held, found.rows, size)
            held += size
            if search.order != BY_ROW:
                memcpy(held, found.keys, size)
                held += size
        discard(batch.collectors + i)


cdef void write_hits(void* job, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Wave* wave = <Wave*>job
    cdef const Search* search = wave.search
    cdef const int64_t* held = <const int64_t*>wave.held[chunk]
    cdef Py_ssize_t place, query, j, start, count, first = chunk * search.batch_size
    for place in range(first, min(first + search.batch_size, search.stop - search.start)):
        query = query_at(search, place)
        start, count = wave.offsets[query], wave.offsets[query + 1] - wave.offsets[query]
        if wave.writes_pairs:
            for j in range(count):
                wave.indices[2 * (start + j)], wave.indices[2 * (start + j) + 1] = query, held[j]
        else:
            memcpy(wave.indices + start, held, count * sizeof(int64_t))
        held += count
        if wave.distances != NULL:
            search.searcher.write_distances(&search.searcher.metric, held, count, wave.distances + start)
            held += count


cdef object extended(array, Py_ssize_t length):
    if array is None:
        return None
    cdef object shape = length
    if array.ndim == 2:
        shape = (shape, 2)
    if len(array) == 0:
        return empty(shape, array.dtype)
    array.resize(shape, refcheck=False)  # realloc moves a large array's pages without copying them
    return array


cdef tuple gather_hits(Search* search, distances, indices, n_jobs, progress):
    """Answer in waves, each added to the result before the next, so that hits are never all held twice."""
    cdef Py_ssize_t i, stop, start = 0, size = max(WAVE_HITS // search.searcher.candidates, LEAST_WAVE)
    cdef int threads
    offsets = np.zeros(search.queries.rows + 1, int64)
    cdef Wave wave = Wave(search, <int64_t*>data_of(offsets), NULL, NULL, NULL, indices.ndim == 2)
    search.deliver, search.output = hold_hits, &wave
    while start < search.queries.rows:
        stop = min(start + min(size, <Py_ssize_t>MOST_SORTED_QUERIES), search.queries.rows)
        threads, owner = plan(search, start, stop, pool, n_jobs), []
        choose_sequence(search, pool, threads, owner, np)
        wave.held = <char**>calloc(batch_count(search), sizeof(char*))
        if wave.held == NULL:
            raise MemoryError
        try:
            execute(search, pool, threads, progress)
            for i in range(start, stop):
                wave.offsets[i + 1] += wave.offsets[i]
            distances, indices = extended(distances, wave.offsets[stop]), extended(indices, wave.offsets[stop])
            wave.distances, wave.indices = <double*>data_of(distances), <int64_t*>data_of(indices)
            if batch_count(search) == 1 and wave.offsets[stop] < BRIEF_HITS:
                pool.run_briefly(write_hits, &wave)
            else:
                pool.run(write_hits, &wave, batch_count(search), threads, None, NULL)
        finally:
            for i in range(batch_count(search)):
                free(wave.held[i])
            free(wave.held)
        size = min(WAVE_GROWTH * size, WAVE_HITS * size // (wave.offsets[stop] - wave.offsets[start] + 1) + 1)
        start = stop
    return distances, indices, offsets


def within(searcher, queries, radii, allowed, int order, n_jobs, progress):
    """Return flat distances (None if ordered by row) and indices, and where each query's begin."""
    cdef Search search = open_search(searcher, queries, WITHIN, 0, radii, allowed)
    search.order = <Order>order
    return gather_hits(&search, None if order == BY_ROW else empty(0), empty(0, int64), n_jobs, progress)


def pairs_within(searcher, radii, n_jobs, progress):
    cdef Search search = open_search(searcher, None, WITHIN, 0, radii, None)
    search.left_out, search.order = ROWS_UP_TO_OWN, BY_ROW
    return gather_hits(&search, None, empty((0, 2), int64), n_jobs, progress)[1]
