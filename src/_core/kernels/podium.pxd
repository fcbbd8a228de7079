"""A few best (key, row) pairs, kept sorted in vector registers while more are inserted.

Each place keeps its pair, or takes the new one, or takes its neighbour's: two comparisons and two
selections for all places at once, and no branch that is hard to predict. Empty places hold INT64_MAX.
Lanes beyond the last place only ever hold pairs that came after it, so they do no harm.
"""

from libc.stdint cimport INT64_MAX, int32_t, int64_t, uint64_t

from kernels.ranking cimport Pairs, precedes
from kernels.vectors cimport store
from platform.simd cimport *


cdef enum:
    PODIUM_VECTORS = 4
    PODIUM_PLACES = PODIUM_VECTORS * F64_LANES

# Up to 64 keys and their rows, of which those in the mask count.
cdef struct Entrants:
    const int64_t* keys
    const int32_t* rows
    int64_t first_row  # from which the rows are counted
    uint64_t mask


cdef inline i64v moved_up(i64v below, i64v v) noexcept nogil:
    return shuffle_i64(below, v, lane_numbers_i64() + (F64_LANES - 1))


cdef inline always_inlined insert_until_a_tie(int vectors, const Pairs* podium, Entrants* entrants) noexcept nogil:
    """Rows decide only ties, and comparing them too would double the wait from one insertion to the next."""
    cdef i64v[PODIUM_VECTORS] keys
    cdef i64v[PODIUM_VECTORS] rows
    cdef i64v key, row, neighbour_keys, neighbour_rows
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
        if ties:
            break
        for v in range(vectors - 1, -1, -1):
            neighbour_keys = moved_up(keys[v - 1] if v else key, keys[v])
            neighbour_rows = moved_up(rows[v - 1] if v else row, rows[v])
            rows[v] = pick_by_less(key, keys[v], pick_by_less(key, neighbour_keys, neighbour_rows, row), rows[v])
            keys[v] = pick_by_less(key, keys[v], pick_by_less(key, neighbour_keys, neighbour_keys, key), keys[v])
        entrants.mask &= entrants.mask - 1
    for v in range(vectors):
        store(podium.keys + v * F64_LANES, keys[v])
        store(podium.rows + v * F64_LANES, rows[v])


cdef inline always_inlined insert_all(const Pairs* podium, Py_ssize_t places, Entrants entrants) noexcept nogil:
    """A podium without a count is taken as empty."""
    cdef Py_ssize_t place
    cdef int64_t key, row
    cdef int lane
    if places == 1:
        if podium.count == 0:
            podium.keys[0] = podium.rows[0] = INT64_MAX
    elif places <= F64_LANES:
        insert_until_a_tie(1, podium, &entrants)
    elif places <= 2 * F64_LANES:
        insert_until_a_tie(2, podium, &entrants)
    elif places <= 3 * F64_LANES:
        insert_until_a_tie(3, podium, &entrants)
    else:
        insert_until_a_tie(PODIUM_VECTORS, podium, &entrants)
    while entrants.mask:
        lane, place = lowest_bit(entrants.mask), places - 1
        key, row = entrants.keys[lane], entrants.first_row + entrants.rows[lane]
        entrants.mask &= entrants.mask - 1
        if precedes(key, row, podium.keys[place], podium.rows[place]):
            while place > 0 and precedes(key, row, podium.keys[place - 1], podium.rows[place - 1]):
                podium.keys[place], podium.rows[place] = podium.keys[place - 1], podium.rows[place - 1]
                place -= 1
            podium.keys[place], podium.rows[place] = key, row
