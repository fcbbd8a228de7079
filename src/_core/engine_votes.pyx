"""Turning neighbours into predictions.

Each query's neighbours come nearest first, as rows of two arrays or as runs between offsets. One pass over them
gives the prediction after each of some numbers of neighbours, the *stops*, so every k costs no more than one.
"""

import numpy as np

from libc.stdint cimport INT64_MAX, int32_t, int64_t, uint8_t, uint64_t

from boundary.buffers cimport data_of
from boundary.tasks cimport ChunkFunction, Pool, import_pool
from kernels.metric cimport bits_of, two_to
from kernels.ranking cimport Pairs
from kernels.worker cimport Worker, divide_up, take, take_zeroed
from platform.simd cimport prefetch


# In the order of its twin in nearwise.learn._voting.
cdef enum Weighting:
    UNIFORM
    BY_INVERSE_DISTANCE
    AS_GIVEN  # in place of the distances

cdef enum:
    CHUNK_NEIGHBOURS = 1 << 14
    BRIEF_NEIGHBOURS = 2048
    CYCLES_PER_NEIGHBOUR = 8
    NEIGHBOURS_AHEAD = 48  # whose targets are prefetched

REFITTED = "the model was fitted again while it was predicting"
cdef const Pool* pool = import_pool()
cdef object empty = np.empty, int32 = np.dtype(np.int32)


cdef struct Poll:
    const double* distances
    const int64_t* indices
    const int64_t* offsets  # NULL if each query has `width`
    Py_ssize_t queries
    Py_ssize_t width
    Py_ssize_t total  # neighbours
    Py_ssize_t chunk_queries
    Weighting weighting
    const double* row_weights  # or NULL
    const int64_t* stops  # ascending; NULL for one, after the last neighbour
    Py_ssize_t stop_count


cdef bint are_below(const uint64_t* numbers, Py_ssize_t count, uint64_t limit) noexcept:
    cdef uint64_t signs = 0
    cdef Py_ssize_t i
    for i in range(count):
        signs |= numbers[i] | (limit - 1 - numbers[i])
    return not signs >> 63


cdef Poll open_poll(neighbours, int weighting, row_weights, stops, Py_ssize_t rows) except *:
    """The neighbours must be among so many rows, as they are unless another thread has just refitted the model."""
    distances, indices, offsets = neighbours
    rows = rows if row_weights is None else min(rows, len(row_weights))
    if not are_below(<uint64_t*>data_of(indices), indices.size, rows):
        raise RuntimeError(REFITTED)
    cdef Py_ssize_t total = indices.size, queries = len(indices) if offsets is None else len(offsets) - 1
    cdef Py_ssize_t width = total // max(queries, 1)
    return Poll(
        <double*>data_of(distances), <int64_t*>data_of(indices), <int64_t*>data_of(offsets), queries, width, total,
        divide_up(CHUNK_NEIGHBOURS, width + 1), <Weighting>weighting, <double*>data_of(row_weights),
        <int64_t*>data_of(stops), 1 if stops is None else len(stops),
    )


cdef int hold(ChunkFunction do_chunk, Poll* poll, n_jobs) except -1:
    """The poll begins the job's own structure."""
    if poll.total + poll.queries < BRIEF_NEIGHBOURS:
        return pool.run_briefly(do_chunk, poll)
    cdef int threads = pool.threads_for(n_jobs, <double>poll.total * CYCLES_PER_NEIGHBOUR)
    return pool.run(do_chunk, poll, divide_up(poll.queries, poll.chunk_queries), threads, None, NULL)


cdef inline Py_ssize_t first_of(const Poll* poll, Py_ssize_t query) noexcept nogil:
    return query * poll.width if poll.offsets == NULL else poll.offsets[query]


cdef inline Py_ssize_t stop_of(const Poll* poll, Py_ssize_t query, Py_ssize_t stop) noexcept nogil:
    return first_of(poll, query + 1) if poll.stops == NULL else first_of(poll, query) + poll.stops[stop]


