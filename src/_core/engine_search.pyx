"""The searches that every index offers, and the arrays that their answers go into."""

import numpy as np

from libc.math cimport INFINITY
from libc.stdint cimport int64_t
from libc.stdlib cimport calloc, free, malloc

from boundary.batches cimport ROWS_UP_TO_OWN, Search, batch_count, execute, open_search, plan
from boundary.buffers cimport data_of
from boundary.tasks cimport Pool, import_pool
from kernels.collector cimport COUNT, NEAREST, WITHIN, Collector, discard
from kernels.matrix cimport Matrix, address, copy_item
from kernels.metric cimport Metric, distance_of
from kernels.ranking cimport Pairs
from kernels.worker cimport Worker


cdef enum:
    WAVE_HITS = 4 << 20  # held outside the result at one time
    LEAST_WAVE = 768  # queries
    WAVE_GROWTH = 16

cdef const Pool* pool = import_pool()
cdef object empty = np.empty, float64 = np.dtype(np.float64), int64 = np.dtype(np.int64)


cdef int answer_all(Search* search, n_jobs, progress) except -1:
    if search.queries.rows == 0:
        return 0
    return execute(search, pool, plan(search, 0, search.queries.rows, pool, n_jobs), progress)


cdef struct Ranked:
    void* values
    int64_t* indices


cdef void deliver_nearest(
    Search* search, Py_ssize_t first, Py_ssize_t count, Collector* collectors, Worker* worker
) noexcept nogil:
    cdef double* distances = <double*>(<Ranked*>search.output).values + first * search.k
    cdef int64_t* indices = (<Ranked*>search.output).indices + first * search.k
    cdef Metric metric = search.searcher.metric
    cdef Py_ssize_t i, j, k = search.k
    cdef Pairs found
    for i in range(count):
        found = collectors[i].found
        for j in range(found.count):
            distances[i * k + j], indices[i * k + j] = distance_of(&metric, found.keys[j]), found.rows[j]
        for j in range(found.count, k):
            distances[i * k + j], indices[i * k + j] = INFINITY, search.searcher.candidates


def nearest(searcher, queries, Py_ssize_t k, max_distance, allowed, n_jobs, progress):
    """Return distances and indices, with one dimension if the queries have one."""
    cdef Search search = open_search(searcher, queries, NEAREST, max_distance, allowed)
    cdef object shape = k
    if queries is None or queries.ndim == 2:
        shape = (search.queries.rows, shape)
    distances, indices = empty(shape, float64), empty(shape, int64)
    cdef Ranked output = Ranked(data_of(distances), <int64_t*>data_of(indices))
    search.k, search.deliver, search.output = k, deliver_nearest, &output
    answer_all(&search, n_jobs, progress)
    return distances, indices


cdef void deliver_selected(
    Search* search, Py_ssize_t first, Py_ssize_t count, Collector* collectors, Worker* worker
) noexcept nogil:
    cdef Matrix array = search.queries
    cdef char* values = <char*>(<Ranked*>search.output).values + first * search.k * array.itemsize
    cdef int64_t* indices = (<Ranked*>search.output).indices + first * search.k
    cdef Py_ssize_t i, j, k = search.k
    for i in range(count):
        for j in range(k):
            indices[i * k + j] = collectors[i].found.rows[j]
            copy_item(
                values + (i * k + j) * array.itemsize, address(&array, first + i, indices[i * k + j]), array.itemsize
            )


def select(selector, array, Py_ssize_t k, n_jobs):
    """Return the values and the places of the best ``k`` in each row of the selector's array."""
    cdef Search search = open_search(selector, array, NEAREST, None, None)
    values, indices = empty((len(array), k), array.dtype), empty((len(array), k), int64)
    cdef Ranked output = Ranked(data_of(values), <int64_t*>data_of(indices))
    search.k, search.deliver, search.output = k, deliver_selected, &output
    answer_all(&search, n_jobs, None)
    return values, indices


