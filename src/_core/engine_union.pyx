"""Several searchers as one, with their rows renumbered and some of them hidden."""

import numpy as np

from cpython.pycapsule cimport PyCapsule_New
from libc.math cimport INFINITY
from libc.stdint cimport INT64_MAX, int64_t, uint8_t, uint32_t
from libc.string cimport memcpy

from boundary.batches cimport searcher_in, visibility_for
from boundary.buffers cimport data_of, metric_of
from kernels.collector cimport NEAREST, Collector, discard, fixed_capacity, new_collector
from kernels.matrix cimport Matrix
from kernels.metric cimport Metric, distance_of
from kernels.ranking cimport Pairs
from kernels.types cimport Batch, Searcher
from kernels.worker cimport Arena, Worker, take


cdef struct Member:
    const Searcher* searcher
    const int64_t* numbers  # of its rows, ascending; NULL if they follow on from the first
    int64_t first_number
    const uint8_t* stamps  # see Visibility; NULL if all its rows are there
    uint8_t hidden_up_to

# Each member's numbers are below the next one's. The first is the largest.
cdef struct Union:
    Searcher searcher
    Member* members
    Py_ssize_t size


cdef void search_member(const Member* member, Batch batch, Worker* worker) noexcept nogil:
    cdef Collector* collector = batch.collectors
    cdef Py_ssize_t i, j, row
    cdef Pairs found
    batch.visibility = visibility_for(member.searcher, collector.goal, collector.k, False, member.stamps)
    batch.visibility.hidden_up_to = member.hidden_up_to
    member.searcher.search(member.searcher, &batch, worker)
    if (member.numbers == NULL and member.first_number == 0) or worker.should_stop(worker):
        return
    for i in range(batch.count):
        found = collector[i].found
        for j in range(found.count):
            row = found.rows[j]
            found.rows[j] = member.first_number + row if member.numbers == NULL else member.numbers[row]


cdef Collector* open_challengers(const Batch* batch, Arena* arena) noexcept nogil:
    """A later member's rows lose ties, so they must be strictly nearer than a full collector's last."""
    cdef Py_ssize_t i, capacity = fixed_capacity(batch.collectors.goal, batch.collectors.k)
    cdef Collector* challengers = <Collector*>take(arena, batch.count * sizeof(Collector))
    cdef int64_t* pairs = <int64_t*>take(arena, batch.count * 2 * capacity * sizeof(int64_t))
    cdef const Collector* holder
    if arena.exhausted:
        return NULL
    for i in range(batch.count):
        holder = batch.collectors + i
        challengers[i] = new_collector(holder.goal, holder.order, holder.k, False)
        challengers[i].found = Pairs(pairs + 2 * i * capacity, pairs + (2 * i + 1) * capacity, 0)
        challengers[i].limit = holder.limit
        if holder.goal == NEAREST and holder.found.count == holder.k:
            challengers[i].limit = holder.found.keys[holder.k - 1] - 1
    return challengers


cdef void search_union(const Searcher* searcher, const Batch* batch, Worker* worker) noexcept nogil:
    """Only the first member's rows are shared out. The first share takes all the others'."""
    cdef const Union* whole = <const Union*>searcher
    cdef Batch later = batch[0]
    cdef Py_ssize_t i, member
    cdef bint is_concluded
    search_member(whole.members, batch[0], worker)
    if batch.share > 0:
        return
    for member in range(1, whole.size):
        if worker.should_stop(worker):
            return
        later.shares, later.collectors = 1, open_challengers(batch, &worker.scratch)
        if later.collectors == NULL:
            return
        search_member(whole.members + member, later, worker)
        is_concluded = not worker.should_stop(worker)
        for i in range(batch.count):
            if is_concluded and (later.collectors[i].found.count or later.collectors[i].accepted):
                searcher.merge(batch.collectors + i, later.collectors + i, worker)
            discard(later.collectors + i)


cdef void locate_in_first(
    const Searcher* searcher, const Matrix* queries, uint32_t* buckets, Worker* worker
) noexcept nogil:
    cdef const Searcher* first = (<const Union*>searcher).members.searcher
    first.locate(first, queries, buckets, worker)


cdef void copy_keys(const Metric* metric, const int64_t* keys, Py_ssize_t count, double* out) noexcept nogil:
    memcpy(out, keys, count * sizeof(int64_t))


cdef void write_nearest_keys(
    const Searcher* searcher, const Batch* batch, double* out, int64_t* indices
) noexcept nogil:
    cdef Py_ssize_t i, j, place, k = batch.collectors.k
    cdef Pairs found
    for i in range(batch.count):
        found, place = batch.collectors[i].found, batch.numbers[i] * k
        for j in range(k):
            (<int64_t*>out)[place + j] = found.keys[j] if j < found.count else INT64_MAX
            indices[place + j] = found.rows[j] if j < found.count else searcher.candidates


cdef class UnionSearcher:
    """It takes queries only from outside, and no flags but its members' own."""

    cdef Union whole
    cdef object members, room
    cdef readonly object handle

    def __init__(self, members, int64_t next_number, bint gives_keys=False):
        """Each member is a searcher, its rows' numbers or only the first, its stamps, and the last that hides a row.

        With ``gives_keys``, the bits of each distance found are its key instead.
        """
        cdef Searcher* searcher = &self.whole.searcher
        cdef Member* member
        self.members, self.room = members, np.empty(len(members) * sizeof(Member), np.uint8)
        self.whole.members, self.whole.size = <Member*>data_of(self.room), len(members)
        for i, (source, numbers, stamps, hidden_up_to) in enumerate(members):
            member = self.whole.members + <Py_ssize_t>i
            member[0] = Member(searcher_in(source), NULL, 0, <uint8_t*>data_of(stamps), hidden_up_to)
            if isinstance(numbers, int):
                member.first_number = numbers
            else:
                member.numbers = <int64_t*>data_of(numbers)
        searcher[0] = self.whole.members.searcher[0]
        searcher.search, searcher.candidates = search_union, next_number
        searcher.earlier_copies, searcher.own_order = NULL, NULL
        searcher.bytes_per_query *= len(members)
        if searcher.locate != NULL:
            searcher.locate = locate_in_first
        if gives_keys:
            searcher.write_nearest, searcher.write_distances = write_nearest_keys, copy_keys
        self.handle = PyCapsule_New(&self.whole, "nearwise.Searcher", NULL)


def distances_of_keys(source, Py_ssize_t columns, keys):
    """Under a metric. The greatest key stands for none."""
    cdef Metric metric = metric_of(source, columns)
    cdef const int64_t* values = <int64_t*>data_of(keys)
    distances = np.empty(keys.shape)
    cdef double* out = <double*>data_of(distances)
    cdef Py_ssize_t i, count = keys.size
    with nogil:
        for i in range(count):
            out[i] = INFINITY if values[i] == INT64_MAX else distance_of(&metric, values[i])
    return distances
