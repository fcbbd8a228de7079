"""A few best (key, row) pairs, kept sorted in vector registers while more are inserted.

Each place keeps its pair, or takes the new one, or takes its neighbour's: two comparisons and two
selections for all places at once, and no branch. Empty places hold INT64_MAX.
"""

from libc.stdint cimport INT64_MAX, int64_t

from kernels.ranking cimport Pairs, precedes, precedes_lanes
from kernels.vectors cimport store
from platform.simd cimport *


cdef enum:
    PODIUM_VECTORS = 4
    LEAST_PODIUM_PLACES = 4  # on any instruction set
    PODIUM_PLACES = PODIUM_VECTORS * F64_LANES


cdef inline i64v select(i64v mask, i64v if_set, i64v if_clear) noexcept nogil:
    return (if_set & mask) | (if_clear & ~mask)


cdef inline i64v moved_up(i64v below, i64v v) noexcept nogil:
    return shuffle_i64(below, v, lane_numbers_i64() + (F64_LANES - 1))


cdef inline always_inlined insert_in_vectors(
    int vectors, Pairs podium, const int64_t* new_keys, const int64_t* new_rows, Py_ssize_t count
) noexcept nogil:
    cdef i64v[PODIUM_VECTORS] keys
    cdef i64v[PODIUM_VECTORS] rows
    cdef i64v key, row, yields, below_keys, below_rows, below_yields, neighbour_yields, next_keys, next_rows
    cdef Py_ssize_t i
    cdef int v
    for v in range(vectors):
        keys[v], rows[v] = load_i64(podium.keys + v * F64_LANES), load_i64(podium.rows + v * F64_LANES)
    for i in range(count):
        key, row = splat_i64(new_keys[i]), splat_i64(new_rows[i])
        below_keys = below_rows = below_yields = splat_i64(0)
        for v in range(vectors):
            yields = precedes_lanes(key, row, keys[v], rows[v])
            neighbour_yields = moved_up(below_yields, yields)
            next_keys = select(yields, select(neighbour_yields, moved_up(below_keys, keys[v]), key), keys[v])
            next_rows = select(yields, select(neighbour_yields, moved_up(below_rows, rows[v]), row), rows[v])
            below_keys, below_rows, below_yields = keys[v], rows[v], yields
            keys[v], rows[v] = next_keys, next_rows
    for v in range(vectors):
        store(podium.keys + v * F64_LANES, keys[v])
        store(podium.rows + v * F64_LANES, rows[v])


cdef inline void clear_podium(Pairs podium, Py_ssize_t places) noexcept nogil:
    cdef Py_ssize_t i
    for i from 0 <= i < places by F64_LANES:
        store(podium.keys + i, splat_i64(INT64_MAX))
        store(podium.rows + i, splat_i64(INT64_MAX))


cdef inline void insert_all(
    Pairs podium, Py_ssize_t places, const int64_t* keys, const int64_t* rows, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t i
    if places == 1:
        for i in range(count):
            if precedes(keys[i], rows[i], podium.keys[0], podium.rows[0]):
                podium.keys[0], podium.rows[0] = keys[i], rows[i]
    elif places <= F64_LANES:
        insert_in_vectors(1, podium, keys, rows, count)
    elif places <= 2 * F64_LANES:
        insert_in_vectors(2, podium, keys, rows, count)
    elif places <= 3 * F64_LANES:
        insert_in_vectors(3, podium, keys, rows, count)
    else:
        insert_in_vectors(PODIUM_VECTORS, podium, keys, rows, count)
