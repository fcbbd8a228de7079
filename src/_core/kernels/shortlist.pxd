"""Rows waiting for their exact distance, each with a float32 score: the lower, the more promising.

Every array here must allow reading and writing one vector past its end.
"""

from libc.float cimport FLT_MAX
from libc.math cimport INFINITY
from libc.stdint cimport int32_t

from kernels.vectors cimport lane_max, lane_min, lanes_before, splat_element, store
from platform.simd cimport *


cdef enum:
    BISECTIONS = 24
    GROUPS_PER_RANK = 3  # a sixth of the best scores then share a group
    MOST_COUNTED_SCORES = 48  # beyond that, bisection is faster (top-k of many short rows)

cdef struct Shortlist:
    float* scores
    int32_t* rows
    Py_ssize_t count


cdef inline void append(Shortlist* shortlist, f32v scores, i32v rows, unsigned mask) noexcept nogil:
    store(shortlist.scores + shortlist.count, compress(bits_of_f32(scores), mask))
    store(shortlist.rows + shortlist.count, compress(rows, mask))
    shortlist.count += count_bits(mask)


cdef inline Py_ssize_t sift(
    Shortlist* shortlist, float cutoff, bint by_row, float taken_up_to, Py_ssize_t enough, int32_t* taken
) noexcept nogil:
    """Drop scores above the cutoff, move enough of the lowest scores or rows to ``taken``, and count those."""
    cdef Shortlist kept = Shortlist(shortlist.scores, shortlist.rows, 0)
    cdef Py_ssize_t i = 0, count = shortlist.count, taken_count = 0
    cdef unsigned alive, best
    cdef f32v scores
    cdef i32v rows
    while i < count:
        scores, rows = load_f32(kept.scores + i), load_i32(kept.rows + i)
        alive = at_most_f32(scores, splat_f32(cutoff)) & lanes_before(count - i)
        best = 0
        if taken_count < enough:
            if by_row:
                best = at_most_f32(f32_of_i32(rows), splat_f32(taken_up_to)) & alive
            else:
                best = at_most_f32(scores, splat_f32(taken_up_to)) & alive
            store(taken + taken_count, compress(rows, best))
            taken_count += count_bits(best)
        append(&kept, scores, rows, alive & ~best)
        i += F32_LANES
    shortlist.count = kept.count
    return taken_count


cdef inline void drop_above(Shortlist* shortlist, float cutoff) noexcept nogil:
    sift(shortlist, cutoff, False, cutoff, 0, NULL)


cdef inline Py_ssize_t count_at_most(const f32v* scores, Py_ssize_t vectors, float bound) noexcept nogil:
    cdef Py_ssize_t i, count = 0
    for i in range(vectors):
        count += count_bits(at_most_f32(load_f32(scores + i), splat_f32(bound)))
    return count


cdef inline float bisect_for_rank(const f32v* scores, Py_ssize_t vectors, Py_ssize_t rank) noexcept nogil:
    cdef f32v lowest = splat_f32(INFINITY), highest = splat_f32(-INFINITY)
    cdef float low, high, middle, bound = INFINITY
    cdef Py_ssize_t i, within
    cdef int _step
    for i in range(vectors):
        lowest = min_f32(scores[i], lowest)
        # x - x is NaN for an infinite x, which the maximum then passes over.
        highest = max_f32(scores[i] + (scores[i] - scores[i]), highest)
    low, high = max(lane_min(lowest), -FLT_MAX), lane_max(highest)
    middle = high
    for _step in range(BISECTIONS):
        within = count_at_most(scores, vectors, middle)
        if within < rank:
            low = middle
        else:
            bound = high = middle
            if within <= rank + rank // 8:
                break
        middle = 0.5 * low + 0.5 * high
    return bound


cdef inline float count_for_rank(const f32v* scores, Py_ssize_t vectors, Py_ssize_t rank) noexcept nogil:
    """The greatest score that fewer than ``rank`` are below. It compares all pairs, and never branches."""
    cdef f32v bound = splat_f32(-INFINITY)
    cdef i32v below, is_early
    cdef Py_ssize_t i, j
    for i in range(vectors):
        below = splat_i32(0)
        for j in range(vectors * F32_LANES):
            below = count_if_less(below, splat_element(scores, j), scores[i])
        is_early = (below - <int32_t>rank) >> 31
        bound = max_f32(f32_of_bits((bits_of_f32(scores[i]) & is_early) | (bits_of_f32(bound) & ~is_early)), bound)
    return lane_max(bound)


cdef inline float bound_of_best(float* scores, Py_ssize_t count, Py_ssize_t wanted, f32v* minima) noexcept nogil:
    """A value that at least ``wanted`` scores do not exceed (or all of them), and seldom many more.

    The scores are dealt into groups, and the value is one that ``wanted`` of the groups' minima do
    not exceed. ``minima`` is scratch for ``count`` floats.
    """
    cdef Py_ssize_t vectors = (count + F32_LANES - 1) // F32_LANES
    cdef Py_ssize_t i, start, groups = min(vectors, (GROUPS_PER_RANK * wanted + F32_LANES - 1) // F32_LANES)
    cdef f32v lowest
    if count <= wanted + wanted // 8:
        return INFINITY
    store(scores + count, splat_f32(INFINITY))
    for i in range(groups):
        lowest = splat_f32(INFINITY)
        for start from i <= start < vectors by groups:
            lowest = min_f32(load_f32(scores + start * F32_LANES), lowest)
        minima[i] = lowest
    if groups * F32_LANES <= MOST_COUNTED_SCORES:
        return count_for_rank(minima, groups, wanted)
    return bisect_for_rank(minima, groups, wanted)
