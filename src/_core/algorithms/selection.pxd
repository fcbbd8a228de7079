"""The k least or greatest values of each row of an array, by the same screen-then-check as a scan.

Rounding to float32 never reverses the order of two values, so one set of float32 kernels screens
every dtype. Only the few values that pass get their exact key.
"""

from libc.math cimport INFINITY, isnan, nextafterf
from libc.stdint cimport INT64_MAX, INT64_MIN, int32_t, int64_t

from kernels.collector cimport OFFER_SIZE, Collector, conclude, offer
from kernels.matrix cimport FLOAT32, FLOAT64, INT32, INT64, UINT32, UINT64, Dtype, Matrix, address, has_dense_rows
from kernels.metric cimport key_of, value_of
from kernels.reading cimport read_span
from kernels.shortlist cimport Shortlist, append, bound_of_best, drop_above
from kernels.types cimport Batch, Searcher, Selection
from kernels.vectors cimport lanes_before
from kernels.worker cimport PADDING, Worker, round_up, share_start, take
from platform.simd cimport *


# Set by the top-k benchmark.
cdef enum:
    SHORT_ROW = 16
    LEAST_SEGMENT = 2048  # its scores and its values fit the L1 cache
    MOST_SEGMENT = 1 << 16
    SEGMENT_PER_RANK = 64
    STRIDE = 4 * F32_LANES  # scores tested with one branch

# Scratch for one segment of a row.
cdef struct Segment:
    double* widened
    float* scores
    Shortlist shortlist
    f32v* minima
    Py_ssize_t start


cdef inline void score_segment(
    const Selection* selection, Py_ssize_t row, Py_ssize_t count, Segment* segment
) noexcept nogil:
    """Lower is better, and NaN becomes +inf."""
    cdef const Matrix* matrix = &selection.searcher.rows
    cdef float sign = -1 if selection.largest else 1
    cdef const float* floats = <const float*>address(matrix, row, segment.start)
    cdef const double* doubles = <const double*>floats
    cdef float* scores = segment.scores
    cdef float score
    cdef Py_ssize_t j
    if has_dense_rows(matrix, FLOAT32):
        for j in range(count):
            score = floats[j] * sign
            scores[j] = score if score < INFINITY else INFINITY
        return
    if not has_dense_rows(matrix, FLOAT64):
        read_span(matrix, row, segment.start, count, segment.widened)
        doubles = segment.widened
    for j in range(count):
        score = <float>doubles[j] * sign
        scores[j] = score if score < INFINITY else INFINITY


cdef inline int64_t exact_key(
    const Selection* selection, Py_ssize_t row, const Segment* segment, Py_ssize_t j
) noexcept nogil:
    cdef const Matrix* matrix = &selection.searcher.rows
    cdef const char* raw = address(matrix, row, segment.start + j)
    cdef double value
    cdef int64_t key
    if matrix.dtype in (INT64, UINT64):
        key = (<const int64_t*>raw)[0] ^ (INT64_MIN if matrix.dtype == UINT64 else 0)
        return ~key if selection.largest else key
    if matrix.dtype == FLOAT32:
        value = (<const float*>raw)[0]
    else:
        value = (<const double*>raw)[0] if matrix.dtype == FLOAT64 else segment.widened[j]
    return INT64_MAX if isnan(value) else key_of(-value if selection.largest else value)


cdef inline float cutoff_of(const Selection* selection, const Collector* collector) noexcept nogil:
    """The score of the limit. Later places lose ties, so where scores are exact, the one below it."""
    cdef Dtype dtype = selection.searcher.rows.dtype
    cdef int64_t key = ~collector.limit if selection.largest else collector.limit
    cdef float score
    if collector.limit == INT64_MAX:
        return INFINITY
    if dtype in (INT64, UINT64):
        score = <float>(<double>key if dtype == INT64 else <double><unsigned long long>(key ^ INT64_MIN))
        return -score if selection.largest else score
    score = <float>value_of(collector.limit)
    return nextafterf(score, -INFINITY) if dtype not in (FLOAT64, INT32, UINT32) else score


