"""The searches whose answers grow as they are found: all rows within a radius."""

import numpy as np

from libc.stdint cimport int64_t
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memcpy

from boundary.batches cimport ROWS_UP_TO_OWN, Search, batch_count, execute, open_search, plan, query_at
from boundary.buffers cimport allocate, data_of
from boundary.sequence cimport MOST_SORTED_QUERIES, choose_sequence
from boundary.tasks cimport Pool, import_pool
from kernels.collector cimport BY_ROW, WITHIN, Order, discard
from kernels.ranking cimport Pairs
from kernels.types cimport Batch
from kernels.worker cimport ALIGNMENT, Worker
from platform.atomic cimport shared_add


cdef enum:
    WAVE_HITS = 2 << 20  # held outside the result at one time
    LEAST_WAVE = 32  # queries
    LEAST_STORED_HITS = 1 << 18
    BRIEF_HITS = 4096
    WAVE_GROWTH = 32

cdef const Pool* pool = import_pool()
cdef object empty = np.empty, int64 = np.dtype(np.int64)


# The hits of one wave of queries, held until their number is known.
cdef struct Wave:
    const Search* search
    int64_t* offsets  # at first each query's count, one place late
    char** held  # for each batch, query after query: the rows and then, if wanted, their keys
    char* store  # where most of those are held: huge pages, used again by each wave
    int64_t store_size
    int64_t store_used
    double* distances  # or NULL
    int64_t* indices
    bint holds_keys
    bint writes_pairs  # (query, row), in place of the row alone


cdef void hold_hits(Search* search, const Batch* batch, Py_ssize_t number, Worker* worker) noexcept nogil:
    cdef Wave* wave = <Wave*>search.output
    cdef Py_ssize_t i, size, total = 0
    cdef Pairs found
    for i in range(batch.count):
        wave.offsets[batch.numbers[i] + 1] = batch.collectors[i].found.count
        total += batch.collectors[i].found.count
    size = (1 + wave.holds_keys) * total * sizeof(int64_t) + ALIGNMENT
    cdef int64_t used = shared_add(&wave.store_used, size)
    cdef char* held = wave.store + used if used + size <= wave.store_size else <char*>malloc(size)
    wave.held[number] = held
    worker.scratch.exhausted |= held == NULL
    if held:
        for i in range(batch.count):
            found = batch.collectors[i].found
            size = found.count * sizeof(int64_t)
            if size:
                memcpy(held, found.rows, size)
                held += size
                if wave.holds_keys:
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


cdef object with_room(array, Py_ssize_t used, Py_ssize_t needed, Py_ssize_t expected):
    """Pages that are never touched cost nothing, so a new array may as well be generous."""
    if array is None or len(array) >= needed:
        return array
    if used > 2 * WAVE_HITS:
        array.resize(shape_like(array, needed), refcheck=False)  # realloc moves pages without copying them
        return array
    try:
        larger = empty(shape_like(array, expected), array.dtype)
    except (MemoryError, ValueError):
        larger = empty(shape_like(array, needed), array.dtype)
    if used:
        larger[:used] = array[:used]
    return larger


cdef object shape_like(array, length):
    if array.ndim == 2:
        return length, 2
    return length


cdef void free_held(Wave* wave) noexcept:
    cdef Py_ssize_t i
    for i in range(batch_count(wave.search)):
        if not <size_t>(wave.held[i] - wave.store) < <size_t>wave.store_size:
            free(wave.held[i])
    free(wave.held)


cdef tuple gather_hits(Search* search, distances, indices, n_jobs, progress):
    """Answer in waves, each added to the result before the next, so that hits are never all held twice."""
    cdef Py_ssize_t i, stop, total = 0, expected, start = 0, queries = search.queries.rows
    cdef Py_ssize_t size = max(4 * WAVE_HITS // search.searcher.candidates, LEAST_WAVE)
    cdef int threads
    offsets, store = np.zeros(queries + 1, int64), []
    cdef Wave wave = Wave(
        search, <int64_t*>data_of(offsets), NULL, NULL, 0, 0, NULL, NULL, distances is not None, indices.ndim == 2
    )
    search.deliver, search.output = hold_hits, &wave
    while start < queries:
        stop = min(start + min(size, <Py_ssize_t>MOST_SORTED_QUERIES), queries)
        threads, owner = plan(search, start, stop, pool, n_jobs), []
        choose_sequence(search, pool, threads, owner, np)
        if not store and <double>total * queries > <double>LEAST_STORED_HITS * start:
            wave.store_size = 3 * WAVE_HITS * sizeof(int64_t)
            wave.store = <char*>allocate(store, wave.store_size, empty)
        wave.held, wave.store_used = <char**>calloc(batch_count(search), sizeof(char*)), 0
        if wave.held == NULL:
            raise MemoryError
        try:
            execute(search, pool, threads, progress)
            for i in range(start, stop):
                wave.offsets[i + 1] += wave.offsets[i]
            total = wave.offsets[stop]
            expected = total + <Py_ssize_t>min(4.0 * total * (queries - stop) / stop, 1e12)
            distances = with_room(distances, wave.offsets[start], total, expected)
            indices = with_room(indices, wave.offsets[start], total, expected)
            wave.distances, wave.indices = <double*>data_of(distances), <int64_t*>data_of(indices)
            if batch_count(search) == 1 and total < BRIEF_HITS:
                pool.run_briefly(write_hits, &wave)
            else:
                pool.run(write_hits, &wave, batch_count(search), threads, None, NULL)
        finally:
            free_held(&wave)
        size = min(WAVE_GROWTH * (stop - start), WAVE_HITS * (stop - start) // (total - wave.offsets[start] + 1) + 1)
        start = stop
    for array in (distances, indices):
        if array is not None and len(array) > total:
            array.resize(shape_like(array, total), refcheck=False)
    return distances, indices, offsets


def within(searcher, queries, radii, allowed, int order, n_jobs, progress):
    """Return flat distances (None if ordered by row) and indices, and where each query's begin."""
    cdef Search search = open_search(searcher, queries, WITHIN, 0, radii, allowed)
    search.order = <Order>order
    return gather_hits(&search, None if order == BY_ROW else empty(0), empty(0, int64), n_jobs, progress)


def pairs_within(searcher, radii, int order, n_jobs, progress):
    cdef Search search = open_search(searcher, None, WITHIN, 0, radii, None)
    search.left_out, search.order = ROWS_UP_TO_OWN, <Order>order
    return gather_hits(&search, None, empty((0, 2), int64), n_jobs, progress)[1]
