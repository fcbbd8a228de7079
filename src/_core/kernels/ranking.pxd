"""Selecting and sorting (key, row) pairs, by key and then by row.

No two pairs are equal, and almost no comparison becomes a branch, so patterns cost little.
Both arrays must allow reading one vector past their end.
"""

from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy

from kernels.vectors cimport splat_element, store
from kernels.worker cimport Worker
from platform.simd cimport *


cdef enum:
    SMALL_SORT = 8 * F32_LANES  # where counting ranks stops beating a partition (radius search)
    SMALL_ROOM = SMALL_SORT + F64_LANES
    POSITION_BITS = 7
    COARSE_BITS = 23
    PARTITION_BLOCK = 256
    PARTITION_ROOM = PARTITION_BLOCK + F64_LANES
    LONG_PARTITION = 1 << 16  # long enough to look for Ctrl-C first

cdef struct Pairs:
    int64_t* keys
    int64_t* rows
    Py_ssize_t count

# Takes a key to its place within the range of some keys, in COARSE_BITS.
cdef struct Coarsening:
    uint64_t least
    int shift


cdef inline bint precedes(int64_t key, int64_t row, int64_t other_key, int64_t other_row) noexcept nogil:
    return (key < other_key) | ((key == other_key) & (row < other_row))


cdef inline Pairs part(Pairs pairs, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    return Pairs(pairs.keys + start, pairs.rows + start, stop - start)


cdef inline Coarsening coarsening_of(Pairs pairs) noexcept nogil:
    cdef int64_t least = pairs.keys[0], greatest = least
    cdef Py_ssize_t i
    for i in range(pairs.count):
        least, greatest = min(least, pairs.keys[i]), max(greatest, pairs.keys[i])
    return Coarsening(least, max(highest_bit(<uint64_t>greatest - <uint64_t>least | 1) + 1 - COARSE_BITS, 0))


cdef inline uint64_t coarse(Coarsening coarsening, int64_t key) noexcept nogil:
    return (<uint64_t>key - coarsening.least) >> coarsening.shift


cdef inline always_inlined copy_by_vectors(Pairs pairs, int64_t* keys, int64_t* rows) noexcept nogil:
    cdef Py_ssize_t i
    for i from 0 <= i < pairs.count by F64_LANES:
        store(keys + i, load_i64(pairs.keys + i))
        store(rows + i, load_i64(pairs.rows + i))


cdef inline never_inlined mend(const Pairs* given, Coarsening coarsening) noexcept nogil:
    """Finish sorting pairs that are in coarse order, by counting exact ranks. Rows on a grid leave much to do here."""
    cdef Pairs pairs = given[0]
    cdef int64_t[SMALL_ROOM] keys
    cdef int64_t[SMALL_ROOM] rows
    cdef int64_t[SMALL_ROOM] ranks
    cdef i64v own_keys, own_rows, key, rank, if_tied
    cdef Py_ssize_t i, j, start = 0, stop
    copy_by_vectors(pairs, keys, rows)
    while start < pairs.count:
        stop = min(start + F64_LANES, pairs.count)
        while stop < pairs.count and coarse(coarsening, keys[stop]) == coarse(coarsening, keys[stop - 1]):
            stop += 1
        for i from start <= i < stop by F64_LANES:
            own_keys, own_rows, rank = load_i64(pairs.keys + i), load_i64(pairs.rows + i), splat_i64(start)
            for j in range(start, stop):
                key = splat_i64(keys[j])
                if_tied = pick_by_less(splat_i64(rows[j]), own_rows, splat_i64(1), splat_i64(0))
                rank += pick_by_less(key, own_keys, splat_i64(1), pick_by_less(own_keys, key, splat_i64(0), if_tied))
            store(ranks + i, rank)
        start = stop
    for i in range(pairs.count):
        pairs.keys[ranks[i]], pairs.rows[ranks[i]] = keys[i], rows[i]


cdef inline never_inlined sort_small(Pairs pairs) noexcept nogil:
    """Count the tags below each tag, a vector at a time, and put its pair there.

    A tag is a coarse key above the pair's position. As float32, tags order alike.
    """
    cdef int64_t[SMALL_ROOM] keys
    cdef int64_t[SMALL_ROOM] rows
    cdef int32_t[SMALL_ROOM] tags
    cdef int32_t[SMALL_ROOM] ranks
    cdef i32v even, odd
    cdef Py_ssize_t i, j
    cdef int64_t has_doubts = 0
    cdef Coarsening coarsening = coarsening_of(pairs)
    copy_by_vectors(pairs, keys, rows)
    for i from 0 <= i < pairs.count by F32_LANES:
        for j in range(F32_LANES):
            tags[i + j] = <int32_t>(coarse(coarsening, keys[i + j]) << POSITION_BITS | (i + j))
    tags[pairs.count] = 1 << COARSE_BITS + POSITION_BITS  # above them all
    for i from 0 <= i < pairs.count by F32_LANES:
        even = odd = splat_i32(0)
        for j from 0 <= j < pairs.count by 2:
            even = count_if_less(even, splat_element(<f32v*>tags, j), load_f32(tags + i))
            odd = count_if_less(odd, splat_element(<f32v*>tags, j + 1), load_f32(tags + i))
        store(ranks + i, <i32v>(even + odd))
    for i in range(pairs.count):
        pairs.keys[ranks[i]], pairs.rows[ranks[i]] = keys[i], rows[i]
    for i in range(1, pairs.count):
        has_doubts |= precedes(pairs.keys[i], pairs.rows[i], pairs.keys[i - 1], pairs.rows[i - 1])
    if has_doubts:
        mend(&pairs, coarsening)


cdef inline void swap(Pairs pairs, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    pairs.keys[i], pairs.keys[j] = pairs.keys[j], pairs.keys[i]
    pairs.rows[i], pairs.rows[j] = pairs.rows[j], pairs.rows[i]


cdef inline Py_ssize_t choose_pivot(Pairs pairs) noexcept nogil:
    """The median of three pairs at scrambled places, which no natural order defeats."""
    cdef uint64_t scramble = (<uint64_t>pairs.rows[0] + pairs.count) * 0x9E3779B97F4A7C15ULL
    cdef Py_ssize_t third = pairs.count // 3
    cdef Py_ssize_t a = ((scramble >> 48) * third) >> 16, b = a + third, c = b + third
    cdef bint ab = precedes(pairs.keys[a], pairs.rows[a], pairs.keys[b], pairs.rows[b])
    cdef bint bc = precedes(pairs.keys[b], pairs.rows[b], pairs.keys[c], pairs.rows[c])
    cdef bint ac = precedes(pairs.keys[a], pairs.rows[a], pairs.keys[c], pairs.rows[c])
    return a + third * ((ab == bc) + 2 * ((ab != bc) & (ab == ac)))


cdef inline void append_lanes(Pairs* pairs, i64v keys, i64v rows, unsigned mask) noexcept nogil:
    """Writes a whole vector, whatever the mask."""
    store(pairs.keys + pairs.count, compress_i64(keys, mask))
    store(pairs.rows + pairs.count, compress_i64(rows, mask))
    pairs.count += count_bits(mask)


cdef inline void move_pairs(Pairs to, Py_ssize_t place, Pairs source) noexcept nogil:
    memcpy(to.keys + place, source.keys, source.count * sizeof(int64_t))
    memcpy(to.rows + place, source.rows, source.count * sizeof(int64_t))


cdef inline never_inlined partition(Pairs pairs, Py_ssize_t* place) noexcept nogil:
    """Put some pair in its final place, with the earlier ones before it, and tell that place."""
    cdef int64_t[4][PARTITION_ROOM] room
    cdef Pairs early = Pairs(&room[0][0], &room[1][0], 0), late = Pairs(&room[2][0], &room[3][0], 0)
    cdef Py_ssize_t i, start, stop, displaced, split = 0, last = pairs.count - 1
    cdef i64v keys, rows, pivot_key, pivot_row
    cdef unsigned is_early, is_real
    cdef Py_ssize_t pivot = choose_pivot(pairs)
    pivot_key, pivot_row = splat_i64(pairs.keys[pivot]), splat_i64(pairs.rows[pivot])
    swap(pairs, pivot, last)
    for start from 0 <= start < last by PARTITION_BLOCK:
        stop = min(start + PARTITION_BLOCK, last)
        early.count = late.count = 0
        for i from start <= i < stop by F64_LANES:
            keys, rows = load_i64(pairs.keys + i), load_i64(pairs.rows + i)
            is_real = (1u << min(stop - i, <Py_ssize_t>F64_LANES)) - 1
            is_early = less_lanes(keys, pivot_key) | (equal_lanes(keys, pivot_key) & less_lanes(rows, pivot_row))
            append_lanes(&early, keys, rows, is_early & is_real)
            append_lanes(&late, keys, rows, ~is_early & is_real)
        # The late pairs of earlier blocks lie from `split` to `start`: those in the way go further back.
        displaced = min(early.count, start - split)
        if displaced:
            move_pairs(pairs, start + early.count - displaced, part(pairs, split, split + displaced))
        move_pairs(pairs, split, early)
        move_pairs(pairs, stop - late.count, late)
        split += early.count
    swap(pairs, split, last)
    place[0] = split


cdef inline void order(Pairs pairs, Py_ssize_t first, Py_ssize_t stop, Worker* worker) noexcept nogil:
    """Give places ``first`` to ``stop`` what a full sort would, with all earlier pairs before them."""
    cdef Py_ssize_t split
    while first < pairs.count and stop > 0:
        if pairs.count <= (SMALL_SORT if stop - first > 1 else SMALL_SORT // 4 + 2):
            if pairs.count > 1:
                sort_small(pairs)
            return
        if pairs.count > LONG_PARTITION and worker.should_stop(worker):
            return
        partition(pairs, &split)
        # Recursion takes the shorter side, which keeps its depth logarithmic.
        if 2 * split < pairs.count:
            order(part(pairs, 0, split), first, stop, worker)
            pairs = part(pairs, split + 1, pairs.count)
            first, stop = first - split - 1, stop - split - 1
        else:
            order(part(pairs, split + 1, pairs.count), first - split - 1, stop - split - 1, worker)
            pairs.count = split
