"""What a search keeps for one query: its k nearest rows, all rows within a limit, or their number.

A search reads ``limit`` to prune, and offers whatever it could not rule out.
"""

from libc.stdint cimport INT64_MAX, int32_t, int64_t
from libc.stdlib cimport free, realloc
from libc.string cimport memcpy

from kernels.podium cimport LEAST_PODIUM_PLACES, PODIUM_PLACES, clear_podium, insert_all
from kernels.ranking cimport Pairs, order, precedes
from kernels.vectors cimport store
from kernels.worker cimport PADDING, Worker, round_up
from platform.simd cimport F64_LANES, load_i64


cdef enum Goal:
    NEAREST
    WITHIN
    COUNT

# Of the rows that WITHIN finds. Its twin is in nearwise.indexes.results.
cdef enum Order:
    BY_DISTANCE
    BY_ROW  # and the keys are lost
    AS_FOUND

cdef enum:
    OFFER_SIZE = 64  # the most rows in one offer

cdef struct Collector:
    Goal goal
    Order order
    Pairs found  # in an arena, except that WITHIN grows its own
    Py_ssize_t capacity
    Py_ssize_t k
    Py_ssize_t accepted  # so far, whether still held or not
    Py_ssize_t effort  # leaves that a tree scanned for it
    int64_t limit  # no greater key can be part of the answer...
    int64_t limit_row  # ...nor an equal one from this row on
    int64_t first_left_out  # rows from this one...
    int64_t own_row  # ...up to this one are never kept; -1 for none