cdef inline void shortlist_segment(Segment* segment, Py_ssize_t count, float cutoff) noexcept nogil:
    cdef Shortlist shortlist = Shortlist(segment.shortlist.scores, segment.shortlist.rows, 0)
    cdef const f32v* scores = <const f32v*>segment.scores
    cdef f32v lowest, bound = splat_f32(cutoff)
    cdef Py_ssize_t j, v
    for j from 0 <= j < count by STRIDE:
        lowest = min_f32(min_f32(scores[0], scores[1]), min_f32(scores[2], scores[3]))
        if j + STRIDE > count or at_most_f32(lowest, bound):
            for v in range(4):
                append(
                    &shortlist, scores[v], lane_numbers_i32() + <int32_t>(j + v * F32_LANES),
                    at_most_f32(scores[v], bound) & lanes_before(max(count - j - v * F32_LANES, 0)),
                )
        scores += 4
    segment.shortlist.count = shortlist.count


cdef inline void select_in_segment(
    const Selection* selection, Py_ssize_t row, Py_ssize_t count, Segment* segment, Collector* collector, Worker* worker
) noexcept nogil:
    cdef Shortlist* shortlist = &segment.shortlist
    cdef int64_t[OFFER_SIZE] keys
    cdef Py_ssize_t first, i, size
    cdef float cutoff = cutoff_of(selection, collector)
    score_segment(selection, row, count, segment)
    if cutoff == INFINITY:
        cutoff = bound_of_best(segment.scores, count, collector.k, segment.minima)
    shortlist_segment(segment, count, cutoff)
    if shortlist.count > 2 * collector.k + OFFER_SIZE:
        drop_above(shortlist, bound_of_best(shortlist.scores, shortlist.count, collector.k, segment.minima))
    for first from 0 <= first < shortlist.count by OFFER_SIZE:
        size = min(shortlist.count - first, <Py_ssize_t>OFFER_SIZE)
        for i in range(size):
            keys[i] = exact_key(selection, row, segment, shortlist.rows[first + i])
        offer(collector, keys, segment.start, shortlist.rows + first, size, worker)


cdef inline void select_in_short_row(
    const Selection* selection, Py_ssize_t row, Segment* segment, Collector* collector
) noexcept nogil:
    """With exact keys for all, and no branch that depends on them."""
    cdef const Matrix* matrix = &selection.searcher.rows
    cdef int64_t[SHORT_ROW + PADDING] keys
    cdef Py_ssize_t i, j, rank, best = 0, count = matrix.columns
    cdef int64_t least = INT64_MAX
    if matrix.dtype not in (FLOAT32, FLOAT64):
        read_span(matrix, row, 0, count, segment.widened)
    for j in range(count):
        keys[j] = exact_key(selection, row, segment, j)
        best, least = best + (j - best) * (keys[j] < least), min(keys[j], least)
    collector.found.rows[0] = best
    for j in range(count if collector.k > 1 else 0):
        rank = 0
        for i from 0 <= i < count by F64_LANES:
            rank += count_bits(
                less_lanes(load_i64(keys + i), splat_i64(keys[j])) & lanes_before(count - i)
                | equal_lanes(load_i64(keys + i), splat_i64(keys[j])) & lanes_before(max(j - i, 0))
            )
        collector.found.rows[rank] = j


cdef inline void search_selection(const Searcher* searcher, const Batch* batch, Worker* worker) noexcept nogil:
    cdef Py_ssize_t start = share_start(searcher.candidates, batch.share, batch.shares)
    cdef Py_ssize_t stop = share_start(searcher.candidates, batch.share + 1, batch.shares)
    cdef Py_ssize_t i, size = min(LEAST_SEGMENT + SEGMENT_PER_RANK * batch.collectors[0].k, <Py_ssize_t>MOST_SEGMENT)
    cdef Collector* collector
    cdef Segment segment
    size = round_up(min(size, stop - start), STRIDE)
    segment.widened = <double*>take(&worker.scratch, size * sizeof(double))
    segment.scores = <float*>take(&worker.scratch, size * sizeof(float))
    segment.minima = <f32v*>take(&worker.scratch, size * sizeof(float))
    segment.shortlist.scores = <float*>take(&worker.scratch, size * sizeof(float))
    segment.shortlist.rows = <int32_t*>take(&worker.scratch, size * sizeof(int32_t))
    if worker.scratch.exhausted:
        return
    for i in range(batch.count):
        collector = batch.collectors + i
        segment.start = start
        if searcher.candidates <= SHORT_ROW:
            select_in_short_row(<const Selection*>searcher, batch.numbers[i], &segment, collector)
            continue
        while segment.start < stop:
            if (segment.start - start) // size % 64 == 63 and worker.should_stop(worker):
                return
            select_in_segment(
                <const Selection*>searcher, batch.numbers[i], min(size, stop - segment.start), &segment, collector,
                worker,
            )
            segment.start += size
        conclude(collector, worker)
