"""Bringing near queries together, for searchers that are faster so."""

from libc.stdint cimport int32_t, uint32_t

from boundary.batches cimport NO_ROW, Search
from boundary.buffers cimport allocate
from boundary.tasks cimport Pool
from kernels.matrix cimport Matrix, block_of
from kernels.types cimport Searcher
from kernels.worker cimport Worker, divide_up


cdef enum:
    LEAST_SORTED_QUERIES = 512
    MOST_SORTED_QUERIES = 1 << 23  # at once, which bounds the memory that sorting takes
    LOCATED_TOGETHER = 256
    SAMPLE_RUNS = 8
    SAMPLE_RUN = 16

cdef struct Locating:
    const Searcher* searcher
    Matrix queries
    Py_ssize_t run  # queries in a chunk...
    Py_ssize_t stride  # ...and from one chunk's first to the next one's
    uint32_t* buckets
    uint32_t* starts
    int32_t* sequence


cdef inline void locate_chunk(void* job, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Locating* locating = <Locating*>job
    cdef Matrix queries = block_of(
        &locating.queries, chunk * locating.stride, locating.run, 0, locating.queries.columns
    )
    locating.searcher.locate(locating.searcher, &queries, locating.buckets + chunk * locating.run, worker)


cdef inline void sort_by_bucket(void* job, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Locating locating = (<Locating*>job)[0]
    cdef Py_ssize_t i
    for i in range(locating.queries.rows):
        locating.starts[locating.buckets[i] + 1] += 1
    for i in range(locating.searcher.bucket_count):
        locating.starts[i + 1] += locating.starts[i]
    for i in range(locating.queries.rows):
        locating.sequence[locating.starts[locating.buckets[i]]] = <int32_t>i
        locating.starts[locating.buckets[i]] += 1


cdef inline bint come_together(Locating locating, const Pool* pool) except -1:
    """Whether, in a few short runs, most queries share the bucket of the one before."""
    cdef uint32_t[SAMPLE_RUNS * SAMPLE_RUN] buckets
    cdef Py_ssize_t i, shared = 0
    locating.run, locating.stride, locating.buckets = SAMPLE_RUN, locating.queries.rows // SAMPLE_RUNS, &buckets[0]
    pool.run(locate_chunk, &locating, SAMPLE_RUNS, 1, None, NULL)
    for i in range(1, SAMPLE_RUNS * SAMPLE_RUN):
        shared += buckets[i] == buckets[i - 1]
    return 2 * shared > SAMPLE_RUNS * SAMPLE_RUN


cdef inline int choose_sequence(Search* search, const Pool* pool, int threads, list owner, object np) except -1:
    """For the planned queries. The list keeps the memory."""
    cdef Py_ssize_t count = search.stop - search.start
    cdef const Searcher* searcher = search.searcher
    cdef Matrix queries = block_of(&search.queries, search.start, count, 0, search.queries.columns)
    cdef Locating locating = Locating(searcher, queries, LOCATED_TOGETHER, LOCATED_TOGETHER, NULL, NULL, NULL)
    search.sequence = NULL
    if count < LEAST_SORTED_QUERIES:
        return 0
    if search.left_out != NO_ROW and count == searcher.rows.rows:
        search.sequence = searcher.own_order
    elif searcher.locate != NULL and not come_together(locating, pool):
        locating.buckets = <uint32_t*>allocate(owner, count * sizeof(uint32_t), np.empty)
        locating.starts = <uint32_t*>allocate(owner, (searcher.bucket_count + 1) * sizeof(uint32_t), np.zeros)
        search.sequence = locating.sequence = <int32_t*>allocate(owner, count * sizeof(int32_t), np.empty)
        pool.run(locate_chunk, &locating, divide_up(count, LOCATED_TOGETHER), threads, None, NULL)
        pool.run(sort_by_bucket, &locating, 1, 1, None, NULL)
    return 0