cdef void deliver_counts(
    Search* search, Py_ssize_t first, Py_ssize_t count, Collector* collectors, Worker* worker
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        (<int64_t*>search.output)[first + i] = collectors[i].accepted


def count_within(searcher, queries, radii, allowed, n_jobs, progress):
    cdef Search search = open_search(searcher, queries, COUNT, radii, allowed)
    counts = empty(search.queries.rows, int64)
    search.deliver, search.output = deliver_counts, data_of(counts)
    answer_all(&search, n_jobs, progress)
    return counts


# The hits of one wave of queries, held until their number is known.
cdef struct Wave:
    const Search* search
    int64_t* offsets  # at first each query's count, one place late
    int64_t** held  # for each batch, its (key, row) pairs
    double* distances  # NULL to write (query, row) pairs to `indices`
    int64_t* indices


cdef void hold_hits(
    Search* search, Py_ssize_t first, Py_ssize_t count, Collector* collectors, Worker* worker
) noexcept nogil:
    cdef Wave* wave = <Wave*>search.output
    cdef Py_ssize_t i, j, total = 0
    cdef int64_t* held
    for i in range(count):
        wave.offsets[first + i + 1] = collectors[i].found.count
        total += collectors[i].found.count
    held = <int64_t*>malloc(2 * total * sizeof(int64_t) + 1)
    wave.held[(first - search.start) // search.batch_size] = held
    if held == NULL:
        worker.scratch.exhausted = True
        return
    for i in range(count):
        for j in range(collectors[i].found.count):
            held[0], held[1] = collectors[i].found.keys[j], collectors[i].found.rows[j]
            held += 2
        discard(collectors + i)


cdef void write_hits(void* job, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Wave* wave = <Wave*>job
    cdef Metric metric = wave.search.searcher.metric
    cdef const int64_t* held = wave.held[chunk]
    cdef Py_ssize_t query, hit, first = wave.search.start + chunk * wave.search.batch_size
    for query in range(first, min(first + wave.search.batch_size, wave.search.stop)):
        for hit in range(wave.offsets[query], wave.offsets[query + 1]):
            if wave.distances == NULL:
                wave.indices[2 * hit], wave.indices[2 * hit + 1] = query, held[1]
            else:
                wave.distances[hit], wave.indices[hit] = distance_of(&metric, held[0]), held[1]
            held += 2


cdef object extended(array, Py_ssize_t length):
    if array is None:
        return None
    shape = (length, *array.shape[1:])
    if len(array) == 0:
        return empty(shape, array.dtype)
    array.resize(shape, refcheck=False)  # realloc moves a large array's pages without copying them
    return array


cdef tuple gather_hits(Search* search, distances, indices, n_jobs, progress):
    """Answer in waves, each added to the result before the next, so that hits are never all held twice."""
    cdef Py_ssize_t i, stop, start = 0, size = max(WAVE_HITS // search.searcher.candidates, LEAST_WAVE)
    cdef int threads
    offsets = np.zeros(search.queries.rows + 1, int64)
    cdef Wave wave = Wave(search, <int64_t*>data_of(offsets), NULL, NULL, NULL)
    search.deliver, search.output = hold_hits, &wave
    while start < search.queries.rows:
        stop = min(start + size, search.queries.rows)
        threads = plan(search, start, stop, pool, n_jobs)
        wave.held = <int64_t**>calloc(batch_count(search), sizeof(int64_t*))
        if wave.held == NULL:
            raise MemoryError
        try:
            execute(search, pool, threads, progress)
            for i in range(start, stop):
                wave.offsets[i + 1] += wave.offsets[i]
            distances, indices = extended(distances, wave.offsets[stop]), extended(indices, wave.offsets[stop])
            wave.distances, wave.indices = <double*>data_of(distances), <int64_t*>data_of(indices)
            pool.run(write_hits, &wave, batch_count(search), threads, None, NULL)
        finally:
            for i in range(batch_count(search)):
                free(wave.held[i])
            free(wave.held)
        size = min(WAVE_GROWTH * size, WAVE_HITS * size // (wave.offsets[stop] - wave.offsets[start] + 1) + 1)
        start = stop
    return distances, indices, offsets


def within(searcher, queries, radii, allowed, n_jobs, progress):
    """Return flat distances and indices, and where each query's begin."""
    cdef Search search = open_search(searcher, queries, WITHIN, radii, allowed)
    return gather_hits(&search, empty(0, float64), empty(0, int64), n_jobs, progress)


def pairs_within(searcher, radii, n_jobs, progress):
    cdef Search search = open_search(searcher, None, WITHIN, radii, None)
    search.left_out = ROWS_UP_TO_OWN
    return gather_hits(&search, None, empty((0, 2), int64), n_jobs, progress)[1]
