"""The value at a given rank among many float32 values."""

from libc.math cimport INFINITY

from kernels.shortlist cimport MOST_COUNTED_SCORES, count_at_most, count_for_rank
from kernels.vectors cimport first_lane, lane_max, lane_min, lanes_before, store
from kernels.worker cimport divide_up
from platform.simd cimport *


cdef enum:
    PIVOT_SAMPLE = 16
    FEW_VECTORS = MOST_COUNTED_SCORES // F32_LANES + 1
    LEAST_BRACKETED = 1 << 15  # fewer values are in the cache, where more passes cost little (the build benchmarks)
    MOST_GUESSED = 1024  # values; these three are set by the build benchmarks too
    MOST_GUESSES = 10
    MOST_STALLS = 3  # guesses that gain nothing, as among ties
    BRACKET_SAMPLE = 512
    BRACKET_MARGIN = 28  # 2.5 deviations of a median's rank in that sample


cdef inline void take_sample(const float* values, Py_ssize_t count, Py_ssize_t size, float* sample) noexcept nogil:
    cdef Py_ssize_t i, step = count // size
    for i in range(size):
        sample[i] = values[i * step + (i * 40503 & 0xFFFF) * step // 0x10000]


cdef inline float quickselect(const float* values, Py_ssize_t count, Py_ssize_t rank, float* spare) noexcept nogil:
    """Ranks count from 1. Both arrays are used up to a whole number of vectors."""
    cdef f32v[FEW_VECTORS] few
    cdef Py_ssize_t i, below, above, kept, aim
    cdef f32v pivot, value
    cdef unsigned mask
    while count > MOST_COUNTED_SCORES:
        take_sample(values, count, PIVOT_SAMPLE, <float*>few)
        # A little towards the middle, so that the rank probably falls in the smaller part.
        aim = (PIVOT_SAMPLE - 4) * rank // (count + 1) + 3
        pivot = splat_f32(count_for_rank(few, PIVOT_SAMPLE // F32_LANES, aim))
        below = above = kept = 0
        for i from 0 <= i < count by F32_LANES:
            below += count_bits(~at_most_f32(pivot, load_f32(values + i)) & lanes_before(count - i))
            above += count_bits(~at_most_f32(load_f32(values + i), pivot) & lanes_before(count - i))
        if below < rank <= count - above:
            return <float>first_lane(pivot)
        for i from 0 <= i < count by F32_LANES:
            value = load_f32(values + i)
            mask = at_most_f32(pivot, value) if rank <= below else at_most_f32(value, pivot)
            mask = ~mask & lanes_before(count - i)
            store(spare + kept, compress(bits_of_f32(value), mask))
            kept += count_bits(mask)
        rank -= 0 if rank <= below else count - above
        values, count = spare, kept
    for i from 0 <= i < count by F32_LANES:
        store(<float*>few + i, load_f32(values + i))
    store(<float*>few + count, splat_f32(INFINITY))
    return count_for_rank(few, divide_up(count, F32_LANES), rank)


cdef inline bint interpolate_for_rank(
    const float* values, Py_ssize_t count, Py_ssize_t rank, float* found
) noexcept nogil:
    """Look for a value that exactly ``rank`` are at most. It need not be among them, so a few guesses usually hit."""
    cdef f32v lowest = load_f32(values), highest = lowest
    cdef float[2] ends
    cdef float[2] ranks
    cdef Py_ssize_t i, within
    cdef int _guess, stalls = 0
    for i from F32_LANES <= i < count by F32_LANES:
        lowest, highest = min_f32(load_f32(values + i), lowest), max_f32(load_f32(values + i), highest)
    ends[0], ends[1], ranks[0], ranks[1] = <float>lane_min(lowest), <float>lane_max(highest), 0, count
    for _guess in range(MOST_GUESSES):
        found[0] = ends[0] + (ends[1] - ends[0]) * ((rank - ranks[0]) / (ranks[1] - ranks[0]))
        within = count_at_most(<const f32v*>values, count // F32_LANES, found[0])
        stalls += ranks[within > rank] == within
        if within == rank or stalls == MOST_STALLS:
            break
        ends[within > rank], ranks[within > rank] = found[0], within
    return within == rank


cdef inline float value_at_rank(
    const float* values, Py_ssize_t count, Py_ssize_t rank, bint expects_ties, float* spare
) noexcept nogil:
    """What ``quickselect`` gives, or a value between that and the next. For whole vectors.

    Of many values, one pass first keeps only what lies near a sample's answer.
    """
    cdef float[BRACKET_SAMPLE] sample
    cdef Py_ssize_t i, below = 0, kept = 0, aim = rank * BRACKET_SAMPLE // count
    cdef f32v low, high, value
    cdef unsigned mask
    cdef float guess
    if count <= MOST_GUESSED and not expects_ties and interpolate_for_rank(values, count, rank, &guess):
        return guess
    if count >= LEAST_BRACKETED and BRACKET_MARGIN < aim < BRACKET_SAMPLE - BRACKET_MARGIN:
        take_sample(values, count, BRACKET_SAMPLE, sample)
        low = splat_f32(quickselect(sample, BRACKET_SAMPLE, aim - BRACKET_MARGIN, spare))
        high = splat_f32(quickselect(sample, BRACKET_SAMPLE, aim + BRACKET_MARGIN, spare))
        for i from 0 <= i < count by F32_LANES:
            value = load_f32(values + i)
            mask = at_most_f32(low, value)
            below += F32_LANES - count_bits(mask)
            mask &= at_most_f32(value, high)
            store(spare + kept, compress(bits_of_f32(value), mask))
            kept += count_bits(mask)
        if below < rank <= below + kept:
            values, count, rank = spare, kept, rank - below
    return quickselect(values, count, rank, spare)
