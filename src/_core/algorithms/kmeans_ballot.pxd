"""Choosing among the centres that the screen nominated for each point of a chunk.

The nearest centre is always nominated, since its lower bound is within every upper one. A lone nominee
wins unmeasured. Others are measured in float32, and those that this leaves in doubt by the exact
distance. Each loser's lower bound joins that of its group.
"""

from libc.float cimport FLT_MAX
from libc.math cimport INFINITY
from libc.stdint cimport INT32_MAX, INT64_MAX, int32_t, int64_t
from libc.string cimport memset

from kernels.cluster_types cimport Assignment, Codebook, Points, centre_in, centre_values, span_count
from kernels.exact cimport Point, pair_key, point_scratch_bytes
from kernels.frame cimport mapping_bytes, read_mapped
from kernels.margins cimport Margins, cutoff_for, lineup_bytes, lower_of, margins_for, upper_of
from kernels.metric cimport SQEUCLIDEAN, Metric, make_metric
from kernels.points cimport rough_rounding, rough_squared_norm, write_point_image
from kernels.ranking cimport precedes
from kernels.reading cimport prefetch_row
from kernels.shortlist cimport lanes_before
from kernels.terms cimport Squares, add_term_quickly
from kernels.tile cimport PANEL_ROWS
from kernels.vectors cimport first_lane, lane_sum, store
from kernels.worker cimport PADDING, Arena, Worker, padded, take, take_zeroed
from platform.simd cimport *


cdef enum:
    SLOW_VALUES = 1 << 17  # in a group of centres, that take a panel long enough to look for Ctrl-C first
    DOUBTS_AHEAD = 2  # rows prefetched

# Each names a point, a span of places, and those of them that may hold its nearest centre.
cdef struct Nominations:
    int32_t* slots
    int32_t* groups
    int32_t* places
    int32_t* masks
    float* lowers  # of the nearest of them
    int32_t* earlier  # the same point's nomination before it, or -1
    Py_ssize_t count

# A chunk of rows on its way to new labels. Slots are counted from its start.
cdef struct Ballot:
    Assignment* assignment
    Worker* worker
    Py_ssize_t start
    Py_ssize_t size
    bint is_slow
    float* uppers
    float* lowers
    Py_ssize_t lowers_stride
    int32_t* voters  # the slots whose label is in doubt
    Py_ssize_t voter_count
    const char* records
    f32v* panel
    Nominations nominations

# Scratch for one point's second look.
cdef struct Runoff:
    double* values
    float* image
    double* exact_scratch
    int32_t* places
    int32_t* groups
    float* sums
    Py_ssize_t count


cdef inline Ballot open_ballot(
    Assignment* assignment, Py_ssize_t start, Py_ssize_t stop, Worker* worker
) noexcept nogil:
    cdef Arena* arena = &worker.scratch
    cdef Py_ssize_t size = stop - start, room = padded(size * span_count(assignment)) + 3 * PADDING
    cdef int32_t* words = <int32_t*>take(arena, 6 * room * sizeof(int32_t))
    cdef Ballot ballot
    ballot.assignment, ballot.worker, ballot.start = assignment, worker, start
    ballot.size = ballot.voter_count = size
    ballot.is_slow = assignment.codebook.centres.rows * assignment.codebook.centres.columns > SLOW_VALUES
    ballot.voters = <int32_t*>take(arena, (size + PANEL_ROWS) * sizeof(int32_t))
    ballot.panel = <f32v*>take(arena, lineup_bytes(assignment.points))
    if words != NULL:
        ballot.nominations = Nominations(
            words, words + room, words + 2 * room, words + 3 * room, <float*>words + 4 * room, words + 5 * room, 0
        )
    if assignment.uppers == NULL:  # each group's bounds overwrite the last's, and no one reads them
        ballot.uppers = <float*>take(arena, size * sizeof(float))
        ballot.lowers, ballot.lowers_stride = <float*>take(arena, size * sizeof(float)), 0
    else:
        ballot.uppers, ballot.lowers = assignment.uppers + start, assignment.lowers + start
        ballot.lowers_stride = assignment.lowers_stride
    return ballot


