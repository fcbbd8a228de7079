"""Cutting queries into batches, running them through any searcher, and handing on each one's answer."""

from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport UINT16_MAX, int32_t, int64_t, uint8_t
from libc.string cimport memset

from boundary.buffers cimport data_of, view
from boundary.tasks cimport Pool
from kernels.collector cimport NEAREST, WITHIN, Collector, Goal, Order, discard, fixed_capacity, new_collector
from kernels.matrix cimport Matrix
from kernels.metric cimport greatest_key_within
from kernels.types cimport Batch, Searcher, Visibility
from kernels.worker cimport Arena, Worker, divide_up, release, round_up, take
from platform.atomic cimport shared_add


cdef enum:
    SCRATCH_BYTES = 128 << 20  # for all threads' queries together
    BYTES_PER_RANK = 224  # a collector's two pairs and a shortlist's 24 rows
    BYTES_PER_SEARCH = 10 << 10
    LEAST_QUERIES_PER_THREAD = 48  # with fewer, threads divide the rows instead
    LEAST_SHARE = 2048  # rows, plus sixteen for each neighbour
    BRIEF_CYCLES = 20000
    BATCH_MULTIPLE = 6  # a tile's height

# Which rows a query may not find, where the queries are the rows themselves.
cdef enum LeftOut:
    NO_ROW
    OWN_ROW
    ROWS_UP_TO_OWN

cdef struct Search:
    const Searcher* searcher
    Matrix queries
    Goal goal
    Py_ssize_t k
    LeftOut left_out
    const double* radii  # NULL for no limit
    bint radius_per_query
    Order order
    Visibility visibility
    # Takes a concluded batch, and its number in the plan. `output` is its own to use.
    void (*deliver)(Search*, const Batch*, Py_ssize_t, Worker*) noexcept nogil
    void* output
    int64_t answered
    # The plan for the queries from `start` to `stop`.
    Py_ssize_t start
    Py_ssize_t stop
    const int32_t* sequence  # in which to take them, counted from `start`; NULL for as they come
    Py_ssize_t batch_size
    Py_ssize_t shares
    Collector* by_share  # where rows are divided: all the queries' collectors, share after share


cdef inline Visibility visibility_for(
    const Searcher* searcher, Goal goal, Py_ssize_t k, bint is_own, const uint8_t* allowed
) noexcept nogil:
    if goal == NEAREST and allowed == NULL and k < UINT16_MAX:
        return Visibility(NULL, 0, searcher.earlier_copies, k + is_own)
    return Visibility(allowed, 0, NULL, 0)


cdef inline Search search_of(
    const Searcher* searcher, Goal goal, Py_ssize_t k, bint is_own, const uint8_t* allowed
) noexcept nogil:
    """Its queries are the searcher's rows, of which each leaves itself out if they are its own."""
    cdef Search search
    memset(&search, 0, sizeof(search))
    search.searcher, search.queries, search.left_out = searcher, searcher.rows, OWN_ROW if is_own else NO_ROW
    search.goal, search.k, search.visibility = goal, k, visibility_for(searcher, goal, k, is_own, allowed)
    return search


cdef inline const Searcher* searcher_in(object source) except NULL:
    return <const Searcher*>PyCapsule_GetPointer(source.handle, "nearwise.Searcher")


cdef inline Search open_search(
    object searcher, object queries, Goal goal, Py_ssize_t k, object radii, object allowed
) except *:
    """With no queries, each of the searcher's rows is one, and leaves itself out."""
    cdef Search search = search_of(searcher_in(searcher), goal, k, queries is None, <const uint8_t*>data_of(allowed))
    if queries is not None:
        search.queries = view(queries)
    search.radii, search.radius_per_query = <const double*>data_of(radii), radii is not None and len(radii) > 1
    return search


cdef inline Py_ssize_t query_at(const Search* search, Py_ssize_t place) noexcept nogil:
    return search.start + (place if search.sequence == NULL else search.sequence[place])


cdef inline Collector* open_collectors(
    const Search* search, Py_ssize_t first_place, Py_ssize_t count, Py_ssize_t copies, Arena* arena
) noexcept nogil:
    cdef Py_ssize_t i, query, capacity = fixed_capacity(search.goal, search.k)
    cdef Collector* collectors = <Collector*>take(arena, copies * count * sizeof(Collector))
    cdef int64_t* pairs = <int64_t*>take(arena, copies * count * 2 * capacity * sizeof(int64_t))
    cdef Collector model = new_collector(search.goal, search.order, search.k, copies > 1)
    if arena.exhausted:
        return NULL
    for i in range(copies * count):
        query = query_at(search, first_place + (i if copies == 1 else i % count))
        if search.radii != NULL and (i == 0 or search.radius_per_query):
            model.limit = greatest_key_within(&search.searcher.metric, search.radii[query * search.radius_per_query])
        if capacity:
            model.found.keys, model.found.rows = pairs + 2 * i * capacity, pairs + (2 * i + 1) * capacity
        if search.left_out != NO_ROW:
            model.first_left_out, model.own_row = query if search.left_out == OWN_ROW else 0, query
        collectors[i] = model
    return collectors