cdef inline double say_of(const Poll* poll, Py_ssize_t first, Py_ssize_t i) noexcept nogil:
    """A neighbour's weight. By distance, any at distance 0 share all the say."""
    cdef double weight = 1 if poll.row_weights == NULL else poll.row_weights[poll.indices[i]]
    if poll.weighting == UNIFORM:
        return weight
    if poll.weighting == AS_GIVEN:
        return weight * poll.distances[i]
    if poll.distances[first] == 0:
        return weight * (poll.distances[i] == 0)
    return weight * ((1 if poll.distances[first] > two_to(-300) else poll.distances[first]) / poll.distances[i])


def weigh(neighbours, int weighting, row_weights):
    """Each neighbour's weight."""
    cdef Poll poll = open_poll(neighbours, weighting, row_weights, None, INT64_MAX)
    weights = empty(neighbours[1].shape)
    cdef double* out = <double*>data_of(weights)
    cdef Py_ssize_t query, i
    for query in range(poll.queries):
        for i in range(first_of(&poll, query), first_of(&poll, query + 1)):
            out[i] = say_of(&poll, first_of(&poll, query), i)
    return weights


cdef struct Election:
    Poll poll
    const int32_t* codes  # each row's class
    Py_ssize_t classes
    const double* factors  # each class's votes are multiplied by one and divided by the other; or NULL
    const double* divisors
    bint prefers_nearest
    int32_t* winners
    double* shares  # or NULL


cdef inline double standing(const Election* election, const double* tallies, int32_t code) noexcept nogil:
    """One division, so that classes that tie in theory do in fact."""
    if election.factors == NULL:
        return tallies[code]
    return tallies[code] * election.factors[code] / election.divisors[code]


cdef inline void write_shares(const Election* election, const double* tallies, double* shares) noexcept nogil:
    cdef double total = 0
    cdef int32_t code
    for code in range(election.classes):
        shares[code] = standing(election, tallies, code)
        total += shares[code]
    if total > 0:
        for code in range(election.classes):
            shares[code] /= total


