"""One query's search through a scan: its bounds, and the rows that await their exact distance."""

from libc.math cimport INFINITY, sqrt
from libc.stdint cimport INT64_MAX, int32_t, int64_t

from algorithms.bounds cimport Sight, aim_codes, aim_floats, reach_of
from algorithms.panels cimport RECORD_HEADER_BYTES, code_width, record_bytes
from kernels.collector cimport NEAREST, Collector, conclude, is_certain, narrow, offer, restart
from kernels.exact cimport MOST_MEASURED, PREFETCH_DISTANCE, Point, is_angular, measure
from kernels.glance cimport Glance, take_glance
from kernels.matrix cimport Matrix
from kernels.metric cimport HAMMING, MINKOWSKI, WHITENED, Metric, key_of, value_of
from kernels.reading cimport prefetch_span
from kernels.shortlist cimport Shortlist, bound_of_best, drop_above, sift
from kernels.sweep cimport Probe, passes_alone
from kernels.types cimport Scan, Visibility
from kernels.worker cimport PADDING, Worker
from platform.simd cimport f32v


# Set by the 1,536-column case of the brute-force benchmark.
cdef enum:
    WINDOW_BYTES = 3 << 20  # of rows: one thread's part of the L3 cache
    LEAST_WINDOWS = 8

cdef enum:
    MOST_TIED_SUM = 64  # greater sums seldom tie, and a difference of 1 in them is lost in the bounds

# A hunt takes the first method that suits it, and falls to the next if that one prunes too little.
cdef enum Method:
    BY_PROJECTED_CODES
    BY_CODES
    BY_FLOATS
    BY_MEASURING
    FINISHED

cdef struct Hunt:
    Probe probe
    Shortlist shortlist
    Collector* collector
    Point point
    Sight sight
    Method method
    bint bets  # whether it may narrow its limit on the evidence of a sample
    int64_t initial_limit
    Py_ssize_t wasted  # rows that it checked and that lost
    void* words  # room for its image or its code
    Probe second_probe  # for the scan's records
    Sight second_sight
    Glance glance  # with no room for a query if the rows allow none

# What the hunts of one batch share.
cdef struct Party:
    const Scan* scan
    const Scan* plain  # the same without a basis
    Visibility visibility
    Worker* worker
    Py_ssize_t shortlist_capacity
    int32_t* taken  # scratch for a shortlist's rows...
    f32v* minima  # ...and for its scores


cdef inline bint takes_second_look(const Party* party, const Hunt* hunt) noexcept nogil:
    return hunt.method == BY_PROJECTED_CODES and party.scan.records != NULL


cdef inline Py_ssize_t look_again(
    const Party* party, const Hunt* hunt, const int32_t* rows, Py_ssize_t count, int32_t* kept
) noexcept nogil:
    """Most rows that pass a basis fail at full width, and a record takes a quarter of a row's memory or less."""
    cdef Py_ssize_t i, size = record_bytes(party.plain), width = code_width(party.plain), kept_count = 0
    cdef const char* record
    for i in range(-PREFETCH_DISTANCE, count):
        if i + PREFETCH_DISTANCE < count:
            prefetch_span(party.scan.records + rows[i + PREFETCH_DISTANCE] * size, size)
        if i >= 0:
            record, kept[kept_count] = party.scan.records + rows[i] * size, rows[i]
            kept_count += passes_alone(&hunt.second_probe, <const float*>record, record + RECORD_HEADER_BYTES, width)
    return kept_count


cdef inline void aim_at(const Party* party, const Hunt* hunt, double reach, Probe* probe) noexcept nogil:
    if hunt.method == BY_FLOATS:
        aim_floats(party.scan, &hunt.sight, reach, probe)
    else:
        aim_codes(party.scan, &hunt.sight, reach, probe)


cdef inline void aim(const Party* party, Hunt* hunt) noexcept nogil:
    cdef double reach = reach_of(party.scan, &hunt.sight, hunt.collector.limit)
    aim_at(party, hunt, reach, &hunt.probe)
    if takes_second_look(party, hunt):
        aim_codes(party.scan, &hunt.second_sight, reach, &hunt.second_probe)


cdef inline void drop_late_ties(const Party* party, Hunt* hunt) noexcept nogil:
    """Where sums are whole numbers, a row after the limit's own must be nearer by a whole 1 to win.

    So its sum is within the limit less 15/16.
    """
    cdef Shortlist* shortlist = &hunt.shortlist
    cdef double limit = value_of(hunt.collector.limit)
    cdef Py_ssize_t i, kept = 0
    cdef Probe strict
    cdef const Metric* metric = &party.scan.searcher.metric
    cdef bint are_whole = metric.kind == HAMMING or (hunt.point.bytes != NULL and not is_angular(metric))
    if are_whole and 1 <= limit < MOST_TIED_SUM:
        aim_at(party, hunt, reach_of(party.scan, &hunt.sight, key_of(limit - 0.9375)), &strict)
        for i in range(shortlist.count):
            shortlist.scores[kept], shortlist.rows[kept] = shortlist.scores[i], shortlist.rows[i]
            kept += (shortlist.scores[i] <= strict.cutoff) | (shortlist.rows[i] < hunt.collector.limit_row)
        shortlist.count = kept


cdef inline bint repays_glances(const Hunt* hunt) noexcept nogil:
    """Only where most rows lose."""
    if hunt.glance.query == NULL or hunt.method == BY_FLOATS:
        return False
    return hunt.wasted >= 3 * max(hunt.collector.k, hunt.collector.found.count, hunt.collector.accepted) + 16