cdef inline void discard_all(Collector* collectors, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        discard(collectors + i)


cdef inline Batch batch_at(const Search* search, Py_ssize_t number, Py_ssize_t share, Arena* arena) noexcept nogil:
    """It has no collectors if memory ran out."""
    cdef Py_ssize_t i, first = number * search.batch_size
    cdef Py_ssize_t count = min(search.batch_size, search.stop - search.start - first)
    cdef int64_t* numbers = <int64_t*>take(arena, count * sizeof(int64_t))
    cdef Batch batch = Batch(&search.queries, numbers, count, NULL, search.visibility, share, search.shares)
    if numbers == NULL:
        return batch
    for i in range(count):
        numbers[i] = query_at(search, first + i)
    if search.shares > 1:
        batch.collectors = search.by_share + share * (search.stop - search.start) + first
    else:
        batch.collectors = open_collectors(search, first, count, 1, arena)
    return batch


cdef inline void hand_on(Search* search, const Batch* batch, Py_ssize_t number, Worker* worker) noexcept nogil:
    if not worker.should_stop(worker):
        search.deliver(search, batch, number, worker)
        shared_add(&search.answered, batch.count)


cdef inline void answer_batch(void* job, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Search* search = <Search*>job
    cdef Batch batch = batch_at(search, chunk, 0, &worker.scratch)
    if batch.collectors != NULL:
        search.searcher.search(search.searcher, &batch, worker)
        hand_on(search, &batch, chunk, worker)
        discard_all(batch.collectors, batch.count if search.goal == WITHIN else 0)


cdef inline void search_share(void* job, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Search* search = <Search*>job
    cdef Batch batch = batch_at(search, chunk // search.shares, chunk % search.shares, &worker.scratch)
    if batch.collectors != NULL:
        search.searcher.search(search.searcher, &batch, worker)


cdef inline void merge_shares(void* job, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Search* search = <Search*>job
    cdef Batch batch = batch_at(search, chunk, 0, &worker.scratch)
    cdef Py_ssize_t i, share
    cdef Collector* other
    if batch.collectors == NULL:
        return
    for share in range(1, search.shares):
        other = batch.collectors + share * (search.stop - search.start)
        for i in range(batch.count):
            search.searcher.merge(batch.collectors + i, other + i, worker)
            discard(other + i)
    hand_on(search, &batch, chunk, worker)


cdef inline double cycles_of(const Search* search, Py_ssize_t count) noexcept nogil:
    return search.searcher.cycles_per_batch + count * (search.searcher.cycles_per_query + 50.0 * search.k)


cdef inline void plan_for_threads(Search* search, Py_ssize_t start, Py_ssize_t stop, int threads) noexcept nogil:
    """Choose batches and shares for at least one query."""
    cdef const Searcher* searcher = search.searcher
    cdef Py_ssize_t batches, size, count = stop - start
    cdef Py_ssize_t best_batch = max(searcher.best_batch, searcher.best_single_batch if search.k == 1 else 0)
    cdef Py_ssize_t least_batch = min(searcher.best_batch, <Py_ssize_t>LEAST_QUERIES_PER_THREAD)
    search.start, search.stop, search.shares, search.batch_size = start, stop, 1, 1
    if count == 1 and threads == 1:
        return
    if searcher.divides_rows and threads > 1:
        search.shares = min(threads, divide_up(threads * least_batch, count))
        search.shares = max(min(search.shares, searcher.candidates // (LEAST_SHARE + 16 * search.k)), 1)
    size = SCRATCH_BYTES // threads // (searcher.bytes_per_query + BYTES_PER_SEARCH + BYTES_PER_RANK * search.k)
    batches = round_up(divide_up(count, min(best_batch, size + 1)), divide_up(threads, search.shares))
    search.batch_size = divide_up(count, batches)
    if search.batch_size > BATCH_MULTIPLE:
        search.batch_size = round_up(search.batch_size, BATCH_MULTIPLE)


cdef inline int plan(Search* search, Py_ssize_t start, Py_ssize_t stop, const Pool* pool, object n_jobs) except -1:
    """The same, returning the number of threads."""
    cdef int threads = pool.threads_for(n_jobs, cycles_of(search, stop - start))
    plan_for_threads(search, start, stop, threads)
    return threads


cdef inline Py_ssize_t batch_count(const Search* search) noexcept nogil:
    return divide_up(search.stop - search.start, search.batch_size)


cdef inline int execute(Search* search, const Pool* pool, int threads, object progress) except -1:
    cdef Py_ssize_t count = search.stop - search.start
    cdef Arena arena = Arena(NULL, 0, False)
    if search.shares == 1:
        if count == 1 and search.goal == NEAREST and cycles_of(search, 1) < BRIEF_CYCLES:
            return pool.run_briefly(answer_batch, search)
        return pool.run(answer_batch, search, batch_count(search), threads, progress, &search.answered)
    search.by_share = open_collectors(search, 0, count, search.shares, &arena)
    try:
        if search.by_share == NULL:
            raise MemoryError
        pool.run(search_share, search, batch_count(search) * search.shares, threads, progress, &search.answered)
        return pool.run(merge_shares, search, batch_count(search), threads, progress, &search.answered)
    finally:
        if search.by_share != NULL:
            discard_all(search.by_share, count * search.shares)
        release(&arena)