cdef inline always_inlined nominate(
    Nominations* nominations, i32v slots, Py_ssize_t group, Py_ssize_t place, i32v masks, f32v lowers, Py_ssize_t lanes
) noexcept nogil:
    cdef unsigned is_any = ~at_most_f32(f32_of_i32(masks), splat_f32(0)) & lanes_before(max(lanes, 0))
    cdef Nominations to = nominations[0]
    store(to.slots + to.count, compress(slots, is_any))
    store(to.groups + to.count, splat_i32(<int32_t>group))
    store(to.places + to.count, splat_i32(<int32_t>place))
    store(to.masks + to.count, compress(masks, is_any))
    store(to.lowers + to.count, compress(bits_of_f32(lowers), is_any))
    nominations.count = to.count + count_bits(is_any)


cdef inline float rough_squares(const float* a, const float* b, Py_ssize_t width) noexcept nogil:
    """To within ``rough_rounding``, over padded images."""
    cdef f32v even = splat_f32(0), odd = splat_f32(0)
    cdef Py_ssize_t j = 0
    while j + F32_LANES < width:
        even = add_term_quickly(<Squares*>NULL, even, load_f32(a + j), load_f32(b + j))
        odd = add_term_quickly(<Squares*>NULL, odd, load_f32(a + j + F32_LANES), load_f32(b + j + F32_LANES))
        j += 2 * F32_LANES
    if j < width:
        even = add_term_quickly(<Squares*>NULL, even, load_f32(a + j), load_f32(b + j))
    return <float>lane_sum(<f32v>(even + odd))


cdef inline Py_ssize_t nearest_exactly(const Codebook* codebook, const Runoff* runoff, float cutoff) noexcept nogil:
    cdef Metric metric = make_metric(SQEUCLIDEAN, 2, codebook.centres.columns)
    cdef Point point = Point(runoff.values, NULL, 0, runoff.exact_scratch)
    cdef Py_ssize_t i, centre, winner = 0, best_centre = INT32_MAX
    cdef int64_t key, best_key = INT64_MAX
    for i in range(runoff.count):
        if runoff.sums[i] <= cutoff:
            centre = centre_in(codebook, runoff.places[i])
            key = pair_key(&metric, &point, centre_values(codebook, centre))
            if precedes(key, centre, best_key, best_centre):
                winner, best_key, best_centre = i, key, centre
    return winner


cdef inline void hold_runoff(const Ballot* ballot, Runoff* runoff, Py_ssize_t slot) noexcept nogil:
    cdef const Points* points = ballot.assignment.points
    cdef const Codebook* codebook = &ballot.assignment.codebook
    cdef Py_ssize_t i, winner = 0, close = 0, width = padded(points.rows.columns)
    cdef float cutoff, least = INFINITY
    cdef float* lower
    cdef f32v upper
    write_point_image(points, ballot.start + slot, runoff.values, runoff.image)
    cdef Margins margins = margins_for(splat_f32(rough_squared_norm(runoff.image, width)), False, rough_rounding(width))
    for i in range(runoff.count):
        runoff.sums[i] = rough_squares(runoff.image, codebook.images + runoff.places[i] * width, width)
        winner = i if runoff.sums[i] < least else winner
        least = min(runoff.sums[i], least)
    upper = upper_of(&margins, splat_f32(least))
    cutoff = <float>first_lane(cutoff_for(&margins, upper))
    for i in range(runoff.count):
        close += runoff.sums[i] <= cutoff
    if close > 1:
        read_mapped(&points.metric, &points.rows, ballot.start + slot, runoff.values)
        winner = nearest_exactly(codebook, runoff, cutoff)
    ballot.assignment.labels[ballot.start + slot] = <int32_t>centre_in(codebook, runoff.places[winner])
    ballot.uppers[slot], runoff.sums[winner] = <float>first_lane(upper), FLT_MAX
    for i in range(runoff.count if ballot.assignment.uppers != NULL else 0):
        lower = ballot.lowers + runoff.groups[i] * ballot.lowers_stride + slot
        lower[0] = min(lower[0], <float>first_lane(lower_of(&margins, splat_f32(runoff.sums[i]))))


