"""One query's search through a scan: its bounds, and the rows that await their exact distance."""

from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t, int64_t, uint8_t

from algorithms.bounds cimport *
from kernels.collector cimport *
from kernels.exact cimport MOST_MEASURED, Point, measure
from kernels.matrix cimport Matrix
from kernels.shortlist cimport *
from kernels.sweep cimport Probe
from kernels.types cimport Scan
from kernels.worker cimport Worker
from platform.simd cimport f32v


# Set by the 1,536-column case of the brute-force benchmark.
cdef enum:
    WINDOW_BYTES = 3 << 20  # of rows: one thread's part of the L3 cache
    LEAST_WINDOWS = 8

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
    Py_ssize_t measured
    void* words  # room for its image or its code

# What the hunts of one batch share.
cdef struct Party:
    const Scan* scan
    const uint8_t* allowed
    Worker* worker
    Py_ssize_t shortlist_capacity
    int32_t* taken  # scratch for a shortlist's rows...
    f32v* minima  # ...and for its scores


cdef inline void check_rows(const Party* party, Hunt* hunt, const int32_t* rows, Py_ssize_t count) noexcept nogil:
    """Measure the rows exactly, and offer them to the collector."""
    cdef int64_t[MOST_MEASURED] keys
    cdef Py_ssize_t start, size
    for start from 0 <= start < count by MOST_MEASURED:
        size = min(count - start, <Py_ssize_t>MOST_MEASURED)
        measure(&party.scan.searcher.metric, &hunt.point, &party.scan.searcher.rows, rows + start, size, keys)
        offer(hunt.collector, keys, 0, rows + start, size, party.worker)
        if start > 0 and party.worker.should_stop(party.worker):
            break
    hunt.measured += count


cdef inline void aim(const Party* party, Hunt* hunt) noexcept nogil:
    cdef double reach = reach_of(party.scan, &hunt.sight, hunt.collector.limit)
    if hunt.method != BY_FLOATS:
        aim_codes(party.scan, &hunt.sight, reach, &hunt.probe)
    else:
        aim_floats(party.scan, &hunt.sight, reach, &hunt.probe)


cdef inline void check_best(const Party* party, Hunt* hunt, Py_ssize_t wanted, Py_ssize_t rank) noexcept nogil:
    """Measure the most promising rows, narrow the limit to ``rank``, and drop what that rules out."""
    cdef Shortlist* shortlist = &hunt.shortlist
    cdef float bound = INFINITY
    if hunt.collector.goal == NEAREST:
        wanted += hunt.collector.own_row >= 0
        bound = bound_of_best(shortlist.scores, shortlist.count, wanted, party.minima)
    check_rows(party, hunt, party.taken, sift(shortlist, hunt.probe.cutoff, False, bound, party.taken))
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
    cdef Py_ssize_t i, window, listed = 0, windows = matrix.rows * matrix.columns * matrix.itemsize // WINDOW_BYTES
    cdef float last_row
    for i in range(count):
        listed += hunts[i].shortlist.count
    if windows < LEAST_WINDOWS or listed < 2 * matrix.rows:
        return
    for window in range(1, windows + 1):
        last_row = matrix.rows * (<double>window / windows)
        for i in range(count):
            check_rows(party, hunts[i], party.taken, sift(&hunts[i].shortlist, hunts[i].probe.cutoff, True, last_row, party.taken))
            aim(party, hunts[i])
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
    hunt.shortlist.count = hunt.measured = 0
    hunt.method = method


cdef inline void finish(const Party* party, Hunt* hunt) noexcept nogil:
    shorten(party, hunt, 0)
    conclude(hunt.collector, party.worker)
    if is_certain(hunt.collector, hunt.initial_limit):
        hunt.method = FINISHED
    else:
        hunt.bets = False
        start_again(hunt, hunt.method)
