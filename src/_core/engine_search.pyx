"""The searches whose answers have a size that is known beforehand."""

import numpy as np

from libc.stdint cimport int64_t

from boundary.batches cimport Search, execute, open_search, plan, search_of, searcher_in
from boundary.buffers cimport data_of, data_of_new, view_plain_numbers
from boundary.ranked cimport Ranked, deliver_nearest, deliver_selected
from boundary.sequence cimport MOST_SORTED_QUERIES, choose_sequence
from boundary.tasks cimport Pool, import_pool
from kernels.collector cimport AS_FOUND, COUNT, NEAREST, WITHIN
from kernels.matrix cimport Matrix, flattened
from kernels.metric cimport bits_of, greatest_key_within, two_to
from kernels.ranking cimport Pairs
from kernels.reading cimport greatest_magnitude, read_row
from kernels.types cimport Batch, Searcher
from kernels.worker cimport Worker
from platform.atomic cimport shared_add


cdef enum:
    MOST_SHORTCUT_VALUES = 4096  # more are checked sooner with wide vectors

cdef const Pool* pool = import_pool()
cdef object empty = np.empty, ndarray = np.ndarray, int64 = np.dtype(np.int64)
cdef object new_tuple = tuple.__new__


cdef int answer_all(Search* search, n_jobs, progress) except -1:
    cdef Py_ssize_t start
    cdef int threads
    for start from 0 <= start < search.queries.rows by MOST_SORTED_QUERIES:
        threads, owner = plan(search, start, min(start + MOST_SORTED_QUERIES, search.queries.rows), pool, n_jobs), []
        choose_sequence(search, pool, threads, owner, np)
        execute(search, pool, threads, progress)
    return 0


cdef tuple find_nearest(Search* search, bint is_flat, n_jobs, progress):
    cdef object shape = search.k
    if not is_flat:
        shape = (search.queries.rows, shape)
    distances, indices = empty(shape), empty(shape, int64)
    cdef Ranked output = Ranked(data_of_new(distances), <int64_t*>data_of_new(indices))
    search.deliver, search.output = deliver_nearest, &output
    answer_all(search, n_jobs, progress)
    return distances, indices


def nearest(searcher, queries, Py_ssize_t k, max_distance, allowed, n_jobs, progress):
    """Return distances and indices, with one dimension if the queries have one."""
    cdef Search search = open_search(searcher, queries, NEAREST, k, max_distance, allowed)
    return find_nearest(&search, queries is not None and queries.ndim == 1, n_jobs, progress)


cdef bint are_few_and_within(Matrix queries, double greatest) noexcept:
    cdef double[MOST_SHORTCUT_VALUES] values
    cdef Py_ssize_t i, count = queries.rows * queries.columns
    if not 0 < count <= MOST_SHORTCUT_VALUES:
        return False
    queries = flattened(queries)
    for i in range(queries.rows):
        read_row(&queries, i, &values[i * queries.columns])
    return greatest_magnitude(<const double*>values, count) <= bits_of(greatest)


cdef class Shortcut:
    """Answers a few plain queries with no checks in Python, which would take longer than a tree does."""

    cdef object owner, rows, result_type
    cdef const Searcher* searcher
    cdef double greatest_value

    def __init__(self, searcher, rows, double greatest_value, result_type):
        self.owner, self.rows, self.result_type = searcher, rows, result_type
        self.greatest_value = min(greatest_value, two_to(53) - 1)  # a greater integer may have been rounded
        self.searcher = searcher_in(searcher)

    def nearest(self, query, k, n_jobs):
        """Return None unless the queries are a few rows of ordinary numbers, and ``k`` is in range."""
        if type(query) is not ndarray or type(k) is not int or not 0 < k <= self.rows:
            return None
        cdef Search search = search_of(self.searcher, NEAREST, k, False, NULL)
        cdef int dimensions = view_plain_numbers(query, &search.queries)
        if not dimensions or search.queries.columns != search.searcher.rows.columns:
            return None
        if not are_few_and_within(search.queries, self.greatest_value):
            return None
        return new_tuple(self.result_type, find_nearest(&search, dimensions == 1, n_jobs, None))


def select(selector, array, Py_ssize_t k, n_jobs):
    """Return the values and the places of the best ``k`` in each row of the selector's array."""
    cdef Search search = open_search(selector, array, NEAREST, k, None, None)
    values, indices = empty((len(array), k), array.dtype), empty((len(array), k), int64)
    cdef Ranked output = Ranked(data_of(values), <int64_t*>data_of(indices))
    search.deliver, search.output = deliver_selected, &output
    answer_all(&search, n_jobs, None)
    return values, indices


cdef void deliver_counts(Search* search, const Batch* batch, Py_ssize_t number, Worker* worker) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(batch.count):
        (<int64_t*>search.output)[batch.numbers[i]] = batch.collectors[i].accepted


def count_within(searcher, queries, radii, allowed, n_jobs, progress):
    cdef Search search = open_search(searcher, queries, COUNT, 0, radii, allowed)
    counts = empty(search.queries.rows, int64)
    search.deliver, search.output = deliver_counts, data_of(counts)
    answer_all(&search, n_jobs, progress)
    return counts


cdef void deliver_effort(Search* search, const Batch* batch, Py_ssize_t number, Worker* worker) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(batch.count):
        shared_add(<int64_t*>search.output, batch.collectors[i].effort)


def leaves_scanned(tree, queries, Py_ssize_t k, n_jobs):
    """In all, to find each query's ``k`` nearest."""
    cdef Search search = open_search(tree, queries, NEAREST, k, None, None)
    cdef int64_t total = 0
    search.deliver, search.output = deliver_effort, &total
    answer_all(&search, n_jobs, None)
    return total


cdef struct Tally:
    const int64_t* limits  # ascending
    Py_ssize_t bins
    const double* query_weights  # each may be NULL
    const double* row_weights
    double* totals


cdef void deliver_tally(Search* search, const Batch* batch, Py_ssize_t number, Worker* worker) noexcept nogil:
    cdef Tally tally = (<Tally*>search.output)[0]
    cdef Py_ssize_t i, j, place, span
    cdef double weight
    cdef Pairs found
    for i in range(batch.count):
        found, weight = batch.collectors[i].found, tally.query_weights[batch.numbers[i]] if tally.query_weights else 1
        for j in range(found.count):
            place, span = 0, tally.bins
            while span > 1:
                place += (tally.limits[place + span // 2 - 1] < found.keys[j]) * (span // 2)
                span -= span // 2
            tally.totals[place] += weight * tally.row_weights[found.rows[j]] if tally.row_weights else weight


def tally_within(searcher, queries, radii, query_weights, row_weights):
    """The weight of the pairs beyond each radius but within the next. One thread, so that sums have one order."""
    cdef Search search = open_search(searcher, queries, WITHIN, 0, radii[len(radii) - 1:], None)
    limits = np.array([greatest_key_within(&search.searcher.metric, radius) for radius in radii], int64)
    totals = np.zeros(len(radii))
    cdef Tally tally = Tally(
        <int64_t*>data_of(limits), len(radii), <double*>data_of(query_weights), <double*>data_of(row_weights),
        <double*>data_of(totals),
    )
    search.order, search.deliver, search.output = AS_FOUND, deliver_tally, &tally
    answer_all(&search, 1, None)
    return totals