cdef inline void list_nominees(const Nominations* nominations, int32_t latest, Runoff* runoff) noexcept nogil:
    cdef unsigned mask
    runoff.count = 0
    while latest >= 0:
        mask = nominations.masks[latest]
        while mask:
            runoff.places[runoff.count] = nominations.places[latest] + lowest_bit(mask)
            runoff.groups[runoff.count] = nominations.groups[latest]
            runoff.count, mask = runoff.count + 1, mask & (mask - 1)
        latest = nominations.earlier[latest]


cdef inline void link_nominations(const Ballot* ballot, int32_t* latest) noexcept nogil:
    """Drop those that a later upper bound has overtaken, and chain each point's others."""
    cdef Nominations all = ballot.nominations
    cdef const float* uppers = ballot.uppers
    cdef float* lowers = ballot.lowers
    cdef Py_ssize_t i, slot, stride = ballot.lowers_stride
    cdef float[2] dropped
    cdef int32_t is_live
    memset(latest, 255, ballot.size * sizeof(int32_t))
    dropped[1] = INFINITY
    for i in range(all.count):
        slot, dropped[0] = all.slots[i], all.lowers[i]
        is_live = all.lowers[i] <= uppers[slot]
        lowers[all.groups[i] * stride + slot] = min(lowers[all.groups[i] * stride + slot], dropped[is_live])
        all.earlier[i] = latest[slot]
        latest[slot] += (<int32_t>i - latest[slot]) & -is_live


cdef inline Py_ssize_t elect(Ballot* ballot) noexcept nogil:
    """Label every voter, and return the number of nominees that needed a second look."""
    cdef const Points* points = ballot.assignment.points
    cdef Codebook codebook = ballot.assignment.codebook
    cdef Nominations all = ballot.nominations
    cdef Arena* arena = &ballot.worker.scratch
    cdef Py_ssize_t i, slot, doubts = 0, looks = 0, columns = points.rows.columns, size = 4 * codebook.centres.rows
    cdef int32_t* labels = ballot.assignment.labels + ballot.start
    cdef int32_t* voters = ballot.voters  # overwritten with the last nomination of each that is in doubt
    cdef int32_t last
    cdef int32_t* latest = <int32_t*>take(arena, ballot.size * sizeof(int32_t))
    cdef Runoff runoff = Runoff(
        <double*>take_zeroed(arena, mapping_bytes(&points.metric)),
        <float*>take(arena, padded(columns) * sizeof(float)),
        <double*>take(arena, point_scratch_bytes(columns)), <int32_t*>take(arena, size), <int32_t*>take(arena, size),
        <float*>take(arena, size), 0,
    )
    cdef unsigned mask
    if arena.exhausted:
        return 0
    if span_count(ballot.assignment) == 1:  # each voter has one nomination, and they are in order
        for i in range(ballot.voter_count):
            slot, mask = voters[i], all.masks[i]
            labels[slot], voters[doubts] = lowest_bit(mask), <int32_t>i
            doubts += mask & (mask - 1) != 0
        for i in range(doubts):
            all.earlier[voters[i]] = -1
    else:
        link_nominations(ballot, latest)
        for i in range(ballot.voter_count):
            slot = voters[i]
            voters[doubts] = last = latest[slot]
            mask = all.masks[last]
            labels[slot] = <int32_t>centre_in(&codebook, all.places[last] + lowest_bit(mask))
            doubts += (all.earlier[last] >= 0) | (mask & (mask - 1) != 0)
    for i in range(doubts):
        if ballot.is_slow and ballot.worker.should_stop(ballot.worker):
            break
        if i + DOUBTS_AHEAD < doubts:
            prefetch_row(&points.rows, ballot.start + all.slots[voters[i + DOUBTS_AHEAD]])
        list_nominees(&all, voters[i], &runoff)
        hold_runoff(ballot, &runoff, all.slots[voters[i]])
        looks += runoff.count
    return looks