cdef void vote_chunk(void* job, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    """A tally only rises, so only the class just voted for can take the lead. None is negative, so bits order them."""
    cdef Election election = (<Election*>job)[0]
    cdef const Poll* poll = &election.poll
    cdef double* tallies = <double*>take_zeroed(&worker.scratch, election.classes * sizeof(double))
    cdef int32_t* ranks = <int32_t*>take(&worker.scratch, election.classes * sizeof(int32_t))  # the lower wins a tie
    cdef Py_ssize_t i, j, query, stop, first, end, last_query = min((chunk + 1) * poll.chunk_queries, poll.queries)
    cdef int32_t code, rank, leader, leading_rank, takes_lead
    cdef int64_t votes, lead
    if worker.scratch.exhausted:
        return
    for query in range(chunk * poll.chunk_queries, last_query):
        first = i = first_of(poll, query)
        end, leader, leading_rank, lead = first_of(poll, query + 1), -1, -1, 0
        if election.prefers_nearest:
            for j in range(end - 1, first - 1, -1):
                ranks[election.codes[poll.indices[j]]] = <int32_t>(j - first)
        for stop in range(poll.stop_count):
            while i < stop_of(poll, query, stop):
                prefetch(election.codes + poll.indices[min(i + NEIGHBOURS_AHEAD, poll.total - 1)])
                code = election.codes[poll.indices[i]]
                tallies[code] += say_of(poll, first, i)
                votes = bits_of(standing(&election, tallies, code))
                rank = ranks[code] if election.prefers_nearest else code
                takes_lead = -((votes > lead) | ((votes == lead) & (rank < leading_rank)))
                leader ^= (leader ^ code) & takes_lead
                leading_rank ^= (leading_rank ^ rank) & takes_lead
                lead, i = max(votes, lead), i + 1
            election.winners[query * poll.stop_count + stop] = leader
        if election.shares != NULL:
            write_shares(&election, tallies, election.shares + query * election.classes)
        for j in range(first, i):
            tallies[election.codes[poll.indices[j]]] = 0


def vote(
    neighbours, int weighting, row_weights, stops, codes, Py_ssize_t classes, class_weights, bint prefers_nearest,
    shares, n_jobs,
):
    """Return each query's class at each stop, or -1 if no neighbour has any say. ``shares`` may be None."""
    cdef Election election = Election(
        open_poll(neighbours, weighting, row_weights, stops, len(codes)), <int32_t*>data_of(codes), classes,
        <double*>data_of(class_weights), NULL, prefers_nearest, NULL, <double*>data_of(shares),
    )
    if shares is not None and (shares.shape[1] != classes or len(shares) < election.poll.queries):
        raise RuntimeError(REFITTED)
    winners = empty((election.poll.queries, election.poll.stop_count), int32)
    election.winners = <int32_t*>data_of(winners)
    election.divisors = election.factors + classes if election.factors else NULL
    hold(vote_chunk, &election.poll, n_jobs)
    return winners


cdef struct Averaging:
    Poll poll
    const double* targets
    Py_ssize_t outputs
    double* means


cdef void average_chunk(void* job, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Averaging averaging = (<Averaging*>job)[0]
    cdef const Poll* poll = &averaging.poll
    cdef Py_ssize_t i, output, query, stop, first, outputs = averaging.outputs
    cdef double weight, total, total_weight
    for query in range(chunk * poll.chunk_queries, min((chunk + 1) * poll.chunk_queries, poll.queries)):
        for output in range(outputs):
            first = i = first_of(poll, query)
            total = total_weight = 0
            for stop in range(poll.stop_count):
                while i < stop_of(poll, query, stop):
                    prefetch(averaging.targets + poll.indices[min(i + NEIGHBOURS_AHEAD, poll.total - 1)] * outputs)
                    weight = say_of(poll, first, i)
                    total += weight * averaging.targets[poll.indices[i] * outputs + output]
                    total_weight, i = total_weight + weight, i + 1
                averaging.means[(query * poll.stop_count + stop) * outputs + output] = total / total_weight


def average(neighbours, int weighting, row_weights, stops, targets, n_jobs):
    """Return each query's mean of each output at each stop, or NaN if no neighbour has any say."""
    cdef Averaging averaging = Averaging(
        open_poll(neighbours, weighting, row_weights, stops, len(targets)), <double*>data_of(targets), targets.shape[1],
        NULL,
    )
    means = empty((averaging.poll.queries, averaging.poll.stop_count, averaging.outputs))
    averaging.means = <double*>data_of(means)
    hold(average_chunk, &averaging.poll, n_jobs)
    return means


def first_allowed(distances, indices, places, allowed, left_out, Py_ssize_t k):
    """For the queries at some places: their first ``k`` neighbours that are allowed, and not their ``left_out`` row.

    Returns those distances and indices, and how many each found. Either condition may be None.
    """
    cdef Py_ssize_t i, j, count, queries = len(places), width = indices.shape[1]
    kept_distances, kept_indices, counts = empty((queries, k)), empty((queries, k), np.int64), empty(queries, np.int64)
    cdef Pairs source = Pairs(<int64_t*>data_of(distances), <int64_t*>data_of(indices), 0)
    cdef Pairs kept = Pairs(<int64_t*>data_of(kept_distances), <int64_t*>data_of(kept_indices), 0)
    cdef const int64_t* chosen = <int64_t*>data_of(places)
    cdef const int64_t* own_rows = <int64_t*>data_of(left_out)
    cdef const uint8_t* flags = <uint8_t*>data_of(allowed)
    cdef int64_t* found = <int64_t*>data_of(counts)
    cdef int64_t row
    with nogil:
        for i in range(queries):
            count = 0
            j = chosen[i] * width
            while count < k and j < (chosen[i] + 1) * width:
                kept.keys[i * k + count] = source.keys[j]
                kept.rows[i * k + count] = row = source.rows[j]
                count += (flags == NULL or flags[row] != 0) & (own_rows == NULL or own_rows[i] != row)
                j += 1
            found[i] = count
    return kept_distances, kept_indices, counts
