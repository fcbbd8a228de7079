"""A few best (key, row) pairs, kept sorted in vector registers while more are inserted.

A place keeps its pair if that precedes the new one, and else takes the later of the new one and its neighbour's:
one comparison for all places at once, and no branch that is hard to predict. Empty places hold INT64_MAX.
Lanes beyond the last place only ever hold pairs that came after it, so they do no harm.
"""

from libc.stdint cimport INT64_MAX, int32_t, int64_t, uint64_t

from kernels.ranking cimport Pairs, precedes
from kernels.vectors cimport store
from platform.simd cimport *


cdef enum:
    PODIUM_VECTORS = 8 - F64_LANES // 8 * 4  # beyond 32 places, appending is faster (the tree benchmarks)
    PODIUM_PLACES = PODIUM_VECTORS * F64_LANES

# Up to 64 keys and their rows, of which those in the mask count. Calls that are not inlined take its fields: the
# whole would be copied through memory, by a load that must wait for the stores.
cdef struct Entrants:
    const int64_t* keys
    const int32_t* rows
    int64_t first_row  # from which the rows are counted
    uint64_t mask


cdef inline i64v moved_up(i64v below, i64v v) noexcept nogil:
    return shuffle_i64(below, v, lane_numbers_i64() + (F64_LANES - 1))


cdef inline always_inlined insert_some(
    int vectors, bint compares_rows, const Pairs* podium, Entrants* entrants
) noexcept nogil:
    """Comparing rows lengthens the wait from one insertion to the next. Without that, it stops at the first tie."""
    cdef i64v[PODIUM_VECTORS] keys
    cdef i64v[PODIUM_VECTORS] rows
    cdef i64v key, row, new, held, later_keys, later_rows, keys_below, rows_below
    cdef unsigned ties
    cdef int v, lane
    for v in range(vectors):
        keys[v] = rows[v] = splat_i64(INT64_MAX)
        if podium.count:
            keys[v], rows[v] = load_i64(podium.keys + v * F64_LANES), load_i64(podium.rows + v * F64_LANES)
    while entrants.mask:
        lane, ties = lowest_bit(entrants.mask), 0
        key, row = splat_i64(entrants.keys[lane]), splat_i64(entrants.first_row + entrants.rows[lane])
        for v in range(vectors):
            ties |= equal_lanes(key, keys[v])
        if ties and not compares_rows:
            break
        keys_below, rows_below = key, row
        for v in range(vectors):
            new, held = key, keys[v]  # the new pair comes first where new < held
            if compares_rows:
                new = pick_by_less(key, held, splat_i64(-1), pick_by_less(held, key, splat_i64(INT64_MAX), row))
                held = rows[v]
            later_keys, later_rows = pick_by_less(new, held, keys[v], key), pick_by_less(new, held, rows[v], row)
            keys[v] = pick_by_less(new, held, moved_up(keys_below, later_keys), keys[v])
            rows[v] = pick_by_less(new, held, moved_up(rows_below, later_rows), rows[v])
            keys_below, rows_below = later_keys, later_rows
        entrants.mask &= entrants.mask - 1
    for v in range(vectors):
        store(podium.keys + v * F64_LANES, keys[v])
        store(podium.rows + v * F64_LANES, rows[v])


cdef inline always_inlined insert_among(
    Py_ssize_t places, bint compares_rows, const Pairs* podium, Entrants* entrants
) noexcept nogil:
    if places <= F64_LANES:
        insert_some(1, compares_rows, podium, entrants)
    elif places <= 2 * F64_LANES:
        insert_some(2, compares_rows, podium, entrants)
    elif places <= 3 * F64_LANES:
        insert_some(3, compares_rows, podium, entrants)
    elif places <= 4 * F64_LANES:
        insert_some(4, compares_rows, podium, entrants)
    else:
        insert_some(<int>((places - 1) // F64_LANES + 1), compares_rows, podium, entrants)


cdef inline never_inlined insert_with_ties(
    const Pairs* podium, Py_ssize_t places, const int64_t* keys, const int32_t* rows, int64_t first_row, uint64_t mask
) noexcept nogil:
    cdef Pairs full = Pairs(podium.keys, podium.rows, places)  # its empty places are marked by now
    cdef Entrants entrants = Entrants(keys, rows, first_row, mask)
    insert_among(places, True, &full, &entrants)


cdef inline always_inlined insert_all(const Pairs* podium, Py_ssize_t places, Entrants entrants) noexcept nogil:
    """A podium without a count is taken as empty."""
    cdef int64_t key, row
    cdef int lane
    if places > 1:
        insert_among(places, False, podium, &entrants)
        if entrants.mask:
            insert_with_ties(podium, places, entrants.keys, entrants.rows, entrants.first_row, entrants.mask)
        return
    if podium.count == 0:
        podium.keys[0] = podium.rows[0] = INT64_MAX
    while entrants.mask:
        lane = lowest_bit(entrants.mask)
        key, row = entrants.keys[lane], entrants.first_row + entrants.rows[lane]
        entrants.mask &= entrants.mask - 1
        if precedes(key, row, podium.keys[0], podium.rows[0]):
            podium.keys[0], podium.rows[0] = key, row


cdef inline bint seat_by_rank(
    const Pairs* podium, Py_ssize_t places, Entrants entrants, const int32_t* ranks
) noexcept nogil:
    """Fill an empty podium with as many entrants, one for each rank. False if their keys are then out of order."""
    cdef Py_ssize_t place, _seated
    cdef int64_t is_misordered = 0
    cdef int lane
    store(podium.keys + (places - 1 & -F64_LANES), splat_i64(INT64_MAX))
    store(podium.rows + (places - 1 & -F64_LANES), splat_i64(INT64_MAX))
    for _seated in range(places):
        lane = lowest_bit(entrants.mask)
        podium.keys[ranks[lane]], podium.rows[ranks[lane]] = entrants.keys[lane], entrants.rows[lane]
        entrants.mask &= entrants.mask - 1
    for place in range(1, places):
        is_misordered |= podium.keys[place] < podium.keys[place - 1]
    return not is_misordered
