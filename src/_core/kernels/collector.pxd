"""What a search keeps for one query: its k nearest rows, all rows within a limit, or their number.

A search reads ``limit`` to prune, and offers whatever it could not rule out.
"""

from libc.stdint cimport INT64_MAX, int32_t, int64_t
from libc.stdlib cimport free, realloc
from libc.string cimport memset

from kernels.ranking cimport Pairs, order, precedes
from kernels.worker cimport PADDING, Worker


cdef enum Goal:
    NEAREST
    WITHIN
    COUNT

cdef enum:
    OFFER_SIZE = 64  # the most rows in one offer

cdef struct Collector:
    Goal goal
    bint by_row  # WITHIN only: forget the keys at the end, and order by row alone
    Pairs found  # in an arena, except that WITHIN grows its own
    Py_ssize_t capacity
    Py_ssize_t k
    Py_ssize_t accepted  # so far, whether still held or not
    int64_t limit  # no greater key can be part of the answer...
    int64_t limit_row  # ...nor an equal one from this row on
    int64_t first_left_out  # rows from this one...
    int64_t own_row  # ...up to this one are never kept; -1 for none


cdef inline Py_ssize_t fixed_capacity(Goal goal, Py_ssize_t k) noexcept nogil:
    """Pairs that a collector needs from an arena. The spare k make trimming cost O(1) a pair."""
    return 0 if goal == WITHIN else 2 * k + OFFER_SIZE + PADDING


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
        order(found[0], collector.k - 1, collector.k, worker)
        found.count = collector.k
        if found.keys[found.count - 1] <= collector.limit:
            collector.limit, collector.limit_row = found.keys[found.count - 1], found.rows[found.count - 1]
    if rank < collector.k and rank <= found.count:
        order(found[0], rank - 1, rank, worker)
        if found.keys[rank - 1] < collector.limit:
            collector.limit, collector.limit_row = found.keys[rank - 1], INT64_MAX


cdef inline void offer(
    Collector* collector, const int64_t* keys, int64_t first_row, const int32_t* rows, Py_ssize_t count,
    Worker* worker,
) noexcept nogil:
    """Offer up to OFFER_SIZE keys, whose rows are counted from ``first_row``."""
    cdef Py_ssize_t i, held = collector.found.count
    cdef int64_t row, least = INT64_MAX
    for i in range(count):
        least = min(least, keys[i])
    if least > collector.limit or not make_room(collector, count, worker):
        return
    cdef Collector before = collector[0]
    for i in range(count):
        if count == OFFER_SIZE and keys[i] > before.limit:  # in a full offer, most usually lose
            continue
        row = first_row + rows[i]
        before.found.keys[held], before.found.rows[held] = keys[i], row
        held += precedes(keys[i], row, before.limit, before.limit_row) & (
            (row < before.first_left_out) | (row > before.own_row)
        )
    collector.accepted += held - before.found.count
    if collector.goal != COUNT:
        collector.found.count = held
    if collector.goal == NEAREST and held >= 2 * collector.k:
        narrow(collector, collector.k, worker)


cdef inline void conclude(Collector* collector, Worker* worker) noexcept nogil:
    """Leave just the answer, in order."""
    cdef Py_ssize_t count = collector.found.count
    if collector.goal == NEAREST:
        count = min(count, collector.k)
    elif collector.by_row and count > 0:
        memset(collector.found.keys, 0, count * sizeof(int64_t))
    order(collector.found, 0, count, worker)
    collector.found.count = count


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
        conclude(collector, worker)