cdef inline void check_rows(const Party* party, Hunt* hunt, const int32_t* rows, Py_ssize_t count) noexcept nogil:
    """Measure the rows exactly, and offer them to the collector. Their list is read one vector past its end."""
    cdef int64_t[MOST_MEASURED] keys
    cdef int32_t[MOST_MEASURED + PADDING] kept
    cdef int32_t[MOST_MEASURED + PADDING] glimpsed
    cdef const int32_t* measured
    cdef Py_ssize_t start, size, i
    cdef const Metric* metric = &party.scan.searcher.metric
    cdef const Matrix* matrix = &party.scan.searcher.rows
    cdef bint is_slow = metric.columns > 2048 or metric.kind == MINKOWSKI or metric.mapping == WHITENED
    cdef bint glances = repays_glances(hunt)
    hunt.wasted += count
    for start from 0 <= start < count by MOST_MEASURED:
        if (start > 0 or is_slow) and party.worker.should_stop(party.worker):
            return
        measured, size = rows + start, min(count - start, <Py_ssize_t>MOST_MEASURED)
        if takes_second_look(party, hunt):
            size = look_again(party, hunt, measured, size, kept)
            measured = kept
        if size > 0 and glances and take_glance(
            &hunt.glance, metric, hunt.point.values, hunt.collector.limit, matrix, measured, &size, glimpsed
        ):
            measured = glimpsed
        if size > 0:
            measure(metric, &hunt.point, matrix, measured, size, keys)
            offer(hunt.collector, keys, 0, measured, size, party.worker)
            for i in range(size):
                hunt.wasted -= keys[i] <= hunt.collector.limit


cdef inline void check_best(const Party* party, Hunt* hunt, Py_ssize_t wanted, Py_ssize_t rank) noexcept nogil:
    """Measure the most promising rows, narrow the limit to ``rank``, and drop what that rules out."""
    cdef Shortlist* shortlist = &hunt.shortlist
    cdef Py_ssize_t enough = shortlist.count
    cdef float bound = INFINITY
    if hunt.collector.goal == NEAREST:
        if hunt.collector.limit_row != INT64_MAX and shortlist.count > MOST_MEASURED:
            drop_late_ties(party, hunt)
        wanted += hunt.collector.own_row >= 0
        bound = bound_of_best(shortlist.scores, shortlist.count, wanted, party.minima)
        enough = 2 * wanted + 32  # the bound may be a great many rows' score
    check_rows(party, hunt, party.taken, sift(shortlist, hunt.probe.cutoff, False, bound, enough, party.taken))
    if hunt.collector.goal == NEAREST:
        narrow(hunt.collector, rank, party.worker)
        aim(party, hunt)
        drop_above(shortlist, hunt.probe.cutoff)


cdef inline void shorten(const Party* party, Hunt* hunt, Py_ssize_t at_most) noexcept nogil:
    """Best first, in growing helpings: most of a shortlist is dropped without being measured."""
    cdef Py_ssize_t helping = hunt.collector.k
    while hunt.shortlist.count > at_most:
        helping = 2 * helping + 8
        check_best(party, hunt, helping, hunt.collector.k)


cdef inline void check_by_windows(const Party* party, Hunt** hunts, Py_ssize_t count) noexcept nogil:
    """Where the shortlists together name each row several times, fetch it from memory only once."""
    cdef const Matrix* matrix = &party.scan.searcher.rows
    cdef Py_ssize_t i, window, taken, listed = 0
    cdef Py_ssize_t windows = matrix.rows * matrix.columns * matrix.itemsize // WINDOW_BYTES
    cdef float last_row
    cdef Hunt* hunt
    for i in range(count):
        listed += hunts[i].shortlist.count
    if windows < LEAST_WINDOWS or listed < 2 * matrix.rows:
        return
    for window in range(1, windows + 1):
        last_row = matrix.rows * (<double>window / windows)
        for i in range(count):
            hunt = hunts[i]
            taken = sift(&hunt.shortlist, hunt.probe.cutoff, True, last_row, hunt.shortlist.count, party.taken)
            check_rows(party, hunt, party.taken, taken)
            aim(party, hunt)
        if party.worker.should_stop(party.worker):
            return


cdef inline Py_ssize_t likely_rank(const Hunt* hunt, double fraction_seen) noexcept nogil:
    """A rank among the rows seen so far that the k-th nearest of all rows very probably precedes.

    A fair sample holds a binomial number of the k nearest. This lies over four standard deviations
    above its mean, so about one bet in ten thousand is lost, and that query then starts again.
    """
    cdef double mean = hunt.collector.k * fraction_seen
    if not hunt.bets:
        return hunt.collector.k
    return min(hunt.collector.k, <Py_ssize_t>(mean + 4 * sqrt(mean * (1 - fraction_seen)) + 3.5))


cdef inline void start_again(Hunt* hunt, Method method) noexcept nogil:
    restart(hunt.collector, hunt.initial_limit)
    hunt.shortlist.count = hunt.wasted = 0
    hunt.method = method


cdef inline void finish(const Party* party, Hunt* hunt) noexcept nogil:
    shorten(party, hunt, 0)
    conclude(hunt.collector, party.worker)
    if is_certain(hunt.collector, hunt.initial_limit):
        hunt.method = FINISHED
    else:
        hunt.bets = False
        start_again(hunt, hunt.method)