cdef inline Py_ssize_t fixed_capacity(Goal goal, Py_ssize_t k) noexcept nogil:
    """Pairs that a collector needs from an arena. The spare k make trimming cost O(1) a pair."""
    if goal != NEAREST:
        return 0
    return PADDING if k <= LEAST_PODIUM_PLACES else round_up(2 * k, PADDING // 2) + OFFER_SIZE + PADDING


cdef inline bint has_podium(const Collector* collector) noexcept nogil:
    """Few enough places to keep them sorted, and the limit tight, at all times."""
    return collector.goal == NEAREST and collector.k <= PODIUM_PLACES


cdef inline void restart(Collector* collector, int64_t limit) noexcept nogil:
    collector.found.count = collector.accepted = 0
    collector.limit, collector.limit_row = limit, INT64_MAX


cdef inline void discard(Collector* collector) noexcept nogil:
    if collector.goal == WITHIN:
        free(collector.found.keys)
        free(collector.found.rows)
        collector.found = Pairs(NULL, NULL, 0)
        collector.capacity = 0


cdef inline bint grow(int64_t** array, Py_ssize_t capacity) noexcept nogil:
    cdef void* grown = realloc(array[0], capacity * sizeof(int64_t))
    if grown != NULL:
        array[0] = <int64_t*>grown
    return grown != NULL


cdef inline bint make_room(Collector* collector, Py_ssize_t more, Worker* worker) noexcept nogil:
    cdef Py_ssize_t needed = collector.found.count + more + PADDING
    if collector.goal == WITHIN and needed > collector.capacity:
        needed += collector.found.count // 2
        if not (grow(&collector.found.keys, needed) and grow(&collector.found.rows, needed)):
            worker.scratch.exhausted = True
            return False
        collector.capacity = needed
    return True


cdef inline void narrow(Collector* collector, Py_ssize_t rank, Worker* worker) noexcept nogil:
    """Lower the limit to the pair found at ``rank``. Below k that is a bet: see ``is_certain``."""
    cdef Pairs* found = &collector.found
    if found.count >= collector.k:
        if not has_podium(collector):
            order(found[0], collector.k - 1, collector.k, worker)
        found.count = collector.k
        if found.keys[found.count - 1] <= collector.limit:
            collector.limit, collector.limit_row = found.keys[found.count - 1], found.rows[found.count - 1]
    if rank < collector.k and rank <= found.count:
        if not has_podium(collector):
            order(found[0], rank - 1, rank, worker)
        if found.keys[rank - 1] < collector.limit:
            collector.limit, collector.limit_row = found.keys[rank - 1], INT64_MAX


cdef inline bint is_left_out(const Collector* collector, int64_t row) noexcept nogil:
    return (row >= collector.first_left_out) & (row <= collector.own_row)


cdef inline void keep(
    Collector* collector, const int64_t* keys, const int64_t* rows, Py_ssize_t count, Worker* worker
) noexcept nogil:
    """Take up to OFFER_SIZE pairs that are within the limit and not left out."""
    cdef Pairs* found = &collector.found
    cdef Py_ssize_t i
    collector.accepted += count
    if has_podium(collector):
        if found.count == 0:
            clear_podium(found[0], collector.k)
        insert_all(found[0], collector.k, keys, rows, count)
        found.count += count
        narrow(collector, collector.k, worker)
    elif collector.goal != COUNT and make_room(collector, count, worker):
        for i from 0 <= i < count by F64_LANES:
            store(found.keys + found.count + i, load_i64(keys + i))
            store(found.rows + found.count + i, load_i64(rows + i))
        found.count += count
        if collector.goal == NEAREST and found.count >= 2 * collector.k:
            narrow(collector, collector.k, worker)


cdef inline void offer(
    Collector* collector, const int64_t* keys, int64_t first_row, const int32_t* rows, Py_ssize_t count,
    Worker* worker,
) noexcept nogil:
    """Offer up to OFFER_SIZE keys, whose rows are counted from ``first_row``."""
    cdef int64_t[OFFER_SIZE] kept_keys
    cdef int64_t[OFFER_SIZE] kept_rows
    cdef Py_ssize_t i, kept = 0
    cdef int64_t row, least = INT64_MAX
    for i in range(count):
        least = min(least, keys[i])
    if least > collector.limit:
        return
    for i in range(count):
        if count == OFFER_SIZE and keys[i] > collector.limit:  # in a full offer, most usually lose
            continue
        row = first_row + rows[i]
        kept_keys[kept], kept_rows[kept] = keys[i], row
        kept += precedes(keys[i], row, collector.limit, collector.limit_row) & (not is_left_out(collector, row))
    keep(collector, kept_keys, kept_rows, kept, worker)


cdef inline void sort_found(Collector* collector, Worker* worker) noexcept nogil:
    cdef Py_ssize_t count = collector.found.count
    if collector.goal == NEAREST:
        count = min(count, collector.k)
    elif collector.order == BY_ROW and count > 0:
        memcpy(collector.found.keys, collector.found.rows, count * sizeof(int64_t))
    if collector.order != AS_FOUND:
        order(collector.found, 0, count, worker)
    collector.found.count = count


cdef inline void conclude(Collector* collector, Worker* worker) noexcept nogil:
    """Leave just the answer, in order."""
    if not has_podium(collector):
        sort_found(collector, worker)


cdef inline bint is_certain(const Collector* collector, int64_t initial_limit) noexcept nogil:
    """Whether a concluded search stands, whatever bets ``narrow`` made.

    Only rows beyond the limit were ever dropped, and the limit only fell. So the answer stands if
    k rows lie within the final limit, or if the limit never moved.
    """
    if collector.limit == initial_limit:
        return True
    return collector.found.count == collector.k and collector.found.keys[collector.k - 1] <= collector.limit


cdef inline void merge(Collector* collector, const Collector* other, Worker* worker) noexcept nogil:
    """Add the concluded answer from another share of the rows."""
    cdef Pairs* found = &collector.found
    cdef Py_ssize_t i
    collector.accepted += other.accepted
    if make_room(collector, other.found.count, worker):
        for i in range(other.found.count):
            found.keys[found.count + i], found.rows[found.count + i] = other.found.keys[i], other.found.rows[i]
        found.count += other.found.count
        sort_found(collector, worker)
