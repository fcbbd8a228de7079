"""What a search keeps for one query: its k nearest rows, all rows within a limit, or their number.

A search reads ``limit`` to prune, and offers whatever it could not rule out.
"""

from libc.stdint cimport INT64_MAX, UINT64_MAX, int32_t, int64_t, uint64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy

from kernels.podium cimport PODIUM_PLACES, Entrants, insert_all
from kernels.ranking cimport Pairs, append_lanes, move_pairs, order
from kernels.worker cimport PADDING, Worker, round_up, take
from platform.simd cimport *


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
    FIRST_CAPACITY = 104  # of WITHIN
    MOST_BORROWED = 4096  # pairs that it may grow to in scratch memory

cdef struct Collector:
    Goal goal
    Order order
    bint outlives_chunk  # so it must not grow into its worker's scratch
    bint owns_memory
    Pairs found
    Py_ssize_t capacity
    Py_ssize_t k
    Py_ssize_t accepted  # COUNT only
    Py_ssize_t effort  # leaves that a tree scanned for it
    int64_t limit  # no greater key can be part of the answer...
    int64_t limit_row  # ...nor an equal one from this row on
    int64_t first_left_out  # rows from this one...
    int64_t own_row  # ...up to this one are never kept; -1 for none


cdef inline Py_ssize_t fixed_capacity(Goal goal, Py_ssize_t k) noexcept nogil:
    """Pairs that a collector needs from an arena. The spare k make trimming cost O(1) a pair."""
    if goal != NEAREST:
        return FIRST_CAPACITY if goal == WITHIN else 0
    return PADDING // 2 if k == 1 else round_up(2 * k, PADDING // 2) + OFFER_SIZE + PADDING


cdef inline Collector new_collector(Goal goal, Order ordering, Py_ssize_t k, bint outlives_chunk) noexcept nogil:
    """With no limit. It has yet to be given room for its ``fixed_capacity``."""
    return Collector(
        goal, ordering, outlives_chunk, False, Pairs(NULL, NULL, 0), fixed_capacity(goal, k), k, 0, 0, INT64_MAX,
        INT64_MAX, 0, -1,
    )


cdef inline bint has_podium(const Collector* collector) noexcept nogil:
    """Few enough places to keep them sorted, and the limit tight, at all times."""
    return collector.goal == NEAREST and collector.k <= PODIUM_PLACES


cdef inline void restart(Collector* collector, int64_t limit) noexcept nogil:
    collector.found.count = collector.accepted = 0
    collector.limit, collector.limit_row = limit, INT64_MAX


cdef inline void discard(Collector* collector) noexcept nogil:
    if collector.owns_memory:
        free(collector.found.keys)
        collector.found, collector.capacity = Pairs(NULL, NULL, 0), 0
        collector.owns_memory = False


cdef inline bint make_room(Collector* collector, Py_ssize_t more, Worker* worker) noexcept nogil:
    cdef Pairs* found = &collector.found
    cdef Py_ssize_t capacity = found.count + more + PADDING
    if collector.goal != WITHIN or capacity <= collector.capacity:
        return True
    capacity += found.count
    cdef bint owns_memory = collector.outlives_chunk or capacity > MOST_BORROWED
    cdef size_t size = 2 * capacity * sizeof(int64_t)
    cdef int64_t* memory = <int64_t*>(malloc(size) if owns_memory else take(&worker.scratch, size))
    cdef Pairs grown = Pairs(memory, memory + capacity, found.count)
    if memory == NULL:
        worker.scratch.exhausted = True
        return False
    move_pairs(grown, 0, found[0])
    discard(collector)
    collector.found, collector.capacity, collector.owns_memory = grown, capacity, owns_memory
    return True


cdef inline always_inlined keep_only_k(Collector* collector) noexcept nogil:
    """Once the k-th pair is in its place."""
    cdef Pairs* found = &collector.found
    found.count = collector.k
    if found.keys[found.count - 1] <= collector.limit:
        collector.limit, collector.limit_row = found.keys[found.count - 1], found.rows[found.count - 1]


cdef inline void narrow(Collector* collector, Py_ssize_t rank, Worker* worker) noexcept nogil:
    """Lower the limit to the pair found at ``rank``. Below k that is a bet: see ``is_certain``."""
    cdef Pairs* found = &collector.found
    if found.count >= collector.k and not has_podium(collector):
        order(found[0], collector.k - 1, collector.k, worker)
        keep_only_k(collector)
    if rank < collector.k and rank <= found.count:
        if not has_podium(collector):
            order(found[0], rank - 1, rank, worker)
        if found.keys[rank - 1] < collector.limit:
            collector.limit, collector.limit_row = found.keys[rank - 1], INT64_MAX


cdef inline uint64_t left_out_lanes(const Collector* collector, const int32_t* rows, Py_ssize_t count) noexcept nogil:
    cdef uint64_t mask = 0
    cdef Py_ssize_t i
    cdef i64v row, before = splat_i64(collector.first_left_out - 1), after = splat_i64(collector.own_row + 1)
    for i from 0 <= i < count by F64_LANES:
        row = widen_i32(rows + i)
        mask |= <uint64_t>(less_lanes(before, row) & less_lanes(row, after)) << i
    return mask


cdef inline never_inlined append_entrants(
    Collector* collector, const int64_t* keys, const int32_t* rows, int64_t first_row, uint64_t mask, Py_ssize_t count,
    Worker* worker,
) noexcept nogil:
    cdef Py_ssize_t i
    if not make_room(collector, count, worker):
        return
    cdef Pairs found = collector.found
    for i from 0 <= i < count by F64_LANES:
        append_lanes(&found, load_i64(keys + i), widen_i32(rows + i) + first_row, (mask >> i) & ((1 << F64_LANES) - 1))
    collector.found.count = found.count
    if collector.goal == NEAREST and found.count >= (
        collector.k if collector.limit_row == INT64_MAX else 2 * collector.k
    ):
        narrow(collector, collector.k, worker)


cdef inline always_inlined keep(
    Collector* collector, Entrants entrants, Py_ssize_t count, Worker* worker
) noexcept nogil:
    """Take those of ``count`` entrants that are in the mask, which are within the limit and not left out."""
    if has_podium(collector):
        insert_all(&collector.found, collector.k, entrants)
        collector.found.count += count_wide_bits(entrants.mask)
        if collector.found.count >= collector.k:
            keep_only_k(collector)
    elif collector.goal == COUNT:
        collector.accepted += count_wide_bits(entrants.mask)
    else:
        append_entrants(collector, entrants.keys, entrants.rows, entrants.first_row, entrants.mask, count, worker)


cdef inline void offer(
    Collector* collector, const int64_t* keys, int64_t first_row, const int32_t* rows, Py_ssize_t count,
    Worker* worker,
) noexcept nogil:
    """Offer from 1 to OFFER_SIZE keys, whose rows are counted from ``first_row``. Both are read by whole vectors."""
    cdef uint64_t mask = UINT64_MAX >> (OFFER_SIZE - count)
    cdef Py_ssize_t i
    for i from 0 <= i < count by F64_LANES:
        mask &= ~(<uint64_t>less_lanes(splat_i64(collector.limit), load_i64(keys + i)) << i)
    if mask and collector.own_row >= 0:
        mask &= ~left_out_lanes(collector, rows, count)
    if mask:
        keep(collector, Entrants(keys, rows, first_row, mask), count, worker)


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
